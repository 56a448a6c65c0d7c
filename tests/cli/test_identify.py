"""The input and the messages of `enroll` and `identify`."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import radarshot as rs


@pytest.fixture
def run(run_command):
    """Run a command that must succeed. Return its output lines, and its messages without table padding."""

    def run(line):
        status, stdout, stderr = run_command(line)
        assert status == 0
        return stdout.splitlines(), re.sub(" +", " ", stderr)

    return run


def test_queries_inherit_the_read_options_of_the_examples(run, split):
    support, queries = split
    np.savez("few", x=support.values[:15] ** 2, label=support.labels[:15])
    np.savez("more", x=support.values[15:] ** 2, label=support.labels[15:])
    np.savez("new", x=queries.values**2)
    run("enroll few.npz --scale power -o first")
    run("enroll more.npz --from first -o targets")
    np.testing.assert_allclose(rs.Recognizer.load("targets").gallery_.support.values, support.values, 1e-5)
    assert run("identify targets new.npz")[0] == run("identify targets new.npz --scale power")[0]


def test_enroll_estimates_and_identify_measures_accuracy(run, split):
    support, queries = split
    rs.save(support[:15], "support.h5")
    rs.save(queries, "queries.h5")
    recognizer = rs.Recognizer().fit(support[:15])
    assert str(recognizer.expectation_) in run("enroll support.h5 -o targets")[1]
    answers, messages = run("identify targets queries.h5")
    assert len(answers) == 140
    assert f"Accuracy: {recognizer.score(queries[:105]):.1%}" in messages
    assert re.search(r"Other classes rejected.* of 35\b", messages)


def test_tracks_join_by_file_or_group_but_never_two_labels(run, split):
    support, queries = split
    rs.save(support, "support.h5")
    run("enroll support.h5 -o targets")
    Path("new").mkdir()
    np.save("new/first", queries.values[:35])
    np.save("new/second", queries.values[35:70])
    np.savez(
        "days", x=queries.values[:70], label=queries.labels[:70], group=["monday"] * 20 + ["friday"] * 50
    )
    by_file = run("identify targets new --tracks file --csv")[0][1:]
    assert [Path(line.split(",")[0]).name for line in by_file] == ["first.npy", "second.npy"]
    by_group = [line.split(",")[0] for line in run("identify targets days.npz --tracks group --csv")[0][1:]]
    assert by_group == ["monday", "friday (target-1)", "friday (target-2)"]


@pytest.mark.parametrize(("domain", "channels"), [("frequency", 1), ("time", 1), ("fmcw", 3)])
def test_every_domain_is_explained(run, split, captures, domain, channels):
    echoes = captures(split[0], 1, 30, domain)[0]
    echoes = echoes.replace(values=echoes.values[:, None] * np.arange(1, channels + 1)[:, None])
    rs.save(echoes[1:], "support.h5")
    rs.save(echoes[:1], "new.h5")
    run("enroll support.h5 --model template -o targets")
    run("identify targets new.h5 --explain why.svg")
    assert Path("why.svg").read_text().count('id="axes_') == channels


@pytest.mark.parametrize("method", ["matcher", "template"])
def test_identifying_imports_no_heavy_library(split, method, tmp_path):
    rs.Recognizer(method).fit(split[0]).save(tmp_path / "targets")
    np.save(tmp_path / "new", split[1].values[:3])
    words = [sys.executable, "-X", "importtime", "-m", "radarshot", "identify", "targets", "new.npy"]
    log = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert not imported & {"torch", "sklearn", "scipy", "pandas", "h5py", "matplotlib", "rich"}


@pytest.mark.parametrize("unknown_label", ["van", "20270104230712123456789"])
def test_text_label_among_numeric_classes_counts_as_an_unknown_class(run, split, unknown_label):
    support, queries = split
    recognizer = rs.Recognizer("template").fit(support[:15], np.repeat([1, 2, 3], 5))
    recognizer.save("targets")
    rs.save(queries.replace(labels=np.repeat(["1", "2", "3", unknown_label], 35)), "queries.h5")
    right = np.sum(recognizer.predict(queries[:105]) == np.repeat([1, 2, 3], 35))
    messages = run("identify targets queries.h5")[1]
    assert f"right in {right} of 105" in messages and re.search(r"Other classes rejected.* of 35\b", messages)
