"""Progress display on standard error."""

import sys
import time
from collections.abc import Iterable, Iterator, Sized

_SECONDS_BEFORE_BAR = 0.5
_SECONDS_BETWEEN_LINES = 10.0


def track_progress[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`, with a bar on a terminal and an occasional line in a log. Short loops print nothing."""
    if total is None and isinstance(items, Sized):
        total = len(items)
    remaining = iter(items)
    last_output_time = time.monotonic()
    is_terminal = sys.stderr.isatty()
    for done, item in enumerate(remaining, 1):
        yield item
        elapsed = time.monotonic() - last_output_time
        if is_terminal and elapsed > _SECONDS_BEFORE_BAR:
            yield from _track_with_bar(remaining, description, done, total)
        elif elapsed > _SECONDS_BETWEEN_LINES:
            print(f"{description}: {done:,}" + (f" of {total:,}" if total else ""), file=sys.stderr)
            last_output_time = time.monotonic()


def _track_with_bar[T](items: Iterator[T], description: str, done: int, total: int | None) -> Iterator[T]:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total, completed=done)
        for item in items:
            yield item
            bar.advance(task)
