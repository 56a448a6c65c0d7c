"""Selection between the full-wave and physical-optics solvers by electrical size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from radarshot.echoes import SPEED_OF_LIGHT, Echoes
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.persistence.atomic import PathLike
from radarshot.simulate.fullwave import full_wave
from radarshot.simulate.measurement_grid import MeasurementGrid
from radarshot.simulate.mesh import Mesh, to_labeled_meshes
from radarshot.simulate.optics import physical_optics

SOLVERS = ("full-wave", "physical-optics")
# In square wavelengths. Beyond this, full wave takes minutes a frequency unless the body is symmetric.
_MAX_FULL_WAVE_AREA = 50
# In wavelengths. Physical optics is invalid for a shorter body.
_MIN_OPTICS_LENGTH = 3
_MIN_FREQUENCY_COUNT = 32


def choose_solver(meshes: Mesh | Mapping[str, Mesh], frequency: ArrayLike) -> str:
    """Select full wave if it is affordable or physical optics is invalid, and otherwise physical optics.

    All meshes get the same solver, as a classifier could otherwise separate them by solver artifacts.

    Args:
        meshes: One mesh, or a mapping from label to mesh.
        frequency: In Hz, ascending.

    Returns:
        "full-wave" or "physical-optics".
    """
    wavelength = SPEED_OF_LIGHT / MeasurementGrid(frequency, 0, 0, "HH").frequency
    bodies = to_labeled_meshes(meshes).values()
    area = max(np.linalg.norm(mesh.area_vectors, axis=1).sum() for mesh in bodies)
    length = min(mesh.extent.max() for mesh in bodies)
    is_small = (
        area <= _MAX_FULL_WAVE_AREA * wavelength[-1] ** 2 or length < _MIN_OPTICS_LENGTH * wavelength[0]
    )
    return "full-wave" if is_small else "physical-optics"


def mesh_echoes(
    meshes: Mesh | Mapping[str, Mesh],
    frequency: ArrayLike,
    azimuth: ArrayLike = 0.0,
    elevation: ArrayLike = 0.0,
    *,
    polarization: str | Sequence[str] = "HH",
    solver: str | None = None,
    bounces: int | None = None,
    density: float | None = None,
    checkpoint: PathLike | None = None,
) -> Echoes:
    """Simulate monostatic sweeps of perfectly conducting bodies, with the solver that suits their size.

    Args:
        meshes, frequency, azimuth, elevation, polarization, checkpoint: As in `physical_optics`.
        solver: "full-wave" or "physical-optics". By default, the result of `choose_solver`.
        bounces: Maximum reflections in physical optics. A full-wave solution includes all of them.
        density: The solver's `density`. Its meaning depends on the solver, so also set `solver`.

    Returns:
        Sweeps as from `physical_optics`, with the solver's name in `notes["solver"]`.

    Raises:
        InvalidParameterError: `solver` is unknown, or the solver rejects a parameter.
    """
    if solver not in (None, *SOLVERS):
        raise InvalidParameterError(t"Unknown {Option('solver')} {solver!r}. Choose {' or '.join(SOLVERS)}.")
    options: dict[str, Any] = {"polarization": polarization, "checkpoint": checkpoint}
    if density is not None:
        options["density"] = density
    if (solver or choose_solver(meshes, frequency)) == "full-wave":
        return full_wave(meshes, frequency, azimuth, elevation, **options)
    if bounces is not None:
        options["bounces"] = bounces
    return physical_optics(meshes, frequency, azimuth, elevation, **options)


def frequency_count(meshes: Mesh | Mapping[str, Mesh], band: tuple[float, float]) -> int:
    """Compute how many evenly spaced frequencies give a range window of twice the largest diameter.

    Args:
        meshes: One mesh, or a mapping from label to mesh. Diameters are measured about the origin.
        band: First and last frequency in Hz.

    Returns:
        The frequency count, at least 32.
    """
    radius = max(np.linalg.norm(mesh.vertices, axis=1).max() for mesh in to_labeled_meshes(meshes).values())
    return max(_MIN_FREQUENCY_COUNT, int(8 * radius * (band[1] - band[0]) / SPEED_OF_LIGHT) + 2)
