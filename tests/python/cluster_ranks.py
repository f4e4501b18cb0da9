"""What each rank runs for test_cluster.py: the checks that its arguments name, in order.

A rank knows every rank's input, from a seed, and so works out the right answer alone.
"""

import os
import sys
import threading

import numpy as np

import jitfuse as jf
from jitfuse import cluster
from support import NUMPY_DTYPES, assert_same, counting, random_values

RANK, RANKS = cluster.rank(), cluster.rank_count()
REDUCTIONS = ("sum", "mean", "prod", "min", "max")


def everyones(shape, dtype="float32", seed=0):
    """The ranks are the first axis."""
    if dtype == "bfloat16":
        return jf.astype(everyones(shape, seed=seed), jf.bfloat16)
    return jf.asarray(random_values(np.random.default_rng(seed), (RANKS, *shape), dtype))


def same(got, want, label=""):
    assert got.dtype == want.dtype, label
    if got.dtype == jf.bfloat16:
        got, want = (jf.astype(x, jf.float32) for x in (got, want))
    assert_same(got, want, label)


def part_of(x, axis, rank=RANK):
    length = x.shape[axis] // RANKS
    return jf.take(x, jf.arange(rank * length, (rank + 1) * length), axis=axis)


def joined(stack, axis):
    return jf.concat([stack[rank] for rank in range(RANKS)], axis=axis)


def dtypes():
    for dtype in [*NUMPY_DTYPES, "bfloat16"]:
        stack = everyones((5, 2 * RANKS), dtype)
        x = stack[RANK]
        for name in REDUCTIONS[: 3 if "complex" in dtype else 5]:
            want = getattr(jf, name)(stack, axis=0)
            same(cluster.all_reduce(x, name), want, f"{name} {dtype}")
            same(cluster.reduce_scatter(x, name, -1), part_of(want, 1), f"{name} {dtype}")
        same(cluster.broadcast(x, RANKS - 1), stack[-1], dtype)
        same(cluster.all_gather(x, 1), joined(stack, 1), dtype)


def shapes():
    # In an envelope, just beyond one, and in several messages.
    for shape in (), (0,), (3, 0, 2), (1,), (992,), (993,), (993 * RANKS + 1,), (1,) * 63:
        stack = everyones(shape)
        same(cluster.all_reduce(stack[RANK]), jf.sum(stack, axis=0), shape)
        same(cluster.broadcast(stack[RANK]), stack[0], shape)
        if shape:
            same(cluster.all_gather(stack[RANK], -1), joined(stack, -1), shape)
    long = jf.arange((4 << 20) + 5, dtype=jf.int32)
    assert jf.all(cluster.broadcast(long + RANK, RANKS - 1) == long + (RANKS - 1))
    assert jf.all(cluster.all_gather((long + RANK)[None]) - long == jf.arange(RANKS)[:, None])

    stack = everyones((4, RANKS, 6))
    for view in lambda x: x[..., ::-2], lambda x: x.mT.mT[..., 1:, :, :], lambda x: x[..., :0]:
        want = part_of(jf.max(view(stack), axis=0), 1)
        same(cluster.reduce_scatter(view(stack[RANK]), "max", 1), want)
    stretched = jf.broadcast_to(jf.asarray(RANK), (2, 3))
    same(cluster.all_reduce(stretched, "max"), jf.full((2, 3), RANKS - 1))
    assert cluster.all_reduce(1) == RANKS


def results_are_arrays_of_their_own():
    x = jf.ones(RANKS)
    made = [cluster.broadcast(x), cluster.all_gather(x), cluster.reduce_scatter(x)]
    made += cluster.all_reduce([x, x], "max")
    x[:] = 7
    made[0][:] = made[3][:] = 5
    assert [float(y[0]) for y in (x, *made)] == [7, 5, 1, RANKS, 5, 1]


def buckets():
    forms = [((1 + 7 * k,), "float32") for k in range(40)]
    forms[5:5] = [((70001,), "float32"), ((3,), "int8"), ((), "float64"), ((0,), "float32")]
    stacks = [everyones(*form, seed) for seed, form in enumerate(forms)]
    own = [jf.asarray(np.asarray(stack)[RANK]) for stack in stacks]
    for name in "sum", "mean":
        together = cluster.all_reduce({"none": None, "list": own}, name)
        assert together["none"] is None
        for got, x, stack in zip(together["list"], own, stacks, strict=True):
            same(got, getattr(jf, name)(stack, axis=0))
            same(got, cluster.all_reduce(x, name))
    text = str(jf.explain(*cluster.all_reduce(own)))
    assert text.count("collective") == (8 if RANKS > 1 else 0), text  # four buckets


def gradients():
    """A rank's gradient is that of the sum of all ranks' results."""
    last = RANKS - 1
    cases = [
        (lambda x: cluster.broadcast(x, last), lambda stack, rank: stack[last]),
        (lambda x: cluster.all_gather(x, 1), lambda stack, rank: joined(stack, 1)),
        (
            lambda x: cluster.reduce_scatter(x, "mean", 1),
            lambda stack, rank: part_of(jf.mean(stack, axis=0), 1, rank),
        ),
        (
            lambda x: sum(cluster.all_reduce([x, x[0] * x[1]])),
            lambda stack, rank: jf.sum(stack, axis=0) + jf.sum(stack[:, 0] * stack[:, 1], axis=0),
        ),
        (
            lambda x: abs(cluster.broadcast(x + 2j * x * x)),
            lambda stack, rank: abs(stack[0] + 2j * stack[0] * stack[0]),
        ),
    ]
    cases += [
        (lambda x, n=n: cluster.all_reduce(x, n), lambda s, rank, n=n: getattr(jf, n)(s, axis=0))
        for n in REDUCTIONS
    ]
    stack = everyones((2, RANKS), "float64") / 3

    def derivatives(function, x):
        first = jf.grad(function)
        return first(x), jf.grad(lambda x: jf.sum(first(x) ** 2))(x)

    def compare(collective, alone):
        def loss(y, rank):
            return jf.sum(jf.sin(y * (rank + 1)))

        got = derivatives(lambda x: loss(collective(x), RANK), stack[RANK])
        want = derivatives(lambda s: sum(loss(alone(s, r), r) for r in range(RANKS)), stack)
        for own, whole in zip(got, want, strict=True):
            assert np.allclose(own, whole[RANK], rtol=1e-10, atol=1e-10)

    for case in cases:
        compare(*case)


def laziness():
    x = jf.asarray(np.arange(4.0)) + RANK
    with counting() as grown:
        results = [cluster.all_reduce(x * k) for k in range(6)]
    assert grown["launches"] == 0
    total = RANKS * (RANKS - 1) / 2
    for k in np.random.default_rng(RANK).permutation(6)[: 6 - 2 * RANK]:
        assert results[k][0] == total * k

    # Each rank's graph is cut at other places, and each reads at other times.
    state, peak = jf.zeros(1000), jf.stats()["bytes_live"]
    for step in range(300):
        for _ in range(RANK * 7):
            state = state + 0
        cluster.broadcast(jf.asarray(np.zeros(1000)))
        state = cluster.all_reduce(state + 1, "max")
        if RANK == 1 and step % 17 == 0:
            assert state[0] == step + 1
    assert jf.stats()["bytes_live"] < peak + 150 * 8000
    assert state[0] == 300


def jit():
    images = everyones((8, 3), "float64")

    def training(x, average):
        weights = jf.zeros(3)

        def step(x, rate):
            measure = jf.value_and_grad(lambda w: jf.mean((x @ w - jf.sum(x, axis=1)) ** 2))
            loss, gradient = average(measure(weights))
            weights[:] -= rate * gradient
            return loss

        return step, weights

    whole = joined(images, 0)
    alone, wanted = training(whole, lambda both: both)
    step, weights = training(images[RANK], lambda both: cluster.all_reduce(both, "mean"))
    jitted = jf.jit(step)
    for turn in range(6):
        pending = cluster.all_reduce(turn)
        if turn == 3 and RANK == 0:
            jitted = jf.jit(step)  # Only this rank traces again.
        loss = (step if RANK == 1 and turn % 2 else jitted)(images[RANK], 0.01)
        assert np.allclose(loss, alone(whole, 0.01), rtol=1e-12)
        assert pending == turn * RANKS
    assert np.allclose(weights, wanted, rtol=1e-12)

    gradient = jf.grad(lambda x: jf.sum(cluster.all_gather(x) ** 2))
    x = images[RANK]
    assert np.allclose((gradient if RANK else jf.jit(gradient))(x), 2 * RANKS * x)


def threads():
    results = []
    for k in range(3):
        thread = threading.Thread(target=lambda k=k: results.append(cluster.all_reduce(k)))
        thread.start()
        thread.join()
    assert [*map(int, results)] == [0, RANKS, 2 * RANKS]

    cpus = len(os.sched_getaffinity(0))
    assert int(jf.get_option("threads")) <= max(cpus // RANKS, 1)
    jf.set_option("threads", 3)
    assert int(jf.get_option("threads")) == 3
    jf.set_option("threads", None)


def forks():
    if RANKS > 1 and (child := os.fork()) == 0:
        try:
            int(cluster.all_reduce(1))
        except RuntimeError as error:
            sys.exit("forked child" not in str(error))
        sys.exit(1)
    assert RANKS == 1 or os.waitpid(child, 0)[1] == 0


def devices():
    device = os.environ["CLUSTER_DEVICE"]
    stack = everyones((2, RANKS))
    x = stack[RANK].to_device(device)
    jf.set_option("device", device)
    made = [cluster.broadcast(x), cluster.all_gather(x), cluster.reduce_scatter(x, axis=1)]
    made += [*cluster.all_reduce([x, x]), jf.jit(cluster.all_reduce)(x)]
    made += [jf.grad(lambda x: jf.sum(cluster.all_reduce(x)))(x)]
    jf.set_option("device", None)
    total = jf.sum(stack, axis=0)
    wanted = [stack[0], joined(stack, 0), part_of(total, 1), total, total, total]
    for got, want in zip(made, [*wanted, jf.full_like(total, RANKS)], strict=True):
        assert str(got.device) == device
        same(got, want)


def huge():
    size = (1 << 31) + 24
    numbers = jf.astype(jf.arange(size) % 251, jf.uint8)
    assert jf.all(cluster.broadcast(numbers + RANK, 1) == numbers + 1)
    assert jf.all(cluster.all_reduce(numbers * RANK, "max") == numbers * (RANKS - 1))


if __name__ == "__main__":
    for check in sys.argv[1:]:
        globals()[check]()
    last = cluster.all_reduce(1)  # The other ranks exit with it pending.
    if RANK == 0:
        print(f"{int(last)} passed")
