"""Aspect coverage, exact duplicates and subsampling of a set of echoes."""

import hashlib

import numpy as np


def compute_angle_span(angles: np.ndarray | None) -> tuple[float, float] | None:
    """Return the lowest and highest angle; for a sector across 0°, its start and end, as (350, 10)."""
    if angles is None or not len(unique_angles := np.unique(angles[np.isfinite(angles)])):
        return None
    gaps = np.diff(unique_angles, prepend=unique_angles[-1])
    start = gaps.argmax() if gaps.max() > 180 else 0
    return round(float(unique_angles[start]), 2), round(float(unique_angles[start - 1]), 2)


def find_repeated_rows(values: np.ndarray) -> list[tuple[int, int]]:
    """Return (row, first equal row) for each row that exactly repeats an earlier one."""
    earliest: dict[bytes, int] = {}
    digests = (hashlib.blake2b(echo.tobytes(), digest_size=16).digest() for echo in values)
    pairs = ((row, earliest.setdefault(digest, row)) for row, digest in enumerate(digests))
    return [(row, earlier) for row, earlier in pairs if row != earlier]


def compute_lines_of_sight(azimuth: np.ndarray, elevation: np.ndarray | None) -> np.ndarray:
    """Convert degrees to unit vectors toward the radar, (echoes, 3). An unknown elevation counts as 0."""
    phi = np.radians(azimuth)
    tilt = np.zeros_like(phi) if elevation is None else np.radians(np.nan_to_num(elevation))
    return np.column_stack([np.cos(tilt) * np.cos(phi), np.cos(tilt) * np.sin(phi), np.sin(tilt)])


def sample_evenly(rows: np.ndarray, max_count: int) -> np.ndarray:
    """Select at most `max_count` evenly spaced elements of `rows`, from the first to the last."""
    return rows if len(rows) <= max_count else rows[np.linspace(0, len(rows) - 1, max_count, dtype=int)]
