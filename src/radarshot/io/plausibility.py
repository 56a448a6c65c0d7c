"""Plausibility checks: raise `AmbiguousInputError` where the values contradict a default of `load`.

The defaults are that each row is one echo, each column one sample, and each value a linear magnitude.
"""

from collections.abc import Sequence

import numpy as np

from radarshot.dsp.sampling import sample_evenly
from radarshot.echoes import DOMAINS
from radarshot.exceptions import AmbiguousInputError, InvalidInputError, Message, Option
from radarshot.io.axis_order import MAX_ANTENNAS
from radarshot.io.field_names import is_decibel_name, is_profile_name
from radarshot.io.lazy_arrays import format_shape
from radarshot.io.options import ReadOptions
from radarshot.io.raw_block import Assumption, RawBlock
from radarshot.io.tables.columns import check_edge_columns, is_integer

# The number of echoes, and of array elements, that a check examines.
_SAMPLED_ECHOES = 64
_SAMPLED_VALUES = 2**14
# The orientation of a matrix with fewer rows is not checked.
_MIN_ROWS = 32
# Rows with fewer samples are implausible as echoes.
_MIN_SAMPLES = 8
# The number of segments into which an axis is divided to estimate its envelope.
_SEGMENT_COUNT = 16


def is_signed_domain(domain: str | None) -> bool:
    """Return whether a domain's real values are raw samples of either sign, and not magnitudes."""
    return domain in DOMAINS and DOMAINS[domain].is_signed


def check_columns(block: RawBlock, options: ReadOptions) -> RawBlock:
    """Return the block if its first and last columns look like samples, or if `like` confirms its width."""
    if Assumption.ALL_COLUMNS_ARE_SAMPLES in block.assumptions:
        channels, samples = options.expected_shape
        if block.values.shape[1] in (samples, channels * samples):
            return block.replace(assumptions=block.assumptions & ~Assumption.ALL_COLUMNS_ARE_SAMPLES)
        if len(block.values) > 1:
            check_edge_columns(block.values)
    return block


def check_orientation(block: RawBlock, options: ReadOptions) -> None:
    """Raise if the first axis of a block of linear values is implausible as the echo axis."""
    values = block.values
    # The level of a recording changes from row to row, as in a transposed matrix of profiles.
    if values.shape[-1] == options.expected_shape[1] or options.keeps_slow_time or block.domain == "doppler":
        return
    if values.ndim == 2 and block.domain == "fmcw" and 1 < len(values) <= MAX_ANTENNAS:
        raise AmbiguousInputError(
            t"the {len(values)} rows may be the antennas of one frame, or {len(values)} frames. "
            t"Set {Option('axes', 'antennas,samples')} or {Option('axes', 'frames,samples')}."
        )
    if len(values) < _MIN_ROWS:
        return
    values = values[:: max(len(values) // 512, 1)]
    if not np.isfinite(values).all():
        return
    values = values.astype(np.result_type(values, float))
    is_signed = is_signed_domain(block.domain)
    is_profile = not is_signed and (values.dtype.kind == "c" or values.min() >= 0)
    if values.ndim == 2 and values.shape[1] < _MIN_SAMPLES:
        evidence = f"echoes of {values.shape[1]} samples are too short"
    elif is_signed and values.shape[-1] > 1 and _is_transposed_waveform(values):
        evidence = "the waveform appears to run along the columns"
    elif is_profile and _is_transposed_profile(abs(values.reshape(len(values), -1))):
        evidence = "the target appears to extend along the columns"
    else:
        return
    if values.ndim == 3:
        raise AmbiguousInputError(
            t"the axes of the {format_shape(block.values.shape)} array may be in another order: {evidence}. "
            t"Set {Option('axes', 'samples,antennas,frames')} or {Option('axes', 'frames,antennas,samples')}."
        )
    raise AmbiguousInputError(
        t"the matrix may be stored as cells × echoes: {evidence}. "
        t"Set {Option('echoes_in', 'columns')} if each column is an echo, or {Option('echoes_in', 'rows')}."
    )


def _is_transposed_waveform(values: np.ndarray) -> bool:
    """Return whether the row means vary. True echoes share one DC offset; a transposed row has its own."""
    centered = values - values.mean(0).mean(-1, keepdims=True)
    total_power, row_means = np.mean(abs(centered) ** 2), centered.mean(-1)
    row_mean_power, column_mean_power = np.mean(abs(row_means) ** 2), np.mean(abs(centered.mean(0)) ** 2)
    is_smooth = np.mean(abs(np.diff(row_means, axis=0)) ** 2) < row_mean_power / 4
    min_fraction, min_ratio = (0.1, 2) if is_smooth else (0.2, 20)
    is_significant = row_mean_power > max(min_fraction, 4 / values.shape[-1]) * total_power
    return bool(is_significant and row_mean_power > min_ratio * column_mean_power)


def _is_transposed_profile(magnitude: np.ndarray) -> bool:
    """Return whether the envelope has a peak between two low ends along axis 0, but is flat along axis 1."""
    row_means = magnitude.mean(1)
    # A gain that jumps from echo to echo produces peaks by chance.
    if np.median(abs(np.diff(np.log(row_means + 1e-300)))) > 0.5:
        return False
    vertical, horizontal = (
        np.array([segment.mean() for segment in np.array_split(means, min(_SEGMENT_COUNT, len(means)))])
        for means in (row_means, magnitude.mean(0))
    )
    peak_to_ends = vertical.max() / max(vertical[0], vertical[-1], 1e-300)
    ripple = horizontal.max() / max(np.median(horizontal), 1e-300)
    # A target in the first cells leaves one end high, but gives the columns a higher crest factor.
    column_crest, row_crest = (
        np.median(magnitude.max(axis) / (magnitude.mean(axis) + 1e-300)) for axis in (0, 1)
    )
    if ripple < 1.5 and column_crest > 2 * row_crest and vertical.max() > 2 * np.median(vertical):
        return True
    if peak_to_ends > 2:
        return bool(ripple < min(2, peak_to_ends / 1.5))
    # A weak peak counts if it is far above the standard error of a segment's mean, and the rows are flat.
    standard_error = np.median(abs(np.diff(row_means))) / np.sqrt(len(magnitude) / _SEGMENT_COUNT)
    is_significant = peak_to_ends > 1.2 and vertical.max() - np.median(vertical) > 8 * standard_error
    return bool(is_significant and ripple - 1 < (peak_to_ends - 1) / 3)


def check_scale(block: RawBlock) -> None:
    """Raise if stored values, for which no scale is given, cannot be linear."""
    values = block.values
    if _is_wrapped_int16(values):
        raise AmbiguousInputError(
            t"the values cluster near both 0 and 65535, like signed 16-bit samples that were read as "
            t"unsigned. Set {Option('scale', 'int16')} to convert them, or {Option('scale', 'linear')}."
        )
    if block.is_complex or block.frequency is not None:
        return
    if is_decibel_name(block.variable_name):
        raise AmbiguousInputError(
            t"the name {block.variable_name} suggests dB. "
            t"Set {Option('scale', 'db')} or {Option('scale', 'linear')}."
        )
    if is_signed_domain(block.domain) and values.max() <= 0 and values.min() < 0:
        raise AmbiguousInputError(
            t"no value is above zero, unlike signed samples. For dB, set {Option('scale', 'db')} and "
            t"{Option('domain', 'range')}; otherwise set {Option('scale', 'linear')}."
        )


def _is_wrapped_int16(values: np.ndarray) -> bool:
    """Return whether the values are 16-bit integers at both ends of that range, and rarely in its middle."""
    if values.size and values.real.item(0) % 1:  # This shortcut shows in a directory of small files.
        return False
    words = values.real.flat[:_SAMPLED_VALUES]
    if not 2**15 < float(words.max()) < 2**16 or words.min() < 0 or not is_integer(words).all():
        return False
    low, high = np.mean(words < 3 * 2**13), np.mean(words > 5 * 2**13)
    return bool(min(low, high) > 0.02 and low + high > 0.995)


def check_domain(values: np.ndarray, block: RawBlock) -> None:
    """Raise if `values` are linear range profiles only by default, and look like raw samples or dB.

    Args:
        values: The first echoes of a set.
        block: The block of the first echo.
    """
    if (rows := _sample_undeclared_rows(values, block)) is None:
        return
    is_real = rows.dtype.kind != "c"
    if _are_raw_samples(rows, block):
        sweeps = "" if is_real else Message(t" For sweeps, give the frequencies with {Option('band')}.")
        raise AmbiguousInputError(
            t"the values look like raw samples, not like range profiles. For FMCW frames set "
            t"{Option('domain', 'fmcw')}, for impulse responses {Option('domain', 'time')}, and for linear "
            t"profiles {Option('domain', 'range')}.{sweeps}"
        )
    if is_real and is_probably_decibels(rows):
        raise AmbiguousInputError(
            t"the values may be in dB (median {np.median(rows):.1f}, peak {rows.max():.1f}). "
            t"Set {Option('scale', 'db')} or {Option('scale', 'linear')}."
        )


def has_raw_samples(block: RawBlock) -> bool:
    """Return whether a block of undeclared domain, with samples on its last axis, looks like raw samples."""
    rows = _sample_undeclared_rows(block.values, block)
    return rows is not None and _are_raw_samples(rows, block)


def _sample_undeclared_rows(values: np.ndarray, block: RawBlock) -> np.ndarray | None:
    """Return some non-constant rows, or None if the domain or scale is declared or the rows are too short."""
    is_declared = block.is_self_describing or block.domain or block.frequency is not None
    if is_declared or block.reading.get("scale", "int16") != "int16" or values.shape[-1] < 2 * _MIN_SAMPLES:
        return None
    rows = sample_evenly(values, _SAMPLED_ECHOES).reshape(-1, values.shape[-1])
    rows = sample_evenly(rows, _SAMPLED_ECHOES * MAX_ANTENNAS).astype(np.result_type(rows, float))
    if not 0 < (peak := abs(rows).max()) < np.inf:
        return None
    rows = rows[(rows / peak).std(1) > 1e-12]
    return rows if len(rows) else None


def _are_raw_samples(rows: np.ndarray, block: RawBlock) -> bool:
    has_converter_offset = rows.dtype.kind != "c" and _has_low_contrast(rows, 200, np.inf)
    is_raw = has_converter_offset or _is_sum_of_tones(rows / abs(rows).max())
    return is_raw and not is_profile_name(block.variable_name)


def _is_sum_of_tones(rows: np.ndarray) -> bool:
    """Return whether the rows are sparse in frequency and dense in time, the reverse of a range profile."""
    centered, length = rows - rows.mean(1, keepdims=True), rows.shape[1]
    line_count = np.median(_compute_participation_ratio(abs(np.fft.fft(centered)) ** 2))
    if rows.dtype.kind == "c":
        # Both ratios are `length / 2` for white Gaussian noise.
        occupancy = np.median(_compute_participation_ratio(abs(centered) ** 2)) / length
        # The offset may hide an envelope that falls to zero, as that of an oversampled profile does.
        envelope = np.array([part.mean() for part in np.array_split(abs(rows).mean(0), _MIN_SAMPLES)])
        return bool(line_count < length / 5 and occupancy > 0.4 and envelope.min() > envelope.max() / 3)
    skewness = np.median(np.mean(centered**3, 1) / centered.std(1) ** 3)
    normalized = (rows - rows.min(1, keepdims=True)) / np.ptp(rows, axis=1, keepdims=True)
    floor_fraction = np.median(np.mean(normalized < 0.1, 1))
    # Each real tone is two spectral lines.
    return bool(line_count < min(8, length / 6) and abs(skewness) < 0.35 and floor_fraction < 0.25)


def _compute_participation_ratio(power: np.ndarray) -> np.ndarray:
    """Return (Σp)² / Σp² for each row: the effective number of entries that carry its power."""
    return power.sum(1) ** 2 / (power**2).sum(1)


def _has_low_contrast(rows: np.ndarray, min_level: float, max_level: float) -> bool:
    """Return whether the median is between two levels and the peak is under 1.9 times the median."""
    level = np.median(rows, 1)
    rise = rows.max(1) - level
    is_in_range = min_level < np.median(level) <= max_level
    return bool(is_in_range and np.median(rise) > 4 and np.median(rise - 0.9 * level) < 0)


def is_probably_decibels(rows: np.ndarray) -> bool:
    """Return whether real rows look like positive dB. Magnitudes peak at several times their median."""
    return _has_low_contrast(rows, 12, 200)


def check_all_linear(
    levels: np.ndarray, peaks: np.ndarray, subsets: Sequence[np.ndarray], sources: np.ndarray
) -> None:
    """Raise if most echoes of one class or file look like dB among linear magnitudes.

    An echo looks like dB if its level is far outside those of the others, its peak-to-median ratio is far
    lower, and its peak minus its median is about their ratio in dB.

    Args:
        levels: The median of each real range profile.
        peaks: The maximum of each profile.
        subsets: Columns, such as the labels, whose equal entries define a subset of the echoes.
        sources: The source of each profile.
    """
    contrast_db = 20 * np.log10(peaks / np.maximum(levels, 1e-3 * peaks))
    is_candidate = (levels > 3) & (peaks < 300) & (contrast_db < 20)
    if is_candidate.all() or not is_candidate.any():
        return
    linear_levels, linear_contrast_db = levels[~is_candidate], np.median(contrast_db[~is_candidate])
    low, high = np.quantile(linear_levels, [0.05, 0.95])
    rise_ratio = (peaks - levels) / max(linear_contrast_db, 1e-9)
    is_decibels = is_candidate & ((levels > 3 * high) | (levels < low / 3))
    is_decibels &= (contrast_db < 0.6 * linear_contrast_db) & (rise_ratio > 1 / 3) & (rise_ratio < 3)
    if (row := _find_flagged_subset(is_decibels, subsets)) is not None:
        raise AmbiguousInputError(
            t"{sources[row]} may be in dB (median {levels[row]:.3g}, peak {peaks[row]:.3g}), while other "
            t"echoes are linear (median {np.median(linear_levels):.3g}). Convert it with 10 ** (x / 20) "
            t"or, if all are linear, set {Option('scale', 'linear')}."
        )


def check_all_decibels(
    levels: np.ndarray, peaks: np.ndarray, subsets: Sequence[np.ndarray], sources: np.ndarray
) -> None:
    """Raise if a class or file was linear, but was converted from dB with the others.

    Small linear values give a median just above 0 dB and a low contrast. See `check_all_linear` for the
    arguments.
    """
    levels_db = 20 * np.log10(np.maximum(levels, 1e-30))
    contrast_db = 20 * np.log10(peaks) - levels_db
    if (is_linear := (levels_db > 0) & (levels_db < 1)).all():
        return
    is_linear &= contrast_db < np.median(contrast_db[~is_linear]) / 4
    if (row := _find_flagged_subset(is_linear, subsets)) is not None:
        raise InvalidInputError(
            t"{sources[row]} may be linear (median {levels_db[row]:.3g}), but {Option('scale', 'db')} "
            t"applies to all files. Save all of them in one scale."
        )


def _find_flagged_subset(is_flagged: np.ndarray, subsets: Sequence[np.ndarray]) -> int | None:
    """Return a flagged row of a subset in which most rows are flagged."""
    for column in subsets:
        subset = np.unique(column, return_inverse=True)[1]
        is_majority = 2 * np.bincount(subset, is_flagged) > np.bincount(subset)
        if len(rows := np.flatnonzero(is_flagged & is_majority[subset])):
            return int(rows[0])
    return None


def check_nonnegative(block: RawBlock) -> None:
    """Raise if real range profiles or spectrograms have negative values. The likeliest option comes first."""
    values = block.values
    if is_signed_domain(block.domain) or block.frequency is not None or block.is_complex:
        return
    if not (is_negative := (values < 0).reshape(len(values), -1).any(1)).any():
        return
    hints = {
        "signed": t" For impulse responses set {Option('domain', 'time')}, and for raw FMCW samples "
        t"{Option('domain', 'fmcw')}.",
        "db": t" For dB, set {Option('scale', 'db')}.",
        "subtracted": t" For profiles after a background subtraction, set {Option('scale', 'subtracted')}.",
    }
    rows = values[:_SAMPLED_ECHOES].reshape(-1, values.shape[-1]).astype(float).clip(-1e30, 1e30)
    positive_sum, negative_sum = rows.clip(0).sum(), -rows.clip(None, 0).sum()
    is_subtracted = positive_sum > 1.5 * negative_sum and np.median(rows.min(1) + rows.max(1) / 3) > 0
    is_decibels = negative_sum > 3 * positive_sum or block.domain == "doppler"
    likeliest = "db" if is_decibels else "subtracted" if is_subtracted else "signed"
    ordered = [hints.pop(likeliest), *hints.values()]
    if likeliest == "signed" and values.shape[1:-1] == (2,):
        ordered.insert(0, t" If the two channels are I and Q, set {Option('axes', 'frames,iq,samples')}.")
    source = block.sources if isinstance(block.sources, str) else block.sources[is_negative.argmax()]
    raise AmbiguousInputError(f"{source} has negative values, so it is not a linear magnitude.", *ordered)
