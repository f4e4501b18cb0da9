"""Programs written as NumPy's users write them. Each runs with either library as `np`."""

import numpy
import pytest

import jitfuse as jf


def sample(np, *shape):
    """The same numbers for both libraries, whose generators differ."""
    return np.array(numpy.random.default_rng(sum(shape)).standard_normal(shape))


def k_means(np):
    points = np.vstack([sample(np, 60 + k, 2) + 4 * k for k in range(3)])
    centres = points[[0, 70, 140]].copy()
    for _ in range(10):
        distances = np.sqrt(((points[:, np.newaxis] - centres) ** 2).sum(axis=2))
        labels = distances.argmin(axis=1)
        moved = np.array([points[labels == k].mean(axis=0) for k in range(len(centres))])
        if np.allclose(moved, centres):
            break
        centres = moved
    return centres, labels, *np.unique(labels, return_counts=True)


def mandelbrot(np):
    y, x = np.meshgrid(np.linspace(-1.2, 1.2, 20), np.linspace(-2, 0.6, 30), indexing="ij")
    c = x + 1j * y
    z, steps = np.zeros_like(c), np.zeros(c.shape, dtype=int)
    alive = np.full(c.shape, True, dtype=bool)
    for step in range(12):
        z[alive] = z[alive] ** 2 + c[alive]
        alive[np.abs(z) > 2] = False
        steps[alive] = step
    return steps, z.real, z.imag


def n_body(np):
    position, velocity, mass = sample(np, 20, 3), sample(np, 21, 3)[1:], np.ones((20, 1)) / 20
    velocity -= np.mean(mass * velocity, 0) / np.mean(mass)
    energies = np.zeros(5)
    for step in range(5):
        dx, dy, dz = (position[:, k : k + 1].T - position[:, k : k + 1] for k in range(3))
        inverse = dx**2 + dy**2 + dz**2
        inverse[inverse > 0] = inverse[inverse > 0] ** -0.5
        velocity += 0.01 * np.hstack([(d * inverse**3) @ mass for d in (dx, dy, dz)])
        position += 0.01 * velocity
        energies[step] = 0.5 * np.sum(mass * velocity**2) - np.triu(mass * mass.T * inverse).sum()
    return position, energies


def monte_carlo(np):
    returns = 0.001 + 0.02 * sample(np, 200, 30)
    paths = 100 * np.exp(np.cumsum(returns, axis=1))
    payoff = np.maximum(paths[:, -1] - 100, 0.0)
    payoff[(paths < 90).any(axis=1)] = 0
    error = payoff.std(ddof=1) / np.sqrt(payoff.size)
    report = f"{payoff.mean():.4f} {round(error, 4)} {np.count_nonzero(payoff):d}"
    return [float(word) for word in report.split()], np.sort(payoff)[::-1][:5]


def game_of_life(np):
    board = (sample(np, 16, 16) > 0.3).astype(np.uint8)
    other = np.pad(board, 1)
    shifts = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]
    for _ in range(8):
        around = sum(np.roll(np.roll(board, i, 0), j, 1) for i, j in shifts)
        board = np.where((around == 3) | (board & (around == 2)), 1, 0).astype(board.dtype)
        around = sum(other[1 + i : 17 + i, 1 + j : 17 + j] for i, j in shifts)
        born = (around == 3) | ((around == 2) & (other[1:-1, 1:-1] == 1))
        other[...] = 0
        other[1:-1, 1:-1][born] = 1
    return board, other


def softmax_regression(np):
    x = sample(np, 50, 4).astype(np.float32)
    y = (x[:, 0] > 0).astype(int) + (x[:, 1] > 0)
    weights, bias = np.zeros((4, 3)), np.zeros(3)
    for _ in range(10):
        scores = x.dot(weights) + bias
        p = np.exp(scores - scores.max(axis=1, keepdims=True))
        p /= p.sum(axis=1, keepdims=True)
        loss = -np.log(p[range(len(y)), y]).mean()
        p[np.arange(len(y)), y] -= 1
        weights -= 0.01 * x.T @ p
        bias -= 0.01 * np.sum(p, axis=0)
    return weights, loss, np.mean(np.argmax(scores, 1) == y), np.eye(3)[y]


def gaussian_elimination(np):
    a = np.concatenate((sample(np, 5, 5), np.ones((5, 1))), axis=1)
    for k in range(5):
        pivot = k + np.argmax(abs(a[k:, k]))
        a[[k, pivot]] = a[[pivot, k]]
        a[k] /= a[k, k]
        a[k + 1 :] -= np.outer(a[k + 1 :, k], a[k])
    x = np.empty(5)
    for k in reversed(range(5)):
        x[k] = a[k, -1] - np.dot(a[k, k + 1 : 5], x[k + 1 :])
    return a, x


def sieve(np):
    prime = np.ones(200, dtype=bool)
    prime[:2] = False
    for n in range(2, int(np.sqrt(len(prime))) + 1):
        if prime[n]:
            prime[n * n :: n] = False
    primes = np.nonzero(prime)[0]
    return primes, np.diff(primes).max(), [int(p) for p in primes if p % 4 == 1]


PROGRAMS = [k_means, mandelbrot, n_body, monte_carlo, game_of_life, softmax_regression]
PROGRAMS += [gaussian_elimination, sieve]


@pytest.mark.parametrize("program", PROGRAMS)
def test_only_the_import_changes(program):
    for got, want in zip(program(jf), program(numpy), strict=True):
        assert isinstance(got, list if isinstance(want, list) else jf.Array)
        numpy.testing.assert_allclose(numpy.asarray(got), want, rtol=1e-9, atol=1e-12, strict=True)
