"""The built-in high-frequency target sets, as meshes and as range profiles."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from radarshot.dsp.profiles import range_profiles
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.simulate.mesh import Mesh
from radarshot.simulate.optics import physical_optics
from radarshot.simulate.targets import aircraft, ground
from radarshot.simulate.targets.parts import SAG
from radarshot.utils.limits import MAX_CELLS, MAX_TARGETS, check_limit

PAPER_ELEVATIONS = tuple(range(15, -16, -3))
"""The 11 pitch angles of the HRRPGraphNet++ paper, θ = 75° to 105°, as elevations in degrees."""
DRY_SOIL_PERMITTIVITY = 4.0


def airframes(
    count: int = 12,
    seed: int = 0,
    azimuth: ArrayLike | None = None,
    elevation: ArrayLike = PAPER_ELEVATIONS[0],
    *,
    band: tuple[float, float] = (9.5e9, 10.5e9),
    frequencies: int = 201,
    cells: int | None = None,
    sag: float = SAG,
    **options: Any,
) -> Echoes:
    """Simulate complex range profiles of generic aircraft, by default in the HRRPGraphNet++ paper's setup.

    Args:
        count, seed, sag: See `airframe_meshes`.
        azimuth: Degrees from the nose. By default, 1,201 values from 0 to 60.
        elevation: Degrees above the wing plane; the paper's values are in `PAPER_ELEVATIONS`.
        band: First and last frequency, in Hz.
        frequencies: Frequency count. 201 give a 30 m range window; the paper's 101 would alias these
            targets.
        cells: Range cells across that window. By default, two per frequency.
        options: `polarization`, `bounces`, `density`, `checkpoint` and `workers`, as in `physical_optics`.

    Returns:
        Labeled complex64 profiles, ordered by target, then view, then polarization.

    Raises:
        InvalidParameterError: A parameter is out of range, or the range window is too short for a target.
    """
    azimuth = np.linspace(0, 60, 1201) if azimuth is None else azimuth
    return _simulate_profiles(
        airframe_meshes(count, seed, sag=sag), azimuth, elevation, band, frequencies, cells, options
    )


def vehicles(
    count: int = 12,
    seed: int = 0,
    azimuth: ArrayLike | None = None,
    elevation: ArrayLike = 15.0,
    *,
    band: tuple[float, float] = (9.3e9, 9.9e9),
    frequencies: int = 101,
    cells: int | None = None,
    sag: float = SAG,
    **options: Any,
) -> Echoes:
    """Simulate complex range profiles of generic vehicles on flat, dry soil, without clutter.

    Args:
        count, seed, sag: See `vehicle_meshes`.
        azimuth: Degrees from the front. By default, every degree.
        elevation: Depression angle in degrees.
        band, frequencies, cells: As in `airframes`. The defaults give a 25 m range window.
        options: As in `airframes`. `ground=None` removes the soil.

    Returns:
        Profiles as from `airframes`.
    """
    azimuth = np.arange(360) if azimuth is None else azimuth
    options = {"ground": DRY_SOIL_PERMITTIVITY, **options}
    return _simulate_profiles(
        vehicle_meshes(count, seed, sag=sag), azimuth, elevation, band, frequencies, cells, options
    )


def airframe_meshes(count: int = 12, seed: int = 0, *, sag: float = SAG) -> dict[str, Mesh]:
    """Generate generic aircraft. In each group of three, the first two are variants of one design.

    Args:
        count: Number of targets. Increasing it leaves the earlier targets unchanged.
        seed: Each seed gives different targets and labels.
        sag: Maximum distance of a facet from the true surface, in meters. Lower it above X band.

    Returns:
        A mapping from label to mesh.
    """
    return _build_meshes(aircraft.build_airframe, aircraft.TARGET_TYPES, count, seed, sag)


def vehicle_meshes(count: int = 12, seed: int = 0, *, sag: float = SAG) -> dict[str, Mesh]:
    """Generate generic ground vehicles, standing on z = 0.

    Args:
        count, seed, sag: As in `airframe_meshes`.

    Returns:
        A mapping from label to mesh.
    """
    return _build_meshes(ground.build_vehicle, ground.TARGET_TYPES, count, seed, sag)


def _build_meshes(
    build: Callable[[str, Generator, Generator, float], Mesh],
    target_types: Sequence[str],
    count: int,
    seed: int,
    sag: float,
) -> dict[str, Mesh]:
    check_limit(count, MAX_TARGETS, "targets", "Make the rest with another seed.")
    if count < 1 or seed < 0 or not sag > 0:
        raise InvalidParameterError(f"Give count ≥ 1, seed ≥ 0 and sag > 0, not {count}, {seed} and {sag}.")
    meshes = {}
    for index in range(count):
        group_index, position = divmod(index, 3)
        design_index = 2 * group_index + (position == 2)  # The first two of a group share a design.
        target_type = target_types[design_index % len(target_types)]
        design_rng, variant_rng = (
            np.random.default_rng([seed, design_index, 1]),
            np.random.default_rng([seed, index, 2]),
        )
        meshes[f"{target_type}-{index + 1:02}" + (f"-seed{seed}" if seed else "")] = build(
            target_type, design_rng, variant_rng, sag
        )
    return meshes


def _simulate_profiles(
    meshes: Mapping[str, Mesh],
    azimuth: ArrayLike,
    elevation: ArrayLike,
    band: tuple[float, float],
    frequencies: int,
    cells: int | None,
    options: Mapping[str, Any],
) -> Echoes:
    cells = 2 * frequencies if cells is None else cells
    check_limit(cells, MAX_CELLS, "cells", "Ask for fewer.")
    if not 3 <= frequencies <= cells:
        raise InvalidParameterError(
            t"A profile needs at least 3 frequencies and a cell for each, but {Option('frequencies')} is "
            t"{frequencies} and {Option('cells')} is {cells}."
        )
    sweeps = physical_optics(meshes, np.linspace(*band, frequencies), azimuth, elevation, **options)
    return range_profiles(sweeps.replace(values=sweeps.values.astype(np.complex64)), cells)
