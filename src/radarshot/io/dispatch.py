"""Read one file of any format, or standard input, as blocks of linear values with their sources."""

import functools
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import batched, chain, islice
from pathlib import Path

from radarshot.exceptions import FileFormatError, InvalidInputError, LimitExceededError, RadarshotError
from radarshot.io import plausibility
from radarshot.io.axis_order import reshape_rows_to_frames, to_standard_axes
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Assumption, Origin, RawBlock
from radarshot.io.readers import FORMATS, SIGNATURE_BYTES, Format
from radarshot.io.recording_layout import is_description
from radarshot.io.scaling import resolve_scale_and_domain, resolve_sweep
from radarshot.io.slow_time import join_recordings, resolve_slow_time
from radarshot.io.tables.columns import split_columns
from radarshot.persistence.atomic import PathLike

Reader = Callable[[Path, ReadOptions], Iterator[RawBlock]]

STANDARD_INPUT = "standard input"

# The number of files that are parsed in a row, and the size limit of each.
_READ_AHEAD_FILES, _MAX_READ_AHEAD_BYTES = 32, 2**15


def get_reader(path: PathLike) -> Reader | None:
    """Return the reader for a path or a suffix, or None. Only an existing file's signature is checked."""
    name = os.path.basename(path)  # noqa: PTH119 (pathlib is slow for thousands of files)
    for pattern, row in _list_formats(name.rpartition(".")[2]):
        if pattern.search(name) and (not row.signature or _has_signature(Path(path), row.signature)):
            return _import_reader(row.reader)
    return None


def read_ahead(paths: list[Path], options: ReadOptions) -> Iterator[tuple[Path, Iterator[RawBlock] | None]]:
    """Yield each path with its reader's blocks, or with None if the file is large or invalid.

    Small files are parsed several in a row. That keeps the parser in the processor's caches, and is faster
    than alternating with the later stages.
    """

    def parse_small_file(path: Path) -> Iterator[RawBlock] | None:
        with suppress(ValueError, OSError, MemoryError):  # `read_file` reports the error, in file order.
            if path.stat().st_size <= _MAX_READ_AHEAD_BYTES and (reader := get_reader(path)):
                return reader(path, options)
        return None

    for chunk in batched(paths, _READ_AHEAD_FILES, strict=False):
        yield from [(path, parse_small_file(path)) for path in chunk]


def read_file(
    path: Path, options: ReadOptions, *, streaming: bool, parsed: Iterator[RawBlock] | None = None
) -> tuple[Iterator[RawBlock], bool]:
    """Return the blocks of a file, and whether the file holds exactly one echo or recording.

    Args:
        path: The file.
        options: The options of `load`.
        streaming: Whether the caller releases each block before it takes the next.
        parsed: The output of `read_ahead` for this file, if any.
    """
    blocks = _process_blocks(str(path), _read_batches(path, options, streaming, parsed), options)
    if not streaming:
        blocks = join_recordings(blocks)
    head = list(islice(blocks, 2))
    is_single_echo = all(len(block.values) == 1 for block in head) and (
        len(head) == 1 or head[0].sources == head[1].sources == str(path)
    )
    if is_single_echo and head[0].sources[0] == f"{path} row 0":
        head[0] = head[0].replace(sources=str(path))
    return chain(head, blocks), is_single_echo


def read_standard_input(
    options: ReadOptions, on_error: Callable[[InvalidInputError], None], *, streaming: bool
) -> Iterator[RawBlock]:
    """Yield the lines of standard input as they arrive. `on_error` gets the error of each invalid line."""
    from radarshot.io.readers.text import read_text_stream

    skipped_count = 0

    def skip_line(error: InvalidInputError) -> None:
        nonlocal skipped_count
        # Without one of its lines, a frame or a recording would be misaligned.
        if options.keeps_slow_time or options.get("axes"):
            raise error
        skipped_count += 1
        on_error(error.with_prefix(STANDARD_INPUT))

    rows = read_text_stream(options, skip_line)
    blocks = _process_blocks(STANDARD_INPUT, rows, options, lambda: skipped_count)
    return blocks if streaming else join_recordings(blocks)


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Start the message of any error about a file with the file's name."""
    try:
        yield
    except RadarshotError as error:
        raise error.with_prefix(source) from None
    except MemoryError:
        raise LimitExceededError(f"{source}: the file declares more than fits in memory. Split it.") from None
    except (ValueError, OSError) as error:
        raise FileFormatError(f"{source}: {error}") from None


@functools.lru_cache
def _list_formats(suffix: str) -> list[tuple[re.Pattern[str], Format]]:
    """Return the rows of `FORMATS` for a suffix without its dot, each with its compiled name pattern."""
    rows = [
        row for row in FORMATS if re.fullmatch(row.name_pattern.rpartition(r"\.")[2], suffix, re.IGNORECASE)
    ]
    return [(re.compile(rf"(?:{row.name_pattern})\Z", re.IGNORECASE), row) for row in rows]


def _has_signature(path: Path, signature: bytes) -> bool:
    if not path.is_file():
        return True
    with path.open("rb") as stream:
        return bool(re.search(signature, stream.read(SIGNATURE_BYTES), re.DOTALL))


@functools.cache
def _import_reader(name: str) -> Reader:
    module, function = name.split(".")
    return getattr(import_module(f"radarshot.io.readers.{module}"), function)


def _require_reader(path: Path) -> Reader:
    if path.suffix == ".safetensors":
        raise FileFormatError("this is a recognizer or a model, not echoes. `radarshot serve` shows it.")
    if (reader := get_reader(path)) is None:
        if is_description(path):
            raise FileFormatError(
                "this file only describes a recording. Load its data file or its directory."
            )
        raise FileFormatError(
            f"radarshot does not read {path.suffix or 'such'} files of this type. "
            "Save it as .npz, .npy, .mat, .h5, .csv, .txt, .xlsx, .ffe or Touchstone."
        )
    return reader


def _read_batches(
    path: Path, options: ReadOptions, streaming: bool, parsed: Iterator[RawBlock] | None
) -> Iterator[RawBlock]:
    reader = _require_reader(path) if parsed is None else lambda *_: parsed
    try:
        for block in reader(path, options):
            is_matrix = block.origin is Origin.ARRAY and block.axes is None
            for batch in block.iterate_batches(streaming=streaming):
                yield split_columns(batch, options) if is_matrix else batch
    except ValueError:
        if path.stat().st_size == 0:
            raise FileFormatError("the file is empty. Copy or save it again, or remove it.") from None
        raise


def _process_blocks(
    source: str,
    blocks: Iterator[RawBlock],
    options: ReadOptions,
    count_skipped_rows: Callable[[], int] = lambda: 0,
) -> Iterator[RawBlock]:
    """Convert a reader's blocks to linear values on the axes of `Echoes`, and name each echo's source."""

    def convert(blocks: Iterator[RawBlock]) -> Iterator[RawBlock]:
        row_count, is_fmcw = 0, False
        for block in reshape_rows_to_frames(blocks, options):
            block = resolve_sweep(to_standard_axes(resolve_scale_and_domain(block, options)))
            # An axis named chirps and raw samples together identify FMCW frames.
            if row_count == 0 and "chirp" in (options.axes or "").lower():
                is_fmcw = plausibility.has_raw_samples(block)
            if is_fmcw:
                block = block.replace(domain="fmcw").add_notes({"domain": "inferred from raw chirps"})
            # The first lines of a stream are too few to judge, and a label file confirms the row count.
            is_checkable = row_count == 0 and source != STANDARD_INPUT and not options.label_file
            if is_checkable and Assumption.ECHOES_IN_ROWS in block.assumptions:
                plausibility.check_orientation(block, options)
            if block.sources is None:
                start = row_count + count_skipped_rows()
                rows = range(start, start + len(block.values))
                block = block.replace(sources=[f"{source} row {row}" for row in rows])
            row_count += len(block.values)
            yield block

    with prefix_errors(source):
        checked = (plausibility.check_columns(block, options) for block in blocks)
        yield from resolve_slow_time(convert(checked), options)
