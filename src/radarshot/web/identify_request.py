"""The JSON body of `api/identify`, which other programs post."""

import io
from typing import Any

import numpy as np
from pydantic import BaseModel

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, RadarshotError
from radarshot.web.uploads import read_bytes


class IdentifyRequest(BaseModel, extra="forbid"):
    """One echo or a list of echoes, with the values as the enrolled files stored them."""

    echoes: list[Any]
    imag: list[Any] | None = None

    def to_echoes(self, support: Echoes, options: dict[str, Any]) -> Echoes:
        """Read the values through `load`, with the query `options` of the enrolled `support` set."""
        shape = tuple(options["like"]["shape"][0 if support.channels > 1 else 1 :])
        values = _parse_array("echoes", self.echoes)
        dimensions = [*map(str, shape)]
        if support.is_clip:  # of any length
            shape = (*shape[:-1], *values.shape[-2:-1], shape[-1])
            dimensions.insert(-1, "pulses")
            if support.channels == 1 and values.ndim == 4 and values.shape[1] == 1:
                shape = (1, *shape)
        if (
            values.shape not in (shape, (len(values), *shape))
            or values.ndim < len(dimensions)
            or not values.size
        ):
            raise InvalidInputError(
                f'"echoes" must be {" × ".join(dimensions)} numbers, or a list of such echoes, '
                f"but has shape {values.shape}."
            )
        if self.imag is not None:
            imaginary = _parse_array("imag", self.imag)
            if imaginary.shape != values.shape:
                raise InvalidInputError(
                    f'"imag" must have the shape of "echoes", {values.shape}, not {imaginary.shape}.'
                )
            values = values + 1j * imaginary
        elif np.iscomplexobj(support.values):
            raise InvalidInputError(
                '"imag" is missing. The enrolled echoes are complex: post the real parts as "echoes" and '
                'the imaginary parts as "imag".'
            )
        arrays: dict[str, Any] = {"x": values.reshape(-1, *shape)}
        if support.frequency is not None:
            arrays["frequency"] = support.frequency
        np.savez(file := io.BytesIO(), **arrays)
        axes = "frames,channels,samples" if support.channels > 1 else "frames,samples"
        options = {name: options[name] for name in ("like", "scale") if name in options}
        if support.is_clip:
            axes = "clips,channels,chirps,samples" if len(shape) > 2 else "clips,chirps,samples"
            options["cut"] = "none"
        return read_bytes("request.npz", file.getvalue(), options | {"axes": axes, "key": "x"})

    def describe_error(self, error: RadarshotError) -> str:
        """Word `error` in terms of this request's fields, as a client cannot set read options."""
        fields = '"echoes"' if self.imag is None else '"echoes" and "imag"'
        message = error.format(lambda _: "\0").replace("request.npz", fields)
        if error.options:  # Only the sentences before the first option apply.
            cause = message.partition("\0")[0].rpartition(". ")[0] or "the values cannot be read"
            message = f"{cause}. Post the values as the enrolled files stored them."
        return message if message.startswith(('"echoes"', '"imag"')) else f"{fields}: {message}"


def _parse_array(field: str, values: list[Any]) -> np.ndarray:
    try:
        array = np.array(values, float)
    except ValueError, TypeError, OverflowError:
        raise InvalidInputError(f'"{field}" must be an array of numbers whose rows have one shape.') from None
    if np.isnan(array).any():
        raise InvalidInputError(f'"{field}" holds null or NaN.')
    return array
