"""Pretraining tasks for the motion encoder: simulated classes, as seen by one randomized sensor.

The sensor's resolution, clutter filter, noise, detection threshold and amplitude scale are drawn for each
task (domain randomization), so that the encoder transfers to radars that it has not seen.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from radarshot.dsp.images import compress_magnitudes, resize_image
from radarshot.features.motion_encoder import BIN_COUNT, FRAME_COUNT
from radarshot.simulate.kinematics import ParameterSampler
from radarshot.simulate.motion import MOTION_SCENES, MotionScene, compute_returns
from radarshot.simulate.scattering_centers import loguniform

_SCENE_PROBABILITIES = {
    "gaits": 0.16,
    "activities": 0.3,
    "gestures": 0.3,
    "rotors": 0.12,
    "wings": 0.07,
    "wheels": 0.05,
}
# The probability that a sensor with range resolution records magnitude profiles and not pulses.
_RANGE_TIME_PROBABILITY = 0.27
_HOP = 16


def simulate_motion_task(rng: np.random.Generator, class_count: int, clip_count: int) -> np.ndarray:
    """Return the encoder's inputs, of shape (class_count, clip_count, FRAME_COUNT, BIN_COUNT)."""
    name = str(rng.choice(list(_SCENE_PROBABILITIES), p=list(_SCENE_PROBABILITIES.values())))
    scene, sampler = (
        MOTION_SCENES[name],
        ParameterSampler(rng, class_count, clip_count, rng.uniform(0.6, 1.4)),
    )
    duration = scene.pulse_interval * scene.pulse_count * loguniform(rng, 0.55, 1.6)
    frame_count = 128 if name == "rotors" else int(rng.choice([32, 48, 64, 96, 128]))
    if scene.cell_count > 1 and rng.random() < _RANGE_TIME_PROBABILITY:
        power = _simulate_range_time(scene, sampler, duration, min(frame_count, 96))
    else:
        power = _simulate_doppler_time(scene, sampler, duration, frame_count)
    magnitude = _apply_receiver(sampler, power).reshape(-1, *power.shape[2:])
    images = resize_image(compress_magnitudes(magnitude), FRAME_COUNT, BIN_COUNT)
    return images.reshape(class_count, clip_count, FRAME_COUNT, BIN_COUNT).astype(np.float32, copy=False)


def _simulate_doppler_time(
    scene: MotionScene, sampler: ParameterSampler, duration: float, frame_count: int
) -> np.ndarray:
    """Return power spectrograms, at a wavelength for which a fast class fills 45-115% of the band."""
    rng = sampler.rng
    window_length = 32 if rng.random() < 0.6 else 64
    time = np.linspace(0, duration, (frame_count - 1) * _HOP + window_length, dtype=np.float32)
    trajectories = scene.model(sampler, time)
    tips = trajectories.ranges if trajectories.extents is None else trajectories.extents
    max_step = float(np.quantile(np.abs(tips[..., 1::_HOP] - tips[..., :-1:_HOP]).max((2, 3)), 0.7))
    wavenumber = np.pi * loguniform(rng, 0.45, 1.15) / max_step
    real, imag = compute_returns(sampler, trajectories, wavenumber, loguniform(rng, 0.01, 0.25))
    signal = real.sum(2) + 1j * imag.sum(2)
    if rng.random() < 0.25:  # I/Q imbalance, or a single real mixer
        signal += (loguniform(rng, 0.03, 1) if rng.random() < 0.6 else 1) * signal.conj()

    windows, clutter_mode = sliding_window_view(signal, window_length, -1)[:, :, ::_HOP], rng.random()
    if clutter_mode < 0.55:
        windows = windows - windows.mean(-1, keepdims=True)
    elif clutter_mode < 0.8:
        windows = windows + loguniform(rng, 0.2, 4) * np.exp(sampler.draw_jitter(0.5))
    taper = np.hanning(window_length + 2)[1:-1].astype(np.float32) ** loguniform(rng, 0.5, 1.5)
    spectra = fft.fft(windows * taper)
    power = fft.fftshift(spectra.real**2 + spectra.imag**2, -1)
    if clutter_mode < 0.2:  # a high-pass filter
        frequency = np.arange(window_length, dtype=np.float32) / window_length - 0.5
        power *= 1 - np.exp(-((frequency / loguniform(rng, 0.02, 0.07)) ** 4))

    if rng.random() < 0.2:
        power = resize_image(power, frame_count, BIN_COUNT // 2)
    power = resize_image(power, frame_count, BIN_COUNT)
    if rng.random() < 0.2:  # each spectrogram is cropped at its own Doppler offset
        shifts = np.rint(sampler.draw_jitter(loguniform(rng, 1, 3))).astype(int)
        power = np.take_along_axis(power, (np.arange(BIN_COUNT) + shifts) % BIN_COUNT, 3)
    return power


def _simulate_range_time(
    scene: MotionScene, sampler: ParameterSampler, duration: float, frame_count: int
) -> np.ndarray:
    """Return sequences of power profiles, with speckle, multipath, and clutter or a moving-target filter."""
    rng = sampler.rng
    ranges, amplitudes, _ = scene.model(sampler, np.linspace(0, duration, 2 * frame_count, dtype=np.float32))
    has_clutter_filter = rng.random() < 0.7
    if has_clutter_filter:
        gain = loguniform(rng, 15, 150) / np.median(np.ptp(ranges, axis=3).max(2))
        amplitudes = amplitudes * np.minimum(gain * np.abs(np.gradient(ranges, axis=3)), 1)
    span = np.quantile(np.ptp(ranges, axis=(2, 3)), 0.8) * loguniform(rng, 1.1, 3.5)
    positions = (
        ranges[..., ::2] / span + rng.uniform(0.35, 0.65) + sampler.draw_jitter(rng.uniform(0.02, 0.12))
    )
    part_power = (
        amplitudes[..., ::2] ** 2 * rng.standard_exponential(positions.shape, np.float32) ** rng.random()
    )

    # Accumulate in half cells, with one more at each end for parts outside the window.
    shape = (*ranges.shape[:2], frame_count, 2 * BIN_COUNT + 2)
    starts = np.arange(0, np.prod(shape), shape[3]).reshape(*shape[:2], 1, frame_count)
    indices = starts + np.clip(np.rint(2 * BIN_COUNT * positions).astype(int) + 1, 0, shape[3] - 1)
    density = np.bincount(indices.ravel(), part_power.ravel(), np.prod(shape)).reshape(shape)[..., 1:-1]
    delay = np.arange(BIN_COUNT) - np.arange(2 * BIN_COUNT)[:, None] / 2
    response = np.exp(-((delay / loguniform(rng, 0.6, 2.5)) ** 2)) + 1e-9
    if rng.random() < 0.7:
        multipath = (delay > 0) * np.exp(-np.abs(delay) / loguniform(rng, 2, 14))
        response += loguniform(rng, 0.01, 0.4) * multipath * rng.exponential(size=delay.shape)
    power = density.astype(np.float32) @ response.astype(np.float32)
    power *= np.exp(rng.uniform(0, 0.8) * rng.standard_normal(power.shape, np.float32))
    if not has_clutter_filter:
        log_clutter = (
            sampler.draw_jitter(0.6, BIN_COUNT).mT + 2 * rng.standard_normal(BIN_COUNT, np.float32) - 2
        )
        power += np.median(power.max((2, 3))) * loguniform(rng, 0.003, 0.3) * np.exp(log_clutter)
    return power


def _apply_receiver(sampler: ParameterSampler, power: np.ndarray) -> np.ndarray:
    """Return magnitudes with noise, an optional detection threshold and a nonlinear amplitude scale."""
    rng, peak = sampler.rng, power.max((2, 3), keepdims=True)
    power = power / (np.sqrt(peak * np.median(peak)) + 1e-20)
    noise_power = loguniform(rng, 2e-6, 3e-3) * np.exp(sampler.draw_jitter(0.6))
    power += noise_power * rng.standard_exponential(power.shape, np.float32) ** rng.uniform(0.3, 1)
    if rng.random() < 0.3:
        threshold = loguniform(rng, 3e-4, 2e-2) * np.exp(sampler.draw_jitter(0.5))
        threshold = np.maximum(threshold, 2.5 * np.quantile(power[0], 0.4))
        power *= power > np.minimum(threshold, 0.1 * power.max((2, 3), keepdims=True))
    return power ** loguniform(rng, 0.35, 0.6)
