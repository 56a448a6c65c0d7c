"""Random targets as sets of directional point scatterers: far cheaper and more varied than meshes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

Family = Literal["airframe", "vehicle", "cluster"]

_CENTER_COUNT = 96

# Each family is four boxes on a target of unit length. A box is: center (x, y, z), side lengths, sweep
# (−dx / d|y|), and its fraction of the scatterers.
_BOXES = {
    "airframe": [
        ((0.0, 0.0, 0.0), (1.0, 0.1, 0.1), 0.0, 0.35),
        ((0.05, 0.0, 0.0), (0.2, 0.8, 0.02), 0.5, 0.3),
        ((-0.4, 0.0, 0.08), (0.1, 0.3, 0.15), 0.5, 0.15),
        ((0.08, 0.0, -0.04), (0.2, 0.35, 0.05), 0.0, 0.2),
    ],
    "vehicle": [
        ((0.0, 0.0, 0.13), (1.0, 0.45, 0.2), 0.0, 0.45),
        ((0.0, 0.0, 0.0), (0.9, 0.47, 0.02), 0.0, 0.2),
        ((0.0, 0.0, 0.3), (0.35, 0.3, 0.12), 0.0, 0.25),
        ((0.15, 0.0, 0.25), (0.4, 0.15, 0.08), 0.0, 0.1),
    ],
    "cluster": [((0.0, 0.0, 0.0), (0.6, 0.4, 0.2), 0.0, 0.25)] * 4,
}
# Between-target spread of each box's center along x.
_X_SPREAD = {
    "airframe": (0, 0.1, 0.03, 0.15),
    "vehicle": (0, 0.02, 0.18, 0.25),
    "cluster": (0.2, 0.2, 0.2, 0.2),
}


@dataclass(frozen=True)
class ScatteringCenters:
    """Point scatterers. Every array is (targets, centers); lengths are in typical target lengths."""

    # Omnidirectional amplitude, as a fraction of the main lobe's peak.
    backlobe: float
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    amplitude: np.ndarray
    # Azimuth of the main lobe, in radians.
    boresight: np.ndarray
    # Concentration of the von Mises lobe about `boresight`.
    directivity: np.ndarray
    # Angular frequency of the amplitude modulation, per radian of azimuth.
    ripple: np.ndarray

    def project(self, azimuth: np.ndarray, elevation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ranges and amplitudes (targets, views, centers) at angles in radians, (targets, views)."""
        azimuth, elevation = (angle[..., None].astype(np.float32) for angle in (azimuth, elevation))
        ground = self.x[:, None] * np.cos(azimuth) + self.y[:, None] * np.sin(azimuth)
        ranges = -ground * np.cos(elevation) - self.z[:, None] * np.sin(elevation)
        off_axis = azimuth - self.boresight[:, None]
        lobe = np.exp(np.maximum(self.directivity[:, None] * (np.cos(off_axis) - 1), -20)) + self.backlobe
        modulation = 1 + 0.4 * np.sin(self.ripple[:, None] * (off_axis + 10))
        return ranges, self.amplitude[:, None] * lobe * modulation


def loguniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw from the log-uniform distribution on [low, high]."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_centers(
    rng: np.random.Generator, target_count: int, family: Family, *, diffuse: bool = False
) -> ScatteringCenters:
    """Sample related targets, whose similarity is itself random.

    If `diffuse`, many scatterers have similar amplitudes, as on a rough body; otherwise a few dominate.
    """
    diversity = loguniform(rng, 0.25, 1.6)
    is_inherited = rng.random((target_count, _CENTER_COUNT)) < rng.uniform(-0.5, 0.6)

    def inherit(values: np.ndarray) -> np.ndarray:
        """Row 0 is a common prototype, from which each target copies some scatterers."""
        return np.where(is_inherited[(...,) + (None,) * (values.ndim - 2)], values[:1], values[1:])

    shape = (target_count + 1, _CENTER_COUNT)
    box_centers, sides, sweeps, weights = map(np.array, zip(*_BOXES[family], strict=True))
    box = rng.choice(len(weights), _CENTER_COUNT, p=weights)
    inside = inherit(rng.uniform(-0.5, 0.5, (*shape, 3)))
    face = inherit(rng.choice(3, shape, p=(0.25, 0.4, 0.35)))  # an end, a side, or the top or bottom
    on_face = face[..., None] == np.arange(3)
    local = np.where(on_face, np.sign(inside) / 2, inside)
    normal = np.arctan2(on_face[..., 1] * local[..., 1], on_face[..., 0] * local[..., 0])

    def sample_deviation(size: int) -> np.ndarray:
        """Return the deviation of each scatterer's box from the family's, (targets, centers, size)."""
        return (0.6 * rng.normal(size=(1, 4, size)) + diversity * rng.normal(size=(target_count, 4, size)))[
            :, box
        ]

    scale_spread = np.where(np.array(_X_SPREAD[family])[box, None] > 0.025, 0.35, 0.06)
    position = box_centers[box] + local * sides[box] * np.exp(scale_spread * sample_deviation(3))
    position[..., 0] += np.array(_X_SPREAD[family])[box] * np.tanh(sample_deviation(1)[..., 0]) * 1.4
    position[..., 0] -= sweeps[box] * np.exp(0.5 * sample_deviation(1)[..., 0]) * np.abs(position[..., 1])
    size = (
        0.11
        * diversity
        * (rng.normal(size=(target_count, 1, 1)) + 0.6 * rng.normal(size=(target_count, 1, 3)))
    )
    position *= np.exp(size + 0.15 * rng.normal(size=3) * (0, 1, 1))

    is_specular = (face < 2) & (inherit(rng.random(shape)) < rng.uniform(0, 0.4))
    boresight = (
        normal
        + inherit(rng.normal(size=shape)) * np.where(face == 2, 3, rng.uniform(0.2, 1.2)) * ~is_specular
    )
    median_directivity = loguniform(rng, 0.4, 2.5) if diffuse else loguniform(rng, 0.7, 12)
    spread = 0.8 if diffuse else 1.4
    directivity = median_directivity * np.exp(
        spread * inherit(rng.normal(size=shape)) + is_specular * rng.uniform(0, 4)
    )
    strength = rng.uniform(0.2, 0.7) if diffuse else rng.uniform(0.5, 1.5)
    amplitude = np.exp(strength * inherit(rng.normal(size=shape)) + 0.3 * sample_deviation(1)[..., 0])
    amplitude *= (1 + directivity) ** 0.25 * np.exp(size[..., 0])
    if not diffuse:
        amplitude *= (inherit(rng.random(shape)) < loguniform(rng, 0.12, 1.3)) + 0.01
    ripple = loguniform(rng, 3, 30) * np.exp(0.7 * inherit(rng.normal(size=shape)))

    x, y, z = np.moveaxis(position, -1, 0)
    columns = np.stack([x, y, z, amplitude, boresight, directivity, ripple]).astype(np.float32)
    if family != "cluster":
        # Most centers come in left and right pairs, which differ in the sign of y and of facing.
        mirrored = rng.random((target_count, _CENTER_COUNT // 2)) < rng.uniform(0.5, 1)
        mirror = np.array([1, -1, 1, 1, -1, 1, 1], np.float32)[:, None, None]
        columns[..., 1::2] = np.where(mirrored, mirror * columns[..., ::2], columns[..., 1::2])
    return ScatteringCenters(loguniform(rng, 0.05, 0.4) if diffuse else loguniform(rng, 0.005, 0.2), *columns)
