"""The nine resonance-region targets of the Res-BiLSTM-MFCNet paper, with precomputed sweeps."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from radarshot.echoes import Echoes
from radarshot.exceptions import FileFormatError, InvalidParameterError, Option
from radarshot.persistence.atomic import PathLike, write_atomically

# 256 steps of 10.5 MHz give a 95 ns window, in which the longest resonance (rod 1) decays by 63 dB.
RESONANCE_BAND = np.arange(1, 257) * 2.7e9 / 256
"""The 256 frequencies of `shapes`, in Hz, up to 2.7 GHz."""
SHAPES_PATH = Path(__file__).with_name("shapes.npz")
_FORMAT_VERSION = 1
_NOTES = {"solver": "full wave: Mie series, and method of moments on bodies of revolution and on triangles"}


@dataclasses.dataclass(frozen=True)
class Shape:
    """A target centered on the origin, in meters, and the number of its echoes.

    `size` is a sphere's radius; the radius and height of a rod or cone along z, tip up; or the sides
    (x, y, z) of each box in a union.
    """

    geometry: str
    size: tuple
    echo_count: int


SHAPES = {
    "cone-1": Shape("cone", (0.075, 0.5), 259),
    "cone-2": Shape("cone", (0.272, 1.81), 181),
    "rod-1": Shape("rod", (0.005, 1.0), 181),
    "rod-2": Shape("rod", (0.015, 0.3), 259),
    "rod-3": Shape("rod", (0.03, 0.6), 259),
    # A substitute: the paper gives no geometry for its 8 m body with side panels.
    "combination": Shape("boxes", ((0.24, 0.24, 0.4), (1.0, 0.01, 0.2)), 189),
    "cuboid": Shape("boxes", ((0.685, 0.515, 0.524),), 173),
    "sphere": Shape("sphere", (0.078,), 259),
    "panel": Shape("boxes", ((1.0, 0.25, 0.01),), 259),
}


def shapes() -> Echoes:
    """Load the precomputed VV sweeps of the nine targets.

    Returns:
        2,019 labeled sweeps at `RESONANCE_BAND`. Views that are equivalent by symmetry have equal rows.

    Example:
        >>> shapes().shape
        (2019, 256)
    """
    with np.load(SHAPES_PATH) as stored:
        if stored["format"] != _FORMAT_VERSION:
            raise FileFormatError(
                f"{SHAPES_PATH} is from another version of radarshot. Reinstall the package."
            )
        return _build_echoes(stored["sweeps"][stored["rows"]], RESONANCE_BAND, list(SHAPES))


def solve_shapes(
    frequency: ArrayLike = RESONANCE_BAND,
    labels: Sequence[str] = tuple(SHAPES),
    *,
    refinement: float = 1.0,
    checkpoint: PathLike | None = None,
) -> Echoes:
    """Recompute `shapes` with the full-wave solvers, which takes minutes.

    Args:
        frequency: In Hz, ascending.
        labels: The targets to solve.
        refinement: Factor on the mesh density.
        checkpoint: Directory that stores finished jobs, so that an interrupted run resumes.

    Returns:
        Sweeps with the rows of `shapes` that belong to `labels`.
    """
    from radarshot.dsp.mie import mie_backscatter
    from radarshot.simulate.fullwave import sweeps
    from radarshot.simulate.fullwave.surface import build_box_union
    from radarshot.simulate.measurement_grid import MeasurementGrid

    if not labels or not set(labels) <= set(SHAPES):
        raise InvalidParameterError(t"{Option('labels')} must be among {', '.join(SHAPES)}, not {labels}.")
    plans, rows, values = {}, {}, {}
    for label in labels:
        shape = SHAPES[label]
        views, rows[label] = _find_distinct_views(shape)
        grid = MeasurementGrid(frequency, views[:, 0], views[:, 1], "VV")
        if shape.geometry == "sphere":
            values[label] = mie_backscatter(shape.size[0], grid.frequency)[None].astype(np.complex64)
        elif shape.geometry == "boxes":
            mesher = functools.partial(build_box_union, shape.size)
            density = sweeps.MESH_DENSITY * refinement
            plans[label] = sweeps.build_surface_plan(mesher(1.0), mesher, grid, density, min_cells=400)
        else:
            radius, top = shape.size[0], shape.size[1] / 2
            outline = [(0, -top), (radius, -top), (radius * (shape.geometry == "rod"), top), (0, top)]
            plans[label] = sweeps.build_outline_plan(outline, grid, sweeps.OUTLINE_DENSITY * refinement)
    solved = sweeps.solve_plans(list(plans.values()), checkpoint)
    values |= {label: sweep[:, 0] for label, sweep in zip(plans, solved, strict=True)}
    return _build_echoes(np.concatenate([values[label][rows[label]] for label in labels]), frequency, labels)


def write_shapes(solved: Echoes, path: PathLike = SHAPES_PATH) -> None:
    """Write the result of `solve_shapes()` as the file that `shapes` reads, each distinct sweep once."""
    sweeps, rows = np.unique(solved.values, axis=0, return_inverse=True)
    with write_atomically(path, overwrite=True) as temporary_path:
        np.savez_compressed(temporary_path, format=_FORMAT_VERSION, sweeps=sweeps, rows=rows.reshape(-1))


def _select_views(shape: Shape) -> np.ndarray:
    """Return (azimuth, elevation) rows, sampled evenly from θ = 0-180° by 5° and φ = 0-90° by 15°."""
    grid = np.stack(np.meshgrid(np.arange(0.0, 91, 15), np.arange(90.0, -91, -5)), axis=2).reshape(-1, 2)
    return grid[np.linspace(0, len(grid) - 1, shape.echo_count).round().astype(int)]


def _find_distinct_views(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Return the views that are distinct under symmetry, and each view's index among them."""
    azimuth, elevation = _select_views(shape).T
    elevation = {"sphere": 0 * elevation, "cone": elevation}.get(shape.geometry, np.abs(elevation))
    views, rows = np.unique(
        np.c_[azimuth * (shape.geometry == "boxes"), elevation], axis=0, return_inverse=True
    )
    return views, rows.reshape(-1)


def _build_echoes(values: np.ndarray, frequency: ArrayLike, labels: Sequence[str]) -> Echoes:
    azimuth, elevation = np.concatenate([_select_views(SHAPES[label]) for label in labels]).T
    return Echoes(
        values,
        np.repeat(labels, [SHAPES[label].echo_count for label in labels]),
        frequency=frequency,
        polarization="VV",
        azimuth=azimuth,
        elevation=elevation,
        notes=_NOTES,
    )
