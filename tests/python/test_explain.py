"""jf.explain and jf.profile."""

import json

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same, counting, jitcache, run


def ready(*shape, dtype="float32"):
    return jf.asarray(np.random.default_rng(0).standard_normal(shape).astype(dtype))


def softmax(x):
    e = jf.exp(x - jf.max(x, axis=1, keepdims=True))
    return e / jf.sum(e, axis=1, keepdims=True)


def reasons(*arrays):
    steps = jf.explain(*arrays).steps
    return [array.reason for step in steps for array in step.temporaries + step.outputs]


def test_a_kernel_says_what_it_fused_and_moves():
    a, b = ready(100, 30), ready(30)
    with counting() as growth:
        (kernel,) = jf.explain(jf.sum(a * b * a + 1, axis=1), device="cpu").kernels
    assert (growth["launches"], growth["compiles"]) == (0, 0)
    assert kernel.fused == {"multiply": 2, "add": 1, "sum": 1}
    assert (kernel.shape, kernel.bytes_read, kernel.bytes_written) == ((100, 30), 12120, 400)
    assert sorted(array.shape for array in kernel.inputs) == [(30,), (100, 30)]
    assert [(out.dtype, out.shape, out.reason) for out in kernel.outputs] == [
        ("float32", (100, 1), "asked")
    ]


def test_only_the_elements_that_are_reached_count():
    x = ready(100, 100)
    for result, read in (x[::2, :10] + 1, 2000), (x[1:] + x[:-1], 40000), (jf.sort(x[3]), 400):
        assert jf.explain(result).steps[0].bytes_read == read
    x[5] = 0
    assert [(step.bytes_read, step.bytes_written) for step in jf.explain(x).steps] == [(0, 400)]


def test_routines_are_steps_but_not_kernels():
    x = ready(64, 64)
    plan = jf.explain(jf.sort(jf.tanh(x) @ x))
    assert [step.kind for step in plan.steps] == ["kernel", "routine", "routine"]
    assert [step.name for step in plan.steps[1:]] == ["matmul", "sort"]
    assert plan.kernels == plan.steps[:1]
    assert plan.steps[0].outputs[0].name in [array.name for array in plan.steps[1].inputs]
    assert all(word in str(plan) for word in ("tanh", "matmul", "reads it from memory"))
    assert jf.explain(x).steps == jf.explain().steps == jf.explain(x[:0] + 1).steps == []


def test_each_cut_has_its_reason():
    x = ready(300)
    assert reasons(x - jf.sum(x)) == ["whole", "asked"]
    assert reasons(jf.sort(x + 1)) == ["read_whole", "asked"]
    assert reasons(jf.sin(jf.exp(x))[:, None] * x) == ["costly", "asked"]
    assert "full" in reasons(sum(ready(300) for _ in range(100)))
    total = jf.sum(x) * 2
    for _ in range(10):
        if "reused" in reasons(total + x):
            break
        jf.eval(total + x)
    else:
        pytest.fail("a value that is needed again and again is never kept")


@pytest.mark.parametrize("explained", [0, 20])
def test_explaining_changes_no_later_plan(explained):
    x = ready(1000)
    held = x * 2 + 1
    for _ in range(explained):
        assert reasons(held * x) == ["asked"]
    assert reasons(held * x) == ["asked"]

    big = ready(1 << 16) + 1
    most = big[1:]
    for _ in range(explained):
        jf.explain(most)
    jf.eval(big)
    with jf.profile() as profile:
        big[0] = 0
        jf.eval(big)
    assert [row.bytes_written for row in profile.rows] == [4]


def test_the_plan_is_the_one_that_runs(cache):
    x = ready(200, 50)
    results = softmax(x), jf.cumulative_sum(jf.sum(x * x, axis=0)), x[:3] * 1j
    plan = jf.explain(*results)
    jf.set_option("cache", cache)
    with jf.profile() as profile:
        jf.eval(*results)
    jf.wait_compiles()

    def facts(rows):
        return sorted((row.name, row.bytes_read, row.bytes_written) for row in rows)

    assert facts(profile.rows) == facts(plan.steps)
    assert [jitcache(cache, "show", k.name)[0]["key"] for k in plan.kernels] == [
        k.key for k in plan.kernels
    ]


@pytest.mark.cpu
@pytest.mark.parametrize(("compiler", "isa"), [("cc", None), ("clang", None), ("cc", "baseline")])
def test_a_source_compiles_alone(compiler, isa, tmp_path):
    jf.set_option("isa", isa)
    x = ready(40, 50)
    user = jf.elementwise("soft", ["x"], "@x / (1 + fabs(@x))")
    code = jf.code((1,), "float32", [x], "@out(0) = @in0(0, 0);")
    kernels = jf.explain(softmax(user(x)), x[jf.asarray([1, 2])].T > 0, code).kernels
    assert len(kernels) >= 3
    for kernel in kernels:
        (tmp_path / "kernel.c").write_text(kernel.source)
        run(compiler, "-c", "kernel.c", cwd=tmp_path)


def test_dot_draws_the_plan_whatever_the_names(tmp_path):
    odd = jf.elementwise('"a\\b" <&lt;> \N{GREEK SMALL LETTER PI}', ["x"], "@x + 1")
    x = ready(20, 20)
    plan = jf.explain(jf.sort(odd(x)) + x)
    (tmp_path / "plan.dot").write_text(plan.graphviz(), encoding="utf-8")
    done = run("dot", "-Tjson", "plan.dot", cwd=tmp_path)
    graph = json.loads(done.stdout)
    assert (done.stderr, len(graph["objects"]), len(graph["edges"])) == ("", 7, 7)
    drawn = [part.get("text") for thing in graph["objects"] for part in thing["_ldraw_"]]
    assert "_a_b_ <&lt;> \N{GREEK SMALL LETTER PI}" in drawn


def test_bad_arguments():
    with pytest.raises(TypeError, match="explain takes jitfuse arrays, not list"):
        jf.explain([1])
    with pytest.raises(ValueError, match=r"a device is cpu, cuda or opencl.* not 'tpu'"):
        jf.explain(ready(1), device="tpu")


@pytest.mark.cpu
def test_a_profile_has_a_row_for_each_kernel_and_tier():
    x = ready(1000)
    jf.eval(x + x)
    with jf.profile() as profile:
        with pytest.raises(ValueError, match="once the `with` block has ended"):
            _ = profile.rows
        for tier, launches in ("tcc", 3), ("native", 2):
            jf.set_option("tier", tier)
            for _ in range(launches):
                jf.eval(x * x)
        assert_same(jf.sort(x), np.sort(np.asarray(x)))
    jf.eval(x * x)
    assert {(r.fused, r.tier, r.launches, r.bytes_read, r.bytes_written) for r in profile.rows} == {
        ("multiply", "tcc", 3, 12000, 12000),
        ("multiply", "native", 2, 8000, 8000),
        ("sort", "routine", 1, 4000, 4000),
    }
    times = [row.nanoseconds for row in profile.rows]
    assert times == sorted(times, reverse=True)
    heading, first, _, _, total = (line.split() for line in str(profile).splitlines())
    rate = (profile.rows[0].bytes_read + profile.rows[0].bytes_written) / times[0]
    assert (heading[-2], first[-2], total[:2]) == ("GB/S", f"{rate:.1f}", ["total", "6"])


@pytest.mark.cpu
def test_a_profile_shows_a_write_that_had_to_copy():
    x = ready(1000)
    snapshot = np.asarray(x)
    with jf.profile() as profile:
        x[0] = 1
        jf.eval(x)
    assert [(row.bytes_read, row.bytes_written) for row in profile.rows] == [(3996, 4000)]
    assert snapshot[0] != 1


def test_a_jitted_function_can_be_explained_and_profiled():
    plans, x = [], ready(100)
    soft = jf.elementwise("soft", ["x"], "@x / (1 + fabs(@x))")

    @jf.jit
    def function(x, scale):
        result = jf.sum(soft(x * scale))
        plans.append(jf.explain(result))
        return result

    function(x, 2.0)
    with jf.profile() as profile:
        for _ in range(3):
            function(x, 3.0)
    (kernel,), (row,) = plans[0].kernels, profile.rows
    assert (row.name, row.launches, row.fused) == (kernel.name, 3, "multiply, soft, sum")


def test_profiles_do_not_nest_and_an_error_ends_one():
    with pytest.raises(ValueError, match="being taken already"), jf.profile(), jf.profile():
        pass
    with jf.profile() as profile:
        pass
    assert profile.rows == []
