"""A program that runs every GPU template and every dtype on CUDA, and compares with the CPU.

It is small enough for the stand-in. Its numbers are whole, so sums are exact in any order.
"""

import numpy as np

import jitfuse as jf
from jitfuse import nn
from support import NUMPY_DTYPES, assert_within

CASES = []


def case(*shapes, dtype="float32", tolerance=0, matmul="auto"):
    def add(function):
        CASES.append((function, shapes, dtype, tolerance, matmul))
        return function

    return add


def arithmetic(a, b):
    return jf.where(a == b, a, a * b + a), jf.sum(a)


for name in [*NUMPY_DTYPES, "bfloat16"]:
    case(100, 100, dtype=name)(arithmetic)


@case(100, dtype="float16")
@case(100, dtype="bfloat16")
def signs_of_nan(a):
    signed = jf.copysign(a * np.nan, a - 2)
    jf.eval(signed)
    return jf.signbit(signed), jf.copysign(a, signed)


@case(300, tolerance=1e-5)
@case(300, dtype="float64", tolerance=1e-13)
def functions(a):
    return jf.sin(a * 1e10) + jf.tanh(a) + jf.log(a + 1) + (a + 1) ** -(a + 0.5)


@case((129, 260), 260, dtype="int16")
def vectors(a, b):
    return a // (b + 1) + 3


@case((190, 180), (180, 190))
def tiles(a, b):
    return a + b.T


@case((33000, 3))
def structs(p):
    return p[:, 0] * p[:, 1] - p[:, 2]


@case((70, 600), tolerance=1e-6)
def rows(x):
    return nn.softmax(x, -1)


@case((600, 72))
def columns(x):
    return jf.sum(x, axis=0), jf.argmax(x, axis=0)


@case(200_000)
def long_sum(x):
    return jf.sum(x * x)


@case(100, 100)
@case(300, 300)
@case(2500, 2500)
def scatter(x, places):
    indexes = jf.astype(places, jf.int32)
    return jf.grad(lambda table: jf.sum(jf.take(table, indexes) * x))(x[:9])


@case((3, 200))
@case(5000, dtype="int8")
def sorts(x):
    return jf.argsort(x)


@case(4000, 50)
def scans_and_searches(x, sought):
    return jf.searchsorted(jf.cumulative_sum(x), sought * 999), jf.cumulative_prod(sought[:9] + 1)


@case((40, 4), 40)
def picks(x, keys):
    x[jf.astype(keys, jf.int64)] = x + 1
    return x[keys > 1], jf.repeat(keys, jf.astype(keys, jf.int64))


@case((7, 3), 300)
def embedding(table, keys):
    indexes = jf.astype(keys, jf.int64)
    return jf.grad(lambda t: jf.sum(nn.embedding(indexes, t) * keys[:, None]))(table)


@case()
def random_numbers():
    generator = jf.random.default_rng(1)
    return generator.permutation(99), generator.random(50)


@case((40, 1500), (1500, 33), matmul="tiled")
@case((7, 8300), (8300, 1), matmul="tiled")
@case((2, 9, 20), (20, 7))
def product(a, b):
    return a @ b


@case((2, 4, 9, 8), (12, 4, 3, 3), 12)
def convolution(x, weights, bias):
    def loss(x, weights):
        return jf.sum(nn.max_pool(nn.conv(x, weights, bias, padding=1), 2))

    return jf.grad(loss, (0, 1))(x, weights)


@case(100, 100, tolerance=1e-6)
def users_op(a, b):
    return jf.elementwise("op", ["a", "b"], "@a > 1 ? hypot(@a, @b) : fmod(@b, 2)")(a, b)


@case(100)
def users_kernel(a):
    body = "@out(i) = @in0(99 - i);"
    each = "for (index_t i = grid_thread(); i < 100; i += grid_threads())"
    on_cpu = f"for (index_t i = 0; i < 100; i++) {body}"
    return jf.code([100], jf.float32, [a], on_cpu, gpu_src=f"{each} {body}")


def results_on(device, function, hosts, dtype):
    with jf.use_device(device):
        arrays = [jf.astype(jf.asarray(host), getattr(jf, dtype)) for host in hosts]
        if dtype == "bfloat16":
            results = [jf.astype(result, jf.float32) for result in function(*arrays)]
        else:
            results = function(*arrays)
        results = results if isinstance(results, tuple | list) else [results]
        jf.eval(*results)
    assert {result.device for result in results} == {device}
    return results


def main():
    rng = np.random.default_rng(0)
    for function, shapes, dtype, tolerance, matmul in CASES:
        jf.set_option("matmul", matmul)
        stored = "float32" if dtype == "bfloat16" else dtype
        hosts = [rng.integers(0, 4, shape).astype(stored) for shape in shapes]
        both = [results_on(device, function, hosts, dtype) for device in ("cuda", "cpu")]
        for got, want in zip(*both, strict=True):
            assert_within(got, want, tolerance, f"{function.__name__} of {dtype}")
    jf.wait_compiles()
    print(f"{len(CASES)} cases agree with the CPU")


if __name__ == "__main__":
    main()
