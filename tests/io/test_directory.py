from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from radarshot.io import load, load_batches


def write_array(name, values):
    path = Path("data", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".mat":
        savemat(path, {"CoHH": values})
    elif path.suffix == ".npy":
        np.save(path, values)
    else:
        np.savetxt(path, values, delimiter="," if path.suffix == ".csv" else " ")


def write_arrays(names, profiles):
    for name, echo in zip(names, profiles, strict=False):
        write_array(name, echo)


def format_stems(bases, form, numbers):
    return [form.format(base, number) for base in bases for number in numbers]


LABEL_FILES = {
    "y.txt": lambda y, name: Path(name).write_text("\n".join(y), "utf-8"),
    "y.csv": lambda y, name: pd.Series(y).to_csv(name),
    "labels.csv": lambda y, name: pd.Series(y).to_csv(name, index=False),
    "label.csv": lambda y, name: pd.get_dummies(y, dtype=int).to_csv(name, index=False),
    "y.xlsx": lambda y, name: pd.DataFrame({"vehicle": y}).to_excel(name, index=False),
    "y.npy": lambda y, name: np.save(name, y),
    "y.mat": lambda y, name: savemat(name, {"y": y}),
}


def test_class_directories_may_mix_formats(profiles):
    write_array("007/echo_2.mat", profiles[0])
    write_array("007/echo_10.txt", profiles[1])
    write_array("NA/rest.csv", profiles[2:8])
    write_array("歼-20/all.npy", profiles[8:])
    for system_file in (".DS_Store", "007/._echo_2.mat", "NA/Thumbs.db", "README.txt", "NA/plot.png"):
        Path("data", system_file).write_text("no data")
    echoes = load("data")
    assert_array_equal(echoes.values, profiles)
    assert echoes.labels.tolist() == ["007"] * 2 + ["NA"] * 6 + ["歼-20"] * 4
    assert echoes.sources[1:3].tolist() == [
        str(Path("data/007/echo_10.txt")),
        f"{Path('data/NA/rest.csv')} row 0",
    ]
    assert echoes.notes["files not read"] == "plot.png"


def test_file_names_give_labels_and_angles(profiles):
    write_arrays(["A2_hrrp_theta_75.0_phi_0.4_D_353.08.mat", "A22_hrrp_theta_95_phi_-12.5_D_1.mat"], profiles)
    echoes = load("data")
    assert echoes.labels.tolist() == ["A2", "A22"]
    assert (echoes.elevation.tolist(), echoes.azimuth.tolist()) == ([15, -5], [0.4, -12.5])


def test_serial_numbers_are_removed_from_labels(profiles):
    write_arrays(
        ["A22_hrrp_measured_1.mat", "F-16 (2).npy", "F-16_001.npy", "Su-27.npy", "歼20_3.npy"], profiles
    )
    assert load("data").labels.tolist() == ["A22", "F-16", "F-16", "Su-27", "歼20"]


def test_file_of_many_echoes_is_one_class(profiles):
    write_arrays(["plane1.mat", "plane_2.mat"], np.split(profiles, 2))
    assert load("data").labels.tolist() == ["plane1"] * 6 + ["plane_2"] * 6
    assert load("data/plane1.mat").labels is None


def test_pattern_extracts_its_fields(profiles):
    write_arrays(["run1-T_72-HH-30deg.npy", "run2-BMP2-VV-7.5deg.npy"], profiles)
    echoes = load("data", pattern="run*-{label}-{polarization}-{azimuth}deg", polarization="mixed")
    assert echoes.labels.tolist() == ["T_72", "BMP2"]
    assert (echoes.polarization.tolist(), echoes.azimuth.tolist()) == (["HH", "VV"], [30, 7.5])
    with pytest.raises(ValueError, match="run2-BMP2-VV-7.5deg.npy does not match"):
        load("data", pattern="run1-{label}-*")
    with pytest.raises(ValueError, match="not {lable}"):
        load("data", pattern="{lable}")


def test_varying_directory_level_is_the_class(profiles):
    write_arrays(["train/a/raw/1.npy", "train/b/raw/1.npy"], profiles)
    assert load("data").labels.tolist() == ["a", "b"]
    write_array("test/b/raw/1.npy", profiles[2])
    with pytest.raises(ValueError, match=r"pattern=.\*/{label}/\*/\*"):
        load("data")
    assert load("data", pattern="*/{label}/*/*").labels.tolist() == ["b", "a", "b"]


def test_file_outside_class_directories_is_rejected(profiles):
    write_arrays(["a/1.npy", "loose.npy"], profiles)
    with pytest.raises(ValueError, match="loose.npy is outside the class directories"):
        load("data")


def test_label_column_is_detected_across_single_echo_files(profiles):
    write_arrays([f"{row}.npy" for row in range(12)], np.c_[profiles, np.arange(12) % 3])
    with pytest.raises(ValueError, match="label_column=.last"):
        load("data")
    assert load("data", label_column="last").labels.tolist() == [0, 1, 2] * 4


@pytest.mark.parametrize("files", [2, 100], ids=["across batches", "within a batch"])
def test_length_mismatch_names_both_files(profiles, monkeypatch, files):
    monkeypatch.setattr("radarshot.io.directory.BATCH_FILES", files)
    write_arrays(["a/1.npy", "a/2.npy", "b/1.npy"], [*profiles[:2], profiles[2, 1:]])
    with pytest.raises(ValueError, match=r"63 cells in data.b.1.npy, but 64 cells in data.a.1.npy"):
        list(load_batches("data"))


def test_nan_error_names_the_file(profiles):
    profiles[5, 9] = np.nan
    write_arrays([f"a/{row}.mat" for row in range(12)], profiles)
    with pytest.raises(ValueError, match=r"a.5.mat contains NaN"):
        load("data")


def test_empty_directory_is_rejected():
    Path("data").mkdir()
    with pytest.raises(ValueError, match="has no data files"):
        load("data")


def test_model_numbers_in_names_are_ambiguous(tmp_path):
    for name in ("Su_27", "Su_35"):
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(0).random(64))
    with pytest.raises(ValueError, match="Su_27 and Su_35 may be two targets"):
        load(tmp_path)
    assert list(load(tmp_path, pattern="{label}").labels) == ["Su_27", "Su_35"]
    assert list(load(tmp_path, pattern="{label}_*").labels) == ["Su", "Su"]


@pytest.mark.parametrize(
    ("stems", "expected"),
    [
        (["BMP2-000", "BMP2-001", "D7-002", "D7-003"], {"BMP2", "D7"}),
        (format_stems(["car", "tank"], "{}{}", range(1, 4)), {"car", "tank"}),
        (format_stems(["T72", "BMP2"], "{} {}", range(1, 3)), {"T72", "BMP2"}),
        (format_stems(["F-16", "Su-27"], "{}_{}", range(17, 20)), {"F-16", "Su-27"}),
        (["01_car", "02_tank", "03_car"], {"car", "tank"}),
        (["F-15", "F-16", "Su-27", "Su-35"], None),
        (["plane1", "plane2", "plane3"], None),
        (["T72", "T80", "BMP1", "BMP2"], None),
        (["HV", "LV", "HH-60"], None),
        (["License plate", "readme_drone"], None),
    ],
)
def test_serial_numbers_are_distinguished_from_model_numbers(profiles, stems, expected):
    write_arrays([f"{stem}.npy" for stem in stems], profiles)
    assert set(load("data").labels) == (expected or set(stems))


@pytest.mark.parametrize(
    "stems",
    [["F_15", "F_16", "B_52"], ["Mi_8", "Ka_52"], format_stems("F", "{}_{}", (14, 15, 16, 18, 22, 35))],
)
def test_ambiguous_names_raise_only_if_labels_are_needed(profiles, load_with_hint, stems):
    write_arrays([f"{stem}.npy" for stem in stems], profiles)
    assert set(load_with_hint("data", "may be").labels) == set(stems)
    assert next(load_batches("data", like={"gain": "ignore"})).labels is None


def test_numbered_files_of_many_echoes_are_ambiguous(profiles, load_with_hint):
    write_arrays(format_stems(["BMP2", "T72"], "{}_{}.npy", (1, 2)), np.split(profiles, 4))
    assert load_with_hint("data", "may be two targets", 1).labels.tolist() == ["BMP2"] * 6 + ["T72"] * 6


@pytest.mark.parametrize("form", ["{}/{}.npy", "{}/{}/1.npy", "{}/{}_1.npy", "{1}/{0}/1.npy"])
def test_session_directories_become_groups(profiles, load_with_hint, form):
    write_arrays([form.format(day, label) for day in ("day1", "day2") for label in ("car", "tank")], profiles)
    echoes = load_with_hint("data", "which part of .* is the class")
    assert set(zip(echoes.groups, echoes.labels, strict=True)) == set(
        product(("day1", "day2"), ("car", "tank"))
    )


def test_class_directory_does_not_override_stored_labels(profiles, load_with_hint):
    Path("data/monday").mkdir(parents=True)
    for label in ("car", "tank"):
        np.savez(f"data/monday/{label}.npz", x=profiles, label=label)
    assert set(load_with_hint("data", "store several labels").labels) == {"car", "tank"}


@pytest.mark.parametrize("defect", ["empty", "NaN", "short"])
def test_skip_bad_skips_and_lists_invalid_files(profiles, load_with_hint, defect):
    write_arrays([f"a/{row}.npy" for row in range(12)], profiles)
    write_array("a/0.npy", profiles[0, 1:] if defect == "short" else profiles[0] * np.nan)
    if defect == "empty":
        Path("data/a/0.npy").write_bytes(b"")
    with pytest.warns(UserWarning, match="Skipped: .*0.npy"):
        echoes = load_with_hint("data", "0.npy.*skip_bad=True")
    assert_array_equal(echoes.values, profiles[1:])
    assert echoes.notes["left out"] == "a/0.npy"


@pytest.mark.parametrize("name", ["plain", "take--2", "has negative values", "echo at dawn"])
def test_hint_depends_on_the_error_type_and_not_on_the_file_name(profiles, name):
    write_arrays([f"a/{row}.npy" for row in range(12)], profiles)
    write_array(f"a/{name}.npy", profiles[0] * np.nan)
    with pytest.raises(ValueError, match=f"{name}.npy contains NaN.*skip_bad=True"):
        load("data")
    write_array(f"a/{name}.npy", 20 * np.log10(profiles[0]))
    with pytest.raises(ValueError, match=f"{name}.npy has negative.*scale=.db") as caught:
        load("data")
    assert "skip_bad" not in str(caught.value)


def test_metadata_error_names_the_file(profiles):
    Path("data").mkdir()
    for day in range(3):
        np.savez(
            f"data/{day}.npz",
            x=profiles,
            label=np.arange(12) % 2,
            group=np.where(day == 2, np.nan, [day] * 12),
        )
    with pytest.raises(ValueError, match=r"2\.npz: .*group"):
        load("data")


@pytest.mark.parametrize("name", LABEL_FILES)
def test_label_file_formats(profiles, labels, load_with_hint, name):
    write_array("X.csv", profiles)
    LABEL_FILES[name](labels, f"data/{name}")
    assert load("data/X.csv", label_file=f"data/{name}").labels.tolist() == labels
    with pytest.raises(ValueError, match=f"label_file=.data.{name}"):
        load("data")
    assert load("data", label_file=f"data/{name}").labels.tolist() == labels
    write_array("X.csv", profiles[2:])
    with pytest.raises(ValueError, match="labels for 10 echoes"):
        load("data/X.csv", label_file=f"data/{name}")


def test_label_file_matches_rows_by_file_name(profiles, labels):
    files = [f"{row}.npy" for row in range(12)]
    write_arrays(files, profiles)
    pd.DataFrame({"file": files, "vehicle": labels, "day": range(12)})[::-1].to_csv("y.csv", index=False)
    echoes = load("data", label_file="y.csv", group_key="day")
    assert (echoes.labels.tolist(), echoes.groups.astype(int).tolist()) == (labels, list(range(12)))


def test_files_that_are_read_ahead_keep_their_order_and_errors():
    profiles = np.random.default_rng(0).random((70, 64)) + 10 * (np.arange(64) == 30)
    for index, profile in enumerate(profiles):
        write_array(f"van/{index}.mat", profile)
    np.testing.assert_allclose(load("data").values, profiles, rtol=1e-6)
    for index in (35, 40):
        Path(f"data/van/{index}.mat").write_bytes(b"MATLAB 5.0")
    with pytest.raises(ValueError, match=r"35\.mat: truncated"):
        load("data")
    with pytest.warns(UserWarning, match=r"(35|40)\.mat: truncated"):
        remaining = load("data", skip_bad=True)
    np.testing.assert_allclose(remaining.values, np.delete(profiles, [35, 40], 0), rtol=1e-6)
