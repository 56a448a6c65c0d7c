"""Ray-triangle intersection with a bounding volume hierarchy (BVH)."""

from typing import NamedTuple

import numpy as np

from radarshot.simulate.optics.vectors import (
    EPSILON,
    Vector,
    compile_cached,
    compile_inline,
    cross,
    dot,
    get_triangle,
    get_vector,
    subtract,
)

Box = tuple[Vector, Vector]

_EMPTY_BOX = ((np.inf, np.inf, np.inf), (-np.inf, -np.inf, -np.inf))
_MAX_LEAF_SIZE = 4


class Bvh(NamedTuple):
    """Axis-aligned boxes in depth-first order with skip links, for stackless traversal."""

    boxes: np.ndarray  # (nodes, 6): minimum and maximum corner
    links: np.ndarray  # (nodes, 3): next node after this subtree, and a leaf's range in `order`
    order: np.ndarray


def build_bvh(facets: np.ndarray) -> Bvh:
    """Build the BVH of (facets, 9) corner coordinates with the surface area heuristic (SAH)."""
    corners = facets.reshape(-1, 3, 3)
    bounds = np.hstack([corners.min(1), corners.max(1)])
    orders = np.ascontiguousarray(np.argsort(bounds[:, :3] + bounds[:, 3:], axis=0).T)
    boxes, links = np.empty((2 * len(facets), 6)), np.empty((2 * len(facets), 3), np.int32)
    node_count = _fill_nodes(bounds, orders, boxes, links)
    # A subtree ends at the first node that starts where it stops.
    boxes, links = boxes[:node_count], links[:node_count]
    links[:, 0] = np.searchsorted(links[:, 1], links[:, 2])
    is_internal = links[:, 2] - links[:, 1] > _MAX_LEAF_SIZE
    links[is_internal, 2] = links[is_internal, 1]
    return Bvh(boxes + np.repeat([-EPSILON, EPSILON], 3), links, orders[0])


@compile_inline
def find_first_hit(bvh: Bvh, facets: np.ndarray, origin: Vector, direction: Vector) -> tuple[int, float]:
    """Return the nearest front-facing facet on the ray and its distance, or (−1, inf)."""
    ix, iy, iz = 1 / (direction[0] or 1e-30), 1 / (direction[1] or 1e-30), 1 / (direction[2] or 1e-30)
    hit_facet, nearest, node = -1, np.inf, 0
    while node < len(bvh.boxes):
        low, high = (
            subtract(get_vector(bvh.boxes, node, 0), origin),
            subtract(get_vector(bvh.boxes, node, 3), origin),
        )
        x0, y0, z0 = low[0] * ix, low[1] * iy, low[2] * iz
        x1, y1, z1 = high[0] * ix, high[1] * iy, high[2] * iz
        t_enter = max(min(x0, x1), min(y0, y1), min(z0, z1), 0.0)
        t_exit = min(max(x0, x1), max(y0, y1), max(z0, z1), nearest)
        if t_enter > t_exit:
            node = bvh.links[node, 0]
            continue
        for entry in range(bvh.links[node, 1], bvh.links[node, 2]):
            distance = _intersect_triangle(facets, bvh.order[entry], origin, direction)
            if distance < nearest:
                hit_facet, nearest = bvh.order[entry], distance
        node += 1
    return hit_facet, nearest


@compile_inline
def _intersect_triangle(facets: np.ndarray, facet: int, origin: Vector, direction: Vector) -> float:
    """Möller-Trumbore intersection with back-face culling. Return the distance, or inf."""
    a, b, c = get_triangle(facets, facet)
    first, second, offset = subtract(b, a), subtract(c, a), subtract(origin, a)
    p, q = cross(direction, second), cross(offset, first)
    determinant, s, t, distance = dot(first, p), dot(offset, p), dot(direction, q), dot(second, q)
    if (min(determinant, distance) > 0) & (min(s, t, determinant - s - t) >= -EPSILON * determinant):
        return distance / determinant
    return np.inf


@compile_cached
def _fill_nodes(bounds: np.ndarray, orders: np.ndarray, boxes: np.ndarray, links: np.ndarray) -> int:
    """Fill the nodes and return their count. `orders` sorts the facets per axis, within every node."""
    costs, buffer = np.empty(len(bounds)), np.empty(len(bounds), np.int64)
    goes_left = np.empty(len(bounds), np.bool_)
    node_count, spans = 0, [(0, len(bounds))]
    while spans:
        start, stop = spans.pop()
        best_cost, best_axis, split_index, box = np.inf, 0, (start + stop) // 2, _EMPTY_BOX
        for axis in range(3):
            box = _EMPTY_BOX
            for entry in range(start, stop):
                box = _expand_box(box, bounds, orders[axis, entry])
                costs[entry] = _compute_half_area(box) * (entry + 1 - start)
            right = _EMPTY_BOX
            for entry in range(stop - 1, start, -1):
                right = _expand_box(right, bounds, orders[axis, entry])
                cost = costs[entry - 1] + _compute_half_area(right) * (stop - entry)
                # Facets with equal boxes, as in a fan, tie at every split; prefer the median.
                cost *= 1 + 1e-6 * abs(2 * entry - start - stop) / (stop - start)
                if cost < best_cost:
                    best_cost, best_axis, split_index = cost, axis, entry
        for column, value in enumerate(box[0] + box[1]):
            boxes[node_count, column] = value
        links[node_count, 1], links[node_count, 2] = start, stop
        node_count += 1
        if stop - start <= _MAX_LEAF_SIZE:
            continue
        for entry in range(start, stop):
            goes_left[orders[best_axis, entry]] = entry < split_index
        for axis in range(3):
            ends = [split_index, start]
            for entry in range(start, stop):
                side = int(goes_left[orders[axis, entry]])
                buffer[ends[side]] = orders[axis, entry]
                ends[side] += 1
            for entry in range(start, stop):
                orders[axis, entry] = buffer[entry]
        spans.append((split_index, stop))
        spans.append((start, split_index))
    return node_count


@compile_inline
def _expand_box(box: Box, bounds: np.ndarray, facet: int) -> Box:
    (a, b), c, d = box, get_vector(bounds, facet, 0), get_vector(bounds, facet, 3)
    low = min(a[0], c[0]), min(a[1], c[1]), min(a[2], c[2])
    return low, (max(b[0], d[0]), max(b[1], d[1]), max(b[2], d[2]))


@compile_inline
def _compute_half_area(box: Box) -> float:
    x, y, z = subtract(box[1], box[0])
    return x * y + y * z + z * x
