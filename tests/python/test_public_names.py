"""What has been released stays as it is. docs/compatibility.md has the rules."""

import base64
import ctypes
import os
import pickle
import re
from pathlib import Path

import pytest

import jitfuse as jf
import public_names
from jitfuse._library import library

pytestmark = pytest.mark.cpu

RECORD = Path(__file__).with_name("public_names.txt")
COMMAND = "RECORD_NAMES=1 ./dev test tests/python/test_public_names.py"


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    return public_names.measured(tmp_path_factory.mktemp("layouts"))


def test_the_names_are_those_of_the_record(layouts):
    present = public_names.everything(layouts)
    recorded = set(RECORD.read_text(encoding="utf-8").splitlines())
    gone, new = sorted(recorded - present), sorted(present - recorded)
    assert not gone, "\n".join(["Removed or changed, which breaks users' programs:", *gone])
    if os.environ.get("RECORD_NAMES"):
        RECORD.write_text("".join(f"{line}\n" for line in sorted(present)), encoding="utf-8")
    else:
        assert not new, "\n".join([f"New. To make these public for good, run: {COMMAND}", *new])


def test_every_c_function_is_listed_and_exported(layouts):
    prototypes = [line for line in public_names.c_names(layouts) if line.startswith("function")]
    listed = {re.search(r"(jf_\w+)\(", line)[1] for line in prototypes}
    assert listed == set(re.findall(r"\b(jf_\w+)\(", public_names.header())) - {"jf_hook"}
    assert [name for name in listed if not hasattr(library, name)] == []


@pytest.mark.parametrize("module", [jf, jf.cluster, jf.nn, jf.optim, jf.random])
def test_a_module_shows_only_its_public_names(module):
    assert {name for name in dir(module) if name[0] != "_"} <= set(module.__all__)


def test_a_struct_that_can_grow_ends_in_no_padding(layouts):
    """A new field could lie there, and `size` would not tell whether a caller has it."""
    for name, fields in public_names.structs().items():
        if public_names.can_grow(fields):
            assert layouts[f"{name}.{list(fields)[-1]} end"] == layouts[name], name


# A function that takes each struct, its arguments, and the size in each release. None is NULL.
STRUCT, ARRAY, ROOM = object(), object(), object()
USES = {
    "jf_code_op": ("jf_code", [STRUCT, ROOM], [136]),
    "jf_elementwise_op": ("jf_elementwise", [STRUCT, None], [48]),
    "jf_export_options": ("jf_export", [None, None, None, STRUCT], [32]),
    "jf_index_map": ("jf_reindex", [ARRAY, STRUCT, ARRAY], [72]),
    "jf_statistics": ("jf_stats", [STRUCT], [96]),
    "jf_template": ("jf_preprocess", [STRUCT, ROOM], [48]),
    "jf_update": ("jf_adagrad", [STRUCT, None], [64]),
    "jf_weights": ("jf_save_safetensors", [os.fsencode(os.devnull), STRUCT], [56]),
    "jf_window": ("jf_conv", [ARRAY, ARRAY, None, ctypes.c_int64(1), STRUCT], [80]),
}


def complaint(name, size):
    """The latest error, once a function has been given a struct that is zeros but for its size."""
    function, arguments, _ = USES[name]
    x = jf.ones((1, 1, 1))
    given = {
        STRUCT: (ctypes.c_size_t * 128)(size),
        ARRAY: ctypes.c_uint64(x._handle),
        ROOM: (ctypes.c_uint64 * 128)(),
    }
    with pytest.raises(ValueError, match="earlier"):
        jf.get_option("earlier")
    library[function](*[given[each] if type(each) is object else each for each in arguments])
    return jf._library.jf_last_error().decode()


def test_every_struct_that_can_grow_is_tried():
    structs = public_names.structs()
    assert USES.keys() == {name for name in structs if public_names.can_grow(structs[name])}


@pytest.mark.parametrize("name", USES)
def test_released_sizes_are_taken_and_others_refused(name, layouts):
    released = USES[name][2]
    assert released[-1] == layouts[name]
    for size in released:
        assert "`size`" not in complaint(name, size)
    assert "`size` is not set" in complaint(name, 0)
    assert "newer than this library" in complaint(name, layouts[name] + 8)


# Of (jf.asarray([1, 2], jf.int16), jf.bfloat16, jf.random.default_rng(7) after one draw).
PICKLE = """
gASVogAAAAAAAACMDmppdGZ1c2UuX2FycmF5lIwJX3VucGlja2xllJOUKEMEAQACAJSMD2ppdGZ1c2UuX2R0eXBlc5SMB3Jl
c29sdmWUk5SMBWludDE2lIWUUpRLAoWUiXSUUpRoBowIYmZsb2F0MTaUhZRSlIwOaml0ZnVzZS5yYW5kb22UjAlHZW5lcmF0
b3KUk5RLB4WUUpR9lIwGX2RyYXdzlEsBc2KHlC4=
"""


def test_a_released_pickle_loads():
    array, dtype, generator = pickle.loads(base64.b64decode(PICKLE))
    assert (array.tolist(), array.dtype, dtype) == ([1, 2], jf.int16, jf.bfloat16)
    twin = jf.random.default_rng(7)
    twin.random(3)
    assert generator.random(3).tolist() == twin.random(3).tolist()
