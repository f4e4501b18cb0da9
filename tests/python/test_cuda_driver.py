"""The CUDA back end's host code: its declarations, its libraries, and its calls of the stand-in."""

import shutil
from pathlib import Path

import pytest

import jitfuse as jf
from cuda_support import (
    BUILD,
    ROOT,
    TOOLKIT,
    hiding,
    on_stand_in,
    stored_kernels,
    toolkit_library,
    with_stand_in,
)
from support import database, run, run_python

pytestmark = pytest.mark.cpu

TRY_BOTH = """
    try:
        outcome = (jf.arange(3, device="cuda") * 2).tolist()
    except RuntimeError as error:
        outcome = str(error)
    assert (jf.arange(3) * 2).tolist() == [0, 2, 4]
    report(outcome)
"""


def test_declarations_agree_with_nvidias_headers(tmp_path):
    folders = [TOOLKIT / "include", *TOOLKIT.glob("*/include")]
    options = [f"-isystem{folder}" for folder in folders] + [f"-I{ROOT}/src", "-w", "-xc"]
    run("cc", *options, ROOT / "tests/cuda/declarations.h", "-o", tmp_path / "check")
    symbols = dict(line.split() for line in run(tmp_path / "check").stdout.splitlines())
    assert symbols["cuMemAlloc_v2"] == "cuMemAlloc_v2"
    assert {ours for ours in symbols if ours != symbols[ours]} <= {"cuEventElapsedTime"}
    for prefix in ("nvrtc", "cublas", "cudnn"):
        exported = run("nm", "-D", "--defined-only", toolkit_library(f"lib{prefix}.so.*")).stdout
        names = {line.split()[-1].partition("@")[0] for line in exported.splitlines()}
        assert {name for name in symbols if name.startswith(prefix)} <= names


def test_the_layer_of_devices():
    run(BUILD / "tests/device/test_device", "cuda", **with_stand_in())


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        (hiding("libcuda.so"), "cuda: NVIDIA's driver is not installed"),
        (with_stand_in(STAND_IN_CARDS=0), "cuda: NVIDIA's driver finds no card"),
        (with_stand_in(STAND_IN_DRIVER=11080), "driver is for CUDA 11.8, and 12 is needed"),
        (with_stand_in(STAND_IN_CAPABILITY=61), "has compute capability 6.1, and 7.0 is needed"),
        (hiding("libnvrtc"), "cuda: NVRTC is missing: libnvrtc.so.13"),
        (hiding("libnvrtc", STAND_IN_DRIVER=12040), "cuda: NVRTC is missing: libnvrtc.so.12"),
        (hiding("libnvrtc", STAND_IN_CAPABILITY=70), "cuda: NVRTC is missing: libnvrtc.so.12"),
    ],
    ids=["no driver", "no card", "old driver", "old card", "no NVRTC", "CUDA 12", "Volta"],
)
def test_what_is_missing_is_named_and_the_cpu_works(variables, words):
    assert words in run_python(TRY_BOTH, **variables)


@pytest.mark.parametrize("folder", ["nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib", "toolkit/lib64"])
def test_nvrtc_is_found_in_wheels_and_under_cuda_home(tmp_path, folder):
    shutil.copytree(Path(jf.__file__).parent, tmp_path / "jitfuse")
    (tmp_path / folder).mkdir(parents=True)
    for library in map(toolkit_library, ["libnvrtc.so.1?", "libnvrtc-builtins.so.*"]):
        (tmp_path / folder / library.name).symlink_to(library)
    variables = {"PYTHONPATH": tmp_path, "CUDA_HOME": tmp_path / "toolkit"}
    variables = hiding("libnvrtc", SHOWN_FOLDER=tmp_path, **variables)
    assert run_python(TRY_BOTH, **variables) == [0, 2, 4]


@pytest.mark.parametrize("capability", [75, 90])
def test_a_known_card_gets_a_cubin_which_the_cache_keeps(cache, capability):
    """The stand-in loads a cubin that is for its card, and refuses only to launch it."""
    program = """
        assert "cuLaunchKernel failed" in failure(lambda: jf.eval(jf.arange(3) * 2))
        jf.wait_compiles()
        report([jf.stats()["compiles"], jf.stats()["disk_hits"]])
    """
    for want in ([1, 0], [0, 1]):
        assert on_stand_in(program, STAND_IN_CAPABILITY=capability, JITFUSE_CACHE=cache) == want
    assert len(stored_kernels(cache)) == 1
    with database(cache) as connection:
        query = "SELECT target, code FROM kernels JOIN contents USING (id)"
        target, code = connection.execute(query).fetchone()
    assert (target, code[:4]) == (f"sm_{capability}", b"\x7fELF")


def test_arithmetic_is_compiled_to_be_exact(cache):
    program = """
        x = jf.asarray(np.float32([3, 5]))
        jf.eval(jf.sqrt(x * x + x) / x)
        report(jf.wait_compiles())
    """
    on_stand_in(program, JITFUSE_CACHE=cache)
    with database(cache) as connection:
        (ptx,) = connection.execute("SELECT code FROM contents").fetchone()
    assert all(
        word in ptx for word in (b"mul.rn.f32", b"add.rn.f32", b"div.rn.f32", b"sqrt.rn.f32")
    )
    assert not any(word in ptx for word in (b"fma", b"ftz", b"approx"))


def test_the_hosts_context_stays_current_and_two_cards_keep_apart():
    program = """
        def current():
            cuda.cuCtxGetCurrent(ctypes.byref(found := ctypes.c_void_p()))
            return found.value
        x = jf.arange(4) * 2
        assert x.tolist() == [0, 2, 4, 6] and current() is None
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(hosts := ctypes.c_void_p()), 2)
        cuda.cuCtxPushCurrent_v2(hosts)
        assert (x.to_device("cuda:1") + 1).tolist() == [1, 3, 5, 7]
        assert "no such device" in failure(lambda: jf.eval(x.to_device("cuda:3")))
        assert current() == hosts.value
        del x
        report(leftovers())
    """
    assert on_stand_in(program, STAND_IN_CARDS=3) == 1


def test_a_full_card_says_so_and_recovers():
    program = """
        x = jf.arange(5) + 1
        jf.eval(x)
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(hosts := ctypes.c_void_p()), 0)
        cuda.cuCtxPushCurrent_v2(hosts)
        cuda.cuMemAlloc_v2(ctypes.byref(taken := ctypes.c_void_p()), ctypes.c_size_t(60 << 20))
        large = lambda: jf.eval(jf.asarray(np.ones(1 << 20)))
        message = failure(large)
        cuda.cuMemFree_v2(taken)
        large()
        report([message, x.tolist()])
    """
    message, kept = on_stand_in(program, STAND_IN_MEMORY=64 << 20)
    assert message.startswith("MemoryError: cuda: ")
    assert "the card is full" in message
    assert kept == [1, 2, 3, 4, 5]


def test_every_call_may_fail_and_nothing_is_lost():
    names = """cuInit cuDeviceGetCount cuDeviceGet cuDeviceGetName cuDeviceGetAttribute
        cuDevicePrimaryCtxRetain cuCtxPushCurrent cuStreamCreate cuMemGetInfo cuMemAlloc
        cuModuleLoadData cuModuleGetFunction cuLaunchKernel cuMemHostAlloc cuMemcpyHtoDAsync
        cuEventCreate cuEventRecord cuMemcpyDtoHAsync"""
    program = f"""
        host, messages = np.arange(300_000), {{}}
        def work(): assert (np.asarray(-jf.asarray(host)) == -host).all()
        for name in {names.split()}:
            fail(name, skipped=name == "cuStreamCreate")
            assert (message := failure(work)), name
            messages[name] = message
            work()
            assert leftovers() == 0, name
            jf.set_option("device", "cuda")
        report(messages)
    """
    for name, message in on_stand_in(program).items():
        assert message.startswith("RuntimeError: cuda: ")
        assert f"{name} failed with error 999" in message


def test_a_fault_in_a_kernel_ends_the_card_and_not_the_process():
    program = """
        x = jf.arange(4) * 2
        jf.eval(x)
        cuda.card_fail(700)
        messages = [failure(x.tolist), failure(jf.arange(3).tolist)]
        del x
        report([messages, (jf.arange(3, device="cpu") * 2).tolist()])
        leftovers()
    """
    messages, on_cpu = on_stand_in(program)
    for message in messages:
        assert "(CUDA_ERROR_ILLEGAL_ADDRESS); this process can no longer use the card" in message
    assert on_cpu == [0, 2, 4]


# ---- DLPack ----

TENSOR = """
    def fields(capsule):
        get = ctypes.pythonapi.PyCapsule_GetPointer
        get.restype, get.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
        tensor = get(capsule, b"dltensor_versioned") + 32
        data = ctypes.c_uint64.from_address(tensor).value
        data += ctypes.c_uint64.from_address(tensor + 40).value
        return ctypes.c_void_p(data), list((ctypes.c_int * 2).from_address(tensor + 8))
    def made(name, *arguments):
        assert cuda[name](ctypes.byref(handle := ctypes.c_void_p()), *arguments) == 0
        return handle
    x = jf.arange(6) * 3
    jf.eval(x)
    cuda.cuCtxPushCurrent_v2(made("cuDevicePrimaryCtxRetain", 0))
    own, size = made("cuStreamCreate", 1), ctypes.c_size_t(48)
"""


def test_a_consumer_finds_the_values_on_its_own_stream():
    program = """
        capsule = x[1:].__dlpack__(stream=own.value, max_version=(1, 0))
        data, device = fields(capsule)
        host = (ctypes.c_int64 * 5)()
        cuda.cuMemcpyDtoHAsync_v2(host, data, ctypes.c_size_t(40), own)
        cuda.cuStreamSynchronize(own)
        report([device, x.__dlpack_device__(), list(host)])
    """
    assert on_stand_in(TENSOR, program) == [[2, 0], [2, 0], [3, 6, 9, 12, 15]]


@pytest.mark.parametrize("copy", [False, True])
def test_lent_memory_outlasts_the_work_that_a_consumer_has_queued(copy):
    program = f"""
        capsule = (x + 1).__dlpack__(stream=own.value, max_version=(1, 0), copy={copy})
        host = (ctypes.c_int64 * 6)()
        cuda.cuMemcpyDtoHAsync_v2(host, fields(capsule)[0], size, own)
        del capsule
        jf.eval(x + 100, x + 200)
        cuda.cuStreamSynchronize(own)
        report(list(host))
    """
    assert on_stand_in(TENSOR, program) == [1, 4, 7, 10, 13, 16]


def test_a_producer_orders_our_stream_after_its_own():
    program = """
        class Producer:
            def __dlpack_device__(self): return 2, 0
            def __dlpack__(self, stream, **options):
                capsule = x.__dlpack__(max_version=(1, 0))
                cuda.cuMemcpyHtoDAsync_v2(fields(capsule)[0], host, size, own)
                cuda.cuEventRecord(event := made("cuEventCreate", 0), own)
                cuda.cuStreamWaitEvent(ctypes.c_void_p(stream), event, 0)
                return capsule
        host = (ctypes.c_int64 * 6)(5, 4, 3, 2, 1, 0)
        y = jf.from_dlpack(Producer())
        report([y.device, (y * 2).tolist()])
    """
    assert on_stand_in(TENSOR, program) == ["cuda", [10, 8, 6, 4, 2, 0]]
