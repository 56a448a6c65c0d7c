"""Atomic writing: an output replaces only what it may, and an interruption leaves the earlier file intact."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from radarshot.exceptions import InvalidParameterError, Option, OutputExistsError
from radarshot.persistence.file_types import FileType, describe_file_type, is_file_type

PathLike = str | os.PathLike[str]

# Sent by `kill`, batch systems and a closed terminal. By default Python exits without running `finally`.
_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

_temporary_files: set[Path] = set()


def check_output(
    path: PathLike, *inputs: PathLike | None, file_type: FileType | None = None, overwrite: bool = False
) -> None:
    """Reject an output path that cannot be written or would destroy data. Call it before long work.

    Args:
        inputs: The files and directories that are read. They are never replaced.
        file_type: The type of the output. An existing file of this type may be replaced.
        overwrite: Also allow replacing a file of any other type.
    """
    target = Path(path).resolve()
    if target.is_dir():
        raise InvalidParameterError(f"The output {path} is a directory. Specify a file.")
    if target.exists() and not target.is_file():
        raise InvalidParameterError(f"The output {path} is not a regular file.")
    if not target.parent.is_dir():
        raise InvalidParameterError(f"Cannot write {path}: the directory {Path(path).parent} does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise InvalidParameterError(f"Cannot write {path}: its directory is read-only.")
    for source in (Path(source) for source in inputs if source is not None):
        if source.is_dir() and target.is_relative_to(source.resolve()):
            raise InvalidParameterError(
                f"The output {path} is inside the input directory {source}. Choose another path."
            )
        if target.exists() and source.exists() and target.samefile(source):
            raise OutputExistsError(f"The output {path} is also an input. Choose another path.")
    if not overwrite and has_contents(target) and not (file_type and is_file_type(target, file_type)):
        reason = f" and is not a radarshot {describe_file_type(file_type)} file" if file_type else ""
        raise build_overwrite_error(path, f"already exists{reason}")


def has_contents(path: PathLike) -> bool:
    """Return whether `path` exists and is not empty. An empty file only reserves a name."""
    return Path(path).exists() and Path(path).stat().st_size > 0


def build_overwrite_error(path: PathLike, reason: str) -> OutputExistsError:
    """Return the error for an output that needs `overwrite`. `reason` continues a sentence about it."""
    return OutputExistsError(
        t"{path} {reason}. It was not changed. Choose another path, or set {Option('overwrite', True)}."
    )


@contextmanager
def write_atomically(
    path: PathLike, file_type: FileType | None = None, overwrite: bool = False
) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` only if the block succeeds."""
    check_output(path, file_type=file_type, overwrite=overwrite)
    target = Path(path).resolve()
    with _create_temporary_path(target) as temporary_path:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)


@contextmanager
def _create_temporary_path(target: Path) -> Iterator[Path]:
    """Yield a path beside `target` that is removed after the block, or on a termination signal."""
    path = target.with_name(f".partial-{secrets.token_hex(4)}{target.suffix}")
    # Only the main thread may install handlers, and the application's own handlers take precedence.
    is_main_thread = threading.current_thread() is threading.main_thread()
    signals = [s for s in _TERMINATION_SIGNALS if is_main_thread and signal.getsignal(s) == signal.SIG_DFL]
    for signal_number in signals:
        signal.signal(signal_number, _handle_termination)
    _temporary_files.add(path)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)
        _temporary_files.remove(path)
        for signal_number in signals:
            signal.signal(signal_number, signal.SIG_DFL)


def _handle_termination(signal_number: int, _frame: object) -> None:
    for path in list(_temporary_files):
        path.unlink(missing_ok=True)
    signal.signal(signal_number, signal.SIG_DFL)
    signal.raise_signal(signal_number)
