"""Visibility from a far-field radar. Its rays are parallel, so a uniform 2-D grid is faster than a BVH."""

from typing import NamedTuple

import numpy as np

from radarshot.simulate.optics.vectors import (
    EPSILON,
    Vector,
    compile_cached,
    compile_inline,
    compute_area_vector,
    dot,
    get_triangle,
    get_vector,
    project_corners,
    subtract,
)

_CELLS_PER_FACET = 6
_MAX_CELLS_ALONG_FACET = 12


class VisibilityGrid(NamedTuple):
    """Front-facing facets, projected orthographically and binned into square cells."""

    h: Vector
    v: Vector
    line_of_sight: Vector
    affine: np.ndarray  # (facets, 9): two barycentric coordinates and the depth, affine in (x, y, 1)
    left: float
    bottom: float
    cell: float
    columns: int
    rows: int
    starts: np.ndarray  # offset of each cell's entries in `facet_indices` (CSR layout)
    facet_indices: np.ndarray


def project_facets(facets: np.ndarray, azimuth: float, elevation: float) -> VisibilityGrid:
    """Build the grid for (facets, 9) corner coordinates, seen from a direction in degrees."""
    phi, tilt = np.radians([azimuth, elevation])
    h = (-np.sin(phi), np.cos(phi), 0.0)
    v = (np.sin(tilt) * np.cos(phi), np.sin(tilt) * np.sin(phi), -np.cos(tilt))
    line_of_sight = (np.cos(tilt) * np.cos(phi), np.cos(tilt) * np.sin(phi), np.sin(tilt))
    affine, boxes = _compute_affine_maps(facets, h, v, line_of_sight)
    if not len(affine):
        return VisibilityGrid(
            h, v, line_of_sight, affine, 0.0, 0.0, 1.0, 0, 0, np.zeros(1, np.int32), np.zeros(0, np.int32)
        )

    left, bottom = boxes[:2].min(1)
    width, height = boxes[2:].max(1) - (left, bottom)
    # Smaller cells hold fewer facets; the other two bounds limit the memory taken by sliver triangles.
    cell = max(
        np.sqrt(width * height / (_CELLS_PER_FACET * len(affine))),
        (boxes[2:] - boxes[:2]).sum() / (_MAX_CELLS_ALONG_FACET * len(affine)),
        max(width, height) / 4096,
    )
    columns, rows = int(width / cell) + 2, int(height / cell) + 2
    starts, facet_indices = _sort_into_cells(affine, boxes, left, bottom, cell, columns, rows)
    return VisibilityGrid(
        h, v, line_of_sight, affine, left, bottom, cell, columns, rows, starts, facet_indices
    )


@compile_inline
def is_visible(view: VisibilityGrid, point: Vector) -> bool:
    """Return whether no facet lies between `point` and the radar."""
    x, y, height = dot(point, view.h), dot(point, view.v), dot(point, view.line_of_sight)
    column, row = (x - view.left) / view.cell, (y - view.bottom) / view.cell
    if not (0 <= column < view.columns and 0 <= row < view.rows):
        return True
    cell, homogeneous = int(row) * view.columns + int(column), (x, y, 1.0)
    for entry in range(view.starts[cell], view.starts[cell + 1]):
        facet = view.facet_indices[entry]
        s, t = (
            dot(get_vector(view.affine, facet, 0), homogeneous),
            dot(get_vector(view.affine, facet, 3), homogeneous),
        )
        if (min(s, t, 1 - s - t) >= -EPSILON) & (
            dot(get_vector(view.affine, facet, 6), homogeneous) > height
        ):
            return False
    return True


@compile_cached
def _compute_affine_maps(
    facets: np.ndarray, h: Vector, v: Vector, line_of_sight: Vector
) -> tuple[np.ndarray, np.ndarray]:
    affine, boxes = np.empty((len(facets), 9)), np.empty((4, len(facets)))
    count = 0
    for facet in range(len(facets)):
        corners = get_triangle(facets, facet)
        normal = compute_area_vector(corners)
        projected_area = dot(normal, line_of_sight)
        if projected_area <= EPSILON * np.sqrt(dot(normal, normal)):
            continue
        (ax, bx, cx), (ay, by, cy) = project_corners(corners, h), project_corners(corners, v)
        s = (ay - cy, cx - ax, ax * cy - ay * cx)
        t = (by - ay, ax - bx, ay * bx - ax * by)
        height = (-2 * dot(normal, h), -2 * dot(normal, v), 2 * dot(normal, corners[0]))
        for column, weight in enumerate(s + t + height):
            affine[count, column] = weight / (2 * projected_area)
        boxes[0, count], boxes[1, count] = min(ax, bx, cx), min(ay, by, cy)
        boxes[2, count], boxes[3, count] = max(ax, bx, cx), max(ay, by, cy)
        count += 1
    return affine[:count], boxes[:, :count]


@compile_cached
def _sort_into_cells(
    affine: np.ndarray, boxes: np.ndarray, left: float, bottom: float, cell: float, columns: int, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """Counting sort of facets by cell: pass 1 finds each cell's end offset, and pass 2 fills backward."""
    starts, facet_indices = np.zeros(columns * rows + 1, np.int32), np.empty(0, np.int32)
    for is_fill_pass in (False, True):
        for facet in range(len(affine)):
            first, last = (boxes[1, facet] - bottom) / cell, (boxes[3, facet] - bottom) / cell
            for row in range(int(first), int(last) + 1):
                low, high = _compute_row_span(affine, boxes, facet, bottom + row * cell, cell)
                for column in range(int((low - left) / cell), int((high - left) / cell) + 1):
                    index = row * columns + column
                    starts[index] += 1 - 2 * is_fill_pass
                    if is_fill_pass:
                        facet_indices[starts[index]] = facet
        if not is_fill_pass:
            for index in range(1, len(starts)):
                starts[index] += starts[index - 1]
            facet_indices = np.empty(starts[-1], np.int32)
    return starts, facet_indices


@compile_inline
def _compute_row_span(
    affine: np.ndarray, boxes: np.ndarray, facet: int, y: float, cell: float
) -> tuple[float, float]:
    """Return the x interval of the facet's intersection with the strip from `y` to `y + cell`."""
    s, t = get_vector(affine, facet, 0), get_vector(affine, facet, 3)
    low, high = boxes[0, facet], boxes[2, facet]
    for slope_x, slope_y, constant in (s, t, subtract(subtract((0.0, 0.0, 1.0), s), t)):
        intercept = slope_y * y + max(slope_y * cell, 0) + constant + EPSILON
        if slope_x > 0:
            low = max(low, -intercept / slope_x)
        elif slope_x < 0:
            high = min(high, -intercept / slope_x)
    # On an edge-on facet, rounding can put an intersection far outside the bounding box.
    return min(low, boxes[2, facet]), max(high, boxes[0, facet])
