"""Geometrical-optics ray paths, and the physical-optics return of a beam along one."""

from typing import NamedTuple

import numpy as np

from radarshot.simulate.optics.bvh import find_first_hit
from radarshot.simulate.optics.spectrum import Impulses, accumulate_triangle
from radarshot.simulate.optics.surface import Surface
from radarshot.simulate.optics.vectors import (
    EPSILON,
    Triangle,
    Vector,
    add_scaled,
    compile_inline,
    compute_area_vector,
    cross,
    dot,
    get_vector,
    negate,
    project_corners,
    reflect,
    subtract,
)
from radarshot.simulate.optics.visibility import VisibilityGrid, is_visible

# A bit mask of the bounces visible to the receiver, and the plane indices of bounces 2 and 3.
RayPath = tuple[int, int, int]
NO_PATH = (0, -1, -1)

# After the first bounce, a footprint's weight falls from 1 to 0 as its specular direction goes from 40° to
# 60° off the receiver. Physical optics is inaccurate in such far sidelobes, and they would dominate the
# run time.
_COS_FADE_START, _COS_FADE_END = np.cos(np.radians([40, 60]))


class Scene(NamedTuple):
    """A surface, with the directions of the source and the receiver."""

    surface: Surface
    source: VisibilityGrid
    receiver: VisibilityGrid
    channel_weights: np.ndarray  # (channels, receive H/V, transmit H/V) weights
    extra_bounces: int  # 0: only the first bounce. Otherwise, this many later bounces, without the first


@compile_inline
def trace_ray(scene: Scene, facet: int, point: Vector) -> RayPath:
    """Return the path of the incident ray that hits `facet` at `point`."""
    surface, receiver = scene.surface, scene.receiver
    normal = get_vector(surface.planes, facet, 0)
    point = add_scaled(point, normal, surface.lift)
    if scene.extra_bounces == 0:
        return (1, -1, -1) if is_visible_to_both(scene, point) else NO_PATH
    if not is_visible(scene.source, point):
        return NO_PATH

    direction = reflect(negate(scene.source.line_of_sight), normal)
    path, previous_plane = NO_PATH, -1
    for bounce in range(1, scene.extra_bounces + 1):
        facet, distance = find_first_hit(surface.tree, surface.facets, point, direction)
        if facet < 0:
            break
        normal, plane = get_vector(surface.planes, facet, 0), surface.coplanar[facet]
        point = add_scaled(add_scaled(point, direction, distance), normal, surface.lift)
        direction = reflect(direction, normal)
        if (
            dot(normal, receiver.line_of_sight) > EPSILON
            and _compute_specular_weight(direction, receiver) > 0
            and is_visible(receiver, point)
        ):
            path = (0b010, plane, -1) if bounce == 1 else (path[0] | 0b100, previous_plane, plane)
        previous_plane = plane
    return path


@compile_inline
def is_visible_to_both(scene: Scene, point: Vector) -> bool:
    monostatic = scene.source.line_of_sight == scene.receiver.line_of_sight
    return is_visible(scene.source, point) and (monostatic or is_visible(scene.receiver, point))


@compile_inline
def accumulate_beam(
    scene: Scene, facet: int, beam: Triangle, path: RayPath, weight: float, impulses: Impulses
) -> None:
    """Propagate `weight` × a beam along `path`, and add each visible footprint to `impulses`."""
    source, receiver, planes = scene.source, scene.receiver, scene.surface.planes
    direction, h, v = negate(source.line_of_sight), source.h, source.v
    flux = weight * dot(compute_area_vector(beam), source.line_of_sight)
    path_lengths = project_corners(beam, direction)
    for bounce, plane in enumerate((facet, path[1], path[2])):
        if path[0] >> bounce == 0:
            return
        normal, offset = get_vector(planes, plane, 0), planes[plane, 3]
        cos_incidence = -dot(normal, direction)
        if cos_incidence < EPSILON:
            return
        if bounce:
            plane_distances = subtract(project_corners(beam, normal), (offset, offset, offset))
            path_lengths = add_scaled(path_lengths, plane_distances, 1 / cos_incidence)
            beam = (
                add_scaled(beam[0], direction, plane_distances[0] / cos_incidence),
                add_scaled(beam[1], direction, plane_distances[1] / cos_incidence),
                add_scaled(beam[2], direction, plane_distances[2] / cos_incidence),
            )
        reflected = reflect(direction, normal)
        if path[0] >> bounce & 1:
            area = flux / cos_incidence * (_compute_specular_weight(reflected, receiver) if bounce else 1.0)
            round_trips = subtract(path_lengths, project_corners(beam, receiver.line_of_sight))
            # Surface currents n × H induced by H and V incidence.
            current_h, current_v = cross(normal, cross(direction, h)), cross(normal, cross(direction, v))
            for channel in range(len(scene.channel_weights)):
                current = (
                    scene.channel_weights[channel, 0, 0] * dot(receiver.h, current_h)
                    + scene.channel_weights[channel, 0, 1] * dot(receiver.h, current_v)
                    + scene.channel_weights[channel, 1, 0] * dot(receiver.v, current_h)
                    + scene.channel_weights[channel, 1, 1] * dot(receiver.v, current_v)
                )
                accumulate_triangle(impulses, channel, round_trips, area * current)
        # A perfect conductor reverses the tangential electric field.
        direction, h, v = reflected, negate(reflect(h, normal)), negate(reflect(v, normal))


@compile_inline
def _compute_specular_weight(direction: Vector, receiver: VisibilityGrid) -> float:
    return min(
        (dot(direction, receiver.line_of_sight) - _COS_FADE_END) / (_COS_FADE_START - _COS_FADE_END), 1.0
    )
