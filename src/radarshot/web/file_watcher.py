"""Following a sensor that writes echoes to standard input or into a directory."""

import itertools
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError
from radarshot.io import load_batches
from radarshot.io.clip_cutting import NoClipsError
from radarshot.web.failures import INPUT_ERRORS
from radarshot.web.log_reader import LogReader, has_enrolled_shape
from radarshot.web.query_history import QueryHistory
from radarshot.web.uploads import is_data_file, read_relative

_POLL_SECONDS = 0.05
# In a large directory the interval grows, so that scanning takes at most this fraction of a core.
_MAX_SCAN_LOAD = 0.25
# A file that is unchanged for this long is read, and is used if it is valid and has the enrolled shape.
_QUIET_SECONDS = 0.25
# After this long it counts as complete: any error is reported, and an unterminated last line is read.
_COMPLETE_SECONDS = 2.0
# The state of a missing file is kept this long, as a network share can be unreachable for a while.
_MISSING_SECONDS = 60.0
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat")


def follow_standard_input(history: QueryHistory) -> None:
    """Answer each echo on standard input, until it is closed."""
    _wait_for_enrollment(history)
    error_numbers = itertools.count(1)

    def record_error(error: Exception) -> None:
        history.record_error(f"standard input, error {next(error_numbers)}", error)

    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            for batch in load_batches("-", on_error=record_error, **history.session.query_options):
                history.identify_all([(batch.source(row), batch[row]) for row in range(len(batch))])
        except INPUT_ERRORS as error:
            record_error(error)
            if isinstance(error, InvalidParameterError):  # No later line can be read either.
                return


class _Signature(NamedTuple):
    size: int
    modified_ns: int
    inode: int


@dataclass
class _FileState:
    signature: _Signature | None = None
    log_reader: LogReader | None = None
    last_changed: float = 0.0
    last_seen: float = 0.0
    is_missing: bool = False
    # The times after `last_changed`, in seconds, at which to read the file.
    read_delays: list[float] = field(default_factory=list)
    # The number and the hash of the echoes reported so far, for a file that is read as a whole.
    reported: tuple[int, int] = (0, 0)


class DirectoryWatcher:
    """Answers each echo that is written under `root` after this object was created.

    It polls each file's size, modification time and inode. Unlike change notifications, that also works on
    network shares, and after `root` is deleted and created again.
    """

    def __init__(self, root: Path, history: QueryHistory) -> None:
        self._root, self._history = root.resolve(), history
        self._files = {
            name: _FileState(signature, LogReader(name, history, signature.size), last_seen=time.monotonic())
            for name, signature in self._scan().items()
        }

    def run(self, stop_event: threading.Event) -> None:
        _wait_for_enrollment(self._history)
        interval = 0.0
        while not stop_event.wait(interval):
            start = time.thread_time()
            self._update_states(signatures := self._scan())
            interval = max(_POLL_SECONDS, (time.thread_time() - start) / _MAX_SCAN_LOAD)
            self._history.identify_all(list(self._read_due_files(signatures, time.monotonic())))

    def _scan(self) -> dict[str, _Signature]:
        """Return the signature of each file, by its path relative to the root."""
        signatures = {}
        for directory, _, names in self._root.walk():
            prefix = "".join(f"{part}/" for part in directory.relative_to(self._root).parts)
            for name in names:
                with suppress(OSError):  # It was deleted after the listing.
                    status = os.stat(f"{directory}/{name}")  # noqa: PTH116 (a Path for each file is slow)
                    signatures[prefix + name] = _Signature(status.st_size, status.st_mtime_ns, status.st_ino)
        return signatures

    def _update_states(self, signatures: dict[str, _Signature]) -> None:
        now, files = time.monotonic(), self._files
        outdated = {
            state.signature: name for name, state in files.items() if state.signature != signatures.get(name)
        }
        for name in signatures.keys() - files.keys():
            if (old_name := outdated.pop(signatures[name], None)) is not None:  # renamed, as in log rotation
                files[name] = files.pop(old_name)
        for name, signature in signatures.items():
            state = files.get(name)
            if state is None or (state.is_missing and state.signature != signature):
                state = files[name] = _FileState()
            if state.signature != signature and is_data_file(self._root / name, self._root):
                state.last_changed, state.read_delays = now, [0, _QUIET_SECONDS, _COMPLETE_SECONDS]
            state.signature, state.last_seen, state.is_missing = signature, now, False
        for name in files.keys() - signatures.keys():
            files[name].is_missing = True
            if now - files[name].last_seen > _MISSING_SECONDS:
                del files[name]

    def _read_due_files(self, signatures: dict[str, _Signature], now: float) -> Iterator[tuple[str, Echoes]]:
        waiting_names = [name for name in signatures if self._files[name].read_delays]
        for name in sorted(waiting_names, key=lambda name: (signatures[name].modified_ns, name)):
            state = self._files[name]
            if (quiet_seconds := now - state.last_changed) < state.read_delays[0]:
                continue
            state.read_delays = [delay for delay in state.read_delays if delay > quiet_seconds]
            try:
                yield from ((name, echoes) for echoes in self._read_file(name, state, quiet_seconds))
            except INPUT_ERRORS as error:
                if quiet_seconds >= _COMPLETE_SECONDS:
                    self._history.record_error(name, error)

    def _read_file(self, name: str, state: _FileState, quiet_seconds: float) -> Iterator[Echoes]:
        """Yield the echoes of a file that have not been reported and are certain to be complete."""
        path, is_complete = self._root / name, quiet_seconds >= _COMPLETE_SECONDS
        options = self._history.session.query_options
        if options["like"].get("slow_time") == "keep":
            if is_complete:
                yield from _read_new_clips(path, self._root, state, options)
            return
        if path.suffix.lower() in _TEXT_SUFFIXES:
            if state.log_reader is None or state.log_reader.is_rewritten(path):
                state.log_reader = LogReader(name, self._history)
            yield from state.log_reader.read(path, is_complete)
            if state.log_reader.is_log or (state.log_reader.unterminated_text and not is_complete):
                return
        if quiet_seconds < _QUIET_SECONDS:
            return
        echoes = read_relative(path, self._root, options)
        if is_complete or has_enrolled_shape(echoes, options):
            count, digest = state.reported
            first_row = count if hash(echoes.values[:count].tobytes()) == digest else 0
            state.reported, state.read_delays = (len(echoes), hash(echoes.values.tobytes())), []
            if first_row < len(echoes):
                yield echoes[first_row:]


def _read_new_clips(path: Path, root: Path, state: _FileState, options: dict[str, Any]) -> Iterator[Echoes]:
    """Yield the clips of a complete recording, without those that it had before it was appended to."""
    with suppress(NoClipsError):
        clips = read_relative(path, root, options)
        # The end of the file may have truncated a reported clip, so a cut clip is known by its first pulse.
        is_cut = "cut" in clips.reading
        starts = [clip[:, : 1 if is_cut else None].tobytes() for clip in clips.values]
        starts = [start + clips.source(row).encode() for row, start in enumerate(starts)]
        count, digest = state.reported
        first_row = count if hash(tuple(starts[:count])) == digest else 0
        state.reported = len(clips), hash(tuple(starts))
        if first_row < len(clips):
            yield clips[first_row:]


def _wait_for_enrollment(history: QueryHistory) -> None:
    history.session.loader.wait()
    history.session.trainer.wait()
