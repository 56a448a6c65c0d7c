"""Quadrature rules, and the closed-form static potential of a triangle for singular integrals."""

import functools

import numpy as np


@functools.cache
def get_gauss_rule(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return (points + 1) / 2, weights / 2


def build_triangle_rule(order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return barycentric points (order², 3) and weights that sum to 1, by the Duffy transformation."""
    x, w = get_gauss_rule(order)
    u, v = x.repeat(order), np.tile(x, order)
    return np.c_[u, (1 - u) * v, (1 - u) * (1 - v)], 2 * (1 - u) * np.outer(w, w).ravel()


def compute_triangle_potentials(triangles: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means of 1 / R and of r′ / R over triangles, in closed form (Wilton and others, 1984).

    Args:
        triangles: (n, corner, xyz).
        points: Observation points of each triangle, (n, p, xyz).

    Returns:
        Arrays of shape (n, p) and (n, p, xyz).
    """
    sides = np.roll(triangles, -1, axis=1) - triangles
    lengths = np.linalg.norm(sides, axis=2, keepdims=True)
    normal = np.cross(sides[:, :1], sides[:, 1:2])
    area = np.linalg.norm(normal, axis=2, keepdims=True) / 2
    normal /= 2 * area
    tangent = sides / lengths
    outward = np.cross(tangent, normal)

    def project_offset(direction: np.ndarray, origin: np.ndarray) -> np.ndarray:
        return (direction * origin).sum(2, keepdims=True) - direction @ points.swapaxes(1, 2)

    # Shape (n, side, p): coordinates of each side relative to each point's projection onto the plane.
    depth, offset, start = (
        project_offset(normal, triangles[:, :1]),
        project_offset(outward, triangles),
        project_offset(tangent, triangles),
    )
    end, height = start + lengths, np.abs(depth)
    to_line = offset**2 + height**2 + (1e-12 * lengths) ** 2
    to_start, to_end = np.sqrt(to_line + start**2), np.sqrt(to_line + end**2)
    both = to_start + to_end
    line = np.log((both + lengths) / np.maximum(both - lengths, 1e-15 * lengths))
    angle = np.arctan2(offset * end, to_line + height * to_end)
    angle -= np.arctan2(offset * start, to_line + height * to_start)
    scalar = (offset * line - height * angle).sum(1) / area[:, 0]
    in_plane = (to_line * line + end * to_end - start * to_start).swapaxes(1, 2) @ outward / (2 * area)
    return scalar, in_plane + (points + depth.swapaxes(1, 2) * normal) * scalar[..., None]
