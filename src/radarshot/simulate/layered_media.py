"""Reflection from a stack of flat dielectric layers."""

import numpy as np


def compute_reflection(permittivity: np.ndarray, thickness: np.ndarray, wavenumber: np.ndarray) -> np.ndarray:
    """Compute the complex reflection coefficient of a layer stack at normal incidence from air.

    Args:
        permittivity: Relative, shape (..., layers); loss is a negative imaginary part. The last layer is a
            half-space.
        thickness: Shape (..., layers − 1).
        wavenumber: 2π / wavelength in air, shape (frequencies,), in the inverse unit of `thickness`.

    Returns:
        Shape (..., frequencies), including all multiple reflections.
    """
    refractive_index = np.sqrt(permittivity + 0j)[..., None]
    previous_index = np.concatenate(
        [np.ones_like(refractive_index[..., :1, :]), refractive_index[..., :-1, :]], -2
    )
    fresnel = (previous_index - refractive_index) / (previous_index + refractive_index)
    total = fresnel[..., -1, :] * np.ones(len(wavenumber), wavenumber.dtype)
    for layer in reversed(range(thickness.shape[-1])):
        delayed = total * np.exp(
            -2j * wavenumber * refractive_index[..., layer, :] * thickness[..., layer, None]
        )
        total = (fresnel[..., layer, :] + delayed) / (1 + fresnel[..., layer, :] * delayed)
    return total
