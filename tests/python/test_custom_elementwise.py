"""Users' elementwise ops."""

import numpy as np
import pytest

import jitfuse as jf
from support import (
    DTYPES,
    FLOATS,
    SIGNED,
    UNSIGNED,
    assert_same,
    assert_within,
    counting,
    random_values,
    special_values,
)

softsign = jf.elementwise("softsign", ["x"], "@x / (1 + fabs(@x))")
muladd = jf.elementwise("muladd", ["a", "b", "c"], "@a * @b + @c")
larger = jf.elementwise("larger", ["a", "b"], "@a > @b ? @a : @b")


@pytest.mark.parametrize("dtype", DTYPES)
def test_between_built_in_ops_it_is_one_launch(tier, dtype):
    a, b = random_values(np.random.default_rng(0), (2, 1003), dtype)
    x, y = jf.asarray(a), jf.asarray(b)
    with counting() as growth:
        result = jf.maximum(muladd(x + y, y, x) * y, x)
        jf.eval(result)
    assert growth["launches"] == 1
    assert_same(result, np.maximum(((a + b) * b + a) * b, a))


def test_it_fuses_with_another_and_with_a_reduction(tier):
    host = random_values(np.random.default_rng(1), (37, 501), "float32")
    x = jf.asarray(host)
    with counting() as growth:
        result = jf.max(larger(softsign(x * 2), softsign(x[0])) > 0.96, axis=1)
        jf.eval(result)
    assert growth["launches"] == 1
    first, second = host * 2 / (1 + abs(host * 2)), host[0] / (1 + abs(host[0]))
    assert_same(result, np.max(np.maximum(first, second) > 0.96, axis=1))


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values(tier, dtype):
    host = special_values(dtype)
    with np.errstate(all="ignore"):
        assert_same(softsign(host), host / (1 + abs(host)))


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_integer_division_sees_no_lanes_beyond_the_array(tier, dtype):
    """A lane past the end that held zero would raise a signal."""
    digits = jf.elementwise("digits", ["a", "b"], "@a / @b * 10 + @a % @b")
    rng = np.random.default_rng(2)
    for size in (2, 3, 15, 17, 63, 65, 1001, 4099):
        a, b = random_values(rng, size, dtype), rng.integers(2, 9, size).astype(dtype)
        rest = np.fmod(a, b)
        assert_same(digits(a, b), (a - rest) // b * 10 + rest, size)


def test_divisors_that_are_computed_see_no_lanes_beyond_the_array(tier):
    quotient = jf.elementwise("quotient", ["a", "b"], "@a / @b")
    for size in (1, 5, 33, 1001):
        countdown = np.arange(size, 0, -1)
        assert_same(quotient(10_000, size - jf.arange(size)), 10_000 // countdown)
        rows = jf.broadcast_to(countdown, (3, size))
        assert_same(jf.sum(quotient(10_000, rows), axis=1), np.full(3, sum(10_000 // countdown)))


def test_a_guarded_division_is_safe(tier):
    a, b = np.arange(1003), np.arange(1003) % 3
    quotient = jf.elementwise("guarded", ["a", "b"], "@b ? @a / @b : 0")
    assert_same(quotient(a, b), np.where(b, a // np.maximum(b, 1), 0))


def test_it_broadcasts_and_promotes_as_built_in_ops_do():
    rng = np.random.default_rng(3)
    for first in DTYPES:
        a = random_values(rng, (3, 1), first)
        for b in [*(random_values(rng, 5, second) for second in DTYPES), True, 2, 2.5, np.int16(2)]:
            assert_same(larger(a, b), np.maximum(a, b), (first, b))
    assert_same(larger(1, 2.5), np.float64(2.5))
    assert_same(larger([1, 5], (4, 2)), np.array([4, 5]))
    assert_same(larger(np.float32([1]), 10**30), np.float32([1e30]))
    assert_same(larger(np.zeros((0, 3), "int8"), 1), np.zeros((0, 3), "int8"))
    with pytest.raises(OverflowError):
        larger(np.int8([1]), 300)
    with pytest.raises(ValueError, match="larger"):
        larger(np.zeros(2), np.zeros(3))


def test_the_expression_is_scalar_c(tier):
    host = random_values(np.random.default_rng(4), 1001, "float32")
    assert_same(jf.elementwise("wide", "x", "@x * 0.1")(host), np.float32(np.float64(host) * 0.1))
    assert_same(jf.elementwise("narrow", "x", "@x * (@T)0.1")(host), host * np.float32(0.1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_t_is_the_promoted_type(dtype):
    probe = jf.elementwise("probe", ["x"], "(@T)-1 < 0 ? 10 + sizeof(@T) : sizeof(@T)")
    wanted = np.dtype(dtype).itemsize + 10 * (np.dtype(dtype).kind in "if")
    assert_same(probe(np.zeros(2, dtype)), np.full(2, wanted, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_math_functions_follow_their_argument(tier, dtype):
    host = np.linspace(0.1, 3, 101, dtype=dtype)
    mixture = jf.elementwise("mixture", ["x"], "exp(@x) + sqrt(@x) + pow(@x, @x) + tanh(@x)")
    want = np.exp(host) + np.sqrt(host) + host**host + np.tanh(host)
    assert_within(mixture(host), want, 4 * np.finfo(dtype).eps * want)
    width = jf.elementwise("width", ["x"], "sizeof exp(@x) + 10 * sizeof fmax(@x, @x)")
    assert_same(width(host), np.full_like(host, 11 * host.itemsize))


def test_sixteen_inputs():
    names = [f"x{k}" for k in range(16)]
    weighted = jf.elementwise("weighted", names, " + ".join(f"{k} * @x{k}" for k in range(16)))
    rows = np.arange(48).reshape(16, 3)
    assert_same(weighted(*rows), np.arange(16) @ rows)


def test_the_expression_is_a_template():
    unrolled = jf.elementwise("horner", ["x"], "@for(k,0,3,@x * @x + ) // a comment\n 1")
    assert_same(unrolled([1, 2]), np.array([4, 13]))


def test_new_values_sizes_and_copies_of_the_op_compile_nothing(tier):
    def run(size, scale, text="@a * @b - @a"):
        host = np.arange(size, dtype="float32")
        assert_same(jf.elementwise("scaled", ["a", "b"], text)(host, scale), host * scale - host)

    run(100, 0.5)
    with counting() as growth:
        for step in range(20):
            run(101 + 37 * step, step / 4)
    assert growth["compiles"] == 0


def test_ops_of_one_name_stay_apart():
    x = jf.arange(5)
    first, second = (jf.elementwise("same", ["x"], f"@x + {k}") for k in (1, 2))
    assert_same(first(x) * second(x), (np.arange(5) + 1) * (np.arange(5) + 2))


def test_crlf_and_a_byte_order_mark_give_the_same_kernel(tier):
    text = "@x * 3 // größer\n\t+ 11\n"
    assert_same(jf.elementwise("saved", ["x"], text)([1, 2]), np.array([14, 17]))
    with counting() as growth:
        windows = jf.elementwise("saved", ["x"], "\ufeff" + text.replace("\n", "\r\n"))
        assert_same(windows([1, 2]), np.array([14, 17]))
    assert growth["compiles"] == 0


def test_a_compiler_error_names_the_line_and_the_runtime_carries_on(tier):
    broken = jf.elementwise("broken", ["x"], "@for(k,0,3,@x +\n) /* two\nlines */\n  misspelt")
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"broken\S*:4\b.*misspelt"):
            broken([1.0])
    assert_same(softsign([1.0]), np.array([0.5]))


def test_an_expression_may_suit_only_some_dtypes():
    low_bit = jf.elementwise("low_bit", ["x"], "@x & 1")
    with pytest.raises(RuntimeError, match="low_bit"):
        low_bit([1.0])
    assert_same(low_bit([1, 2]), np.array([1, 0]))


def test_refusals():
    with pytest.raises(jf.TemplateError, match="unknown name 'y'"):
        jf.elementwise("typo", ["x"], "@y")([1])
    with pytest.raises(jf.TemplateError, match="4097 rounds"):
        jf.elementwise("long", ["x"], "@for(k,0,4097,@x +) 0")([1])
    with pytest.raises(TypeError, match="softsign takes 1 operands, not 2"):
        softsign(1, 2)
    with pytest.raises(ValueError, match="16"):
        jf.elementwise("many", [f"x{k}" for k in range(17)], "@x0")(*range(17))
    for names in ([], ["a", "a"], ["a b"], [""]):
        with pytest.raises(ValueError, match=r"input|name"):
            jf.elementwise("badly", names, "1")(*[1] * len(names))


def test_a_bare_name_is_one_input_and_gradients_are_counted():
    twice = jf.elementwise("twice", "value", "2 * @value", grads="2 + 0 * @out")
    assert twice.__name__ == "twice"
    assert_same(twice([4]), np.array([8]))
    with pytest.raises(ValueError, match="each of 2 inputs, not 1"):
        jf.elementwise("product", ["a", "b"], "@a * @b", grads=["@b"])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "expression", ["(int)@x", "(__typeof__(1))@x", "0.0 - (int)(@x > 5)", "0.0 - (@x > 5)"]
)
def test_an_integer_zero_becomes_a_positive_zero(tier, dtype, expression):
    result = jf.elementwise("zero", ["x"], expression)(np.full(100, -0.5, dtype))
    assert_same(result, np.zeros(100, dtype))
