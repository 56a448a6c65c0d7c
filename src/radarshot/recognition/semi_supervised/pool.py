"""Unlabeled echoes, reduced to a bounded number of distinct views."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from radarshot.dsp.duplicates import cluster_near_duplicates
from radarshot.dsp.sampling import find_repeated_rows
from radarshot.echoes import Echoes
from radarshot.preparation import conform_echoes
from radarshot.recognition.semi_supervised.subsampling import subsample_echoes
from radarshot.recognition.support_set import deserialize_echoes, serialize_echoes
from radarshot.recognition.track_fusion import index_tracks
from radarshot.utils.limits import check_pool_size

# A larger pool is subsampled to this size, since each of its echoes may be compared with every query.
MAX_POOL_VIEWS = 1000
# A larger cluster of near duplicates may be several similar targets at a fixed geometry, and is not merged.
_MAX_BURST_FRACTION = 1 / 8
_FILE_KEYS = ("pool.rows", "pool.counts", "pool.tracks")


@dataclass(frozen=True, eq=False)
class Pool:
    """One echo for each view of a pool. A recognizer keeps it, to redo pseudo-labels when labels change."""

    echoes: Echoes
    rows: np.ndarray
    """(views,): the row of each in the original pool."""
    counts: np.ndarray
    """(views,): the number of original echoes that each represents."""
    tracks: np.ndarray
    """(views,): the track index. Views of one track are known to be of one target."""

    @classmethod
    def of(cls, echoes: Echoes, tracks: ArrayLike | None = None) -> Pool:
        """Subsample `echoes` and merge their near duplicates. Any labels are dropped."""
        check_pool_size(len(echoes))
        track_indices = np.arange(len(echoes)) if tracks is None else index_tracks(tracks, echoes)[0]
        rows, counts = subsample_echoes(echoes, MAX_POOL_VIEWS)
        sample = echoes[rows]
        sample.labels = None
        if sample.sources is None:
            sample.sources = np.array([f"unlabelled row {row}" for row in rows], object)
        firsts, views = np.unique(_find_first_duplicates(sample), return_inverse=True)
        view_counts = np.bincount(views, counts).astype(int)
        return cls(sample[firsts], rows[firsts], view_counts, track_indices[rows[firsts]])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, views: np.ndarray) -> Pool:
        return Pool(self.echoes[views], self.rows[views], self.counts[views], self.tracks[views])

    def conform_to(self, labeled: Echoes) -> Pool:
        """Return the pool converted to the input specification of `labeled`."""
        return replace(self, echoes=conform_echoes(self.echoes, labeled))

    def find_copies(self, labeled: Echoes) -> dict[int, int]:
        """Map each view that is a copy of a labeled echo to that echo's row."""
        offset, values = len(labeled), _concatenate_unlabeled(labeled, self.echoes).values
        return {row - offset: first for row, first in find_repeated_rows(values) if first < offset <= row}

    def build_nodes(self, labeled: Echoes) -> tuple[Echoes, np.ndarray]:
        """Return the graph nodes, `labeled` and then the views, without labels; and the track of each."""
        tracks = -1 - np.arange(len(labeled))
        for view, row in self.find_copies(labeled).items():
            tracks[row] = self.tracks[view]
        return _concatenate_unlabeled(labeled, self.echoes), np.append(tracks, self.tracks)

    def serialize(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        header, tensors = serialize_echoes(self.echoes, "pool")
        return header, tensors | dict(zip(_FILE_KEYS, (self.rows, self.counts, self.tracks), strict=True))

    @classmethod
    def deserialize(cls, header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> Pool:
        return cls(deserialize_echoes(header, tensors, "pool"), *(tensors[key] for key in _FILE_KEYS))


def _concatenate_unlabeled(labeled: Echoes, unlabeled: Echoes) -> Echoes:
    return Echoes.concatenate([labeled.replace(labels=None), unlabeled]) if len(unlabeled) else labeled


def _find_first_duplicates(echoes: Echoes) -> np.ndarray:
    """Return, for each echo, the first row among its exact copies or in its burst."""
    views = cluster_near_duplicates(echoes)
    _, first_rows, sizes = np.unique(views, return_index=True, return_counts=True)
    is_burst = sizes[views] <= _MAX_BURST_FRACTION * len(echoes)
    firsts = np.where(is_burst, first_rows[views], np.arange(len(echoes)))
    for row, earlier_row in find_repeated_rows(echoes.values):
        firsts[row] = firsts[earlier_row]
    return firsts
