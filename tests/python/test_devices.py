"""Which device an array is on: creation, moves, mixing, reads, writes, plans and gradients."""

import pickle
import threading

import numpy as np
import pytest

import jitfuse as jf
from support import assert_same

HOST = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture
def named(device):
    """The device's name, while new arrays go to the CPU."""
    jf.set_option("device", "cpu")
    return device


def counted(name, function):
    before = jf.stats()[name]
    function()
    return jf.stats()[name] - before


MAKERS = {
    "asarray": lambda **to: jf.asarray(HOST, **to),
    "list": lambda **to: jf.array([[1, 2], [3, 4]], **to),
    "number": lambda **to: jf.asarray(2.5, **to),
    "empty": lambda **to: jf.asarray(HOST[:0], **to),
    "zeros": lambda **to: jf.zeros(3, **to),
    "full": lambda **to: jf.full(3, 7.0, **to),
    "arange": lambda **to: jf.arange(5, **to),
    "linspace": lambda **to: jf.linspace(0, 1, 5, **to),
    "eye": lambda **to: jf.eye(3, **to),
    "astype": lambda **to: jf.astype(HOST, jf.float32, **to),
    "from_dlpack": lambda **to: jf.from_dlpack(HOST, **to),
}


@pytest.mark.parametrize("maker", MAKERS)
def test_creation_takes_a_device(named, maker):
    made, plain = MAKERS[maker](device=named), MAKERS[maker]()
    assert (made.device, plain.device) == (named, "cpu")
    assert_same(made, plain)


def test_the_default_device_and_a_threads_choice(device):
    assert jf.__array_namespace_info__().default_device() == jf.ones(2).device == device
    assert {"cpu", device} <= set(jf.__array_namespace_info__().devices())
    elsewhere = []
    with jf.use_device("cpu"):
        with jf.use_device(f"{device}:0"):
            assert jf.random.default_rng(0).random(3).device == device
        assert jf.ones(2).device == "cpu"
        thread = threading.Thread(target=lambda: elsewhere.append(jf.ones(2).device))
        thread.start()
        thread.join()
    assert elsewhere == [device] == [jf.ones(2).device]


def test_borrowed_and_mapped_memory_stays_on_the_cpu(device, tmp_path):
    np.save(tmp_path / "a.npy", HOST)
    assert jf.asarray(HOST, copy=False).device == "cpu"
    assert jf.load(tmp_path / "a.npy", mmap_mode="r").device == "cpu"
    loaded = jf.load(tmp_path / "a.npy")
    assert loaded.device == device
    jf.save(tmp_path / "b.npy", loaded)
    assert_same(np.load(tmp_path / "b.npy"), HOST)
    with pytest.raises(ValueError, match=f"from cpu to {device} needs a copy"):
        jf.asarray(HOST, copy=False, device=device)


@pytest.mark.parametrize("name", ["gpu", "cuda:", "opencl:-1", "cpu:1", "CUDA", "", "cpu\0"])
def test_a_bad_name_is_refused(name):
    with pytest.raises(ValueError, match="cpu, cuda or opencl"):
        jf.zeros(1, device=name)
    assert jf.ones(1).device == jf.get_option("device")


def test_a_move_is_lazy_and_sees_no_later_write(named):
    x = jf.asarray(HOST)
    held = jf.stats()["device_bytes_live"]
    moved = x.to_device(named)
    assert jf.stats()["device_bytes_live"] == held
    x[0] = -1
    assert moved.to_device(named) is moved
    back = (moved * 2).to_device("cpu")
    assert back.device == "cpu"
    assert counted("launches", lambda: assert_same(back, HOST * 2)) == 1


MIXTURES = {
    "add": lambda here, there: here + there,
    "reflected": lambda here, there: there + here,
    "constant": lambda here, there: jf.zeros(6) + there,
    "empty": lambda here, there: here[:0] + there[:0],
    "where": lambda here, there: jf.where(here > 0, there, 0),
    "matmul": lambda here, there: here @ there.T,
    "concat": lambda here, there: jf.concat([here, there]),
    "stack": lambda here, there: jf.stack([here, there]),
    "index": lambda here, there: there[jf.asarray([0, 1])],
    "write": lambda here, there: here.__setitem__(0, there[0]),
    "write all": lambda here, there: here.__setitem__(..., there),
    "in place": lambda here, there: there.__iadd__(here),
}


@pytest.mark.parametrize("mixture", MIXTURES)
def test_mixing_devices_names_both(named, mixture):
    here, there = jf.asarray(HOST), jf.asarray(HOST, device=named)
    with pytest.raises(ValueError, match=f"cpu and on {named}|{named} and on cpu"):
        MIXTURES[mixture](here, there)
    assert (here.device, there.device) == ("cpu", named)
    assert_same(here, HOST)
    assert_same(there, HOST)


FOLLOWERS = {
    "numpy": lambda x: HOST + x * np.float32(2),
    "list": lambda x: jf.where([True, False] * 3, x, 0),
    "index": lambda x: x[[1, 0], np.array([2, 3])],
    "like": lambda x: jf.ones_like(x) + jf.full_like(x, 2),
    "concat": lambda x: jf.concat([HOST, x]),
    "tril": jf.tril,
    "argmax": lambda x: jf.argmax(x, axis=1),
    "median": jf.median,
    "bincount": lambda x: jf.bincount(x.astype(jf.int64).ravel()),
    "pad": lambda x: jf.pad(x, 1),
    "outer": lambda x: jf.add.outer([1, 2], x),
    "complex": lambda x: jf.imag(x * 1j),
    "random": lambda x: jf.random.default_rng(0).uniform(x, x + 1),
    "layer": lambda x: jf.nn.cross_entropy(x, [0, 1, 2, 3]),
    "gradient": jf.grad(lambda x: jf.max(x[1:] * 2)),
    "gradient by numpy": lambda x: jf.grad(lambda a, b: jf.sum(a * b[0]))(HOST, [x]),
    "own op": lambda x: jf.elementwise("times", ["a", "b"], "@a * @b")(HOST, x),
}


@pytest.mark.parametrize("follower", FOLLOWERS)
def test_what_a_function_makes_for_itself_goes_beside_its_arrays(named, follower):
    there = jf.asarray(HOST, device=named)
    assert FOLLOWERS[follower](there).device == named
    jf.set_option("device", named)
    assert FOLLOWERS[follower](jf.asarray(HOST, device="cpu")).device == "cpu"


def test_equal_formulas_on_two_devices_stay_apart(named):
    here, there = jf.eye(5, dtype=jf.float32), jf.eye(5, dtype=jf.float32, device=named)
    assert counted("launches", lambda: jf.eval(here, there)) == 2
    assert_same(there + 1, here + 1)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
def test_views_are_read(device, dtype):
    host = np.arange(300 * 400).reshape(300, 400).astype(dtype)
    x = jf.asarray(host)
    views = [np.s_[3], np.s_[5:9, ::-3], np.s_[::-1, 7], np.s_[2:4, 1], np.s_[:0], np.s_[7, 7]]
    for view in views:
        assert_same(x[view], host[view], view)
        assert x[view].tobytes() == host[view].tobytes()
    assert_same(x.T, host.T)
    assert_same(pickle.loads(pickle.dumps(x)), host)


def test_writes_run_in_place_and_spare_pending_readers(device):
    x = jf.asarray(np.zeros((512, 256), np.float32))
    earlier, snapshot = x[3] + 1, np.asarray(x)
    for row in range(4):
        x[row] = row + 1
        jf.eval(x)
    assert jf.stats()["device_bytes_live"] < 1.5 * x.nbytes
    assert earlier.tolist() == [1] * 256
    assert np.asarray(x)[:5, 0].tolist() == [1, 2, 3, 4, 0]
    assert not snapshot.any()


def test_eval_delivers_to_the_host(named):
    outs = [np.empty_like(HOST), np.empty_like(HOST)]
    jf.eval(jf.asarray(HOST, device=named) + 1, jf.asarray(HOST) + 2, out=outs)
    assert_same(outs[0], HOST + 1)
    assert_same(outs[1], HOST + 2)


def test_a_gradient_passes_through_moves(named):
    def loss(here, there):
        return jf.sum((here.to_device(named) * there).to_device("cpu") * here)

    unused = jf.ones(2, device=named)
    by_here, by_there, by_unused = jf.grad(lambda a, b, _: loss(a, b), (0, 1, 2))(
        jf.asarray(HOST), jf.asarray(HOST + 1, device=named), unused
    )
    assert (by_here.device, by_there.device, by_unused.device) == ("cpu", named, named)
    assert_same(by_here, 2 * HOST * (HOST + 1))
    assert_same(by_there, HOST * HOST)


def test_jit_has_a_plan_for_each_device(named):
    function = jf.jit(lambda x, y, scale: (x - jf.max(x, axis=0)) * scale + y)
    want = (HOST - HOST.max(axis=0)) * 2 + HOST
    for device in ("cpu", named, named, "cpu", named):
        result = function(jf.asarray(HOST, device=device), HOST, 2.0)
        assert result.device == device
        assert_same(result, want)
    assert function(HOST, HOST, 2.0).device == "cpu"
    jf.set_option("device", named)
    assert function(HOST, HOST, 2.0).device == named
    out = np.empty_like(HOST)
    assert counted("compiles", lambda: function(HOST, HOST, 2.0, out=out)) == 0
    assert_same(out, want)


@pytest.mark.parametrize("size", [8, 1 << 15])
def test_jit_replays_writes_and_moves(device, size):
    total = jf.zeros(size, jf.float32)

    @jf.jit
    def step(host):
        total[1:3] += host[:2]
        host[0] += 1
        return (total[:3].to_device("cpu") * 2).to_device(device) + 1

    host = np.ones(size, np.float32)
    results = [step(host).tolist() for _ in range(3)]
    assert results == [[1, 3, 3], [1, 7, 5], [1, 13, 7]]
    assert (host[:2].tolist(), total[:4].tolist()) == ([4, 1], [0, 6, 3, 0])


def test_a_run_that_fills_the_device_writes_nothing(device):
    counts = jf.asarray(np.zeros(1 << 21, np.float32))

    @jf.jit
    def step(pair):
        counts[:2] = pair
        return jf.sum(counts)

    assert float(step(np.float32([1, 2]))) == 3
    # Room for the input and the result, but not for the sum's partial results.
    jf.set_option("device_memory_limit", jf.stats()["device_bytes_live"] + 512)
    with pytest.raises(MemoryError, match=device):
        step(np.float32([3, 4]))
    assert counts[:2].tolist() == [1, 2]


def test_an_optimiser_keeps_its_state_beside_the_parameters(named):
    results = []
    for device in ("cpu", named):
        weights = jf.asarray(HOST, device=device)
        optimiser = jf.optim.AdamW([weights], lr=0.1)
        optimiser.step([jf.grad(lambda w: jf.sum(w * w))(weights)])
        assert {optimiser.state["step"].device, optimiser.state["exp_avg"][0].device} == {device}
        results.append(np.asarray(weights))
    np.testing.assert_allclose(results[1], results[0], rtol=1e-6)


def test_dlpack_copies_to_the_cpu_only_when_asked(device):
    x = jf.asarray(HOST)
    assert x.__dlpack_device__() == ({"cuda": 2, "opencl": 4}[device], 0)
    assert_same(np.from_dlpack(x, device="cpu"), HOST)
    assert jf.from_dlpack(x).device == device
    with pytest.raises(BufferError, match="without a copy"):
        x.__dlpack__(dl_device=(1, 0), copy=False)
