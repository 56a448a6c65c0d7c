"""Which existing files an output may replace."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from matplotlib.figure import Figure

import radarshot as rs
from radarshot.simulate.scenes import point_targets

# Each command, and a user's file that could be mistaken for its output.
WRITERS = {
    "inspect data.h5 -o": "day1.h5",
    "inspect day1.npz -o": "data.h5",
    "inspect data.h5 --plot": "photo.png",
    "inspect day1.npz --plot": "paper.pdf",
    "simulate shapes -o": "data.h5",
    "enroll data.h5 --model template -o": "day1.npz",
    "enroll data.h5 --model=template -o": "model.safetensors",
    "train data.h5 --method template -o": "targets.safetensors",
    "identify targets.safetensors data.h5 -o": "day1.csv",
    "identify targets.safetensors data.h5 --json -o": "day1.npz",
    "identify targets.safetensors data.h5 --explain": "drawing.svg",
    "evaluate data.h5 --model template --shots 1 --episodes 2 --report": "notes.html",
}


@pytest.fixture
def get_status(run_command):
    echoes = point_targets(3, 4)
    rs.save(echoes.replace(notes={"solver": "the user's own"}), "data.h5")
    rs.train(echoes, "template").save("model.safetensors")
    rs.Recognizer("template").fit(echoes).save("targets.safetensors")
    with h5py.File("day1.h5", "w") as file:
        file["x"] = echoes.values
    np.savez("day1.npz", x=echoes.values)
    Path("day1.csv").write_text("source,label,c0,c1\na,T72,1,2\n")
    Path("notes.html").write_text("<!doctype html><p>Notes on radarshot</p>")
    for name in ("photo.png", "drawing.svg", "paper.pdf"):
        Figure((1, 1)).savefig(name)
    return lambda line: run_command(line).status


@pytest.mark.parametrize(("line", "name"), WRITERS.items())
def test_foreign_file_needs_overwrite_and_a_repeated_command_does_not(get_status, line, name):
    before = Path(name).read_bytes()
    assert "--overwrite" in get_status(f"{line} {name}")
    assert Path(name).read_bytes() == before
    assert get_status(f"{line} {name} --overwrite") == 0
    assert Path(name).read_bytes() != before
    assert get_status(f"{line} {name}") == 0


def test_saved_echoes_are_replaced_only_from_the_same_input(get_status, monkeypatch):
    assert get_status("inspect day1.npz -o saved.h5") == 0
    assert get_status("inspect ./day1.npz --gain keep -o saved.h5") == 0
    assert "--overwrite" in get_status("inspect day1.h5 -o saved.h5")
    assert "--overwrite" in get_status("simulate shapes -o saved.h5")
    assert rs.load("saved.h5").gain == "keep"

    np.savetxt("rows.txt", rs.load("data.h5").values)
    with Path("rows.txt").open() as rows:
        monkeypatch.setattr(sys, "stdin", rows)
        assert get_status("inspect - -o recording.h5") == 0
    assert "--overwrite" in get_status("inspect - -o recording.h5")


@pytest.mark.parametrize("command", ["enroll --model template", "inspect"])
@pytest.mark.parametrize(
    ("rows", "rename", "message"),
    [
        (slice(8), False, "targets that the new file lacks: target-3"),
        (slice(1, 12), False, "1 echoes that the new file lacks"),
        (slice(12), True, "targets that the new file lacks: target-1"),
        (slice(None, None, -1), False, None),
    ],
)
def test_an_output_loses_no_target_or_echo_without_overwrite(run_command, command, rows, rename, message):
    echoes, line = point_targets(4, 4), f"{command} capture.npz -o output.h5"
    np.savez("capture", x=echoes.values[:12], label=echoes.labels[:12])
    assert run_command(line).status == 0
    before = Path("output.h5").read_bytes()
    labels = np.char.replace(echoes.labels, "target-1", "van") if rename else echoes.labels
    np.savez("capture", x=echoes.values[rows], label=labels[rows])
    if message:
        assert re.search(f"{message}.*--overwrite", run_command(line).status)
        assert Path("output.h5").read_bytes() == before
    assert run_command(line + " --overwrite" * bool(message)).status == 0
    assert Path("output.h5").read_bytes() != before


def test_enroll_keeps_the_unlabeled_echoes_of_its_output(get_status):
    np.save("pool", point_targets(3, 9).values)
    line = "enroll data.h5 --model template -o pooled"
    assert get_status(f"{line} --unlabeled pool.npy") == get_status(f"{line} --unlabeled pool.npy") == 0
    # A pseudo-labeled echo is stored in both the support and the pool, but counts once.
    labeled, pool = rs.load("data.h5").values, np.load("pool.npy")
    lost_count = len({row.tobytes() for row in pool} - {row.tobytes() for row in labeled})
    assert f"has {lost_count} echoes that the new file lacks" in get_status(line)


def test_reordered_channels_are_not_lost_echoes(run_command):
    echoes, line = point_targets(3, 4), "enroll capture.npz --model template -o output"
    values, names = np.stack([echoes.values, echoes.values**2], axis=1), np.array(["rx1", "rx2"])
    for order in ([0, 1], [1, 0]):
        np.savez("capture", x=values[:, order], label=echoes.labels, channel_names=names[order])
        assert run_command(line).status == 0


def test_a_read_option_without_data_is_rejected(get_status):
    assert "--background applies to DATA" in get_status(
        "enroll --from targets.safetensors --background data.h5 -o new"
    )


def test_python_does_not_replace_a_foreign_file(get_status):
    recognizer, echoes = rs.Recognizer.load("targets.safetensors"), rs.load("data.h5")
    before = Path("day1.h5").read_bytes()
    model = rs.Model.load("model.safetensors")
    for write in (recognizer.save, recognizer.export, model.save, lambda path: rs.save(echoes, path)):
        with pytest.raises(ValueError, match="overwrite=True"):
            write("day1.h5")
    assert Path("day1.h5").read_bytes() == before
    rs.save(echoes, "day1.h5", overwrite=True)
    Path("reserved").touch()
    recognizer.save("reserved")


def test_an_input_is_kept_even_with_overwrite(get_status):
    assert "also an input" in get_status("enroll data.h5 -o data.h5 --overwrite")


@pytest.mark.parametrize("name", ["results.csv", "results.json"])
def test_report_rejects_a_directory_of_other_files(get_status, name):
    Path("r-files").mkdir()
    Path("r-files", name).write_text('{"accuracy": 0.9}')
    assert "holds other files" in get_status("evaluate data.h5 --shots 1 --report r.html")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_sigterm_removes_temporary_files(tmp_path):
    script = """
import os, signal, time
from radarshot.persistence.atomic import write_atomically
with write_atomically("a") as outer, write_atomically("b") as inner:
    outer.write_text("half"), inner.write_text("half")
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(5)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGTERM
    assert not any(tmp_path.iterdir())


def test_redirected_output_is_utf_8_whatever_the_code_page(tmp_path):
    np.savez(tmp_path / "a.npz", x=point_targets(2, 1).values, label=["坦克", "b"])
    line = [sys.executable, "-m", "radarshot", "inspect", tmp_path / "a.npz"]
    printed = subprocess.check_output(line, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "坦克" in printed.decode()


def test_internal_error_is_not_reported_as_a_damaged_file(get_status, monkeypatch):
    monkeypatch.setattr("radarshot.persistence.tensors.safe_open", lambda *_: None.missing)
    with pytest.raises(AttributeError):
        rs.Model.load("model.safetensors")
