"""Parse labels, groups, angles and polarizations from the names of files."""

import functools
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from radarshot.exceptions import AmbiguousInputError, InvalidInputError, InvalidParameterError, Option
from radarshot.io.field_names import convert_angle, split_polarization, strip_unit
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Origin, RawBlock

_NUMBER = r"[-+]?\d+(?:\.\d+)?"
_ANGLE = re.compile(rf"_(theta|phi|azimuth|az|elevation|el)_?({_NUMBER})(?:deg)?(?=_|$)", re.IGNORECASE)
_END_OF_LABEL = re.compile(rf"_hrrp(?=_|$)|{_ANGLE.pattern}", re.IGNORECASE)
_COPY_SUFFIX = re.compile(r"(?<=.) ?\(\d+\)$")
_NUMBER_SUFFIX = re.compile(r"(.*?[^-_ ])([-_ ]?)(\d+)")
_NUMBER_PREFIX = re.compile(r"(\d+)[-_ ](\D.*)")
# The regular expression for each field of the option `pattern`.
_PATTERN_FIELDS = {
    "label": "[^/]+?",
    "group": "[^/]+?",
    "index": r"\d+",
    "polarization": "[A-Za-z]+",
} | dict.fromkeys(("azimuth", "elevation", "theta", "phi"), _NUMBER)
# The largest plausible number of one manufacturer's models in a directory, as Boeing_707 to Boeing_787.
_MAX_MODEL_COUNT = 12


def apply_pattern(block: RawBlock, name: str, options: ReadOptions) -> RawBlock:
    """Return the block with the fields that the option `pattern` finds in a relative path."""
    pattern = _compile_pattern(options.use("pattern"))
    if not (match := pattern.fullmatch(name.rpartition(".")[0]) or pattern.fullmatch(name)):
        raise InvalidInputError(t"{name} does not match {Option('pattern', options.pattern)}.")
    changes: dict[str, Any] = {}
    for field, text in match.groupdict().items():
        if attribute := {"label": "labels", "group": "groups", "polarization": "polarization"}.get(field):
            changes[attribute] = text
        elif field != "index":
            changes |= convert_angle(field, float(text))
    return block.replace(**changes)


def apply_file_name(block: RawBlock, name: str, is_single_echo: bool, options: ReadOptions) -> RawBlock:
    """Apply the name of a file that is loaded alone. It gives a label only if it delimits one clearly."""
    if options.pattern:
        return apply_pattern(block, name, options)
    block, stem = apply_stem(block, name.rpartition(".")[0])
    if block.labels is None and is_single_echo and (end := _END_OF_LABEL.search(stem, 1)):
        return block.replace(labels=stem[: end.start()])
    return block


def apply_stem(block: RawBlock, stem: str, has_polarization: bool = True) -> tuple[RawBlock, str]:
    """Fill a block's missing angles and polarization. Also return the stem without its polarization."""
    polarization, stem = split_polarization(stem) if has_polarization else (None, stem)
    is_paired = block.origin is Origin.NATIVE and block.values.ndim == 3
    found: dict[str, Any] = {"polarization": polarization} if polarization and not is_paired else {}
    for name, text in _ANGLE.findall(stem):
        found = convert_angle(name, float(text)) | found
    return block.replace(**{name: found[name] for name in found if getattr(block, name) is None}), stem


def get_column_labels(titles: Sequence[str]) -> list[str]:
    """Return the label of each column: its title without a unit or a serial number."""
    titles = [strip_unit(title) for title in titles]
    # pandas renames a second T72 to T72.1.
    titles = [stem if (stem := re.sub(r"\.\d+$", "", title)) in titles else title for title in titles]
    labeler = StemLabeler(titles)
    try:
        return [labeler.get_label(title, is_single_echo=True) for title in titles]
    except AmbiguousInputError:
        return titles


class StemLabeler:
    """Labels file stems. Only all stems together show if a number is serial (van_3) or a model (F_16)."""

    def __init__(self, stems: Iterable[str]) -> None:
        stems = [stem for stem in dict.fromkeys(stems) if not _END_OF_LABEL.search(stem, 1)]
        # The numbers that follow each (base, separator).
        self._series: dict[tuple[str, str], list[str]] = {}
        for match in filter(None, map(_NUMBER_SUFFIX.fullmatch, stems)):
            self._series.setdefault((match[1], match[2]), []).append(match[3])
        self._series_count = sum(
            len(numbers) > 1 and bool(separator or _are_consecutive(numbers))
            for (_, separator), numbers in self._series.items()
        )
        self._is_serial = {key: self._classify_series(*key, numbers) for key, numbers in self._series.items()}
        prefixed = [_NUMBER_PREFIX.fullmatch(stem) for stem in stems]
        base_count = len({match[2] for match in prefixed if match})
        self._has_serial_prefix = all(prefixed) and 1 < base_count < len(prefixed)

    def get_label(self, stem: str, is_single_echo: bool) -> str:
        """Return the label of a file, or raise `AmbiguousInputError`."""
        if end := _END_OF_LABEL.search(stem, 1):
            return stem[: end.start()]
        if is_single_echo and _COPY_SUFFIX.search(stem):
            return _COPY_SUFFIX.sub("", stem)
        if is_single_echo and self._has_serial_prefix:
            return _NUMBER_PREFIX.sub(r"\2", stem)
        if not (match := _NUMBER_SUFFIX.fullmatch(stem)):
            return stem
        base, separator, _ = match.groups()
        is_serial, numbers = self._is_serial[base, separator], self._series[base, separator]
        if not is_single_echo:
            # A file of many echoes is one target, unless several targets each appear to have a series.
            is_serial = None if is_serial and self._series_count > 1 and len(numbers) > 1 else False
        if is_serial is None:
            examples = " and ".join(f"{base}{separator}{number}" for number in numbers[:2])
            problem = f"{examples} may be two targets, or both be {base}"
            if len(numbers) == 1:
                problem = f"the number in {stem} may be part of the target's name, or a serial number"
            raise AmbiguousInputError(
                t"{problem}. Set {Option('pattern', '{label}')} to keep the numbers, "
                t"or {Option('pattern', '{label}' + separator + '{index}')} to drop them."
            )
        return base if is_serial else stem

    def _classify_series(self, base: str, separator: str, texts: Sequence[str]) -> bool | None:
        """Return True if the numbers after `base` are serial, False if they are not, or None if ambiguous."""
        count, first = len(texts), min(map(int, texts))
        is_padded = any(text.startswith("0") and len(text) > 1 for text in texts)
        are_consecutive = _are_consecutive(texts)
        # Model numbers follow F, Su, MiG and Boeing. T72 and drone are complete names.
        is_manufacturer = not any(map(str.isdigit, base)) and (len(base) <= 2 or base[0].isupper())
        is_designator = is_manufacturer and len(base) <= 3
        is_counter = is_padded or count > _MAX_MODEL_COUNT or (are_consecutive and (first <= 1 or count >= 5))
        if separator == "_":
            if is_counter or first <= 1 or (count == 1 and first < 10 and not is_designator):
                return True
            return True if not is_manufacturer and (are_consecutive or count not in (2, 3, 4)) else None
        if separator and is_padded:
            return True
        if self._series_count < 2 or count < 2 or not (is_counter or (separator and not is_manufacturer)):
            return False
        return None if is_designator else True


def _are_consecutive(texts: Sequence[str]) -> bool:
    return {later - earlier for earlier, later in pairwise(sorted(map(int, texts)))} == {1}


@functools.cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    unused_fields = dict(_PATTERN_FIELDS)
    expression = "" if "/" in pattern else "(?:.*/)?"
    for token in re.split(r"(\{\w*\}|\*)", pattern):
        if not re.fullmatch(r"\{\w*\}", token):
            expression += "[^/]*" if token == "*" else re.escape(token)
        elif (name := token[1:-1]) in unused_fields:
            expression += f"(?P<{name}>{unused_fields.pop(name)})"
        else:
            valid = ", ".join(f"{{{name}}}" for name in _PATTERN_FIELDS)
            raise InvalidParameterError(
                t"{Option('pattern')} may hold * and, once each, {valid}; not {token}."
            )
    return re.compile(expression)
