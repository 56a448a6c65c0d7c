"""Template matching: a soft nearest-neighbor classifier on compressed range profiles.

With gain="ignore", the distance is 1 minus the correlation of the compressed magnitudes. With gain="keep" or
signed samples, it is the squared Euclidean distance, or the geometric mean of those for magnitudes and
samples. For clips, it is the geometric mean of those for time-aligned images and modulation spectra.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat

from radarshot.arrays import Array, asarray_like, namespace
from radarshot.dsp.correlation import (
    build_sliding_templates,
    compute_soft_nearest,
    match_over_shifts,
    normalize_profiles,
)
from radarshot.dsp.profiles import compute_magnitudes
from radarshot.dsp.range_gate import fit_gate, has_range_drift
from radarshot.echoes import Echoes
from radarshot.features.motion import extract_template_features
from radarshot.methods.array_scorer import AdaptableScorer, Comparison
from radarshot.methods.base import LeftOut, Model, Settings
from radarshot.persistence.schema import file_keys
from radarshot.preparation import AnyPreparation, ClipPreparation, Preparation, Prepared, PreparedClips
from radarshot.utils.parallel import split_batches
from radarshot.utils.progress import track_progress

# The width of the range gate relative to the longest target.
_GATE_MARGIN = 1.5
_MAX_BATCH_PRODUCTS = 2**20
# Profiles whose minimum is this fraction of their maximum have a baseline. Clutter alone gives less.
_MIN_BASELINE_RATIO = 0.45
# The minimum of a clean profile, and its median after compression, relative to its maximum.
_TYPICAL_MINIMUM, _TYPICAL_COMPRESSED_MEDIAN = 0.003, 0.3


class TemplateSettings(Settings):
    cells: int = Field(128, ge=8, le=4096)
    """The maximum number of cells to compare."""
    exponent: PositiveFloat = 0.3
    """The power-law compression of the magnitudes."""
    sharpness: PositiveFloat = 30.0
    """The inverse temperature of the soft minimum over the examples."""
    class_means: bool = False
    """Compare with the mean of each class instead of its examples, as the HRRPGraphNet++ paper does."""
    search: bool | None = None
    """Maximize the match over circular range shifts. By default, only if the examples drift in range."""


class Template(Model):
    method = "template"
    Settings = TemplateSettings
    needs_training = False
    exportable = True
    supports_clips = True

    def enrol(self, support: Echoes, targets: np.ndarray) -> TemplateScorer:
        return TemplateScorer.from_support(self.settings, support, targets)

    def restored(
        self, support: Echoes, targets: np.ndarray, state: Mapping[str, np.ndarray]
    ) -> TemplateScorer:
        return TemplateScorer.from_state(state)

    def embed(self, echoes: Echoes) -> np.ndarray:
        if not echoes.is_clip:
            return super().embed(echoes)
        features = _extract_clip_features(echoes, ClipPreparation.fit(echoes, np.zeros(len(echoes), int)))
        return np.hstack([FeatureGroup.fit(vectors, searches_shifts=False).examples for vectors in features])


@file_keys("exponent", "subtracts_baseline", "keeps_level", "uses_samples")
class FeatureConfig(NamedTuple):
    """The mapping from preprocessed echoes to the vectors that are compared."""

    exponent: float
    subtracts_baseline: bool
    """Whether to subtract each profile's minimum, on top of which compression would have no effect."""
    keeps_level: bool
    uses_samples: bool

    @classmethod
    def fit(cls, support: Prepared, gain: str, exponent: float, is_stationary: bool) -> Self:
        """Signed samples are compared only if the targets are stationary in range."""
        is_signed = support.samples is not None
        if gain == "keep" or is_signed:
            return cls(exponent, False, keeps_level=True, uses_samples=is_signed and is_stationary)
        profile = support.profile
        has_baseline = bool(np.median(profile.min(1) - _MIN_BASELINE_RATIO * profile.max(1)) > 0)
        if has_baseline:
            # The values may be compressed already, as logarithms are, and then need less compression.
            needed = math.log(_TYPICAL_COMPRESSED_MEDIAN) / math.log(np.median(_subtract_baseline(profile)))
            exponent = max(exponent, min(needed, 1.0))
        return cls(exponent, has_baseline, keeps_level=False, uses_samples=False)

    def extract(self, echoes: Prepared | PreparedClips) -> list[Array]:
        """Return the feature groups: magnitudes (echoes, cells × channels), then any signed samples."""
        if isinstance(echoes, PreparedClips):
            return extract_template_features(echoes)
        xp, (_, channel_count, cell_count) = namespace(echoes.gated), echoes.gated.shape
        magnitude = xp.reshape(xp.permute_dims(echoes.gated, (0, 2, 1)), (-1, cell_count * channel_count))
        if not self.keeps_level:
            magnitude = _subtract_baseline(magnitude) if self.subtracts_baseline else magnitude
            return [normalize_profiles(magnitude, self.exponent)]
        groups = [(echoes.rms * magnitude) ** self.exponent]
        if self.uses_samples and echoes.samples is not None:
            groups.append(xp.reshape(echoes.samples, (-1, math.prod(echoes.samples.shape[1:]))))
        return groups


@file_keys("examples", "center", "scale", "half_squared_norms")
class FeatureGroup(NamedTuple):
    """The vectors of the examples in one feature group, centered and scaled to a typical distance of 1."""

    examples: Array
    center: Array
    scale: float
    half_squared_norms: Array

    @classmethod
    def fit(cls, vectors: np.ndarray, searches_shifts: bool) -> Self:
        # A center that varied along range would not shift with the query.
        center = np.full_like(vectors[0], vectors.mean()) if searches_shifts else vectors.mean(0)
        variance, energy = (np.square(part).sum(1).mean() for part in (vectors - center, vectors))
        scale = float(variance + 1e-8 * energy + 1e-20) ** -0.5
        examples = (vectors - center) * scale
        return cls(examples, center, scale, np.square(examples).sum(1) / 2)


@file_keys(
    "config",
    "groups",
    "spectra",
    "outside",
    "membership",
    "mean_weights",
    "inverse_temperature",
    "max_distances",
)
class TemplateFit(NamedTuple):
    config: FeatureConfig
    groups: list[FeatureGroup]
    spectra: Array | None
    """The examples of the first group for `match_over_shifts`, if shifts are searched."""
    outside: Array
    """(support,): the fraction of each example that lies outside the range gate."""
    membership: Array
    """(support, classes), one-hot."""
    mean_weights: Array | None
    """(support, classes): maps similarities to the examples to similarities to the class means, if used."""
    inverse_temperature: float
    max_distances: Array | None
    """(support,): limits on the distances in the logits, from `_limit_noise_distances`."""


class TemplateScorer(AdaptableScorer):
    Fit = TemplateFit
    fit: TemplateFit
    replayable = True

    def __init__(self, preparation: AnyPreparation, fit: TemplateFit) -> None:
        super().__init__(preparation, fit)
        shift_count = 1 if fit.spectra is None else self.preparation.cells
        self.batch_size = max(1, _MAX_BATCH_PRODUCTS // (len(fit.membership) * shift_count))
        self.class_sizes, self.is_adaptable = fit.membership.sum(0), fit.mean_weights is None

    @classmethod
    def from_support(
        cls, settings: TemplateSettings, support: Echoes, targets: np.ndarray, center: bool = False
    ) -> Self:
        """Enroll `support`. With `center`, drifting profiles are centered instead of searched over shifts."""
        if support.is_clip:
            clip_preparation = ClipPreparation.fit(support, targets)
            config = FeatureConfig(settings.exponent, False, keeps_level=True, uses_samples=False)
            features = _extract_clip_features(support, clip_preparation)
            outside = np.zeros(len(support), np.float32)
            return cls(clip_preparation, _fit_templates(settings, config, features, outside, targets))
        magnitude = compute_magnitudes(support)
        gate = fit_gate(magnitude, targets, min_width=settings.cells, margin=_GATE_MARGIN)
        gate = gate.without_slack() if center and has_range_drift(magnitude) else gate
        preparation = Preparation.with_gate(support, gate, min(gate.width, settings.cells))
        prepared = preparation(support)
        searches_shifts = not center and (
            has_range_drift(prepared.profile) if settings.search is None else settings.search
        )
        is_stationary = not searches_shifts and gate.slack > 0
        config = FeatureConfig.fit(prepared, support.gain, settings.exponent, is_stationary)
        features, channel_count = config.extract(prepared), support.channels if searches_shifts else None
        return cls(
            preparation, _fit_templates(settings, config, features, prepared.outside, targets, channel_count)
        )

    def compare(self, queries: Prepared | PreparedClips) -> Comparison:
        distances = self._compute_distances(self.extract_features(queries))
        logits = self._compute_logits(self._limit(distances), asarray_like(self.class_sizes, distances))
        return Comparison.by_nearest(logits, distances + queries.outside[:, None])

    def left_out(self, folds: np.ndarray, rows: np.ndarray | None = None) -> LeftOut | None:
        fit, rows = self.fit, np.arange(len(folds)) if rows is None else rows
        if fit.mean_weights is not None:
            return None
        batches = track_progress(
            [rows[batch] for batch in split_batches(len(rows), self.batch_size)], "Cross-validating"
        )
        parts = [
            self._compute_distances([group.examples[batch] for group in fit.groups]) for batch in batches
        ]
        is_held_out = folds[rows, None] == folds
        distances, class_sizes = np.concatenate(parts), ~is_held_out @ fit.membership
        logits = self._compute_logits(
            np.where(is_held_out, 1e30, self._limit(distances)), class_sizes.clip(1)
        )
        distances = np.where(is_held_out, np.inf, distances + fit.outside[rows, None])
        return LeftOut(np.where(class_sizes > 0, logits, -np.inf), distances.min(1), distances)

    def extract_groups(self, echoes: Echoes) -> dict[str, np.ndarray]:
        parts = self.map_batches(lambda batch: self.fit.config.extract(self.preparation(batch)), echoes)
        return {str(index): np.concatenate(group) for index, group in enumerate(zip(*parts, strict=True))}

    def refit(self, support: Echoes, class_indices: np.ndarray, groups: dict[str, np.ndarray]) -> Self:
        fit, features = self.fit, list(groups.values())
        if not fit.config.keeps_level:  # A correlation needs unit vectors.
            features = [features[0] / (np.linalg.norm(features[0], axis=1, keepdims=True) + 1e-12)]
        outside = np.concatenate(
            list(self.map_batches(lambda batch: self.preparation(batch).outside, support))
        )
        settings = TemplateSettings(sharpness=fit.inverse_temperature)
        channel_count = None if fit.spectra is None else support.channels
        refitted = _fit_templates(settings, fit.config, features, outside, class_indices, channel_count)
        return type(self)(self.preparation, refitted)

    def extract_features(self, echoes: Prepared | PreparedClips) -> list[Array]:
        """Return the feature groups, centered and scaled as the examples are."""
        features = self.fit.config.extract(echoes)
        if not self.fit.config.keeps_level:
            return features
        pairs = zip(features, self.fit.groups, strict=True)
        return [(vectors - group.center) * group.scale for vectors, group in pairs]

    def _compute_distances(self, features: list[Array]) -> Array:
        xp, fit = namespace(features[0]), self.fit
        if fit.spectra is None:
            products = [
                vectors @ group.examples.T for vectors, group in zip(features, fit.groups, strict=True)
            ]
        else:
            shape = (-1, self.preparation.cells, self.preparation.validator.channels)
            products = [match_over_shifts(xp.reshape(features[0], shape), fit.spectra)]
        if not fit.config.keeps_level:
            return 1 - products[0]
        distances = [
            xp.abs(xp.sum(vectors * vectors, axis=1, keepdims=True) / 2 + group.half_squared_norms - product)
            for vectors, group, product in zip(features, fit.groups, products, strict=True)
        ]
        return distances[0] if len(distances) == 1 else xp.sqrt(distances[0]) * xp.sqrt(distances[1])

    def _limit(self, distances: Array) -> Array:
        limits = self.fit.max_distances
        return distances if limits is None else namespace(distances).minimum(distances, limits)

    def _compute_logits(self, distances: Array, class_sizes: Array) -> Array:
        xp, fit = namespace(distances), self.fit
        if fit.mean_weights is not None:
            return fit.inverse_temperature * (1 - distances) @ fit.mean_weights
        # Log-mean-exp, since log-sum-exp would favor classes with many examples.
        return compute_soft_nearest(-distances, fit.membership, fit.inverse_temperature) - xp.log(class_sizes)


def _fit_templates(
    settings: TemplateSettings,
    config: FeatureConfig,
    features: list[np.ndarray],
    outside: np.ndarray,
    class_indices: np.ndarray,
    shifted_channel_count: int | None = None,
) -> TemplateFit:
    """Store the examples' features. `shifted_channel_count` is None unless shifts are searched."""
    if config.keeps_level:
        groups = [FeatureGroup.fit(vectors, bool(shifted_channel_count)) for vectors in features]
    else:
        groups = [FeatureGroup(features[0], np.zeros(1, np.float32), 1.0, np.full(1, 0.5, np.float32))]
    examples = groups[0].examples
    membership = np.eye(class_indices.max() + 1, dtype=np.float32)[class_indices]
    spectra = mean_weights = None
    if shifted_channel_count:
        spectra = build_sliding_templates(examples.reshape(len(examples), -1, shifted_channel_count))
    if settings.class_means:
        # The summed correlation, over the norm of the examples' sum, is the correlation with their mean.
        norms = np.linalg.norm(membership.T @ examples, axis=1) + 1e-6
        mean_weights = membership / (membership.sum(0) if config.keeps_level else norms)
    limits = (
        None if config.keeps_level or shifted_channel_count else _limit_noise_distances(examples, membership)
    )
    return TemplateFit(config, groups, spectra, outside, membership, mean_weights, settings.sharpness, limits)


def _limit_noise_distances(examples: np.ndarray, membership: np.ndarray) -> np.ndarray | None:
    """Make a class of noise the null hypothesis, which wins unless another correlates significantly.

    Noise correlates with nothing, so such a class would otherwise be chosen by chance. It is recognized by
    examples whose mean correlation with each other is within one standard error, 1 / sqrt(cells), of 0.
    """
    sizes, standard_error = membership.sum(0), examples.shape[1] ** -0.5
    correlation_sums = np.square(membership.T @ examples).sum(1) - sizes
    is_noise = (sizes > 2) & (np.abs(correlation_sums) < standard_error * sizes * (sizes - 1))
    if is_noise.sum() != 1 or len(sizes) == 1:
        return None
    return np.where(membership @ is_noise, 1 - 3 * standard_error, 2).astype(np.float32)


def _extract_clip_features(clips: Echoes, preparation: ClipPreparation) -> list[np.ndarray]:
    batches = split_batches(len(clips), max(1, _MAX_BATCH_PRODUCTS // clips.values[0].size))
    parts = [extract_template_features(preparation(clips[rows])) for rows in batches]
    return [np.concatenate(group) for group in zip(*parts, strict=True)]


def _subtract_baseline(magnitude: Array) -> Array:
    xp = namespace(magnitude)
    minimum, maximum = xp.min(magnitude, axis=1, keepdims=True), xp.max(magnitude, axis=1, keepdims=True)
    # The constant keeps the rounding errors of a flat echo from being amplified.
    contrast = maximum - minimum + 1e-4
    return _TYPICAL_MINIMUM + (1 - _TYPICAL_MINIMUM) * (magnitude - minimum) / contrast
