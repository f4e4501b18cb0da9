"""Keeps every test, and every process that one starts, away from the user's settings and cache."""

import os
import tempfile

import pytest

import jitfuse as jf

OPTIONS = ("tier", "threads", "isa", "cc", "memory_limit", "matmul", "trace", "tuning")
OPTIONS += ("device", "device_memory_limit", "cpu_share")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also run the exhaustive tests")
    parser.addoption("--gpu", default="opencl", help="the device that tests of devices use")
    parser.addoption("--everywhere", metavar="DEVICE", help="run the other tests on that device")
    parser.addoption("--keep-kernels", metavar="CACHE", help="a kernel cache for every test")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", [metafunc.config.getoption("gpu")], indirect=True)


def is_wanted(config, item):
    if item.get_closest_marker("full") and not config.getoption("full"):
        return False
    if not config.getoption("everywhere"):
        return True
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    native = any(isinstance(value, str) and value == "native" for value in parameters)
    marks = {mark.name for mark in item.iter_markers()}
    return not (native or marks & {"cpu", "slow"} or "device" in item.fixturenames)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(config, item)])
    items[:] = [item for item in items if is_wanted(config, item)]


def pytest_configure(config):
    scratch = tempfile.TemporaryDirectory()
    config.add_cleanup(scratch.cleanup)
    for name in [name for name in os.environ if name.startswith("JITFUSE_")]:
        del os.environ[name]
    os.environ.update(XDG_CACHE_HOME=scratch.name, JITFUSE_CACHE="off")
    jf.set_option("cache", "off")


@pytest.fixture(autouse=True)
def settings(pytestconfig):
    """The tcc tier unless a test asks otherwise, so that no compiler runs behind its back."""
    for name in OPTIONS:
        jf.set_option(name, None)
    jf.set_option("tier", "tcc")
    jf.set_option("device", pytestconfig.getoption("everywhere"))
    kept = pytestconfig.getoption("keep_kernels")
    jf.set_option("cache", kept or "off")
    if kept:
        jf.set_option("cache_limit", "64G")
    yield
    if kept:
        jf.wait_compiles()


@pytest.fixture(params=["tcc", "native"])
def tier(request, settings):
    jf.set_option("tier", request.param)
    return request.param


@pytest.fixture
def device(request, settings):
    """The name of a device other than the CPU, where new arrays now go."""
    jf.set_option("device", request.param)
    return request.param


@pytest.fixture
def cache(tmp_path):
    """The path of a kernel cache that does not exist yet."""
    return tmp_path / "cache"
