"""The package as a user installs it. The git URL means that this tests the latest commit."""

import json
import platform
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from support import python_command, run

ROOT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--check-build-dependencies"]
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        *options,
        "-w",
        folder,
        f"git+{ROOT.as_uri()}",
        PYTHONPATH=None,
    )
    (path,) = folder.glob("jitfuse-*.whl")
    return path


def test_the_wheel_holds_the_package_and_its_commands_alone(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    package = {name for name in names if name.startswith("jitfuse/")}
    assert {"jitfuse/libjitfuse.so", "jitfuse/py.typed", "jitfuse/_elementwise.py"} <= package
    assert sorted(name.partition(".data/")[2] for name in names - package) == [
        "scripts/jfpp",
        "scripts/jitcache",
    ]
    assert f"-linux_{platform.machine()}" in wheel.name


def test_the_installed_package_works_outside_the_checkout(wheel, tmp_path, cache):
    venv.create(tmp_path / "environment", with_pip=True)
    programs = tmp_path / "environment/bin"
    outside = {"cwd": tmp_path, "PYTHONPATH": None, "PATH": programs, "JITFUSE_CACHE": cache}
    run("pip", "install", "--no-deps", "--no-index", wheel, **outside)

    program = (
        "total = int(jf.sum(jf.arange(101) * 2)); jf.wait_compiles(); report([total, jf.__file__])"
    )
    total, location = json.loads(run("python", *python_command(program)[1:], **outside).stdout)
    assert total == 10100
    assert Path(location).is_relative_to(tmp_path)
    assert len(json.loads(run("jitcache", "list", "--json", **outside).stdout)) == 1
