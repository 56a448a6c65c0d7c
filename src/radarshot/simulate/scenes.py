"""Random range-profile classification tasks: related targets, one radar and one environment."""

import numpy as np

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError
from radarshot.simulate.profile_synthesis import Radar, synthesize_profiles
from radarshot.simulate.scattering_centers import Family, loguniform, sample_centers

_FAMILIES: tuple[Family, ...] = ("airframe", "vehicle", "cluster")


def point_targets(count: int = 8, views: int = 100, seed: int = 0) -> Echoes:
    """Simulate range profiles of aircraft-like sets of point scatterers, over 0-60° of azimuth.

    The radar is X-band with 0.3 m resolution, and the targets are about 14 m long.

    Args:
        count: Number of targets.
        views: Evenly spaced azimuths per target.
        seed: Random seed.

    Returns:
        Labeled magnitudes of shape (count × views, 128), with azimuths.

    Raises:
        InvalidParameterError: `count` or `views` is below 1, or `seed` is negative.

    Example:
        >>> point_targets(count=3, views=10).shape
        (30, 128)
    """
    if count < 1 or views < 1 or seed < 0:
        raise InvalidParameterError(
            f"Give count ≥ 1, views ≥ 1 and seed ≥ 0, not {count}, {views} and {seed}."
        )
    rng = np.random.default_rng(seed)
    cell_size, length = 0.2, 14  # meters
    azimuth = np.tile(np.linspace(0, 60, views), (count, 1))
    elevation = np.full_like(azimuth, 0.2)  # radians
    ranges, amplitudes = sample_centers(rng, count, "airframe").project(np.radians(azimuth), elevation)
    radar = Radar(cells=128, resolution=0.3 / cell_size, wavelength=0.03 / cell_size)
    power = synthesize_profiles(radar, ranges * length / cell_size, amplitudes, None, rng)
    labels = np.repeat([f"target-{index + 1:0{len(str(count))}}" for index in range(count)], views)
    return Echoes(
        np.sqrt(power).reshape(count * views, -1), labels, cell_size=cell_size, azimuth=azimuth.ravel()
    )


def simulate_random_scene(
    rng: np.random.Generator, targets: int, views: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return noise-free magnitudes (targets, views, cells) from a random radar, and azimuths in degrees."""
    simulate_scene = (_simulate_free_space, _simulate_ground, _simulate_short_range)[
        rng.choice(3, p=(0.38, 0.54, 0.08))
    ]
    power, azimuth = simulate_scene(rng, targets, views)
    return np.sqrt(power).astype(np.float32), np.degrees(azimuth)


def simulate_random_sweeps(
    rng: np.random.Generator, targets: int, views: int, frequency: np.ndarray
) -> np.ndarray:
    """Return sweeps (targets, views, frequencies) of scatterers with amplitude ∝ f^α, α in {0, ½, 1}."""
    centers = sample_centers(rng, targets, _FAMILIES[rng.integers(3)])
    ranges, amplitudes = centers.project(*_sample_aspects(rng, targets, views, loguniform(rng, 10, 180)))
    length = min(loguniform(rng, 6, 60), 0.4 * len(frequency))  # in resolution cells
    normalized_frequency = (frequency / np.ptp(frequency)).astype(np.float32)
    cycles = (ranges * length).astype(np.float32)[..., None] * normalized_frequency
    slopes = (frequency / frequency[-1]) ** rng.choice([0, 0.5, 1], (targets, 1, ranges.shape[-1], 1))
    weights, phase = amplitudes[..., None] * slopes.astype(np.float32), np.float32(2 * np.pi) * cycles
    return ((weights * np.cos(phase)).sum(-2) - 1j * (weights * np.sin(phase)).sum(-2)).astype(np.complex64)


def _simulate_free_space(rng: np.random.Generator, targets: int, views: int) -> tuple[np.ndarray, np.ndarray]:
    cells = int(rng.choice([64, 128, 256, 640], p=(0.2, 0.45, 0.27, 0.08)))
    radar = _sample_radar(
        rng, cells, loguniform(rng, 1, 4), 1 if rng.random() < 0.7 else loguniform(rng, 2, 50)
    )
    family = _FAMILIES[rng.choice(3, p=(0.5, 0.2, 0.3))]
    centers = sample_centers(rng, targets, family, diffuse=rng.random() < 0.15)
    span = loguniform(rng, 1, 20) if rng.random() < 0.2 else loguniform(rng, 20, 360)
    azimuth, elevation = _sample_aspects(rng, targets, views, span)
    ranges, amplitudes = centers.project(azimuth, elevation)
    length = cells * loguniform(rng, 0.2, 0.8) if cells < 512 else loguniform(rng, 40, 300)
    return synthesize_profiles(
        radar, _add_range_jitter(rng, ranges, 0.04) * length, amplitudes, None, rng
    ), azimuth


def _simulate_ground(rng: np.random.Generator, targets: int, views: int) -> tuple[np.ndarray, np.ndarray]:
    """Simulate targets in ground clutter, which is attenuated in each target's radar shadow."""
    cells = 128
    radar = _sample_radar(
        rng, cells, loguniform(rng, 1.1, 2.5), 1 if rng.random() < 0.15 else loguniform(rng, 5, 80)
    )
    centers = sample_centers(
        rng, targets, "vehicle" if rng.random() < 0.9 else "cluster", diffuse=rng.random() < 0.8
    )
    azimuth, elevation = _sample_aspects(
        rng, targets, views, 360 if rng.random() < 0.35 else loguniform(rng, 25, 180)
    )
    ranges, amplitudes = centers.project(azimuth, elevation)
    length = loguniform(rng, 24, 45) if rng.random() < 0.7 else loguniform(rng, 14, 90)
    ranges = _add_range_jitter(rng, ranges, 0.06) * length
    # Self-occlusion attenuates the far side.
    amplitudes = amplitudes * np.exp(-ranges / length * rng.uniform(0, 1.2))

    height = centers.z.max(1)[:, None, None] * length
    range_offset = np.arange(cells) - cells // 2 - ranges.mean(-1, keepdims=True)
    shadow_length = ranges.std(-1, keepdims=True) * 1.5 + height / np.tan(
        np.maximum(elevation[..., None], 0.15)
    )
    shadow_width = 0.7 + 0.3 * np.abs(np.sin(azimuth))[..., None]
    shadow = (
        rng.uniform(0, 0.75)
        * shadow_width
        * _compute_soft_step(range_offset / 3)
        * _compute_soft_step((shadow_length - range_offset) / (0.2 * shadow_length + 1))
    )
    # Each target has its own clutter level, which may change for its later views.
    site_levels_db = rng.uniform(0, 3) * rng.normal(size=(targets, 2, 1))
    is_second_site = np.arange(views) >= views * rng.uniform(0.5, 2)
    clutter_db = site_levels_db[:, is_second_site.astype(int)] + loguniform(rng, 0.15, 2.5) * rng.normal(
        size=(targets, views, 1)
    )
    clutter_db = clutter_db + rng.uniform(0, 1.2) * _sample_smooth_noise(rng, (targets, views), cells)
    clutter_db += rng.uniform(0, 0.5) * _sample_smooth_noise(rng, (targets, 1), cells)
    level = np.mean(amplitudes**2) * ranges.shape[-1] / length * 10 ** (-loguniform(rng, 4, 24) / 10)
    clutter = (level * (1 - shadow) * 10 ** (clutter_db / 10)).astype(np.float32)
    power = synthesize_profiles(radar, ranges, amplitudes, clutter, rng)
    # Saturation of the receiver or of the image format compresses the peaks.
    if rng.random() < 0.5:
        power = power / (1 + power / (np.quantile(power, 0.95) * loguniform(rng, 1, 8)))
    return power, azimuth


def _simulate_short_range(
    rng: np.random.Generator, targets: int, views: int
) -> tuple[np.ndarray, np.ndarray]:
    """Simulate low-resolution profiles that fill the window, over a common background."""
    cells = int(rng.choice([64, 128]))
    radar = _sample_radar(rng, cells, cells * loguniform(rng, 0.025, 0.15), loguniform(rng, 1.01, 100))
    centers = sample_centers(rng, targets, "cluster")
    azimuth, elevation = _sample_aspects(rng, targets, views, loguniform(rng, 1, 90))
    ranges, amplitudes = centers.project(azimuth, elevation)
    power = synthesize_profiles(
        radar, _add_range_jitter(rng, ranges, 0.02) * cells * rng.uniform(0.3, 1.2), amplitudes, None, rng
    )
    background = np.exp(_sample_smooth_noise(rng, (), cells) - np.arange(cells) / cells * rng.uniform(0, 6))
    power = power + background / background.mean() * power.mean() * loguniform(rng, 0.01, 3)
    ripple = np.exp(loguniform(rng, 0.01, 0.3) * _sample_smooth_noise(rng, (targets, views), cells))
    return (power * ripple) ** rng.uniform(0.4, 1), azimuth


def _sample_radar(rng: np.random.Generator, cells: int, resolution: float, looks: float) -> Radar:
    taper = rng.choice([1.0, 0.75, 0.54, 0.5], p=(0.2, 0.1, 0.55, 0.15))
    return Radar(cells, resolution, resolution / loguniform(rng, 3, 20), float(taper), looks)


def _sample_aspects(
    rng: np.random.Generator, targets: int, views: int, span: float
) -> tuple[np.ndarray, np.ndarray]:
    start = rng.uniform(0, 360) if rng.random() < 0.5 else rng.choice([0, 180, -span / 2])
    elevation = rng.uniform(0.1, 0.55) + loguniform(rng, 1e-4, 0.03) * rng.normal(size=(targets, views))
    return np.radians(start + span * rng.random((targets, views))), elevation


def _add_range_jitter(rng: np.random.Generator, ranges: np.ndarray, max_std: float) -> np.ndarray:
    """Add range registration errors, per target and per view."""
    per_target = rng.uniform(0, max_std) * rng.normal(size=(len(ranges), 1, 1))
    per_view = max_std * loguniform(rng, 0.02, 0.7) * rng.normal(size=(*ranges.shape[:2], 1))
    return ranges + (per_target + per_view).astype(np.float32)


def _sample_smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> np.ndarray:
    """Return unit-variance Gaussian noise (*shape, cells) that is low-pass along range."""
    harmonics = np.arange(1, 13)[:, None]
    angle = np.pi * harmonics * np.arange(cells) / cells
    waves = np.concatenate([np.cos(angle), np.sin(angle)]) / np.tile(harmonics, (2, 1)) ** 0.4
    return rng.normal(size=(*shape, len(waves))) @ (waves / np.sqrt((waves**2).sum(0)))


def _compute_soft_step(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x)) / 2
