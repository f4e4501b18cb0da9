"""jitfuse's calls of cuBLAS and cuDNN, on the stand-in's twins of them."""

import json

import pytest

from cuda_support import PRELUDE, hiding, on_stand_in
from support import python_command, run

pytestmark = pytest.mark.cpu

WORK = """
    from jitfuse import nn
    from support import assert_within
    rng = np.random.default_rng(0)
    def whole(shape, dtype="float32"):
        parts = rng.integers(-3, 4, (2, *shape))
        return (parts[0] + 1j * parts[1] if "complex" in dtype else parts[0]).astype(dtype)
    def agree(function, *hosts):
        both = [function(*(jf.asarray(h, device=d) for h in hosts)) for d in ("cuda", "cpu")]
        assert_within(*both, 0)
    def products(): return calls("cublasGemmEx") + calls("cublasGemmStridedBatchedEx")
    def multiply(): agree(jf.matmul, whole((20, 30)), whole((30, 40)))
    def convolve(): agree(nn.conv, whole((2, 3, 7, 8)), whole((4, 3, 2, 3)))
"""


def test_products_of_every_layout_that_cublas_takes():
    program = """
        taken = []
        for dtype in ("float32", "float64", "complex64", "complex128"):
            a, b = whole((3, 40, 40), dtype), whole((3, 40, 40), dtype)
            for function in [
                lambda a, b: a[0, :20, :30] @ b[1, 1:31, 2:],
                lambda a, b: a[0, :30, :20].T @ b[1, :30],
                lambda a, b: a[0, :20, :30] @ b[1, :, :30].T,
                lambda a, b: a[0, :30, ::1].T @ b[1, :20, :30].T,
                lambda a, b: a[:, :20, :30] @ b[:, :, :30].mT,
                lambda a, b: a[0, :20, :30] @ b[:, :30],
            ]:
                before = products()
                agree(function, a, b)
                taken.append(products() - before)
        del a, b
        report([taken, calls("cublasGemmStridedBatchedEx"), leftovers()])
    """
    assert on_stand_in(WORK, program) == [[1] * 24, 8, 0]


def test_what_cublas_cannot_take_is_left_to_a_kernel():
    program = """
        a, b = whole((40, 60)), whole((60, 80))
        agree(lambda a, b: a[::-1] @ b, a, b)
        agree(lambda a, b: a @ b[:, ::2], a, b)
        agree(jf.matmul, a.astype("int32"), b.astype("int32"))
        jf.set_option("matmul", "tiled")
        multiply(), convolve()
        report([calls("cublasCreate"), calls("cudnnCreate")])
    """
    assert on_stand_in(WORK, program) == [0, 0]


def test_convolutions_and_gradients_choose_once_for_each_shape():
    program = """
        cases = [
            ((2, 4, 11), (6, 2, 3), dict(stride=2, padding=1, groups=2), "float64"),
            ((2, 3, 7, 9), (4, 3, 2, 3), dict(padding=(0, 2), dilation=(2, 1)), "float32"),
            ((1, 2, 4, 5, 6), (3, 2, 3, 2, 2), dict(stride=(3, 1, 2)), "float32"),
        ]
        for shape, taps, options, dtype in cases * 2:
            x, w = whole(shape, dtype), whole(taps, dtype)
            agree(lambda x, w: nn.conv(x, w, **options), x, w)
            for k in (0, 1):
                agree(jf.grad(lambda x, w: jf.sum(nn.conv(x, w, **options) ** 2), k), x, w)
        sides = ["Forward", "BackwardData", "BackwardFilter"]
        report([
            [calls(f"cudnnConvolution{side}") for side in sides],
            [calls(f"cudnnGetConvolution{side}Algorithm_v7") for side in sides],
            leftovers(),
        ])
    """
    assert on_stand_in(WORK, program) == [[18, 6, 6], [3, 3, 3], 0]


def test_a_refusal_is_worked_around_and_a_failure_is_reported():
    program = """
        messages = []
        for name, status, work in [
            ("cublasCreate", 3, multiply), ("cublasGemmEx", 15, multiply),
            ("cublasGemmEx", 13, multiply), ("cudnnCreateFilterDescriptor", 4003, convolve),
            ("cudnnConvolutionForward", 3002, convolve),
            ("cudnnConvolutionForward", 5000, convolve),
        ]:
            fail(name, status)
            messages.append((failure(work) or "").partition(" failed")[0])
            work()
        report([messages, leftovers()])
    """
    blas = ["MemoryError: cuda: cuBLAS", "", "RuntimeError: cuda: cuBLAS"]
    dnn = ["MemoryError: cuda: cuDNN", "", "RuntimeError: cuda: cuDNN"]
    assert on_stand_in(WORK, program) == [blas + dnn, 0]


@pytest.mark.parametrize("name", ["cuBLAS", "cuDNN"])
def test_a_missing_library_costs_one_warning(name):
    program = """
        multiply(), convolve(), multiply(), convolve()
        report([products(), calls("cudnnConvolutionForward")])
    """
    done = run(*python_command(PRELUDE, WORK, program), **hiding(f"lib{name.lower()}"))
    (warning,) = done.stderr.splitlines()
    assert f"cuda: {name} is missing" in warning
    assert json.loads(done.stdout) == ([0, 2] if name == "cuBLAS" else [2, 0])
