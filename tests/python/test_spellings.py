"""NumPy's methods and names. Each line runs with either library as `np`."""

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same

# Over x, which is float64 (3, 4); n, which is int16 (3, 4); and z, which is complex128 (3, 4).
EXPRESSIONS = """
x.sum(); x.sum(0); n.sum(axis=(0, 1), keepdims=True); n.sum(1, np.float32); n.prod(0)
x.mean(1); x.var(1); x.std(1); n.var(1, ddof=2); x.mean(1, dtype=np.float32)
x.min(); x.max(0); x.argmin(); x.argmax(1); n.all(); (n > 3).any(0)
x.cumsum(); n.cumsum(1); n.cumprod(axis=0); x.trace(); n.diagonal(1)
x.copy(); x.astype(int); n.astype("f4", copy=False); x.flatten(); x.T.ravel(); x.flatten("F")
x.reshape(2, -1); x.reshape((6, 2)); x.reshape(-1); x.reshape(2, -1, order="F")
x.transpose(); x[None].transpose(1, 0, 2); x[None].transpose((2, 0, 1)); x.transpose(None)
x.swapaxes(0, 1); x[:1].squeeze(); x[:1, :1].squeeze(0)
x.clip(-1, 1); x.clip(min=0); x.clip(None, 1); z.conj(); z.conjugate(); x.dot(n.T)
n.nonzero(); n.argsort(0, kind="stable"); x.argsort(); x.take([5, 0]); x.take([1], axis=1)
x.repeat(2); x.repeat([1, 0, 2], axis=0); np.arange(9).searchsorted(x)
z.real; z.imag; x.real; n.imag
x.round(); x.round(1); np.around(x * 100, -1); (n * 15).round(-1); n.round(2); np.round(z, 1)
np.round(x.astype(np.float32) / 3, decimals=3); np.round(2.5); np.round(0.125, 2)
np.rint(x); np.rint(n); np.fabs(x); np.fabs(n); np.fabs(-2); np.absolute(n)
np.power(n, 2); np.mod(x, 2); np.true_divide(n, 2); np.divmod(n, 3); np.conjugate(z)
np.invert(n); np.bitwise_not(n); np.left_shift(n, 2); np.right_shift(n, 1)
np.where(n); np.where(x > 0, x, 0)
"""

STATEMENTS = """
x.fill(2); x[1].fill(n[0, 0]); x.sort(); x.T.sort(axis=1); x.ravel()[0] = 9; x.flatten()[0] = 9
x.copy()[0] = 9; z.real = n; z.imag = 2; z.imag[0] += 1; z.real *= 2; x.real = 3
np.add(x, n, out=x); np.negative(x[0], x[1]); np.multiply(n[0], 2, out=(x,))
np.divide(1, n, out=x, where=n != 0); np.less(x, 0, out=n); np.round(x, 1, out=x)
"""


def cases(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def names(xp):
    n = xp.asarray([[3, -1, 4, 0], [5, -9, 2, 6], [5, 3, -5, 1]], xp.int16)
    x = n * 0.75 + xp.arange(12.0).reshape(3, 4) / 64
    return {"np": xp, "n": n, "x": x, "z": x + 1j * x[::-1]}


@pytest.mark.parametrize("expression", cases(EXPRESSIONS))
def test_an_expression(expression):
    results = [eval(expression, names(xp)) for xp in (jf, np)]
    for got, want in zip(*[r if isinstance(r, tuple) else [r] for r in results], strict=True):
        assert isinstance(got, jf.Array)
        assert_same(got, want)


@pytest.mark.parametrize("statement", cases(STATEMENTS))
def test_a_statement(statement):
    got, want = names(jf), names(np)
    exec(statement, got)
    exec(statement, want)
    for name in "nxz":
        assert_same(got[name], want[name], name)


@pytest.mark.parametrize("name", ["sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2"])
def test_the_inverse_functions(name):
    assert getattr(jf, f"arc{name}") is getattr(jf, f"a{name}")


def test_the_names_of_dtypes():
    for name in ("bool_", "half", "single", "double", "csingle", "cdouble"):
        assert getattr(jf, name) == getattr(np, name)
    for name in ("intc", "intp", "int_", "uint"):
        assert getattr(jf, name) == getattr(np, name)


def test_ndarray_makes_arrays_and_recognises_them():
    x = jf.ndarray((2, 3), dtype=jf.int8)
    assert (type(x), x.shape, x.dtype, jf.ndarray(2).dtype) == (jf.Array, (2, 3), "int8", float)
    assert isinstance(x + 1, jf.ndarray)
    assert not isinstance([1], jf.ndarray)


def test_out_is_returned():
    x = jf.ones(2)
    with jf.errstate(divide="ignore"):
        assert jf.divide(x, 0, out=x) is x
    assert_same(x, [np.inf, np.inf])
