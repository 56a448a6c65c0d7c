"""The text form of results that are shown as a short table."""

from abc import ABC, abstractmethod

type Row = tuple[str, str]


class Summary(ABC):
    """A result that prints as one `name: value` line for each row of its table."""

    @abstractmethod
    def to_rows(self) -> list[Row]:
        """Return the (name, value) rows, as plain text."""

    def lines(self) -> list[str]:
        return [f"{name}: {value}" for name, value in self.to_rows()]

    def __str__(self) -> str:
        return "\n".join(self.lines())
