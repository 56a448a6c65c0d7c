"""Arrange a solver's far-field samples as sweeps."""

import numpy as np

from radarshot.exceptions import FileFormatError
from radarshot.io.raw_block import Origin, RawBlock, check_size


def gather_sweeps(directions: np.ndarray, frequency: np.ndarray, field: np.ndarray) -> RawBlock:
    """Return one sweep for each direction, from samples in any order.

    Args:
        directions: (θ, φ) in degrees, shape (samples, 2).
        frequency: Hz, shape (samples,).
        field: The complex far field, shape (samples,) or (samples, channels).
    """
    aspects, rows = np.unique(directions, axis=0, return_inverse=True)
    axis, columns = np.unique(frequency, return_inverse=True)
    check_size(len(aspects), len(axis))
    rows = rows.reshape(-1)
    sample_counts = np.bincount(rows)
    frequency_counts = np.bincount(np.unique(rows * len(axis) + columns) // len(axis))
    if (is_invalid := (sample_counts != len(axis)) | (frequency_counts != len(axis))).any():
        theta, phi = aspects[is_invalid.argmax()]
        raise FileFormatError(
            f"the direction θ = {theta:g}°, φ = {phi:g}° has {sample_counts[is_invalid.argmax()]} samples "
            f"for {len(axis)} frequencies. Export one complete sweep per direction."
        )
    field = field.reshape(len(rows), -1)
    values = np.empty((len(aspects), field.shape[1], len(axis)), complex)
    values[rows, :, columns] = field
    return RawBlock(
        values=values,
        origin=Origin.INSTRUMENT,
        axes=("frames", "channels", "samples"),
        frequency=axis,
        azimuth=aspects[:, 1],
        elevation=90 - aspects[:, 0],
    )
