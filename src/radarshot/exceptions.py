"""Exception and warning types. Every exception is a `ValueError`.

A message that names a parameter is a template string with an `Option` in it. The option stays data, so
each interface can spell it: `scale="db"` in Python, `--scale db` on the command line, a field on the page.

Example:
    >>> error = AmbiguousInputError(t"the values may be in dB. Set {Option('scale', 'db')}.")
    >>> str(error)
    'the values may be in dB. Set scale="db".'
    >>> error.with_prefix("a.csv").format(Option.format_flag)
    'a.csv: the values may be in dB. Set --scale db.'
"""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import Any, Self

__all__ = [
    "AmbiguousInputError",
    "FileFormatError",
    "InputMismatchError",
    "InputNotFoundError",
    "InvalidInputError",
    "InvalidParameterError",
    "LimitExceededError",
    "MissingDependencyError",
    "Option",
    "OutputExistsError",
    "RadarshotError",
    "RadarshotWarning",
]


@dataclass(frozen=True)
class Option:
    """A parameter that a message names.

    Args:
        name: The Python parameter.
        value: A candidate value, or None to name only the parameter.
        flag: The command-line spelling of the name, if it is not `--name`.
    """

    name: str
    value: Any = None
    flag: str | None = None

    def __str__(self) -> str:
        if self.value is None:
            return f"`{self.name}`"
        return f'{self.name}="{self.value}"' if isinstance(self.value, str) else f"{self.name}={self.value}"

    def format_flag(self) -> str:
        """Return the option as it is typed in a shell."""
        flag = self.flag or "--" + self.name.replace("_", "-")
        if self.value is None or self.value is True:
            return flag
        values = self.value if isinstance(self.value, tuple) else (self.value,)
        return f"{flag} {shlex.join(map(str, values))}"


class Message:
    """Text and `Option`s. A template may also interpolate other templates and messages."""

    def __init__(self, *parts: Template | Message | Option | str) -> None:
        self.parts = tuple(leaf for part in parts for leaf in _iterate_parts(part))

    @property
    def options(self) -> list[Option]:
        """The parameters that the message names, with their candidate values."""
        return [part for part in self.parts if isinstance(part, Option)]

    def format(self, format_option: Callable[[Option], str]) -> str:
        """Return the text, with each option spelled by `format_option`."""
        return "".join(format_option(part) if isinstance(part, Option) else part for part in self.parts)

    def with_prefix(self, prefix: object) -> Self:
        """Return a message of the same type that starts with `prefix`, usually a path."""
        return type(self)(f"{prefix}: ", *self.parts)

    def __str__(self) -> str:
        return self.format(str)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[type[Self], tuple[Option | str, ...]]:
        return type(self), self.parts


def _iterate_parts(value: object, conversion: Any = None, format_spec: str = "") -> Iterator[Option | str]:
    if isinstance(value, Template):
        for item in value:
            if isinstance(item, str):
                yield item
            else:
                yield from _iterate_parts(item.value, item.conversion, item.format_spec)
    elif isinstance(value, Message):
        yield from value.parts
    else:
        yield value if isinstance(value, Option) else format(convert(value, conversion), format_spec)


class RadarshotWarning(Message, UserWarning):
    """A result is valid, but the user should check something."""


class RadarshotError(Message, ValueError):
    """The base class of all errors that radarshot raises for a caller's input."""


class InvalidParameterError(RadarshotError):
    """A parameter has an unsupported value, or conflicts with another."""


class InvalidInputError(RadarshotError):
    """Echoes, labels or a mesh cannot be used, such as values with NaN."""


class AmbiguousInputError(InvalidInputError):
    """A file has several valid readings. `options` lists the parameters that select one."""


class InputMismatchError(InvalidInputError):
    """Two sets of echoes have different input specifications."""


class FileFormatError(InvalidInputError):
    """A file is truncated, corrupt, or of an unsupported format or version."""


class LimitExceededError(RadarshotError):
    """An input is larger than a documented limit or than the available memory."""


class MissingDependencyError(RadarshotError):
    """An optional package is not installed."""


class InputNotFoundError(RadarshotError, FileNotFoundError):
    """An input path does not exist."""


class OutputExistsError(RadarshotError, FileExistsError):
    """Writing an output would destroy data."""
