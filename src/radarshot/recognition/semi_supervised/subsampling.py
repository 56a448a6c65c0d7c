"""A representative sample of a large pool, by principal direction divisive partitioning in O(n log n).

The part whose split explains the most variance is split next. Repeats of an empty scene thus take few
samples, as does noise, which has no dominant direction, while a rare target keeps its own.
"""

import heapq
from itertools import count

import numpy as np

from radarshot.dsp.profiles import compute_profile_parts, split_complex
from radarshot.echoes import Echoes
from radarshot.utils.progress import track_progress

_COMPONENT_COUNT = 48
_MAX_BATCH_SAMPLES = 2**21
# Enough echoes to estimate the principal directions of a pool or of a part of it.
_DIRECTION_SAMPLE_SIZE = 2000
_POWER_ITERATIONS = 3


def subsample_echoes(echoes: Echoes, max_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return at most `max_count` rows, ascending, and the number of echoes that each represents."""
    if len(echoes) <= max_count:
        return np.arange(len(echoes)), np.ones(len(echoes), int)
    features, sequence = _project_profiles(echoes), count()
    heap: list[tuple[float, int, np.ndarray, np.ndarray]] = []

    def push_part(rows: np.ndarray) -> None:
        explained, is_upper = _find_best_split(features[rows])
        heapq.heappush(heap, (-explained, next(sequence), rows, is_upper))

    push_part(np.arange(len(echoes)))
    for _ in track_progress(range(max_count - 1), "Subsampling the pool"):
        if heap[0][0] == 0:  # Every part holds only copies.
            break
        *_, rows, is_upper = heapq.heappop(heap)
        push_part(rows[is_upper])
        push_part(rows[~is_upper])
    selected = np.array(sorted((rows[_find_medoid(features[rows])], len(rows)) for _, _, rows, _ in heap))
    return selected[:, 0], selected[:, 1]


def _project_profiles(echoes: Echoes) -> np.ndarray:
    """Return the principal components of compressed profiles, which cost far less than a model's features."""
    batch_size = max(1, _MAX_BATCH_SAMPLES // echoes.values[0].size)
    rng = np.random.default_rng(0)
    sample_rows = rng.permutation(len(echoes))[: min(_DIRECTION_SAMPLE_SIZE, 4 * batch_size)]
    sample = _compress_profiles(echoes[sample_rows])
    center, scale = sample.mean(0), sample.max() or 1.0
    sample = (sample - center) / scale
    directions = rng.normal(size=(sample.shape[1], _COMPONENT_COUNT))
    for _ in range(_POWER_ITERATIONS):
        directions = np.linalg.qr(sample.T @ (sample @ directions))[0]
    starts = track_progress(range(0, len(echoes), batch_size), "Reading the pool")
    batches = ((_compress_profiles(echoes[start : start + batch_size]) - center) / scale for start in starts)
    return np.concatenate([(profiles @ directions).astype(np.float32) for profiles in batches])


def _compress_profiles(echoes: Echoes) -> np.ndarray:
    real, imag = compute_profile_parts(*split_complex(echoes.by_channel), echoes.domain)
    roots = np.sqrt(real if imag is None else np.hypot(real, imag), dtype=float).reshape(len(echoes), -1)
    if echoes.gain == "keep":
        return roots
    return roots / np.linalg.norm(roots, axis=1, keepdims=True).clip(1e-300)


def _find_best_split(features: np.ndarray) -> tuple[float, np.ndarray]:
    """Split at the mean along the principal direction. Return the explained sum of squares and one side."""
    centered = features - features.mean(0)
    sample = centered[:: 1 + len(centered) // _DIRECTION_SAMPLE_SIZE]
    direction = centered[np.square(centered).sum(1).argmax()]
    for _ in range(_POWER_ITERATIONS):
        direction = sample @ direction @ sample
        direction = direction / (np.linalg.norm(direction) or 1.0)
    projections = centered @ direction
    is_upper = projections > 0
    if is_upper.all() or not is_upper.any():
        return 0.0, is_upper
    return float(projections[is_upper].sum() ** 2 / (is_upper.sum() * (1 - is_upper.mean()))), is_upper


def _find_medoid(features: np.ndarray) -> int:
    return int(np.square(features - features.mean(0)).sum(1).argmin())
