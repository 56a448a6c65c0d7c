"""Formatting of values in messages."""

from collections.abc import Sequence


def format_list(items: Sequence[object], max_count: int = 5, separator: str = ", ") -> str:
    """Join the first items, followed by the number of omitted ones."""
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return separator.join(map(str, items[:max_count])) + suffix
