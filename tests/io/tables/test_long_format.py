from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.exceptions import AmbiguousInputError, FileFormatError
from radarshot.io import load

HERTZ = np.linspace(8e9, 12e9, 64)


def build_long_table(values, **columns):
    grid = pd.MultiIndex.from_product([HERTZ / 1e9, np.arange(len(values))], names=["f[GHz]", "phi[deg]"])
    return pd.DataFrame({name: part(values.T.ravel()) for name, part in columns.items()}, grid).reset_index()


TIMES = np.linspace(-4, 4, 64)


PULSE = (1 - 2 * TIMES**2) * np.exp(-(TIMES**2))


@pytest.mark.parametrize("second", ["Impala", "Q5", "Angara", "Phaser"])
def test_target_names_are_not_taken_for_complex_parts(profiles, second):
    pd.DataFrame({"range": 0.2 * np.arange(64), "T72": profiles[0], second: profiles[1]}).to_csv(
        "a.csv", index=False
    )
    assert load("a.csv").labels.tolist() == ["T72", second]


def test_one_sweep_per_direction(profiles):
    sweeps = profiles * np.exp(1j * np.arange(64))
    build_long_table(sweeps, re=np.real, im=np.imag).assign(vehicle="T72").to_csv("a.csv", index=False)
    echoes = load("a.csv")
    assert_allclose(echoes.values, sweeps)
    assert_allclose(echoes.frequency, HERTZ)
    assert (echoes.azimuth.tolist(), set(echoes.labels)) == (list(range(12)), {"T72"})
    build_long_table(sweeps, re=np.real, im=np.imag)[:-1].to_csv("a.csv", index=False)
    with pytest.raises(ValueError, match="63 of the 64 samples"):
        load("a.csv")


@pytest.mark.parametrize("axis", ["bin", "range_bin", "time"])
def test_profiles_are_grouped_by_label(profiles, labels, axis):
    table = {"label": np.repeat(labels, 64), axis: np.tile(range(64), 12), "amplitude": profiles.ravel()}
    pd.DataFrame(table).to_csv("a.csv", index=False)
    echoes = load("a.csv")
    assert_array_equal(echoes.values, profiles)
    assert (echoes.labels.tolist(), echoes.cell_size) == (labels, None)


def test_sweep_without_phase_suggests_domain_and_scale_together(profiles):
    build_long_table(profiles, **{"RCS[dBsm]": lambda x: 20 * np.log10(x)}).to_csv("a.csv", index=False)
    with pytest.raises(ValueError, match="without phase.*domain=.range.* and scale=.db"):
        load("a.csv")
    assert_allclose(load("a.csv", domain="range", scale="db").values, profiles)


def test_nanosecond_time_axis_implies_an_impulse_response():
    pd.DataFrame({"Time (ns)": 0.1 * np.arange(64), "Ez": PULSE}).to_csv("a.csv", index=False)
    echoes = load("a.csv")
    assert (echoes.domain, echoes.cell_size) == ("time", pytest.approx(0.015, rel=1e-3))


SWEEP = 0.05 * np.exp(-2j * np.pi * HERTZ * 1e-9)


def format_sweep(header, first, second, delimiter, unit=1):
    rows = np.c_[HERTZ / unit, first, second]
    return f"{header}\n" + "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("delimiter", [";", "\t", " "])
def test_rohde_schwarz_angle_is_in_degrees(delimiter):
    header = delimiter.join(["freq[Hz]", "db:Trc1_S21", "ang:Trc1_S21", ""])
    Path("a.csv").write_text(
        format_sweep(header, 20 * np.log10(abs(SWEEP)), np.angle(SWEEP, deg=True), delimiter)
    )
    assert_allclose(load("a.csv").values, [SWEEP])


def test_formatted_data_pair_is_ambiguous_unless_it_is_scalar(load_with_hint):
    header = "Frequency, Formatted Data, Formatted Data"
    Path("a.csv").write_text(format_sweep(header, SWEEP.real, SWEEP.imag, ", "))
    with pytest.raises(AmbiguousInputError, match="real and imaginary"):
        load("a.csv")
    Path("a.csv").write_text(format_sweep(header, abs(SWEEP + 0.02), np.zeros(64), ", "))
    assert_allclose(load_with_hint("a.csv", "without phase").values, [abs(SWEEP + 0.02)])


def write_cst(names):
    header = '#Parameters = {{radius={0}; height=2}}\n#"Frequency / GHz"\t"{1} [Re]"\t"{1} [Im]"\n#-----'
    runs = (
        format_sweep(header.format(run, name), run * SWEEP.real, run * SWEEP.imag, "\t", 1e9)
        for run, name in enumerate(names, 1)
    )
    Path("a.txt").write_text("".join(runs))
    return "a.txt"


def test_cst_parameter_sweep_gives_one_echo_per_run():
    echoes = load(write_cst(["S1,1 (1)", "S1,1 (2)", "S1,1 (3)"]))
    assert_allclose(echoes.values, [SWEEP, 2 * SWEEP, 3 * SWEEP])
    assert_allclose(echoes.frequency, HERTZ)
    with pytest.raises(FileFormatError, match="more data, of S2,1"):
        load(write_cst(["S1,1 (1)", "S2,1 (1)"]))


@pytest.mark.parametrize("margin", ["", ",", ",,"])
@pytest.mark.parametrize("units", ["", "-,-,-", "[-],[-],[-]", "m,-,-"])
def test_empty_columns_and_a_row_of_dashes_are_ignored(profiles, margin, units):
    table = pd.DataFrame({"range": 0.2 * np.arange(64), "tank": profiles[0], "van": profiles[1]})
    header, *rows = table.to_csv(index=False).splitlines()
    Path("a.csv").write_text("Trial\n" + "".join(f"{margin}{line}\n" for line in [header, units, *rows]))
    echoes = load("a.csv")
    assert_array_equal(echoes.values, profiles[:2])
    assert (echoes.labels.tolist(), echoes.cell_size) == (["tank", "van"], pytest.approx(0.2))
