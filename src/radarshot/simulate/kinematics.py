"""Kinematic models of moving targets: the radial trajectories of their scattering centers.

Each model takes a `ParameterSampler` and the sample times in seconds, from 0. A class is one draw of the
model's parameters, and a clip is that draw with jitter in onset, tempo, extent and reflectivity. The models
reproduce the structure of micro-Doppler signatures; they are not fitted to any measured target.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# Scattering centers of each target. The first is the body, and later ones lie further out on limbs.
PART_COUNT = 10
# The position of each part along its limb, shape (PART_COUNT, 1).
_LEVER_ARMS = np.linspace(0.08, 1, PART_COUNT, dtype=np.float32)[:, None]
_MAX_STROKES = 4


class Trajectories(NamedTuple):
    """Arrays that broadcast to (classes, clips, parts, times)."""

    ranges: np.ndarray
    """In meters, relative to the center of the scene."""
    amplitudes: np.ndarray
    extents: np.ndarray | None = None
    """The radial extent in meters of parts that are straight rods, such as blades."""


@dataclass(frozen=True)
class ParameterSampler:
    """Draws float32 parameters of shape (class_count, clip_count, size, 1).

    The `jitter` of a draw is its standard deviation within a class, before scaling by `variability`.
    """

    rng: np.random.Generator
    class_count: int
    clip_count: int
    variability: float = 1.0

    def draw_uniform(self, low: float, high: float, jitter: float = 0.0, size: int = 1) -> np.ndarray:
        values = self.rng.uniform(low, high, (self.class_count, 1, size, 1)).astype(np.float32)
        return values + self.draw_jitter(jitter, size)

    def draw_log_uniform(self, low: float, high: float, jitter: float = 0.0, size: int = 1) -> np.ndarray:
        return np.exp(self.draw_uniform(np.log(low), np.log(high), jitter, size))

    def draw_flag(self, probability: float, size: int = 1) -> np.ndarray:
        """Return 1 with `probability` and otherwise 0, for each class."""
        return (self.draw_uniform(0, 1, size=size) < probability).astype(np.float32)

    def draw_sign(self, negative_probability: float = 0.5, size: int = 1) -> np.ndarray:
        return 1 - 2 * self.draw_flag(negative_probability, size)

    def draw_jitter(self, deviation: float, size: int = 1) -> np.ndarray:
        shape = (self.class_count, self.clip_count, size, 1)
        return self.variability * deviation * self.rng.standard_normal(shape, np.float32)

    def draw_phase(self, size: int = 1) -> np.ndarray:
        """Return phases that are independent for each clip."""
        return 2 * np.pi * self.rng.random((self.class_count, self.clip_count, size, 1), np.float32)


def simulate_gait(sampler: ParameterSampler, time: np.ndarray) -> Trajectories:
    """Walking or running, on the spot, straight or with a turn: a bulk velocity plus swinging limbs."""
    warped = _warp_time(sampler, time)
    span = time[-1] * sampler.draw_log_uniform(0.6, 3, 0.15)
    cycles = _compute_cycles(sampler, warped, sampler.draw_log_uniform(0.5, 1.6, 0.05), span)
    travel = np.tanh(2 * warped / span) * span / 2
    travel = np.where(sampler.draw_flag(0.25), np.hypot(travel, 0.3) - span / 4, travel)
    travel *= sampler.draw_sign() * sampler.draw_flag(0.7)
    bounce = sampler.draw_uniform(0, 0.6, 0.05) * cycles[:, :, 2:3]
    swing = _mix_basis(sampler, cycles, _LEVER_ARMS * sampler.draw_uniform(0.6, 1.8, 0.15), 0.15)
    ranges = sampler.draw_log_uniform(0.4, 2.5, 0.15) * (travel + bounce + swing)
    ranges += sampler.draw_uniform(-0.2, 0.2, 0.05, PART_COUNT)
    return Trajectories(ranges, _draw_amplitudes(sampler, time, 0.08, 0.5))


def simulate_activity(sampler: ParameterSampler, time: np.ndarray) -> Trajectories:
    """Movements of the whole body at one position, such as sitting down, bending or waving."""
    distance, rate = sampler.draw_log_uniform(0.25, 1.2, 0.18), sampler.draw_log_uniform(0.5, 2.2, 0.1)
    return _simulate_articulated_body(sampler, time, distance, rate, size=0.2)


def simulate_hand(sampler: ParameterSampler, time: np.ndarray) -> Trajectories:
    """Hand gestures, such as pushes, taps and finger wiggles."""
    distance, rate = sampler.draw_log_uniform(0.02, 0.16, 0.2), sampler.draw_log_uniform(1.5, 6, 0.1)
    return _simulate_articulated_body(sampler, time, distance, rate, size=0.025)


def simulate_rotor(sampler: ParameterSampler, time: np.ndarray) -> Trajectories:
    """A hovering body of two parts with up to four rotors of two to four blades."""
    blade_count = np.floor(sampler.draw_uniform(2, 4.99))
    rotor_index, blade_index = np.divmod(np.arange(PART_COUNT - 2, dtype=np.float32)[:, None], blade_count)
    rotor_count = np.minimum(np.floor(sampler.draw_log_uniform(1, 4.99)), (PART_COUNT - 2) // blade_count)
    rate = sampler.draw_log_uniform(8, 60, 0.25) * (1 + rotor_index * sampler.draw_jitter(0.05))
    angle = 2 * np.pi * (rate * time + blade_index / blade_count) + sampler.draw_phase() * (1 + rotor_index)
    tips = sampler.draw_log_uniform(20, 60, 0.2) / (2 * np.pi * rate) * np.sin(angle)
    extents = np.concatenate([np.zeros_like(tips[:, :, :2]), tips], axis=2)
    blades = sampler.draw_log_uniform(0.15, 3, 0.3) * (rotor_index < rotor_count)
    amplitudes = np.concatenate([sampler.draw_log_uniform(0.2, 1, 0.3, 2), blades], axis=2)
    return Trajectories(sampler.draw_jitter(1.0) * time + extents / 2, amplitudes, extents)


def simulate_wings(sampler: ParameterSampler, time: np.ndarray) -> Trajectories:
    """Flapping flight, in which the wings' reflectivity follows their angle."""
    warped, rate = _warp_time(sampler, time), sampler.draw_log_uniform(3, 14, 0.1)
    cycles = _compute_cycles(sampler, warped, rate, time[-1] * sampler.draw_log_uniform(0.7, 5, 0.3))
    flapping = _mix_basis(sampler, cycles, _LEVER_ARMS * sampler.draw_log_uniform(2, 8, 0.2), 0.2)
    flight = sampler.draw_flag(0.5) * sampler.draw_uniform(-5, 5, 1.2) * warped
    glint = 1 + sampler.draw_uniform(0, 1, 0.1) * _LEVER_ARMS * 2 * np.pi * rate * cycles[:, :, :1]
    return Trajectories(flight + flapping, glint * _draw_amplitudes(sampler, time, 0.05, 0.6))


def simulate_vehicle(sampler: ParameterSampler, time: np.ndarray) -> Trajectories:
    """A rigid body under constant acceleration, with points on rolling wheels that follow cycloids."""
    warped = _warp_time(sampler, time)
    acceleration = sampler.draw_uniform(-0.4, 0.4, 0.1) / time[-1]
    travel = sampler.draw_log_uniform(2, 12, 0.15) * (warped + acceleration * warped**2)
    radius = sampler.draw_log_uniform(0.2, 0.7, 0.03)
    point_radii = (_LEVER_ARMS > 0.3) * sampler.draw_uniform(0.4, 1, 0.05, PART_COUNT) * radius
    rolling = point_radii * np.sin(travel / radius + sampler.draw_phase(PART_COUNT))
    layout = sampler.draw_log_uniform(0.5, 4) * sampler.draw_uniform(-1, 1, 0.1, PART_COUNT)
    ranges = sampler.draw_sign() * (travel + rolling) + layout
    return Trajectories(ranges, _draw_amplitudes(sampler, time, 0.02, 0.4))


def _simulate_articulated_body(
    sampler: ParameterSampler, time: np.ndarray, distance: np.ndarray, rate: np.ndarray, size: float
) -> Trajectories:
    """Strokes of about `distance` m, oscillation at `rate` Hz, or both, of a body `size` m in radius."""
    warped, duration = _warp_time(sampler, time), time[-1]
    span = duration * sampler.draw_log_uniform(0.25, 0.95, 0.08)
    strokes = distance * _compute_strokes(sampler, warped, span)
    displacement = strokes.sum(2, keepdims=True)
    rigidity = sampler.draw_uniform(0.1, 1, 0.08)
    ranges = displacement * (rigidity + (1 - rigidity) * sampler.draw_uniform(-0.1, 1.5, 0.15, PART_COUNT))
    ranges += _mix_basis(sampler, strokes, 0.6 * _LEVER_ARMS * (1.1 - rigidity), 0.4)

    oscillates = sampler.draw_flag(0.45)
    ranges *= 1 - 0.95 * oscillates * sampler.draw_flag(0.7)
    cycles = _compute_cycles(sampler, warped, rate, span * sampler.draw_uniform(1, 2.5, 0.1))
    common_mode = sampler.draw_uniform(-0.8, 0.8, 0.1) * cycles[:, :, :1]
    speed = oscillates * distance / duration * sampler.draw_log_uniform(2, 9, 0.2)
    ranges += speed * (_mix_basis(sampler, cycles, _LEVER_ARMS, 0.25) + common_mode)

    sway = np.sin(sampler.draw_uniform(5, 9, 3, 2) * time / duration + sampler.draw_phase(2))
    ranges += _mix_basis(sampler, sway, distance * np.abs(sampler.draw_jitter(0.03)), 1.0)
    ranges += size * sampler.draw_uniform(-1, 1, 0.3, PART_COUNT)

    in_beam = 1 - 0.97 * sampler.draw_flag(0.4) * _compute_smooth_step(8 * np.abs(warped) / span - 5)
    pose_gain = np.exp(sampler.draw_uniform(-1, 1, 0.3) * np.tanh(displacement / distance))
    return Trajectories(ranges, _draw_amplitudes(sampler, time, 0.1, 0.7) * (in_beam * pose_gain))


def _warp_time(sampler: ParameterSampler, time: np.ndarray) -> np.ndarray:
    """Return the time from the middle of the movement, with each clip's own onset and tempo."""
    duration = time[-1]
    shift = sampler.draw_jitter(0.1) - 0.5
    wobble = sampler.draw_jitter(0.025) * np.sin(7 * time / duration + sampler.draw_phase())
    return (time + duration * (shift + wobble)) * np.exp(sampler.draw_jitter(0.16))


def _compute_smooth_step(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(x)


def _compute_strokes(sampler: ParameterSampler, time: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Return the displacements, up to 1, of successive strokes that mostly alternate in direction."""
    order = np.arange(_MAX_STROKES, dtype=np.float32)[:, None]
    count = np.floor(sampler.draw_uniform(1, _MAX_STROKES + 0.99))
    centers = span * ((order + 0.5 + sampler.draw_uniform(-0.25, 0.25, 0.08, _MAX_STROKES)) / count - 0.5)
    widths = span / count * sampler.draw_log_uniform(0.12, 0.45, 0.15, _MAX_STROKES)
    signs = sampler.draw_sign() * np.cumprod(sampler.draw_sign(0.8, _MAX_STROKES), axis=2)
    lengths = sampler.draw_log_uniform(0.5, 1.0, 0.15, _MAX_STROKES) * (order < count)
    return signs * lengths * (_compute_smooth_step((time - centers) / widths) - 0.5)


def _compute_cycles(
    sampler: ParameterSampler, time: np.ndarray, rate: np.ndarray, span: np.ndarray
) -> np.ndarray:
    """Return four displacements at `rate` and 2 · `rate` Hz for `span` s. The first peaks at 1 m/s."""
    has_free_phase = rate * span > 2.5
    phase = 2 * np.pi * rate * time + sampler.draw_uniform(0, 6.3) + sampler.draw_phase() * has_free_phase
    envelope = _compute_smooth_step(4 - 8 * np.abs(time) / span) / (2 * np.pi * rate)
    sine, cosine = np.sin(phase), np.cos(phase)
    return envelope * np.concatenate([sine, 0.4 * cosine, 0.4 * sine * cosine, 0.3 * sine**2], axis=2)


def _mix_basis(sampler: ParameterSampler, basis: np.ndarray, scale: np.ndarray, jitter: float) -> np.ndarray:
    """Return, for each part, a random linear combination of the functions on axis 2 of `basis`."""
    gains = sampler.draw_uniform(-1, 1, jitter, PART_COUNT * basis.shape[2])
    return (scale * gains.reshape(*basis.shape[:2], PART_COUNT, -1)) @ basis


def _draw_amplitudes(sampler: ParameterSampler, time: np.ndarray, low: float, high: float) -> np.ndarray:
    """Return slowly fading amplitudes that fall from 1 at the body to `low`..`high` at the last part."""
    exponents = np.linspace(0, 1, PART_COUNT, dtype=np.float32)[:, None]
    taper = sampler.draw_log_uniform(low, high, 0.2) ** exponents
    phase = sampler.draw_uniform(2, 14, 3, PART_COUNT) * time / time[-1] + sampler.draw_phase(PART_COUNT)
    return taper * sampler.draw_log_uniform(0.6, 1.4, 0.35, PART_COUNT) * (1 + 0.5 * np.sin(phase))
