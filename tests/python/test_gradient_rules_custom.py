"""Gradients that users give their own ops."""

import numpy as np
import pytest

import jitfuse as jf
from differences import check_gradients, distinct, gradients
from support import assert_same, counting

GROWTH = jf.elementwise("growth", ["x", "rate"], "exp(@rate * @x)", ["@rate * @out", "@x * @out"])

SMOOTH = """
for (index_t i = 0; i < in0_shape0; i++)
    @out(i) = (i ? decay * @out(i - 1) : 0) + @in0(i) * @in1();
"""
CARRY = """
double carried = 0;
for (index_t i = dout_shape0 - 1; i >= 0; i--) {
    carried = decay * carried + @dout(i);
    %s;
}
"""
SMOOTH_GRADIENTS = [CARRY % "@out(i) = carried * @in1()", CARRY % "@out() += carried * @in0(i)"]


def smooth(x, gain, sources=SMOOTH_GRADIENTS, decay=0.5):
    return jf.code(x.shape, x.dtype, [x, gain], SMOOTH, "", sources, {"decay": decay})


def test_elementwise(tier):
    check_gradients(GROWTH, *distinct((3, 1, 4), (2, 4)), order=1)
    check_gradients(lambda x: GROWTH(x, 2) * GROWTH(x, x), *distinct((5,)), order=1)


def test_a_partial_fuses_and_keeps_the_dtype():
    x = jf.asarray(np.float32([0, 1]))
    with counting() as growth:
        (found,) = gradients(lambda x: GROWTH(x, 2.0) * 3, x)
    assert growth["launches"] == 1
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, 6 * np.exp([0, 2]), 1e-6)


def test_a_zero_cotangent_hides_a_user_s_partial():
    root = jf.elementwise("root", "x", "sqrt(@x)", "0.5 / @out")
    (found,) = gradients(lambda x: jf.where(x > 0, root(x), x), [-1.0, 0, 4])
    assert found.tolist() == [1, 1, 0.25]


def test_ops_that_differ_only_in_their_gradients_stay_apart():
    blocked, straight = (jf.elementwise("step", "x", "rint(@x)", slope) for slope in (0, 1))
    assert gradients(lambda x: blocked(x) + 2 * straight(x), [0.3])[0].tolist() == [2]


def test_the_most_inputs():
    names = [f"x{k}" for k in range(16)]
    total = jf.elementwise("total", names, "+".join(f"{k} * @x{k}" for k in range(16)), range(16))
    assert gradients(total, *np.ones(16)) == list(range(16))


@pytest.mark.cpu
def test_a_missing_gradient_is_named_only_if_it_is_needed():
    plain = jf.elementwise("plain", "x", "@x + 1")
    half = jf.elementwise("half", ["x", "y"], "@x * @y", ["@y", None])
    x = jf.asarray([1.0, 2.0])
    for function, words in [
        (plain, "plain has no gradient"),
        (lambda x: half(2.0, x), "half has no gradient by its input y"),
        (lambda x: smooth(x, 2.0, None), "code has no gradient by its input 0"),
        (lambda x: smooth(x, x[0], [SMOOTH_GRADIENTS[0], ""]), "no gradient by its input 1"),
        (jf.grad(lambda x: jf.sum(GROWTH(x, 2.0))), "the gradient of growth has no gradient"),
        (jf.grad(lambda x: jf.sum(smooth(x, 2.0) ** 2)), "the gradient of code has no gradient"),
    ]:
        with pytest.raises(TypeError, match=words):
            gradients(function, x)

    def around(y):
        plain(y)
        return half(y, plain(x)) + plain(jf.stop_gradient(y)) + (plain(y) > 0)

    assert gradients(around, x)[0].tolist() == [2, 3]


def test_a_second_derivative_that_needs_only_the_first():
    def slope(scale):
        return jf.grad(lambda x: jf.sum(GROWTH(x, 2.0) * scale))(jf.asarray([0.0]))

    assert gradients(slope, 3.0) == [2]


@pytest.mark.cpu
def test_faults_in_a_gradient_name_its_line():
    with pytest.raises(jf.TemplateError, match="the gradient of typo:1"):
        gradients(jf.elementwise("typo", "x", "@x", "@y"), 1.0)
    with pytest.raises(RuntimeError, match=r"(?s)cpu_grad_src\[1\]:2.*oops.*2 \| @out\(\) = oops;"):
        gradients(lambda x, y: smooth(x, y, [";", "\n@out() = oops;"]), [1.0], 1.0)


def test_a_hook_s_exception_is_the_cause():
    with pytest.raises(jf.TemplateError) as raised:
        gradients(jf.elementwise("hooked", "x", "@x", "@python.math.sqrt(1) {}"), 1.0)
    assert isinstance(raised.value.__cause__, TypeError)


def test_a_partial_depends_only_on_what_it_reads():
    area = jf.elementwise("area", ["x", "y"], "@x * @y", ["@y", "@x"])
    assert jf.grad(jf.grad(lambda x: area(x, 3.0) ** 2))(5.0) == 18


@pytest.mark.cpu
def test_too_many_arrays_for_a_gradient():
    with pytest.raises(ValueError, match="twice its outputs exceed 32"):
        gradients(lambda x: jf.code((), x.dtype, [x] * 31, cpu_grad_src=[";"] * 31), 1.0)


@pytest.mark.cpu
def test_code(tier):
    check_gradients(smooth, *distinct((6,), ()), order=1)
    check_gradients(
        lambda x: smooth(x[1], x[0, 2]) + smooth(x.T[0], 2.0), *distinct((3, 3)), order=1
    )


@pytest.mark.cpu
def test_new_data_compiles_no_gradient():
    gradients(smooth, [1.0, 2.0], 3.0)
    with counting() as growth:
        found = gradients(lambda x, gain: smooth(x, gain, decay=0.25), [1.0, 2.0], 3.0)
    assert growth["compiles"] == 0
    assert found[0].tolist() == [3.75, 3]
    assert found[1] == 3.25


@pytest.mark.parametrize("used", [slice(0, 1), slice(1, 2), slice(0, 2)])
@pytest.mark.parametrize("evaluated", [False, True])
@pytest.mark.cpu
def test_several_outputs_with_a_header_and_includes(tmp_path, used, evaluated):
    (tmp_path / "each.jf").write_text("for (index_t i = 0; i < x_shape0; i++)")

    def waves(x):
        outputs = jf.code(
            [x.shape, x.shape, ()],
            [x.dtype, x.dtype, jf.int32],
            [x, jf.asarray(True)],
            "@include(each.jf) { @out0(i) = sin(n * @x(i)); @out1(i) = cos(n * @x(i)); }",
            "@alias(x, in0)",
            [
                "@include(each.jf) @out(i) = n * (@dout(i) * @pout1(i) - @dout1(i) * @pout(i));",
                None,
            ],
            {"n": -3},
            include_path=["nowhere", tmp_path],
        )
        if evaluated:
            jf.eval(*outputs)
        return outputs[used]

    check_gradients(waves, *distinct((5,)), order=1)


@pytest.mark.cpu
def test_bounded_outputs_are_cut_for_the_gradient():
    each = "index_t k = 0; for (index_t i = 0; i < in0_shape0; i++) if (@in0(i) > 0) "
    forward = each + "@out(k++) = exp(@in0(i)); out0_rows = k;"
    backward = each + "@out(i) = @dout(k) * @pout(k) * (dout_shape0 + pout_shape0), k++;"
    (found,) = gradients(
        lambda x: jf.code(x.shape, x.dtype, x, forward, "", backward, bounded=True), [-1.0, 1, 0, 2]
    )
    np.testing.assert_allclose(found, [0, 4 * np.e, 0, 4 * np.e**2])


@pytest.mark.cpu
def test_under_jit():
    def loss(x, gain):
        return jf.sum(smooth(GROWTH(x, gain), gain))

    compiled = jf.jit(jf.grad(loss, (0, 1)))
    for seed in range(2):
        arrays = [jf.asarray(each) for each in distinct((4,), (), seed=seed)]
        for got, want in zip(compiled(*arrays), jf.grad(loss, (0, 1))(*arrays), strict=True):
            assert_same(got, want)
