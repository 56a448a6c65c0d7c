from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from radarshot.echoes import SPEED_OF_LIGHT, Echoes
from radarshot.io import load, recipe

FREQUENCY = np.linspace(8e9, 12e9, 201)


def simulate_point(meters):
    return np.exp(-4j * np.pi * FREQUENCY * meters / SPEED_OF_LIGHT)


def write_ffe(sweeps, result="RCS", bistatic_offset=0):
    lines = ["##File Type: Far field", "** exported at 20 °C"]
    for column, frequency in enumerate(FREQUENCY):
        for phi, sweep in sweeps.items():
            field = sweep[column]
            lines += [
                f"#FREQUENCY:   {frequency + 10 * (column % 2):.9E} ** Hz".replace("E+", "E+0"),
                f"#Result type: {result}",
                f"#Incident Wave Direction: (  8.5E+001,  {phi})",
                '#  "Theta"  "Phi"  "Re(Etheta)"  "Im(Etheta)"  "Re(Ephi)"  "Im(Ephi)"',
                f"  85  {phi + bistatic_offset}  1E-003  2E-003  {field.real}  {field.imag}\n",
            ]
    Path("a.ffe").write_text("\n".join(lines), "cp1252")
    return "a.ffe"


def test_one_sweep_per_direction():
    echoes = load(write_ffe({45: simulate_point(1), 0: simulate_point(-2)}))
    assert_allclose(echoes.values, [simulate_point(-2), simulate_point(1)])
    assert_allclose(echoes.frequency, FREQUENCY, atol=10.1, rtol=0)
    assert (echoes.azimuth.tolist(), echoes.elevation.tolist(), echoes.polarization) == (
        [0, 45],
        [5, 5],
        None,
    )
    assert_allclose(load("a.ffe", parameter="theta").values, 1e-3 + 2e-3j)


def test_patterns_bistatic_and_truncated_files_are_rejected():
    with pytest.raises(ValueError, match="antenna pattern"):
        load(write_ffe({0: simulate_point(1)}, result="Gain"))
    with pytest.raises(ValueError, match="no monostatic return"):
        load(write_ffe({0: simulate_point(1)}, bistatic_offset=30))
    text = Path(write_ffe({0: simulate_point(1), 45: simulate_point(1)})).read_bytes()
    Path("a.ffe").write_bytes(text[: text.rindex(b"#FREQ")])
    with pytest.raises(ValueError, match="φ = 45° has 200 samples for 201 frequencies"):
        load("a.ffe")


def test_configurations_with_equal_angles_become_channels(load_with_hint):
    def write_configurations(**sweeps):
        texts = {
            name: Path(write_ffe(sweep_by_angle)).read_text("cp1252")
            for name, sweep_by_angle in sweeps.items()
        }
        named = (text.replace("#FREQ", f"#Configuration Name: {n}\n#FREQ") for n, text in texts.items())
        Path("a.ffe").write_text("\n".join(named), "cp1252")
        return "a.ffe"

    assert_allclose(
        load(write_configurations(H={0: simulate_point(1)}, V={0: simulate_point(2)})).values,
        [[simulate_point(1), simulate_point(2)]],
    )
    assert_allclose(load("a.ffe", key="V").values, [simulate_point(2)])
    mismatched = write_configurations(
        H={0: simulate_point(1), 5: simulate_point(3)}, V={0: simulate_point(2)}
    )
    assert_allclose(
        load_with_hint(mismatched, "differ in azimuth").values, [simulate_point(1), simulate_point(3)]
    )


def test_reference_file_matches_its_rcs_column(reference_data):
    echoes = load(reference_data / "formats/feko/boat_monostatic.ffe")
    assert (echoes.shape, *echoes.frequency[[0, -1]]) == ((3, 150), 9.3e9, 9.5e9)
    assert 4 * np.pi * abs(echoes.values[0, 0]) ** 2 == pytest.approx(1983.734)  # the file's RCS column
    with pytest.raises(ValueError, match="antenna pattern"):
        load(reference_data / "formats/feko/bow_tie_antenna.ffe")


def test_files_with_opposite_dominant_components_are_ambiguous(load_with_hint):
    Path("data").mkdir()
    Path(write_ffe({0: simulate_point(1)})).rename("data/bus.ffe")
    Path(write_ffe({0: 1e-5 * simulate_point(1)})).rename("data/van.ffe")
    echoes = load_with_hint("data", "bus.ffe gives phi, but .*van.ffe gives theta")
    assert_allclose(echoes.values, [simulate_point(1), 1e-5 * simulate_point(1)])


def test_measured_sweeps_load_like_simulated_ones_and_combine():
    simulated, sweep = load(write_ffe({0: simulate_point(1)})), simulate_point(2)
    np.savetxt("a.s1p", np.c_[FREQUENCY, sweep.real, sweep.imag], header="Hz S RI R 50")
    assert len(Echoes.concatenate([simulated, load("a.s1p", like=recipe(simulated))])) == 2
