"""A plugin for pytest that keeps only the tests of devices that gpu-check's bundle can run."""

# These start oclgrind, MPI, the examples with their data set, or a program in the build folder.
NEEDING_MORE = ("no_race", "test_cluster.py", "test_device_sums.py", "test_every_count_and_tail")


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if "device" in item.fixturenames and not any(part in item.nodeid for part in NEEDING_MORE)
    ]
