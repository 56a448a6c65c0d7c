from pathlib import Path

import pytest
from numpy.testing import assert_array_equal

from radarshot.exceptions import FileFormatError
from radarshot.io import load


def format_variable(name, value_type, *lines):
    return "\n".join([f"# name: {name}", f"# type: {value_type}", *lines, "", "", ""])


def write_octave(*variables):
    Path("a.mat").write_text("# Created by Octave 9.2.0\n" + "".join(variables), "utf-8")
    return "a.mat"


def test_complex_matrix_in_a_struct_with_a_cell_array_of_labels(profiles, labels):
    rows = [" ".join(f"({value},{-value})" for value in row) for row in profiles]
    matrix = format_variable("hrrp", "complex matrix", "# rows: 12", "# columns: 64", *rows)
    cells = [
        format_variable("<cell-element>", "sq_string", "# elements: 1", "# length: 3", y) for y in labels
    ]
    echoes = load(
        write_octave(
            format_variable("run", "scalar struct", "# ndims: 2", " 1 1", "# length: 1", matrix),
            format_variable("labels", "cell", "# rows: 1", "# columns: 12", *cells),
            format_variable("range", "double_range", "# base, limit, increment", "1 32.5 0.5"),
            format_variable("azimuth", "scalar", "30"),
        )
    )
    assert_array_equal(echoes.values, profiles * (1 - 1j))
    assert (echoes.labels.tolist(), echoes.cell_size, echoes.range_start, echoes.azimuth[0]) == (
        labels,
        0.5,
        1,
        30,
    )


def test_multidimensional_array_is_in_column_major_order(frames):
    variable = format_variable("adc", "matrix", "# ndims: 3", " 12 4 64", *map(str, frames.ravel("F")))
    assert_array_equal(load(write_octave(variable), domain="fmcw").values, frames)
    with pytest.raises(FileFormatError, match="truncated"):
        load(write_octave(variable[:-100]))


def test_unsupported_type_suggests_the_binary_format():
    with pytest.raises(FileFormatError, match="x has the Octave type 'sparse matrix'.*-v7"):
        load(write_octave(format_variable("x", "sparse matrix", "# nnz: 0")))
