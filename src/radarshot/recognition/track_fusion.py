"""Fusion of the scores of several echoes of one target."""

from collections.abc import Hashable, Iterable
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.methods import Scores
from radarshot.recognition.noise_compensation import compute_log_novelty
from radarshot.recognition.open_set import NoveltyCalibration

# The text of a missing value in Python, NumPy and pandas.
_MISSING_TRACK_NAMES = ("", "None", "nan", "<NA>", "NaT")


def index_tracks(tracks: ArrayLike, echoes: Echoes) -> tuple[np.ndarray, list[str]]:
    """Return the track index of each echo, and the name of each index.

    An echo whose track is missing forms its own track, named by its source, which need not be unique.
    """
    if np.shape(tracks) != (len(echoes),):
        raise InvalidParameterError(
            t"{Option('tracks')} must name the track of each of the {len(echoes)} echoes, "
            t"but has shape {np.shape(tracks)}."
        )
    names, indices = np.unique(np.asarray(tracks).astype(str), return_inverse=True)
    untracked_rows = np.flatnonzero(np.isin(names, _MISSING_TRACK_NAMES)[indices])
    indices[untracked_rows] = len(names) + np.arange(len(untracked_rows))
    return indices, [*names.tolist(), *map(echoes.source, untracked_rows.tolist())]


class TrackAccumulator:
    """Averages the log-probabilities and the log novelty of each track, in constant memory a track.

    Summing log-probabilities would overstate the evidence, as the echoes of a track are correlated. The mean
    novelty is corrected for its lower variance, so that one threshold serves tracks of every length.
    """

    def __init__(self, calibration: NoveltyCalibration, threshold: float) -> None:
        self._calibration, self._threshold = calibration, threshold
        self._sums: dict[Hashable, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._sums)

    def add(self, scores: Scores, keys: Iterable[Hashable]) -> None:
        log_novelty = compute_log_novelty(scores.novelty)
        rows = np.column_stack([np.ones(len(log_novelty)), log_novelty, log_novelty**2, scores.logits])
        for key, row in zip(keys, rows, strict=True):
            self._sums[key] = self._sums.get(key, 0) + row

    def pop_oldest(self, count: int) -> tuple[Scores, list[Any]]:
        """Remove the `count` oldest tracks, and return their scores and keys."""
        keys = list(islice(self._sums, count))
        sums = np.array([self._sums.pop(key) for key in keys])
        lengths, means = sums[:, 0], sums[:, 1:] / sums[:, :1]
        log_novelty, variances, logits = means[:, 0], means[:, 1] - means[:, 0] ** 2, means[:, 2:]
        factors = self._calibration.compute_track_factors(
            self._threshold, lengths, variances, logits.argmax(1)
        )
        return Scores(logits, np.exp(log_novelty) * factors).normalised(), keys
