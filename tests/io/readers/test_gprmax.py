from pathlib import Path

import h5py
import pytest
from numpy.testing import assert_array_equal

from radarshot.echoes import SPEED_OF_LIGHT, Echoes
from radarshot.exceptions import InputMismatchError
from radarshot.io import load, recipe


def write_gprmax(path, fields):
    Path(path).parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(gprMax="4.0.0", dt=3e-11)
        file.update(fields)
        for grid in file.get("subgrids", {}).values():
            grid.attrs["dt"] = 1e-11
    return path


def test_directory_and_queries_use_the_component_of_the_first_file(frames):
    first, second = frames[0, :2]
    write_gprmax("data/a.h5", {"rxs/rx1/Ex": 2 * first, "rxs/rx1/Ez": second})
    write_gprmax("data/b.h5", {"rxs/rx1/Ex": first, "rxs/rx1/Ez": 2 * second})
    assert_array_equal(load("data").values, [2 * first, first])
    assert_array_equal(load("data/b.h5", like=recipe(load("data/a.h5"))).values, [first])
    with pytest.raises(InputMismatchError, match="field_component"):
        Echoes.concatenate([load("data/a.h5"), load("data/b.h5")])
    write_gprmax("data/b.h5", {"rxs/rx1/Ez": second})
    with pytest.raises(ValueError, match="b.h5: .*no measured Ex"):
        load("data")


def test_receiver_without_the_component_is_ambiguous(frames, load_with_hint):
    path = write_gprmax("a.h5", {"rxs/rx1/Ez": frames[0, 0], "rxs/rx2/Ey": 2 * frames[0, 1]})
    assert load_with_hint(path, "rx1 has no Ey").channel_names == ("rx1:Ez", "rx2:Ey")


def test_subgrid_has_its_own_time_step(frames, load_with_hint):
    fields = {"subgrids/fine/rxs/rx1/Ez": frames[0, 0]}
    assert load(write_gprmax("a.h5", fields)).cell_size == pytest.approx(SPEED_OF_LIGHT * 1e-11 / 2)
    path = write_gprmax("a.h5", fields | {"rxs/rx1/Ez": frames[0, 1]})
    assert_array_equal(load_with_hint(path, "the grids").values, frames[:1, 0])
    assert load(path, key="main").cell_size == pytest.approx(SPEED_OF_LIGHT * 3e-11 / 2)


@pytest.mark.parametrize("traces", [0, slice(None)], ids=["A-scan", "merged"])
def test_receivers_are_channels(frames, traces):
    Path("data").mkdir()
    Path("data/feko.out").write_text("a log")
    with h5py.File("data/pipe.out", "w") as file:
        file.attrs["dt"] = 1e-11
        for n in range(4):
            trace = frames[traces, n].T
            for name, factor in {"Ex": 0, "Ez": 1, "Ix": 9}.items():
                file[f"rxs/rx{n + 8}/{name}"] = factor * trace
    echoes = load("data")
    assert_array_equal(echoes.values, frames[traces].reshape(-1, 4, 64))
    assert (echoes.domain, echoes.cell_size) == ("time", pytest.approx(1.499e-3, rel=1e-3))
    with pytest.raises(ValueError, match="no measured Ex, only Ez, Ix"):
        load("data", parameter="Ex")


def test_solver_output(reference_data):
    scan = load(reference_data / "formats/gprmax/cylinder_Ascan_2D.out")
    assert (scan.shape, scan.notes["time step"], scan.notes["parameter"][:2]) == ((1, 637), "4.717 ps", "Ez")
