"""jf.stream: arrays on the CPU, computed in tiles by a device and the CPU together."""

import json

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same, counting, database, random_values, run_python

pytestmark = pytest.mark.cpu

A = jf.asarray
full = pytest.mark.full


@pytest.fixture
def helper(device):
    """A device with little memory, while new arrays go to the CPU."""
    jf.set_option("device", "cpu")
    jf.set_option("device_memory_limit", jf.stats()["device_bytes_live"] + (200 << 10))
    return device


def cases(names, usual):
    marked = [pytest.param(name, marks=() if name in usual else full) for name in names]
    return pytest.mark.parametrize("name", marked)


def whole_numbers(*shape, dtype="float32"):
    """Their sums are exact, in any order."""
    rng = np.random.default_rng(sum(shape))
    values = rng.integers(-4, 5, shape)
    return (values + 1j * values[::-1] if "complex" in dtype else values).astype(dtype)


def check(helper, formula, *operands, cut=True):
    """With the device alone and with both sides, it gives the bits that the CPU does."""

    def results():
        made = formula(*map(A, operands))
        return made if isinstance(made, tuple) else (made,)

    wanted, before = results(), jf.stats()["device_bytes_live"]
    jf.eval(*wanted)
    for share in ("off", "on"):
        jf.set_option("cpu_share", share)
        got = results()
        with counting() as counts:
            jf.stream(*got, device=helper)
        assert (counts["device_tiles"] > 0) == cut
        assert share == "on" or counts["host_tiles"] == 0
        for one, want in zip(got, wanted, strict=True):
            assert one.device == "cpu"
            assert_same(one, want)
    assert jf.stats()["device_bytes_live"] == before


LARGER_THAN_THE_DEVICE = """
    import numpy as np
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in {shapes})
    cap = (a.nbytes + b.nbytes) // 10
    jf.set_option("device_memory_limit", cap)
    x, y = jf.asarray(a), jf.asarray(b)
    result = {formula}
    jf.stream(result, device=os.environ["HELPER"])
    counts = jf.stats()
    x, y = a.astype(np.float64), b.astype(np.float64)
    want = {formula}
    x, y = abs(x), abs(y)
    error = np.max(abs(np.asarray(result) - want) / ({formula}))
    jf.wait_compiles()
    report(dict(counts, cap=cap, error=float(error)))
"""
PRODUCT = LARGER_THAN_THE_DEVICE.format(shapes=[(300, 700), (700, 260)], formula="x @ y")
REDUCTION = LARGER_THAN_THE_DEVICE.format(shapes=[500_003] * 2, formula="(x * y + x * x).sum()")


# With no share on record, each side is owed a tile, however slow it is.
@pytest.mark.parametrize("program", [PRODUCT, REDUCTION], ids=["product", "reduction"])
def test_ten_times_the_devices_memory(helper, program, tmp_path):
    trace = tmp_path / "trace.json"
    seen = run_python(program, HELPER=helper, JITFUSE_TRACE=trace)
    assert seen["error"] < 2**-20
    assert 0 < seen["device_bytes_peak"] <= seen["cap"]
    assert seen["device_tiles"] > 0
    assert seen["host_tiles"] > 0
    assert seen["device_bytes_live"] == 0

    events = json.loads(trace.read_text())["traceEvents"]
    tracks = {e["args"]["name"]: e["tid"] for e in events if e["ph"] == "M"}
    uploads, kernels, downloads = (
        [e for e in events if e["ph"] == "X" and e["tid"] == tracks[f"{helper} {queue}"]]
        for queue in ("uploads", "work", "downloads")
    )
    assert len(downloads) == seen["device_tiles"] <= min(len(uploads), len(kernels))
    assert all(e["args"]["bytes"] > 0 for e in uploads + downloads)


def test_the_next_process_starts_from_the_stored_share(helper, cache, tmp_path):
    def share_used():
        trace = tmp_path / "trace.json"
        run_python(REDUCTION, HELPER=helper, JITFUSE_CACHE=cache, JITFUSE_TRACE=trace)
        (job,) = (e for e in json.loads(trace.read_text())["traceEvents"] if e["name"] == "stream")
        return job["args"]["share_in_millionths"]

    assert share_used() == 500_000
    with database(cache) as connection:
        query = "SELECT code FROM contents JOIN kernels USING (id) WHERE key LIKE 'stream share%'"
        ((stored,),) = connection.execute(query).fetchall()
    assert share_used() == int.from_bytes(stored, "little")


def test_kept_panels_are_sent_once(helper, tmp_path):
    a, b = whole_numbers(2048, 64), whole_numbers(64, 128)
    jf.set_option("device_memory_limit", None)
    jf.set_option("cpu_share", "off")
    jf.set_option("trace", tmp_path / "trace.json")
    jf.stream(c := A(a) @ A(b), device=helper)
    jf.set_option("trace", None)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(e["args"]["bytes"] for e in events if e["name"] == "upload") == a.nbytes + b.nbytes
    assert_same(c, a @ b)


def through_zeros(a, b):
    """A cotangent's zeros absorb the infinities that they meet."""
    b = jf.where(b == 4, jf.inf, b)
    return jf.grad(lambda x: jf.sum((x @ b)[::2, :1]))(a)


PRODUCTS = {
    "ragged": (lambda a, b: a @ b, (131, 257), (257, 203)),
    "turned": (lambda a, b: a.T @ b.T, (257, 131), (203, 257)),
    "strided": (lambda a, b: a[::-1, ::2] @ b[:, ::-3], (131, 400), (200, 303)),
    "stacked": (lambda a, b: a @ b, (2, 1, 70, 90), (3, 90, 60)),
    "deep": (lambda a, b: a @ b, (5, 70_001), (70_001, 3)),
    "vector": (lambda a, b: a @ b, (700, 500), (500,)),
    "gradient": (through_zeros, (90, 80), (80, 70)),
}


@cases(PRODUCTS, usual=("turned", "stacked"))
def test_products(helper, name):
    formula, *shapes = PRODUCTS[name]
    check(helper, formula, *(whole_numbers(*shape) for shape in shapes))


@full
@pytest.mark.parametrize(
    "dtype", ["int8", "int64", "float16", "float64", "complex64", "complex128"]
)
def test_products_of_other_dtypes(helper, dtype):
    a, b = whole_numbers(131, 157, dtype=dtype), whole_numbers(157, 103, dtype=dtype)
    check(helper, lambda a, b: a @ b, a, b)


def centred(x):
    return x - jf.max(x, axis=-1, keepdims=True)


def shared_rows(x):
    top = jf.max(x, axis=1, keepdims=True)
    return top, jf.sum(x - top, axis=1)


def smoothed(x):
    for _ in range(3):
        x = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]
    return x


def written(x):
    y = x + 0
    jf.eval(y)
    kept = y[...] * 1
    y[1::2, 3:] = x[::2, 3:] * 2
    return y, kept


# Each takes a matrix of 600 by 130.
GROUPS = {
    "views": lambda x: (
        x[::-1, 1:] * x[0, 1:] + x[:, :-1] + x[:, 5:6] + jf.arange(600, dtype=x.dtype)[:, None]
    ),
    "rows": centred,
    "positions": jf.argmax,
    "column means": lambda x: jf.mean(x.T, axis=1),
    "stored rows": shared_rows,
    "turned": lambda x: x.T + 1,
    "turned rows": lambda x: centred(x.T),
    "siblings": lambda x: (jf.sum(x), jf.min(x), jf.argmin(x), x * 2),
    "column positions": lambda x: jf.argmin(x.reshape(-1, 10), axis=0),
    "ragged positions": lambda x: jf.argmax(x[:, 1:]),
    "turned positions": lambda x: jf.argmax(x.T),
    "two long rows": lambda x: jf.sum(x.reshape(2, -1), axis=1),
    "middle axis": lambda x: jf.sum(x.reshape(30, 20, 130), axis=(0, 2)),
    "any": lambda x: (jf.any(x > 3), jf.all(x > -9)),
    "stencil": smoothed,
    "padded": lambda x: jf.pad(x, 2) * 2,
    "joined": lambda x: jf.concat([x, -x[::-1]]) + 1,
    "gathered": lambda x: jf.take(x[0] + 0, jf.astype(x + 4, jf.int64).reshape(-1)),
    "fields": lambda x: jf.stack([x[:, ::2] + x[:, 1::2], x[:, ::2] * 3], axis=-1),
    "complex": lambda x: (x + 2j) * (x[::-1] - 1j),
    "pairs": lambda x: jf.sum(abs(x[:, 0, None] - x[None, :, 1]), axis=1),
    "written": written,
    "no input": lambda x: jf.sum(jf.arange(100_000) % 7),
}


@cases(GROUPS, usual=("views", "rows", "positions", "column means"))
def test_groups(helper, name):
    check(helper, GROUPS[name], whole_numbers(600, 130))


@full
def test_a_chain_of_stencils(helper):
    check(helper, smoothed, whole_numbers(2200, 130))


def test_the_first_nan_wins(helper):
    x = whole_numbers(600, 130)
    x[[590, 311, 312], 7] = np.nan
    check(helper, jf.argmax, x)


def test_the_device_alone_repeats_exactly(helper):
    x = A(random_values(np.random.default_rng(1), (600, 130), "float32"))
    jf.set_option("cpu_share", "off")
    means = []
    for _ in range(3):
        jf.stream(mean := jf.mean(x.T, axis=1), device=helper)
        means.append(np.asarray(mean).tobytes())
        del mean
    assert len(set(means)) == 1


@pytest.mark.parametrize(
    "formula",
    [
        jf.sort,
        lambda x: x[:9] * 2,
        lambda x: x[:0] @ x.T,
        lambda x: x[:9, :0] @ x[:0],
        lambda x: jf.reindex_reduce(x, "add", [9], ["(i0 * i1) % 9"]),
    ],
)
def test_what_cannot_be_cut_runs_on_the_cpu(helper, formula):
    check(helper, formula, whole_numbers(600, 130), cut=False)


def test_an_interrupt_stops_both_sides(helper):
    program = """
        import signal
        def once_it_is_under_way(number, frame):
            if jf.stats()["device_bytes_live"]:
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise KeyboardInterrupt
        jf.set_option("device_memory_limit", 1 << 20)
        x = jf.broadcast_to(jf.asarray([1], dtype=jf.float32), (2048, 1 << 30))
        signal.signal(signal.SIGALRM, once_it_is_under_way)
        signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
        try:
            jf.stream(x @ x.T, device=os.environ["HELPER"])
        except KeyboardInterrupt:
            report([jf.stats()["device_bytes_live"], int(jf.sum(jf.arange(5)))])
    """
    assert run_python(program, HELPER=helper) == [0, 10]


def test_refusals_lose_nothing(helper):
    a = whole_numbers(100, 100)
    product = A(a) @ A(a)
    with pytest.raises(ValueError, match=f"stream: it takes arrays on the cpu, not on {helper}"):
        jf.stream(product, jf.ones(3, device=helper), device=helper)
    with pytest.raises(ValueError, match="stream: a device is"):
        jf.stream(product, device="abacus")
    with pytest.raises(RuntimeError, match="no such device"):
        jf.stream(product, device=helper.partition(":")[0] + ":63")
    with pytest.raises(TypeError, match="not ndarray"):
        jf.stream(a, device=helper)
    jf.set_option("device_memory_limit", 1000)
    with pytest.raises(MemoryError, match=f"{helper}: .*JITFUSE_DEVICE_MEMORY_LIMIT"):
        jf.stream(product, device=helper)
    jf.stream(product, device="cpu")
    jf.stream(device=helper)
    assert_same(product, a @ a)
