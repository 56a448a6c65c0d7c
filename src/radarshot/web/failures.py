"""Batch processing in which an invalid item does not affect the valid ones."""

from collections.abc import Callable, Iterator, Sequence

# The exception types that invalid input causes. Any other type is a bug.
INPUT_ERRORS = (ValueError, OSError, MemoryError)


def process_with_bisection[Item, Result](
    process: Callable[[Sequence[Item]], Result],
    items: Sequence[Item],
    on_error: Callable[[Item, Exception], None],
) -> Iterator[Result]:
    """Yield `process(items)` or, if it raises, the results for each half of `items`, recursively.

    `on_error` receives each item that also fails alone. With k such items among n, `process` is called
    O(k log n) times.
    """
    if not items:
        return
    try:
        result = process(items)
    except INPUT_ERRORS as error:
        if len(items) == 1:
            on_error(items[0], error)
            return
    else:
        yield result
        return
    middle = len(items) // 2
    yield from process_with_bisection(process, items[:middle], on_error)
    yield from process_with_bisection(process, items[middle:], on_error)
