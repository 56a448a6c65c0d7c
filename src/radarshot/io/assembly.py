"""Build validated `Echoes` from blocks, and check that the batches of one set are consistent."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import Echoes, InputSpec, strip_row_suffix
from radarshot.exceptions import AmbiguousInputError, InputMismatchError, InvalidInputError, Option
from radarshot.io import plausibility
from radarshot.io.dispatch import prefix_errors
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import ROW_FIELDS, RawBlock
from radarshot.io.slow_time import RECORDING_AXES
from radarshot.utils.formatting import format_list

# The fields of a block that are part of the input specification, apart from the frequencies.
_SPEC_FIELDS = ("domain", "gain", "cell_size", "range_start", "channel_names", "sensor", "calibration")
_SLOW_TIME_FIELDS = ("pulses_per_frame", "carrier_frequency", "pulse_interval", "frame_interval")
# The number of different texts that one note lists.
_MAX_NOTE_TEXTS = 3
# The number of echoes of each batch, beside the first of each class, whose scale is compared.
_SCALE_SAMPLE_SIZE = 128


class EchoAssembler:
    """Converts the batches of one file, directory or stream to `Echoes` of one input specification.

    Args:
        source: The name of the set in messages.
        options: The options of `load`.
        checks_labels: Whether `check_scales` compares the classes with each other.
    """

    def __init__(self, source: str, options: ReadOptions, *, checks_labels: bool) -> None:
        self.source, self.options, self.checks_labels = source, options, checks_labels
        # The first echo, and the merged specification of all batches so far.
        self.reference: Echoes | None = None
        self._spec: InputSpec | None = None
        self._scale_samples: list[tuple[np.ndarray, ...]] = []

    def assemble(self, blocks: Sequence[RawBlock]) -> Echoes:
        """Return the next batch, with its channels in the order of the first."""
        try:
            # A still period of a thresholded recording is all zeros, which is no valid echo by itself.
            is_still = bool(self.options.cut_settings) and len(blocks) == 1 and not blocks[0].values.any()
            if is_still and blocks[0].axes == RECORDING_AXES:
                zeros = blocks[0].values
                echoes = build_echoes([blocks[0].replace(values=zeros + 1)]).with_values(zeros)
            else:
                echoes = build_echoes(blocks)
            if self.reference is not None and self._spec is not None:
                names = self.reference.source(0), echoes.source(0)
                # Polarizations are compared later, when they are paired.
                echoes = echoes.align_to(self._spec, ["polarization"], names=names)
        except InputMismatchError:
            self._check_same_parameter(blocks)
            raise
        is_magnitude = echoes.domain == "range" and echoes.values.dtype.kind != "c" and not echoes.is_clip
        is_comparable = echoes.reading.get("scale") in (None, "db") and not blocks[0].is_self_describing
        if self.checks_labels and is_magnitude and is_comparable:
            self._sample_scale(echoes)
        if self.reference is None:
            self.check_scales()  # first, as an error that names one file is more specific than the next
            with prefix_errors(self.source):
                plausibility.check_domain(echoes.values, blocks[0])
            self.reference = echoes[0]
        self._spec = self._spec.merge(echoes.spec) if self._spec else echoes.spec
        return echoes

    def check_scales(self) -> None:
        """Raise if the batches so far mix linear values and dB. Call it after the last batch."""
        if self._scale_samples:
            levels, peaks, labels, sources = map(np.concatenate, zip(*self._scale_samples, strict=True))
            files = np.array([strip_row_suffix(source) for source in sources])
            is_converted = self.options.get("scale") == "db"
            check = plausibility.check_all_decibels if is_converted else plausibility.check_all_linear
            check(levels, peaks, (labels, files), sources)

    def _sample_scale(self, echoes: Echoes) -> None:
        labels = np.full(len(echoes), "") if echoes.labels is None else echoes.labels
        first_rows = np.unique(labels, return_index=True)[1]
        rows = np.union1d(first_rows, sample_evenly(np.arange(len(echoes)), _SCALE_SAMPLE_SIZE))
        values = echoes.values[rows].reshape(len(rows), -1)
        sources = np.array([echoes.source(row) for row in rows])
        self._scale_samples.append((np.median(values, 1), values.max(1), labels[rows].astype(str), sources))

    def _check_same_parameter(self, blocks: Sequence[RawBlock]) -> None:
        """Raise if readers chose different quantities, such as Ex in one file and Ez in another."""
        sources = {block.reading.get("parameter"): _get_file_name(block) for block in blocks}
        if self.reference is not None:
            sources = {self.reference.reading.get("parameter"): self.reference.source(0)} | sources
        if len(names := [name for name in sources if name]) > 1:
            raise AmbiguousInputError(
                t"{sources[names[0]]} gives {names[0]}, but {sources[names[1]]} gives {names[1]}. "
                t"Select one, as in {Option('parameter', min(names))}."
            ) from None


def build_echoes(blocks: Sequence[RawBlock]) -> Echoes:
    """Concatenate and validate blocks. Compatible blocks are stacked first, which is much faster."""
    parts = [_stack_blocks(list(group)) for _, group in groupby(blocks, _get_stacking_key)]
    echoes = parts[0] if len(parts) == 1 else Echoes.concatenate(parts, mix_polarizations=True)
    if len(blocks) > 1:
        notes: dict[str, list[str]] = {}
        for name, text in dict.fromkeys(item for block in blocks for item in block.notes.items()):
            notes.setdefault(name, []).append(text)
        echoes.notes = {name: format_list(texts, _MAX_NOTE_TEXTS, "; ") for name, texts in notes.items()}
    return echoes


def _get_stacking_key(block: RawBlock) -> tuple[Any, ...]:
    frequency = None if block.frequency is None else block.frequency.tobytes()
    spec = [getattr(block, name) for name in (*_SPEC_FIELDS, *_SLOW_TIME_FIELDS)]
    if isinstance(block.calibration, list):  # one for each echo
        spec.append(id(block))
    is_missing = [getattr(block, name) is None for name in ROW_FIELDS]
    return block.values.shape[1:], block.values.dtype.kind, frequency, spec, is_missing


def _stack_blocks(blocks: list[RawBlock]) -> Echoes:
    def concatenate_column(name: str) -> list[Any]:
        column: list[Any] = []
        for block in blocks:
            value = getattr(block, name)
            value = value.tolist() if isinstance(value, np.ndarray) else value
            column += value if isinstance(value, list) else [value] * len(block.values)
        return column

    first = blocks[0]
    names = ("frequency", "notes", "reading", *_SPEC_FIELDS, *(_SLOW_TIME_FIELDS * (first.values.ndim == 4)))
    arguments = {name: getattr(first, name) for name in names}
    arguments |= {name: concatenate_column(name) for name in ROW_FIELDS if getattr(first, name) is not None}
    values = np.concatenate([block.values for block in blocks]) if len(blocks) > 1 else first.values
    try:
        return Echoes(values, **arguments)
    except ValueError as error:
        for block in blocks if len(blocks) > 1 else ():
            _stack_blocks([block])  # The invalid file also fails alone, which identifies it.
        plausibility.check_nonnegative(first)
        if (file_name := _get_file_name(first)) in str(error):  # as the source of an echo
            raise
        with prefix_errors(file_name):
            raise


def _get_file_name(block: RawBlock) -> str:
    return strip_row_suffix(block.sources if isinstance(block.sources, str) else str(block.sources[0]))


def assemble_valid_rows(
    block: RawBlock, assembler: EchoAssembler, on_error: Callable[[InvalidInputError], None]
) -> Iterator[Echoes]:
    """Yield the valid echoes of a stream's block. Bisection isolates invalid ones for `on_error`."""
    try:
        yield assembler.assemble([block])
    except InvalidInputError as error:
        if (row_count := len(block.values)) > 1:
            for rows in (slice(row_count // 2), slice(row_count // 2, None)):
                yield from assemble_valid_rows(block.select_rows(rows), assembler, on_error)
        elif isinstance(error, AmbiguousInputError) and assembler.reference is None:
            raise  # No line has been valid, so the whole stream needs an option.
        else:
            on_error(error)
