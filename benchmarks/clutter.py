"""Controls for ground clutter, whose level differs between the measured vehicles."""

import numpy as np

import radarshot as rs

# The range cells in front of the target.
_GROUND_CELLS = slice(0, 30)
_LOOK_COUNT = 32


def compute_clutter_level(echoes: rs.Echoes) -> np.ndarray:
    """Return the mean of the cells in front of the target, divided by the profile's norm."""
    return echoes.values[:, _GROUND_CELLS].mean(1) / np.linalg.norm(echoes.values, axis=1)


def equalize_clutter(echoes: rs.Echoes) -> rs.Echoes:
    """Bring every profile's clutter level to the set's 90th percentile, by bisection.

    Profiles below that level gain speckled clutter; those above it have a constant power subtracted.
    """
    power = (echoes.values / np.linalg.norm(echoes.values, axis=1, keepdims=True)) ** 2
    speckle = np.random.default_rng(0).gamma(_LOOK_COUNT, 1 / _LOOK_COUNT, power.shape)
    target_level = np.quantile(compute_clutter_level(echoes), 0.9)
    low, high = -power[:, _GROUND_CELLS].mean(1), np.ones(len(power))
    for _ in range(40):
        middle = (low + high) / 2
        clutter = middle[:, None] * np.where(middle[:, None] > 0, speckle, 1)
        result = echoes.replace(values=np.sqrt(np.maximum(power + clutter, 1e-8)))
        is_below = compute_clutter_level(result) < target_level
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return result
