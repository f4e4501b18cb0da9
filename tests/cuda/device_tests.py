"""A plugin for pytest that keeps only the tests of devices."""


def pytest_collection_modifyitems(items):
    """Those named for races start oclgrind, whatever the device."""
    items[:] = [i for i in items if "device" in i.fixturenames and "no_race" not in i.name]
