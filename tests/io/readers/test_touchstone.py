"""Touchstone and analyzer CSV files, against the format's definitions and scikit-rf."""

from pathlib import Path

import numpy as np
import pytest
import skrf
from numpy.testing import assert_allclose
from skrf.io.touchstone import Touchstone

from radarshot.io import load

GHZ = np.linspace(8, 12, 16)


def generate_s_matrix(ports):
    return 0.2 * np.random.default_rng(ports).normal(size=(16, ports, ports, 2)) @ [1, 1j]


def load_s_matrix(name, ports=2):
    parameters = [f"S{row + 1}{column + 1}" for row, column in np.ndindex(ports, ports)]
    return load(name, parameter=parameters).by_channel[0].T.reshape(-1, ports, ports)


def write_network(name, head, columns, tail="", frequency=GHZ):
    table = np.c_[frequency, np.ascontiguousarray(columns).view(float)]
    Path(name).write_text(head + "".join(" ".join(map(str, row)) + "\n" for row in table) + tail)
    return name


def format_version_2_header(options, keywords=""):
    counts = f"[Number of Ports] 2\n{keywords}[Number of Frequencies] 16"
    return f"[Version] 2.0\n# {options}\n{counts}\n[Network Data]\n"


PAIRS = {
    "{}(DB),{}(DEG)": lambda s: (20 * np.log10(abs(s)), np.angle(s, deg=True)),
    "{}(REAL),{}(IMAG)": lambda s: (s.real, s.imag),
    "{}(MAG),{}(DEG)": lambda s: (abs(s), np.angle(s, deg=True)),
    "re:Trc1_{},im:Trc1_{}": lambda s: (s.real, s.imag),
    "{} Log Mag(dB),{} Phase(rad)": lambda s: (20 * np.log10(abs(s)), np.angle(s)),
}


@pytest.mark.parametrize("form", ["ri", "ma", "db"])
@pytest.mark.parametrize("ports", [1, 2, 3, 5])
def test_reads_files_written_by_scikit_rf(ports, form):
    skrf.Network(f=GHZ, f_unit="GHz", s=generate_s_matrix(ports)).write_touchstone("a", form=form)
    assert_allclose(load_s_matrix(f"a.s{ports}p", ports), generate_s_matrix(ports))


@pytest.mark.parametrize("kind", "zyhg")
def test_z_y_h_g_parameters_are_converted_to_s(kind):
    s, convert = generate_s_matrix(2), getattr(skrf.network, f"s2{kind}")
    normalized = convert(s, 1).swapaxes(1, 2).reshape(16, 4)
    assert_allclose(load_s_matrix(write_network("a.s2p", f"# GHz {kind} RI R 75\n", normalized)), s)
    head = format_version_2_header(f"GHz {kind} RI", "[Two-Port Data Order] 12_21\n[Reference] 50\n75\n")
    assert_allclose(
        load_s_matrix(write_network("a.ts", head, convert(s, [50, 75]).reshape(16, 4), "[End]\n")), s
    )


@pytest.mark.parametrize("order", ["12_21", "21_12"])
@pytest.mark.parametrize("triangle", ["Lower", "Upper"])
def test_triangular_matrix_is_symmetrized(triangle, order):
    s = generate_s_matrix(2) + generate_s_matrix(2).swapaxes(1, 2)
    head = format_version_2_header("RI GHz", f"[Two-Port Data Order] {order}\n[Matrix Format] {triangle}\n")
    assert_allclose(load_s_matrix(write_network("a.ts", head, s.reshape(16, 4)[:, [0, 1, 3]])), s)


def test_noise_data_is_skipped_and_overlapping_segments_are_merged():
    columns = generate_s_matrix(2).reshape(16, 4)
    assert load(write_network("a.s2p", "# RI\n", columns, "8 1.2 0.5 40 0.3\n9 1.3 0.5 45 0.3\n")).shape == (
        1,
        16,
    )
    segments = np.r_[1:9, 7:15]
    echoes = load(write_network("a.s2p", "# RI\n", columns, frequency=segments))
    assert_allclose(echoes.frequency, 1e9 * np.arange(1, 15))
    assert_allclose(echoes.values[0, [6, -1]], [columns[[6, 8], 1].mean(), columns[-1, 1]])


def test_truncated_file_is_rejected():
    columns = generate_s_matrix(2).reshape(16, 4)
    write_network("a.ts", format_version_2_header("RI"), columns[:10], frequency=GHZ[:10])
    write_network("a.s2p", "# RI\n", columns, "12.5 0.1 0.2 0.3 0.4\n")
    for name in ("a.ts", "a.s2p"):
        with pytest.raises(ValueError, match="truncated"):
            load(name)


def test_directory_with_different_s_parameters_is_ambiguous(load_with_hint):
    Path("data").mkdir()
    write_network("data/car.s1p", "# RI\n", generate_s_matrix(1)[:, 0])
    write_network("data/tank.s2p", "# RI\n", generate_s_matrix(2).reshape(16, 4))
    assert_allclose(
        load_with_hint("data", "gives S11, but").values, [generate_s_matrix(n)[:, 0, 0] for n in (1, 2)]
    )


@pytest.mark.parametrize("pair", PAIRS)
def test_analyzer_csv_column_pairs_become_complex(pair):
    s11, s21 = generate_s_matrix(2)[:, :, 0].T
    header = ",".join(["Freq(Hz)", pair.format("S11", "S11"), pair.format("S21", "S21")])
    rows = np.column_stack([GHZ * 1e9, *PAIRS[pair](s11), *PAIRS[pair](s21)])
    head = f"!CSV A.01.01\n!Maker,1,2,3,4\n\nBEGIN CH1_DATA\n{header}"
    np.savetxt("a.csv", rows, delimiter=",", header=head, footer="END", comments="", newline="\r\n")
    assert_allclose(load("a.csv").values, [s21])
    assert_allclose(load("a.csv", parameter="S21,S11").values, [[s21, s11]])
    np.savetxt("a.csv", rows, delimiter=",", header=head, comments="")
    with pytest.raises(ValueError, match="no END"):
        load("a.csv")


def test_reference_files_match_scikit_rf(reference_data):
    paths = list((reference_data / "formats/touchstone").glob("*.[sS][12][pP]"))
    assert len(paths) >= 3
    for path in paths:
        frequency, matrix = Touchstone(path).get_sparameter_arrays()
        assert_allclose(load(path).values[0], matrix[:, -1, 0])
        assert_allclose(load(path).frequency, frequency)
    echoes = load(reference_data / "formats/keysight/5.csv")
    assert (echoes.shape, *echoes.frequency[[0, -1]]) == ((1, 201), 3e9, 4e9)
    first = echoes.values[0, 0]
    assert_allclose([20 * np.log10(abs(first)), np.angle(first, deg=True)], [-62.63, 139.9], atol=0.01)


def test_reference_files_have_expected_values(reference_data):
    directory = reference_data / "formats/touchstone"
    echoes = load(directory / "05.S2P")
    assert (echoes.shape, *echoes.frequency[[0, -1]]) == ((1, 10_001), 1e5, 6.5e9)
    assert 20 * np.log10(abs(echoes.values[0, 0])) == pytest.approx(-88.60148)
    with pytest.raises(ValueError, match="no measured S22"):
        load(directory / "05.S2P", parameter="S22")
    assert load(directory / "ring_slot_measured.s1p").shape == (1, 101)
    assert load(directory / "RS_ZVR_1.20_beta_f.s2p").frequency.tolist() == [1000]
