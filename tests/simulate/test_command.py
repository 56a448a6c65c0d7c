import numpy as np
import pytest
import trimesh
import typer
from typer.testing import CliRunner

import radarshot as rs
from radarshot.cli.simulate import simulate
from radarshot.simulate import Mesh, choose_solver


@pytest.fixture
def run_simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trimesh.creation.box((300, 200, 100)).export("brick.stl")
    app = typer.Typer()
    app.command()(simulate)
    return lambda arguments: (
        CliRunner().invoke(app, [*arguments.split(), "-o", "out.h5"], catch_exceptions=False).stdout
    )


@pytest.mark.parametrize(("band", "solver"), [("2e8 4e8", "full wave"), ("30e9 31e9", "physical optics")])
def test_solver_is_selected_by_electrical_size_and_reported(run_simulate, tmp_path, band, solver):
    output = run_simulate(
        f"brick.stl --units mm --band {band} --frequencies 4 --azimuth 0:90:45 --elevation 0,30"
    )
    echoes = rs.load("out.h5")
    assert solver in output
    assert solver in echoes.notes["solver"]
    assert echoes.azimuth.tolist() == [0, 45, 90] * 2
    assert echoes.elevation.tolist() == [0] * 3 + [30] * 3
    assert set(echoes.labels) == {"brick"}
    assert {path.name for path in tmp_path.iterdir()} == {"brick.stl", "out.h5"}


def test_band_that_includes_the_resonance_region_selects_full_wave():
    cube = trimesh.creation.box((1, 1, 1))
    assert choose_solver(Mesh(cube.vertices, cube.faces), [2e9, 3e9]) == "physical-optics"
    assert choose_solver(Mesh(cube.vertices, cube.faces), [2e8, 3e9]) == "full-wave"


def test_built_in_sets_are_written(run_simulate):
    run_simulate("shapes")
    assert np.array_equal(rs.load("out.h5").values, rs.simulate.shapes().values)
    run_simulate(
        "bodies --count 2 --seed 1 --frequencies 4 --elevation 0,45 --polarization VV,HH --overwrite"
    )
    assert rs.load("out.h5").shape == (8, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("shapes --seed 0", "--seed does not apply to shapes"),
        ("airframe", "or one of airframes"),
        ("brick.stl", "unlikely to be meters.*units"),
        ("brick.stl brick.stl --units mm", "Rename"),
        ("brick.stl --units mm --azimuth 0:60", "such as 0:60:0.5"),
        ("brick.stl --units mm --band 10 9", "first and last"),
        ("brick.stl --units mm --band 1e9 3e9 --frequencies 1", "two equal ends"),
        ("airframes --count 1 --band 9.5 10.5", "in Hz"),
        ("brick.stl --units mm --band 9.5 10.5", "in Hz"),
        ("brick.stl --units mm --solver fdtd", "Choose full-wave or"),
        ("brick.stl --units in --solver full-wave", "GB of memory"),
    ],
)
def test_invalid_arguments_raise_and_write_nothing(run_simulate, tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        run_simulate(arguments)
    assert [path.name for path in tmp_path.iterdir()] == ["brick.stl"]
