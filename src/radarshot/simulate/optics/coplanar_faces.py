"""Separation of shells with overlapping coplanar faces, where neither face would shadow the other.

Translating whole shells keeps them closed, and needs no new triangles. `clipping` removes the overlaps
that remain, such as those within one shell.
"""

import numpy as np

from radarshot.simulate.intersections import find_contacts
from radarshot.simulate.mesh import Mesh, find_shells

# Fractions of the body's length. One step casts a shadow, but has a negligible effect on phase.
_TOLERANCE, _STEP = 1e-6, 1e-5
# A direction in none of the axis-aligned or diagonal planes that are common in CAD models.
_OFFSET_DIRECTION = np.array([0.67, 1.0, 1.41])


def offset_coplanar_shells(mesh: Mesh) -> Mesh:
    """Translate shells with overlapping faces by different multiples of `_STEP` (greedy coloring)."""
    shell, closed = find_shells(mesh)
    pairs = _find_coplanar_shells(mesh, shell, closed)
    steps = np.zeros(shell.max() + 1, int)
    for later in np.unique(pairs[:, 1]):
        used_steps = steps[pairs[pairs[:, 1] == later, 0]]
        steps[later] = np.setdiff1d(np.arange(len(used_steps) + 1), used_steps)[0]
    offsets = np.zeros_like(mesh.vertices)
    offsets[mesh.faces] = steps[shell, None, None] * _STEP * mesh.extent.max() * _OFFSET_DIRECTION
    return Mesh(mesh.vertices + offsets, mesh.faces)


def _find_coplanar_shells(mesh: Mesh, shell: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Return sorted pairs of shells with overlapping faces, except where two solids abut."""
    size, triangles = mesh.extent.max(), mesh.centred().triangles
    areas = np.linalg.norm(mesh.area_vectors, axis=1)
    normals = mesh.area_vectors / np.maximum(areas, 1e-300)[:, None]
    # Search only planes that contain faces of several shells.
    planes = np.c_[normals, (normals * triangles[:, 0]).sum(1) / size]
    planes *= np.sign(normals @ _OFFSET_DIRECTION)[:, None]
    keys = np.ravel_multi_index(np.rint(1000 * (planes.T + 1)).astype(int), [2001] * 4)
    _, first, plane = np.unique(keys, return_index=True, return_inverse=True)
    is_shared = np.bincount(plane, shell != shell[first[plane]]) > 0
    faces = np.flatnonzero(is_shared[plane] & (areas > (_TOLERANCE * size) ** 2))
    if not len(faces):
        return np.empty((0, 2), int)
    probes = 0.7 * triangles[faces] + 0.3 * triangles[faces].mean(1, keepdims=True)
    probe, hit = find_contacts(probes.reshape(-1, 3), triangles[faces], _TOLERANCE * size)
    probe_face, hit_face = faces[probe // 3], faces[hit]
    hidden = closed[probe_face] & closed[hit_face] & ((normals[probe_face] * normals[hit_face]).sum(1) < 0)
    is_overlap = (shell[probe_face] != shell[hit_face]) & (plane[probe_face] == plane[hit_face]) & ~hidden
    return np.unique(np.sort(np.c_[shell[probe_face], shell[hit_face]][is_overlap]), axis=0)
