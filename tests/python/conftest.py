"""Keeps every test, and every process that one starts, away from the user's settings and cache."""

import os
import tempfile

import pytest

import jitfuse as jf

OPTIONS = ("tier", "threads", "isa", "cc", "memory_limit", "matmul", "trace", "tuning")


def pytest_configure(config):
    scratch = tempfile.TemporaryDirectory()
    config.add_cleanup(scratch.cleanup)
    for name in [name for name in os.environ if name.startswith("JITFUSE_")]:
        del os.environ[name]
    os.environ.update(XDG_CACHE_HOME=scratch.name, JITFUSE_CACHE="off")
    jf.set_option("cache", "off")


@pytest.fixture(autouse=True)
def settings():
    """The tcc tier unless a test asks otherwise, so that no compiler runs behind its back."""
    for name in OPTIONS:
        jf.set_option(name, None)
    jf.set_option("tier", "tcc")


@pytest.fixture(params=["tcc", "native"])
def tier(request, settings):
    jf.set_option("tier", request.param)
    return request.param


@pytest.fixture
def cache(tmp_path):
    """The path of a kernel cache that does not exist yet."""
    return tmp_path / "cache"
