"""Questions about dtypes and about the namespace."""

import itertools

import numpy as np
import pytest

import jitfuse as jf
from support import NUMPY_DTYPES, assert_same

FAMILIES = ["generic", "number", "integer", "signedinteger", "unsignedinteger", "inexact"]
FAMILIES += ["floating", "complexfloating"]
KINDS = ["bool", "signed integer", "unsigned integer", "integral", "real floating"]
KINDS += ["complex floating", "numeric", ("bool", "real floating"), ()]


def test_promotion_and_casting():
    for a, b in itertools.product(NUMPY_DTYPES, repeat=2):
        assert jf.result_type(a, jf.ones(1, b)) == jf.promote_types(a, b) == np.result_type(a, b)
        assert jf.can_cast(a, b) == jf.can_cast(jf.ones(1, a), b) == np.can_cast(a, b)
    for name, value in itertools.product(NUMPY_DTYPES, (True, 1, 1.0, 1j, np.float64(1))):
        assert jf.result_type(value, name) == np.result_type(value, name)


@pytest.mark.parametrize("name", NUMPY_DTYPES)
def test_kinds_and_families(name):
    ours, theirs = jf.dtype(name), np.dtype(name)
    for kind in KINDS:
        assert jf.isdtype(ours, kind) == np.isdtype(theirs, kind)
    assert jf.isdtype(ours, (jf.int8, "bool")) == (name in ("int8", "bool"))
    for family in [*FAMILIES, "float32"]:
        want = np.issubdtype(theirs, getattr(np, family))
        assert jf.issubdtype(ours, getattr(jf, family)) == want
        assert isinstance(ours(1), getattr(jf, family)) == want
        assert isinstance(theirs.type(1), getattr(jf, family)) == want
        assert not isinstance(jf.ones(1, ours), getattr(jf, family))


@pytest.mark.parametrize("name", NUMPY_DTYPES[1:])
def test_limits(name):
    fields = ["dtype", "bits", "min", "max"]
    function = "iinfo" if "int" in name else "finfo"
    if function == "finfo":
        fields += ["eps", "nmant", "smallest_normal", "smallest_subnormal", "tiny", "precision"]
    for given in (name, jf.ones(1, name)):
        got, want = getattr(jf, function)(given), getattr(np, function)(name)
        assert [getattr(got, f) for f in fields] == [getattr(want, f) for f in fields]


def test_the_limits_of_bfloat16():
    limits = jf.finfo(jf.bfloat16)
    assert (limits.bits, limits.eps, limits.tiny) == (16, 2.0**-7, 2.0**-126)
    assert limits.max == 255 * 2.0**120


def test_dtypes_make_scalars():
    assert_same(jf.float32(0.1) * jf.ones(2, jf.float16), np.float32([0.1, 0.1]))
    assert_same(jf.int8([1, 2]), np.int8([1, 2]))
    assert_same(jf.ones(1).dtype.type(), np.float64())
    assert_same(jf.float32("-inf"), np.float32("-inf"))
    total = alias = jf.int32(2.75)
    total += 0.5
    assert (total, alias) == (2.5, 2)
    values = (total, 1, np.int8(1), jf.asarray(1), jf.ones(1), [1])
    assert [jf.isscalar(value) for value in values] == [True] * 3 + [False] * 3


def test_the_namespace_describes_itself():
    info = jf.__array_namespace_info__()
    assert info.devices()[0] == "cpu"
    assert info.default_device() == jf.ones(1).device in info.devices()
    assert info.capabilities()["max dimensions"] == 64
    assert info.default_dtypes()["complex floating"] is jf.asarray(1j).dtype
    assert set(info.dtypes()) == set(NUMPY_DTYPES) - {"float16"}
    assert list(info.dtypes(kind=("bool", "real floating"))) == ["bool", "float32", "float64"]
