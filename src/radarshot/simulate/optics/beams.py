"""Shooting and bouncing beams, with adaptive subdivision.

Each illuminated facet launches a triangular beam, which is bisected until its corner rays follow the same
path. Geometrical optics propagates it between planes, and each footprint radiates by physical optics.
Beams tile the facets exactly, so flat surfaces are integrated exactly and most rays are spent on shadow
and reflection boundaries.
"""

from typing import NamedTuple

import numpy as np

from radarshot.simulate.optics.ray_paths import (
    NO_PATH,
    RayPath,
    Scene,
    accumulate_beam,
    is_visible_to_both,
    trace_ray,
)
from radarshot.simulate.optics.spectrum import Impulses
from radarshot.simulate.optics.vectors import (
    EPSILON,
    Triangle,
    Vector,
    add_scaled,
    compile_cached,
    compile_inline,
    compute_area_vector,
    dot,
    get_triangle,
    get_vector,
    interpolate,
    subtract,
)

# A beam's cross-sectional area and longest side, projected along the incident direction.
BeamSize = tuple[float, float]

# Corner rays start this fraction of the way to the centroid, so that they hit no adjacent facet.
_INSET = 1e-3
_UNKNOWN = -1


class BeamLimits(NamedTuple):
    """The largest beams that are not subdivided, in units of the wavelength."""

    at_edge: BeamSize  # if the corner rays follow different paths
    interior: BeamSize  # otherwise; an obstacle between the corner rays can be missed
    single_ray: BeamSize  # a smaller facet is traced with one ray, at its centroid


_FIRST_BOUNCE = BeamLimits(at_edge=(1 / 4, 6.0), interior=(8.0, 12.0), single_ray=(0.0, 0.0))
_LATER_BOUNCES = BeamLimits(at_edge=(1 / 4, 6.0), interior=(5.0, 12.0), single_ray=(1.0, 8.0))


@compile_cached
def trace_beams(scene: Scene, wavelength: float, impulses: Impulses) -> None:
    """Add the scene's backscatter to `impulses`. `wavelength` sets only the beam resolution."""
    surface, line_of_sight = scene.surface, scene.source.line_of_sight
    limits = _LATER_BOUNCES if scene.extra_bounces else _FIRST_BOUNCE
    lit_vertices = np.full(surface.faces.max() + 1, _UNKNOWN, np.int8)
    stack = [(get_triangle(surface.facets, 0), (NO_PATH, NO_PATH, NO_PATH))][
        :0
    ]  # an empty list whose type Numba can infer
    for facet in range(len(surface.facets)):
        normal = get_vector(surface.planes, facet, 0)
        if dot(normal, line_of_sight) <= EPSILON or (
            not scene.extra_bounces and dot(normal, scene.receiver.line_of_sight) <= EPSILON
        ):
            continue
        a, b, c = beam = get_triangle(surface.facets, facet)
        center = interpolate(interpolate(a, b, 1 / 2), c, 1 / 3)
        if not scene.extra_bounces and surface.on_solid[facet]:
            path_a = _trace_vertex(scene, surface.faces[facet, 0], a, lit_vertices)
            path_b = _trace_vertex(scene, surface.faces[facet, 1], b, lit_vertices)
            path_c = _trace_vertex(scene, surface.faces[facet, 2], c, lit_vertices)
        elif _is_within_limit(beam, line_of_sight, limits.single_ray, wavelength):
            path_a = path_b = path_c = trace_ray(scene, facet, center)
        else:
            path_a = trace_ray(scene, facet, interpolate(a, center, _INSET))
            path_b = trace_ray(scene, facet, interpolate(b, center, _INSET))
            path_c = trace_ray(scene, facet, interpolate(c, center, _INSET))

        stack.append((beam, (path_a, path_b, path_c)))
        while stack:
            beam, paths = stack.pop()
            is_uniform = paths[0] == paths[1] == paths[2]
            if _is_within_limit(
                beam, line_of_sight, limits.interior if is_uniform else limits.at_edge, wavelength
            ):
                # Weight each distinct path by its number of corners, which antialiases boundaries.
                for corner, path in enumerate(paths):
                    is_distinct = corner == 0 or (path != paths[0] and path != paths[corner - 1])
                    if is_distinct and path != NO_PATH:
                        corner_count = (path == paths[0]) + (path == paths[1]) + (path == paths[2])
                        accumulate_beam(scene, facet, beam, path, corner_count / 3, impulses)
                continue
            ab, bc, ca = _compute_squared_sides(beam, line_of_sight)
            i, j, k = (1, 2, 0) if bc > max(ab, ca) else (2, 0, 1) if ca > ab else (0, 1, 2)
            midpoint = interpolate(beam[i], beam[j], 1 / 2)
            midpoint_path = trace_ray(scene, facet, interpolate(midpoint, center, _INSET))
            stack.append(((beam[i], midpoint, beam[k]), (paths[i], midpoint_path, paths[k])))
            stack.append(((midpoint, beam[j], beam[k]), (midpoint_path, paths[j], paths[k])))


@compile_inline
def _trace_vertex(scene: Scene, vertex: int, point: Vector, lit_vertices: np.ndarray) -> RayPath:
    """Return the first-bounce path at a vertex of a solid. Its facets share one cached shadow ray."""
    if lit_vertices[vertex] == _UNKNOWN:
        clearance = 100 * scene.surface.lift
        point = add_scaled(
            add_scaled(point, scene.source.line_of_sight, clearance), scene.receiver.line_of_sight, clearance
        )
        lit_vertices[vertex] = is_visible_to_both(scene, point)
    return (1, -1, -1) if lit_vertices[vertex] else NO_PATH


@compile_inline
def _is_within_limit(beam: Triangle, line_of_sight: Vector, size: BeamSize, wavelength: float) -> bool:
    cross_section, longest_squared = (
        dot(compute_area_vector(beam), line_of_sight),
        max(_compute_squared_sides(beam, line_of_sight)),
    )
    return cross_section <= size[0] * wavelength**2 and longest_squared <= (size[1] * wavelength) ** 2


@compile_inline
def _compute_squared_sides(beam: Triangle, line_of_sight: Vector) -> Vector:
    ab, bc, ca = subtract(beam[1], beam[0]), subtract(beam[2], beam[1]), subtract(beam[0], beam[2])
    longitudinal = dot(ab, line_of_sight) ** 2, dot(bc, line_of_sight) ** 2, dot(ca, line_of_sight) ** 2
    return subtract((dot(ab, ab), dot(bc, bc), dot(ca, ca)), longitudinal)
