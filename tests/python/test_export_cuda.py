"""jf.export for CUDA: nvcc builds the file, and it runs on the stand-in. No card is used."""

import numpy as np
import pytest

import jitfuse as jf
from cuda_support import hiding, with_stand_in
from export_card import nvcc
from export_cases import CASES
from support import run_python

START = """
    import pathlib, numpy as np
    from export_card import Card
    from export_cases import CASES
    card, directory = Card(), pathlib.Path(os.environ["DIRECTORY"])
"""


def test_a_training_step(tmp_path):
    program = """
        rng, generator = np.random.default_rng(0), jf.random.Generator(5)
        weights = jf.asarray(rng.standard_normal((400, 3), np.float32))

        def loss(weights, x, classes):
            return jf.nn.cross_entropy(x @ weights / 9 + generator.random(3, "f4"), classes)

        def step(x, classes, rate):
            value, gradient = jf.value_and_grad(loss)(weights, x, classes)
            weights[...] -= rate * gradient
            return value

        x, classes = rng.standard_normal((5, 400), np.float32), np.array([0, 1, 2, 1, 0])
        card.load(directory, step, x, classes, 0.1)
        status, _ = card.run(x, classes + 1, 0.5)
        for rate in 0.5, 0.25, 0.0:
            card.check(step, x, classes, rate)
        report(status)
    """
    assert run_python(START, program, **with_stand_in(DIRECTORY=tmp_path)) > 0


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_results(tmp_path, name):
    program = f"""
        function, values = CASES[{name!r}]
        card.load(directory, function, *values)
        card.check(function, *values)
        report(True)
    """
    assert run_python(START, program, **with_stand_in(DIRECTORY=tmp_path))


@pytest.mark.full
def test_users_ops_and_kernels(tmp_path):
    program = """
        op = jf.elementwise("blend", ["a", "b"], "fmax(@a, 0) * expf(@b)")
        source = "if (grid_thread() < in0_shape0) @out(grid_thread()) = 2 * @in0(grid_thread());"

        def function(x):
            doubled = jf.code(x.shape, x.dtype, [x], cpu_src="", gpu_src=source, grid=1, block=32)
            return op(doubled, x)

        x = np.linspace(-1, 1, 9, dtype=np.float32)
        card.load(directory, function, jf.asarray(x, device="cuda"))
        status, [result] = card.run(x)
        report(status == 0 and np.allclose(result, np.maximum(2 * x, 0) * np.exp(x)))
    """
    assert run_python(START, program, **with_stand_in(DIRECTORY=tmp_path))


def test_the_text_needs_no_back_end_and_depends_on_none(tmp_path):
    program = """
        import pathlib, numpy as np
        directory, x = pathlib.Path(os.environ["DIRECTORY"]), np.ones((2048, 2048))
        jf.export(lambda x: jf.exp(x) @ x, x, name="f", directory=directory, device="cuda")
        report((directory / "f.cu").read_text())
    """
    with_both = run_python(program, **with_stand_in(DIRECTORY=tmp_path))
    for library in "libOpenCL", "libcuda.so", "libnvrtc":
        assert run_python(program, **hiding(library, DIRECTORY=tmp_path)) == with_both


def test_two_exports_link_as_machine_code(tmp_path):
    for name in "first", "second":
        jf.export(jf.exp, np.ones(9), name=name, directory=tmp_path, device="cuda")
    assert {path.name for path in tmp_path.glob("first.*")} == {"first.cu", "first.h"}
    (tmp_path / "main.c").write_text("""
        #include "first.h"
        #include "second.h"
        int main(void) { first(0, 0); return second_run(0, 0, 0, 0); }""")
    nvcc(tmp_path, "-arch=sm_90", "first.cu", "second.cu", "main.c", "-o", "main")


@pytest.mark.cpu
def test_a_kernel_for_the_cpu_is_refused(tmp_path):
    def function(x):
        return jf.code((1,), x.dtype, [x], cpu_src="@out(0) = @in0(0);")

    with pytest.raises(ValueError, match="cpu_src has no form for CUDA"):
        jf.export(function, np.ones(9), name="f", directory=tmp_path, device="cuda")
    assert not [*tmp_path.iterdir()]
