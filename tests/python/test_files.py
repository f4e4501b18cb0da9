""".npy files, against NumPy's reader and writer."""

import errno
import io
import os
import pickle
import resource
import stat
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import jitfuse as jf
from support import DTYPES, counting, run_python

SHARED_DTYPES = [*DTYPES, "float16", "complex64", "complex128"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.npy"


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asarray(array), version)
    return stream.getvalue()


def with_header(text, elements=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + elements


def with_shape(shape):
    return with_header(f"{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}", bytes(8))


def sample(dtype):
    values = np.arange(24).reshape(2, 3, 4) % 7
    return (values * (1 + 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def views(x):
    return [x, x.T, x[:, ::-1, 1:], x[1, 2, 3, ...], x[:, :0], x[1], x[0, :, 1], x[:1, :1].T]


@pytest.mark.parametrize("dtype", SHARED_DTYPES)
def test_loading_what_numpy_writes(path, dtype):
    for order, version in [("<", (1, 0)), (">", (2, 0)), ("=", (3, 0))]:
        for host in views(sample(np.dtype(dtype).newbyteorder(order))):
            path.write_bytes(npy(host, version))
            for mode in (None, "r", "c"):
                got = np.array(jf.load(path, mode))
                np.testing.assert_array_equal(got, host.astype(dtype), strict=True)


@pytest.mark.parametrize("dtype", SHARED_DTYPES)
def test_saving_writes_numpys_bytes(path, dtype):
    for x, host in zip(views(jf.asarray(sample(dtype))), views(sample(dtype)), strict=True):
        jf.save(path, x)
        assert path.read_bytes() == npy(host)


def test_headers_of_every_length_are_padded_as_numpys(path):
    for rank in range(64):
        jf.save(path, jf.ones((1,) * rank + (10,), "u1"))
        assert path.read_bytes() == npy(np.ones((1,) * rank + (10,), "u1"))


@pytest.mark.parametrize(
    "text",
    [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }  \n",
        "{u'descr': u'<i2', u'fortran_order': True, u'shape': (1, 2)}",
        '{"shape":(1,2,),"descr":"<i2","fortran_order":False}',
        ' { "shape" : ( 1 , 2 ) ,\n"descr" : "<i2" , "fortran_order" : False } \n',
    ],
)
def test_headers_of_other_writers(path, text):
    for padding in ("", " "):
        path.write_bytes(with_header(text + padding, b"\1\0\2\0 and the next array"))
        assert jf.load(path).tolist() == jf.load(path, "r").tolist() == [[1, 2]]


def npz():
    stream = io.BytesIO()
    np.savez(stream, a=np.arange(3))
    return stream.getvalue()


BAD_FILES = {
    "is empty": b"",
    "is a zip archive": npz(),
    "is a pickle": pickle.dumps([1, 2]),
    "is text": b"1.5,2\n3,4\n",
    "does not start with": b"\x89PNG\r\n",
    "pickled Python objects": npy(np.array([None])),
    "strings of dtype '<U2'": npy(np.array(["ab"], "<U2")),
    "dates or times": npy(np.zeros(2, "M8[s]")),
    "elements of dtype '.V2'": npy(np.zeros(2, "V2")),
    "structured dtype": npy(np.zeros(2, [("\u03b1", "f4")]), (3, 0)),
    "only a structured dtype": npy(np.zeros(1, [(f"f{k}", "u1") for k in range(5000)]), (2, 0)),
    "version 4.0": b"\x93NUMPY\4\0" + bytes(100),
    "ends within its header": b"\x93NUMPY\2\0\xff\xff\xff\xff" + bytes(100),
    r"float64 \(1099511627776,\) takes 8796093022208 bytes, but 8": with_shape((2**40,)),
    "too large": with_shape((2**32, 2**32)),
    "too large for": with_shape((2**64 + 1,)),
    "more than 64 axes": with_shape((1,) * 65),
    "expected an extent": with_shape((-1,)),
    "expected ',' or": with_shape((1.0,)),
    "'shape' is repeated": with_shape("(), 'shape': ()"),
    "'size' is unknown": with_shape("(), 'size': 1"),
    "'descr' is missing": with_header("{}"),
    "expected only padding": with_shape("()} {"),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(path, cause):
    path.write_bytes(BAD_FILES[cause])
    for mode in (None, "r"):
        with pytest.raises(ValueError, match=f"^load: '.*a.npy' .*{cause}"):
            jf.load(path, mode)


def test_every_truncation(path):
    whole = npy(np.arange(3))
    for size in range(1, len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="is truncated"):
            jf.load(path)


def test_mapping_takes_no_memory_and_outlives_the_name(path):
    np.save(path, np.arange(10**6))
    with counting() as growth:
        mapped, writable = jf.load(path, "r"), jf.load(path, mmap_mode="c")
    assert growth["bytes_live"] <= 0
    with pytest.raises(ValueError, match="read-only"):
        mapped[0] = 1
    writable[0] = 5
    assert int(writable[0]) == 5
    assert np.load(path)[0] == 0
    jf.save(path, mapped[10:])
    assert (int(mapped[0]), int(mapped[-1]), np.load(path)[0]) == (0, 10**6 - 1, 10)
    del mapped, writable
    assert str(path) not in Path("/proc/self/maps").read_text()


def test_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a", b"\xff.npy", Path("c.dat"), "d" * 251):
        jf.save(name, [1, 2])
    assert {p.name for p in tmp_path.iterdir()} == {
        "a.npy", "\udcff.npy", "c.dat.npy", "d" * 251 + ".npy"
    }  # fmt: skip
    assert jf.load(b"\xff.npy").tolist() == [1, 2]
    with pytest.raises(ValueError, match="null byte"):
        jf.load("a.npy\0b")
    with pytest.raises(TypeError, match="expected a path"):
        jf.save(io.BytesIO(), 1)
    with pytest.raises(ValueError, match="mmap_mode"):
        jf.load("a.npy", "r+")


def test_the_systems_refusals(path):
    with pytest.raises(FileNotFoundError) as caught:
        jf.load(path)
    assert caught.value.filename == str(path)
    with pytest.raises(FileNotFoundError):
        jf.save(path / "b", 1)
    path.symlink_to(path.name)
    with pytest.raises(OSError, match=os.strerror(errno.ELOOP)):
        jf.save(path, 1)
    path.unlink()
    path.mkdir()
    with pytest.raises(IsADirectoryError):
        jf.load(path)
    with pytest.raises(IsADirectoryError):
        jf.save(path, 1)


def test_a_failed_save_leaves_the_old_file_alone(path):
    jf.save(path, [7])
    large, limits = jf.arange(10**5), resource.getrlimit(resource.RLIMIT_FSIZE)
    jf.eval(large)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            jf.save(path, large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with pytest.raises(TypeError, match=r"save: .* bfloat16"):
        jf.save(path, jf.ones(2, jf.bfloat16))
    with pytest.raises(MemoryError):
        jf.save(path, jf.arange(2**55))
    assert list(path.parent.iterdir()) == [path]
    assert np.load(path).tolist() == [7]


def test_permissions(path):
    before = os.umask(0o027)
    try:
        jf.save(path, 1)
        assert stat.S_IMODE(path.stat().st_mode) == 0o640
        path.chmod(0o606)
        jf.save(path, 2)
        assert stat.S_IMODE(path.stat().st_mode) == 0o606
    finally:
        os.umask(before)


def test_a_read_only_file_is_not_replaced(path):
    jf.save(path, 1)
    path.chmod(0o444)
    path.parent.chmod(0o777)
    program = f"""
        os.chdir({str(path.parent)!r})
        x = jf.load("a.npy")
        if os.geteuid() == 0:
            os.seteuid(65534)
        jf.save("b.npy", x)
        try:
            jf.save("a.npy", x)
        except PermissionError as error:
            report(error.filename)
    """
    assert run_python(program) == "a.npy"


def test_a_save_follows_links_even_to_nothing(path, tmp_path):
    (tmp_path / "inner").mkdir()
    path.symlink_to("inner/link")
    (tmp_path / "inner/link").symlink_to("target")
    for value in (1, 2):
        jf.save(path, value)
        assert np.load(tmp_path / "inner/target") == value
    assert path.is_symlink()


def test_a_pipe_is_written_and_not_replaced(path):
    os.mkfifo(path)
    with pytest.raises(OSError, match=os.strerror(errno.ESPIPE)):
        jf.load(path)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(path.read_bytes)
        jf.save(path, jf.arange(10**5))
        assert received.result() == npy(np.arange(10**5))
    assert path.is_fifo()


def test_readers_see_whole_files_while_threads_save(path):
    def save_and_load(value):
        jf.save(path, jf.full(10**4, value))
        return np.unique(jf.load(path)).size

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, range(24))) == {1}
    assert list(path.parent.iterdir()) == [path]
