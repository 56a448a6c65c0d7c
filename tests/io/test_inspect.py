import json
from pathlib import Path

import numpy as np
import pytest
import typer
from matplotlib.image import imread
from numpy.testing import assert_allclose
from typer.testing import CliRunner

from radarshot.cli.inspect import inspect
from radarshot.dsp.noise import add_noise
from radarshot.echoes import Echoes
from radarshot.io import load
from radarshot.recognition.recognizer import Recognizer
from radarshot.report.echo_plot import plot_echoes
from radarshot.report.explanation import plot_explanation
from radarshot.report.inspection import summarize_echoes
from radarshot.report.resonance import plot_resonances


def run(*arguments):
    app = typer.Typer()
    app.command()(inspect)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize("first", [100, 240], ids=["inside", "across the edge"])
def test_the_target_and_its_snr_are_measured(first):
    clean = np.roll(np.pad(np.ones((50, 30)), ((0, 0), (0, 226))), first, 1)
    noisy = add_noise(clean, 20, np.random.default_rng(0))
    (target,) = summarize_echoes(Echoes(noisy, azimuth=np.linspace(-10, 10, 50) % 360))[0].targets
    assert (target.first_cell, target.length_cells) == (first, 30)
    assert target.snr_db == pytest.approx(20, abs=1)
    assert target.azimuth == (350, 10)


def test_copies_are_pointed_out(profiles, labels):
    assert summarize_echoes(Echoes(profiles, labels))[0].warnings == []
    profiles[5] = profiles[0]
    summary, _ = summarize_echoes(Echoes(profiles, labels))
    assert summary.duplicates == 1
    assert "row 5 equals row 0, but has another label" in summary.warnings[1]


def test_sweeps_that_give_no_profile_are_still_described():
    summary, _ = summarize_echoes(Echoes([[1j, 2, 1]], frequency=[1e9, 2e9, 5e9]))
    assert (summary.band_hz, summary.cells) == ((1e9, 5e9), None)
    assert "evenly spaced" in summary.warnings[0]


def test_reading_options_reach_the_json_and_the_saved_file(profiles):
    np.save("a.npy", np.c_[20 * np.log10(profiles), np.arange(12) % 2])
    result = run(
        "a.npy", "--scale", "dB", "--label-column", "-1", "--cell-size", "0.5", "--json", "-o", "a.h5"
    )
    summary = json.loads(result.stdout)
    assert (summary["echoes"], summary["cells"], summary["cell_size"]) == (12, 64, 0.5)
    assert [(target["label"], target["echoes"]) for target in summary["targets"]] == [("0", 6), ("1", 6)]
    assert_allclose(load("a.h5").values, profiles)


def test_labels_stay_plain_in_the_terminal_and_the_plot(profiles):
    np.savez("a.npz", x=profiles, label=["[red]$\\x$", "\x1b[2J"] * 6)
    shown = run("a.npz", "--plot", "a.png").stdout
    assert "[red]$\\x$" in shown
    assert "\x1b" not in shown
    assert "24 to 39" in shown
    assert "█" in shown
    assert imread("a.png").std() > 0.1


@pytest.mark.parametrize("domain", ["range", "frequency", "time", "fmcw"])
def test_every_domain_with_channels(frames, domain):
    values = {"range": abs(frames), "frequency": frames * 1j}.get(domain, frames)
    values[6:] *= 10
    more = {"frequency": np.linspace(9e9, 10e9, 64)} if domain == "frequency" else {}
    np.savez("a.npz", x=values, label=["a"] * 6 + ["b"] * 6, day=[1, 2] * 6, domain=domain, **more)
    result = run("a.npz", "--json", "--gain", "keep", "--plot", "a.png")
    summary = json.loads(result.stdout)
    assert (summary["domain"], summary["channels"], summary["samples"]) == (domain, 4, 64)
    assert [target["level_db"] for target in summary["targets"]] == pytest.approx([-3, 17], abs=0.2)
    assert "--group-key day" in summary["warnings"][0]
    assert imread("a.png").std() > 0.1


@pytest.mark.parametrize("domain", ["range", "time"])
def test_the_plots_show_a_gated_target_at_its_range(domain):
    cells = np.arange(64)
    np.savez("a.npz", x=[0.01 + np.exp(-((cells - 40) ** 2) / width) for width in (2, 3)], label=["a", "b"])
    echoes = load("a.npz", domain=domain, cell_size=0.5, range_gate=(10, 30))
    typical = plot_echoes(echoes, summarize_echoes(echoes)[0]).axes[domain == "time"]
    bare = Echoes(echoes.values[:1], domain=domain)
    explained = plot_explanation(Recognizer("template").fit(echoes).gallery_, bare).axes[0]
    assert typical.lines and explained.lines
    for line in (*typical.lines, *explained.lines):
        assert line.get_xdata()[line.get_ydata().argmax()] == 20


def test_the_resonance_plot_shows_a_ringing_mode_at_its_pole():
    hertz, pole = np.linspace(0.05e9, 4e9, 80), (-0.3 + 2j * np.pi * 1.5) * 1e9
    sweep = 1e9 / (2j * np.pi * hertz - pole) + 1e9 / (2j * np.pi * hertz - pole.conjugate())
    plane = plot_resonances(Echoes([sweep], frequency=hertz)).axes[3].collections[0]
    assert_allclose(plane.get_offsets()[plane.get_sizes().argmax()], (-0.3, 1.5), rtol=0.02)


def test_the_input_is_never_overwritten():
    Path("a.h5").write_text("precious")
    with pytest.raises(ValueError, match="also an input"):
        run("a.h5", "-o", "a.h5")


def test_one_target_in_decibels_among_linear_ones_is_named(profiles):
    labels = np.repeat(["bus", "tank", "van"], 4)
    assert not summarize_echoes(Echoes(profiles, labels))[0].warnings
    profiles[4:8] = 20 * np.log10(profiles[4:8]) + 100
    assert "the echoes of tank look like dB" in summarize_echoes(Echoes(profiles, labels))[0].warnings[0]


def test_a_day_within_a_struct_is_offered_as_the_group(profiles):
    np.savez("a.npz", **{"trial.hrrp": profiles, "trial.day": [1, 2] * 6})
    assert "give --group-key trial.day" in summarize_echoes(load("a.npz"))[0].warnings[0]
