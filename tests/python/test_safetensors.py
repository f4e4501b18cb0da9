"""Safetensors files, against a reader and a writer made from the format's specification."""

import io
import json
import pickle

import numpy as np
import pytest

import jitfuse as jf
from support import NUMPY_DTYPES, assert_same, counting, random_values, run_python

CODES = {
    name: {"b": "BOOL"}.get(name[0], f"{name[0].upper()}{8 * np.dtype(name).itemsize}")
    for name in NUMPY_DTYPES
    if name != "complex128"
}
NAMES = ["", "a.b/c", 'q"\\', "\n\t\x01\x7f", "é€😀", "e\u0301", "\\u0041", "dtype"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


def framed(header, elements=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + elements


def entry(start, end, dtype="U8", shape=None):
    shape = [end - start] if shape is None else shape
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def samples():
    rng = np.random.default_rng(0)
    shapes = [(3,), (), (0, 2), (3, 1, 5)]
    return {f"{name}{s}": random_values(rng, s, name) for s in shapes for name in CODES}


def test_what_is_saved_follows_the_format(path):
    arrays = samples()
    jf.save_safetensors(path, arrays, {"format": "pt"})
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    assert data[8:9] == b"{"
    assert header.pop("__metadata__") == {"format": "pt"}
    assert list(header) == list(arrays)
    assert len(data) == start + sum(array.nbytes for array in arrays.values())
    for name, array in arrays.items():
        first, end = (start + offset for offset in header[name]["data_offsets"])
        assert header[name]["dtype"] == CODES[array.dtype.name]
        assert header[name]["shape"] == list(array.shape)
        assert data[first:end] == array.tobytes()
        assert first % array.itemsize == 0


@pytest.mark.parametrize("mode", [None, "r", "c"])
def test_files_of_any_order_and_alignment_load(path, mode):
    arrays, header, elements = samples(), {"__metadata__": None}, b""
    for name, array in arrays.items():
        span = len(elements), len(elements) + array.nbytes
        header[name] = entry(*span, CODES[array.dtype.name], array.shape)
        elements += array.tobytes()
    path.write_bytes(framed(json.dumps(header, indent=1, sort_keys=True).encode(), elements))
    loaded, metadata = jf.load_safetensors(path, mode, return_metadata=True)
    assert list(loaded) == sorted(arrays)
    assert metadata == {}
    for name, array in arrays.items():
        assert_same(loaded[name], array, name)
        assert_same(loaded[name] * loaded[name], jf.asarray(array) * array, name)


def test_bfloat16_views_and_pending_arrays(path):
    x = jf.arange(12.0).reshape(3, 4)
    arrays = {"half": x.astype(jf.bfloat16), "t": x.T, "part": (x + 1)[::-2, 1:], "row": x[1]}
    arrays |= {"wide": jf.broadcast_to(x[0], (2, 4)), "again": x.T, "number": 2.5}
    jf.save_safetensors(path, arrays)
    assert b'"half":{"dtype":"BF16"' in path.read_bytes()
    for name, array in jf.load_safetensors(path).items():
        want = jf.asarray(arrays[name])
        assert (array.dtype, array.tolist()) == (want.dtype, want.tolist())


def test_names_and_metadata_are_kept_as_they_are(path):
    metadata = dict(zip(NAMES, reversed(NAMES), strict=True))
    jf.save_safetensors(path, dict.fromkeys(NAMES, jf.zeros(0, dtype=jf.uint8)), metadata)
    header = json.loads(path.read_bytes()[8:])
    assert header["__metadata__"] == metadata
    assert list(header)[1:] == NAMES
    escaped = json.dumps(header).replace("/", "\\/").encode()
    for data in (path.read_bytes(), framed(escaped)):
        path.write_bytes(data)
        arrays, found = jf.load_safetensors(path, return_metadata=True)
        assert list(arrays) == NAMES
        assert found == metadata


def test_no_arrays_and_very_many(path):
    jf.save_safetensors(path, {})
    assert jf.load_safetensors(path, return_metadata=True) == ({}, {})
    count = 70_000  # more than a process may have mappings
    path.write_bytes(framed({k: entry(k, k + 1) for k in range(count)}, b"\7" * count))
    arrays = jf.load_safetensors(path, "r")
    assert len(arrays) == count
    assert arrays["69999"].tolist() == [7]


def test_a_length_that_starts_like_a_pickle(path):
    path.write_bytes(framed(b"{}".ljust(0x480)))
    assert jf.load_safetensors(path) == {}


def test_a_mapping_takes_no_memory_and_survives_a_save(path):
    jf.save_safetensors(path, {"b": jf.ones(3, dtype=jf.int8), "w": jf.ones(1 << 16)})
    with counting() as growth:
        mapped, private = jf.load_safetensors(path, "r"), jf.load_safetensors(path, "c")
    assert growth["bytes_live"] <= 0
    with pytest.raises(ValueError, match="read-only"):
        mapped["w"][0] = 2
    private["w"][0] = 2
    jf.save_safetensors(path, {"w": mapped["w"] * 3})
    totals = [float(w["w"].sum()) for w in (mapped, private, jf.load_safetensors(path))]
    assert totals == [65536, 65537, 3 * 65536]


def npy_bytes():
    np.save(file := io.BytesIO(), np.ones(3))
    return file.getvalue()


def named(name):
    return framed(b'{"' + name + b'":' + json.dumps(entry(0, 0)).encode() + b"}")


DAMAGED = [
    (b"", "is empty"),
    (b"\2\0\0", "is truncated: it ends within its header"),
    ((10**8).to_bytes(8, "little") + b"{}", "is truncated: it ends within its header"),
    (b"\xff" * 20, "claims a header of 18446744073709551615 bytes"),
    (npy_bytes(), "is a .npy file"),
    (b"PK\3\4\0\0\x08\x08\0\0", "is a zip archive"),
    (pickle.dumps({"w": [1.0]}), "is a pickle"),
    (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
    (b"<!DOCTYPE html>\n", "is text"),
    (framed(b""), "expected '{' at byte 8"),
    (framed(b"[]"), "expected '{'"),
    (framed(b"{} x"), "expected only padding"),
    (framed(b'{"a'), "expected the end of a string"),
    (framed(b'{"a":' * 100_000), "key 'a' of 'a' is unknown"),
    (framed(b'{"__metadata__":{"a":"b",}}'), "expected a string"),
    (framed({"__metadata__": {"a": 1}}), "expected a string"),
    (framed(b'{"__metadata__":{"a":"b","a":"c"}}'), "'a' is repeated"),
    (framed(b'{"__metadata__":{},"__metadata__":{}}'), "'__metadata__' is repeated"),
    (named(b'a":' + json.dumps(entry(0, 0)).encode() + b',"\\u0061'), "'a' is repeated"),
    (named(b"\\u0000"), "null character"),
    *[(named(text), "a valid escape") for text in (b"\\x", b"\\u12", b"\\ud800", b"\\udc00")],
    *[
        (named(text), "UTF-8")
        for text in (b"\x80", b"\xc0\xaf", b"\xe2\x82", b"\xed\xa0\x80", b"\xf4\x90\x80\x80")
    ],
    (framed({"w": {"dtype": "U8", "shape": [0]}}), "'w' needs two data_offsets"),
    (framed({"w": {"shape": [0], "data_offsets": [0, 0]}}), "'w' needs a dtype"),
    (framed({"w": entry(0, 1, "F8_E4M3")}, b"1"), "'F8_E4M3', which jitfuse lacks"),
    (framed({"w": entry(0, 1, shape=[-1])}, b"1"), "a whole number"),
    (framed({"w": entry(0, 1, shape=[1.0])}, b"1"), "expected ',' or ']'"),
    (framed({"w": entry(0, 1, shape=[1] * 65)}, b"1"), "more than 64 axes"),
    (framed({"w": entry(0, 0, shape=[2**32, 2**32])}), "too large"),
    (framed({"w": entry(0, 0, shape=[2**64])}), "too large"),
    (framed({"w": entry(0, 4, "F32", [2])}, b"1234"), "takes 8 bytes, but its offsets are 0 and 4"),
    (framed({"w": entry(2, 0, shape=[2])}, b"12"), "its offsets are 2 and 0"),
    (framed({"w": entry(0, 2**50)}, b"12"), "is truncated: 'w' takes 1125899906842624 bytes"),
    (framed({"v": entry(0, 2), "w": entry(1, 3)}, b"123"), "'w' overlaps 'v'"),
    (framed({"v": entry(0, 1), "w": entry(2, 3)}, b"123"), "1 bytes before 'w' belong to no"),
    (framed({"w": entry(0, 1)}, b"123"), "its last 2 bytes belong to no tensor"),
]


@pytest.mark.parametrize(("data", "words"), DAMAGED, ids=range(len(DAMAGED)))
def test_a_damaged_file_gets_its_cause(path, data, words):
    path.write_bytes(data)
    for mode in (None, "r"):
        with pytest.raises(ValueError, match=r"^load_safetensors: '.*weights") as caught:
            jf.load_safetensors(path, mode)
        assert words in str(caught.value)


@pytest.mark.parametrize(
    ("arrays", "metadata", "error", "words"),
    [
        ({"w": np.ones(2, complex)}, None, TypeError, "'w' is complex128, which the format lacks"),
        ({"__metadata__": 1.0}, None, ValueError, "reserved"),
        ({"a\0b": 1.0}, None, ValueError, "null character"),
        ({"\ud800": 1.0}, None, ValueError, "not UTF-8"),
        ({1: 1.0}, None, TypeError, "strings"),
        ({}, {"step": 1}, TypeError, "strings"),
        ([1.0], None, TypeError, "dict"),
    ],
)
def test_a_failed_save_leaves_the_old_file(path, arrays, metadata, error, words):
    path.write_bytes(b"old")
    with pytest.raises(error, match=f"^save_safetensors: .*{words}"):
        jf.save_safetensors(path, arrays, metadata)
    assert path.read_bytes() == b"old"
    assert list(path.parent.iterdir()) == [path]


def test_the_systems_errors(path):
    with pytest.raises(FileNotFoundError):
        jf.load_safetensors(path)
    with pytest.raises(IsADirectoryError):
        jf.load_safetensors(path.parent)
    with pytest.raises(FileNotFoundError):
        jf.save_safetensors(path / "inner", {})


@pytest.mark.cpu
def test_a_header_that_lacks_memory_leaves_the_old_file(path):
    program = """
        import pathlib, resource
        path, arrays = os.environ["FILE"], {"x": jf.ones(2)}
        jf.save_safetensors(path, arrays, {"note": "old"})
        metadata, limits = {"note": "a" * (4 << 20)}, resource.getrlimit(resource.RLIMIT_DATA)
        used = int(pathlib.Path("/proc/self/status").read_text().split("VmData:")[1].split()[0])
        # There is room for the note's UTF-8, and not for the header too.
        resource.setrlimit(resource.RLIMIT_DATA, ((used << 10) + (6 << 20), limits[1]))
        try:
            jf.save_safetensors(path, arrays, metadata)
        except MemoryError as error:
            report(str(error))
    """
    assert "out of memory" in run_python(program, FILE=path)
    assert jf.load_safetensors(path, return_metadata=True)[1] == {"note": "old"}
