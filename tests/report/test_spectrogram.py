import numpy as np
import pytest

import radarshot as rs
from radarshot.dsp.events import WindowSegmenter, cut_clips
from radarshot.methods import Model, resolve
from radarshot.report.clip_plot import plot_clips
from radarshot.report.explanation import plot_explanation
from radarshot.report.inspection import describe_summary, summarize_echoes
from radarshot.report.spectrogram import Spectrogram


@pytest.fixture
def recording():
    """8 s of a 24 GHz CW radar, with a target that approaches at 1.25 m/s from 3 to 4 s."""
    time = np.arange(8000) / 1000
    target = (abs(time - 3.5) < 0.5) * np.exp(4j * np.pi * 1.25 * time * 24e9 / 299_792_458)
    values = 5 + target + np.random.default_rng(0).normal(0, 0.01, (8000, 2)) @ [1, 1j]
    return rs.Echoes(
        values.reshape(1, 1, -1, 1), pulse_interval=1e-3, carrier_frequency=24e9, sources="a.npy"
    )


@pytest.mark.parametrize("values_at_once", [1000, 2**20])
def test_target_appears_at_its_time_and_velocity(recording, monkeypatch, values_at_once):
    monkeypatch.setattr("radarshot.report.spectrogram._MAX_VALUES_AT_ONCE", values_at_once)
    image = Spectrogram.from_clip(recording)
    bins, frames = np.nonzero(image.levels > 0.95)
    start, stop, low, high = image.extent
    assert (image.time_label, image.bin_label, start, stop) == ("time (s)", "velocity (m/s)", 0, 8)
    assert low + (high - low) * (bins.mean() + 0.5) / len(image.levels) == pytest.approx(1.25, abs=0.05)
    assert stop * np.array([frames.min(), frames.max()]) / image.levels.shape[1] == pytest.approx(
        [3, 4], abs=0.1
    )


def test_plot_and_summary_of_a_recording_show_its_event(recording):
    (outline,) = plot_clips(recording).subfigs[0].axes[0].collections[0].get_paths()
    assert outline.get_extents().intervalx == pytest.approx([2.8, 4.2], abs=0.1)
    fields = describe_summary(summarize_echoes(recording)[0])
    assert (fields["events"], fields["length"]) == ("1 detected (--cut events)", "8,000 pulses, 8.00 s")


def test_explanation_gives_a_bare_query_the_units_of_the_examples(recording):
    clips = cut_clips(recording, WindowSegmenter(2))
    gallery = rs.Recognizer("template").fit(clips, ["still", "moving", "still", "still"]).gallery_
    panels = plot_explanation(gallery, rs.Echoes(clips.values[1:2])).subfigs[0].axes
    assert (panels[0].get_ylabel(), panels[0].get_xlim()) == ("velocity (m/s)", (0, 2))
    assert panels[1].get_title().startswith("moving")


def test_default_embedding_of_clips_ignores_their_padding(recording):
    clips = cut_clips(recording, WindowSegmenter(2)).replace(pulse_counts=[2000, 2000, 1500, 2000])
    values = clips.values.copy()
    values[2, :, 1500:] = 0
    padded = clips.replace(values=values)
    model = resolve("template")
    np.testing.assert_array_equal(Model.embed(model, clips), Model.embed(model, padded))
