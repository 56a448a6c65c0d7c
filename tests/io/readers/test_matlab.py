import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat
from scipy.sparse import csc_array

from radarshot.io import load


def save_version_7_3(path, variables):
    """As MATLAB's save -v7.3: HDF5 after a 512-byte header, with arrays transposed and text in UTF-16."""

    def write(group, name, value):
        if isinstance(value, dict):
            item, kind = group.create_group(name), "struct"
            for field, member in value.items():
                write(item, field, member)
        elif isinstance(value, str):
            item, kind = group.create_dataset(name, data=np.array([[ord(c)] for c in value], "u2")), "char"
        elif (array := np.atleast_2d(value)).dtype == object:
            store = group.file.require_group("#refs#")
            references = [[write(store, str(len(store)), member).ref] for member in value]
            item, kind = group.create_dataset(name, data=references, dtype=h5py.ref_dtype), "cell"
        else:
            parts = np.rec.fromarrays([array.real, array.imag], names="real,imag")
            item, kind = (
                group.create_dataset(name, data=(parts if array.dtype == complex else array).T),
                "double",
            )
        item.attrs["MATLAB_class"] = np.bytes_(kind)
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with Path(path).open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.fixture(params=[savemat, save_version_7_3], ids=["v5", "v7.3"])
def save_variables(request):
    def write(**variables):
        request.param("a.mat", variables)
        return "a.mat"

    return write


def to_cell_array(items):
    array = np.empty(len(items), object)
    array[:] = list(items)
    return array


def test_complex_array_is_found_in_a_nested_struct(save_variables, profiles):
    iq = profiles * np.exp(1j * np.arange(64))
    echoes = load(
        save_variables(run={"radar": {"CoHH": iq, "fc": 9.5e9}}, position=[1.0, 5.0, 2.0], site="range 2")
    )
    assert_array_equal(echoes.values, iq)
    assert echoes.labels is None


def test_label_count_determines_orientation(save_variables, profiles, labels):
    for matrix in (profiles, profiles.T):
        echoes = load(
            save_variables(abs_RP=matrix, labels=to_cell_array(labels), theta=75.0, phi=np.arange(12.0))
        )
        assert_array_equal(echoes.values, profiles)
        assert echoes.labels.tolist() == labels
        assert (echoes.elevation[3], echoes.azimuth[3]) == (15, 3)


@pytest.mark.parametrize("store", [lambda y: y + 0.0, lambda y: np.eye(3)[y], lambda y: np.eye(3)[y].T])
def test_numeric_and_one_hot_labels(save_variables, profiles, store):
    assert load(save_variables(X=profiles, Y=store(np.arange(12) % 3))).labels.tolist() == [0, 1, 2] * 4


def test_range_axis_determines_orientation_and_cell_size(save_variables, profiles):
    echoes = load(save_variables(data=profiles.T, range_axis=0.15 * np.arange(64)))
    assert_array_equal(echoes.values, profiles)
    assert echoes.cell_size == pytest.approx(0.15)


def test_plot_x_is_an_axis_and_y_an_echo(save_variables, profiles):
    assert_array_equal(load(save_variables(x=np.linspace(-5, 5, 64), y=profiles[0])).values, profiles[:1])


def test_frequencies_imply_sweeps_unless_named_as_profiles(save_variables, profiles):
    iq, gigahertz = profiles * (1 + 1j), np.linspace(9, 10, 64)
    echoes = load(save_variables(Es=iq.T, freqGHz=gigahertz))
    assert_array_equal(echoes.values, iq)
    assert_allclose(echoes.frequency, gigahertz * 1e9)
    assert load(save_variables(hrrp=iq.T, freqGHz=gigahertz)).frequency is None
    with pytest.raises(ValueError, match="frequency_unit=.GHz"):
        load(save_variables(Es=iq, f=gigahertz))
    assert load("a.mat", frequency_unit="GHz").frequency[0] == 9e9


def test_several_arrays_need_a_key(save_variables, profiles):
    with pytest.raises(ValueError, match=r"a.mat: .*plane1 \(5 × 64\).*key="):
        load(save_variables(plane1=profiles[:5], plane2=profiles[5:]))
    assert_array_equal(load("a.mat", key="plane2").values, profiles[5:])
    echoes = load("a.mat", key="plane*")
    assert_array_equal(echoes.values, profiles)
    assert echoes.labels.tolist() == ["plane1"] * 5 + ["plane2"] * 7


def test_cell_array_of_vectors_is_stacked(save_variables, profiles):
    assert_array_equal(load(save_variables(echoes=to_cell_array(profiles))).values, profiles)
    with pytest.raises(ValueError, match=r"echoes\{3\} has 63 samples"):
        load(save_variables(echoes=to_cell_array([*profiles[:2], profiles[2, 1:]])))


def test_cell_array_of_structs_is_stacked(save_variables, profiles, labels):
    echoes = load(
        save_variables(
            runs=to_cell_array([{"hrrp": x, "label": y} for x, y in zip(profiles, labels, strict=True)])
        )
    )
    assert_array_equal(echoes.values, profiles)
    assert echoes.labels.tolist() == labels


def test_struct_array_and_char_matrix_give_labels(profiles, labels):
    runs = np.array(list(zip(profiles, labels, strict=True)), [("hrrp", object), ("name", object)])
    for variables in ({"runs": runs}, {"hrrp": profiles, "label": np.array(labels)}):
        savemat("a.mat", variables)
        echoes = load("a.mat")
        assert_array_equal(echoes.values, profiles)
        assert echoes.labels.tolist() == labels


def test_opaque_labels_are_rejected(profiles):
    def pack_element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    savemat("handle.mat", {"h": np.uint32([1, 2])})
    names = b"".join(pack_element(1, name) for name in (b"labels", b"MCOS", b"string"))
    opaque = pack_element(
        14, pack_element(6, struct.pack("<II", 17, 0)) + names + Path("handle.mat").read_bytes()[128:]
    )
    savemat("a.mat", {"hrrp": profiles})
    Path("a.mat").write_bytes(Path("a.mat").read_bytes() + opaque)
    with pytest.raises(ValueError, match=r"cellstr\(labels\)"):
        load("a.mat")
    assert_array_equal(load("a.mat", label_key="none").values, profiles)


def test_version_7_3_complex_integers(profiles):
    iq = np.round(1000 * profiles * np.exp(1j * np.arange(64) ** 2))
    save_version_7_3(
        "a.mat", {"run": {"iq": np.rec.fromarrays([iq.real, iq.imag], [("real", "i2"), ("imag", "i2")])}}
    )
    assert_array_equal(load("a.mat").values, iq)


def test_truncated_file_is_rejected(save_variables, profiles):
    path = Path(save_variables(hrrp=profiles))
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(ValueError, match="a.mat: truncated"):
        load(path)


def test_struct_per_target_gives_label_and_angles(save_variables, profiles):
    tank = {"hrrp": profiles[:6], "azimuth": np.arange(6.0)}
    echoes = load(save_variables(tank=tank, van={"hrrp": profiles[6:]}), key="*")
    assert_array_equal(echoes.values, profiles)
    assert echoes.labels.tolist() == ["tank"] * 6 + ["van"] * 6
    assert_array_equal(echoes.azimuth, [*range(6), *[np.nan] * 6])


def test_numbered_fields_in_target_structs_are_ambiguous(save_variables, profiles):
    tank, van = ({"echo1": first, "echo2": second} for first, second in (profiles[:2], profiles[2:4]))
    with pytest.raises(ValueError, match="identify a target or an echo"):
        load(save_variables(tank=tank, van=van), key="*")


@pytest.mark.parametrize("shots", [3, 4])
def test_cell_per_target_takes_the_label_at_its_index(save_variables, profiles, shots):
    targets, matrices = ["van", "bus", "tank"], np.empty(3, object)
    for n in range(3):
        matrices[n] = profiles[n * shots : (n + 1) * shots]
    echoes = load(save_variables(data=matrices, labels=to_cell_array(targets)), key="*")
    assert_array_equal(echoes.values, profiles[: 3 * shots])
    assert_array_equal(echoes.labels, np.repeat(targets, shots))


def test_axis_repeated_in_each_struct_is_merged(save_variables, profiles):
    sweeps, frequency = profiles * np.exp(1j * np.arange(64)), np.linspace(8e9, 12e9, 64)
    echoes = load(save_variables(runs=to_cell_array([{"S21": sweep, "freq": frequency} for sweep in sweeps])))
    assert_array_equal(echoes.values, sweeps)
    assert_array_equal(echoes.frequency, frequency)
    assert (
        load(
            save_variables(runs=to_cell_array([{"hrrp": profile, "dr": 0.2} for profile in profiles]))
        ).cell_size
        == 0.2
    )


def test_sparse_matrices_are_densified(profiles):
    one_hot = csc_array(np.eye(3)[np.arange(12) % 3])
    savemat("v5.mat", {"x": csc_array(profiles), "label": one_hot})
    save_version_7_3("v73.mat", {"x": profiles})
    with h5py.File("v73.mat", "a") as file:
        group = file.create_group("label")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=np.uint64(12))
        group.update(data=one_hot.data, ir=one_hot.indices.astype("u8"), jc=one_hot.indptr.astype("u8"))
    for echoes in (load("v5.mat"), load("v73.mat")):
        assert_array_equal(echoes.values, profiles)
        assert echoes.labels.tolist() == [0, 1, 2] * 4
