"""radarshot simulate"""

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from radarshot.cli.display import Cluster, Overwrite
from radarshot.exceptions import InvalidParameterError
from radarshot.report.escaping import escape_terminal
from radarshot.utils.limits import MAX_CELLS, MAX_ECHOES, check_limit

if TYPE_CHECKING:
    import numpy as np

    from radarshot.echoes import Echoes

_SWEEP_OPTIONS = {"band", "frequencies", "elevation", "polarization", "density"}
_FLEET_OPTIONS = _SWEEP_OPTIONS | {"count", "seed", "azimuth", "bounces", "cells"}
_MOTION_SCENES = ("gestures", "gaits", "activities", "rotors", "wings", "wheels")
_OPTIONS_BY_SET = {
    "airframes": _FLEET_OPTIONS,
    "vehicles": _FLEET_OPTIONS,
    "bodies": _SWEEP_OPTIONS | {"count", "seed"},
    "shapes": {"solve"},
} | {scene: {"count", "clips", "seed"} for scene in _MOTION_SCENES}
_MESH_OPTIONS = _SWEEP_OPTIONS | {"azimuth", "bounces", "solver", "units", "centre"}
_X_BAND = (9.5e9, 10.5e9)
_ANGLES_HELP = "Degrees, as a list such as 0,45,90 or as START:STOP:STEP."


def _build_option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def simulate(
    targets: Annotated[
        list[str],
        typer.Argument(
            metavar="SET|MESH...",
            help="Static targets (airframes, vehicles, shapes, bodies), clips of moving ones "
            f"({', '.join(_MOTION_SCENES)}), or mesh files.",
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="DATA.h5", help="The file to write.")],
    count: Annotated[
        int | None, _build_option("The number of targets of a named set. Default: 12, or 6 moving.", "N")
    ] = None,
    clips: Annotated[int | None, _build_option("Clips of each moving target. Default: 20.", "N")] = None,
    seed: Annotated[int | None, _build_option("Each seed gives other targets. Default: 0.", "S")] = None,
    band: Annotated[
        tuple[float, float] | None, _build_option("In Hz, such as 9.5e9 10.5e9.", "FIRST LAST")
    ] = None,
    frequencies: Annotated[int | None, _build_option("The number of evenly spaced frequencies.", "N")] = None,
    azimuth: Annotated[str | None, _build_option(f"From +x towards +y. {_ANGLES_HELP}", "ANGLES")] = None,
    elevation: Annotated[str | None, _build_option(f"Above the xy-plane. {_ANGLES_HELP}", "ANGLES")] = None,
    polarization: Annotated[
        str | None, _build_option("HH, HV, VH or VV, or several, as HH,VV.", "LIST")
    ] = None,
    cells: Annotated[int | None, _build_option("Range cells of airframes and vehicles.", "N")] = None,
    bounces: Annotated[
        int | None, _build_option("The maximum number of reflections in physical optics. Default: 3.", "N")
    ] = None,
    density: Annotated[
        float | None, _build_option("Cells or rays per wavelength, to check convergence.", "X")
    ] = None,
    solver: Annotated[
        str | None, _build_option("full-wave or physical-optics. Default: by size.", "NAME")
    ] = None,
    units: Annotated[
        str | None, _build_option("The unit of the mesh files: m, cm, mm, in or ft.", "UNIT")
    ] = None,
    centre: Annotated[bool, typer.Option("--centre", help="Move each mesh to the origin.")] = False,
    solve: Annotated[bool, typer.Option("--solve", help="Solve the shapes again; takes minutes.")] = False,
    cluster: Cluster = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate echoes of generic targets, or of your STL, OBJ and PLY meshes.

    An interrupted run resumes when the command is repeated.
    """
    # This comes first, while the only local variables are the parameters.
    arguments = {name: value for name, value in locals().items() if value is not None and value is not False}
    from radarshot import jobs
    from radarshot.cli.outputs import check_nothing_is_lost
    from radarshot.io.readers import native_hdf5

    name = targets[0] if len(targets) == 1 and targets[0] in _OPTIONS_BY_SET else None
    options = _parse_options(
        {key: arguments[key] for key in arguments.keys() - {"targets", "output", "cluster", "overwrite"}},
        name,
    )
    native_hdf5.check_destination(output, *([] if name else targets), origin="simulate", overwrite=overwrite)
    options["checkpoint"] = checkpoint = output.with_name(f".{output.name}.jobs")
    with jobs.cluster(cluster):
        echoes = (
            _simulate_named_set(name, options)
            if name
            else _simulate_meshes([Path(path) for path in targets], options)
        )
    if not overwrite:
        check_nothing_is_lost(output, [echoes])  # The checkpoint remains, so a repeated run is fast.
    native_hdf5.write_echoes(echoes, output, overwrite, origin="simulate")
    shutil.rmtree(checkpoint, ignore_errors=True)
    print(escape_terminal(f"Wrote {output}: {repr(echoes).removeprefix('<Echoes: ').removesuffix('>')}."))
    print(f"Solver: {echoes.notes['solver']}.")


def _parse_options(options: dict[str, Any], name: str | None) -> dict[str, Any]:
    """Convert flags to the library's arguments, and reject those that do not apply."""
    applicable = _OPTIONS_BY_SET[name] if name else _MESH_OPTIONS
    if unused := sorted(options.keys() - applicable):
        raise InvalidParameterError(
            f"--{unused[0]} does not apply to {name or 'meshes'}, "
            f"whose options are {', '.join(f'--{key}' for key in sorted(applicable))}."
        )
    if "band" in options and not 0 < options["band"][0] <= options["band"][1] < float("inf"):
        raise InvalidParameterError(
            "--band takes the first and last frequency in Hz, such as --band 9.5e9 10.5e9."
        )
    if "frequencies" in options and not 1 <= options["frequencies"] <= MAX_CELLS:
        raise InvalidParameterError(f"--frequencies takes a count from 1 to {MAX_CELLS:,}.")
    if "band" in options and "frequencies" in options:
        first, last = options["band"]
        if (first == last) != (options["frequencies"] == 1):
            raise InvalidParameterError(
                "One frequency needs a --band of two equal ends, and several need a wider one."
            )
    if "azimuth" in options:
        options["azimuth"] = _parse_angles(options["azimuth"])
    if "elevation" in options:
        options["elevation"] = _parse_angles(options["elevation"])[:, None]  # It broadcasts against azimuth.
    if "polarization" in options:
        options["polarization"] = options["polarization"].split(",")
    return options


def _parse_angles(text: str) -> np.ndarray:
    import numpy as np

    try:
        if ":" not in text:
            return np.array(text.split(","), float)
        start, stop, step = map(float, text.split(":"))
        if 0 <= (steps := (stop - start) / step) < MAX_ECHOES:
            return start + step * np.arange(int(steps + 1e-9) + 1)
    except ValueError, ZeroDivisionError:
        pass
    raise InvalidParameterError(
        f"Cannot parse the angles {text!r}. Use a list such as 0,45,90 or a range such as 0:60:0.5."
    )


def _simulate_named_set(name: str, options: dict[str, Any]) -> Echoes:
    import numpy as np

    from radarshot import simulate

    if name in _MOTION_SCENES:
        del options["checkpoint"]
        return simulate.moving_targets(name, **options)
    if name == "shapes":
        return simulate.solve_shapes(**options) if options.pop("solve", False) else simulate.shapes()
    if name == "bodies":
        count = options.pop("frequencies", len(simulate.RESONANCE_BAND))
        max_frequency = simulate.RESONANCE_BAND[-1]
        first, last = options.pop("band", (max_frequency / count, max_frequency))
        options["frequency"] = np.linspace(first, last, count)
    return getattr(simulate, name)(**options)


def _simulate_meshes(paths: list[Path], options: dict[str, Any]) -> Echoes:
    import numpy as np

    from radarshot.simulate import choose_solver, frequency_count, load_mesh, mesh_echoes

    meshes = {}
    for path in paths:
        if not path.suffix:
            raise InvalidParameterError(
                f"{path} is not a mesh file. Specify mesh files, or one of {', '.join(_OPTIONS_BY_SET)}."
            )
        if path.stem in meshes:
            raise InvalidParameterError(
                f"Two meshes would have the label {path.stem}. Rename one of the files."
            )
        mesh = load_mesh(path, options.get("units"))
        meshes[path.stem] = mesh = mesh.centred() if "centre" in options else mesh
        print(
            escape_terminal(f"{path.stem}: {repr(mesh).removeprefix('<Mesh: ').removesuffix('>')}"),
            file=sys.stderr,
        )
    first, last = band = options.get("band", _X_BAND)
    count = options.get("frequencies", frequency_count(meshes, band) if first < last else 1)
    check_limit(count, MAX_CELLS, "frequencies", "Check the units, narrow the band, or use --centre.")
    frequency = np.linspace(first, last, count)
    settings: dict[str, Any] = {"azimuth": np.arange(360), "solver": choose_solver(meshes, frequency)}
    settings |= {key: options[key] for key in options.keys() - {"units", "centre", "band", "frequencies"}}
    print(
        f"{settings['solver']}: {count} frequencies, {first / 1e9:g} to {last / 1e9:g} GHz", file=sys.stderr
    )
    return mesh_echoes(meshes, frequency, **settings)
