"""Time-stepping programs as NumPy's users write them: slice assignment in a loop, and no eval.

Each takes the array module as `np`, the grid's side and the number of steps, and gives its state.
"""

from collections.abc import Callable
from typing import Any


def wave(np: Any, n: int, steps: int) -> Any:
    """A drum's skin, on three buffers that take turns."""
    x = np.linspace(-1, 1, n)
    u = np.exp(-50 * (x[:, None] ** 2 + x[None, :] ** 2))
    previous, following = u.copy(), np.zeros((n, n))
    for _ in range(steps):
        following[1:-1, 1:-1] = (
            2 * u[1:-1, 1:-1]
            - previous[1:-1, 1:-1]
            + 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        )
        following[0, :] = following[-1, :] = 0
        following[:, 0] = following[:, -1] = 0
        previous, u, following = u, following, previous
    return u


def heat(np: Any, n: int, steps: int) -> Any:
    """Diffusion, from a copy of the step before."""
    u = np.zeros((n, n))
    u[n // 4 : n // 2, n // 4 : n // 2] = 1
    for _ in range(steps):
        un = u.copy()
        u[1:-1, 1:-1] = un[1:-1, 1:-1] + 0.2 * (
            un[2:, 1:-1] + un[:-2, 1:-1] + un[1:-1, 2:] + un[1:-1, :-2] - 4 * un[1:-1, 1:-1]
        )
        u[0, :] = u[1, :]
        u[:, -1] = 1
    return u


def gray_scott(np: Any, n: int, steps: int) -> Any:
    """Two reacting species, updated in place through views."""
    all_u, all_v = np.ones((n + 2, n + 2)), np.zeros((n + 2, n + 2))
    u, v = all_u[1:-1, 1:-1], all_v[1:-1, 1:-1]
    seed = slice(n // 2 - n // 10, n // 2 + n // 10)
    u[seed, seed], v[seed, seed] = 0.5, 0.25

    def laplacian(z: Any) -> Any:
        return z[:-2, 1:-1] + z[1:-1, :-2] - 4 * z[1:-1, 1:-1] + z[1:-1, 2:] + z[2:, 1:-1]

    for _ in range(steps):
        spread_u, spread_v = laplacian(all_u), laplacian(all_v)
        reaction = u * v * v
        u += 0.16 * spread_u - reaction + 0.06 * (1 - u)
        v += 0.08 * spread_v + reaction - (0.06 + 0.062) * v
        for z in all_u, all_v:
            z[0, :], z[-1, :] = z[-2, :], z[1, :]
            z[:, 0], z[:, -1] = z[:, -2], z[:, 1]
    return v


def gray_scott_rolled(np: Any, n: int, steps: int) -> Any:
    """The same, made periodic by roll."""
    u, v = np.ones((n, n)), np.zeros((n, n))
    seed = slice(n // 2 - n // 10, n // 2 + n // 10)
    u[seed, seed], v[seed, seed] = 0.5, 0.25

    def laplacian(z: Any) -> Any:
        return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z

    for _ in range(steps):
        reaction = u * v**2
        u += 0.16 * laplacian(u) - reaction + 0.06 * (1 - u)
        v += 0.08 * laplacian(v) + reaction - (0.06 + 0.062) * v
    return v


VELOCITIES = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
OPPOSITES = [0, 3, 4, 1, 2, 7, 8, 5, 6]


def cylinder(np: Any, n: int) -> Any:
    x = np.arange(n)
    return (x[:, None] - n / 4) ** 2 + (x[None, :] - n / 2) ** 2 < (n / 10) ** 2


def lattice_boltzmann(np: Any, n: int, steps: int) -> Any:
    """Flow past a cylinder (D2Q9), with a plane for each velocity."""
    obstacle = cylinder(np, n)

    def equilibrium(density: Any, u: Any) -> Any:
        squared = 1.5 * (u[0] ** 2 + u[1] ** 2)
        f = np.zeros((9, n, n))
        for i, (cx, cy) in enumerate(VELOCITIES):
            cu = 3 * (cx * u[0] + cy * u[1])
            f[i] = density * WEIGHTS[i] * (1 + cu + 0.5 * cu**2 - squared)
        return f

    inflow = np.zeros((2, n, n))
    inflow[0] = 0.04
    f = equilibrium(1.0, inflow)
    for _ in range(steps):
        f[:, -1, :] = f[:, -2, :]
        density = np.sum(f, axis=0)
        u = np.zeros((2, n, n))
        for i, (cx, cy) in enumerate(VELOCITIES):
            u[0] += cx * f[i]
            u[1] += cy * f[i]
        u /= density
        u[:, 0, :] = inflow[:, 0, :]
        collided = f - 1.7 * (f - equilibrium(density, u))
        for i in range(9):
            collided[i, obstacle] = f[OPPOSITES[i], obstacle]
        for i, (cx, cy) in enumerate(VELOCITIES):
            f[i] = np.roll(np.roll(collided[i], cx, axis=0), cy, axis=1)
    return f


def lattice_boltzmann_cells(np: Any, n: int, steps: int) -> Any:
    """The same, with the velocities of a cell side by side in the last axis."""
    obstacle = cylinder(np, n)
    cxs, cys = (np.array(part) for part in zip(*VELOCITIES, strict=True))
    f = np.ones((n, n, 9))
    f[:, :, 1] += 0.5
    for _ in range(steps):
        for i, (cx, cy) in enumerate(VELOCITIES):
            f[:, :, i] = np.roll(f[:, :, i], cx, axis=1)
            f[:, :, i] = np.roll(f[:, :, i], cy, axis=0)
        bounced = f[obstacle, :][:, OPPOSITES]
        density = np.sum(f, 2)
        ux, uy = np.sum(f * cxs, 2) / density, np.sum(f * cys, 2) / density
        balanced = np.zeros(f.shape)
        for i, (cx, cy) in enumerate(VELOCITIES):
            cu = cx * ux + cy * uy
            balanced[:, :, i] = (
                density * WEIGHTS[i] * (1 + 3 * cu + 9 * cu**2 / 2 - 3 * (ux**2 + uy**2) / 2)
            )
        f += -(f - balanced) / 0.6
        f[obstacle, :] = bounced
    return f


# Each with the side and the steps that it is timed at.
SIMULATIONS: dict[str, tuple[Callable[[Any, int, int], Any], int, int]] = {
    "wave": (wave, 4000, 20),
    "heat": (heat, 4000, 20),
    "gray_scott": (gray_scott, 3000, 20),
    "gray_scott_rolled": (gray_scott_rolled, 3000, 20),
    "lattice_boltzmann": (lattice_boltzmann, 1500, 10),
    "lattice_boltzmann_cells": (lattice_boltzmann_cells, 1500, 10),
}
