"""Bad calls raise the usual exception at once, change nothing, and leave the runtime working."""

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same, counting, python_command, run

# A statement over x, which is float32 (2, 3), and n, which is uint8 (3,); then what it raises.
BAD_CALLS = [
    ("x + jf.ones(4)", ValueError, r"add.*\(2, 3\).*\(4,?\)"),
    ("jf.where(x > 0, x, jf.ones((3, 3)))", ValueError, "where"),
    ("jf.reshape(x, (4, 2))", ValueError, r"reshape.*\(2, 3\)"),
    ("jf.reshape(x, (-1, -1))", ValueError, "reshape"),
    ("jf.reshape(x, (2**64 + 6,))", ValueError, "out of range"),
    ("jf.broadcast_to(x, (3, 3))", ValueError, "broadcast"),
    ("jf.squeeze(x, axis=0)", ValueError, "squeeze"),
    ("jf.permute_dims(x, (0, 0))", ValueError, "permute_dims"),
    ("jf.permute_dims(x, (0,))", ValueError, "permute_dims"),
    ("n.mT", ValueError, "two axes"),
    ("x[0] = jf.ones(2)", ValueError, r"\(2,?\)"),
    ("x[::0]", ValueError, "step"),
    ("jf.zeros((2, -1))", ValueError, "negative"),
    ("jf.zeros((2**40, 2**40))", ValueError, "large"),
    ("jf.ones((2**40, 1)) + jf.ones(2**40)", ValueError, "large"),
    ("jf.zeros(2**64 + 1)", ValueError, "out of range"),
    ("jf.zeros((1,) * 65)", ValueError, "64"),
    ("jf.zeros((1,) * 64)[None]", (ValueError, IndexError), "64"),
    ("jf.zeros(2.0)", TypeError, "integer"),
    ("jf.zeros(2, device='tpu')", ValueError, "tpu"),
    ("jf.arange(0, 5, 0)", ValueError, "arange"),
    ("jf.arange(jf.inf)", ValueError, "arange"),
    ("jf.arange(jf.nan)", ValueError, "arange"),
    ("jf.arange('5')", TypeError, "number"),
    ("jf.sum(x, axis=2)", jf.AxisError, "sum.*2"),
    ("jf.argmax(x, axis=-3)", jf.AxisError, "argmax.*-3"),
    ("jf.sum(x, axis=2**32)", jf.AxisError, "4294967296"),
    ("jf.sum(x, axis=2**64)", jf.AxisError, "out of range"),
    ("jf.sum(x, axis=(0, -2))", ValueError, "sum"),
    ("jf.sum(x, axis=0.0)", TypeError, "integer"),
    ("jf.expand_dims(x, axis=3)", jf.AxisError, "expand_dims"),
    ("jf.expand_dims(x, axis=2**32)", jf.AxisError, "expand_dims"),
    ("x[2]", IndexError, "2"),
    ("x[0, -4]", IndexError, "-4"),
    ("x[2**64]", IndexError, "out of range"),
    ("x[-2**63]", IndexError, "-9223372036854775808"),
    ("x[0, 0, 0]", IndexError, "3"),
    ("x[..., ...]", IndexError, "ellipsis"),
    ("x[2] = 1", IndexError, "2"),
    ("x[0.0]", IndexError, "float"),
    ("x[0.5:]", TypeError, "integer"),
    ("x & x", TypeError, "bitwise_and.*float32"),
    ("-(x > 0)", TypeError, "negative.*bool"),
    ("n += 0.5", TypeError, "float64.*uint8"),
    ("x + 'a'", TypeError, "str"),
    ("x += 1j", TypeError, "complex64.*float32"),
    ("x @ 'a'", TypeError, "str"),
    ("divmod(x, 'a')", TypeError, "str"),
    ("jf.add(x, 0.5, out=n)", TypeError, "add.*float32.*uint8"),
    ("jf.add(x, 1, out=x[0])", ValueError, r"\(2, 3\)"),
    ("jf.add(x, 1, out=np.ones((2, 3)))", TypeError, "add.*out"),
    ("jf.add(x, 1, where=x > 0)", TypeError, "add.*out"),
    ("jf.where(x > 0, x)", ValueError, "where"),
    ("x.item()", ValueError, r"item.*\(2, 3\)"),
    ("x.item(6)", IndexError, "6"),
    ("x.copy('F')", ValueError, "copy.*row-major"),
    ("x.reshape(6, order='Z')", ValueError, "reshape.*'Z'"),
    ("x.to_device('tpu')", ValueError, "tpu"),
    ("x.to_device('cpu', stream=1)", ValueError, "stream"),
    ("jf.finfo(n)", ValueError, "finfo.*uint8"),
    ("jf.iinfo(x)", ValueError, "iinfo.*float32"),
    ("jf.isdtype(x.dtype, 'real')", ValueError, "isdtype.*'real'"),
    ("jf.result_type()", ValueError, "result_type"),
    ("jf.__array_namespace_info__().dtypes(device='tpu')", ValueError, "tpu"),
    ("jf.errstate(divide='raise')", ValueError, "errstate.*raise"),
    ("jf.errstate(division='ignore')", TypeError, "errstate.*division"),
    ("jf.uint8(256)", OverflowError, "256.*uint8"),
    ("jf.sin(None)", TypeError, "dtype"),
    ("jf.asarray(np.ones(2, 'm8[s]'))", TypeError, "timedelta"),
    ("jf.asarray(np.ones(2, 'c8, f4')['f0'], copy=False)", ValueError, "whole elements"),
    ("jf.asarray(['a'])", TypeError, "dtype"),
    ("jf.astype(x, 'float128')", TypeError, "float128"),
    ("jf.astype(x, None)", TypeError, "dtype"),
    ("jf.asarray([[1], [2, 3]])", ValueError, "inhomogeneous"),
    ("loop = []; loop.append(loop); x + loop", ValueError, "dimension"),
    ("jf.asarray([x, n])", ValueError, r"\(2, 3\).*\(3,?\)"),
    ("jf.asarray([1], copy=False)", ValueError, "copy"),
    ("jf.asarray(np.ones(2), jf.float32, copy=False)", ValueError, "copy"),
    ("jf.asarray(np.ones(2), copy=False)[0] = 2", ValueError, "read-only"),
    ("jf.broadcast_to(x, (2, 2, 3))[0] = 2", ValueError, "read-only"),
    ("n + 256", OverflowError, "256.*uint8"),
    ("n * -1", OverflowError, "-1.*uint8"),
    ("n + 2**64", OverflowError, "integer"),
    ("n[0] = 256", OverflowError, "256.*uint8"),
    ("jf.full(2, 256, jf.uint8)", OverflowError, "256.*uint8"),
    ("jf.asarray([256], jf.uint8)", OverflowError, "256.*uint8"),
    ("jf.asarray(2**64)", OverflowError, "integer"),
    ("bool(x)", ValueError, "ambiguous"),
    ("float(x)", TypeError, r"\(2, 3\)"),
    ("[1][x[0, 0]]", TypeError, "float32"),
    ("len(x[0, 0])", TypeError, "length"),
    ("iter(x[0, 0])", TypeError, "no axes"),
    ("hash(x)", TypeError, "unhashable"),
    ("jf.Array([1])", TypeError, "asarray"),
    ("jf.eval([x])", TypeError, "list"),
    ("jf.set_option('speed', 1)", ValueError, "speed"),
    ("jf.get_option('speed')", ValueError, "speed"),
    ("jf.set_option('threads', 0)", ValueError, "threads"),
    ("jf.set_option('threads', '1\\0')", ValueError, "NUL"),
    ("x.__array_namespace__(api_version='1999.12')", ValueError, "1999"),
]


@pytest.mark.parametrize(
    ("statement", "error", "message"), BAD_CALLS, ids=[c[0] for c in BAD_CALLS]
)
def test_a_bad_call(statement, error, message):
    x, n = jf.ones((2, 3), jf.float32), jf.ones(3, jf.uint8)
    with counting() as growth, pytest.raises(error, match=message):
        exec(statement, {"jf": jf, "np": np, "x": x, "n": n})
    assert growth["launches"] == 0
    assert_same(x + n, np.full((2, 3), 2, np.float32))


def test_an_axis_error_is_caught_as_numpy_s_is():
    assert issubclass(jf.AxisError, ValueError)
    assert issubclass(jf.AxisError, IndexError)


def test_a_stale_handle():
    x = jf.ones(3)
    x.__del__()
    successor = jf.zeros(3)
    for use in (
        lambda: x + 1,
        lambda: x.shape,
        lambda: x.size,
        lambda: x.dtype,
        lambda: jf.eval(x),
        lambda: np.asarray(x),
    ):
        with pytest.raises(ValueError, match="handle"):
            use()
    x.__del__()
    assert_same(successor, np.zeros(3))


def test_more_memory_than_any_machine_has():
    x = jf.arange(2**56) + 1
    with pytest.raises(MemoryError):
        jf.eval(x)
    assert_same(jf.arange(3) + 1, [1, 2, 3])


@pytest.mark.cpu
def test_an_array_survives_the_memory_limit():
    x = jf.arange(4_000_000) * 2
    jf.set_option("memory_limit", jf.stats()["bytes_live"] + 2**20)
    with pytest.raises(MemoryError, match=r"(?i)memory.limit"):
        jf.eval(x)
    jf.set_option("memory_limit", None)
    assert_same(x, np.arange(4_000_000) * 2)


@pytest.mark.cpu
def test_an_array_survives_a_failing_compiler():
    x = jf.arange(10) * 3 ^ 5
    jf.set_option("tier", "native")
    jf.set_option("cc", "false")
    with pytest.raises(RuntimeError, match="compile"):
        jf.eval(x)
    jf.set_option("tier", "tcc")
    assert_same(x, np.arange(10) * 3 ^ 5)


def test_a_bad_variable_is_named():
    done = run(*python_command("jf.eval(jf.arange(3) + 1)"), status=1, JITFUSE_TIER="fast")
    assert "ValueError" in done.stderr
    assert "JITFUSE_TIER" in done.stderr


def test_options_read_back():
    default = jf.get_option("threads")
    jf.set_option("threads", 37)
    assert jf.get_option("threads") == "37"
    jf.set_option("threads", None)
    assert jf.get_option("threads") == default
