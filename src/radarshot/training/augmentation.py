"""Data augmentation. Profiles are magnitudes of shape (targets, views, cells); a view is one aspect."""

import numpy as np

from radarshot.dsp.extent import (
    compute_centroid,
    compute_circular_offset,
    compute_target_weight,
    noise_floor,
    target_extent,
)
from radarshot.dsp.noise import add_noise


def warp_profiles(magnitude: np.ndarray, rng: np.random.Generator, spread: float) -> np.ndarray:
    """Return profiles of new targets: each is stretched, and its parts are displaced and rescaled.

    All views of a target get the same warp. The noise floor is not rescaled.

    Args:
        magnitude: Shape (targets, views, cells).
        rng: The random generator.
        spread: The approximate relative change in length. The other distortions are proportional to it.
    """
    targets, _, cells = magnitude.shape
    power = magnitude**2
    weight = compute_target_weight(power)
    weight = (weight / (weight.sum(-1, keepdims=True) + 1e-12)).mean((0, 1))
    center = compute_centroid(weight)
    offset = compute_circular_offset(center, np.arange(cells), cells)
    extent = 2 * np.sqrt(weight @ offset**2) + 1

    def draw_smooth_curves() -> np.ndarray:
        frequency, phase = rng.uniform(1, 5, (2, targets, 1)), rng.uniform(0, 2 * np.pi, (2, targets, 1))
        return np.sin(frequency * offset / extent + phase).sum(0)

    floor = np.minimum(power, noise_floor(power)[..., None])
    gain = np.exp(spread * (3 * draw_smooth_curves() + 2 * rng.normal(size=(targets, 1))))
    power = floor + (power - floor) * gain[:, None].astype(power.dtype)

    stretch = np.exp(0.7 * spread * rng.normal(size=(targets, 1)) + 0.08 * rng.normal())
    source = offset / stretch + spread * extent * (
        0.3 * draw_smooth_curves() + 0.5 * rng.normal(size=(targets, 1))
    )
    # Reflect at the window's ends, where there is only background. Wrapping would repeat the target.
    source = center + cells / 2 - np.abs((source + cells / 2) % (2 * cells) - cells)
    lower_index = np.floor(source).astype(int)
    low, high = (
        np.take_along_axis(power, (cell % cells)[:, None], -1) for cell in (lower_index, lower_index + 1)
    )
    return np.sqrt(low + (high - low) * (source - lower_index)[:, None].astype(power.dtype))


def add_scintillation(magnitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply multiplicative noise whose variance, correlation length and skew are specific to each target."""
    targets, views, cells = magnitude.shape
    log_deviation = rng.uniform(0.3, 0.9)

    def draw_per_target(typical: float) -> np.ndarray:
        return typical * np.exp(
            log_deviation * (rng.normal(size=(targets, 1, 1)) + 0.4 * rng.normal(size=(targets, views, 1)))
        )

    lowpass = np.exp(-((np.fft.rfftfreq(cells) * draw_per_target(rng.uniform(1, 12))) ** 2))
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=magnitude.shape)) * lowpass, cells)
    noise /= noise.std(-1, keepdims=True) + 1e-9
    noise += 0.3 * np.tanh(np.log(draw_per_target(1))) * noise**2
    return magnitude * np.exp((draw_per_target(np.exp(rng.uniform(-2.5, -0.7))) * noise).clip(-3, 3)).astype(
        magnitude.dtype
    )


def add_nearby_returns(magnitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add in power to each view a random other profile, with a random shift and amplitude."""
    cells = magnitude.shape[-1]
    others = rng.permutation(magnitude.reshape(-1, cells)).reshape(magnitude.shape)
    shift = rng.integers(cells, size=(*magnitude.shape[:2], 1))
    strength = rng.uniform(0.3, 1) * rng.exponential(size=shift.shape).astype(magnitude.dtype)
    return np.hypot(magnitude, strength * np.take_along_axis(others, (np.arange(cells) + shift) % cells, -1))


def crop_profiles(magnitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Crop each profile to a jittered box around its target, as a detector would, and pad it again."""
    targets, views, cells = magnitude.shape
    length = target_extent(magnitude**2)[1].mean(1)[:, None, None]
    jitter = 0.1 * rng.normal(size=(targets, 1, 1)) + rng.uniform(0.05, 0.3) * rng.normal(
        size=(targets, views, 1)
    )
    half_width = np.minimum(length, 0.6 * cells) * rng.uniform(0.45, 0.8) * np.exp(jitter) + 2
    padding = np.quantile(magnitude, 0.1, -1, keepdims=True) * (rng.random() < 0.6)
    return (
        np.where(np.abs(np.arange(cells) - cells / 2) < half_width, magnitude, padding)
        + 1e-6 * magnitude.max()
    )


def degrade_profiles(magnitude: np.ndarray, support_count: int, rng: np.random.Generator) -> np.ndarray:
    """Apply range drift and noise, each at random. Some draws omit the first `support_count` views."""
    targets, views, cells = magnitude.shape
    is_query = np.arange(views)[:, None] >= support_count
    if rng.random() < 0.22:
        max_shift = cells * (0.5 if rng.random() < 0.1 else rng.uniform(0.02, 0.2))
        shift = np.rint(rng.uniform(-max_shift, max_shift, (targets, views, 1))).astype(int)
        shift = shift * is_query if rng.random() < 0.15 else shift
        magnitude = np.take_along_axis(magnitude, (np.arange(cells) - shift) % cells, -1)
    magnitude = np.roll(magnitude, rng.integers(4), -1)
    choice = rng.random()
    if choice < 0.2:
        return add_noise(magnitude, rng.uniform(-3, 30) + 2 * rng.normal(size=(targets, views, 1)), rng)
    if choice < 0.55:
        return np.where(
            is_query, add_noise(magnitude, rng.triangular(-8, -3, 25, (targets, views, 1)), rng), magnitude
        )
    return magnitude


def degrade_sweeps(
    sweeps: np.ndarray, frequency: np.ndarray, support_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Apply `degrade_profiles`'s distortions to complex sweeps (targets, views, frequencies)."""
    targets, views, _ = sweeps.shape
    drift = rng.uniform(0, 12) * rng.uniform(-1, 1, (targets, views, 1)) * (rng.random() < 0.25)
    cycles = (drift + rng.uniform(-2, 2)) * frequency / np.ptp(frequency)
    sweeps = sweeps * np.exp(2j * np.pi * cycles.astype(np.float32))
    choice = rng.random()
    if choice < 0.35:
        return add_noise(sweeps, rng.triangular(0, 30, 45) + 2 * rng.normal(size=(targets, views, 1)), rng)
    noisy = add_noise(sweeps, rng.triangular(-5, 30, 45, (targets, views, 1)), rng)
    return np.where(np.arange(views)[:, None] >= support_count, noisy, sweeps) if choice < 0.9 else sweeps
