import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from radarshot.io import load, load_batches


@pytest.fixture
def data_frame(profiles, labels):
    return pd.DataFrame(profiles).add_prefix("cell_").assign(label=labels)


def load_text(text, **options):
    Path("a.csv").write_text(text, "utf-8", newline="")
    return load("a.csv", **options)


DIALECTS = {
    "clean": lambda f: f.to_csv(index=False),
    "index": lambda f: f.to_csv(),
    "R": lambda f: f.to_csv(sep=" ", index_label=False, quoting=2),
    "no header": lambda f: f.to_csv(index=False, header=False),
    "numbered header": lambda f: f.rename(columns=lambda name: name.removeprefix("cell_")).to_csv(),
    "Chinese header": lambda f: f.rename(columns={"label": "类别"}).to_csv(index=False),
    "German Excel": lambda f: "\ufeffsep=;\r\n" + f.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
    "quoted commas": lambda f: f.to_csv(index=False, decimal=","),
    "dashes": lambda f: f.to_csv(index=False).replace("\n", "\n-" + ",-" * 64 + "\n", 1),
    "empty first column": lambda f: "".join(f",{line}\n" for line in f.to_csv(index=False).splitlines()),
    "tabs": lambda f: f.to_csv(sep="\t", index=False),
    "title and blanks": lambda f: "Trial 3, 2024\n\n" + f.to_csv(index=False).replace("\n", "\n,,\n"),
    "trailing commas": lambda f: f.to_csv(index=False).replace("\n", ",\n"),
    "spaces": lambda f: f.to_csv(index=False).replace(",", " , ").replace("T 72", "T\xa072"),
    "comment header": lambda f: "# " + f.to_csv(index=False),
    "joined files": lambda f: f[:5].to_csv(index=False) + f[5:].to_csv(index=False).rstrip(),
    "sorted by name": lambda f: f.sort_index(axis=1).to_csv(index=False),
    "remarks": lambda f: f.assign(snr=12.5, remark=["rain"] + [""] * 11).to_csv(index=False),
    "dummies": lambda f: pd.get_dummies(f).to_csv(index=False),
    "one-hot": lambda f: pd.get_dummies(f, prefix="", prefix_sep="", dtype=int).to_csv(index=False),
}


def format_lines(*columns):
    return pd.DataFrame(np.transpose(columns)).to_csv(index=False, header=False)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialects_load_like_the_clean_table(data_frame, profiles, labels, dialect):
    echoes = load_text(DIALECTS[dialect](data_frame))
    assert_array_equal(echoes.values, profiles)
    assert echoes.labels.tolist() == labels
    assert echoes.sources[0] == "a.csv row 0"


def test_workbook_sheet_is_selected(data_frame, profiles, labels):
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"About": ["Trial three"]}).to_excel(book, sheet_name="About", index=False)
        data_frame.to_excel(book, sheet_name="Day 1", index=False, startrow=2, startcol=1)
    echoes = load("a.xlsx")
    assert_array_equal(echoes.values, profiles)
    assert echoes.labels.tolist() == labels
    with pd.ExcelWriter("a.xlsx", mode="a") as book:
        data_frame[:2].to_excel(book, sheet_name="Day 2")
    with pytest.raises(ValueError, match="Day 1, Day 2.*key=.Day 1"):
        load("a.xlsx")
    assert len(load("a.xlsx", key="Day 2")) == 2


def test_metadata_columns_are_loaded_and_others_noted(data_frame):
    extra = {"Azimuth (deg)": np.arange(12), "theta": 75, "pol": "VV", "cell_size_cm": 20, "snr": 9}
    echoes = load_text(data_frame.assign(**extra).to_csv(index=False))
    assert (echoes.azimuth[3], echoes.elevation[3], echoes.polarization[3]) == (3, 15, "VV")
    assert (echoes.cell_size, echoes.notes["not read"]) == (0.2, "snr")


def test_unknown_numeric_column_is_ambiguous(data_frame):
    text = data_frame.drop(columns="label").assign(vehicle=[1.0, 2.0] * 6).to_csv(index=False)
    with pytest.raises(ValueError, match="label_column=.vehicle"):
        load_text(text)
    assert load_text(text, label_column="vehicle").labels.tolist() == ["1", "2"] * 6
    assert load_text(text, label_column="none").shape == (12, 64)


def test_pandas_default_header_is_not_an_echo(profiles):
    assert_array_equal(load_text(pd.DataFrame(profiles).to_csv()).values, profiles)
    with pytest.raises(ValueError, match="label_column=.last"):
        load_text(pd.DataFrame(np.c_[profiles, np.arange(12) % 2]).to_csv(index=False))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1+2i,3 - 4i,0.5j,(1e-1+1e+1j)", [1 + 2j, 3 - 4j, 0.5j, 0.1 + 10j]),
        ("1,5+2i;−3,5i;2", [1.5 + 2j, -3.5j, 2]),
        ("   1.5000000e+00   2.5000000e-01   7.0000000e+00\n", [1.5, 0.25, 7]),
        ('"1,961.5",２．５,3', [1961.5, 2.5, 3]),
        ("1.961,5;2,5;3", [1961.5, 2.5, 3]),
        ("amplitude\n0.5\n2\n0.25\n", [0.5, 2, 0.25]),
    ],
)
def test_number_formats(text, values):
    assert load_text(text).values.tolist() == [values]


def test_ambiguous_comma_needs_the_decimal_option():
    with pytest.raises(ValueError, match="one number or two.*decimal=.comma"):
        load_text("0,5\n2,25\n1,125\n")
    assert load_text("0,5\n2,25\n1,125\n", decimal="comma").values.tolist() == [[0.5, 2.25, 1.125]]
    with pytest.raises(ValueError, match="decimals or thousands"):
        load_text("1,250\t17\t3,500\n")


def test_columns_after_an_axis_are_echoes(profiles):
    table = pd.DataFrame({"Range (m)": 0.25 * np.arange(64), "T72": profiles[0], "BMP2": profiles[1]})
    echoes = load_text(table.to_csv(index=False))
    assert_array_equal(echoes.values, profiles[:2])
    assert (echoes.labels.tolist(), echoes.cell_size) == (["T72", "BMP2"], 0.25)


def test_two_columns_form_a_complex_sweep():
    frequency, sweep = np.linspace(8, 12, 20), 0.1 * np.exp(-0.7j * np.arange(20))
    polar = {"S21 (dB)": 20 * np.log10(abs(sweep)), "Phase (deg)": np.angle(sweep, deg=True)}
    for parts in ({"re": sweep.real, "im": sweep.imag}, polar):
        echoes = load_text(pd.DataFrame({"Freq [GHz]": frequency, **parts}).to_csv(index=False))
        assert_allclose(echoes.values, [sweep])
        assert_allclose(echoes.frequency, frequency * 1e9)
    with pytest.raises(ValueError, match="without phase"):
        load_text(pd.DataFrame({"Freq [GHz]": frequency, "RCS": abs(sweep)}).to_csv(index=False))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b,0.1,,0.3,0.2", "line 4, '' in column 2 is a missing value"),
        ("b,0.1,#N/A,0.3,0.2", "line 4, '#N/A' in column 2 is a missing value"),
        ("b,0.1,nan,0.3,0.2", "line 4, 'nan' in column 2 is a missing value"),
        ("b,0.1,O.2,0.3,0.2", "line 4, 'O.2' in column 2 is not a number"),
        ("b,0.1,(0.2),0.3,0.2", "line 4, '(0.2)' in column 2 is not a number"),
        (",0.1,0.2,0.3,0.2", "line 4, column 0 is empty"),
        ("b,0.1,0.2", "line 4 has 3 fields, but the header has 5"),
        ("b,0.1,0.2,0.3,0.2,0.7", "line 4 has 6 fields"),
        ("Total,0.6,0.8,0.4,0.9", "line 4 is a total"),
    ],
)
def test_invalid_line_is_named(line, message):
    with pytest.raises(ValueError, match="a.csv: .*" + re.escape(message)):
        load_text(f"label,c1,c2,c3,c4\na,0.5,0.1,0.2,0.8\na,0.1,0.7,0.2,0.1\n{line}\n")


@pytest.mark.parametrize("encoding", ["gbk", "gb18030"])
def test_legacy_encoding_needs_the_option(data_frame, labels, encoding):
    data_frame.to_csv("a.csv", encoding=encoding)
    with pytest.raises(ValueError, match="a.csv: the text is not valid utf-8.*encoding="):
        load("a.csv")
    assert load("a.csv", encoding=encoding).labels.tolist() == labels


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32", "utf-8-sig"])
def test_byte_order_mark_selects_the_encoding(data_frame, labels, encoding):
    data_frame.to_csv("a.txt", sep="\t", encoding=encoding)
    assert load("a.txt").labels.tolist() == labels


def test_labels_are_normalized_to_nfc(data_frame):
    text = data_frame.assign(label=["\u00e9", "e\u0301"] * 6).to_csv(index=False)
    assert set(load_text(text).labels) == {"\u00e9"}


def test_chunk_boundaries_do_not_change_the_result(data_frame, profiles, labels, monkeypatch):
    monkeypatch.setattr("radarshot.io.readers.text.CHUNK_BYTES", 333)
    echoes = load_text(DIALECTS["German Excel"](data_frame))
    assert_array_equal(echoes.values, profiles)
    assert echoes.labels.tolist() == labels
    assert len(list(load_batches("a.csv"))) == 12


@pytest.mark.parametrize("gap", ["", "NaN", "NA"])
def test_angles_may_be_missing(tmp_path, gap):
    cells = np.random.default_rng(0).random((3, 16)).round(3)
    header = ",".join(["label", *(f"c{n}" for n in range(16)), "azimuth", "elevation"])
    angles = [(gap, gap), ("10", gap), ("20", "5")]
    format_lines = [",".join(["van", *map(str, row), *pair]) for row, pair in zip(cells, angles, strict=True)]
    (tmp_path / "a.csv").write_text("\n".join([header, *format_lines]))
    echoes = load(tmp_path / "a.csv")
    assert_allclose(echoes.values, cells)
    assert_allclose([echoes.azimuth, echoes.elevation], [[np.nan, 10, 20], [np.nan, np.nan, 5]])


def test_short_line_is_not_padded_with_its_angle(data_frame):
    format_lines = data_frame.drop(columns="label").assign(azimuth=range(12)).to_csv(index=False).splitlines()
    format_lines[5] = format_lines[5].partition(",")[2]
    with pytest.raises(ValueError, match="line 6 has 64 fields"):
        load_text("\n".join(format_lines))


@pytest.mark.parametrize("units", ["cm,V,V", "[cm],-,-", "(cm),,", "cm,mV,a.u."])
def test_unit_row_applies_to_the_axis(profiles, units):
    echoes = load_text(f"Range,tank,van\n{units}\n" + format_lines(20 * np.arange(64), *profiles[:2]))
    assert_array_equal(echoes.values, profiles[:2])
    assert (echoes.cell_size, echoes.labels.tolist()) == (pytest.approx(0.2), ["tank", "van"])


@pytest.mark.parametrize(("unit", "meters"), [("ft", 0.3048), ("in", 0.0254), ("nmi", 1852), ("metres", 1)])
@pytest.mark.parametrize("header", ["Range ({}),tank,van", "Range,tank,van\n{},V,V"])
def test_range_units_are_converted_to_meters(profiles, header, unit, meters):
    echoes = load_text(header.format(unit) + "\n" + format_lines(2 * np.arange(64), *profiles[:2]))
    assert echoes.cell_size == pytest.approx(2 * meters)


def test_unit_row_applies_to_a_sweep():
    kilohertz, degrees = np.linspace(8e6, 12e6, 21), np.linspace(-170, 170, 21)
    echoes = load_text(
        "Frequency,Level,Phase\nkHz,dB,°\n" + format_lines(kilohertz, np.full(21, -20), degrees)
    )
    assert_allclose(echoes.frequency, 1e3 * kilohertz)
    assert_allclose(echoes.values[0], 0.1 * np.exp(1j * np.radians(degrees)))


def test_unit_row_applies_to_metadata_columns(profiles):
    header = "azimuth,stand," + ",".join(f"cell_{n}" for n in range(64))
    text = f"{header}\nrad,m{',-' * 64}\n" + format_lines([np.pi / 2] * 12, [1, 2] * 6, *profiles.T)
    echoes = load_text(text, group_key="stand")
    assert_array_equal(echoes.values, profiles)
    assert_allclose(echoes.azimuth, 90)
    assert echoes.groups.tolist() == ["1", "2"] * 6


def test_decibel_unit_is_not_part_of_the_label(profiles, load_with_hint):
    Path("a.csv").write_text(
        "Range,tank,van\nm,dB,dB\n" + format_lines(range(64), *20 * np.log10(profiles[:2]))
    )
    echoes = load_with_hint("a.csv", "suggests dB")
    assert_allclose(echoes.values, profiles[:2])
    assert echoes.labels.tolist() == ["tank", "van"]


def test_nearly_uniform_first_row_is_not_a_header(profiles):
    profiles[:2, 0] = 0.02, 0.041
    echoes = load_text("range,tank,van\n" + format_lines(0.2 * np.arange(64), *profiles[:2]))
    assert_array_equal(echoes.values, profiles[:2])


@pytest.mark.parametrize("order", ["bin,range,tank,van,bus", "range,tank,range,van,range,bus"])
def test_second_axis_column_is_not_an_echo(profiles, order):
    named = {"bin": np.arange(64), "range": 0.2 * np.arange(64)}
    named |= dict(zip(["tank", "van", "bus"], profiles, strict=False))
    echoes = load_text(f"{order}\n" + format_lines(*map(named.get, order.split(","))))
    assert_array_equal(echoes.values, profiles[:3])
    assert (echoes.cell_size, echoes.labels.tolist()) == (pytest.approx(0.2), ["tank", "van", "bus"])


def test_traces_on_different_axes_are_rejected(profiles):
    columns = [column for n in (1, 2, 3) for column in (n * np.arange(64), profiles[n])]
    with pytest.raises(ValueError, match="different axes"):
        load_text("range,tank,range,van,range,bus\n" + format_lines(*columns))


@pytest.mark.parametrize(
    ("titles", "labels"),
    [
        ("T72_1,T72_2,van_1,van_2", "T72,T72,van,van"),
        ("T72,T72.1,van,van.1", "T72,T72,van,van"),
        ("F_15,F_16,Su-27,van", "F_15,F_16,Su-27,van"),
        ("T72,T62,BMP2,F-16", "T72,T62,BMP2,F-16"),
    ],
)
def test_column_titles_lose_their_serial_numbers(profiles, titles, labels):
    assert load_text(
        f"range,{titles}\n" + format_lines(range(64), *profiles[:4])
    ).labels.tolist() == labels.split(",")


@pytest.mark.parametrize("counter", ["echo", "frame", "id"])
def test_echo_index_column_is_not_a_trace(profiles, counter):
    table = pd.DataFrame(
        {counter: np.repeat(range(12), 64), "range": np.tile(range(64), 12), "level": profiles.ravel()}
    )
    assert_array_equal(load_text(table.to_csv(index=False)).values, profiles)
    shuffled = table.sample(frac=1, random_state=0)
    assert_array_equal(load_text(shuffled.to_csv(index=False)).values, profiles[shuffled[counter].unique()])


@pytest.mark.parametrize("antennas", [[1, 2, 3, 4], ["rx1", "rx2", "rx3", "rx4"]])
@pytest.mark.parametrize("is_long", [False, True])
def test_antenna_column_is_ambiguous(frames, labels, load_with_hint, antennas, is_long):
    table = pd.DataFrame(frames.reshape(-1, 64), [np.repeat(labels, 4), antennas * 12])
    table = table.rename_axis(index=["label", "antenna"], columns="bin")
    (table.stack().rename("value") if is_long else table.add_prefix("s")).to_csv("a.csv")
    echoes = load_with_hint("a.csv", "names 4 antennas.* frame, set", domain="fmcw")
    assert_array_equal(echoes.values, frames)
    assert echoes.labels.tolist() == labels
    assert load_with_hint("a.csv", "names 4 antennas", 1, domain="fmcw").shape == (48, 64)
