"""Continuous recordings through the commands, as the tutorial runs them."""

import io
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from radarshot.cli import main

TUTORIAL = Path(__file__).parents[2] / "docs/tutorials/gestures.md"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run a command line, and return its standard output or its error message."""
    monkeypatch.chdir(tmp_path)

    def run_command(line):
        monkeypatch.setattr("sys.argv", ["radarshot", *shlex.split(line)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr().out
        return exit_info.value.code or output

    return run_command


@pytest.fixture
def gestures(run_command):
    """Write the tutorial's files, and return its pulses: (3 classes, 11 repetitions, 3 s, 8 cells)."""
    exec(re.search(r"```python\n(.*?)```", TUTORIAL.read_text(), re.DOTALL)[1], names := {})
    return names["gestures"]


def test_stream_reports_each_event_once_with_its_time(run_command, gestures, monkeypatch):
    run_command("enroll recordings --cut events --clips :5 -o targets")
    monkeypatch.setattr("radarshot.io.readers.text.CHUNK_BYTES", 2**16)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("live.csv").read_bytes())))
    answers = [json.loads(line) for line in run_command("identify targets - --json").splitlines()]
    assert [answer["nearest"] for answer in answers] == ["C", "A", "B"]
    assert [answer["time"] for answer in answers] == pytest.approx([1, 4, 7], abs=0.5)
    np.save("still.npy", gestures[0, :, :700].reshape(-1, 8))
    assert (
        run_command("identify targets still.npy --csv") == "source,label,probability,novelty,nearest,time\n"
    )


def test_uncut_repetitions_are_not_enrolled_as_one_example(run_command, gestures):
    error = run_command("enroll recordings --slow-time keep -o targets")
    assert "10 separate events of motion. Set --cut events" in error
    assert "10 detected" in " ".join(run_command("inspect recordings/A.npz --slow-time keep").split())


def test_example_past_the_limit_is_rejected_before_events_are_detected(run_command, monkeypatch):
    monkeypatch.delattr("radarshot.io.clip_cutting.iterate_events")
    np.save("long.npy", np.ones(2**18 + 1, complex))
    error = run_command("enroll long.npy --pattern {label} --slow-time keep -o targets")
    assert "limit of 262,144. Cut it into clips with --cut events" in error


def test_directory_of_single_gestures_is_enrolled_and_answers_per_file(run_command, gestures):
    for name, repetitions in zip("ABC", gestures, strict=True):
        for index, pulses in enumerate(repetitions[:4]):
            path = Path("new" if index == 3 else "examples", f"{name}_{index:02}.npy")
            path.parent.mkdir(exist_ok=True)
            np.save(path, pulses[600 : 2300 + 50 * index])
    run_command("enroll examples --slow-time keep -o targets")
    answers = pd.read_csv(io.StringIO(run_command("identify targets new --csv")))
    assert (answers.nearest.tolist(), "time" in answers) == (["A", "B", "C"], False)
    assert "Set --cut events" in run_command("identify targets recordings/A.npz")
    assert len(run_command("identify targets recordings/A.npz --cut events").splitlines()) == 10


def test_five_measured_taps_of_each_class_identify_the_rest(run_command, reference_data):
    Path("taps").mkdir()
    for path in reference_data.glob("formats/acconeer/a121_tap_*.h5"):
        shutil.copy(path, "taps")
    assert "--cut events if it repeats a gesture" in run_command("enroll taps -o targets")
    run_command("enroll taps --cut events --clips :5 -o targets")
    answers = pd.read_csv(io.StringIO(run_command("identify targets taps --clips 5: --csv")))
    expected = answers.source.str.extract(r"(a121_tap_\w+)")[0]
    assert expected.value_counts().to_dict() == {"a121_tap_in": 17, "a121_tap_out": 27}
    assert (answers.label == expected).mean() >= 0.9
