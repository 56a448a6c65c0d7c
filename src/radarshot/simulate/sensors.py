"""Random classification tasks for short-range sensors, with several antennas, clutter and drift.

Ranges are in resolution cells, and frequencies in units of the bandwidth.
"""

from dataclasses import dataclass

import numpy as np

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.simulate.layered_media import compute_reflection
from radarshot.simulate.receivers import Sensor, sample_sensor
from radarshot.simulate.scattering_centers import loguniform

_SCATTERER_COUNT = 8


@dataclass(frozen=True)
class _Setup:
    """The sensor, targets and recording sessions of one task."""

    rng: np.random.Generator
    sensor: Sensor
    targets: int
    # Shape (views,): the recording index of each view.
    recording: np.ndarray
    # Shape (targets,): scale of each target's variation between captures; a hand's exceeds a bottle's.
    variability: np.ndarray

    @property
    def recording_count(self) -> int:
        return int(self.recording.max()) + 1

    def draw_jitter(self, size: float, *shape: int) -> np.ndarray:
        """Sample (targets, views, *shape): a per-recording placement error plus per-capture jitter."""
        rng, views = self.rng, len(self.recording)
        between_recordings = rng.normal(size=(self.targets, self.recording_count, *shape))[:, self.recording]
        within_recording = rng.normal(size=(self.targets, views, *shape))
        variability = self.variability.reshape(-1, 1, *[1] * len(shape))
        return (
            size
            * variability
            * (loguniform(rng, 0.1, 1) * between_recordings + loguniform(rng, 0.15, 1.2) * within_recording)
        )

    def draw_drift(self, size: float, *shape: int) -> np.ndarray:
        """Sample (views, *shape): a per-recording offset that is common to all targets."""
        return size * self.rng.normal(size=(self.recording_count, *shape))[self.recording]


def sensor_scene(
    rng: np.random.Generator, targets: int, recording: np.ndarray, *, wideband: bool = False
) -> Echoes:
    """Simulate related targets, measured by one random short-range sensor that drifts between recordings.

    Args:
        rng: Random generator. It also selects the sensor's domain, antenna count and sample count.
        targets: Number of targets.
        recording: The recording index of each view of a target, from 0.
        wideband: Use a network analyzer that sweeps at least one octave.

    Returns:
        `targets × len(recording)` labeled echoes, ordered by target, with the recording index in `groups`.

    Raises:
        InvalidParameterError: `targets` is below 1, or `recording` is not a sequence of non-negative
            integers.

    Example:
        >>> len(sensor_scene(np.random.default_rng(0), 3, np.array([0, 0, 1, 1])))
        12
    """
    recording = np.asarray(recording)
    is_valid = (
        recording.ndim == 1 and recording.dtype.kind in "iu" and recording.size and recording.min() >= 0
    )
    if targets < 1 or not is_valid:
        raise InvalidParameterError(
            t"{Option('targets')} must be at least 1, and {Option('recording')} a sequence of non-negative "
            t"integers; got {targets} and {recording}."
        )
    simulate_targets = (_simulate_materials, _simulate_objects, _simulate_outdoors)[
        rng.choice(3, p=(0.36, 0.36, 0.28))
    ]
    sensor = sample_sensor(rng, long_range=simulate_targets is _simulate_outdoors, wideband=wideband)
    variability = np.exp(rng.uniform(0, 1.2) * rng.normal(size=targets))
    setup = _Setup(rng, sensor, targets, recording, variability)
    field = simulate_targets(setup)
    field = field / np.sqrt(np.mean(np.abs(field) ** 2))
    field = _apply_drift(
        setup, field + _simulate_multipath(setup) + _simulate_coupling(setup) + _simulate_room_clutter(setup)
    )
    views = len(recording)
    echoes = sensor.record(field.reshape(targets * views, sensor.antennas, -1), rng)
    return echoes.replace(labels=np.arange(targets).repeat(views), groups=np.tile(recording, targets))


def _simulate_materials(setup: _Setup) -> np.ndarray:
    """Simulate slabs and liquids that differ in permittivity or thickness, optionally behind a wall."""
    rng, sensor, targets = setup.rng, setup.sensor, setup.targets
    diversity = loguniform(rng, 0.1, 1.2) * (rng.random(2) < 0.75)
    diversity[0] += 0.3 * (not diversity.any())
    epsilon = 1 + loguniform(rng, 1, 20) * np.exp(diversity[0] * rng.normal(size=targets))
    loss = loguniform(rng, 0.003, 0.8) * np.exp(diversity[0] * rng.normal(size=targets)) / sensor.carrier**0.5
    wall, backing = rng.choice([1, rng.uniform(2, 6)]), rng.choice([1, 1, 4, 1e4])
    permittivity = np.stack(np.broadcast_arrays(wall, epsilon * (1 - 1j * loss), backing), -1)
    depth = loguniform(rng, 0.01, 0.2) * sensor.max_range * np.exp(diversity[1] * rng.normal(size=targets))
    thickness = np.stack(np.broadcast_arrays(loguniform(rng, 0.01, 0.3), depth / np.sqrt(epsilon)), -1)
    specimen = np.exp(setup.draw_jitter(loguniform(rng, 1e-4, 0.03), 2))
    surface = compute_reflection(
        permittivity[:, None], thickness[:, None] * specimen, np.pi * sensor.frequency
    )
    tilt = rng.normal(size=(targets, 1)) * loguniform(rng, 0.003, 0.3) + setup.draw_jitter(
        loguniform(rng, 0.002, 0.1)
    )
    return (surface * _sample_standoff(setup))[:, :, None] * sensor.compute_steering(tilt[..., None])


def _simulate_objects(setup: _Setup) -> np.ndarray:
    """Simulate objects of a few point scatterers near the antennas, with small rotations."""
    rng, sensor, shape = setup.rng, setup.sensor, (setup.targets, 1, _SCATTERER_COUNT)
    diversity = loguniform(rng, 0.05, 1)

    def sample_correlated() -> np.ndarray:
        return (1 - diversity**2) ** 0.5 * rng.normal(size=_SCATTERER_COUNT) + diversity * rng.normal(
            size=shape
        )

    size = (
        loguniform(rng, 0.02, 0.25) * sensor.max_range * np.exp(0.5 * diversity * rng.normal(size=shape[:2]))
    )
    depth, cross_range = size[..., None] * np.abs(sample_correlated()), size[..., None] * sample_correlated()
    rotation = setup.draw_jitter(loguniform(rng, 0.01, 3) / (sensor.carrier * size.mean()))[..., None]
    strength = rng.uniform(0.5, 1.5) * sample_correlated() + rng.uniform(0, 1) * rng.normal(
        size=(*shape[:2], 1)
    )
    amplitudes = np.exp(strength + setup.draw_jitter(loguniform(rng, 0.01, 0.4), _SCATTERER_COUNT))
    bearing = 0.4 * sample_correlated() + setup.draw_jitter(loguniform(rng, 0.003, 0.2))[..., None]
    field = sensor.compute_field(
        depth * np.cos(rotation) + cross_range * np.sin(rotation), amplitudes, bearing
    )
    return field * _sample_standoff(setup)[:, :, None]


def _simulate_outdoors(setup: _Setup) -> np.ndarray:
    """Simulate targets that differ in RCS and depth, at varying ranges, in per-recording clutter."""
    rng, sensor, targets, views = (setup.rng, setup.sensor, setup.targets, len(setup.recording))
    diversity, shape = loguniform(rng, 0.3, 1.2), (targets, 1, _SCATTERER_COUNT)
    depth = loguniform(rng, 0.5, 5) * np.exp(diversity * rng.normal(size=(targets, 1, 1)))
    ranges = depth * (
        rng.normal(size=shape) + setup.draw_jitter(loguniform(rng, 0.02, 0.5), _SCATTERER_COUNT)
    )
    displacement = np.sin(setup.draw_jitter(loguniform(rng, 0.03, 3)))
    ranges += sensor.max_range * (0.5 + 0.35 * displacement[..., None])
    strength = rng.normal(size=shape) + diversity * rng.normal(size=(targets, 1, 1))
    amplitudes = np.exp(strength + setup.draw_jitter(loguniform(rng, 0.05, 0.6), _SCATTERER_COUNT))
    field = sensor.compute_field(
        ranges, amplitudes, 0.1 * rng.normal(size=shape) + setup.draw_jitter(0.3)[..., None]
    )

    # The sensor may be moved for each recording, or for each target within it.
    clutter_shape = (targets if rng.random() < 0.3 else 1, setup.recording_count, 40)
    scatterers = sensor.compute_field(
        sensor.max_range * rng.random(clutter_shape),
        np.exp(0.7 * rng.normal(size=clutter_shape)),
        rng.normal(size=clutter_shape),
    )
    persistence = rng.uniform(0, 1)
    clutter = persistence * scatterers[:1, :1] + (1 - persistence) * scatterers[:, setup.recording]
    fluctuation = 1 + loguniform(rng, 0.01, 0.3) * rng.normal(size=(targets, views, 1, 1))
    return field + clutter * fluctuation * loguniform(rng, 0.03, 1.5) * np.median(amplitudes)


def _sample_standoff(setup: _Setup) -> np.ndarray:
    """Return the round-trip response (targets, views, frequencies) of the distance to the target.

    The placement error ranges from 0.01 wavelengths, as in a fixture, to several, as by hand.
    """
    rng, sensor = setup.rng, setup.sensor
    placement_error = setup.draw_jitter(loguniform(rng, 0.002, 0.8) / sensor.carrier)
    target_offset = rng.normal(size=(setup.targets, 1)) * loguniform(rng, 0.01, 1) * (rng.random() < 0.4)
    distance = rng.uniform(0.05, 0.4) * sensor.max_range + target_offset + placement_error
    level = np.exp(setup.draw_jitter(loguniform(rng, 0.003, 0.2)))
    return level[..., None] * sensor.compute_point_response(distance)


def _simulate_multipath(setup: _Setup) -> np.ndarray:
    """Return the diffuse target-room multipath, shape (targets, views, antennas, frequencies).

    Its realization changes with every capture, but its power and decay length depend on the target.
    """
    rng, count, diversity = setup.rng, len(setup.sensor.frequency), setup.rng.uniform(0.1, 0.8)
    shape = (setup.targets, len(setup.recording), setup.sensor.antennas, count)

    def sample_per_target(median: float) -> np.ndarray:
        logarithm = diversity * rng.normal(size=(setup.targets, 1)) + setup.draw_jitter(0.1)
        return median * np.exp(logarithm)[..., None, None]

    decay = np.exp(-np.arange(count) / sample_per_target(setup.sensor.max_range * loguniform(rng, 0.2, 2)))
    bounces = rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]
    static_fraction = rng.uniform(0, 0.9)
    bounces = static_fraction * bounces[:, :1] + (1 - static_fraction) * bounces
    return np.fft.fft(bounces * decay, norm="ortho") * sample_per_target(loguniform(rng, 0.003, 0.6))


def _simulate_coupling(setup: _Setup) -> np.ndarray:
    """Return antenna leakage and housing reflections, shape (views, antennas, frequencies)."""
    rng, sensor = setup.rng, setup.sensor
    ranges = rng.exponential(0.03 * sensor.max_range + 0.3, 4)
    amplitudes = rng.exponential(size=4) * (1 + setup.draw_drift(loguniform(rng, 0.002, 0.1), 4))
    strength = loguniform(rng, 0.1, 4) * (rng.random() < 0.7)
    return strength * sensor.compute_field(ranges, amplitudes / 2, rng.normal(size=4))


def _simulate_room_clutter(setup: _Setup) -> np.ndarray:
    """Return weak clutter that changes between recordings, shape (targets, views, antennas, frequencies)."""
    rng, count = setup.rng, len(setup.sensor.frequency)
    shape = (setup.targets if rng.random() < 0.6 else 1, setup.recording_count, setup.sensor.antennas)
    returns = rng.standard_normal((*shape, count, 2), np.float32).view(np.complex64)[..., 0]
    returns *= np.exp(
        0.5 * rng.normal(size=(*shape[:2], 1, 1)) - np.arange(count) / count * rng.uniform(0, 12)
    )
    return np.fft.fft(returns, norm="ortho")[:, setup.recording] * loguniform(rng, 0.005, 0.6)


def _apply_drift(setup: _Setup, field: np.ndarray) -> np.ndarray:
    """Apply per-antenna gain and phase errors, with thermal drift between recordings."""
    rng, antennas = setup.rng, setup.sensor.antennas
    drift = loguniform(rng, 0.002, 0.25)
    gain = setup.draw_drift(drift, 1) + setup.draw_drift(drift * rng.uniform(0, 0.6), antennas)
    phase = setup.draw_drift(3 * drift * rng.random(), 1) + setup.draw_drift(drift, antennas)
    field = field * np.exp(gain + 0.3 * rng.normal(size=antennas) + 1j * phase)[..., None]
    if rng.random() < 0.1:  # an oscillator that is not coherent between captures
        field = field * np.exp(2j * np.pi * rng.random((*field.shape[:2], 1, 1)))
    return field
