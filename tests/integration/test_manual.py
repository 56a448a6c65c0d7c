"""Runs the examples of the README and the manual, page by page, with their long work cut short."""

import functools
import importlib
import io
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import skrf
import trimesh
from scipy.io import savemat

import radarshot as rs
from radarshot.cli import main
from radarshot.evaluation import model_specs
from radarshot.methods.matcher import pretraining
from radarshot.methods.meta_learning.backbones import REGISTERED
from radarshot.simulate.scenes import point_targets

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WALK_THROUGHS = [ROOT / "docs/tutorials/range-profiles.md", ROOT / "docs/tutorials/sensor.md"]
# A later option overrides an earlier one.
SHORTER = {
    "train": "--steps 1",
    "evaluate": "--episodes 2",
    "pretrain": "--steps 1",
    "reproduce mfcnet": "--steps 1 --repeats 1 --part table6 --data sweeps.h5",
    "reproduce hrrp": "--steps 1 --episodes 2",
    "simulate airframes": "--count 1 --azimuth 0",
    "simulate bodies": "--count 1",
    "simulate drone": "--azimuth 0",
}
# Blank lines and comments; installing, which .ci/installs tries; and the page, which tests/web drives.
CHECKED_ELSEWHERE = r"\s*(#|$)|python3\.14 -m venv |(\.venv/bin/)?pip install |.*radarshot serve\b"
NOT_FOR_RUNNING = ("pycon", "text", "json", "toml", "matlab", "c")


@pytest.fixture
def files(tmp_path, monkeypatch):
    """What the examples take a reader to have."""
    monkeypatch.chdir(tmp_path)
    echoes = point_targets(6, 24)
    names = np.repeat(["T72", "BMP2", "BTR70", "2S1", "D7", "ZIL"], 24)
    directories = {"base": slice(72), "novel": slice(72, None), "all": slice(None), "more": slice(72, 96, 4)}
    directories |= {"examples": slice(0, 72, 5), "new": slice(1, 72, 9), "profiles": slice(0, 72, 5)}
    paths = {
        f"{directory}/{names[row]}/{row:03}.mat": row
        for directory, rows in directories.items()
        for row in range(144)[rows]
    }
    paths |= {f"trial/day1/{names[row]}/run1-{names[row]}-{row}deg.mat": row for row in range(0, 48, 8)}
    for path, row in paths.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        savemat(path, {"hrrp": echoes.values[row]})
    np.savez("vehicles.npz", x=echoes.values, label=names, elevation=np.resize([15, 17], 144))
    np.save("new.npy", echoes.values[:5])
    np.savetxt("new.csv", echoes.values[:5], delimiter=",")
    # The template exports far sooner than the matcher, which the first walk-through exports.
    rs.Recognizer("template").fit(rs.load("examples")).save("targets.safetensors")
    rs.train(rs.load("base"), "hrrpgraphnet++", steps=0).save("graph.safetensors")
    rs.save(rs.simulate.shapes()[::19], "sweeps.h5")
    for name in ("drone.stl", "bird.obj", "boat.stl"):
        trimesh.creation.box((60, 40, 30)).export(name)
    Path("chamber").mkdir()
    frequency = skrf.Frequency(1, 3, 101, "GHz")
    for name, strength in {"chamber/a": 0.2, "chamber/b": 0.3, "empty": 0.01, "ball": 0.1}.items():
        s = strength * np.exp(-2j * np.pi * frequency.f * 2e-8)[:, None, None] * np.ones((2, 2))
        skrf.Network(frequency=frequency, s=s).write_touchstone(f"{name}.s2p")


@pytest.fixture
def shortened(monkeypatch):
    def override(owner, name, **small):
        function = getattr(owner, name)
        monkeypatch.setitem(vars(owner), name, lambda *given, **named: function(*given, **named | small))

    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setitem(REGISTERED, "mine", None)
    override(rs, "train", steps=1)
    override(rs, "evaluate", episodes=2)
    override(model_specs, "train", steps=1)
    for name in ("airframes", "vehicles"):
        small = functools.partial(
            getattr(importlib.import_module("radarshot.simulate.targets"), name), 1, azimuth=0
        )
        monkeypatch.setitem(vars(rs.simulate), name, lambda small=small, **_: small())
    for name, value in {"_MESH_COUNT": 2, "_BODY_COUNT": 10}.items():
        monkeypatch.setattr(pretraining, name, value)
    shapes = rs.simulate.shapes()[::15]
    monkeypatch.setitem(vars(rs.simulate), "shapes", lambda: shapes)


def run(line, monkeypatch):
    source, _, command = line.split("#")[0].rpartition("|")
    command = re.sub(r"^(torchrun .* -m |\.venv/bin/)", "", command.strip())
    assert command.startswith("radarshot "), f"Nothing runs this line: {line}"
    if source:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(source.split()[1]).read_bytes())))
    extra = next((more for start, more in SHORTER.items() if f"radarshot {start}" in command), "")
    monkeypatch.setattr(sys, "argv", shlex.split(f"{command} {extra}"))
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == 0, line


def follow(page, monkeypatch):
    """Run a page's examples in order, and return the names that its Python defines."""
    names = {}
    for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                if not re.match(CHECKED_ELSEWHERE, line):
                    run(line, monkeypatch)
        else:
            assert language in NOT_FOR_RUNNING, f"Nothing runs this block:\n{code}"
    return names


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```" in page.read_text() and page not in WALK_THROUGHS],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, files, shortened, monkeypatch):
    follow(page, monkeypatch)


def test_range_profiles_go_from_matlab_to_onnx(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = follow(ROOT / "docs/tutorials/range-profiles.md", monkeypatch)
    answers = rs.Recognizer.load("targets.safetensors").identify(rs.load("live.mat", scale="db"))
    assert names["answers"] == [answer.label for answer in answers]
    assert names["answers"][:3] == ["alpha", "bravo", "charlie"]


def test_examples_of_several_days_generalize_better(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    follow(ROOT / "docs/tutorials/sensor.md", monkeypatch)
    later, accuracy = rs.load("later", domain="fmcw"), {}
    for file in ("one-day", "sensor"):
        recognizer = rs.Recognizer.load(f"{file}.safetensors")
        accuracy[file] = np.mean([answer.label for answer in recognizer.identify(later)] == later.labels)
        assert ("enroll several, as groups" in str(recognizer.expectation_)) == (file == "one-day")
    assert accuracy["sensor"] > max(accuracy["one-day"], 0.7)


def test_the_api_page_is_current():
    page = runpy.run_path(ROOT / "docs/make_api.py")["build_page"]()
    assert page == (ROOT / "docs/reference/api.md").read_text("utf-8"), "Run python docs/make_api.py"


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs/reference/api.md").read_text("utf-8")
    listed = re.findall(r"^### .*\.(\w+)$", page, re.MULTILINE)
    for module in (rs, rs.io, rs.evaluation, rs.dsp, rs.simulate, rs.studies, rs.testing):
        assert set(module.__all__) <= set(listed), module.__name__
    methods = [name for name in vars(rs.Recognizer) if not re.match(r"_|set_\w+_request", name)]
    assert [
        name for name in methods if not re.search(rf"^\| `(Recognizer\.)?{name}\b", page, re.MULTILINE)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
