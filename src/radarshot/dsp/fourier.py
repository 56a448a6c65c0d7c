"""The Fourier transform on real and imaginary parts, as ONNX has no complex numbers."""

from functools import lru_cache
from importlib import import_module

import numpy as np

from radarshot.arrays import NUMPY, Array, get_export_target, multiply_matrix, namespace

# DFT matrices up to these sizes are multiplied: all ONNX runtimes support that, and in NumPy it is faster.
_MAX_MATRIX_SIZE, _MAX_NUMPY_MATRIX_SIZE = 2**20, 2**14


def compute_dft(real: Array, imag: Array | None, size: int, *, inverse: bool = False) -> tuple[Array, Array]:
    """Return the real and imaginary parts of the unscaled DFT of the last axis, zero-padded to `size`."""
    xp, sample_count, target = namespace(real), real.shape[-1], get_export_target(real)
    if target == "c" or (target and sample_count * size > _MAX_MATRIX_SIZE):
        return real.compute_dft(imag, size, inverse)
    if sample_count * size <= (_MAX_NUMPY_MATRIX_SIZE if xp is NUMPY and not target else _MAX_MATRIX_SIZE):
        cosine, sine = _build_dft_matrix(sample_count, size, inverse)
        if imag is None:
            return multiply_matrix(real, cosine), multiply_matrix(real, sine)
        return (
            multiply_matrix(real, cosine) - multiply_matrix(imag, sine),
            multiply_matrix(real, sine) + multiply_matrix(imag, cosine),
        )
    # NumPy takes twice as long if it has to pad, and works in double precision unless it divides by the size.
    if xp is NUMPY:
        signal = complex(size) * real if imag is None else size * real + size * 1j * imag
        signal = xp.concat(
            [signal, np.zeros((*signal.shape[:-1], size - sample_count), signal.dtype)], axis=-1
        )
    else:
        pad = import_module("torch").nn.functional.pad  # the exporter cannot pad complex values
        imag = xp.zeros_like(real) if imag is None else imag
        signal = xp.complex(
            pad(size * real, (0, size - sample_count)), pad(size * imag, (0, size - sample_count))
        )
    spectrum = xp.fft.ifft(signal) if inverse else xp.fft.fft(signal, norm="forward")
    return xp.real(spectrum), xp.imag(spectrum)


@lru_cache(maxsize=4)
def _build_dft_matrix(sample_count: int, size: int, inverse: bool) -> tuple[np.ndarray, np.ndarray]:
    angle = (2 if inverse else -2) * np.pi * np.outer(np.arange(sample_count), np.arange(size)) / size
    return np.cos(angle), np.sin(angle)


def find_fast_length(min_length: int) -> int:
    """Return the smallest length of at least `min_length` with no prime factor above 11."""
    smooth = (2 * 3 * 5 * 7 * 11) ** (min_length.bit_length() + 1)
    return next(length for length in range(min_length, 2 * min_length + 1) if smooth % length == 0)
