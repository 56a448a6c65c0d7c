"""The public functions that load a file, a directory or standard input as `Echoes`."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from radarshot.dsp.calibration import calibrate
from radarshot.echoes import Echoes
from radarshot.exceptions import InputNotFoundError, InvalidInputError, RadarshotWarning
from radarshot.io.assembly import EchoAssembler, assemble_valid_rows
from radarshot.io.clip_cutting import cut_recordings, make_no_clips_error
from radarshot.io.directory import DirectoryReader
from radarshot.io.dispatch import STANDARD_INPUT, prefix_errors, read_file, read_standard_input
from radarshot.io.options import SLOW_TIME_OPTIONS, ReadOptions
from radarshot.io.path_metadata import apply_file_name
from radarshot.io.polarization import pair_polarizations
from radarshot.io.raw_block import Assumption
from radarshot.io.tables.columns import check_edge_columns
from radarshot.persistence.atomic import PathLike
from radarshot.utils.limits import check_memory, check_pool_size
from radarshot.utils.progress import track_progress


def load(path: PathLike, **options: Any) -> Echoes:
    """Load the echoes of a file or directory.

    Args:
        path: A .npz, .npy, .mat, .h5, .csv, .tsv, .txt or .xlsx file; a sensor's recording; a file from
            FEKO, HFSS, gprMax or a network analyzer; a directory of them; or "-" for standard input.
        options: The fields of `radarshot.io.options.ReadOptions`, such as `domain="fmcw"`, `scale="db"` or
            `label_column="last"`. `like=recipe(echoes)` reads the file as those echoes were read.

    Returns:
        The echoes as linear values, with the labels and metadata that the files and their paths give.

    Raises:
        AmbiguousInputError: The file has several valid interpretations. `error.options` selects one.
        InputMismatchError: The files of a directory have different input specifications.
        InvalidInputError: A file is corrupt, or an echo is invalid.
        InputNotFoundError: `path` does not exist.

    Example:
        echoes = rs.load("capture.npy", domain="fmcw", axes="frames,chirps,antennas,samples")
    """
    return load_all([path], **options)[0]


def load_all(paths: Sequence[PathLike | None], **options: Any) -> list[Any]:
    """Load each path with the same options.

    Args:
        paths: Files or directories. An entry of None gives None.
        options: The options of `load`. One is rejected only if it applies to none of the paths.

    Returns:
        The `Echoes` of each path.
    """
    parsed = ReadOptions.from_keywords(options)
    sets = [None if path is None else _load_whole(path, parsed) for path in paths]
    parsed.check_all_consumed(", ".join(str(path) for path in paths if path is not None))
    return sets


def load_batches(path: PathLike, **options: Any) -> Iterator[Echoes]:
    """Load the echoes of `load` in batches of a few million samples, in bounded memory.

    With `cut` or `like`, each batch holds the clips that have just ended. With `slow_time="keep"` alone,
    it is one piece of a recording, and consecutive pieces of one recording have the same source.

    Args:
        path: As for `load`. The lines of "-" are yielded as they arrive.
        options: The options of `load`. `on_error=function` receives the error for each invalid line of "-".
            Without it, such a line gives a warning at once and an error at the end of the input.
    """
    parsed = ReadOptions.from_keywords(options)
    is_directory = Path(path).expanduser().is_dir()

    def iterate_batches() -> Iterator[Echoes]:
        # Batches that are read like earlier files are queries, which need no labels.
        for batch in _read_echoes(path, parsed, streaming=True, needs_labels=not parsed.like):
            # An option that the first files of a directory do not use may apply to its last ones.
            if not is_directory:
                parsed.check_all_consumed(path)
            yield batch
        parsed.check_all_consumed(path)

    return iterate_batches()


def load_with_pool(
    data: PathLike | None, pool: PathLike | None, **options: Any
) -> tuple[Echoes | None, Echoes | None]:
    """Load labeled echoes, and a pool of unlabeled ones that is read in the same way.

    Args:
        data: The path of the labeled echoes, or None.
        pool: The path of the unlabeled echoes, or None. If there is `data`, `clips` and the label options
            skip the pool.
        options: The options of `load`.

    Returns:
        The `Echoes` of each path, or None where the path is None.
    """
    parsed = pool_options = ReadOptions.from_keywords(options)
    labeled, unlabeled = None if data is None else _load_whole(data, parsed), None
    if labeled is not None:
        pool_options = replace(parsed, label_file=None, label_key=None, label_column=None, pattern=None)
        pool_options = replace(pool_options, clips=None, like=recipe(labeled))
    if pool is not None:
        streaming = bool(pool_options.cut_settings) or not pool_options.keeps_slow_time
        batches = _read_echoes(pool, pool_options, streaming=streaming, needs_labels=False)
        unlabeled = _concatenate(_limit_pool_size(batches), pool, pool_options, is_pool=True)
        parsed.consumed.update(pool_options.consumed)
    if paths := [str(path) for path in (data, pool) if path is not None]:
        parsed.check_all_consumed(", ".join(paths))
    return labeled, unlabeled


def recipe(echoes: Echoes) -> dict[str, Any]:
    """Return the JSON with which `load(path, like=...)` reads more files like those of `echoes`."""
    samples = echoes.calibration.samples if echoes.calibration else len(echoes.axis)
    description: dict[str, Any] = {"gain": echoes.gain, "shape": [echoes.channels, samples]}
    if echoes.domain not in ("range", "frequency"):  # Files reveal those two by themselves.
        description["domain"] = echoes.domain
    if echoes.is_clip:
        pulse_count = echoes.shape[2] if echoes.pulse_counts is None else int(echoes.pulse_counts.max())
        timing = echoes.spec.slow_time._asdict()
        description |= {"slow_time": "keep", "pulse_count": pulse_count, "timing": timing}
    return description | echoes.reading


def _load_whole(path: PathLike, options: ReadOptions) -> Echoes:
    # A recording that is cut is streamed, so that only its clips are in memory.
    streaming = options.cut_settings.get("cut", "none") != "none"
    return _concatenate(_read_echoes(path, options, streaming=streaming, needs_labels=True), path, options)


def _read_echoes(
    path: PathLike, options: ReadOptions, *, streaming: bool, needs_labels: bool
) -> Iterator[Echoes]:
    """Read, calibrate and cut. Motion outside the range gate therefore gives no event."""
    batches = _calibrate(
        _read_batches(path, options, streaming=streaming, needs_labels=needs_labels), options
    )
    return cut_recordings(batches, options) if options.cut_settings else batches


def _limit_pool_size(batches: Iterator[Echoes]) -> Iterator[Echoes]:
    echo_count = 0
    for batch in track_progress(batches, "Batches read"):
        check_pool_size(echo_count := echo_count + len(batch))
        yield batch


def _read_batches(
    source: PathLike, options: ReadOptions, *, streaming: bool, needs_labels: bool
) -> Iterator[Echoes]:
    """Read uncalibrated echoes: in several batches if `streaming` and the input allows it, else in one."""
    path = Path(source).expanduser()
    needs_labels = needs_labels and options.label_file is None
    streaming = streaming and options.label_file is None
    if os.fspath(source) == "-":
        batches = _read_stream(options, streaming)
    elif path.is_dir():
        reader = DirectoryReader(path, options, needs_labels=needs_labels)
        streaming = streaming and not reader.has_polarizations
        batches = reader.read(streaming=streaming)
    elif path.is_file():
        batches = _read_single_file(path, options, streaming, needs_labels)
    else:
        raise InputNotFoundError(f"path does not exist: {source}")
    if not streaming:
        echoes = _concatenate(batches, source, options, is_pool=not needs_labels and not options.label_file)
        if options.label_file is not None:
            from radarshot.io.label_files import apply_label_file

            echoes = apply_label_file(echoes, Path(options.label_file).expanduser(), options)
        batches = iter([echoes])
    return pair_polarizations(batches, options)


def _read_stream(options: ReadOptions, streaming: bool) -> Iterator[Echoes]:
    first_error, error_count = None, 0

    def report_error(error: InvalidInputError) -> None:
        nonlocal first_error, error_count
        if not streaming:
            raise error
        first_error, error_count = first_error or error, error_count + 1
        warnings.warn(RadarshotWarning(t"Skipped: {error}"), stacklevel=2)

    on_error = options.on_error or report_error
    assembler = EchoAssembler(STANDARD_INPUT, options, checks_labels=False)
    for block in read_standard_input(options, on_error, streaming=streaming):
        yield from assemble_valid_rows(block, assembler, on_error)
    if first_error is not None:
        raise InvalidInputError(t"Invalid lines skipped: {error_count:,}. The first: {first_error}")


def _read_single_file(
    path: Path, options: ReadOptions, streaming: bool, needs_labels: bool
) -> Iterator[Echoes]:
    blocks, is_single_echo = read_file(path, options, streaming=streaming)
    assembler = EchoAssembler(str(path), options, checks_labels=needs_labels)
    polarizations = []
    for block in blocks:
        if is_single_echo and Assumption.ALL_COLUMNS_ARE_SAMPLES in block.assumptions:
            with prefix_errors(path):
                check_edge_columns(block.values.reshape(1, -1))
        echoes = assembler.assemble([apply_file_name(block, path.name, is_single_echo, options)])
        # A block of one polarization is paired with the file's other blocks, so all go into one batch.
        if isinstance(block.polarization, str) and not options.keeps_slow_time:
            polarizations.append(echoes)
        else:
            yield echoes
    assembler.check_scales()
    if polarizations:
        yield _concatenate(polarizations, path, options)


def _concatenate(
    batches: Iterable[Echoes], path: PathLike, options: ReadOptions, is_pool: bool = False
) -> Echoes:
    parts, size = list[Echoes](), 0
    for part in batches:
        size += part.values.nbytes
        if parts:
            check_memory(2 * size, f"The echoes of {path}", "Split them, or use load_batches.")
        parts.append(part)
    if not parts and options.cut_settings:
        raise make_no_clips_error(path, options)
    if len(parts) == 1:
        return parts[0]
    if is_pool and any(part.labels is None for part in parts):
        parts = [part.replace(labels=None) for part in parts]
    echoes = Echoes.concatenate(parts, mix_polarizations=True)
    echoes.notes |= parts[-1].notes
    return echoes


def _calibrate(batches: Iterator[Echoes], options: ReadOptions) -> Iterator[Echoes]:
    """Apply the background, the range gate and the sphere calibration, if any are given."""
    paths = {name: path for name in ("background", "sphere") if (path := getattr(options, name))}
    notes = {name: Path(path).name for name, path in paths.items()}
    if options.range_gate:
        notes["range gate"] = "{:g} to {:g} m".format(*options.range_gate)
    references: dict[str, Echoes] = {}
    for batch in batches:
        if notes:
            references = references or {name: _load_reference(paths[name], batch, options) for name in paths}
            batch = calibrate(batch, **references, radius=options.sphere_radius, gate=options.range_gate)
            batch.notes |= notes
        yield batch


def _load_reference(path: PathLike, echoes: Echoes, options: ReadOptions) -> Echoes:
    """Load a background or a sphere. It was measured like `echoes`, but may be saved in a simpler layout."""
    like = recipe(echoes) | {"slow_time": "average"}
    unset = ("background", "sphere", "sphere_radius", "pattern", "label_file", *SLOW_TIME_OPTIONS)
    same = replace(options, **dict.fromkeys(unset), label_key="none", like=like)  # type: ignore[arg-type]
    without_columns = replace(same, key=None, label_column=None, cell_columns=None, group_key="none")
    results: list[Echoes | ValueError] = []
    for attempt in (same, without_columns, replace(without_columns, axes=None, echoes_in=None)):
        try:
            batches = _read_batches(path, attempt, streaming=True, needs_labels=False)
            results.append(reference := _concatenate(batches, path, attempt))
        except ValueError as error:
            results.append(error)
            continue
        if (reference.channels, reference.shape[-1]) == (echoes.channels, echoes.shape[-1]):
            return reference
    if isinstance(results[0], ValueError):
        raise results[0]
    return results[0]
