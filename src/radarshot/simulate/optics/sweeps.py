"""The physical-optics entry point: input validation and parallel execution."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from radarshot.dsp.sampling import compute_lines_of_sight
from radarshot.echoes import SPEED_OF_LIGHT, Echoes
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.jobs import run_jobs
from radarshot.persistence.atomic import PathLike
from radarshot.simulate.measurement_grid import MeasurementGrid
from radarshot.simulate.mesh import Mesh, to_labeled_meshes
from radarshot.simulate.optics.coplanar_faces import offset_coplanar_shells
from radarshot.simulate.optics.solver import compute_backscatter
from radarshot.utils.limits import MAX_ECHOES, check_limit, check_memory

_VIEWS_PER_JOB = 200
# Bounds on the body length. The minimum is far below the method's validity, and only catches wrong units.
_MIN_WAVELENGTHS, _MAX_WAVELENGTHS = 0.01, 20_000
# A complex sample, with the copies made while joining jobs and forming profiles.
_BYTES_PER_SAMPLE = 64


def physical_optics(
    meshes: Mesh | Mapping[str, Mesh],
    frequency: ArrayLike,
    azimuth: ArrayLike = 0.0,
    elevation: ArrayLike = 0.0,
    *,
    polarization: str | Sequence[str] = "HH",
    bounces: int = 3,
    ground: float | None = None,
    density: float = 1.0,
    checkpoint: PathLike | None = None,
    workers: int | None = None,
) -> Echoes:
    """Simulate monostatic sweeps of electrically large, perfectly conducting bodies.

    Args:
        meshes: One mesh, or a mapping from label to mesh.
        frequency: In Hz, ascending. If evenly spaced, the range window c / (2 · step) must contain the
            body.
        azimuth: Direction of the radar in degrees, from +x toward +y.
        elevation: Degrees above the xy-plane. Broadcast against `azimuth`: `elevation[:, None]` gives all
            pairs.
        polarization: "HH", "HV", "VH" or "VV", or a sequence of these.
        bounces: Maximum reflections per path, 1 to 3, including those from the ground.
        ground: Relative permittivity of a ground plane at z = 0 (about 4 for dry soil, `inf` for metal).
            By default, free space.
        density: Factor on the rays per wavelength. Raise it to check convergence, or lower it for speed.
        checkpoint: Directory that stores finished jobs, so that an interrupted run resumes.
        workers: Maximum number of processes. By default, one per core.

    Returns:
        Sweeps of the scattering amplitude S in meters, with RCS = 4π|S|². Rows are ordered by mesh, then
            view, then polarization.

    Raises:
        InvalidParameterError: A parameter is out of range, or the range window is too short for a body.

    Example:
        >>> plate = Mesh([[0, 0, 0], [0, 0.3, 0], [0, 0, 0.3]], [[0, 1, 2]])
        >>> physical_optics(plate, [9e9, 10e9], azimuth=[0, 10, 20]).shape
        (3, 2)
    """
    targets = to_labeled_meshes(meshes)
    grid = MeasurementGrid(frequency, azimuth, elevation, polarization)
    frequencies, azimuths, elevations, polarizations = (
        grid.frequency,
        grid.azimuth,
        grid.elevation,
        grid.polarizations,
    )
    _check_settings(polarizations, bounces, density)
    echo_count = len(targets) * len(azimuths) * len(polarizations)
    check_limit(echo_count, MAX_ECHOES, "echoes", "Ask for fewer angles.")
    check_memory(
        _BYTES_PER_SAMPLE * echo_count * len(frequencies),
        f"{echo_count:,} sweeps",
        "Ask for fewer angles at a time.",
    )
    for label, mesh in targets.items():
        _check_length(label, mesh, frequencies[-1])
        check_range_window(label, mesh, frequencies, azimuths, elevations)
        if ground is not None:
            _check_ground(label, mesh, elevations, ground)

    batches = [slice(start, start + _VIEWS_PER_JOB) for start in range(0, len(azimuths), _VIEWS_PER_JOB)]
    settings = (polarizations, bounces, ground, density)
    bodies = map(offset_coplanar_shells, targets.values())
    jobs = [
        (mesh, frequencies, azimuths[batch], elevations[batch], *settings)
        for mesh in bodies
        for batch in batches
    ]
    sweeps = run_jobs(compute_backscatter, jobs, "Physical optics", checkpoint=checkpoint, workers=workers)
    return grid.to_echoes(
        np.concatenate(sweeps).reshape(len(targets), len(azimuths), len(polarizations), -1),
        None if isinstance(meshes, Mesh) else list(targets),
        f"physical optics, {bounces} bounce{'s' * (bounces > 1)}",
    )


def check_range_window(
    label: str, mesh: Mesh, frequency: np.ndarray, azimuth: np.ndarray, elevation: np.ndarray
) -> None:
    """Reject an evenly spaced sweep whose unambiguous range window does not contain the body."""
    steps = np.diff(frequency)
    if len(steps) < 2 or np.ptp(steps) > steps[0] / 50:
        return  # Unevenly spaced frequencies give no range profile.
    window = SPEED_OF_LIGHT / (2 * steps.mean())
    distant_vertices = mesh.vertices[np.linalg.norm(mesh.vertices, axis=1) > window / 2]
    directions = compute_lines_of_sight(azimuth, elevation)
    required_window = 2 * max(np.abs(distant_vertices @ direction).max(initial=0) for direction in directions)
    if required_window > window:
        count = int(2 * required_window * np.ptp(frequency) / SPEED_OF_LIGHT) + 2
        is_off_center = required_window > np.linalg.norm(mesh.extent)
        raise InvalidParameterError(
            f"{len(frequency)} frequencies give a range window of {window:.3g} m about the origin, but "
            f"{label} needs {required_window:.3g} m. Use at least {count} frequencies"
            + (", or move the mesh to the origin." if is_off_center else " over this band.")
        )


def _check_settings(polarizations: Sequence[str], bounces: int, density: float) -> None:
    if bounces not in (1, 2, 3):
        raise InvalidParameterError(t"{Option('bounces')} must be 1, 2 or 3, not {bounces}.")
    if bounces == 1 and {"HV", "VH"} & set(polarizations):
        raise InvalidParameterError(
            t"One bounce gives no cross-polar return. For HV and VH, set {Option('bounces')} to 2 or 3."
        )
    if not 0 < density <= 100:
        raise InvalidParameterError(t"{Option('density')} must be above 0 and at most 100, not {density}.")


def _check_length(label: str, mesh: Mesh, frequency: float) -> None:
    wavelengths = mesh.extent.max() * frequency / SPEED_OF_LIGHT
    hint = "Check its units, and that frequencies are in Hz."
    check_limit(int(wavelengths), _MAX_WAVELENGTHS, f"wavelengths along {label}", hint)
    if wavelengths < _MIN_WAVELENGTHS:
        raise InvalidParameterError(
            f"At {frequency:g} Hz, {label} is only {wavelengths:.1g} wavelengths long. {hint}"
        )


def _check_ground(label: str, mesh: Mesh, elevation: np.ndarray, permittivity: float) -> None:
    if np.iscomplexobj(permittivity) or not permittivity >= 1:
        raise InvalidParameterError(
            t"{Option('ground')} must be a real relative permittivity of at least 1 (dry soil: 4), not "
            t"{permittivity}."
        )
    if elevation.min() <= 0:
        raise InvalidParameterError(
            t"The radar must be above the ground, but {Option('elevation')} is {elevation.min():g}. Give "
            t"elevations above 0, or omit {Option('ground')}."
        )
    if (depth := -mesh.vertices[:, 2].min()) > 1e-6 * mesh.extent.max():
        raise InvalidParameterError(
            f"The ground is at z = 0, but {label} extends {depth:.3g} m below it. Raise the mesh."
        )
