"""jitfuse as a user installs it, by each route, running the README's examples as they are printed.

The C library is that of the checkout's build. The git URL and the sdist test the latest commit.
"""

import json
import os
import platform
import re
import subprocess
import sys
import tarfile
import venv
import zipfile
from pathlib import Path

import numpy as np
import pytest

from support import PATIENCE, environment, run

ROOT = Path(__file__).resolve().parents[2]
README, MANUAL = ROOT / "README.md", ROOT / "docs/installing.md"
LICENCES = {"LICENSE", "LICENSE.libtcc", "NOTICE"}
GLIBC = {"libc", "libm", "libdl", "libpthread", "ld-linux-x86-64", "ld-linux-aarch64"}
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
# The tools that pip put beside this Python, such as Meson and patchelf, but not the staged package.
TOOLS = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": None}

pytestmark = pytest.mark.cpu


def build(*command, cwd=None):
    """Runs a command that compiles the whole library, which may outlast the patience of `run`."""
    subprocess.run(command, env=environment(**TOOLS), cwd=cwd, check=True, timeout=5 * PATIENCE)


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert found
    return found


def promised_output(example):
    """The comments on the lines that print."""
    lines = re.findall(r"\bprintf?\(.*?(?:  #|/\*) (.*?)(?: \*/)?$", example, re.MULTILINE)
    assert lines
    return "".join(line + "\n" for line in lines)


def needed_libraries(binary):
    return set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", binary).stdout))


# ---- C ----


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree, away from where it was configured to go."""
    folder = tmp_path_factory.mktemp("installed")
    run("meson", "install", "-C", ROOT / "build-dev", "--no-rebuild", "--destdir", folder, **TOOLS)
    (header,) = folder.rglob("include/jitfuse.h")
    return header.parents[1]


@pytest.fixture
def installed(prefix):
    """The environment in which tools and programs find that tree."""
    (description,) = prefix.rglob("jitfuse.pc")
    rest = description.read_text().partition("\n")[2]
    description.write_text(f"prefix={prefix}\n{rest}")
    folders = {"PKG_CONFIG_PATH": description.parent, "LD_LIBRARY_PATH": description.parents[1]}
    return TOOLS | folders


@pytest.fixture
def project(tmp_path):
    (tmp_path / "main.c").write_text(blocks(README, "c")[0])
    return tmp_path


def check_both_programs(folder, **variables):
    for name in ("shared", "static"):
        assert run(folder / name, **variables).stdout == promised_output(blocks(README, "c")[0])
        assert ("libjitfuse.so.0" in needed_libraries(folder / name)) == (name == "shared")


def test_meson_installs_the_commands_and_the_licences(prefix):
    assert {path.name for path in (prefix / "bin").iterdir()} == {"jfpp", "jitcache"}
    assert {path.name for path in (prefix / "share/doc/jitfuse").iterdir()} == LICENCES


def test_the_readmes_c_examples(installed, tmp_path):
    command, name = re.search(r"`(cc (\S+\.c) .*?)`", README.read_text(encoding="utf-8")).groups()
    for example in blocks(README, "c"):
        (tmp_path / name).write_text(example)
        run("sh", "-c", command, cwd=tmp_path, **installed)
        assert run(tmp_path / "a.out", **installed).stdout == promised_output(example)


def test_pkg_config(installed, project):
    (commands,) = (block for block in blocks(MANUAL, "sh") if block.startswith("cc "))
    run("sh", "-ec", commands, cwd=project, **installed)
    check_both_programs(project, **installed)


@pytest.mark.parametrize("standard", ["c++11", "c++20"])
def test_the_header_serves_cpp(installed, tmp_path, standard):
    (example,) = blocks(MANUAL, "cpp")
    (tmp_path / "main.cpp").write_text(example)
    strict = f"-std={standard} -Wall -Wextra -Wpedantic -Werror"
    command = f"c++ {strict} main.cpp $(pkg-config --cflags --libs jitfuse)"
    run("sh", "-c", command, cwd=tmp_path, **installed)
    assert run(tmp_path / "a.out", **installed).stdout == promised_output(example)


def test_cmake(prefix, project):
    (project / "CMakeLists.txt").write_text(blocks(MANUAL, "cmake")[0])
    run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=project)
    run("cmake", "--build", "build", cwd=project)
    check_both_programs(project / "build")


def test_meson(installed, project):
    (project / "meson.build").write_text(blocks(MANUAL, "meson")[0])
    run("meson", "setup", "build", cwd=project, **installed)
    run("ninja", "-C", "build", cwd=project, **installed)
    check_both_programs(project / "build", **installed)


@pytest.fixture
def parent_project(project):
    (project / "meson.build").write_text(blocks(MANUAL, "meson")[0])
    run("git", "clone", "--quiet", ROOT, project / "subprojects/jitfuse")
    run("meson", "setup", "build", "--force-fallback-for=jitfuse", cwd=project, **TOOLS)
    return project


def test_a_subproject_adds_no_tests_or_examples(parent_project):
    targets = json.loads((parent_project / "build/meson-info/intro-targets.json").read_text())
    folders = {Path(target["defined_in"]).parent.name for target in targets if target["subproject"]}
    assert folders == {"backend", "cache", "ops", "preproc", "src"}


@pytest.mark.full
@pytest.mark.slow
def test_a_subproject_builds(parent_project):
    build("ninja", "-C", "build", cwd=parent_project)
    check_both_programs(parent_project / "build")


# ---- Python ----


def repair(wheel, folder):
    run(sys.executable, "-m", "auditwheel", "repair", "-w", folder, wheel, **TOOLS)
    (repaired,) = folder.glob("*.whl")
    return repaired


@pytest.fixture(scope="module")
def git_wheel(tmp_path_factory):
    """What `pip install` builds from a git URL, and then installs."""
    folder = tmp_path_factory.mktemp("git")
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--check-build-dependencies"]
    build(*PIP, "wheel", *options, "-w", folder, f"git+{ROOT.as_uri()}")
    (wheel,) = folder.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def repaired_wheel(git_wheel, tmp_path_factory):
    return repair(git_wheel, tmp_path_factory.mktemp("repaired"))


def check_installation(wheel, folder):
    """Installs it beside NumPy alone, and uses it with no compiler on PATH."""
    venv.create(folder / "environment")
    programs = folder / "environment/bin"
    run(*PIP, "--python", programs / "python", "install", "--no-deps", "--no-index", wheel, **TOOLS)
    (packages,) = folder.glob("environment/lib/*/site-packages")
    (packages / "numpy").symlink_to(Path(np.__file__).parent)
    (packages / "numpy.libs").symlink_to(Path(np.__file__).parents[1] / "numpy.libs")

    outside = {"cwd": folder, "PYTHONPATH": None, "PATH": programs}
    outside["JITFUSE_CACHE"] = folder / "cache"
    for example in blocks(README, "python"):
        done = run("python", "-c", example, **outside)
        assert (done.stdout, done.stderr) == (promised_output(example), "")
    assert json.loads(run("jitcache", "export", "bundle", "--json", **outside).stdout)["rows"] > 0
    assert run("jfpp", "--help", **outside).stdout

    library = packages / "jitfuse/libjitfuse.so"
    names = run(
        "nm", "--dynamic", "--defined-only", "--format=just-symbols", library
    ).stdout.split()
    assert {name[:3] for name in names} == {"jf_"}


def check_self_contained(wheel, folder):
    assert re.search(rf"manylinux_2_\d+_{platform.machine()}\.whl$", wheel.name)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    files = [path for path in folder.rglob("*") if path.is_file()]
    binaries = [path for path in files if path.read_bytes().startswith(b"\x7fELF")]
    needed = set().union(*map(needed_libraries, binaries))
    carried = {path.name for path in (folder / "jitfuse.libs").iterdir()}
    assert {name.partition(".so")[0] for name in needed - carried} <= GLIBC
    # NOTICE must name whatever is added here.
    assert {name.partition("-")[0] for name in carried} == {"libsleef", "libsqlite3"}
    assert {path.name for path in folder.glob("*.dist-info/licenses/*")} == LICENCES


@pytest.mark.slow
def test_the_wheel_holds_the_package_and_its_commands_alone(git_wheel):
    with zipfile.ZipFile(git_wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    package = {name for name in names if name.startswith("jitfuse/")}
    assert {"jitfuse/libjitfuse.so", "jitfuse/py.typed", "jitfuse/_elementwise.py"} <= package
    assert sorted(name.partition(".data/")[2] for name in names - package) == [
        "scripts/jfpp",
        "scripts/jitcache",
    ]
    assert git_wheel.name.endswith(f"-linux_{platform.machine()}.whl")


@pytest.mark.slow
def test_installed_from_a_git_url(git_wheel, tmp_path):
    check_installation(git_wheel, tmp_path)


@pytest.mark.slow
def test_installed_from_the_self_contained_wheel(repaired_wheel, tmp_path):
    check_self_contained(repaired_wheel, tmp_path / "unpacked")
    check_installation(repaired_wheel, tmp_path)


@pytest.mark.full
@pytest.mark.slow
def test_the_sdist_builds_a_self_contained_wheel(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    build(sys.executable, "-m", "build", "--no-isolation", cwd=tmp_path / "clone")
    (sdist,), (wheel,) = (tmp_path.glob(f"clone/dist/*.{end}") for end in ("tar.gz", "whl"))
    with tarfile.open(sdist) as archive:
        assert {name.partition("/")[2] for name in archive.getnames()} >= LICENCES
    repaired = repair(wheel, tmp_path / "repaired")
    check_self_contained(repaired, tmp_path / "unpacked")
    check_installation(repaired, tmp_path)
