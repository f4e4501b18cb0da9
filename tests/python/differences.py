"""Checks gradients of any order against central differences in float64."""

import numpy as np

import jitfuse as jf

STEP = 1e-5


def gradients(function, *arguments):
    """The gradients of a sum by every argument, in NumPy's arrays."""
    arrays = [jf.asarray(argument) for argument in arguments]
    found = jf.grad(lambda arrays: jf.sum(function(*arrays)))(arrays)
    jf.eval(*found)
    return [np.asarray(each) for each in found]


def _weighed(arrays, seed):
    """One number that depends on every element, and not linearly, so that cotangents vary too."""
    rng, total = np.random.default_rng(seed), 0.0
    for array in arrays if isinstance(arrays, list | tuple) else [arrays]:
        weights = jf.asarray(rng.uniform(0.5, 1.5, array.shape))
        total = total + jf.sum(weights * (array + array * array * 0.125))
    return total


def check_gradients(function, *arguments, order=2, tolerance=2e-6):
    """Each order's gradient must predict how the order below changes, in a random direction for
    each argument. The function gets copies, and may write to them."""
    points = [np.asarray(argument, np.float64) for argument in arguments]
    rng = np.random.default_rng(0)

    def objective(arrays, level):
        if level == 1:
            return _weighed(function(*map(jf.copy, arrays)), level)
        return _weighed(jf.grad(objective)(arrays, level - 1), level)

    for level in range(1, order + 1):
        found = jf.grad(objective)([jf.asarray(point) for point in points], level)
        for k, (point, gradient) in enumerate(zip(points, found, strict=True)):
            assert (gradient.shape, gradient.dtype) == (point.shape, jf.float64)
            direction = rng.uniform(0.5, 1, point.shape) * rng.choice([-1, 1], point.shape)
            ends = []
            for step in (STEP, -STEP):
                moved = [*points[:k], point + step * direction, *points[k + 1 :]]
                ends.append(float(objective([jf.asarray(each) for each in moved], level)))
            terms, expected = np.asarray(gradient) * direction, (ends[0] - ends[1]) / (2 * STEP)
            allowed = tolerance * np.abs(terms).sum() + 1e-14 * abs(ends[0]) / STEP + 1e-12
            assert abs(terms.sum() - expected) <= allowed, (
                f"order {level}, argument {k}: {terms.sum()}, but differences give {expected}"
            )


def distinct(*shapes, seed=0):
    """Arrays whose elements lie between -1.5 and 1.5, well apart from each other and from zero."""
    sizes = [int(np.prod(shape)) for shape in shapes]
    rng = np.random.default_rng(seed)
    values = rng.permutation(np.linspace(0.31, 1.47, sum(sizes))) * rng.choice([-1, 1], sum(sizes))
    parts = np.split(values, np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
