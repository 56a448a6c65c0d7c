"""Uploaded bytes as echoes. They are written to a temporary directory and read by `load`."""

import io
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

from radarshot.echoes import Echoes, strip_row_suffix
from radarshot.exceptions import InvalidInputError, RadarshotError
from radarshot.io import load
from radarshot.io.dispatch import get_reader
from radarshot.io.recording_layout import is_sidecar
from radarshot.preparation import conform_echoes
from radarshot.web.dataset import FILE_NAMES, Dataset, find_label_origin, has_uninformative_labels
from radarshot.web.failures import INPUT_ERRORS

# The relative path that the browser reports, and the file's contents.
Upload = tuple[str, BinaryIO]

# An upload of more files is stored, and can be removed, only as a whole.
_MAX_SEPARATE_FILE_COUNT = 100


class UploadResult(NamedTuple):
    """The (name, echoes) pairs that were read, and the error of each file that was not."""

    parts: list[tuple[str, Echoes]]
    errors: dict[str, Exception]
    label_origin: str | None = None


def is_data_file(path: Path, root: Path) -> bool:
    """Return whether the reader of the directory `root` would load `path`."""
    is_hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(root).parts)
    with suppress(OSError):  # Loading a file that cannot be opened reports why.
        return not (is_hidden or path.suffix == ".json" or is_sidecar(path)) and get_reader(path) is not None
    return True


def read_bytes(name: str, data: bytes, options: dict[str, Any]) -> Echoes:
    """Read `data` as `load` reads a file called `name`."""
    with _store_uploads([(name, io.BytesIO(data))]) as (root, paths):
        return read_relative(paths[name], root, options)


def read_relative(path: Path, root: Path, options: dict[str, Any]) -> Echoes:
    """Call `load`, with the paths in sources and errors relative to `root`."""
    with _strip_root_from_errors(root):
        return _strip_root_from_sources(load(path, **options), root)


def read_queries(uploads: Sequence[Upload], options: dict[str, Any]) -> UploadResult:
    """Read each file by itself."""
    with _store_uploads(uploads) as (root, paths):
        return _read_each_file(paths, root, options)


def read_examples(
    uploads: Sequence[Upload], options: dict[str, Any], dataset: Dataset | None
) -> UploadResult:
    """Read the files as `enroll` reads their directory, without those that are invalid or do not match.

    Args:
        dataset: The echoes that the files must match. With None, the most common shape is the reference.
    """
    with _store_uploads(uploads) as (root, paths):
        path = Path(os.path.commonpath(list(paths.values())))
        errors: dict[str, Exception] = {}
        try:  # Files are checked one by one only after a failure, as several may form one echo.
            echoes = load(path, **options)
            if dataset is not None:
                conform_echoes(echoes[0], dataset.echoes[0])
        except INPUT_ERRORS:
            parts, errors, _ = _read_each_file(paths, root, options)
            errors |= _find_mismatches(parts, dataset)
            if all(name in errors for name, _ in parts):
                return UploadResult([], errors)
            for name in errors:
                paths[name].unlink(missing_ok=True)
            with _strip_root_from_errors(root):
                echoes = load(path, **options)
        origin = find_label_origin(echoes, options) if path.is_dir() else None
    # Beside labeled echoes, files such as truck_1 and truck_2 are a new class.
    is_first_class = dataset is None or not any(dataset.initial_labels)
    if origin == FILE_NAMES and is_first_class and has_uninformative_labels(echoes):
        echoes, origin = echoes.replace(labels=None), None
    return UploadResult(_split_by_file(_strip_root_from_sources(echoes, root)), errors, origin)


def _read_each_file(paths: dict[str, Path], root: Path, options: dict[str, Any]) -> UploadResult:
    """Files of other types are ignored beside data files, as in a directory."""
    data_names = [name for name, path in paths.items() if is_data_file(path, root)]
    result = UploadResult([], {})
    for name in sorted(data_names or paths):
        try:
            result.parts.append((name, read_relative(paths[name], root, options)))
        except INPUT_ERRORS as error:
            result.errors[name] = error
    return result


def _find_mismatches(parts: Sequence[tuple[str, Echoes]], dataset: Dataset | None) -> dict[str, Exception]:
    errors: dict[str, Exception] = {}
    shape_counts = Counter(echoes.shape[1:] for _, echoes in parts)
    candidates = [dataset.echoes] if dataset else [echoes for _, echoes in parts]
    reference = max(candidates, key=lambda echoes: shape_counts[echoes.shape[1:]], default=None)
    for name, echoes in parts:
        try:
            conform_echoes(echoes[0], (reference or echoes)[0])
        except INPUT_ERRORS as error:
            errors[name] = error
    return errors


def _split_by_file(echoes: Echoes) -> list[tuple[str, Echoes]]:
    rows_by_file: dict[str, list[int]] = {}
    for row in range(len(echoes)):
        rows_by_file.setdefault(strip_row_suffix(echoes.source(row)), []).append(row)
    if len(rows_by_file) > _MAX_SEPARATE_FILE_COUNT:
        return [(f"{next(iter(rows_by_file))} and {len(rows_by_file) - 1:,} more files", echoes)]
    return [(name, echoes[rows]) for name, rows in rows_by_file.items()]


def _strip_root_from_sources(echoes: Echoes, root: Path) -> Echoes:
    sources = [echoes.source(row).removeprefix(f"{root}{os.sep}") for row in range(len(echoes))]
    return echoes.replace(sources=sources)


@contextmanager
def _strip_root_from_errors(root: Path) -> Iterator[None]:
    def strip_root(text: str) -> str:
        return text.replace(f"{root}{os.sep}", "").replace(str(root), "the upload")

    try:
        yield
    except RadarshotError as error:
        parts = [strip_root(part) if isinstance(part, str) else part for part in error.parts]
        raise type(error)(*parts) from None
    except ValueError as error:
        raise InvalidInputError(strip_root(str(error))) from None


@contextmanager
def _store_uploads(uploads: Sequence[Upload]) -> Iterator[tuple[Path, dict[str, Path]]]:
    """Yield a temporary directory, and the path in it of each upload by name."""
    with TemporaryDirectory(prefix="radarshot-") as directory:
        root, paths = Path(directory), {}
        for name, stream in uploads:
            # Dropping "..", drives and empty parts prevents path traversal.
            parts = [part for part in re.split(r"[/\\:]", name) if part.strip(". ")]
            path = paths[name] = root.joinpath(*parts or ["unnamed"])
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(stream, file)
        yield root, paths
