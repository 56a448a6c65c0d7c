"""Filters that select echoes on the command line, as in --where elevation=15."""

from decimal import Decimal, InvalidOperation

import numpy as np

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError

_FIELDS = {
    "azimuth": "azimuth",
    "elevation": "elevation",
    "polarization": "polarization",
    "group": "groups",
    "label": "labels",
}
_MAX_LISTED_VALUES = 8


def select_echoes(echoes: Echoes, conditions: list[str], option: str) -> np.ndarray:
    """Return the mask of the echoes that meet every FIELD=VALUE,... An angle may be a span FROM:TO."""
    mask = np.ones(len(echoes), bool)
    for condition in conditions:
        field, equals, values = (part.strip() for part in condition.partition("="))
        if not equals or field not in _FIELDS:
            raise InvalidParameterError(
                f"{option} takes FIELD=VALUE, such as elevation=15 or azimuth=0:60, not {condition!r}. "
                f"The fields are {', '.join(_FIELDS)}."
            )
        column = getattr(echoes, _FIELDS[field])
        if column is None:
            raise InvalidParameterError(f"These echoes have no {field}, so {option} cannot select by it.")
        match_value = _match_angle if field in ("azimuth", "elevation") else _match_name
        matches = {value.strip(): match_value(column, value.strip()) for value in values.split(",")}
        if missing := [value for value, match in matches.items() if not match.any()]:
            raise InvalidParameterError(
                f"No echo has {field} {missing[0]}. The values are {_format_values(column)}."
            )
        mask &= np.any(list(matches.values()), 0)
    if not mask.any():
        raise InvalidParameterError(
            f"No echo has both {' and '.join(conditions)}. Remove a condition from {option}."
        )
    return mask


def _match_name(names: np.ndarray, name: str) -> np.ndarray:
    # MATLAB stores the group 2 as 2.0.
    return (names.astype(str) == name) | (names.astype(str) == f"{name}.0")


def _match_angle(angles: np.ndarray, text: str) -> np.ndarray:
    """Match an angle to the precision of `text`, so that 17 matches 17.2. A span may cross 0°."""
    try:
        ends = [Decimal(end) for end in text.split(":")]
    except InvalidOperation:
        ends = []
    if len(ends) not in (1, 2) or not all(end.is_finite() for end in ends):
        raise InvalidParameterError(f"An angle is a number of degrees, or a span such as 0:60, not {text!r}.")
    if len(ends) == 1:
        last_digit = 10.0 ** int(ends[0].as_tuple().exponent)
        return (angles - float(ends[0]) + last_digit / 2) % 360 < last_digit
    start, width = float(ends[0]), float(ends[1] - ends[0])
    return (angles - start) % 360 <= (width if width >= 0 else width % 360)


def _format_values(column: np.ndarray) -> str:
    values = [
        f"{value:g}" if isinstance(value, float) else str(value) for value in np.unique(column).tolist()
    ]
    return (
        ", ".join(values)
        if len(values) <= _MAX_LISTED_VALUES
        else f"{len(values)}, from {values[0]} to {values[-1]}"
    )
