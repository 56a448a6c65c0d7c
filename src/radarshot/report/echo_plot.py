"""The plot of `radarshot inspect`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radarshot.dsp.profiles import range_profiles
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError
from radarshot.report.escaping import escape_matplotlib
from radarshot.report.inspection import Summary, TargetSummary, group_rows_by_target, subsample_rows

_MAX_TARGETS, _MAX_CHANNELS = 12, 8
_MIN_LEVEL_DB = -60


def plot_echoes(echoes: Echoes, summary: Summary) -> Figure:
    """Plot a row per target: one echo's raw samples if any, the median profile, and an image of profiles."""
    if summary.cells is None:
        raise InvalidInputError(f"There are no range profiles to plot. {summary.warnings[0]}")
    subsets = [echoes[subsample_rows(rows)] for _, rows in group_rows_by_target(echoes)[:_MAX_TARGETS]]
    powers = _compute_relative_powers(subsets, summary.gain)
    noise_power = min(np.percentile(power, 5) for power in powers)
    floor = 10 * np.log10(max(noise_power / 4, 10 ** (_MIN_LEVEL_DB / 10)))
    ranges = summary.first_range + np.arange(summary.cells) * (summary.cell_size or 1)
    half_cell = (summary.cell_size or 1) / 2
    unit = "dB re strongest" if summary.gain == "keep" else "dB re peak"

    is_raw = echoes.axis.properties.is_signed
    figure = Figure(figsize=(14 if is_raw else 11, 1 + 1.7 * len(subsets)), layout="constrained")
    grid = figure.subplots(len(subsets), 2 + is_raw, sharex="col", squeeze=False)
    for row, target, subset, power in zip(grid, summary.targets, subsets, powers, strict=False):
        *_, median_axes, image_axes = row
        row[0].set_title(f"{escape_matplotlib(target.label or 'unlabeled')} ({target.echoes:,})", loc="left")
        if is_raw:
            row[0].plot(subset.by_channel[len(subset) // 2, :_MAX_CHANNELS].real.T, linewidth=0.8)
        _draw_median_profile(median_axes, ranges, _to_decibels(power, floor), target)
        median_axes.set(ylim=(floor, 0), ylabel=unit)
        extent = (ranges[0] - half_cell, ranges[-1] + half_cell, target.echoes, 0)
        image = image_axes.imshow(
            _to_decibels(power.max(1), floor),
            extent=extent,
            aspect="auto",
            interpolation="nearest",
            vmin=floor,
            vmax=0,
        )
        image_axes.set(ylabel="echo index")
        image_axes.locator_params("y", integer=True, nbins=4)
    for axes in grid[-1, -2:]:
        axes.set(xlabel="range (m)" if summary.cell_size else "range cell")
    if is_raw:
        limits = np.array([axes.get_ylim() for axes in grid[:, 0]])
        for axes in grid[:, 0]:
            axes.set(ylim=(limits.min(), limits.max()))
        grid[-1, 0].set(xlabel="sample index (one echo)")
    handles = grid[0, -2].get_legend_handles_labels()
    figure.legend(*handles, loc="outside lower left", ncols=_MAX_CHANNELS + 1, frameon=False)
    figure.colorbar(image, ax=grid[0, -1], label="dB")
    if len(subsets) < len(summary.targets):
        figure.suptitle(f"The first {len(subsets)} of {len(summary.targets):,} targets")
    return figure


def _compute_relative_powers(targets: list[Echoes], gain: str) -> list[np.ndarray]:
    """Return each target's power, shape (echo_count, channel_count, cell_count).

    It is relative to each echo's peak or, if `gain` is "keep", to the peak of all echoes.
    """
    profiles = [np.abs(range_profiles(subset).by_channel).astype(float) for subset in targets]
    peaks = [magnitude.max((1, 2), keepdims=True) for magnitude in profiles]
    if gain == "keep":
        peaks = [max(peak.max() for peak in peaks)] * len(peaks)
    return [(magnitude / peak) ** 2 for magnitude, peak in zip(profiles, peaks, strict=True)]


def _to_decibels(power: np.ndarray, floor: float) -> np.ndarray:
    return 10 * np.log10(power.clip(10 ** (floor / 10)))


def _draw_median_profile(axes: Axes, ranges: np.ndarray, decibels: np.ndarray, target: TargetSummary) -> None:
    _, channels, cells = decibels.shape
    if target.length_cells:
        is_target = (np.arange(cells) - (target.first_cell or 0)) % cells < target.length_cells
        transform = axes.get_xaxis_transform()
        axes.fill_between(
            ranges, 0, 1, where=is_target, color="0.92", label="target extent", transform=transform
        )
    if channels == 1:
        axes.fill_between(ranges, *np.percentile(decibels[:, 0], (10, 90), 0), alpha=0.3, label="10–90%")
    for channel, median in enumerate(np.median(decibels[:, :_MAX_CHANNELS], 0)):
        name = "median" if channels == 1 else f"channel {channel}"
        axes.plot(ranges, median, linewidth=1, label=name, marker="." if cells < 16 else None)
