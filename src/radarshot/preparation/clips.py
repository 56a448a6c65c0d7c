"""Preprocessing of clips: from raw values of any domain to images over time, in traceable arithmetic."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from radarshot.arrays import Array, asarray_like, make_contiguous, namespace
from radarshot.dsp.doppler import DopplerTransform, compute_stacked_profiles, is_coherent
from radarshot.dsp.images import compress_magnitudes, resize_image
from radarshot.dsp.profiles import split_complex
from radarshot.dsp.range_gate import RangeGate, crop_to_gate, fit_gate, locate_gate
from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes
from radarshot.persistence.schema import file_keys
from radarshot.preparation.validation import InputValidator
from radarshot.utils.limits import check_limit

MAX_CLIP_PULSES, MAX_CLIP_SAMPLES = 2**18, 2**24

# Frames are averaged so that the median enrolled clip has at most the first number, and any clip the second.
_MAX_TYPICAL_FRAMES, _MAX_FRAMES = 256, 1024
_MAX_BINS = 64
# The width of the range gate and of the Doppler band, relative to what the enrolled motion occupies.
_MARGIN = 1.5
# The gate and the band are fitted to at most this many clips.
_MAX_FIT_CLIPS = 32
# Frames and bins of the image whose contrast tells motion from noise.
_CONTRAST_SHAPE = (6, 12)
_MIN_CELL_WEIGHT = 0.01
_MIN_POWER = 1e-35


class ClipImages(NamedTuple):
    """Preprocessed clips of one length, in float32. The images are compressed by `compress_magnitudes`."""

    image: Array
    """(clips, frames, bins): Doppler over time or, for magnitude profiles, range over time."""
    range_image: Array | None
    """(clips, frames, cells): moving power over range, for coherent clips of several cells."""
    channel_images: Array | None
    """(clips, frames, channels * bins): `image` of each channel on one scale, for magnitude clips."""
    angles: Array | None
    """(clips, frames, channels - 1): the sine of the phase difference of neighboring coherent channels,
    relative to its mean over the clip. It follows the angle of arrival, and fades to 0 without motion."""
    typical_frame_count: int
    """The number of frames of the median enrolled clip, which fixes the time scale."""


class PreparedClips(NamedTuple):
    """Preprocessed clips, grouped by length."""

    groups: list[ClipImages]
    order: np.ndarray | None = None
    """The index of each clip in the concatenated groups; None for one group."""

    @property
    def magnitude(self) -> Array:
        """(clips, 1, 1): the contrast of a coarse `ClipImages.image`, as the level for the target detector.

        It is the mean squared excess over the mean: usually over 0.05 for motion, and under 0.01 for noise.
        """

        def compute_contrast(images: ClipImages) -> dict[str, Array]:
            xp, coarse = namespace(images.image), resize_image(images.image, *_CONTRAST_SHAPE)
            values = xp.reshape(coarse, (-1, 1, math.prod(_CONTRAST_SHAPE)))
            excess = xp.maximum(values - xp.mean(values, axis=2, keepdims=True), asarray_like(0.0, values))
            return {"contrast": xp.mean(excess * excess, axis=2, keepdims=True) + 1e-6}

        return self.map_groups(compute_contrast)["contrast"]

    @property
    def outside(self) -> Array:
        """(clips,): zeros, since motion outside the gate does not count as novelty."""
        return self.map_groups(lambda images: {"zeros": 0 * images.image[:, 0, 0]})["zeros"]

    def map_groups(self, function: Callable[[ClipImages], dict[str, Array]]) -> dict[str, Array]:
        """Return the arrays that `function` computes for each group, in the original order of the clips."""
        results = [function(group) for group in self.groups]
        if self.order is None:
            return results[0]
        return {name: np.concatenate([result[name] for result in results])[self.order] for name in results[0]}


@file_keys("validator", "pulse_count", "gate", "transform")
@dataclass(frozen=True)
class ClipPreparation:
    """Clip preprocessing fitted to the enrolled clips. Call it on `Echoes` to get `PreparedClips`."""

    validator: InputValidator
    pulse_count: int
    """The length of the median enrolled clip."""
    gate: RangeGate
    """The range cells, or the bins of ready-made spectrograms, that contain the motion."""
    transform: DopplerTransform | None
    """None for clips without phase."""
    bands: ClassVar[bool] = False

    @classmethod
    def fit(cls, support: Echoes, class_indices: np.ndarray) -> Self:
        """Choose the time scale, the range gate and the Doppler band from the enrolled clips."""
        _check_clip_size(support.shape)
        lengths = support.pulse_counts
        pulse_count = support.shape[2] if lengths is None else _compute_typical_length(lengths)
        transform = DopplerTransform.choose(pulse_count, support.pulses_per_frame)
        has_phase = is_coherent(support.domain, np.iscomplexobj(support.values), support.axis.samples)
        rows = sample_evenly(np.argsort(class_indices, kind="stable"), _MAX_FIT_CLIPS)
        clips = [
            support.values[row : row + 1, :, : None if lengths is None else lengths[row]] for row in rows
        ]

        def compute_profiles(clip: np.ndarray) -> np.ndarray:
            return _compute_profiles(*split_complex(clip), support.domain)

        gate = RangeGate(support.axis.samples, 0, support.axis.samples, math.inf)
        if support.axis.samples > _MAX_BINS:
            profiles = np.concatenate([_compute_motion_profile(compute_profiles(clip)) for clip in clips])
            gate = fit_gate(np.sqrt(profiles), class_indices[rows], min_width=_MAX_BINS, margin=_MARGIN)
            if support.domain == "doppler" and math.isfinite(gate.slack):
                gate = RangeGate(gate.window, gate.center, gate.width, gate.window)  # Doppler is absolute.
        if has_phase and transform.window_length >= _MAX_BINS:
            band = max(_estimate_doppler_band(transform, compute_profiles(clip)) for clip in clips)
            transform = DopplerTransform.choose(pulse_count, support.pulses_per_frame, band)
        return cls(InputValidator.of(support), pulse_count, gate, transform if has_phase else None)

    def __call__(self, queries: Echoes) -> PreparedClips:
        return self.preprocess(self.validator.validate_and_resample(queries))

    def compute_magnitude(self, queries: Echoes) -> np.ndarray:
        """Return `PreparedClips.magnitude`."""
        return self(queries).magnitude

    def preprocess(self, validated: Echoes) -> PreparedClips:
        """Preprocess validated clips. The padding of shorter clips has no effect."""
        lengths = validated.pulse_counts
        if lengths is None:
            return self.apply(*split_complex(validated.values))
        groups = [
            self.apply(*split_complex(validated.values[lengths == length, :, :length])).groups[0]
            for length in np.unique(lengths)
        ]
        return PreparedClips(groups, np.argsort(np.argsort(lengths, kind="stable")))

    def apply(self, real: Array, imag: Array | None = None, domain: str | None = None) -> PreparedClips:
        """Preprocess validated values (clips, channels, pulses, samples), as NumPy arrays or tensors."""
        _check_clip_size(real.shape)
        xp, domain = namespace(real), domain or self.validator.axis.domain
        if self.transform is None and imag is not None:
            real, imag = xp.sqrt(real * real + imag * imag), None
        profiles = _compute_profiles(real, imag, domain)
        if math.isfinite(self.gate.slack):
            indices, _ = locate_gate(_compute_motion_profile(profiles), self.gate)
            rows = xp.reshape(profiles, (-1, math.prod(profiles.shape[1:4]), self.gate.window))
            profiles = xp.reshape(crop_to_gate(rows, indices), (-1, *profiles.shape[1:4], self.gate.width))
        if self.transform is None:
            return PreparedClips([self._process_magnitudes(profiles[:, :, :, 0], domain)])
        return PreparedClips([self._process_spectra(self.transform.apply(profiles))])

    def _process_magnitudes(self, magnitude: Array, domain: str) -> ClipImages:
        xp, (_, channel_count, frame_count, bin_count) = namespace(magnitude), magnitude.shape
        if domain != "doppler":
            magnitude = magnitude - xp.min(magnitude, axis=2, keepdims=True)  # the static background
        power, channel_images = magnitude * magnitude, None
        if channel_count > 1:
            coarse = resize_image(power, frame_count, bin_count := min(bin_count, 8))
            joined = xp.reshape(
                xp.permute_dims(coarse, (0, 2, 1, 3)), (-1, frame_count, channel_count * bin_count)
            )
            channel_images = self._compress(joined)
        image = self._compress(xp.sum(power, axis=1) if channel_count > 1 else power[:, 0])
        return ClipImages(image, None, channel_images, None, self._frame_count // self._frame_step)

    def _process_spectra(self, spectra: Array) -> ClipImages:
        xp, (_, channel_count, _, bin_count, frame_count, cell_count) = namespace(spectra), spectra.shape
        squares = xp.reshape(spectra * spectra, (-1, 2 * channel_count, bin_count, frame_count, cell_count))
        power = xp.sum(squares, axis=1)
        range_power = xp.sum(power, axis=1)
        range_image = angles = None
        if cell_count > 1:
            cells = xp.reshape(power, (-1, bin_count * frame_count, cell_count))
            power = cells @ _compute_cell_weights(cells, channel_count)
            range_image = self._compress(range_power)
        if channel_count > 1:
            angles = self._average_frames(_compute_angles(spectra, xp.sum(range_power, axis=2)))
        doppler_power = xp.permute_dims(xp.reshape(power, (-1, bin_count, frame_count)), (0, 2, 1))
        image = self._compress(make_contiguous(doppler_power))
        return ClipImages(image, range_image, None, angles, self._frame_count // self._frame_step)

    @property
    def _frame_count(self) -> int:
        """The frames of the median enrolled clip, before averaging."""
        if self.transform is None:
            return self.pulse_count
        return max(0, self.pulse_count - self.transform.window_length) // self.transform.hop + 1

    @property
    def _frame_step(self) -> int:
        return math.ceil(self._frame_count / _MAX_TYPICAL_FRAMES)

    def _average_frames(self, values: Array) -> Array:
        xp, (_, frame_count, bin_count) = namespace(values), values.shape
        step = min(frame_count, max(self._frame_step, math.ceil(frame_count / _MAX_FRAMES)))
        if step == 1:
            return values
        whole_steps = values[:, : frame_count // step * step]
        return xp.mean(xp.reshape(whole_steps, (-1, frame_count // step, step, bin_count)), axis=2)

    def _compress(self, power: Array) -> Array:
        power = self._average_frames(power)
        power = resize_image(power, power.shape[1], min(power.shape[2], _MAX_BINS))
        return compress_magnitudes(namespace(power).sqrt(power))


def _compute_typical_length(lengths: np.ndarray) -> int:
    """Return the median. Unequal lengths round to half an octave, so that similar supports share features."""
    median = np.median(lengths)
    return round(2 ** (round(2 * np.log2(median)) / 2) if np.ptp(lengths) else median)


def _check_clip_size(shape: tuple[int, ...]) -> None:
    hint = "Cut the recording into clips, by events or by fixed windows."
    check_limit(shape[2], MAX_CLIP_PULSES, "pulses per clip", hint)
    check_limit(math.prod(shape[1:]), MAX_CLIP_SAMPLES, "values per clip", hint)


def _compute_profiles(real: Array, imag: Array | None, domain: str) -> Array:
    """Return float32 profiles (clips, channels, pulses, parts, cells) on a scale of about 1.

    The parts are real and imaginary, or the magnitude alone.
    """
    xp = namespace(real)
    parts = [real] if imag is None else [real, imag]
    peak = sum(xp.max(xp.abs(part), axis=(1, 2, 3), keepdims=True) for part in parts)
    divisor = peak + xp.astype(peak == 0, real.dtype)
    parts = [xp.astype(part / divisor, xp.float32, copy=False) for part in parts]
    if not is_coherent(domain, imag is not None, real.shape[-1]):
        return parts[0][:, :, :, None]
    return compute_stacked_profiles(parts[0], None if imag is None else parts[1], domain)


def _compute_motion_profile(profiles: Array) -> Array:
    """Return the variance over slow time of each cell, shape (clips, cells), with a peak of 1."""
    xp = namespace(profiles)
    deviations = profiles - xp.mean(profiles, axis=2, keepdims=True)
    variance = xp.sum(deviations * deviations, axis=(1, 2, 3)) + _MIN_POWER
    return variance / xp.max(variance, axis=1, keepdims=True)


def _estimate_doppler_band(transform: DopplerTransform, profiles: np.ndarray) -> float:
    """Return the power of 2 whose band holds, with a margin, all bins that rise above the noise."""
    power = np.square(transform.apply(profiles)).sum((0, 1, 2, 5)).T
    peaks = power.max(0)
    # Noise exceeds 20 times its median with a probability of 1e-6.
    is_occupied = peaks > max(20 * np.median(power), 1e-4 * peaks.max())
    extent = 2 * np.abs(transform.frequencies[is_occupied]).max(initial=0) or 1
    return float(np.clip(2 ** np.ceil(np.log2(_MARGIN * extent)), 16 / transform.window_length, 1))


def _compute_cell_weights(power: Array, channel_count: int) -> Array:
    """Weight each range cell by its spectral kurtosis, so that cells of noise add little to the spectrogram.

    For noise summed over C channels, E[p²] / E[p]² = 1 + 1 / C, and the weight is near 0. It approaches 1 for
    a target, whose power is concentrated in time and Doppler. `power` is (clips, values, cells), and the
    result (clips, cells, 1).
    """
    xp = namespace(power)
    averaging = asarray_like(np.full((1, power.shape[1]), 1 / power.shape[1]), power)
    mean = averaging @ power
    inverse_kurtosis = (mean * mean + _MIN_POWER) / (averaging @ (power * power) + _MIN_POWER)
    weights = xp.maximum(
        1 - (1 + 1 / channel_count) * inverse_kurtosis, asarray_like(_MIN_CELL_WEIGHT, power)
    )
    return xp.permute_dims(weights, (0, 2, 1))


def _compute_angles(spectra: Array, frame_power: Array) -> Array:
    """Return `ClipImages.angles` by interferometry, given the total power (clips, frames) of `spectra`."""
    xp, later, earlier = namespace(spectra), spectra[:, 1:], spectra[:, :-1]
    scale = (frame_power + 0.3 * xp.mean(frame_power, axis=1, keepdims=True))[:, None] / spectra.shape[1]
    cosine = xp.sum(xp.vecdot(later, earlier), axis=(2, 3)) / (scale + _MIN_POWER)
    cross = xp.vecdot(later[:, :, 1], earlier[:, :, 0]) - xp.vecdot(later[:, :, 0], earlier[:, :, 1])
    sine = xp.sum(cross, axis=2) / (scale + _MIN_POWER)
    mean_cosine, mean_sine = xp.mean(cosine, axis=2, keepdims=True), xp.mean(sine, axis=2, keepdims=True)
    length = xp.sqrt(mean_cosine * mean_cosine + mean_sine * mean_sine + 1e-6)
    return xp.permute_dims((sine * mean_cosine - cosine * mean_sine) / length, (0, 2, 1))
