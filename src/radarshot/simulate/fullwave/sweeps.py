"""The full-wave entry points: input validation, job planning and parallel execution."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from radarshot.echoes import Echoes
from radarshot.jobs import run_jobs
from radarshot.persistence.atomic import PathLike
from radarshot.simulate.fullwave import moments, revolution, rwg
from radarshot.simulate.fullwave.surface import Surface
from radarshot.simulate.fullwave.symmetry import reduce_by_symmetry
from radarshot.simulate.measurement_grid import MeasurementGrid
from radarshot.simulate.mesh import Mesh, to_labeled_meshes
from radarshot.simulate.optics.sweeps import check_range_window

RWG_DESCRIPTION = "full wave, method of moments on triangles"
REVOLUTION_DESCRIPTION = "full wave, method of moments on a body of revolution"
MESH_DENSITY = 6.0
OUTLINE_DENSITY = 12.0
# At long wavelengths, a slender body needs at most this many cells along its length.
_MAX_CELLS_ALONG = 30
_EDGES_PER_FACE = 1.5
# Limits that keep a job to a few seconds: the sum of unknowns³, and the frequency count.
_JOB_SIZE = 1e11
_JOB_FREQUENCIES = 32


def full_wave(
    meshes: Mesh | Mapping[str, Mesh],
    frequency: ArrayLike,
    azimuth: ArrayLike = 0.0,
    elevation: ArrayLike = 0.0,
    *,
    polarization: str | Sequence[str] = "HH",
    density: float = MESH_DENSITY,
    checkpoint: PathLike | None = None,
) -> Echoes:
    """Simulate monostatic sweeps of perfectly conducting surfaces, closed or open, by the method of
    moments.

    A coarse mesh is refined to the wavelength, but its facets stay flat. Each mirror plane normal to x, y
    or z makes the solve about four times as fast.

    Args:
        meshes: One mesh, or a mapping from label to mesh.
        frequency, azimuth, elevation, polarization, checkpoint: As in `physical_optics`.
        density: Minimum cells per wavelength. Raise it to check convergence.

    Returns:
        Sweeps of the scattering amplitude S in meters, with RCS = 4π|S|². Rows are ordered by mesh, then
            view, then polarization.

    Raises:
        InvalidInputError: Parts of a mesh touch or intersect without sharing edges.
        InvalidParameterError: A parameter is out of range, or the range window is too short for a body.
        LimitExceededError: The impedance matrix does not fit in memory.
    """
    grid = MeasurementGrid(frequency, azimuth, elevation, polarization)

    def build_plan(label: str, mesh: Mesh) -> Plan:
        check_range_window(label, mesh, grid.frequency, grid.azimuth, grid.elevation)
        # Symmetry detection is slow on a fine mesh, so first check that the best case fits in memory.
        rwg.compute_max_workers(_EDGES_PER_FACE * len(mesh.faces) / 8, image_count=8, wave_count=1)
        surface = reduce_by_symmetry(mesh.repaired())
        return build_surface_plan(surface, surface.refine, grid, density)

    sweeps = solve_plans(
        [build_plan(label, mesh) for label, mesh in to_labeled_meshes(meshes).items()], checkpoint
    )
    labels = None if isinstance(meshes, Mesh) else list(meshes)
    return grid.to_echoes(np.array(sweeps), labels, RWG_DESCRIPTION)


def body_of_revolution(
    outlines: ArrayLike | Mapping[str, ArrayLike],
    frequency: ArrayLike,
    elevation: ArrayLike = 0.0,
    *,
    polarization: str | Sequence[str] = "VV",
    density: float = OUTLINE_DENSITY,
    checkpoint: PathLike | None = None,
) -> Echoes:
    """Simulate monostatic sweeps of perfectly conducting bodies of revolution about z.

    This is far faster than `full_wave` on a mesh of the same body.

    Args:
        outlines: One outline, or a mapping from label to outline. An outline is a polyline with rows of
            (radius, z) in meters; an end on the axis closes the body.
        frequency, elevation, polarization, checkpoint: As in `full_wave`.
        density: Minimum segments per wavelength.

    Returns:
        Sweeps as from `full_wave`.

    Raises:
        InvalidInputError: An outline is malformed, touches the axis between its ends, or is a closed loop.

    Example:
        >>> cone = [(0, 0), (0.1, 0), (0, 0.5)]
        >>> body_of_revolution(cone, [3e8, 6e8], elevation=[90, 45, 0]).shape
        (3, 2)
    """
    grid = MeasurementGrid(frequency, 0.0, elevation, polarization)
    targets = outlines if isinstance(outlines, Mapping) else {"": outlines}
    sweeps = solve_plans(
        [build_outline_plan(outline, grid, density) for outline in targets.values()], checkpoint
    )
    labels = list(outlines) if isinstance(outlines, Mapping) else None
    return grid.to_echoes(np.array(sweeps), labels, REVOLUTION_DESCRIPTION)


@dataclasses.dataclass
class Plan:
    """The jobs for one body, each job's frequency indices, and the concurrency that memory allows."""

    jobs: list[tuple[Any, ...]]
    columns: list[np.ndarray]
    workers: int


def build_surface_plan(
    coarse: Surface,
    refine: Callable[[float], Surface],
    grid: MeasurementGrid,
    density: float,
    min_cells: int = 150,
) -> Plan:
    """Plan the jobs for `coarse`, which `refine` meshes at a given cell size.

    At any wavelength the surface gets about `min_cells` square cells, or fewer if it is slender.
    """
    image_count, k = 2 ** len(coarse.mirrors), moments.compute_wavenumber(grid.frequency)
    area = np.linalg.norm(coarse.mesh.area_vectors, axis=1).sum()
    length = 2 * np.abs(coarse.mesh.vertices).max()
    coarsest = max(np.sqrt(image_count * area / min_cells), length / _MAX_CELLS_ALONG)
    bands = moments.group_by_cell_size(grid.frequency, density, MESH_DENSITY * coarsest)
    wave_count = len(grid.azimuth) * len(set("".join(grid.polarizations)))
    # Three unknowns per square cell is a lower bound that is known before meshing.
    finest_cell, _ = bands[0]
    plan = Plan([], [], rwg.compute_max_workers(3 * area / finest_cell**2, image_count, wave_count))
    for cell, band in bands:
        surface = refine(cell)
        unknown_count = _EDGES_PER_FACE * len(surface.mesh.faces)
        dtype = moments.select_precision(k[band[0]], surface.smallest_cell)
        plan.workers = min(
            plan.workers, rwg.compute_max_workers(unknown_count, image_count, wave_count, dtype)
        )
        per_job = np.clip(_JOB_SIZE // (image_count * unknown_count**3), 1, _JOB_FREQUENCIES)
        for batch in np.array_split(band, np.ceil(len(band) / per_job)):
            plan.jobs.append(
                (rwg.solve_sweep, surface, k[batch], grid.azimuth, grid.elevation, grid.polarizations)
            )
            plan.columns.append(batch)
    return plan


def build_outline_plan(outline: ArrayLike, grid: MeasurementGrid, density: float) -> Plan:
    points, k = revolution.validate_outline(outline), moments.compute_wavenumber(grid.frequency)
    bands = moments.group_by_cell_size(
        grid.frequency, density, OUTLINE_DENSITY * revolution.compute_max_segment_length(points)
    )
    finest_segment, _ = bands[0]
    plan = Plan([], [], revolution.compute_max_workers(points, finest_segment, k[-1], len(grid.elevation)))
    for segment, band in bands:
        for batch in np.array_split(band, np.ceil(len(band) / _JOB_FREQUENCIES)):
            plan.jobs.append(
                (revolution.solve_sweep, points, segment, k[batch], grid.elevation, grid.polarizations)
            )
            plan.columns.append(batch)
    return plan


def solve_plans(plans: Sequence[Plan], checkpoint: PathLike | None) -> list[np.ndarray]:
    """Run all jobs, and return each plan's sweeps, shape (views, polarizations, frequencies)."""
    jobs = [job for plan in plans for job in plan.jobs]
    workers = min((plan.workers for plan in plans), default=1)
    results = iter(run_jobs(_run_job, jobs, "Full wave", checkpoint=checkpoint, workers=workers))
    sweeps = []
    for plan in plans:
        by_job = np.dstack(list(itertools.islice(results, len(plan.jobs))))
        sweeps.append(by_job[..., np.concatenate(plan.columns).argsort()])
    return sweeps


def _run_job(solver: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
    return solver(*arguments).astype(np.complex64)
