"""einsum and the products that name their axes by position, against NumPy."""

import numpy as np
import pytest

import jitfuse as jf
from support import DTYPES, counting
from test_products import assert_equal, whole

EXTENTS = dict(zip("ijklbIZ", (2, 3, 4, 5, 6, 3, 2), strict=True))


def compare(name, *arguments, **keywords):
    want = getattr(np, name)(*arguments, **keywords)
    assert_equal(getattr(jf, name)(*arguments, **keywords), want, (name, arguments, keywords))


def operands_for(subscripts, dtype):
    groups = subscripts.split("->")[0].replace(" ", "").split(",")
    return [whole([EXTENTS[letter] for letter in group], dtype) for group in groups]


@pytest.mark.parametrize("dtype", [*DTYPES, "float16", "complex64", "complex128"])
def test_einsum_in_every_dtype(dtype):
    for subscripts in [
        *("", "i", "ji", "ij->", "ij->j", "ii", "ii->i", "iji->ij", "iii", "ijij->ji", "jI", "iZ"),
        *("i,i", "i,j", "ij,ij->ij", ",ij", "ij,j", "ij,jk", "ij,jk->ki", "ij,kl->il", "ij,ji"),
        *("bij,bjk->bik", "ibj,jkb->kbi", "ijk,jil->kl", "iij,jkk->ik", " i j , j k -> i k "),
        *("ij,jk,kl", "i,ij,j", "ij,ij,ij->i", "ij,kl,jk->li"),
    ]:
        compare("einsum", subscripts, *operands_for(subscripts, dtype))


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("...", [(2, 3)]),
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...j,j...->...i", [(2, 5, 4, 3), (3, 4)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("i...i", [(3, 2, 3)]),
        ("ij...->ji", [(2, 3)]),
        ("ij->i...j", [(2, 3)]),
        ("ij,jk", [(2, 1), (3, 4)]),
        ("ij,ij->ij", [(2, 1), (1, 4)]),
        ("ii,i->i", [(1, 1), (4,)]),
        ("ij,jk", [(2, 0), (0, 4)]),
        ("ij,jk", [(2, 1), (0, 4)]),
        ("ij,jk", [(0, 2), (2, 4)]),
        ("ii", [(0, 0)]),
        ("aij,bik->abjk", [(2, 3, 17), (4, 3, 16)]),
        ("abij,bcik->jbcka", [(2, 5, 3, 17), (5, 4, 3, 16)]),
    ],
)
def test_einsum_broadcasts(subscripts, shapes):
    compare("einsum", subscripts, *[whole(shape, "float64") for shape in shapes], optimize=False)


def test_random_einsums():
    rng = np.random.default_rng(1)
    for _ in range(300):
        extents = dict(zip("abcde", rng.integers(1, 5, 5), strict=True))
        groups = ["".join(rng.choice(list(extents), n)) for n in rng.integers(0, 5, 4)]
        groups = groups[: rng.integers(1, 5)]
        letters = rng.permutation(sorted(set("".join(groups))))
        output = "".join(letters[: rng.integers(len(letters) + 1)])
        shapes = [
            [1 if group.count(x) == 1 and rng.random() < 0.1 else extents[x] for x in group]
            for group in groups
        ]
        compare("einsum", f"{','.join(groups)}->{output}", *[whole(s, "int64") for s in shapes])


def test_einsum_takes_the_cheap_order():
    """From the left, the first product would have 2**40 elements."""
    tall, wide = jf.ones((2**20, 2)), jf.ones((2, 2**20))
    got = jf.einsum("ij,jk,kl->il", tall, wide, tall, optimize="greedy")
    assert_equal(got, np.full((2**20, 2), 2.0**21))


def test_einsum_of_many_operands():
    assert_equal(jf.einsum(",".join("i" * 200), *[jf.asarray([1, -1, 0])] * 200), np.int64(2))


def test_einsum_does_not_round_halves_on_the_way():
    big, small = np.full((2, 2), 512, "float16"), np.full((2, 2), 2.0**-10, "float16")
    assert_equal(jf.einsum("ij,jk,kl", big, big, small), np.full((2, 2), 1024, "float16"))


def test_a_permuting_einsum_is_a_view_and_a_product_is_not():
    x = jf.zeros((2, 3))
    jf.einsum("ij->ji", x)[2, 0] = 1
    jf.einsum("ij,->ij", x, 1.0)[...] = 7
    assert_equal(x, np.array([[0.0, 0, 1], [0, 0, 0]]))


def test_a_sum_of_one_element_is_not_a_view():
    x = jf.ones((1, 1))
    sums = [jf.einsum("ij->i", x), jf.einsum("ii", x), jf.einsum("", x[0, 0, ...])]
    x[...] = 5
    assert [float(jf.sum(each)) for each in sums] == [1, 1, 1]


def test_a_dot_product_fuses():
    x = jf.asarray(whole((50, 40), "float32"))
    for product in jf.vecdot(x + 1, x * 2), jf.einsum("ij,ij", x - 1, x), jf.dot(x * x, x[0]):
        with counting() as growth:
            jf.eval(product)
        assert growth["launches"] == 1


@pytest.mark.parametrize(
    ("subscripts", "shapes", "words"),
    [
        ("i", [], "1 to 256 operands"),
        ("i,j", [(2,)], "for 2 operands, not 1"),
        ("i", [(2,), (2,)], "for 1 operands, not 2"),
        ("ij", [(2,)], "1 axes but 2 subscripts"),
        ("i", [(2, 2)], "2 axes but 1 subscripts"),
        ("i1", [(2, 2)], "character 2"),
        ("é", [(2,)], "character 1"),
        ("i..", [(2, 2)], "character 2"),
        ("...i...", [(2, 2)], "character 5"),
        ("i-i", [(2,)], "character 2"),
        ("i->i,", [(2,)], "character 5"),
        ("i->i->i", [(2,)], "character 5"),
        ("i\0", [(2,)], "null character"),
        ("i" * 65, [(2,)], "more than 64"),
        ("i->j", [(2,)], "'j' is in no operand"),
        ("i->ii", [(2,)], "'i' twice"),
        ("...i->i", [(2, 2)], "needs an ellipsis"),
        ("i,i", [(2,), (3,)], "'i' has extent 2, but 3"),
        ("ii", [(1, 3)], "'i' has extent 1, but 3"),
        ("...,...", [(2,), (3,)], "'...' has extent 2, but 3"),
        ("...,i", [(1,) * 64, (2,)], "64"),
    ],
)
def test_bad_subscripts(subscripts, shapes, words):
    with pytest.raises(ValueError, match=f"^einsum: .*{words}"):
        jf.einsum(subscripts, *map(jf.ones, shapes))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64", "complex64"])
def test_products_by_position(dtype):
    def arrays(*shapes):
        return [whole(shape, dtype) for shape in shapes]

    for shapes, axes in [
        (((2, 3, 4), (3, 4, 5)), 2),
        (((2, 3), (4,)), 0),
        (((), ()), 0),
        (((2, 3), (3, 2)), np.int64(1)),
        (((2, 3), (2, 4)), (0, -2)),
        (((2, 3, 4, 1), (4, 5, 1, 2)), ([0, -2, 3], [3, 0, 2])),
        (((2, 0), (0, 3)), 1),
    ]:
        compare("tensordot", *arrays(*shapes), axes)
    for shapes, axis in [
        (((3,), (3,)), -1),
        (((2, 1, 3), (4, 3)), -1),
        (((2, 3, 1), (3, 4)), -2),
        (((3, 2, 4), (3, 4)), 0),
        (((2, 0), (0,)), -1),
    ]:
        compare("vecdot", *arrays(*shapes), axis=axis)
    for shapes in [
        ((), (2, 3)),
        ((3,), (3,)),
        ((2, 3), (3, 3)),
        ((4, 2, 3), (3,)),
        ((4, 2, 3), (3, 3)),
        ((3,), (2, 3, 3)),
        ((4, 2, 3), (5, 3, 3)),
        ((0, 3), (3,)),
    ]:
        for name in ("dot", "inner", "outer"):
            compare(name, *arrays(*shapes))
    compare("vdot", *arrays((2, 3), (3, 2)))
    compare("vdot", *arrays((0, 3), (0,)))


def test_python_numbers_are_not_weak():
    for name in ("dot", "inner", "outer"):
        compare(name, whole(3, "float32"), 2.0)
    compare("dot", [1, 2], [3.0, 4.0])


@pytest.mark.parametrize(
    ("name", "shapes", "keywords", "words"),
    [
        ("tensordot", ((2, 1), (3, 2)), {"axes": 1}, "differ in extent"),
        ("tensordot", ((2,), (2,)), {}, "axis"),
        ("tensordot", ((2,), (2,)), {"axes": -1}, "-1 pairs"),
        ("tensordot", ((2, 2), (2, 2)), {"axes": ([0, 0], [0, 1])}, "axis"),
        ("tensordot", ((2, 2), (2, 2)), {"axes": ([0], [0, 1])}, "one length"),
        ("tensordot", ((2,) * 40, (2,) * 40), {"axes": 1}, ""),
        ("tensordot", ((2,) * 50, (2,) * 50), {"axes": 0}, ""),
        ("vecdot", ((2, 3), (1,)), {}, "differ in extent"),
        ("vecdot", ((2, 3), (4, 3)), {}, "broadcast"),
        ("vecdot", ((2, 3), (3,)), {"axis": -2}, "axis"),
        ("vecdot", ((3,), (3,)), {"axis": 2**32}, "axis"),
        ("dot", ((2, 3), (2, 3)), {}, "differ in length"),
        ("dot", ((2, 3), (2, 2, 3)), {}, "differ in extent"),
        ("inner", ((2, 3), (2,)), {}, "differ in extent"),
        ("vdot", ((2, 3), (2,)), {}, "differ in extent"),
    ],
)
def test_bad_axes(name, shapes, keywords, words):
    with pytest.raises(ValueError, match=f"^{name}: .*{words}"):
        getattr(jf, name)(*map(jf.ones, shapes), **keywords)
