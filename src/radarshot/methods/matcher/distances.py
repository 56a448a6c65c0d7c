"""From feature groups to one squared Euclidean distance per group."""

from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from radarshot.arrays import Array, asarray_like, compute_squared_norms, make_contiguous, namespace
from radarshot.dsp.correlation import build_sliding_templates, match_over_shifts
from radarshot.features.handcrafted import AMPLITUDE_GROUPS, Features
from radarshot.persistence.schema import file_keys

# `ALIGNED_GROUP` has no features of its own: it is `SHIFTED_GROUP`'s distance at the best circular shift.
SHIFTED_GROUP, ALIGNED_GROUP = "feature_map", "aligned_map"
# The step of the shift search, in features: two range cells.
SHIFT_STEP = 4

_UNIT_NORM_GROUPS = ("feature_map", "peak_map", "smoothed_profile", "unit_embedding")


@file_keys("sizes", "origin", "scale")
class FeatureScaler(NamedTuple):
    """Concatenates the groups in alphabetical order, centers them and removes their unit of measurement.

    Centering keeps small differences representable in float32.
    """

    # The feature count of each group.
    sizes: dict[str, int]
    # Both of shape (total_feature_count,).
    origin: Array
    scale: Array

    @classmethod
    def fit(cls, features: Features) -> Self:
        """Fit to the support's features."""
        sizes = {name: features[name].shape[1] for name in sorted(features)}
        means = {
            name: namespace(group).mean(group, axis=0, keepdims=True) for name, group in features.items()
        }
        if SHIFTED_GROUP in means:
            means[SHIFTED_GROUP] = 0 * means[SHIFTED_GROUP]  # Centering does not commute with a shift.
        origin = _concatenate_groups(means)[0]
        scales = [_estimate_squared_norm(name, features[name]) ** -0.5 for name in sizes]
        return cls(sizes, origin, asarray_like(np.repeat(scales, list(sizes.values())), origin))

    def transform(self, features: Features) -> Array:
        """Return vectors of shape (echo_count, total_feature_count)."""
        return (_concatenate_groups(features) - self.origin) * self.scale

    @property
    def slices(self) -> dict[str, slice]:
        """The columns of each group in the vectors."""
        names = sorted(self.sizes)
        ends = accumulate(self.sizes[name] for name in names)
        return {name: slice(end - self.sizes[name], end) for name, end in zip(names, ends, strict=True)}


class SupportIndex:
    """Support vectors, precomputed for |q - s|² = |q|² + |s|² - q · 2s.

    Attributes:
        group_names: The groups along the second axis of `compute_distances`.
    """

    def __init__(self, scaler: FeatureScaler, vectors: Array) -> None:
        self.slices = scaler.slices
        self.group_names = list(self.slices)
        self.doubled = {name: 2 * vectors[:, columns] for name, columns in self.slices.items()}
        self.shift_templates = None
        if SHIFTED_GROUP in self.slices:
            self.group_names.append(ALIGNED_GROUP)
            self.shift_templates = build_sliding_templates(_split_steps(self.doubled[SHIFTED_GROUP]))
        self.squared_norms = make_contiguous(self._compute_squared_norms(vectors)[..., 0].mT)

    def compute_distances(self, queries: Array) -> Array:
        """Return squared distances of shape (query_count, group_count, support_count)."""
        xp = namespace(queries)
        products = [queries[:, columns] @ self.doubled[name].T for name, columns in self.slices.items()]
        if self.shift_templates is not None:
            maps = _split_steps(queries[:, self.slices[SHIFTED_GROUP]])
            products.append(match_over_shifts(maps, self.shift_templates))
        # Rounding can make the distance between duplicates slightly negative.
        return xp.abs(self.squared_norms - xp.stack(products, axis=1) + self._compute_squared_norms(queries))

    def _compute_squared_norms(self, vectors: Array) -> Array:
        """Return shape (echo_count, group_count, 1)."""
        norms = {name: compute_squared_norms(vectors[:, columns]) for name, columns in self.slices.items()}
        norms[ALIGNED_GROUP] = norms.get(SHIFTED_GROUP)
        return namespace(vectors).stack([norms[name] for name in self.group_names], axis=1)


def concatenate_standardized(features: Features) -> np.ndarray:
    """Return vectors (echo_count, total_feature_count) to whose variance every group contributes equally."""
    groups = [features[name] - features[name].mean(0) for name in sorted(features)]
    return np.hstack(
        [group / np.sqrt(len(groups) * compute_squared_norms(group).mean() + 1e-12) for group in groups]
    )


def _concatenate_groups(features: Features) -> Array:
    groups = [features[name] for name in sorted(features)]
    return namespace(groups[0]).concat(groups, axis=1)


def _estimate_squared_norm(name: str, values: Array) -> float:
    """Return the squared norm of a typical vector. By default, each feature is of order 1."""
    if name in AMPLITUDE_GROUPS:
        return float(compute_squared_norms(values).mean()) + 1e-30
    return 1 if name in _UNIT_NORM_GROUPS else values.shape[1]


def _split_steps(maps: Array) -> Array:
    return namespace(maps).reshape(maps, (-1, maps.shape[1] // SHIFT_STEP, SHIFT_STEP))
