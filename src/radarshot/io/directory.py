"""Read all data files under a directory as one set."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from radarshot.echoes import Echoes
from radarshot.exceptions import (
    AmbiguousInputError,
    InvalidInputError,
    Option,
    RadarshotError,
    RadarshotWarning,
)
from radarshot.io.assembly import EchoAssembler, build_echoes
from radarshot.io.directory_layout import DirectoryLayout
from radarshot.io.dispatch import get_reader, prefix_errors, read_ahead, read_file
from radarshot.io.field_names import get_role
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import BATCH_VALUES, Assumption, RawBlock
from radarshot.io.readers.ti_config import list_config_paths
from radarshot.io.recording_layout import is_sidecar
from radarshot.io.slow_time import RECORDING_AXES
from radarshot.io.tables.columns import check_edge_columns
from radarshot.utils.formatting import format_list
from radarshot.utils.progress import track_progress

# The largest number of files in one batch.
BATCH_FILES = 4096

_SYSTEM_FILE = re.compile(r"\.|~\$|__MACOSX$|__pycache__$|Thumbs\.db$|desktop\.ini$", re.IGNORECASE)
_DOCUMENT = re.compile(r"(?i:(readme([-_ ][^.]*)?|licen[cs]e)(\.(txt|md|rst))?)|LICEN[CS]E[-_].*\.txt")
_DIGITS = re.compile(r"(\d+)")
# The number of file names that a note or a message lists.
_MAX_LISTED_FILES = 3
# The amplitude ratio (−20 dB) below which a field component does not stand in for the strongest one.
_MIN_COMPONENT_RATIO = 0.1

_FileBlocks = dict[Path, list[RawBlock]]


class DirectoryReader:
    """Reads the data files under `root`.

    Args:
        root: The directory.
        options: The options of `load`.
        needs_labels: If False, ambiguous paths give no labels and raise no error.
    """

    def __init__(self, root: Path, options: ReadOptions, *, needs_labels: bool) -> None:
        self.root, self.options, self.needs_labels = root, options, needs_labels
        self.paths, self.unread_names = _list_files(root, options)
        self.layout = DirectoryLayout(root, self.paths, options, needs_labels=needs_labels)
        self.has_polarizations = self.layout.has_polarizations
        self.assembler = EchoAssembler(str(root), options, checks_labels=needs_labels)
        self.skipped: dict[Path, RadarshotError] = {}
        self._field_component: str | None = None

    def read(self, *, streaming: bool) -> Iterator[Echoes]:
        """Yield the echoes in batches of one input specification."""
        for files in self._group_files(streaming):
            if self.options.skip_bad and not (files := self._skip_other_shapes(files)):
                continue
            batch = self._assemble([block for blocks in files.values() for block in blocks])
            if self.unread_names:
                batch.notes["files not read"] = format_list(self.unread_names, _MAX_LISTED_FILES)
            if self.skipped:
                batch.notes["left out"] = ", ".join(map(self.layout.format_relative_path, self.skipped))
            yield batch
        self.assembler.check_scales()
        if 2 * len(self.skipped) > len(self.paths):
            raise InvalidInputError(
                t"Most files in {self.root} are invalid. {next(iter(self.skipped.values()))}"
            )
        for error in self.skipped.values():
            warnings.warn(RadarshotWarning(t"Skipped: {error}"), stacklevel=2)

    def _group_files(self, streaming: bool) -> Iterator[_FileBlocks]:
        files, value_count = _FileBlocks(), 0
        for path, parsed in track_progress(read_ahead(self.paths, self.options), "Reading", len(self.paths)):
            for block, is_single_echo in self._read_blocks(path, streaming, parsed):
                files.setdefault(path, []).append(self.layout.apply_path(block, path, is_single_echo))
                value_count += block.values.size
                is_piece = streaming and block.axes == RECORDING_AXES
                if is_piece or value_count >= BATCH_VALUES or len(files) >= BATCH_FILES:
                    yield files
                    files, value_count = {}, 0
        if files:
            yield files

    def _read_blocks(
        self, path: Path, streaming: bool, parsed: Iterator[RawBlock] | None
    ) -> Iterator[tuple[RawBlock, bool]]:
        try:
            blocks, is_single_echo = read_file(path, self.options, streaming=streaming, parsed=parsed)
            blocks = (self._match_field_component(block, path) for block in blocks)
            if self.options.skip_bad:  # A file is validated first, so that it is skipped whole or not at all.
                build_echoes(validated := list(blocks))
                blocks = iter(validated)
            for block in blocks:
                yield block, is_single_echo
        except RadarshotError as error:
            if not self.options.skip_bad:
                raise self._add_hint(error) from None
            self.skipped[path] = error

    def _match_field_component(self, block: RawBlock, path: Path) -> RawBlock:
        """Read a solver's file again if its strongest field component is not that of the first file."""
        if (component := (block.sensor or {}).get("field_component")) is None:
            return block
        self._field_component = self._field_component or component
        if component == self._field_component:
            return block
        options = replace(self.options, parameter=self._field_component)
        matched = next(read_file(path, options, streaming=False)[0])
        # A much weaker component is cross-polar, so the original is kept and reported as a mismatch.
        return (
            matched if abs(matched.values).max() > _MIN_COMPONENT_RATIO * abs(block.values).max() else block
        )

    def _skip_other_shapes(self, files: _FileBlocks) -> _FileBlocks:
        """Skip the files whose channel or sample count differs from that of the majority."""

        def get_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
            return shape[1::2] if len(shape) == 4 else shape[1:]  # Clips may differ in length.

        shapes = {path: get_shape(blocks[0].values.shape) for path, blocks in files.items()}
        reference = self.assembler.reference
        expected = get_shape(reference.shape) if reference else Counter(shapes.values()).most_common(1)[0][0]
        for path, shape in shapes.items():
            if shape != expected:
                self.skipped[path] = InvalidInputError(
                    f"{path}: its echoes have the shape {shape}, and the others {expected}."
                )
        return {path: blocks for path, blocks in files.items() if path not in self.skipped}

    def _assemble(self, blocks: list[RawBlock]) -> Echoes:
        if not self.needs_labels and any(block.labels is None for block in blocks):
            blocks = [block.replace(labels=None) for block in blocks]
        try:
            batch = self.assembler.assemble(blocks)
        except RadarshotError as error:
            raise self._add_hint(error) from None
        # A label at the end of each one-echo file shows only when the files are stacked.
        are_unchecked = Assumption.ALL_COLUMNS_ARE_SAMPLES in blocks[0].assumptions
        if len(batch) == len(blocks) >= 4 and are_unchecked and "scale" not in batch.reading:
            with prefix_errors(f"{self.root}, with one file per row"):
                check_edge_columns(batch.values.reshape(len(batch), -1))
        return batch

    def _add_hint(self, error: RadarshotError) -> RadarshotError:
        """Suggest `label_file` if a file is named like one, or `skip_bad` if no other option applies."""
        label_paths = [path for path in self.paths if get_role(path.stem) == "labels"]
        if len(label_paths) == 1 and label_paths[0].parent == self.root:
            option = Option("label_file", str(label_paths[0]))
            return AmbiguousInputError(t"{error} If {label_paths[0].name} holds labels, set {option}.")
        if isinstance(error, AmbiguousInputError) or self.options.skip_bad:
            return error
        return type(error)(t"{error} To skip invalid files, set {Option('skip_bad', True)}.")


def _list_files(root: Path, options: ReadOptions) -> tuple[list[Path], list[str]]:
    """Return the data files in natural order, and the names of all other files."""
    given = (options.background, options.sphere, options.label_file)
    excluded = {Path(path).expanduser().resolve() for path in given if path}
    paths, unread_names, sidecar_names = [], [], []
    for path in _walk_directory(root, ()):
        if excluded and excluded & {(resolved := path.resolve()), *resolved.parents}:
            continue
        if is_sidecar(path):
            sidecar_names.append(path.name)
        # A JSON file only describes the data file beside it.
        elif path.suffix.lower() != ".json" and get_reader(path):
            paths.append(path)
        else:
            unread_names.append(path.name)
    # Beside files of other formats, a .bin file is a capture only if it has a configuration.
    if any(path.suffix.lower() != ".bin" for path in paths):
        others = {path for path in paths if path.suffix.lower() == ".bin" and not _is_capture(path)}
        unread_names += sorted(path.name for path in others)
        paths = [path for path in paths if path not in others]
    if not paths:
        unread_names += sidecar_names
        found = f", only {format_list(unread_names, _MAX_LISTED_FILES)}" if unread_names else ""
        raise InvalidInputError(f"{root} has no data files{found}. Save echoes as .mat, .npy, .npz or .csv.")
    return paths, unread_names


def _is_capture(path: Path) -> bool:
    return bool(list_config_paths(path, path.stem))


def _walk_directory(directory: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    if (resolved := directory.resolve()) in ancestors:
        raise InvalidInputError(
            f"{directory} is a symbolic link to its ancestor {resolved}. Remove the link."
        )
    for entry in sorted(os.scandir(directory), key=lambda entry: (_split_digits(entry.name), entry.name)):
        if _SYSTEM_FILE.match(entry.name):
            continue
        if entry.is_dir():
            yield from _walk_directory(directory / entry.name, (*ancestors, resolved))
        elif not _DOCUMENT.fullmatch(entry.name):
            yield directory / entry.name


def _split_digits(name: str) -> list[Any]:
    """Return the natural sort key, with which echo_2 precedes echo_10."""
    parts: list[Any] = _DIGITS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts
