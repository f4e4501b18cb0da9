"""A plugin for pytest that keeps only the tests of devices, and can keep their kernels."""

import pytest

import jitfuse as jf


def pytest_addoption(parser):
    parser.addoption("--keep-kernels", metavar="CACHE", help="a kernel cache for every test")


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if "device" in item.fixturenames]


@pytest.fixture(autouse=True)
def keep_kernels(pytestconfig):
    if cache := pytestconfig.getoption("keep_kernels"):
        jf.set_option("cache", cache)
    yield
    jf.wait_compiles()
