"""Converts one echo to plot coordinates, for both matplotlib and the web page."""

from typing import NamedTuple

import numpy as np

from radarshot.dsp.profiles import is_evenly_spaced, range_profiles
from radarshot.echoes import Echoes
from radarshot.report.inspection import compute_first_range


class Trace(NamedTuple):
    """The curves of one echo.

    Attributes:
        channels: Shape (channel_count, point_count).
        positions: The evenly spaced abscissas, shape (point_count,).
        axis_label: Their quantity and unit.
    """

    channels: np.ndarray
    positions: np.ndarray
    axis_label: str

    @classmethod
    def from_echo(cls, echo: Echoes, gain: str) -> Trace:
        """Return the signed samples of a real impulse response, and otherwise the profile's magnitude."""
        has_profile = echo.frequency is None or is_evenly_spaced(echo.frequency)
        is_impulse_response = echo.axis.properties.is_signed and not echo.axis.properties.is_spectral
        is_signed = is_impulse_response and np.isrealobj(echo.values)
        plotted = range_profiles(echo) if has_profile and not is_signed else echo
        channels = plotted.by_channel[0] if is_signed else np.abs(plotted.by_channel[0])
        if gain == "ignore":
            channels = channels / (np.sqrt(np.mean(channels**2)) or 1)
        indices = np.arange(channels.shape[1])
        if not has_profile:
            return cls(channels, indices, "frequency index")
        positions = compute_first_range(echo, plotted) + indices * (plotted.cell_size or 1)
        if plotted.cell_size:
            return cls(channels, positions, "range (m)")
        return cls(channels, positions, "sample" if is_impulse_response else "range cell")
