"""Random bodies of revolution in the resonance region, solved by the method of moments."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from radarshot.echoes import SPEED_OF_LIGHT, Echoes
from radarshot.exceptions import InvalidParameterError
from radarshot.persistence.atomic import PathLike
from radarshot.simulate.fullwave import sweeps
from radarshot.simulate.measurement_grid import MeasurementGrid
from radarshot.simulate.nine_shapes import RESONANCE_BAND
from radarshot.utils.limits import MAX_TARGETS, check_limit

_LENGTH_RANGE = (0.3, 0.8)
_RADIUS_PER_LENGTH = (0.025, 0.2)
_SOLVES_PER_WAVELENGTH = 9
# Time constant of the late-time power, in units of the body's transit time.
_DECAY_TIME = 0.8


def bodies(
    count: int = 12,
    seed: int = 0,
    elevation: ArrayLike = range(90, -91, -5),
    *,
    frequency: ArrayLike = RESONANCE_BAND,
    polarization: str | Sequence[str] = "VV",
    density: float = 8.0,
    checkpoint: PathLike | None = None,
) -> Echoes:
    """Simulate full-wave sweeps of random bodies of revolution, 0.3 to 0.8 m long.

    Args:
        count, seed: See `body_outlines`.
        elevation: In degrees; the nose points to 90.
        frequency: In Hz; by default, that of `shapes`. A subset is solved, and the rest are interpolated.
        polarization, density, checkpoint: As in `body_of_revolution`.

    Returns:
        Labeled sweeps, ordered by body, then elevation, then polarization.
    """
    grid, outlines = MeasurementGrid(frequency, 0.0, elevation, polarization), body_outlines(count, seed)
    plans, interpolators = [], []
    for outline in outlines.values():
        solved, interpolator = _build_interpolator(
            grid.frequency * 2 * np.hypot(*outline.T).max() / SPEED_OF_LIGHT
        )
        solved_grid = MeasurementGrid(grid.frequency[solved], 0.0, elevation, polarization)
        plans.append(sweeps.build_outline_plan(outline, solved_grid, density))
        interpolators.append(interpolator)
    values = [
        x @ matrix for x, matrix in zip(sweeps.solve_plans(plans, checkpoint), interpolators, strict=True)
    ]
    return grid.to_echoes(np.array(values), list(outlines), sweeps.REVOLUTION_DESCRIPTION)


def body_outlines(count: int = 12, seed: int = 0) -> dict[str, np.ndarray]:
    """Generate random outlines: a flat base, one to three tapered or stepped stages, and a nose.

    Args:
        count: Number of bodies. Increasing it leaves the earlier bodies unchanged.
        seed: Each seed gives different bodies and labels.

    Returns:
        A mapping from label to outline: rows of (radius, z) in meters.
    """
    check_limit(count, MAX_TARGETS, "targets", "Make the rest with another seed.")
    if count < 1 or seed < 0:
        raise InvalidParameterError(f"Give count ≥ 1 and seed ≥ 0, not count={count} and seed={seed}.")
    suffix = f"-seed{seed}" if seed else ""
    return {
        f"body-{n + 1:02}{suffix}": _sample_outline(np.random.default_rng([seed, n])) for n in range(count)
    }


def _sample_outline(rng: np.random.Generator) -> np.ndarray:
    nose = rng.choice(["flat", "cone", "ogive", "round"])
    nose_start = 1.0 if nose == "flat" else rng.uniform(0.3, 0.85)
    stages = rng.uniform(0.3, 1, rng.integers(1, 4)).cumsum()
    radius, z = rng.uniform(0.4, 1), 0.0
    points = [(0.0, z), (radius, z)]
    for end in stages * nose_start / stages[-1]:
        change, next_radius = rng.choice(["none", "taper", "step"]), rng.uniform(0.4, 1)
        if change == "step" and z and abs(next_radius - radius) > 0.15:
            radius = next_radius
            points.append((radius, z))
        radius, z = next_radius if change == "taper" else radius, end
        points.append((radius, z))
    fraction = np.arange(1, 6) / 6
    curves = {
        "ogive": (1 - fraction**2, fraction),
        "round": (np.cos(fraction * np.pi / 2), np.sin(fraction * np.pi / 2)),
    }
    points += [(radius * r, z + (1 - z) * h) for r, h in zip(*curves.get(str(nose), ((), ())), strict=True)]
    rho, height = np.array([*points, (0.0, 1.0)]).T
    slenderness = np.exp(rng.uniform(*np.log(_RADIUS_PER_LENGTH)))
    return rng.uniform(*_LENGTH_RANGE) * np.c_[slenderness * rho / rho.max(), height - 0.5]


def _build_interpolator(size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the frequencies to solve, and the matrix that interpolates to all.

    `size` is the body length in wavelengths at each frequency. The resonances are strongly damped, so
    sweeps are smooth. The matrix is the Wiener interpolator for a delay profile that is uniform while the
    wave crosses the body, and then decays exponentially.
    """
    # Sample more densely across the first resonances, which are the sharpest.
    sample_index = np.floor(_SOLVES_PER_WAVELENGTH * (size + 3 * np.tanh(size / 1.5)))
    solved = np.union1d(np.unique(sample_index, return_index=True)[1], [max(len(size) - 3, 0), len(size) - 1])
    lag = 2 * np.pi * (size - size[solved, None])
    covariance = 2 * np.sinc(lag / np.pi) + 0.1 * np.exp(-1j * lag) / (1 / _DECAY_TIME + 1j * lag)
    matrix = np.linalg.solve(covariance[:, solved] + 1e-6 * np.eye(len(solved)), covariance)
    matrix[:, solved] = np.eye(len(solved))
    return solved, matrix.astype(np.complex64)
