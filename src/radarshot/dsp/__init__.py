"""Signal processing: range profiles, Doppler, event detection, time-domain transforms, noise and poles."""

from radarshot.dsp.doppler import (
    compute_cadence,
    compute_range_doppler_maps,
    compute_spectrograms,
    remove_clutter,
)
from radarshot.dsp.events import Event, EventSegmenter, WindowSegmenter, cut_clips, iterate_events
from radarshot.dsp.extent import noise_floor, target_extent
from radarshot.dsp.noise import add_noise
from radarshot.dsp.pencil import Poles, joint_poles, matrix_pencil, poles
from radarshot.dsp.profiles import range_profiles
from radarshot.dsp.sweeps import echo_span, resample_sweeps, time_echoes
from radarshot.dsp.time_frequency import choi_williams

__all__ = [
    "Event",
    "EventSegmenter",
    "Poles",
    "WindowSegmenter",
    "add_noise",
    "choi_williams",
    "compute_cadence",
    "compute_range_doppler_maps",
    "compute_spectrograms",
    "cut_clips",
    "echo_span",
    "iterate_events",
    "joint_poles",
    "matrix_pencil",
    "noise_floor",
    "poles",
    "range_profiles",
    "remove_clutter",
    "resample_sweeps",
    "target_extent",
    "time_echoes",
]
