"""How many kernels a program launches and compiles, and that how it runs changes no bit."""

import inspect
import platform

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same, counting, run_python

FINGERPRINTS = """
    import hashlib, numpy as np

    rng = np.random.default_rng(0)
    results = []
    for dtype in (np.float32, np.float64):
        x = jf.asarray(rng.uniform(-4, 4, (701, 523)).astype(dtype))
        y = jf.tanh(x) * jf.exp(x / 3) + jf.sin(x * 100) * jf.log(jf.abs(x)) - jf.abs(x) ** 1.7
        results += [y, jf.sum(y), jf.mean(y, axis=0), jf.argmax(y, axis=1)]
        results.append(jf.sum(x.T * x.T, axis=1))

    def fingerprints():
        return [hashlib.sha256(np.asarray(result).tobytes()).hexdigest() for result in results]
"""


def chain(xp, a, b, scale):
    """Twenty ops, all exact."""
    x = a * scale + b
    x = xp.abs(x - 1.5) * a
    x = xp.sqrt(xp.abs(x) + scale) / (b * b + 1)
    x = xp.where(x > 0.75, x - a, -x)
    return xp.floor(x * 8) + xp.square(x) - b


def test_a_chain_of_twenty_ops_and_its_sum_are_one_launch(tier):
    a, b = np.random.default_rng(0).standard_normal((2, 1_000_003), np.float32)
    x, y = jf.asarray(a), jf.asarray(b)
    with counting() as growth:
        total = jf.sum(chain(jf, x, y, 0.3))
        jf.eval(total)
    assert growth["launches"] == 1
    assert growth["bytes_live"] < a.nbytes / 100
    want = chain(np, a, b, 0.3)
    assert float(total) == pytest.approx(np.sum(want, dtype=np.float64), rel=1e-6)

    with counting() as growth:
        values = chain(jf, x, y, 0.3)
        jf.eval(values, jf.sum(values))
    assert growth["launches"] == 1
    assert_same(values, want)


@pytest.mark.parametrize("tier_name", ["tcc", "native", "auto"])
def test_300_sizes_and_scalars_compile_at_most_four_kernels(tier_name):
    program = """
        import numpy as np

        data = np.random.default_rng(0).standard_normal((2, 400_000))
        for step in range(300):
            a, b = data[:, : step + int(1.044**step)]
            scale = step / 4
            got = float(jf.sum(chain(jf, jf.asarray(a), jf.asarray(b), scale)))
            want = chain(np, a, b, scale)
            assert abs(got - want.sum()) <= 1e-13 * abs(want).sum(), step
        report(jf.stats())
    """
    stats = run_python(inspect.getsource(chain), program, JITFUSE_TIER=tier_name)
    assert 1 <= stats["compiles"] <= 4
    assert stats["launches"] == 300


def test_views_and_several_outputs_share_a_kernel():
    host = np.arange(64.0).reshape(8, 8)

    def program(xp, x):
        y = (x * 2).T[1:, ::2] + xp.reshape(x, (16, 4))[:7] - x[0, :4]
        return y, y * y, xp.sum(y), xp.max(y)

    x = jf.asarray(host)
    with counting() as growth:
        results = program(jf, x)
        jf.eval(*results)
    assert growth["launches"] == 1
    for got, want in zip(results, program(np, host), strict=True):
        assert_same(got, want)


def test_an_evaluated_array_is_not_computed_again():
    x = jf.arange(100) * 2
    jf.eval(x)
    with counting() as growth:
        jf.eval(x, x)
        jf.eval()
        assert_same(x, np.arange(100) * 2)
    assert growth["launches"] == 0


def test_a_hot_kernel_is_promoted_and_keeps_its_bits():
    program = """
        x = jf.asarray(range(1_000_000), jf.float32)
        answers = set()
        for _ in range(10_000):
            promoted = jf.stats()["native_compiles"]
            answers.add(float(jf.sum(jf.sin(x) * jf.sqrt(x))))
            jf.wait_compiles()
            if promoted:
                break
        report([len(answers), jf.stats()])
    """
    answers, stats = run_python(program)
    assert answers == 1
    assert stats["native_compiles"] == stats["compiles"] == 1


@pytest.fixture(scope="module")
def fingerprints():
    return run_python(FINGERPRINTS, "report(fingerprints())", JITFUSE_TIER="tcc", JITFUSE_THREADS=1)


CAPS_WITH_FMA = ["avx2", "avx512"] if platform.machine() == "x86_64" else ["neon"]


@pytest.mark.parametrize(
    "variables",
    [
        *({"JITFUSE_TIER": "tcc", "JITFUSE_THREADS": threads} for threads in (2, 3, 8)),
        *(
            {"JITFUSE_TIER": tier, "JITFUSE_ISA": isa, "JITFUSE_THREADS": 3}
            for tier in ("tcc", "native")
            for isa in CAPS_WITH_FMA
        ),
        {"PATH": ""},
    ],
    ids=lambda variables: "-".join(f"{name}={value}" for name, value in variables.items()),
)
def test_one_bit_pattern(fingerprints, variables):
    got, stats = run_python(FINGERPRINTS, "report([fingerprints(), jf.stats()])", **variables)
    assert got == fingerprints
    assert (stats["native_compiles"] > 0) == (variables.get("JITFUSE_TIER") == "native")


def test_one_bit_pattern_from_a_cold_and_a_warm_cache(fingerprints, cache):
    program = "report([fingerprints(), jf.stats()['compiles']]); jf.wait_compiles()"
    cold, warm = (
        run_python(FINGERPRINTS, program, JITFUSE_CACHE=cache, JITFUSE_TIER="tcc") for _ in range(2)
    )
    assert cold[0] == warm[0] == fingerprints
    assert cold[1] > warm[1] == 0


def test_exact_ops_and_sums_are_the_same_without_fma(tier):
    a, b = np.random.default_rng(1).standard_normal((2, 100_003), np.float32)
    want = np.asarray(jf.sum(jf.asarray(chain(np, a, b, 0.3))))
    jf.set_option("isa", "baseline")
    assert_same(jf.sum(chain(jf, jf.asarray(a), jf.asarray(b), 0.3)), want)
