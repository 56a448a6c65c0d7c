"""Plots wideband sweeps in frequency, in time and as poles."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radarshot.dsp import choi_williams, echo_span, poles, time_echoes
from radarshot.dsp.sweeps import compute_mean_delay, require_frequency
from radarshot.echoes import Echoes
from radarshot.report.escaping import escape_matplotlib

_MAX_TARGETS, _MAX_POLE_SETS, _MAX_IMAGE_COLUMNS = 12, 40, 1024
# Samples of the time-domain echo per column of its time-frequency image.
_OVERSAMPLING = 4
_COLUMN_LABELS = (
    "spectrum: frequency (GHz)",
    "echo: time (ns)",
    "Choi-Williams: time (ns)",
    "poles: damping (1/ns)",
)


def plot_resonances(echoes: Echoes) -> Figure:
    """Plot, per target, one sweep's spectrum, time echo and Choi-Williams image, and the poles of many."""
    labels = np.full(len(echoes), "unlabeled") if echoes.labels is None else echoes.labels
    targets = np.unique(labels)
    names = targets[:_MAX_TARGETS]
    figure = Figure(figsize=(12, 0.5 + 1.8 * len(names)), layout="constrained")
    grid = figure.subplots(len(names), 4, squeeze=False)
    span = echo_span(echoes)[1]
    for (spectrum, echo, image, plane), name in zip(grid, names, strict=True):
        sweeps = echoes[labels == name]
        sweep = sweeps[len(sweeps) // 3]
        spectrum.set_title(escape_matplotlib(name), loc="left")
        _draw_spectrum(spectrum, sweep)
        _draw_time_domain(echo, image, sweep, span)
        _draw_poles(plane, sweeps[:: math.ceil(len(sweeps) / _MAX_POLE_SETS)])
    for axes, title in zip(grid[-1], _COLUMN_LABELS, strict=True):
        axes.set(xlabel=title)
    if len(names) < len(targets):
        figure.suptitle(f"The first {len(names)} of {len(targets):,} targets")
    return figure


def _draw_spectrum(axes: Axes, sweep: Echoes) -> None:
    magnitude = np.abs(sweep.values[0])
    axes.plot(require_frequency(sweep) / 1e9, 20 * np.log10(magnitude + 1e-6 * magnitude.max()), linewidth=1)
    axes.set(ylabel="dB")


def _draw_time_domain(echo: Axes, image: Axes, sweep: Echoes, span: float) -> None:
    """Draw the echo and its Choi-Williams distribution over 1.5 times the echo duration `span` (s)."""
    frequency = require_frequency(sweep)
    delay = compute_mean_delay(sweep.values, frequency) + span / 5
    time, analytic = time_echoes(sweep, 2 * _OVERSAMPLING * len(frequency), delay=delay)
    columns = int(np.clip(1.5 * span / (time[_OVERSAMPLING] - time[0]), 16, _MAX_IMAGE_COLUMNS))
    middle, half_width = len(time) // 2, _OVERSAMPLING * columns // 2
    window = slice(max(0, middle - half_width), middle + half_width)
    time, analytic = time[window], analytic[0, window] / np.abs(analytic).max()
    nanoseconds = 1e9 * (time + delay[0])
    echo.plot(nanoseconds, analytic.real, linewidth=0.8)
    echo.set(yticks=())

    baseband = analytic * np.exp(-2j * np.pi * frequency[0] * time)
    energy = choi_williams(baseband[::_OVERSAMPLING])
    decibels = 10 * np.log10((energy / energy.max()).clip(1e-4))
    extent = (nanoseconds[0], nanoseconds[-1], frequency[0] / 1e9, frequency[-1] / 1e9)
    image.imshow(decibels, origin="lower", aspect="auto", extent=extent)
    image.set(ylabel="GHz")


def _draw_poles(axes: Axes, sweeps: Echoes) -> None:
    pole_sets, band = poles(sweeps), require_frequency(sweeps)[[0, -1]] / 1e9
    s = np.concatenate([modes.s for modes in pole_sets]) / 1e9
    energy_fractions = np.concatenate([modes.energies / modes.energies.sum() for modes in pole_sets])
    axes.scatter(s.real, s.imag / (2 * np.pi), 2 + 30 * energy_fractions, alpha=0.4, linewidths=0)
    axes.set(ylabel="GHz", ylim=band, xlim=(-1.5 * band[1], 0))
