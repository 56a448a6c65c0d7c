"""Coherent clips of simulated moving targets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from radarshot.echoes import SPEED_OF_LIGHT, Echoes
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.simulate import kinematics
from radarshot.simulate.kinematics import ParameterSampler, Trajectories
from radarshot.utils.limits import check_memory

# The amplitude of a blade's tip relative to its specular flash.
_TIP_AMPLITUDE = 0.05
_CLUTTER_AMPLITUDE = 3.0


class MotionScene(NamedTuple):
    """A kinematic model, and a radar whose unambiguous velocity suits it. Units are SI."""

    model: Callable[[ParameterSampler, np.ndarray], Trajectories]
    carrier_frequency: float
    pulse_interval: float
    pulse_count: int
    cell_count: int
    cell_size: float


MOTION_SCENES = {
    "gaits": MotionScene(kinematics.simulate_gait, 5.8e9, 2e-3, 2048, 8, 1.5),
    "activities": MotionScene(kinematics.simulate_activity, 10e9, 2e-3, 2048, 8, 0.4),
    "gestures": MotionScene(kinematics.simulate_hand, 60e9, 1e-3, 1536, 8, 0.06),
    "rotors": MotionScene(kinematics.simulate_rotor, 4e9, 0.25e-3, 1024, 1, 100.0),
    "wings": MotionScene(kinematics.simulate_wings, 10e9, 0.6e-3, 2048, 1, 100.0),
    "wheels": MotionScene(kinematics.simulate_vehicle, 2.4e9, 1e-3, 2048, 8, 5.0),
}


def moving_targets(
    scene: str = "gestures", count: int = 6, clips: int = 20, seed: int = 0, snr_db: float = 20.0
) -> Echoes:
    """Simulate labeled clips of coherent pulses, with static clutter and receiver noise.

    Args:
        scene: "gestures" (hands), "gaits", "activities" (whole bodies), "rotors", "wings" or "wheels"
            (vehicles). Rotors and wings are seen by a CW radar, which has one range cell.
        count: The number of classes. Each is a random draw of the scene's kinematic model.
        clips: The number of clips of each class, which differ in onset, tempo, extent and reflectivity.
        seed: Each seed gives other classes.
        snr_db: The ratio for a scatterer of unit amplitude, such as the body, in one pulse.

    Returns:
        Complex values of shape (count * clips, 1, pulses, range cells), labeled "gestures 1" and so on.

    Example:
        >>> moving_targets("rotors", count=3, clips=5).shape
        (15, 1, 1024, 1)
    """
    if scene not in MOTION_SCENES:
        raise InvalidParameterError(t"{Option('scene', scene)} is not one of {', '.join(MOTION_SCENES)}.")
    if min(count, clips) < 1:
        raise InvalidParameterError(
            t"{Option('count')} and {Option('clips')} must be at least 1, not {count} and {clips}."
        )
    model, carrier_frequency, pulse_interval, pulse_count, cell_count, cell_size = MOTION_SCENES[scene]
    byte_count = 8 * clips * pulse_count * cell_count * (count + 3 * kinematics.PART_COUNT)
    check_memory(byte_count, f"{count * clips:,} clips", "Simulate fewer classes or clips.")
    rng = np.random.default_rng(seed)
    time = pulse_interval * np.arange(pulse_count, dtype=np.float32)
    cell_ranges = cell_size * (np.arange(cell_count, dtype=np.float32) - (cell_count - 1) / 2)
    clutter = _CLUTTER_AMPLITUDE * _draw_complex_noise(rng, (cell_count,))
    values = np.empty((count, clips, pulse_count, cell_count), np.complex64)
    for class_values in values:
        sampler = ParameterSampler(rng, 1, clips, variability=0.7)
        trajectories = model(sampler, time)
        real, imag = compute_returns(sampler, trajectories, 4 * np.pi * carrier_frequency / SPEED_OF_LIGHT)
        range_response = np.exp(-(((trajectories.ranges[0, ..., None] - cell_ranges) / cell_size) ** 2))
        class_values[:] = np.einsum("cpt,cptr->ctr", (real + 1j * imag)[0], range_response) + clutter
        class_values += 10 ** (-snr_db / 20) * _draw_complex_noise(rng, class_values.shape)
    return Echoes(
        values.reshape(count * clips, 1, pulse_count, cell_count),
        np.repeat([f"{scene} {index + 1:0{len(str(count))}}" for index in range(count)], clips),
        cell_size=cell_size if cell_count > 1 else None,
        carrier_frequency=carrier_frequency,
        pulse_interval=pulse_interval,
        notes={"solver": "kinematic point scatterers"},
    )


def compute_returns(
    sampler: ParameterSampler,
    trajectories: Trajectories,
    wavenumber: float,
    tip_amplitude: float = _TIP_AMPLITUDE,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the real and imaginary parts of a · exp(−j k r) for each part, with k = 4π / wavelength.

    A rod of radial extent L integrates to a factor sinc(k L / 2), which flashes at broadside. Its two ends
    add `tip_amplitude` · cos(k L / 2). Each part has a random phase in each clip.
    """
    ranges, amplitudes, extents = trajectories
    if extents is not None:
        half_phase = wavenumber / 2 * extents
        amplitudes = amplitudes * 2 * (np.sinc(half_phase / np.pi) + tip_amplitude * np.cos(half_phase))
    phase = sampler.draw_phase(kinematics.PART_COUNT) - wavenumber * ranges
    return amplitudes * np.cos(phase), amplitudes * np.sin(phase)


def _draw_complex_noise(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return circular Gaussian noise of unit power."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * 0.5**0.5
