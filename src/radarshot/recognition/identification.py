"""The result of identifying one echo or track."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Identification:
    """The result for one echo or track."""

    label: Any
    """The class, or None if the echo is unknown."""
    probability: float
    """The probability of `nearest`, given that the echo belongs to an enrolled class."""
    novelty: float
    """0 for a copy of an enrolled echo; it grows with the distance from the enrolled echoes."""
    nearest: Any
    """The most probable enrolled class, even if the echo is unknown."""
    source: str
    """The source of the echo, or the name of the track."""
