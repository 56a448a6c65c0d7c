"""Resampling of magnitude profiles onto the range cells of the enrolled echoes."""

import numpy as np

from radarshot.dsp.extent import (
    compute_centroid,
    compute_circular_offset,
    compute_common_center,
    compute_target_weight,
    noise_floor,
)
from radarshot.dsp.profiles import compute_cell_size, compute_magnitudes, range_profiles
from radarshot.dsp.resampling import resample
from radarshot.echoes import Axis, Echoes
from radarshot.exceptions import InputMismatchError
from radarshot.utils.limits import MAX_CELLS


def locate_targets(support: Echoes) -> tuple[float, float]:
    """Return the typical cell of the targets' centroids, and a bound on their offset from it in cells."""
    weight = compute_target_weight(compute_magnitudes(support) ** 2)
    center, cell_count = compute_common_center(weight), weight.shape[1]
    offsets = compute_circular_offset(center, compute_centroid(weight), cell_count)
    return center, float(1.5 * np.abs(offsets).max() + cell_count / 40)


def resample_profiles(queries: Echoes, axis: Axis, center: float, max_offset: float) -> Echoes:
    """Return the magnitudes of `queries` on the range cells of `axis`.

    Args:
        center, max_offset: The position of the enrolled targets, from `locate_targets`.
    """
    profiles, cell_size = range_profiles(queries), compute_cell_size(axis)
    assert cell_size is not None and profiles.cell_size is not None
    window = axis.samples * (1 if axis.frequency is None else 2)
    length = profiles.axis.samples * profiles.cell_size
    cell_count = round(length / cell_size)
    if not window / 16 <= cell_count <= min(64 * window, 4 * MAX_CELLS):
        raise InputMismatchError(
            f"These echoes span {length:g} m, but the enrolled ones span {window * cell_size:g} m. "
            "Check that both cell sizes are in meters."
        )
    magnitude = np.abs(profiles.by_channel)
    peak = magnitude.max((1, 2), keepdims=True)
    power = resample((magnitude / peak) ** 2, cell_count)
    if cell_count != window:
        # Profiles start at cell 0, while sweeps have their origin in the middle.
        start = 0 if queries.frequency is None else cell_count // 2 - window // 2
        power = _crop_window(power, window, start, center, max_offset)
    values = (peak * np.sqrt(power)).reshape(*queries.shape[:-1], window)
    return profiles.replace(values=values, cell_size=cell_size)


def _crop_window(power: np.ndarray, window: int, start: int, center: float, max_offset: float) -> np.ndarray:
    """Return `window` cells from `start`, padded with the noise floor.

    A target that would lie more than `max_offset` from `center` was recorded with another range origin,
    and is shifted to `center`.
    """
    cell_count = power.shape[-1]
    centroid = compute_centroid(compute_target_weight(power.mean(1, keepdims=True)))[..., None] % cell_count
    is_shifted = np.abs(centroid - start - center) > max_offset
    cells = np.where(is_shifted, np.rint(centroid - center), start).astype(int) + np.arange(window)
    is_measured = np.where(is_shifted, np.abs(cells - centroid) < cell_count / 2, cells == cells % cell_count)
    return np.where(
        is_measured, np.take_along_axis(power, cells % cell_count, -1), noise_floor(power)[..., None]
    )
