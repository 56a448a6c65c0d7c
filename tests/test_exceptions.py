import pickle

import pytest

from radarshot import exceptions
from radarshot.exceptions import AmbiguousInputError, Option, RadarshotError

ERROR_TYPES = [
    value
    for value in vars(exceptions).values()
    if isinstance(value, type) and issubclass(value, RadarshotError)
]


@pytest.mark.parametrize(
    ("option", "python", "flag"),
    [
        (Option("cell_size"), "`cell_size`", "--cell-size"),
        (Option("scale", "db"), 'scale="db"', "--scale db"),
        (Option("overwrite", True), "overwrite=True", "--overwrite"),
        (Option("range_gate", (1, 2.5)), "range_gate=(1, 2.5)", "--range-gate 1 2.5"),
        (Option("pattern", "{label}_*"), 'pattern="{label}_*"', "--pattern '{label}_*'"),
    ],
)
def test_each_interface_spells_an_option(option, python, flag):
    assert (str(option), option.format_flag()) == (python, flag)


def test_text_that_looks_like_an_option_stays_text():
    path = 'scale="db" {x}.csv'
    error = AmbiguousInputError(t"set {Option('scale', 'db')} at {0.123:.1f}").with_prefix(path)
    assert error.options == [Option("scale", "db")]
    assert error.format(Option.format_flag) == f"{path}: set --scale db at 0.1"


@pytest.mark.parametrize("error_type", ERROR_TYPES)
def test_an_error_survives_pickling_between_processes(error_type):
    error = pickle.loads(pickle.dumps(error_type(t"set {Option('gain', 'keep')}")))
    assert isinstance(error, error_type) and isinstance(error, ValueError)
    assert (str(error), error.options) == ('set gain="keep"', [Option("gain", "keep")])
