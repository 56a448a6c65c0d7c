"""Incremental reading of a text file to which a sensor appends echoes."""

import codecs
import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import batched, product
from pathlib import Path
from typing import Any, NamedTuple

from radarshot.echoes import Echoes
from radarshot.exceptions import InputMismatchError
from radarshot.web.failures import INPUT_ERRORS, process_with_bisection
from radarshot.web.query_history import QueryHistory
from radarshot.web.uploads import read_bytes

_CHUNK_BYTES = 2**22
# This many of the last bytes read are compared with the file, to detect that it was rewritten.
_TAIL_BYTES = 4096
# The layout is detected from this many lines, trying up to `_MAX_PROBE_COUNT` of them as the first echo.
_HEAD_LINE_COUNT = 64
_MAX_PROBE_COUNT = 4
# A line with fewer fields is a title, a comment, or one sample of an echo.
_MIN_FIELD_COUNT = 9
_SEPARATORS = re.compile(r"[\s,;|]+")


class _Line(NamedTuple):
    number: int  # from 1
    text: str


class LogReader:
    """Reads each appended echo once, by passing the file's header and the new lines to `load`.

    This applies to a *log*: a table with one line for each echo, or for each channel of each echo.

    Args:
        name: The file's name in sources and errors.
        history: Supplies the read options, and receives the error of each invalid line.
        skipped_bytes: The size of the existing content, whose echoes are not reported.
    """

    def __init__(self, name: str, history: QueryHistory, skipped_bytes: int = 0) -> None:
        self.unterminated_text = ""
        self._name, self._history, self._skipped_bytes = name, history, skipped_bytes
        self._offset, self._tail, self._line_count = 0, b"", 0
        self._decoder: io.IncrementalNewlineDecoder | None = None
        self._head: list[str] = []
        self._header: list[str] = []
        self._lines_per_echo = 0  # 0 until the file is known to be a log
        self._pending_lines: list[_Line] = []
        self._last_reported_number = 0

    @property
    def is_log(self) -> bool:
        return self._lines_per_echo > 0

    def is_rewritten(self, path: Path) -> bool:
        """Return whether the content so far has been truncated or replaced."""
        with path.open("rb") as file:
            file.seek(self._offset - len(self._tail))
            return file.read(len(self._tail)) != self._tail or path.stat().st_size < self._skipped_bytes

    def read(self, path: Path, is_complete: bool) -> Iterator[Echoes]:
        """Yield the echoes that were appended since the last call.

        Args:
            is_complete: Whether the writer seems to have stopped. A last line without a line break is then
                read too. If it is invalid, it is read again when it is continued.
        """
        options = self._history.session.query_options
        for lines in self._read_lines(path, options.get("encoding")):
            self._pending_lines += lines
            if self.is_log or self._detect_layout(self._head, options):
                records = self._group_lines(self._pending_lines)
                is_partial = records and len(records[-1]) < self._lines_per_echo
                self._pending_lines = list(records.pop()) if is_partial else []
                yield from self._parse_records(records, options)
            del self._pending_lines[_HEAD_LINE_COUNT:]
        text = self.unterminated_text
        if is_complete and text and (self.is_log or self._detect_layout([*self._head, text], options)):
            records = self._group_lines([*self._pending_lines, _Line(self._line_count + 1, text)])
            yield from self._parse_records(records, options)

    def _read_lines(self, path: Path, encoding: str | None) -> Iterator[list[_Line]]:
        """Yield the new, complete lines of each chunk of the file."""
        with path.open("rb") as file:
            file.seek(self._offset)
            # No chunk spans the end of the skipped content.
            while data := file.read(
                min(max(0, self._skipped_bytes - self._offset) or _CHUNK_BYTES, _CHUNK_BYTES)
            ):
                if self._decoder is None:
                    decoder = codecs.getincrementaldecoder(encoding or json.detect_encoding(data))("replace")
                    self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
                self._offset, self._tail = self._offset + len(data), (self._tail + data)[-_TAIL_BYTES:]
                *texts, self.unterminated_text = (self.unterminated_text + self._decoder.decode(data)).split(
                    "\n"
                )
                self._head += texts[: _HEAD_LINE_COUNT - len(self._head)]
                first_number, self._line_count = self._line_count + 1, self._line_count + len(texts)
                if self._offset > self._skipped_bytes:
                    yield [_Line(*line) for line in enumerate(texts, first_number)]

    def _detect_layout(self, head: list[str], options: dict[str, Any]) -> bool:
        """Find the longest header after which `load` reads some lines as one echo, and two copies as two."""
        channel_count = options["like"].get("shape", [1])[0]
        probe_indices = [index for index, text in enumerate(head) if _has_many_fields(text)][
            :_MAX_PROBE_COUNT
        ]
        for index, line_count in product(probe_indices, sorted({1, channel_count})):
            probe = head[index : index + line_count]
            for header in (head[:length] for length in range(index, -1, -1)):
                try:
                    for echo_count in (1, 2):
                        self._load(header + probe * echo_count, echo_count, options)
                except INPUT_ERRORS:
                    continue
                self._header, self._lines_per_echo = header, line_count
                self._last_reported_number = len(header)
                return True
        return False

    def _group_lines(self, lines: Sequence[_Line]) -> list[tuple[_Line, ...]]:
        """Group unreported lines by echo, without blank lines, comments and repeated headers."""
        data_lines = [
            line
            for line in lines
            if line.number > self._last_reported_number
            and line.text not in self._header
            and (line.text.strip()[:1] not in "!#%" or _has_many_fields(line.text))
        ]
        return list(batched(data_lines, self._lines_per_echo, strict=False))

    def _parse_records(
        self, records: Sequence[tuple[_Line, ...]], options: dict[str, Any]
    ) -> Iterator[Echoes]:
        def get_source(record: tuple[_Line, ...]) -> str:
            return f"{self._name} line {record[0].number}"

        def parse(batch: Sequence[tuple[_Line, ...]]) -> Echoes:
            echoes = self._load(
                self._header + [line.text for one in batch for line in one], len(batch), options
            )
            self._last_reported_number = batch[-1][-1].number
            self._history.clear_error(get_source(batch[0]))  # It may have been incomplete before.
            return echoes.replace(sources=[*map(get_source, batch)])

        def report(record: tuple[_Line, ...], _: Exception) -> None:
            # Blank lines restore the line numbers that the reader's message cites.
            padding = "\n" * min(record[0].number - len(self._header) - 1, _CHUNK_BYTES // 2)
            try:
                self._load([*self._header, padding + "\n".join(line.text for line in record)], 1, options)
            except INPUT_ERRORS as error:
                self._history.record_error(get_source(record), error)

        return process_with_bisection(parse, records, report)

    def _load(self, lines: list[str], echo_count: int, options: dict[str, Any]) -> Echoes:
        """Read `lines` as a file, which must hold `echo_count` echoes of the enrolled shape."""
        echoes = read_bytes(self._name, "\n".join(lines).encode(), options | {"encoding": "utf-8"})
        if len(echoes) != echo_count or not has_enrolled_shape(echoes, options):
            expected = (echo_count, *options["like"].get("shape", echoes.by_channel.shape[1:]))
            raise InputMismatchError(
                f"expected (echoes, channels, samples) = {expected}, but found {echoes.by_channel.shape}."
            )
        return echoes


def has_enrolled_shape(echoes: Echoes, options: dict[str, Any]) -> bool:
    """Return whether `echoes` have the shape that the query `options` expect, if they expect one."""
    sample_count = echoes.calibration.samples if echoes.calibration else echoes.shape[-1]
    return options["like"].get("shape") in (None, [echoes.channels, sample_count])


def _has_many_fields(text: str) -> bool:
    return len(_SEPARATORS.split(text, _MIN_FIELD_COUNT)) >= _MIN_FIELD_COUNT
