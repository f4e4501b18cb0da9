"""A pytest plugin that keeps a fixed share of the tests, and none that needs a device."""

import zlib

import pytest


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="run about one test in this many")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    def is_kept(item):
        drawn = zlib.crc32(item.nodeid.encode()) % config.getoption("one_in") == 0
        return drawn and "device" not in item.fixturenames

    config.hook.pytest_deselected(items=[item for item in items if not is_kept(item)])
    items[:] = filter(is_kept, items)
