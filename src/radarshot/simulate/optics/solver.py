"""Monostatic scattering from a metal body by physical optics, with shadows, bounces and a flat ground."""

from collections.abc import Sequence

import numpy as np

from radarshot.echoes import SPEED_OF_LIGHT
from radarshot.simulate.mesh import Mesh
from radarshot.simulate.optics.beams import trace_beams
from radarshot.simulate.optics.ray_paths import Scene
from radarshot.simulate.optics.spectrum import RangeGrid
from radarshot.simulate.optics.surface import build_surface
from radarshot.simulate.optics.visibility import project_facets

# Weights on the (receive, transmit) matrix. By reciprocity, HV and VH are both the mean of the two traced
# estimates.
POLARIZATION_WEIGHTS = {
    "HH": [[1.0, 0.0], [0.0, 0.0]],
    "HV": [[0.0, 0.5], [0.5, 0.0]],
    "VH": [[0.0, 0.5], [0.5, 0.0]],
    "VV": [[0.0, 0.0], [0.0, 1.0]],
}
# The beam resolution is at least that for a body of this diameter in wavelengths.
_MIN_SIZE_WAVELENGTHS = 200


def compute_backscatter(
    mesh: Mesh,
    frequency: np.ndarray,
    azimuth: np.ndarray,
    elevation: np.ndarray,
    polarizations: Sequence[str],
    bounces: int,
    ground: float | None,
    density: float,
) -> np.ndarray:
    """Return scattering amplitudes S in meters, shape (views, polarizations, frequencies).

    The arguments are those of `physical_optics`, already validated, with one azimuth and elevation per
    view.
    """
    # Center the body; over a ground plane, keep its height.
    center = (mesh.vertices.min(0) + mesh.extent / 2) * [1, 1, ground is None]
    surface = build_surface(mesh.moved(-center))
    radius = np.linalg.norm(mesh.vertices - center, axis=1).max()
    wavelength = SPEED_OF_LIGHT / frequency.max()
    beam_wavelength = min(wavelength, 2 * radius / _MIN_SIZE_WAVELENGTHS) / density
    margin = radius / 10 + wavelength
    channel_weights = np.array([POLARIZATION_WEIGHTS[name] for name in polarizations])
    grid = RangeGrid(frequency, -radius - margin, bounces * radius + margin, len(channel_weights))
    # By image theory, the mirrored body also shadows the mirrored radar.
    mirrored_facets = surface.facets if ground is None else _append_ground_image(surface.facets)

    sweeps = np.empty((len(azimuth), len(channel_weights), len(frequency)), complex)
    for view_index, (phi, tilt) in enumerate(zip(azimuth, elevation, strict=True)):
        direct = project_facets(surface.facets, phi, tilt)
        paths = [(direct, direct, channel_weights, bounces)]
        if ground is not None and bounces > 1:
            image, fresnel = project_facets(mirrored_facets, phi, -tilt), _compute_fresnel(ground, tilt)
            # The factor 2 adds the reciprocal of the ground-body-radar path.
            paths.append((image, direct, 2 * channel_weights * fresnel, bounces - 1))
            paths.append((image, image, channel_weights * np.outer(fresnel, fresnel), bounces - 2))
        for source, receiver, weights, body_bounces in paths:
            # Trace the first bounce separately, as its beams need no splitting at reflection boundaries.
            if body_bounces > 0:
                trace_beams(Scene(surface, source, receiver, weights, 0), beam_wavelength, grid.impulses)
            if body_bounces > 1:
                trace_beams(
                    Scene(surface, source, receiver, weights, body_bounces - 1),
                    beam_wavelength,
                    grid.impulses,
                )
        delay = -2 * (center @ direct.line_of_sight) / SPEED_OF_LIGHT
        sweeps[view_index] = grid.flush_sweeps() * np.exp(-2j * np.pi * frequency * delay)
    return sweeps


def _append_ground_image(facets: np.ndarray) -> np.ndarray:
    image = facets.reshape(-1, 3, 3)[:, ::-1] * [1, 1, -1]
    return np.vstack([facets, image.reshape(-1, 9)])


def _compute_fresnel(permittivity: float, elevation: float) -> np.ndarray:
    """Return the ground's Fresnel coefficients for H and V; they are −1 and +1 for a conductor."""
    if np.isinf(permittivity):
        return np.array([-1.0, 1.0])
    grazing = np.radians(elevation)
    above = np.sin(grazing) * np.array([1, permittivity])
    below = np.sqrt(permittivity - np.cos(grazing) ** 2)
    return (above - below) / (above + below)
