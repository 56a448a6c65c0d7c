"""The commands on typical recordings: one directory per day, one file per target."""

import sys
from pathlib import Path

import numpy as np
import pytest

import radarshot as rs
from radarshot.cli import main
from radarshot.recognition.semi_supervised import Pool
from radarshot.testing import example_echoes

FRAMES = example_echoes(3, 12, domain="fmcw", channels=2, samples=64).values.reshape(3, 3, 4, 2, 64)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command beside days/day0/a.npy and so on. Return its error, or else its output lines."""
    monkeypatch.chdir(tmp_path)
    for day in range(3):
        Path(f"days/day{day}").mkdir(parents=True)
        for target, name in enumerate("abc"):
            np.save(f"days/day{day}/{name}.npy", FRAMES[target, day])

    def run(line):
        monkeypatch.setattr(sys, "argv", ["radarshot", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr().out.splitlines()
        return stop.value.code or printed

    assert run("enroll days/day0 --domain fmcw --model template -o targets") == []
    return run


@pytest.mark.parametrize("loose_file", [False, True])
def test_unlabeled_directories_are_accepted_where_labels_are_optional(run, loose_file):
    if loose_file:
        np.save("days/late.npy", 1.01 * FRAMES[0, 1])
    assert "class" in run("enroll days --domain fmcw -o all")
    assert [line.split()[1] for line in run("identify targets days --tracks file")][:9] == [*"abc"] * 3
    assert [line[:5] for line in run("suggest days --domain fmcw -n 2 --model template")] == ["days/"] * 2
    assert run("enroll days/day0 --domain fmcw --model template --unlabeled days -o pooled") == []


def test_labels_are_required_to_pair_polarizations(tmp_path):
    for path in ("day1/HH", "day1/VV", "day2/HH", "day2/VV"):
        (tmp_path / path).mkdir(parents=True)
        np.save(tmp_path / path / "a.npy", np.abs(FRAMES[0, 0, :, 0]))
    with pytest.raises(ValueError, match="which part of .* is the class"):
        rs.io.load_with_pool(None, tmp_path)


def test_single_file_is_added_with_the_suggested_pattern(run):
    np.save("d.npy", FRAMES[0, 1, :, ::-1])
    assert "--pattern '{label}'" in run("enroll d.npy --from targets -o more")
    assert run("enroll d.npy --from targets -o more --pattern {label}") == []
    assert rs.Recognizer.load("more").classes_.tolist() == [*"abcd"]


def test_echoes_of_no_known_group_are_joined_by_their_file(run):
    Path("mixed").mkdir()
    np.savez("mixed/1.npz", x=FRAMES[0, 1], group=["monday"] * 4, label=["x"] * 4)
    np.savez("mixed/2.npz", x=FRAMES[1, 1], label=["x"] * 4)
    np.savez("mixed/3.npz", x=FRAMES[2, 1], label=["x"] * 4)
    answers = [line.split()[:2] for line in run("identify targets mixed --tracks group")]
    assert answers == [["monday", "a"], ["mixed/2.npz", "b"], ["mixed/3.npz", "c"]]


def test_suggested_axes_option_fixes_the_axis_order(run):
    frames = FRAMES[:, 1].reshape(12, 2, 64)
    np.save("plain.npy", frames)
    np.save("transposed.npy", frames.swapaxes(0, 1))
    assert "--axes antennas,frames,samples" in run("identify targets transposed.npy")
    for line in ("plain.npy", "transposed.npy --axes antennas,frames,samples"):
        assert [answer.split()[3] for answer in run(f"identify targets {line}")] == [*"aaaabbbbcccc"]


def test_default_axis_order_does_not_inherit_the_enrolled_transposition(run):
    np.savez("matlab.npz", x=FRAMES[:, 0].reshape(12, 2, 64).T, label=np.repeat([*"abc"], 4))
    run("enroll matlab.npz --domain fmcw --axes samples,antennas,frames --model template -o transposed")
    assert [line.split()[3] for line in run("identify transposed days/day1/b.npy")] == ["b"] * 4
    for one_frame in (FRAMES[2, 1, 0].T, FRAMES[2, 1, 0], FRAMES[2, 1, 0].reshape(1, -1)):
        np.save("one.npy", one_frame)
        assert [line.split()[1] for line in run("identify transposed one.npy")] == ["c"]


@pytest.fixture
def day():
    """Four frames each of three targets, on the first day."""
    return rs.Echoes(FRAMES[:, 0].reshape(12, 2, 64), np.repeat(range(3), 4), domain="fmcw")


def test_boolean_labels_do_not_match_other_text(day):
    recognizer = rs.Recognizer("template").fit(day, day.labels > 0)
    with pytest.raises(ValueError, match="labels like the enrolled ones"):
        recognizer.add(day[:1], ["van"])
    assert recognizer.remove("False").classes_.tolist() == [True]


def test_numbers_from_python_are_the_labels_that_a_file_gave_as_text(day):
    recognizer = rs.Recognizer("template").fit(day, day.labels.astype(str))
    assert recognizer.score(day) == 1
    assert recognizer.add(FRAMES[1, 1], [1.0] * 4).classes_.tolist() == ["0", "1", "2"]


@pytest.mark.parametrize("missing", [None, np.nan])
def test_echoes_of_no_track_are_not_joined(day, missing):
    queries, tracks = day[[0, 4, 8, 9]], [missing, missing, 7, 7]
    answers = rs.Recognizer("template").fit(day).identify(queries, tracks)
    assert [answer.label for answer in answers] == [0, 1, 2]
    assert [answer.source for answer in answers[:2]] == ["row 0", "row 1"]
    first, second, third, fourth = Pool.of(queries, tracks).tracks
    assert len({first, second, third}) == 3
    assert third == fourth


def test_i_and_q_in_the_middle_axis_are_read_as_the_message_says(run):
    np.save("iq.npy", parts := np.random.default_rng(0).normal(size=(9, 2, 64)))
    assert "--axes frames,iq,samples" in run("inspect iq.npy")
    assert np.allclose(rs.load("iq.npy", axes="frames,iq,samples").values, parts[:, 0] + 1j * parts[:, 1])


def test_parts_along_an_axis_inherit_the_band_of_earlier_files_but_not_their_scale(tmp_path):
    np.save(path := tmp_path / "iq.npy", np.random.default_rng(0).normal(size=(9, 64, 2)))
    sweeps = rs.load(path, axes="frames,samples,iq", band=(8e9, 12e9))
    assert rs.load(path, like=rs.io.recipe(sweeps)).axis == sweeps.axis
    after_decibels = rs.load(path, axes="frames,samples,iq", like={"scale": "db"})
    assert np.array_equal(after_decibels.values, sweeps.values)


def test_a_pool_may_have_labels_in_some_batches_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("radarshot.io.directory.BATCH_FILES", 1)
    for name in ("F_15", "F_16", "van"):
        np.save(tmp_path / f"{name}.npy", np.random.default_rng(0).rayleigh(size=64))
    pool = rs.io.load_with_pool(None, tmp_path)[1]
    assert len(pool) == 3 and pool.labels is None


@pytest.mark.parametrize("source", ["radar", "7"])
def test_echoes_of_no_track_stay_apart_though_they_share_a_source(day, source):
    recognizer, queries = rs.Recognizer().fit(day), day[[0, 4, 8, 9]].replace(sources=source)
    answers = recognizer.identify(queries, [None, None, 7, 7])
    assert [answer.source for answer in answers] == [source, source, "7"]
    assert [answer.nearest for answer in answers] == queries.labels[:3].tolist()
    assert len(set(Pool.of(queries, [None, None, 7, 7]).tracks)) == 3


def test_added_label_may_exceed_the_enrolled_integer_dtype(day):
    recognizer = rs.Recognizer("template").fit(day, day.labels.astype(np.uint8))
    assert recognizer.add(day[:1], ["300"]).classes_.tolist() == [0, 1, 2, 300]


@pytest.mark.parametrize("names", [[0, 1], [0, 7, 1]])
def test_a_list_to_remove_is_not_matched_row_by_row(day, names):
    with pytest.raises(ValueError, match=r"remove\(\*names\)"):
        rs.Recognizer("template").fit(day[::4]).remove(names)


def test_durations_as_groups_are_saved(day, tmp_path):
    groups = np.timedelta64(1, "D") * (np.arange(12) % 2)
    rs.Recognizer("template").fit(day.replace(groups=groups)).save(tmp_path / "targets")
    assert set(rs.Recognizer.load(tmp_path / "targets").gallery_.support.groups) == {"0 days", "1 days"}


@pytest.mark.parametrize(("domain", "samples"), [("fmcw", 64), ("time", 64), ("fmcw", 1)])
def test_constant_examples_are_rejected(day, domain, samples):
    stuck = rs.Echoes(day.values[..., :1].repeat(samples, -1), day.labels, domain=domain)
    with pytest.raises(ValueError, match="Every example is constant"):
        rs.Recognizer().fit(stuck)


@pytest.mark.parametrize("gain", ["keep", "ignore"])
@pytest.mark.parametrize("method", ["matcher", "template"])
def test_the_offset_of_a_pulse_changes_no_answer(novel, method, gain):
    rng = np.random.default_rng(0)
    pulses = novel.values * np.cos(1.3 * np.arange(novel.shape[1]))
    counts = pulses + np.ptp(pulses) * rng.uniform(20, 30, (len(pulses), 1))

    def compute_answers(values):
        echoes = rs.Echoes(values, novel.labels, domain="time", gain=gain)
        recognizer = rs.Recognizer(method).fit(echoes[::5])
        return [(one.probability, one.novelty) for one in recognizer.identify(echoes[1::5])]

    np.testing.assert_allclose(compute_answers(counts), compute_answers(pulses), atol=2e-3)
