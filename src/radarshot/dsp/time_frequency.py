"""The Choi-Williams distribution."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from radarshot.exceptions import InvalidParameterError
from radarshot.utils.limits import check_memory


def choi_williams(signals: ArrayLike, sigma: float = 1.0) -> np.ndarray:
    """Compute the Choi-Williams time-frequency distribution, by FFT in the ambiguity domain.

    Args:
        signals: Analytic signals, shape (..., N).
        sigma: σ of the kernel exp(−θ²τ²/σ). Smaller values suppress more cross terms and lower the
            resolution.

    Returns:
        Float32, shape (..., N frequencies, N times). Row k is k / 2N cycles per sample. The mean over the
            rows is the instantaneous power.

    Raises:
        InvalidParameterError: N is less than 2, or `sigma` is not positive.

    Example:
        >>> tone = np.exp(2j * np.pi * 0.25 * np.arange(64))
        >>> int(choi_williams(tone)[:, 32].argmax())
        32
    """
    from scipy import fft

    x = np.asarray(signals, np.complex64)
    if x.ndim == 0 or x.shape[-1] < 2 or not sigma > 0:
        raise InvalidParameterError(
            "The distribution needs signals of at least 2 samples and a positive sigma; got shape "
            f"{x.shape} and sigma={sigma}."
        )
    sample_count = x.shape[-1]
    lag_count, rows = (sample_count + 1) // 2, x.reshape(-1, sample_count)
    check_memory(
        4 * sample_count**2 * (len(rows) + 16), "These distributions", "Give fewer or shorter signals."
    )
    kernel, images = (
        _build_kernel(sample_count, sigma),
        np.empty((len(rows), sample_count, sample_count), np.float32),
    )
    # Row m of `shifted` is the signal advanced by m − lag_count.
    shifted = sliding_window_view(np.pad(rows, ((0, 0), (lag_count, lag_count))), sample_count, axis=1)
    conjugated = sliding_window_view(
        np.pad(rows.conj(), ((0, 0), (lag_count, lag_count))), sample_count, axis=1
    )
    batch_size = max(1, 2**16 // sample_count**2)

    def compute_batch(first: int) -> None:
        batch = slice(first, first + batch_size)
        # Zero-pad to twice the length, so that the convolution in time is not circular.
        products = np.zeros((len(images[batch]), lag_count, 2 * sample_count), np.complex64)
        np.multiply(
            conjugated[batch, lag_count : 2 * lag_count],
            shifted[batch, lag_count:0:-1],
            out=products[..., :sample_count],
        )
        ambiguity = fft.fft(products, overwrite_x=True)
        ambiguity.view(np.float32)[...] *= kernel
        smoothed = fft.ifft(ambiguity, overwrite_x=True, norm="forward")[..., :sample_count]
        images[batch] = fft.irfft(smoothed, sample_count, axis=1, norm="forward")

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compute_batch, range(0, len(rows), batch_size)))
    return images.reshape(*x.shape, sample_count)


@lru_cache(maxsize=2)
def _build_kernel(sample_count: int, sigma: float) -> np.ndarray:
    """Return the spectra of each lag's Gaussian time window, repeated for real and imaginary parts."""
    tau, offset = (
        2 * np.arange(1, (sample_count + 1) // 2)[:, None],
        np.fft.fftfreq(2 * sample_count, 1 / (2 * sample_count)),
    )
    gaussians = np.sqrt(sigma / (4 * np.pi * tau**2)) * np.exp(-sigma * offset**2 / (4 * tau**2))
    spectra = np.fft.fft(np.vstack([offset == 0, gaussians])).real / (2 * sample_count)
    return np.where(np.abs(spectra) < 1e-14, 0, spectra).astype(np.float32).repeat(2, 1)
