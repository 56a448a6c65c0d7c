"""Validation of the arguments of `Echoes`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from radarshot.echoes.axis import Axis
from radarshot.echoes.spec import SlowTime
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Message, Option
from radarshot.utils.limits import MAX_CELLS, MAX_ECHOES, check_limit


def validate_values(values: ArrayLike) -> np.ndarray:
    """Return `values` as a real or complex floating-point array with two to four axes."""
    try:
        array = np.asarray(values)
        if array.dtype not in (np.float32, np.float64, np.complex64, np.complex128):
            array = array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)
    except ValueError as error:
        raise InvalidInputError(f"Echoes must be rows of numbers, all of one length: {error}") from None
    if not 2 <= array.ndim <= 4 or array.size == 0:
        raise InvalidInputError(
            "Echoes must have the shape (echoes, samples), (echoes, channels, samples) or "
            f"(echoes, channels, slow time, samples), not {array.shape}. "
            "Reshape your data: one echo is x.reshape(1, -1)."
        )
    check_limit(array.shape[-1], MAX_CELLS, "samples per echo", "Crop the echoes to the target.")
    check_limit(len(array), MAX_ECHOES, "echoes", "Split the set.")
    return array


def check_values(values: np.ndarray, axis: Axis, get_source: Callable[[int], str]) -> None:
    """Raise `InvalidInputError`, naming the first invalid echo, unless the values suit their domain."""

    def reject_rows(is_invalid: np.ndarray, problem: str | Message) -> None:
        if is_invalid.any():
            others = f" (and {is_invalid.sum() - 1:,} more)" if is_invalid.sum() > 1 else ""
            raise InvalidInputError(t"The echo at {get_source(int(is_invalid.argmax()))}{others} {problem}")

    rows, is_complex = values.reshape(len(values), -1), values.dtype.kind == "c"
    reject_rows(~np.isfinite(rows).all(1), "contains NaN or infinity. Repair or remove it.")
    reject_rows(~rows.any(1), "is all zeros. Remove it.")
    if axis.properties.has_phase and not is_complex:
        raise InvalidInputError("A sweep without phase has no range profile or poles. Export complex values.")
    if axis.properties.has_phase is False and (is_complex or values.ndim != 4):
        raise InvalidInputError(
            "Spectrograms must be linear magnitudes of shape (echoes, channels, time, Doppler bins), not "
            f"{values.dtype} of shape {values.shape}. Pass abs(x), and x[:, None] for one channel."
        )
    if not (axis.properties.is_signed or is_complex):
        reject_rows(rows.min(1) < 0, _NEGATIVE_MAGNITUDE)


def validate_names(name: str, names: ArrayLike | None, count: int) -> np.ndarray | None:
    """Return labels or groups as an array of text or numbers, with no missing entry."""
    if names is None:
        return None
    column = np.asarray(names)
    if column.shape != (count,):
        raise InvalidInputError(f"{count} echoes need {count} {name}s, not {name}s of shape {column.shape}.")
    if column.dtype.kind == "U" and not isinstance(names, np.ndarray):
        column = np.asarray(names, dtype=object)  # Among text, NumPy would convert NaN to "nan".
    if column.dtype.kind in "OfT":
        is_missing = [entry is None or entry != entry for entry in column]
        if any(is_missing):
            raise InvalidInputError(
                f"The {name} of row {is_missing.index(True)} is missing. Set it, or remove that echo."
            )
        column = np.array(column.tolist())
    if column.dtype.kind in "OMm":  # Groups are often dates or durations.
        return column.astype(str)
    return np.char.decode(column) if column.dtype.kind == "S" else column


def validate_column(name: str, value: ArrayLike | None, count: int, dtype: type) -> np.ndarray | None:
    """Return one value per echo, repeating a single value."""
    if value is None:
        return None
    column: np.ndarray = np.asarray(value, dtype=dtype).reshape(-1)
    if len(column) not in (1, count):
        raise InvalidInputError(
            f"{name} needs one value, or one for each of {count} echoes, not {len(column)}."
        )
    if dtype is object:
        column = np.array(list(map(str, column)), object)
    return column if len(column) == count else column.repeat(count)


def validate_slow_time(pulses_per_frame: float | None, *timing: float | None) -> SlowTime:
    """Return the arguments, in the order of `SlowTime`'s fields, as Python numbers."""
    for name, value in zip(SlowTime._fields, (pulses_per_frame, *timing), strict=True):
        if value is not None and not 0 < value < np.inf:
            raise InvalidParameterError(f"{name} must be positive, not {value}.")
    if pulses_per_frame is not None and pulses_per_frame % 1:
        raise InvalidParameterError(f"pulses_per_frame must be an integer, not {pulses_per_frame}.")
    return SlowTime(
        None if pulses_per_frame is None else int(pulses_per_frame),
        *(None if value is None else float(value) for value in timing),
    )


def validate_pulse_counts(
    pulse_counts: ArrayLike | None, values: np.ndarray, pulses_per_frame: int | None
) -> np.ndarray | None:
    """Return the length of each clip, or None if all fill the slow-time axis."""
    if values.ndim < 4:
        if pulse_counts is not None:
            raise InvalidParameterError(f"pulse_counts is for clips, not for values of shape {values.shape}.")
        return None
    length, counts = values.shape[2], validate_column("pulse_counts", pulse_counts, len(values), int)
    if counts is not None and not ((counts > 0) & (counts <= length)).all():
        raise InvalidParameterError(f"pulse_counts must be between 1 and {length}, the length of slow time.")
    lengths = np.array([length]) if counts is None else counts
    if pulses_per_frame and (remainders := lengths % pulses_per_frame).any():
        raise InvalidInputError(
            f"A clip of {lengths[remainders.argmax()]} pulses is not a whole number of frames of "
            f"pulses_per_frame={pulses_per_frame}."
        )
    return None if (lengths == length).all() else counts


_NEGATIVE_MAGNITUDE = Message(
    t"has negative values, so it is not a linear magnitude. For signed samples or profiles after a "
    t"subtraction set {Option('domain', 'time')}, and for raw FMCW frames {Option('domain', 'fmcw')}. "
    # scikit-learn's estimator checks look for "Negative values in data".
    t"Negative values in data may also be dB: load them with {Option('scale', 'db')}, or pass 10 ** (x / 20)."
)
