"""Files of models and recognizers, of every format version."""

import errno
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

import radarshot as rs
from radarshot.persistence import tensors
from radarshot.persistence.atomic import check_output
from radarshot.simulate.scenes import point_targets

SAVED = Path(__file__).parents[1] / "saved"
# Gradient steps magnify the rounding of another processor.
TOLERANCE = {"hrrpgraphnet++": 0.02, "meta-sgd": 0.02}


@pytest.fixture(scope="module")
def saved_path(split, tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "targets"
    rs.Recognizer("template").fit(split[0][::3]).save(path)
    return path


def compute_uncalibrated_probabilities(recognizer, queries):
    """Format 1 had no temperature scaling, so its stored answers are the method's own probabilities."""
    return np.exp(recognizer.gallery_.scorer.score(queries).normalised().logits)


@pytest.mark.parametrize(
    "name",
    ["matcher", "resonance", "hrrpgraphnet++", "mfcnet", "meta-sgd", "hrrpgraphnet", "pca-svm", "template"],
)
def test_format_1_recognizer_gives_its_saved_answers(name):
    with np.load(SAVED / "answers-1.npz") as expected_answers:
        recognizer = rs.Recognizer.load(SAVED / f"{name}-targets-1.safetensors")
        sweeps = rs.Echoes(expected_answers["sweeps"], frequency=expected_answers["frequency"])
        queries = sweeps if name in ("resonance", "mfcnet") else rs.Echoes(expected_answers["x"])
        if recognizer.gallery_.model.method != "matcher":  # which keeps its encoder, and gets today's head
            own = compute_uncalibrated_probabilities(recognizer, queries)
            np.testing.assert_allclose(own, expected_answers[name], atol=TOLERANCE.get(name, 2e-3))
        np.testing.assert_array_equal(
            recognizer.predict_proba(queries).argmax(1), expected_answers[name].argmax(1)
        )
    assert list(recognizer.classes_) == ["007", "a", "歼"]


def test_format_1_model_gives_its_saved_answers():
    model = rs.Model.load(SAVED / "hrrpgraphnet++-model-1.safetensors")
    support = rs.Recognizer.load(SAVED / "hrrpgraphnet++-targets-1.safetensors").gallery_.support
    with np.load(SAVED / "answers-1.npz") as expected_answers:
        answers = compute_uncalibrated_probabilities(
            rs.Recognizer(model).fit(support), rs.Echoes(expected_answers["x"])
        )
        np.testing.assert_allclose(
            answers, expected_answers["hrrpgraphnet++"], atol=TOLERANCE["hrrpgraphnet++"]
        )


@pytest.mark.parametrize("path", sorted(SAVED.glob("*-targets-3.safetensors")), ids=lambda path: path.stem)
def test_format_3_recognizer_gives_its_saved_answers(path):
    name, recognizer = path.name.removesuffix("-targets-3.safetensors"), rs.Recognizer.load(path)
    with np.load(SAVED / "answers-3.npz") as expected:
        queries, tolerance = expected[f"{name}.queries"], TOLERANCE.get(name, 2e-3)
        answers = recognizer.identify(queries)
        probabilities, novelty = recognizer.predict_proba(queries), [one.novelty for one in answers]
        np.testing.assert_allclose(probabilities, expected[f"{name}.probabilities"], atol=tolerance)
        np.testing.assert_allclose(novelty, expected[f"{name}.novelty"], rtol=5 * tolerance)
        assert [one.label is None for one in answers] == expected[f"{name}.unknown"].tolist()
        assert recognizer.threshold_.novelty == pytest.approx(expected[f"{name}.threshold"], rel=1e-9)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*-targets-2.safetensors")), ids=lambda path: path.stem)
def test_format_2_recognizer_is_enrolled_again_with_the_same_answers(path):
    name, recognizer = path.name.removesuffix("-targets-2.safetensors"), rs.Recognizer.load(path)
    with np.load(SAVED / "answers-2.npz") as expected_answers:
        queries, tolerance = expected_answers[f"{name}.queries"], TOLERANCE.get(name, 2e-3)
        answers = recognizer.identify(queries)
        probabilities = recognizer.predict_proba(queries)
        saved = expected_answers[f"{name}.probabilities"]
        if recognizer.gallery_.model.method == "matcher":  # New weights, so compare known classes.
            np.testing.assert_array_equal(probabilities[:9].argmax(1), saved[:9].argmax(1))
            assert [one.label for one in answers[-2:]] == [None, None]  # These two are random magnitudes.
        else:
            np.testing.assert_allclose(
                probabilities, expected_answers[f"{name}.probabilities"], atol=tolerance
            )
            assert [one.label is None for one in answers] == expected_answers[f"{name}.unknown"].tolist()
    assert (
        recognizer.threshold_ == rs.Recognizer(recognizer.model).fit(recognizer.gallery_.support).threshold_
    )


def test_format_2_matcher_keeps_its_fine_tuned_encoder_and_accuracy(split):
    """The file has 12 steps of fine-tuning on `base`, and classified all of these queries."""
    path = SAVED / "matcher-fine-tuned-2.safetensors"
    recognizer, saved = rs.Recognizer.load(path), load_file(path)
    shipped = rs.methods.resolve("matcher").weights()
    shipped["head.support.scene.weight"] = np.zeros_like(shipped["head.support.scene.weight"])
    for name, value in recognizer.gallery_.model.weights().items():
        np.testing.assert_array_equal(
            value, shipped[name] if name.startswith("head.") else saved[f"model.{name}"]
        )
    assert recognizer.false_rejection == 0.1
    assert recognizer.score(split[1]) >= 0.98


@pytest.mark.parametrize("method", ["matcher", "template"])
def test_load_skips_enrollment_and_accepts_another_rate(split, method, tmp_path, monkeypatch):
    support, queries = split
    first, strict = (rs.Recognizer(method, rate).fit(support) for rate in (0.05, 0.3))
    first.save(tmp_path / "targets")
    expected = first.identify(queries), strict.identify(queries)
    monkeypatch.setattr(type(first.gallery_.model), "enrol", None)
    monkeypatch.setattr("radarshot.recognition.gallery.cross_validate_support", None)
    assert rs.Recognizer.load(tmp_path / "targets").identify(queries) == expected[0]
    assert rs.Recognizer.load(tmp_path / "targets", 0.3).identify(queries) == expected[1]
    assert rs.Recognizer.load(tmp_path / "targets", 0.3).threshold_ == strict.threshold_ != first.threshold_


def test_saved_sources_are_relative_but_match_absolute_paths(split, tmp_path):
    paths = [str(tmp_path / f"secret/{label}/{row % 5}.npy") for row, label in enumerate(split[0].labels)]
    support = split[0].replace(sources=paths, groups=paths, notes={"background": paths[0]})
    rs.Recognizer("template").fit(support).save(tmp_path / "targets")
    assert b"secret" not in (tmp_path / "targets").read_bytes()
    recognizer = rs.Recognizer.load(tmp_path / "targets").remove(paths[0], "target-2/1.npy")
    assert recognizer.gallery_.shots.tolist() == [4, 4, 5, 5]


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7), st.booleans())
def test_corruption_is_rejected_or_harmless(saved_path, split, offset, bit, is_truncated):
    data = bytearray(saved_path.read_bytes())
    position = int(offset**3 * len(data))
    data[position] ^= 1 << bit
    damaged = saved_path.with_name("damaged")
    damaged.write_bytes(data[:position] if is_truncated else data)
    try:
        recognizer = rs.Recognizer.load(damaged)
    except ValueError as error:
        assert str(damaged) in str(error)
    else:
        assert recognizer.identify(split[1]) == rs.Recognizer.load(saved_path).identify(split[1])


def test_foreign_newer_and_wrong_type_files_have_distinct_errors(saved_path, tmp_path, monkeypatch):
    class CodeExecutingPickle:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "pickle").write_bytes(pickle.dumps(CodeExecutingPickle()))
    save_file({"weight": np.ones(3)}, tmp_path / "foreign")
    with monkeypatch.context() as patch:
        patch.setattr(tensors, "FORMAT_VERSION", tensors.FORMAT_VERSION + 1)
        rs.train(point_targets(2, 2), "template").save(tmp_path / "newer")
    for name, message in [
        ("pickle", "not a radarshot model"),
        ("foreign", "not a radarshot model"),
        ("newer", "Upgrade"),
    ]:
        with pytest.raises(ValueError, match=message):
            rs.Model.load(tmp_path / name)
    with pytest.raises(ValueError, match="contains a recognizer, not a model"):
        rs.Model.load(saved_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_interrupted_write_leaves_the_earlier_file(saved_path, tmp_path, monkeypatch, fault):
    recognizer, path = rs.Recognizer.load(saved_path), tmp_path / "targets"
    path.write_text("earlier")

    def write_partially(self, data):
        self.write_text("half")
        raise fault

    monkeypatch.setattr(Path, "write_bytes", write_partially)
    with pytest.raises(type(fault)):
        recognizer.save(path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_output_that_aliases_an_input_is_rejected(tmp_path):
    data = tmp_path / "data"
    data.mkdir()
    (data / "a.npy").touch()
    (tmp_path / "link").symlink_to(data / "a.npy")
    for output, source in [("link", "data/a.npy"), ("data/../data/a.npy", "link"), ("data/new.csv", "data")]:
        with pytest.raises(ValueError, match="input"):
            check_output(tmp_path / output, tmp_path / source)


def test_an_unknown_setting_in_a_file_is_an_error(tmp_path):
    header, weights = rs.train(point_targets(2, 2), "template").serialize()
    header["settings"]["colour"] = "red"
    tensors.write_tensors(tmp_path / "model", "model", header, weights)
    with pytest.raises(ValueError, match="model: template has no setting 'colour'"):
        rs.Model.load(tmp_path / "model")
