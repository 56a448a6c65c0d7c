"""The page with clips that are cut from recordings."""

from pathlib import Path

import numpy as np
import pytest

from radarshot.web import file_watcher


def record_gestures(*directions, seed=0):
    """Return 3 s of a CW radar per entry, with 1 s of motion toward (1) or from (-1) it, or none (0)."""
    rng, time = np.random.default_rng(seed), np.arange(1500) / 500
    pulses = [
        abs(sign) * (abs(time - 1.5) < 0.5) * np.exp(sign * 2j * np.pi * 100 * time) for sign in directions
    ]
    noise = rng.normal(0, 0.05, (len(directions) * len(time), 2)) @ [1, 1j]
    return {"x": (np.concatenate(pulses) + noise)[:, None], "pulse_interval": 0.002}


@pytest.fixture
def client(serve, monkeypatch):
    monkeypatch.setattr(file_watcher, "_COMPLETE_SECONDS", 0.3)
    for directory in ("recordings", "incoming"):
        Path(directory).mkdir()
    np.savez("recordings/push.npz", **record_gestures(1, 1, 1))
    np.savez("recordings/pull.npz", **record_gestures(-1, -1, -1, seed=1))
    return serve("recordings", read_options={"cut": "events"}, follow="incoming")


def test_events_are_labeled_and_drawn_as_spectrograms(client):
    assert client.get_labels() == ["pull"] * 3 + ["push"] * 3
    clip = client.get_echo(4)
    assert (clip["timeLabel"], clip["binLabel"], clip["neighbors"][0]["label"]) == (
        "time (s)",
        "Doppler (Hz)",
        "push",
    )
    peak = np.mean(clip["levels"], 1).argmax() + 0.5
    assert np.interp(peak, [0, len(clip["levels"])], clip["extent"][2:]) == pytest.approx(100, abs=16)


def test_followed_recording_reports_each_event_once_and_a_still_one_nothing(client):
    np.savez("incoming/still.npz", **record_gestures(0, 0))
    np.savez("incoming/live.npz", **record_gestures(1, -1, seed=2))
    client.wait_for_queries(2)
    np.savez("incoming/live.npz", **record_gestures(1, -1, 1, seed=2))
    queries = client.wait_for_queries(3)
    assert [query["answer"]["nearest"] for query in queries] == ["push", "pull", "push"]
    assert [float(query["source"].split()[2]) for query in queries] == pytest.approx([0.8, 3.8, 6.8], abs=0.1)
    assert client.get("queries")["errors"] == []


def test_posted_clip_may_have_any_length(client):
    pulses = record_gestures(-1, seed=3)["x"][350:1100]
    (answer,) = client.post("identify", echoes=pulses.real.tolist(), imag=pulses.imag.tolist())["answers"]
    assert answer["nearest"] == "pull"
    assert "pulses × 1 numbers" in client.http.post("identify", json={"echoes": [1]}).json()["error"]
