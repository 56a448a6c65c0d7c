"""Receiver noise at a stated signal-to-noise ratio."""

import numpy as np

from radarshot.echoes import Echoes


def add_noise(values: np.ndarray, snr: float | np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add white Gaussian noise at a given signal-to-noise ratio.

    Complex values get complex noise. Magnitudes get complex noise and are returned as magnitudes (Rician).
    Real values with a negative element are treated as signed samples, and get real noise.

    Args:
        values: Shape (..., samples). The signal power is the mean over the last axis, so it is per
            channel.
        snr: In dB; a scalar, or an array that broadcasts against (..., 1).
        rng: Source of the noise.

    Returns:
        Noisy values of the same shape.
    """
    magnitude = np.abs(values)
    peak = magnitude.max(-1, keepdims=True)
    peak = peak + (peak == 0)  # avoids 0 / 0 in an all-zero channel
    sigma = peak * np.sqrt(np.mean((magnitude / peak) ** 2, -1, keepdims=True) / 2) * 10 ** (-snr / 20)
    noise = rng.standard_normal((*values.shape, 2), dtype=np.float32).view(np.complex64)[..., 0]
    if not np.iscomplexobj(values) and values.size and values.min() < 0:
        return values + (np.sqrt(2) * sigma).astype(magnitude.dtype) * noise.real
    noisy = values + sigma.astype(magnitude.dtype) * noise
    return noisy if np.iscomplexobj(values) else np.abs(noisy)


def add_receiver_noise(echoes: Echoes, snr: float, rng: np.random.Generator) -> Echoes:
    """Return a copy of `echoes` with white noise `snr` dB below each echo's mean power over its window.

    The channels of an echo share a receiver, and so one noise level. Real signed samples get real noise;
    complex samples and magnitudes get complex noise. The DC offset of raw samples does not count as power.
    A clip has one noise level over its whole length, and its padding stays zero.
    """
    values = echoes.by_channel
    if echoes.is_clip:
        lengths = (
            np.full(len(values), values.shape[2]) if echoes.pulse_counts is None else echoes.pulse_counts
        )
        noisy = np.zeros(values.shape, np.result_type(values, np.float32))
        for row, length in enumerate(lengths):
            clip = values[row, :, :length].astype(noisy.dtype)
            static = echoes.with_values(clip.reshape(1, len(clip), -1))
            noisy[row, :, :length] = add_receiver_noise(static, snr, rng).values.reshape(clip.shape)
        return echoes.with_values(noisy)
    if not echoes.axis.properties.is_signed:
        values = add_noise(values.reshape(len(values), -1), snr, rng)
    else:
        power = values.var(-1, keepdims=True, dtype=np.result_type(values, float)).real.mean(1, keepdims=True)
        noise = rng.standard_normal(values.shape)
        if np.iscomplexobj(values):
            noise = (noise + 1j * rng.standard_normal(values.shape)) / np.sqrt(2)
        values = (values + np.sqrt(power) * 10 ** (-snr / 20) * noise).astype(values.dtype)
    return echoes.with_values(values.reshape(echoes.shape))
