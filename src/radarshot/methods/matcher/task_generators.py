"""Generators of the tasks from which the matcher's training episodes are sampled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from radarshot.dsp.noise import add_noise
from radarshot.dsp.profiles import compute_magnitudes
from radarshot.dsp.sweeps import interpolate_sweeps, require_frequency
from radarshot.echoes import Echoes
from radarshot.simulate.scenes import simulate_random_scene, simulate_random_sweeps
from radarshot.simulate.sensors import sensor_scene
from radarshot.training.augmentation import (
    add_nearby_returns,
    add_scintillation,
    crop_profiles,
    degrade_profiles,
    degrade_sweeps,
    warp_profiles,
)
from radarshot.training.episodes import EpisodeSampler


class TaskSize(NamedTuple):
    """Each class has `support_count` candidate support echoes, followed by `query_count` queries."""

    class_count: int
    support_count: int
    query_count: int

    @property
    def echoes_per_class(self) -> int:
        return self.support_count + self.query_count


class Task(NamedTuple):
    """Echoes of related classes from one radar, ordered by class."""

    echoes: Echoes
    size: TaskSize
    # The probability that training corrupts all feature groups of the profile's shape together.
    shape_corruption_rate: float = 0.08


# Samples a task of the given size, or a smaller one if the data do not suffice.
type TaskGenerator = Callable[[np.random.Generator, TaskSize], Task]


def mix_generators(weights: dict[TaskGenerator, float]) -> TaskGenerator:
    """Return a generator that delegates to each key with a probability proportional to its value."""
    generators, probabilities = list(weights), np.array(list(weights.values())) / sum(weights.values())
    return lambda rng, size: generators[rng.choice(len(generators), p=probabilities)](rng, size)


def simulate_profile_task(rng: np.random.Generator, size: TaskSize) -> Task:
    """Simulate range profiles of scattering-center models."""
    magnitude, azimuth = simulate_random_scene(rng, size.class_count, size.echoes_per_class)
    if has_interferers := rng.random() < 0.25:
        magnitude = add_nearby_returns(magnitude, rng)
    if rng.random() < (0.85 if has_interferers else 0.3):
        magnitude = add_scintillation(magnitude, rng)
    if rng.random() < (0.4 if has_interferers else 0.05):
        magnitude = crop_profiles(magnitude, rng)
    gain = "keep" if rng.random() < 0.12 else "ignore"
    task = _build_profile_task(rng, size, magnitude, azimuth, gain=gain)
    return task._replace(shape_corruption_rate=0.8 if has_interferers else 0.2)


def simulate_sensor_task(rng: np.random.Generator, size: TaskSize, wideband: bool = False) -> Task:
    """Simulate a short-range sensor. In 65% of tasks the queries come from other recordings."""
    recording_count = rng.choice([1, 2, 3, size.support_count], p=(0.35, 0.25, 0.25, 0.15))
    recordings = rng.integers(recording_count, size=size.echoes_per_class)
    if rng.random() < 0.65:
        recordings[size.support_count :] = recording_count + rng.integers(3, size=size.query_count)
    recordings = np.unique(recordings, return_inverse=True)[1]
    task = Task(sensor_scene(rng, size.class_count, recordings, wideband=wideband), size)
    return task._replace(shape_corruption_rate=0.5) if task.echoes.domain == "range" else task


def simulate_analyzer_task(rng: np.random.Generator, size: TaskSize) -> Task:
    """Simulate a network analyzer that sweeps an octave or more."""
    return simulate_sensor_task(rng, size, wideband=True)


def simulate_sweep_task(rng: np.random.Generator, size: TaskSize) -> Task:
    """Simulate wideband sweeps of scattering-center models."""
    frequency = _sample_band(rng)
    sweeps = simulate_random_sweeps(rng, size.class_count, size.echoes_per_class, frequency)
    return _build_sweep_task(rng, size, sweeps, frequency)


def build_profile_generator(echoes: Echoes, stretch: float) -> TaskGenerator:
    """Sample classes of `echoes` with replacement, and warp each into a new class by about `stretch`."""
    class_rows, magnitude = _get_class_rows(echoes), compute_magnitudes(echoes)

    def sample_task(rng: np.random.Generator, size: TaskSize) -> Task:
        rows, size = _sample_rows(rng, class_rows, size, echoes.groups)
        warped = warp_profiles(magnitude[rows], rng, stretch * rng.uniform(0.1, 1.9))
        return _build_profile_task(
            rng, size, warped, None if echoes.azimuth is None else echoes.azimuth[rows]
        )

    return sample_task


def build_recorded_generator(echoes: Echoes) -> TaskGenerator:
    """Sample `echoes` without augmentation, which would corrupt phases, levels and channel ratios."""
    class_rows = _get_class_rows(echoes)

    def sample_task(rng: np.random.Generator, size: TaskSize) -> Task:
        size = size._replace(class_count=min(size.class_count, len(class_rows)))
        rows, size = _sample_rows(rng, class_rows, size, echoes.groups)
        sample = echoes[rows.ravel()]
        return Task(sample if rng.random() < 0.5 else sample.replace(azimuth=None), size)

    return sample_task


def build_sweep_generator(echoes: Echoes, stretch: float) -> TaskGenerator:
    """Sample classes of `echoes` at random sizes: scaling a target by s scales its frequency axis by 1/s."""
    class_rows, frequency = _get_class_rows(echoes), require_frequency(echoes, "The resonance domain")
    values = echoes.by_channel[:, 0]

    def sample_task(rng: np.random.Generator, size: TaskSize) -> Task:
        rows, size = _sample_rows(rng, class_rows, size, echoes.groups)
        scales = np.exp(-3 * stretch * rng.random(size.class_count)).clip(frequency[0] / np.median(frequency))
        band = frequency[frequency * scales.min() >= frequency[0] - 0.02 * np.ptp(frequency)]
        sweeps = _interpolate_classes(values[rows], frequency, band * scales[:, None])
        return _build_sweep_task(rng, size, sweeps, band)

    return sample_task


def build_body_generator(echoes: Echoes) -> TaskGenerator:
    """Sample the output of `simulate.bodies` at random sizes, bands and aspect spans."""
    frequency, polarization_count = require_frequency(echoes), len(np.unique(np.asarray(echoes.polarization)))
    bodies = echoes.values.reshape(len(_get_class_rows(echoes)), -1, polarization_count, len(frequency))

    def sample_task(rng: np.random.Generator, size: TaskSize) -> Task:
        angle_count = bodies.shape[1]
        size = size._replace(support_count=min(size.support_count, angle_count - size.query_count))
        span = angle_count if rng.random() < 0.75 else rng.integers(size.echoes_per_class, angle_count + 1)
        angles = rng.integers(angle_count - span + 1) + rng.random((size.class_count, span)).argsort()
        classes = rng.choice(len(bodies), (size.class_count, 1), replace=False)
        selected = bodies[classes, angles[:, : size.echoes_per_class]]
        band = _sample_band(rng)
        stop = frequency[-1] * (rng.uniform(0.6, 0.85) if rng.random() < 0.7 else rng.uniform(0.2, 1))
        stops = np.minimum(stop * np.exp(0.1 * rng.normal(size=(size.class_count, 1))), frequency[-1])
        sweeps = _interpolate_classes(selected[:, :, int(rng.random() < 0.2)], frequency, band * stops)
        return _build_sweep_task(rng, size, sweeps, band)

    return sample_task


def _build_profile_task(
    rng: np.random.Generator,
    size: TaskSize,
    magnitude: np.ndarray,
    azimuth: np.ndarray | None,
    **metadata: Any,
) -> Task:
    """Add near-duplicates, noise, range drift, compression and azimuth errors to (classes, echoes, cells)."""
    indices = np.arange(size.echoes_per_class)
    if rng.random() < 0.12:
        indices[: size.support_count] //= rng.integers(2, 11)
        magnitude = add_noise(magnitude[:, indices], rng.uniform(15, 45), rng)
    magnitude = degrade_profiles(magnitude, size.support_count, rng)
    if rng.random() < 0.1:
        magnitude = magnitude ** rng.choice([0.02, 0.25, 0.5, 2])
    if azimuth is not None and rng.random() < 0.45:
        error_degrees = rng.choice([0, 1, 3, 8, 100], p=(0.45, 0.2, 0.15, 0.08, 0.12))
        metadata["azimuth"] = (azimuth + error_degrees * rng.normal(size=azimuth.shape))[:, indices].ravel()
    return Task(Echoes(magnitude.reshape(-1, magnitude.shape[-1]), **metadata), size)


def _build_sweep_task(
    rng: np.random.Generator, size: TaskSize, sweeps: np.ndarray, frequency: np.ndarray
) -> Task:
    values = degrade_sweeps(sweeps, frequency, size.support_count, rng).reshape(-1, len(frequency))
    return Task(Echoes(values, frequency=frequency), size)


def _get_class_rows(echoes: Echoes) -> list[np.ndarray]:
    return EpisodeSampler(echoes, ways=2, shots=1, queries=1).rows


def _sample_rows(
    rng: np.random.Generator, class_rows: list[np.ndarray], size: TaskSize, groups: np.ndarray | None
) -> tuple[np.ndarray, TaskSize]:
    """Return row indices (class_count, echoes_per_class), with support and queries from different groups."""
    # Classes with adjacent names are often similar, and give hard negatives.
    adjacent = np.roll(np.arange(len(class_rows)), rng.integers(len(class_rows)))
    classes = np.resize(
        adjacent if rng.random() < 0.4 else rng.permutation(len(class_rows)), size.class_count
    )
    echo_count = min(size.echoes_per_class, *(len(class_rows[index]) for index in classes))
    support_count = max(1, size.support_count * echo_count // size.echoes_per_class)
    groups = np.zeros(sum(map(len, class_rows))) if groups is None else groups
    group_indices = np.unique(groups, return_inverse=True)[1]
    is_query_group = rng.permutation(group_indices.max() + 1) > group_indices.max() / 2
    sampled = []
    for rows in (rng.permutation(class_rows[index]) for index in classes):
        rows = rows[np.argsort(is_query_group[group_indices[rows]], kind="stable")]
        sampled.append(np.concatenate([rows[:support_count], rows[support_count - echo_count :]]))
    return np.array(sampled), TaskSize(size.class_count, support_count, echo_count - support_count)


def _sample_band(rng: np.random.Generator) -> np.ndarray:
    """Return evenly spaced frequencies, as fractions of the highest."""
    count = rng.choice([48, 64, 96, 128, 256], p=(0.1, 0.2, 0.35, 0.25, 0.1))
    return np.linspace(1 / count if rng.random() < 0.7 else rng.uniform(0.14, 0.71) ** 2, 1, count)


def _interpolate_classes(sweeps: np.ndarray, frequency: np.ndarray, grids: np.ndarray) -> np.ndarray:
    """Interpolate each class's sweeps to its row of `grids`."""
    return np.stack(
        [interpolate_sweeps(values, frequency, grid) for values, grid in zip(sweeps, grids, strict=True)]
    )
