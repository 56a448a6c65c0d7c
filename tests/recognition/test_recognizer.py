"""The scikit-learn estimator and its state."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import radarshot as rs
from radarshot.dsp.calibration import calibrate
from radarshot.methods.template import Template
from radarshot.preparation import InputValidator, Preparation
from radarshot.recognition import Gallery

NOT_FOR_RANGE_PROFILES = {
    "check_estimators_dtypes": "Its integer data has a row of zeros, which is no echo.",
    "check_fit2d_1feature": "Its data has a row of zeros, which is no echo.",
    "check_methods_subset_invariance": "It asks for 1e-7 of single precision; test_base.py checks 1e-4.",
    "check_methods_sample_order_invariance": "It asks for 1e-7 of single precision too.",
}


@parametrize_with_checks([rs.Recognizer()], expected_failed_checks=lambda _: NOT_FOR_RANGE_PROFILES)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_cross_validation_accepts_echoes(novel):
    assert (
        cross_val_score(
            rs.Recognizer(), novel, novel.labels, cv=KFold(2, shuffle=True, random_state=0)
        ).mean()
        > 0.5
    )


def test_template_matches_its_formula(split):
    support, queries = split
    correlation = np.corrcoef(queries.values**0.3, support.values**0.3)[: len(queries), len(queries) :]
    recognizer = rs.Recognizer(rs.train(support, "template", search=False)).fit(support)
    weights = (
        np.exp(30 * correlation).reshape(len(queries), 4, 5).sum(-1)
        ** recognizer.gallery_.inverse_temperature
    )
    np.testing.assert_allclose(
        recognizer.predict_proba(queries), weights / weights.sum(1)[:, None], atol=1e-4
    )


def test_track_probability_is_the_normalized_geometric_mean(split):
    support, queries = split
    recognizer = rs.Recognizer().fit(support)
    rows, tracks = [80, 0, 81, 1, 2], ["z", 7, "z", 7, 7]
    first, second = recognizer.identify(queries[rows], tracks)
    mean = recognizer.predict_proba(queries[:3]).prod(0) ** (1 / 3)
    assert (first.source, second.source) == ("z", "7")
    assert second.probability == pytest.approx(mean.max() / mean.sum(), abs=1e-4)
    with pytest.raises(ValueError, match="each of the 5 echoes"):
        recognizer.identify(queries[rows], [1, 2])


def test_add_and_remove_equal_a_new_fit(split):
    support, queries = split[0].replace(azimuth=None), split[1]

    def fit_rows(rows):
        return rs.Recognizer().fit(support[rows])

    expected = fit_rows(slice(None)).identify(queries)
    assert fit_rows(slice(12)).add(support.values[12:], support.labels[12:]).identify(queries) == expected
    assert fit_rows(slice(None)).remove("target-4", "row 0").identify(queries) == fit_rows(
        slice(1, 15)
    ).identify(queries)
    with pytest.raises(ValueError, match="'other' is not enrolled"):
        fit_rows(slice(None)).remove("other")


def test_fit_copies_the_input_array(split, tmp_path):
    support, queries = split
    values = support.values.copy()
    recognizer = rs.Recognizer().fit(values, support.labels)
    values[:] = 1
    recognizer.save(tmp_path / "targets")
    assert rs.Recognizer.load(tmp_path / "targets").score(queries) == recognizer.score(queries) > 0.5


@pytest.mark.parametrize("labels", [["007", "NA", "=1+1", "歼"], [3, 10, -1, 7]])
def test_save_preserves_the_label_type(split, labels, tmp_path):
    support = split[0]
    rs.Recognizer().fit(support, np.repeat(labels, 5)).save(tmp_path / "targets")
    assert [
        result.label for result in rs.Recognizer.load(tmp_path / "targets").identify(support[::5])
    ] == labels


def test_sweeps_are_classified_and_other_bands_rejected(split, tmp_path):
    frequency = 9e9 + 5e6 * np.arange(128)
    support, queries = (
        rs.Echoes(np.fft.fft(part.values), part.labels, frequency=frequency) for part in split
    )
    rs.Recognizer().fit(support).save(tmp_path / "targets")
    recognizer = rs.Recognizer.load(tmp_path / "targets")
    assert recognizer.score(queries) > 0.6
    with pytest.raises(ValueError, match="Sweep that band"):
        recognizer.predict(queries.replace(frequency=frequency / 2))


@pytest.mark.parametrize("domain", ["range", "frequency", "time", "fmcw"])
def test_arrays_take_the_enrolled_domain_and_gain(split, captures, domain):
    def add_second_channel(part):
        echoes = captures(part, 1, 30, domain)[0]
        return echoes.replace(values=np.stack([echoes.values, echoes.values / 2], 1), gain="keep")

    support, queries = map(add_second_channel, split)
    recognizer = rs.Recognizer().fit(support[:15]).add(support.values[15:], support.labels[15:])
    assert recognizer.identify(queries.values[::9]) == rs.Recognizer().fit(support).identify(queries[::9])
    with pytest.raises(ValueError, match="axes appear to be swapped|[Ss]weeps need"):
        recognizer.predict(queries.values.swapaxes(1, 2))


def test_pickled_copy_gives_the_same_results(split):
    values, labels = split[0].values[:, None], split[0].labels
    recognizer = rs.Recognizer().fit(X=values, y=labels)
    assert recognizer.identify(X=values) == pickle.loads(pickle.dumps(recognizer)).identify(values)


def test_save_preserves_column_names(split, tmp_path):
    table = pd.DataFrame(split[0].values).add_prefix("c")
    rs.Recognizer("template").fit(table, split[0].labels).save(tmp_path / "targets")
    recognizer = rs.Recognizer.load(tmp_path / "targets")
    assert recognizer.feature_names_in_.tolist() == table.columns.tolist()
    with pytest.raises(ValueError, match="same order"):
        recognizer.predict(table[sorted(table)])
    assert not hasattr(recognizer.fit(split[0]), "feature_names_in_")


def test_add_resamples_as_identify_does(split):
    support, queries = split
    finer = support[15:].replace(values=support.values[15:].repeat(2, 1), cell_size=support.cell_size / 2)
    assert rs.Recognizer().fit(support[:15]).add(finer).score(queries[-35:]) > 0.6


@pytest.mark.parametrize(
    ("step", "calibrated", "phrase"),
    [(5, True, "on 32 enrolled"), (20, False, "takes 19"), (40, False, "only one view")],
)
def test_threshold_reports_its_basis(novel, step, calibrated, phrase):
    threshold = rs.Recognizer().fit(novel[::step]).threshold_
    assert threshold.calibrated == calibrated
    assert phrase in threshold.basis


def compute_rejection_rate(recognizer, queries):
    return np.mean([result.label is None for result in recognizer.identify(queries)])


@pytest.mark.parametrize("jitter", [0, 0.003, 0.03])
def test_duplicate_captures_do_not_raise_the_rejection_rate(split, jitter):
    support, queries = split
    bursts = support[np.arange(len(support)).repeat(6)]
    values = bursts.values * (1 + jitter * np.random.default_rng(0).normal(size=bursts.shape))
    recognizer = rs.Recognizer().fit(values, bursts.labels)
    assert compute_rejection_rate(recognizer, queries) < 0.2
    assert "100 more echoes repeat" in recognizer.threshold_.basis


def test_one_shot_class_does_not_disable_rejection(split, base):
    before, after = (rs.Recognizer().fit(split[0][:count]) for count in (15, 16))
    assert compute_rejection_rate(after, base) > compute_rejection_rate(before, base) / 4
    assert not after.threshold_.calibrated


def test_add_casts_labels_and_keeps_sources(split):
    support = split[0]
    recognizer = (
        rs.Recognizer().fit(support[:10], np.repeat([0.0, 1.0], 5)).add(support.values[10:12], ["1", "2"])
    )
    assert recognizer.remove("row 0", 2).remove("row 10").classes_.tolist() == [0, 1]
    np.testing.assert_array_equal(recognizer.gallery_.support.azimuth, support.azimuth[1:10])
    with pytest.raises(ValueError, match="like the enrolled ones, which are numbers"):
        recognizer.add(support[15:])


def test_other_polarization_is_rejected(split):
    recognizer = rs.Recognizer().fit(split[0].replace(polarization="HH"))
    with pytest.raises(ValueError, match="HV in these echoes, but HH in the enrolled"):
        recognizer.predict(split[1].replace(polarization="HV"))
    assert recognizer.identify(split[1][:0]) == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "hrrpgraphnet++"}, "must be trained first"),
        ({"model": "nonsense"}, "neither a model, a model file nor a method"),
        ({"false_rejection": 5}, "such as 0.05"),
    ],
)
def test_invalid_parameters_raise(split, arguments, message):
    with pytest.raises(ValueError, match=message):
        rs.Recognizer(**arguments).fit(split[0])


def test_limits_on_examples_and_classes():
    with pytest.raises(ValueError, match="50,001 echoes to enroll are more than the limit"):
        rs.Recognizer().fit(np.ones((50_001, 8)), np.arange(50_001) % 2)
    with pytest.raises(ValueError, match="1,001 targets are more than the limit"):
        rs.Recognizer().fit(np.ones((3003, 8)), np.arange(3003) // 3)


@pytest.mark.parametrize("method", ["predict", "score"])
@pytest.mark.parametrize("update", ["add", "remove"])
def test_prediction_is_consistent_during_an_update(split, monkeypatch, method, update):
    """The update changes the class indices between the scoring of the queries and their naming."""
    support, queries = split[0], split[1][split[1].labels == "target-3"]
    recognizer = rs.Recognizer("template").fit(support[5:])
    expected, run_pipeline = getattr(recognizer, method)(queries), Gallery._run_pipeline

    def run_during_update(*arguments):
        monkeypatch.undo()
        getattr(recognizer, update)(support[:5] if update == "add" else "target-2")
        return run_pipeline(*arguments)

    monkeypatch.setattr(Gallery, "_run_pipeline", run_during_update)
    np.testing.assert_array_equal(getattr(recognizer, method)(queries), expected)
    assert len(recognizer.classes_) == (4 if update == "add" else 2)


def test_concurrent_adds_are_both_kept(split, monkeypatch):
    support, barrier, enrol = split[0], Barrier(2), Template.enrol
    recognizer = rs.Recognizer("template").fit(support[:10])

    def enrol_in_step(model, echoes, targets):
        if len(echoes) == 15:
            barrier.wait(timeout=30)
        return enrol(model, echoes, targets)

    monkeypatch.setattr(Template, "enrol", enrol_in_step)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(recognizer.add, [support[10:15], support[15:]]))
    assert recognizer.gallery_.shots.tolist() == [5, 5, 5, 5]


@pytest.mark.parametrize("parameters", [{"false_rejection": 0.4}, {"model": "template:exponent=0.5"}])
@pytest.mark.parametrize("step", ["none", "add", "remove"])
def test_set_params_survives_updates_and_save(split, tmp_path, parameters, step):
    support, queries = split
    recognizer = rs.Recognizer("template").fit(support[:15]).set_params(**parameters)
    if step != "none":
        getattr(recognizer, step)(support[15:] if step == "add" else "target-3")
    recognizer.save(tmp_path / "targets")
    count = {"none": 15, "add": 20, "remove": 10}[step]
    expected = rs.Recognizer("template").set_params(**parameters).fit(support[:count]).identify(queries)
    assert (
        recognizer.identify(queries) == rs.Recognizer.load(tmp_path / "targets").identify(queries) == expected
    )
    assert expected != rs.Recognizer("template").fit(support[:count]).identify(queries)


def test_background_is_dropped_with_its_examples(split, tmp_path):
    support, queries = split
    walls = support.values.max() * np.random.default_rng(0).random((2, 1, 128))
    old, new = (
        calibrate(support.replace(values=support.values + wall), background=support[0].replace(values=wall))
        for wall in walls
    )
    rs.Recognizer("template").fit(old[:5]).add(new[5:]).save(tmp_path / "targets")
    recognizer, raw = rs.Recognizer.load(tmp_path / "targets"), queries.values + walls[1]
    with pytest.raises(ValueError, match="2 different backgrounds"):
        recognizer.predict(raw)
    with pytest.raises(ValueError, match="an export applies one"):
        recognizer.export(tmp_path / "targets.onnx")
    expected = rs.Recognizer("template").fit(new[5:]).predict_proba(raw)
    np.testing.assert_allclose(recognizer.remove("target-1").predict_proba(raw), expected, atol=1e-6)


@pytest.mark.parametrize(
    "names", [("van", "VAN"), ("van", "van "), ("T-72", "t72"), ("box van", "box_van"), ("\u00e9", "e\u0301")]
)
def test_two_spellings_of_a_label_are_rejected(split, names):
    support, recognizer = split[0][:2], rs.Recognizer("template")
    with pytest.raises(ValueError, match="differ only in case or spacing"):
        recognizer.fit(support, names)
    with pytest.raises(ValueError, match="differ only in case or spacing"):
        recognizer.fit(support[0], names[:1]).add(support[1], names[1:])
    assert recognizer.classes_.tolist() == [names[0]]


def test_separators_between_digits_distinguish_labels(split):
    names = ["-1", "1", "1-12", "11-2"]
    assert rs.Recognizer("template").fit(split[0][:4], names).classes_.tolist() == names


@pytest.mark.parametrize("method", ["matcher", "template", "pca-svm"])
@pytest.mark.parametrize("domain", ["range", "fmcw"])
def test_kept_gain_rejects_copies_at_a_very_different_level(split, captures, method, domain):
    support = captures(split[0], 1, 30, domain)[0].replace(gain="keep")
    recognizer = rs.Recognizer(method).fit(support)
    assert compute_rejection_rate(recognizer, support) == 0
    for gain in (1e-12, 1e-6, 1e-2, 1e2):
        assert compute_rejection_rate(recognizer, gain * support.values) == 1


@pytest.mark.parametrize("method", ["matcher", "template"])
def test_identify_validates_and_preprocesses_once(split, monkeypatch, method):
    recognizer, calls = rs.Recognizer(method).fit(split[0]), []
    recognizer.identify(split[1])
    for owner, name in ((InputValidator, "check"), (Preparation, "apply")):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args, f=function: calls.append(f.__name__) or f(*args))
    recognizer.identify(split[1][:20])
    assert calls == ["check", "apply"]


def test_nan_in_a_list_of_text_labels_is_rejected(split):
    with pytest.raises(ValueError, match="label of row 3 is missing"):
        rs.Recognizer("template").fit(split[0].values[:4], ["a", "a", "b", np.nan])
