"""Whatever a file contains, it loads as valid echoes or raises an error that names it."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from radarshot.io import load

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def serialize_numpy(save, *args, **arrays):
    stream = io.BytesIO()
    save(stream, *args, **arrays)
    return stream.getvalue()


MATRIX = np.random.default_rng(0).random((3, 4)).round(2)


FEKO = '#Frequency: {}E+009\n#Incident Wave Direction: (85, 0)\n#"Theta" "Phi" "Re(Etheta)" "Im(Etheta)" '


SAMPLES = {
    "header.csv": b"Trial\nlabel,az,c0,c1,c2\na,1,0.5,0.1,0.7\nb,2,0.2,0.9,0.3\n007,3,1+2i,0.4,0.1\n",
    "bare.csv": b"0,5;0,1;0,7;1;0\n0,2;0,9;0,3;0;1\n0,8;0,4;0,1;1;0\n",
    "one-hot.csv": b"c0,c1,c2,label_a,label_b\n0.5,0.1,0.7,True,False\n0.2,0.9,0.3,False,True\n",
    "sweep.txt": b"f_GHz\tre\tim\n8\t0.1\t0.2\n9\t-0.3\t0.1\n10\t0.2\t0.5\n",
    "a.ffe": "".join(FEKO.format(f) + '"Re(Ephi)" "Im(Ephi)"\n85 0 1 2 3 4\n' for f in (8, 9)).encode(),
    "a.s1p": b"! trial\n# GHz S RI R 50\n8 0.1 0.2\n9 -0.3 0.1\n10 0.2 0.5\n",
    "a.json": b'{"monostatic_file": "a.h5", "frequency_units": "GHz"}',
    "a.npy": serialize_numpy(np.save, MATRIX),
    "a.npz": serialize_numpy(np.savez, x=MATRIX, label=["a", "b", "c"]),
}


fuzz = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


PIECES = [*b', ; \t \n \r " # - . i 0 7 nan inf 1e999 1e308 label \x00 \xff'.split(b" "), b" ", b""]


EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.sampled_from([0, 0, 1, 1, 3, 999]), st.sampled_from(PIECES))
)


OPTIONS = st.sampled_from(
    [{}, {}, {"label_column": -1}, {"cell_columns": "1:"}, {"echoes_in": "columns"}, {"scale": "db"}]
)


def assert_loads_or_raises(name, **options):
    try:
        echoes = load(name, **options)
    except ValueError as error:
        # Intended messages end with a period, unlike those that NumPy or Python raise.
        assert name in str(error)
        assert str(error).endswith("."), error
    else:
        assert np.isfinite(echoes.values).all()
        assert len(echoes.sources) == len(echoes)


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"a.json"}))  # which names a file that is absent
def test_unmodified_samples_load(name):
    """Otherwise the corrupted variants could all be rejected for an unrelated reason."""
    Path(name).write_bytes(SAMPLES[name])
    assert len(load(name, **{"cell_columns": ":3"} if name == "bare.csv" else {}))


@pytest.mark.parametrize("name", SAMPLES)
@fuzz
@given(edits=EDITS, options=OPTIONS)
def test_corrupted_files_load_or_raise_a_clear_error(name, edits, options):
    data = SAMPLES[name]
    for offset, length, piece in edits:
        start = offset % (len(data) + 1)
        data = data[:start] + piece + data[start + length :]
    Path(name).write_bytes(data)
    assert_loads_or_raises(name, **options)


@fuzz
@given(
    variables=st.dictionaries(
        st.sampled_from(["x", "hrrp", "y", "label", "frequency", "range", "azimuth", "cell_size", "pol"]),
        st.tuples(st.lists(st.sampled_from([0, 1, 3, 12, 12]), max_size=3), st.sampled_from("dddD?iUS")),
    ),
    options=OPTIONS,
)
def test_arbitrary_variables_load_or_raise_a_clear_error(variables, options):
    rng = np.random.default_rng(0)
    np.savez(
        "a.npz",
        **{name: np.asarray(9 * rng.random(shape)).astype(kind) for name, (shape, kind) in variables.items()},
    )
    assert_loads_or_raises("a.npz", **options)


@fuzz
@given(
    seed=st.integers(0, 999),
    cells=st.integers(3, 20),
    labels=st.lists(st.text('AN07,;"歼#-', min_size=1, max_size=4), min_size=1, max_size=6),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (" ", ".")]),
    title=st.sampled_from(["", "\ufeff", "Trial 7 of May\r\n\r\n"]),
)
def test_generated_tables_round_trip(seed, cells, labels, dialect, title):
    values = np.random.default_rng(seed).lognormal(0, 8, (len(labels), cells))
    delimiter, mark = dialect
    with Path("a.csv").open("w", encoding="utf-8", newline="") as file:
        file.write(title)
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow([*(f"r{cell}" for cell in range(cells)), "class"])
        for label, echo in zip(labels, values, strict=True):
            writer.writerow([*(str(value).replace(".", mark) for value in echo), f"x{label}"])
    echoes = load("a.csv")
    assert_array_equal(echoes.values, values)
    assert echoes.labels.tolist() == [f"x{label}" for label in labels]
