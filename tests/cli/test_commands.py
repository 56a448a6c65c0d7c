import base64
import csv
import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

import radarshot as rs

COMMAND = [sys.executable, "-m", "radarshot"]
NAMES = ["<b>x</b>", "=1+1", "a_$b$ [red]", "歼"]


@pytest.fixture
def run(split, base, run_command):
    """`run_command`, in a directory with echoes and a recognizer."""
    support, queries = split
    rs.save(support.replace(labels=np.repeat(NAMES, 5)), "support.h5")
    rs.save(base, "base.h5")
    np.save("queries.npy", queries.values)

    assert run_command("enroll support.h5 -o targets").status == 0
    return run_command


def test_train_enroll_and_identify_in_a_new_process(run, split):
    assert (
        run("train base.h5 --method hrrpgraphnet++ --steps 1 --cells 40 --set pooling=mean -o model")[0] == 0
    )
    assert run("enroll support.h5 --model model -o graph")[0] == 0
    lines = subprocess.check_output([*COMMAND, "identify", "graph", "queries.npy", "--json"], text=True)
    answers = [json.loads(line) for line in lines.splitlines()]
    assert rs.Model.load("model").settings.cells == 40
    assert np.mean(np.array([one["label"] for one in answers]) == np.repeat(NAMES, 35)) > 0.6
    assert "queries.npy" in answers[0]["source"]


def test_labels_are_escaped_in_terminal_csv_html_and_plots(run):
    assert all(name in run("identify targets support.h5")[1] for name in NAMES)
    run("identify targets support.h5 -o answers.csv --explain why.svg")
    with Path("answers.csv").open(encoding="utf-8") as file:
        assert [row["label"] for row in csv.DictReader(file)][::5] == [NAMES[0], "'=1+1", *NAMES[2:]]
    assert "a_$b$ [red]" in Path("why.svg").read_text()
    assert run("evaluate support.h5 --shots 1,2 --episodes 3 --snr none,0 --report page.html")[0] == 0
    page = Path("page.html").read_text()
    plots = "".join(base64.b64decode(data).decode() for data in re.findall(r"base64,([^\"]+)", page))
    with Path("page-files/targets.csv").open(encoding="utf-8-sig") as file:
        assert [row["target"] for row in csv.DictReader(file)] == [NAMES[0], "'=1+1", *NAMES[2:]]
    assert r"a\_\$b\$ [red] &" in Path("page-files/targets.tex").read_text()
    assert json.loads(Path("page-files/results.json").read_text())["protocol"]["targets"] == NAMES
    for text in (page, plots):
        assert "<b>" not in text
        assert all(name.replace("<", "&lt;").replace(">", "&gt;") in text for name in NAMES)


def test_standard_input_is_answered_row_by_row(run, split):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "identify", "targets", "-", "--json"], **pipes, text=True) as process:
        for name, row in zip(NAMES, split[0].values[::5], strict=True):
            print(*row, sep=",", file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["label"] == name
    assert process.returncode == 0


@pytest.mark.parametrize(("tracks", "count"), [("all", 1), ("label", 4), ("6", 4)])
def test_tracks_give_one_line_each(run, tracks, count):
    assert len(run(f"identify targets support.h5 --tracks {tracks}")[1].splitlines()) == count


def test_targets_are_removed_and_added(run):
    assert run("enroll base.h5 --from targets --remove =1+1 -o more")[0] == 0
    assert len(rs.Recognizer.load("more").classes_) == 3 + 6


def test_evaluate_matches_python_api(run, base):
    printed = json.loads(run("evaluate base.h5 --shots 2 --episodes 4 --unknown --aspect-gap 3 --json")[1])
    expected = rs.evaluate(base, shots=2, episodes=4, unknown=True, aspect_gap=3).to_dict()
    assert printed["results"] == expected["results"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("identify targets short.npy -o kept", "100 cells.*128 cells"),
        ("identify targets nan.npy -o kept", "nan.npy.*NaN"),
        ("identify kept queries.npy", "kept is damaged"),
        ("identify targets queries.npy --tracks some", "label or a number"),
        ("identify targets queries.npy -o targets", "also an input"),
        ("enroll cut.h5 -o kept", "cut.h5"),
        ("enroll queries.npy -o kept", "needs labels"),
        ("enroll support.h5 -o support.h5", "also an input"),
        ("enroll support.h5 -o nowhere/targets", "does not exist"),
        ("train support.h5 --method hrrpgraphnet++ --shots 5 -o kept", "has 5 echoes"),
        ("train base.h5 --method magic -o kept", "no method 'magic'"),
        ("train base.h5 --set colour=red -o kept", "no setting 'colour'"),
        ("train base.h5 --method cnn --set head=fixed -o kept", "no setting 'head'"),
        ("train base.h5 --method maml --set step_weights=[] -o kept", "must be positive"),
        ("enroll support.h5 --model matcher:steps=5 -o kept", "without training"),
        ("reproduce mfcnet -o kept", "is a file"),
        ("train base.h5 --steps -1 -o kept", "steps cannot be -1"),
        ("evaluate support.h5 --report kept", "has 5 echoes.*at least 6"),
        ("evaluate base.h5 --shots five", "--shots takes numbers"),
        ("export targets -o targets", "also an input"),
        ("demo -o .", "contains other files"),
    ],
)
def test_invalid_command_prints_one_error_and_changes_no_file(run, line, message):
    Path("kept").write_text("earlier")
    line += " --overwrite" if re.match("(?!reproduce).*(-o|--report) kept", line) else ""
    Path("cut.h5").write_bytes(Path("support.h5").read_bytes()[:3000])
    np.save("short.npy", np.random.default_rng(0).random((3, 100)))
    np.save("nan.npy", np.full((3, 128), np.nan))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, _ = run(line)
    assert re.fullmatch(f"Error: .*{message}.*", status)
    assert out == ""
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_demo_recognizes_its_targets_and_writes_a_report(run):
    status, out, _ = run("demo")
    assert status == 0
    assert int(re.search(r"Identified (\d+)%", out)[1]) > 80
    assert int(re.search(r"gestures from 3 clips each: (\d+)%", out)[1]) > 80
    assert Path("radarshot-demo/report.html").read_text().count("<img") == 6


def test_version_help_and_swapped_arguments(run):
    assert run("--version")[1].split() == ["radarshot", version("radarshot")]
    assert "..." not in run("-h")[1].partition("Commands:")[2]
    assert "identify t.safetensors queries.npy" in str(run("identify queries.npy t.safetensors")[::2])


def test_commands_import_only_what_they_need(run):
    def list_imported_modules(*arguments):
        log = subprocess.run(
            [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments], capture_output=True, check=True
        )
        return set(re.findall(r"\| +(\w+)$", log.stderr.decode(), re.MULTILINE))

    assert not list_imported_modules("--help") & {"numpy", "torch", "rich"}
    assert not list_imported_modules("identify", "targets", "queries.npy") & {
        "sklearn",
        "scipy",
        "pandas",
        "matplotlib",
        "numba",
    }
