"""Mie series of a perfectly conducting sphere: the reference for solvers and for calibration."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import spherical_jn, spherical_yn

from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.exceptions import InvalidParameterError, Option


def mie_backscatter(radius: float, frequency: ArrayLike) -> np.ndarray:
    """Compute the co-polarized monostatic scattering amplitude S of a perfectly conducting sphere.

    The time factor is e^(+jωt), the phase origin is the center, and RCS = 4π|S|². For ka ≫ 1, S tends to
    −(a/2) · e^(2jka).

    Args:
        radius: a, in meters.
        frequency: In Hz, of any shape.

    Returns:
        Complex amplitudes in meters, with the shape of `frequency`.

    Raises:
        InvalidParameterError: `radius` is not positive, or a frequency is negative or not finite.
    """
    hertz = np.asarray(frequency, dtype=float)
    if not 0 < radius < np.inf:
        raise InvalidParameterError(f"The sphere's radius must be a positive length in meters, not {radius}.")
    if not (np.isfinite(hertz) & (hertz >= 0)).all():
        raise InvalidParameterError(t"{Option('frequency')} must be in Hz, finite and not negative.")
    electrical_sizes = 2 * np.pi * radius * hertz / SPEED_OF_LIGHT
    return radius * np.array([_sum_mie_series(ka) for ka in electrical_sizes.flat], complex).reshape(
        hertz.shape
    )


def _sum_mie_series(ka: float) -> complex:
    if ka < 1e-6:
        return 1.5 * ka**2  # Rayleigh's limit; the Hankel functions would overflow.
    order = np.arange(int(ka + 6 * ka ** (1 / 3)) + 5)
    hankel = ka * (spherical_jn(order, ka) - 1j * spherical_yn(order, ka))
    n = order[1:]
    derivative = hankel[:-1] - n * hankel[1:] / ka
    return complex(np.sum((-1.0) ** (n + 1) * (n + 0.5) / (hankel[1:] * derivative)) / ka)
