"""A plugin for pytest that keeps only the tests of devices, and can keep their kernels."""

import pytest

import jitfuse as jf


def pytest_addoption(parser):
    parser.addoption("--keep-kernels", metavar="CACHE", help="a kernel cache for every test")


def pytest_collection_modifyitems(items):
    """Those named for races start oclgrind, whatever the device."""
    items[:] = [i for i in items if "device" in i.fixturenames and "no_race" not in i.name]


@pytest.fixture(autouse=True)
def keep_kernels(pytestconfig):
    if cache := pytestconfig.getoption("keep_kernels"):
        jf.set_option("cache", cache)
    yield
    jf.wait_compiles()
