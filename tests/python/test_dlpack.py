"""DLPack in both directions, with NumPy as the other library."""

import ctypes
import gc
import threading
import weakref

import numpy as np
import pytest

import jitfuse as jf
from support import DTYPES, assert_same, run_python

SHARED_DTYPES = [*DTYPES, "float16", "complex64", "complex128"]
VIEWS = [np.s_[...], np.s_[::-1, 1::2], np.s_[1, 2, ...], np.s_[:0], np.s_[:, None, 1]]


class Legacy:
    """A producer or a consumer from before DLPack 1.0."""

    def __init__(self, array, **options):
        self.array, self.options = array, options

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(**self.options)


class Holder:
    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **options):
        self.options = options
        return self.capsule


def address(array):
    return np.asarray(array).ctypes.data


@pytest.mark.cpu
@pytest.mark.parametrize("dtype", SHARED_DTYPES)
def test_every_dtype_and_layout(dtype):
    host = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    x = jf.asarray(host)
    for key in VIEWS:
        for got in (jf.from_dlpack(host[key]), np.from_dlpack(x[key])):
            np.testing.assert_array_equal(np.asarray(got), host[key], strict=True)
        for got in (jf.from_dlpack(Legacy(host[key])), np.from_dlpack(Legacy(x[key]))):
            np.testing.assert_array_equal(np.asarray(got), host[key], strict=True)
        if host[key].size:
            assert address(jf.from_dlpack(host[key])) == address(host[key])
            assert address(np.from_dlpack(x[key])) == address(x[key])


def test_bfloat16_and_broadcasts():
    y = jf.from_dlpack(jf.broadcast_to(jf.astype(jf.arange(3), jf.bfloat16), (2, 3)))
    assert (y.dtype, y.tolist()) == (jf.bfloat16, [[0, 1, 2]] * 2)


@pytest.mark.cpu
def test_an_export_is_a_read_only_snapshot():
    x = jf.arange(4) * 2
    seen = np.from_dlpack(x)
    x += 1
    jf.eval(x)
    assert seen.tolist() == [0, 2, 4, 6]
    assert not seen.flags.writeable
    assert x.__dlpack_device__() == (1, 0)


@pytest.mark.cpu
def test_copies_are_the_receivers_own():
    x, host = jf.arange(4), np.arange(4)
    np.from_dlpack(x, copy=True)[:] = 9
    y = jf.from_dlpack(host, copy=True, device="cpu")
    host[:] = 7
    y[0] = 5
    assert (x.tolist(), y.tolist()) == ([0, 1, 2, 3], [5, 1, 2, 3])
    with pytest.raises(ValueError, match="read-only"):
        jf.from_dlpack(host)[0] = 1


@pytest.mark.cpu
def test_a_legacy_consumer_shares_memory_only_if_it_insists():
    x = jf.arange(4)
    assert address(np.from_dlpack(Legacy(x))) != address(x)
    assert address(np.from_dlpack(Legacy(x, max_version=(0, 8), copy=False))) == address(x)


@pytest.mark.parametrize("wrap", [lambda array: array, Legacy])
def test_the_producers_array_lives_as_long_as_it_is_needed(wrap):
    host = np.arange(5.0)
    alive = weakref.ref(host)
    pending = jf.from_dlpack(wrap(host)) + 1
    del host
    assert alive() is not None
    assert_same(pending, np.arange(1.0, 6.0))
    assert alive() is None


@pytest.mark.cpu
@pytest.mark.parametrize("options", [{}, {"max_version": (1, 0)}, {"max_version": (2, 0)}])
def test_memory_comes_back_from_used_and_unused_capsules(options):
    gc.collect()
    before = jf.stats()["bytes_live"]
    held = [jf.arange(1000).__dlpack__(**options)]
    held.append(np.from_dlpack(Legacy(jf.arange(1001), **options)))
    assert jf.stats()["bytes_live"] >= before + 16000
    thread = threading.Thread(target=held.clear)
    thread.start()
    thread.join()
    with pytest.raises(ZeroDivisionError):
        print(jf.arange(1000).__dlpack__(**options), 1 / 0)
    assert jf.stats()["bytes_live"] <= before


def test_exit_with_loans_in_both_directions():
    assert run_python("""
        import numpy as np
        x = jf.from_dlpack(np.from_dlpack(jf.from_dlpack(np.arange(3)) + 1))
        cycle = [x + 1, x.__dlpack__(), x.__dlpack__(max_version=(1, 0)), np.from_dlpack(x)]
        cycle.append(cycle)
        report(x.tolist())
    """) == [1, 2, 3]


def test_a_capsule_is_used_once():
    holder = Holder(np.arange(3).__dlpack__(max_version=(1, 0)))
    assert jf.from_dlpack(holder, device="cpu", copy=False).tolist() == [0, 1, 2]
    assert holder.options == {"max_version": (1, 0), "dl_device": (1, 0), "copy": False}
    for spent in (holder, Holder("text")):
        with pytest.raises(BufferError, match="no unused DLPack capsule"):
            jf.from_dlpack(spent)


@pytest.mark.parametrize(("offset", "cause"), [(0, "DLPack 7"), (40, "device of type 7")])
def test_a_refused_tensor_is_given_back(offset, cause):
    host = np.arange(3)
    alive, holder = weakref.ref(host), Holder(host.__dlpack__(max_version=(1, 0)))
    del host
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    contents = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    ctypes.c_int32.from_address(contents(holder.capsule, b"dltensor_versioned") + offset).value = 7
    with pytest.raises(BufferError, match=cause):
        jf.from_dlpack(holder)
    assert alive() is None


def test_refusals():
    x = jf.arange(3, device="cpu")
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=1)
    with pytest.raises(BufferError, match="device"):
        x.__dlpack__(dl_device=(2, 0))
    with pytest.raises(ValueError, match="device"):
        jf.from_dlpack(x, device="tpu")
    with pytest.raises(AttributeError, match="__dlpack__"):
        jf.from_dlpack([1, 2])
    with pytest.raises(BufferError):
        jf.from_dlpack(np.arange(3, dtype=np.dtype("i4").newbyteorder()))
