"""Infer which part of each path in a directory gives the class, and which the polarization."""

import re
import unicodedata
from contextlib import suppress
from pathlib import Path

import numpy as np

from radarshot.exceptions import AmbiguousInputError, InvalidInputError, Option
from radarshot.io.field_names import SESSION_PATTERN, split_polarization
from radarshot.io.options import ReadOptions
from radarshot.io.path_metadata import StemLabeler, apply_pattern, apply_stem
from radarshot.io.raw_block import RawBlock
from radarshot.io.recording_layout import get_label_stem, remove_recording_directories

_SESSION = re.compile(rf"{SESSION_PATTERN}[-_ ]?\d+|\d{{4}}[-_.]?[01]\d[-_.]?[0-3]\d", re.IGNORECASE)
_SPLIT = re.compile(r"train(ing)?|test(ing)?|val(id|idation)?", re.IGNORECASE)


class DirectoryLayout:
    """Labels the files under `root` by `pattern`, by their class directories, or by their names.

    Args:
        root: The directory.
        paths: Its data files.
        options: The options of `load`.
        needs_labels: If False, ambiguous paths give no labels and raise no error.
    """

    def __init__(self, root: Path, paths: list[Path], options: ReadOptions, *, needs_labels: bool) -> None:
        self.root, self.options, self.needs_labels = root, options, needs_labels
        self._label_paths = remove_recording_directories(root, paths)
        self.paths = [self._label_paths.get(path, path) for path in paths]
        # Indices into `Path.parts`.
        self._class_level: int | None = None
        self._polarization_level: int | None = None
        self._is_ambiguous = self._classes_have_polarization = False
        # The label that the files of each class directory store.
        self._stored_labels: dict[str, str] = {}
        # For each normalized label, all labels and the path of the first file that has it.
        self._spellings: dict[str, tuple[list[str], Path]] = {}
        self._stems = {path: get_label_stem(path) for path in paths}
        stems = list(self._stems.values())
        # HV may be a polarization or a heavy vehicle, so it counts only if every name has a polarization.
        self._stems_have_polarization = all(split_polarization(stem)[0] for stem in stems)
        polarizations: tuple[str | None, ...] = ()
        if self._stems_have_polarization:
            polarizations, stems = zip(*map(split_polarization, stems), strict=True)  # type: ignore[assignment]
        if not options.pattern:
            self._find_levels()
        self._labeler = StemLabeler([] if options.pattern or self._class_level is not None else stems)
        self.has_polarizations = (
            self._polarization_level is not None
            or "{polarization}" in (options.pattern or "")
            or self._classes_have_polarization
            or len(set(polarizations)) > 1
        )

    def format_relative_path(self, path: Path) -> str:
        """Return a path within the root, with "/" as separator."""
        return path.relative_to(self.root).as_posix()

    def apply_path(self, block: RawBlock, path: Path, is_single_echo: bool) -> RawBlock:
        """Return the block with the label, group, angles and polarization that its path gives."""
        full_path, path = path, self._label_paths.get(path, path)
        if self.options.pattern:
            names = [unicodedata.normalize("NFC", self.format_relative_path(p)) for p in (full_path, path)]
            # A pattern may leave out the directories of a sensor's recording.
            with suppress(InvalidInputError):
                return apply_pattern(block, names[0], self.options)
            return apply_pattern(block, names[1], self.options)
        block, stem = apply_stem(block, self._stems[full_path], self._stems_have_polarization)
        if self._polarization_level is not None:
            block = block.replace(polarization=split_polarization(path.parts[self._polarization_level])[0])
        if self._class_level is not None:
            block = self._apply_class_directory(block, path, path.parts[self._class_level])
        elif block.labels is None and stem and not self._is_ambiguous:
            try:
                label = self._labeler.get_label(stem, is_single_echo)
                block = block.replace(labels=unicodedata.normalize("NFC", label))
            except AmbiguousInputError:
                if self.needs_labels:
                    raise
        if self.needs_labels and block.labels is not None:
            self._check_spelling(block.labels, path)
        return block

    def _check_spelling(self, labels: str | np.ndarray, path: Path) -> None:
        """Raise if a label differs from one in another file only in letter case or surrounding space."""
        distinct = [labels] if isinstance(labels, str) else np.unique(labels).astype(str).tolist()
        for label in distinct:
            first_labels, first_path = self._spellings.setdefault(_normalize_label(label), (distinct, path))
            if label in first_labels:  # Spellings that share a file, such as a and A, are deliberate.
                continue
            spelling = next(one for one in first_labels if _normalize_label(one) == _normalize_label(label))
            levels = range(len(self.root.parts), len(path.parts))
            pattern = "/".join("{label}" if level == self._class_level else "*" for level in levels)
            if self._class_level is None and isinstance(labels, str):  # from the file's name
                pattern = self._suggest_pattern([], [])
            raise AmbiguousInputError(
                t"the label {label!r} of {path} and the label {spelling!r} of {first_path} differ only in "
                t"letter case or spaces. Spell them alike or, if they are two classes, set "
                t"{Option('pattern', pattern)}."
            )

    def _apply_class_directory(self, block: RawBlock, path: Path, name: str) -> RawBlock:
        if self._classes_have_polarization:
            polarization, name = split_polarization(name)
            block = block.replace(polarization=polarization)
        if block.labels is not None:
            stored = np.unique(block.labels).astype(str)
            if len(stored) > 1 or self._stored_labels.setdefault(name, stored[0]) != stored[0]:
                self._report_ambiguity(
                    AmbiguousInputError(
                        t"{path} is in the directory of the class {name!r}, whose files store several "
                        t"labels. To keep the stored labels, set {Option('pattern', '*')}."
                    )
                )
                return block if len(stored) > 1 else block.replace(labels=None)
        return block.replace(labels=unicodedata.normalize("NFC", name))

    def _find_levels(self) -> None:
        root_depth = len(self.root.parts)
        parents = {self._get_directory_names(path): path for path in self.paths}
        if () in parents:
            if len(parents) > 1:
                message = f"{parents[()]} is outside the class directories. Move it into one, or remove it."
                self._report_ambiguity(AmbiguousInputError(message))
            return
        levels = [set(level) for level in zip(*parents, strict=False)]
        fields = [_classify_level(level) for level in levels]
        if "{polarization}" in fields:
            self._polarization_level = root_depth + fields.index("{polarization}")
        candidates = [depth for depth, field in enumerate(fields) if field != "{polarization}"]
        varying = [depth for depth in candidates if len(levels[depth]) > 1]
        if len(varying) > 1 or (varying and fields[varying[0]] and not self.options.label_file):
            self._report_ambiguity(
                AmbiguousInputError(
                    t"{self.root}: it is ambiguous which part of {self.format_relative_path(self.paths[0])} "
                    t"is the class. Load one subdirectory, or set a pattern such as "
                    t"{Option('pattern', self._suggest_pattern(fields, varying))}."
                )
            )
        elif candidates:
            depth = (varying or candidates[-1:])[0]
            self._class_level = root_depth + depth
            self._classes_have_polarization = all(split_polarization(name)[0] for name in levels[depth])

    def _report_ambiguity(self, error: AmbiguousInputError) -> None:
        """Raise an error about the labels if they are needed, as they always are to pair polarizations."""
        if self._is_ambiguous:
            return
        names = (name for path in self.paths for name in self._get_directory_names(path))
        if self.needs_labels or self._stems_have_polarization or any(split_polarization(n)[0] for n in names):
            raise error
        self._is_ambiguous = True

    def _get_directory_names(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) : -1]

    def _suggest_pattern(self, fields: list[str | None], varying: list[int]) -> str:
        parts = [
            field if field and field not in fields[:depth] else "*" for depth, field in enumerate(fields)
        ]
        if class_depths := [depth for depth in varying if fields[depth] is None]:
            parts[class_depths[-1]] = "{label}"
            return "/".join([*parts, "*"])
        if len({path.stem for path in self.paths}) == 1:
            return "/".join([*parts, "*"])
        are_numbered = all(re.search(r"_\d+$", path.stem) for path in self.paths)
        return "/".join([*parts, "{label}_{index}" if are_numbered else "{label}"])


def _normalize_label(label: str) -> str:
    return label.strip().casefold()


def _classify_level(names: set[str]) -> str | None:
    """Return the pattern field for directory names that are clearly not classes, and otherwise None."""
    if all(split_polarization(name)[1] == "" for name in names):
        return "{polarization}"
    if all(map(_SESSION.fullmatch, names)):
        return "{group}"
    return "*" if all(map(_SPLIT.fullmatch, names)) else None
