"""The Array class: operators, indexing, writes and Python's protocols."""

import copy
import operator
import pickle

import numpy as np
import pytest

import jitfuse as jf
from support import DTYPES, NUMPY_DTYPES, assert_same, counting

WITH_IN_PLACE = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
WITH_IN_PLACE += ["and", "or", "xor", "lshift", "rshift"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
A, B = np.int16([7, 2, 3]), np.uint8([1, 2, 5])

KEYS = [
    *np.s_[1, -1, :, ..., None, (), 1:, :-1, ::2, ::-1, 5:, 2:1, -100:100, 100:-100:-2],
    np.s_[1, 2],
    np.s_[1, 2, 3],
    np.s_[1, 2, 3, ...],
    np.s_[..., 1],
    np.s_[:, None, ::-2, None],
    np.s_[1:, ..., 3:0:-1],
    np.s_[np.int8(1), np.uint64(1) :],
    np.s_[-(2**63) : 2**70],
    np.s_[2**64 + 1 :],
    np.s_[: -(2**63)],
    np.s_[:: 2**64 + 1],
    np.s_[:: -(2**63)],
]


@pytest.mark.parametrize("name", WITH_IN_PLACE + COMPARISONS)
def test_operators_with_every_kind_of_operand(name):
    function, x = getattr(operator, f"__{name}__"), jf.asarray(A)
    assert_same(function(x, jf.asarray(B)), function(A, B))
    for other in (B, B[:, None], np.int64(2), np.array(2, np.int32), 2, True, [1, 2, 5]):
        for got, want in (
            (function(x, other), function(A, other)),
            (function(other, x), function(other, A)),
        ):
            assert isinstance(got, jf.Array)
            assert_same(got, want, repr(other))


def test_unary_operators_and_divmod():
    x = jf.asarray(-A)
    for function in (operator.neg, operator.pos, operator.abs, operator.invert):
        assert_same(function(x), function(-A))
    for got, want in zip(divmod(x, 4) + divmod(9, x), divmod(-A, 4) + divmod(9, -A), strict=True):
        assert_same(got, want)


def test_numpy_scalars_are_strong_and_python_scalars_weak():
    x = jf.ones(2, jf.float32)
    assert (x * 2.0).dtype == (2.0 * x).dtype == jf.float32
    assert (x * np.float64(2)).dtype == (np.float64(2) * x).dtype == jf.float64
    assert jf.multiply(x, np.float64(2)).dtype == (x * jf.asarray(2.0)).dtype == jf.float64
    assert (x * jf.add(1.0, 2.0)).dtype == jf.float64


def test_other_objects_get_their_turn():
    class Other:
        def __radd__(self, left):
            return "reflected"

    x = jf.ones(2)
    assert x + Other() == "reflected"
    x += Other()
    assert x == "reflected"


@pytest.mark.parametrize("name", WITH_IN_PLACE)
def test_in_place_operators_follow_the_same_kind_rule(name):
    function = getattr(operator, f"__i{name}__")
    for left in DTYPES:
        for right in DTYPES:
            want, other = np.array([9, 1, 5]).astype(left), np.array([2, 1, 1]).astype(right)
            x = jf.asarray(want)
            view = x[:]
            try:
                function(want, other)
            except TypeError:
                with pytest.raises(TypeError):
                    function(x, jf.asarray(other))
            else:
                assert function(x, jf.asarray(other)) is x
            if name == "pow":
                np.testing.assert_allclose(np.asarray(view), want, rtol=4e-7)
            else:
                assert_same(view, want, f"{left} {right}")


@pytest.mark.parametrize("shape", [(2, 3), (1, 3)])
def test_in_place_operators_do_not_grow_their_target(shape):
    x = jf.ones(3)
    with pytest.raises(ValueError, match="shape"):
        x += jf.ones(shape)
    assert_same(x, np.ones(3))


def test_results_with_no_axes_are_like_numpy_scalars():
    x = jf.asarray([1, 2])
    for scalar in (x[1], jf.max(x), jf.asarray(1) + 1):
        alias = scalar
        scalar += 0.5
        alias[None][0] = 9
        jf.asarray(alias)[...] = 9
        assert (float(scalar), int(alias)) == (2.5, 2)
        with pytest.raises(TypeError, match="scalar"):
            alias.real = 9
    assert_same(x, [1, 2])
    assert ([0] * x.max(), x[1] * (7,)) == ([0, 0], (7, 7))
    assert_same([1, 3] * x[1, ...], [2, 6])


def test_a_scalar_that_is_assigned_to_becomes_an_array():
    x = jf.asarray([1, 2])
    scalar = x[1]
    relative = scalar.T
    with pytest.raises(IndexError):
        scalar[0] = 9
    scalar[scalar > 0] = 9
    scalar[None][0] += 1
    assert (int(scalar), int(relative), x.tolist()) == (10, 2, [1, 2])


def test_arrays_with_no_axes_are_written_in_place():
    x, alone = jf.asarray([1, 2]), jf.asarray(5)
    view, alias = x[1, ...], alone
    view += 1
    alias += 1
    x[0] += 10
    assert_same(x, [11, 3])
    assert int(alone) == 6


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_basic_indexing_reads_and_writes(key):
    host = np.arange(60).reshape(3, 4, 5)
    x = jf.asarray(host)
    part = x[key]
    assert_same(part, host[key])
    host_part = host[key]
    for value in (-1, 2.75, np.float32(3.5), np.negative(host[key]), (host[key] * 2).tolist()):
        if np.shape(value) in ((), np.shape(host_part)):
            x[key] = value
            host[key] = value
            assert_same(x, host)
            assert_same(part, host_part)


def test_assignment_broadcasts_and_drops_leading_axes_of_one():
    x = jf.zeros((2, 3))
    x[:] = jf.asarray([1, 2, 3])
    x[1] = jf.ones((1, 1, 3))
    assert_same(x, [[1.0, 2, 3], [1, 1, 1]])


@pytest.mark.parametrize(
    "view",
    [
        lambda xp, x: x.T,
        lambda xp, x: x.mT,
        lambda xp, x: xp.matrix_transpose(x[0]),
        lambda xp, x: xp.permute_dims(x, (1, -1, 0)),
        lambda xp, x: xp.expand_dims(x, axis=-2),
        lambda xp, x: xp.squeeze(x[:1, :, 2:3], axis=(0, 2)),
        lambda xp, x: xp.reshape(x, (-1, 2)),
        lambda xp, x: xp.reshape(x[:, :, ::2], (6, 2)),
        lambda xp, x: xp.reshape(x.T, (2, 2, 3, 2)),
        lambda xp, x: xp.reshape(x.T, -1),
        lambda xp, x: xp.reshape(x[:, :2], (4, 4)),
    ],
)
def test_views_write_through_where_numpy_s_do(view):
    def program(xp):
        x = xp.reshape(xp.arange(24), (2, 3, 4)) * 2
        part = view(xp, x)
        part += 100
        x[0] = -1
        return x, part

    for got, want in zip(program(jf), program(np), strict=True):
        assert_same(got, want)


def test_inspection_evaluates_nothing():
    with counting() as growth:
        x = jf.ones((2, 3, 4), jf.int8) + 1
        assert (x.shape, x.ndim, x.size, len(x)) == ((2, 3, 4), 3, 24, 2)
        assert (x.dtype, str(x.device), x.__array_namespace__()) == (
            jf.int8,
            jf.get_option("device"),
            jf,
        )
    assert growth["launches"] == 0


def test_iteration_and_membership():
    x = jf.asarray([[1, 2], [3, 4]])
    assert [[int(item) for item in row] for row in x] == [[1, 2], [3, 4]]
    assert 3 in x
    assert 5 not in x


def test_the_matrix_operator():
    host = np.arange(4).reshape(2, 2)
    x = jf.asarray(host)
    for got in (x @ x, x @ host, host @ x, host.tolist() @ x):
        assert isinstance(got, jf.Array)
        assert_same(got, host @ host)
    view = x.T
    x @= x
    assert_same(view, (host @ host).T)
    with pytest.raises(ValueError, match=r"matmul.*shape"):
        x @= jf.ones((2, 3), int)


def test_the_device_and_the_version():
    x = jf.ones(2)
    assert x.to_device(x.device) is x
    assert x.__array_namespace__(api_version=jf.__array_api_version__) is jf
    assert jf.__array_api_version__ == "2025.12"


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_are_independent(duplicate):
    x = jf.asarray([[1, 2], [3, 4]], jf.int16).T
    other = duplicate(x)
    x += 1
    del x
    assert_same(other, np.int16([[1, 3], [2, 4]]))
    assert duplicate(jf.float32) is jf.float32


def test_dtypes_have_many_spellings():
    for name in NUMPY_DTYPES:
        dtype = getattr(jf, name)
        for spelling in (dtype, name, np.dtype(name), np.dtype(name).type, np.dtype(name).str):
            assert jf.zeros(1, dtype=spelling).dtype is dtype
            assert dtype == spelling
        assert np.zeros(1, dtype).dtype == name
    assert [jf.ones(1, kind).dtype for kind in (bool, int, float)] == [
        jf.bool,
        jf.int64,
        jf.float64,
    ]
    assert jf.float32 not in (jf.float64, np.float16, "nonsense", "f4,,", None, 9)


def test_every_public_name_exists():
    assert all(hasattr(jf, name) for name in jf.__all__)
    assert (jf.pi, jf.e, jf.inf, jf.newaxis) == (np.pi, np.e, np.inf, None)
    assert np.isnan(jf.nan)


def test_equal_scalars_keep_their_own_kind_and_sign():
    host = np.ones(2, "int8")
    x = jf.asarray(host)
    for scalar in 0.0, -0.0, 0, 2, 2.0, True, 1, *np.linspace(1, 2, 600).tolist(), 2, -0.0:
        assert_same(x * scalar, host * scalar)
