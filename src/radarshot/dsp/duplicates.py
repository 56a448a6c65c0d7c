"""Clustering of near-duplicate echoes: exact copies, and bursts of captures that differ only by noise.

All distances are squared Euclidean. A gap is the ratio of consecutive sorted neighbor distances.
"""

import math
from collections.abc import Iterator

import numpy as np

from radarshot.dsp.profiles import has_adc_offset, remove_offset
from radarshot.dsp.sampling import find_repeated_rows
from radarshot.echoes import Echoes

# Distance, relative to the signal energy, below which echoes differ only by rounding.
_COPY_TOLERANCE = 1e-7
# Distance, relative to the signal energy, above which echoes are mostly noise and are not clustered.
_MAX_RELATIVE_DISTANCE = 1.0
# Gap that delimits a cluster, whatever the type of difference within it.
_MIN_GAP = 12.0
# Smaller gaps that suffice if the members differ only by noise, or only by white noise.
_MIN_GAP_NOISE, _MIN_GAP_WHITE_NOISE = 3.5, 1.4
# Noisy captures are about equidistant, unlike aspects of a rotating target. This bounds the ratio of a
# member's distance to the nearest-neighbor distance.
_MAX_DISTANCE_RATIO = 2.5
# Maximum ratio of the difference power on the target to its mean. An aspect change exceeds it.
_MAX_NOISE_CONCENTRATION = 2.3
# Maximum lag-1 autocorrelation that white noise reaches by chance.
_MAX_LAG1_CORRELATION = 0.15
# Minimum echo length for the noise tests.
_MIN_SAMPLES = 24
# Fraction of a cluster's members that must propose it, and of echoes in bursts for a set to count as
# bursts.
_MAJORITY = 0.6
# Fraction of a class that may be mislabeled.
_OUTLIER_FRACTION = 0.1
# Maximum size of a pairwise distance matrix, in rows.
_BLOCK_SIZE = 1024
# Echoes sampled to estimate the distance to other classes.
_NEGATIVE_COUNT = 256


def cluster_near_duplicates(echoes: Echoes) -> np.ndarray:
    """Return each echo's cluster index, numbered from 0 in order of first appearance.

    A cluster holds exact copies or one burst: echoes much closer to each other than to any other echo.
    Aspects of a slowly rotating target form a chain without such a gap, and stay separate. A cluster never
    spans two labels, but may hold a whole class. Clips cluster only as exact copies, since no movement
    repeats to within the noise, while their shared static clutter would suggest so.
    """
    class_indices = np.zeros(len(echoes)) if echoes.labels is None else echoes.labels
    class_indices = np.unique(class_indices, return_inverse=True)[1]
    representatives = np.arange(len(echoes))
    if class_indices.max(initial=-1) + 1 == len(echoes):  # No class has two echoes.
        return representatives
    if echoes.is_clip:
        for row, earlier_row in find_repeated_rows(echoes.values):
            if class_indices[row] == class_indices[earlier_row]:
                representatives[row] = earlier_row
        return np.unique(representatives, return_inverse=True)[1]
    signatures = compute_range_signatures(echoes)
    sample = np.unique(np.linspace(0, len(echoes) - 1, _NEGATIVE_COUNT).astype(int))
    for class_index in range(class_indices.max() + 1):
        negatives = signatures[sample[class_indices[sample] != class_index]]
        for rows in _partition_rows(signatures, np.flatnonzero(class_indices == class_index)):
            if len(rows) > 1:
                representatives[rows] = rows[_find_representatives(signatures[rows], negatives)]
    return np.unique(representatives, return_inverse=True)[1]


def compute_range_signatures(echoes: Echoes) -> np.ndarray:
    """Return normalized range-domain magnitudes (echoes, features), invariant to the carrier phase."""
    values = echoes.by_channel
    if has_adc_offset(echoes.domain, np.iscomplexobj(values)):
        values = remove_offset(values)
    if echoes.frequency is not None:
        values = np.fft.ifft(values)
    elif echoes.axis.properties.is_spectral:
        values = np.fft.fft(values) if np.iscomplexobj(values) else np.fft.rfft(values)
    signatures = (np.abs(values) if np.iscomplexobj(values) else values).reshape(len(values), -1)
    peaks = np.abs(signatures).max(1 if echoes.gain == "ignore" else None, keepdims=True)
    signatures = (signatures / np.where(peaks > 0, peaks, 1)).astype(np.float32)
    if echoes.gain == "ignore":
        signatures /= np.linalg.norm(signatures, axis=1, keepdims=True).clip(1)
    return signatures


def _partition_rows(signatures: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """Bisect `rows` at the widest central gap along the principal direction, for near-linear run time."""
    if len(rows) <= _BLOCK_SIZE:
        yield rows
        return
    centered = signatures[rows] - signatures[rows].mean(0)
    direction = centered[np.argmax(np.einsum("ij,ij->i", centered, centered))] @ centered.T @ centered
    projection = centered @ direction
    order, third = np.argsort(projection), len(rows) // 3
    split_index = third + 1 + np.argmax(np.diff(projection[order][third:-third]))
    for partition in np.split(rows[order], [split_index]):
        yield from _partition_rows(signatures, np.sort(partition))


def _find_representatives(signatures: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Return the first index in each echo's cluster, for one class. `negatives` are of other classes."""
    signatures, rows = signatures.astype(float), np.arange(len(signatures))
    energy = signatures.var(1) * signatures.shape[1]
    tolerance = _COPY_TOLERANCE * energy.mean() + 1e-13 * np.vecdot(signatures, signatures).mean() + 1e-300
    distances = compute_squared_distances(signatures, signatures).clip(tolerance)
    np.fill_diagonal(distances, tolerance)
    copies = (distances <= tolerance).argmax(1)
    if not copies.any():
        return copies
    negative_distances = (
        compute_squared_distances(signatures, negatives.astype(float)).min(1) if len(negatives) else energy
    )

    # Each echo proposes a cluster: its neighbors up to the widest gap.
    sorted_distances = np.sort(distances, 1)
    next_distances = np.column_stack([sorted_distances[:, 1:], np.full(len(rows), np.inf)])
    # A cluster of all but a few outliers needs a gap to the other classes too, as a whole class does.
    # Otherwise one mislabeled echo would merge the rest of its class.
    tail = next_distances[:, -1 - math.ceil(_OUTLIER_FRACTION * len(rows)) :]
    np.minimum(tail, negative_distances[:, None], out=tail)
    gaps = next_distances / sorted_distances
    distinct_distances = np.where(distances > tolerance, distances, np.inf)
    is_uniform, is_white = is_noise_difference(signatures, signatures[distinct_distances.argmin(1)])
    is_noise = is_uniform[:, None] & (
        sorted_distances < _MAX_DISTANCE_RATIO * distinct_distances.min(1, keepdims=True)
    )
    min_gap = np.where(is_noise, np.where(is_white, _MIN_GAP_WHITE_NOISE, _MIN_GAP_NOISE)[:, None], _MIN_GAP)
    gaps[
        (sorted_distances <= tolerance)
        | (sorted_distances > _MAX_RELATIVE_DISTANCE * energy[:, None])
        | (gaps < min_gap)
    ] = 0
    if not gaps.any():
        return copies
    last_neighbor = gaps.argmax(1)
    radius, gap = sorted_distances[rows, last_neighbor], gaps[rows, last_neighbor]
    proposed = (distances <= radius[:, None]).argmax(1)

    # Accept a proposal that most members share. Where bursts are rare, a few close echoes can be chance,
    # so require more members and a wider gap.
    agreement_count = np.bincount(proposed, gap > 0, len(rows))[proposed]
    in_burst = (gap > 0) & (agreement_count > np.maximum(1, _MAJORITY * (last_neighbor + 1)))
    if in_burst.mean() < _MAJORITY:
        return np.where(in_burst & (agreement_count > 2) & (gap > _MIN_GAP_WHITE_NOISE**2), proposed, copies)
    representatives = np.where(in_burst, proposed, rows)
    merge_radius = _MIN_GAP_WHITE_NOISE * np.median(radius[in_burst])
    for row in rows[~in_burst]:  # clusters too close together to show a gap
        candidates = np.flatnonzero((representatives == rows) & (in_burst | (rows < row)))
        if len(candidates) and distances[row, candidates].min() < merge_radius:
            representatives[row] = candidates[distances[row, candidates].argmin()]
    return (representatives[:, None] == representatives).argmax(1)


def is_noise_difference(signatures: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two masks over the row pairs: the difference is uniform along range, and it is white."""
    difference, level = signatures - others, np.abs(signatures + others)
    power, strength = np.square(difference), np.square(level - level.min(1, keepdims=True))
    energy = power.sum(1)
    is_uniform = np.vecdot(power, strength) < _MAX_NOISE_CONCENTRATION * energy * strength.mean(1)
    is_white = np.vecdot(difference[:, 1:], difference[:, :-1]) < _MAX_LAG1_CORRELATION * energy
    return is_uniform & (signatures.shape[1] >= _MIN_SAMPLES), is_white


def compute_squared_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the pairwise squared Euclidean distances, shape (len(rows), len(columns))."""
    return np.vecdot(rows, rows)[:, None] + np.vecdot(columns, columns) - 2 * (rows @ columns.T)
