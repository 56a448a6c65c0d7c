"""Adaptation through `Recognizer`."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.dsp.calibration import calibrate
from radarshot.exceptions import (
    InputMismatchError,
    InvalidInputError,
    InvalidParameterError,
    RadarshotWarning,
)


def get_rejection_rate(recognizer, echoes):
    return np.mean([answer.label is None for answer in recognizer.identify(echoes)])


@pytest.mark.parametrize("method", ["matcher", "template"])
@pytest.mark.parametrize("domain", ["range", "time", "fmcw", "frequency"])
def test_adapting_restores_accuracy_and_rejection_rate_at_a_new_site(record, method, domain):
    recognizer, queries = (
        rs.Recognizer(method).fit(record([5] * 4, 0, domain)),
        record([50] * 4, 1, domain, 1),
    )
    assert get_rejection_rate(recognizer, queries) > 0.12  # outside the range that adapting must reach
    assert recognizer.check_drift(queries).detected
    accuracy = recognizer.score(queries)
    assert recognizer.adapt(record([30] * 4, 1, domain)) is recognizer
    assert recognizer.score(queries) >= max(accuracy, 0.95)
    assert not recognizer.check_drift(queries).detected
    # The rate for one pool varies by 2.5 points, so the lower bound is on the mean of four.
    rates = [get_rejection_rate(recognizer, queries)]
    for seed in (2, 4, 6):
        recognizer.adapt(record([30] * 4, 1, domain, seed))
        rates.append(get_rejection_rate(recognizer, record([50] * 4, 1, domain, seed + 1)))
    assert rates[0] <= 0.12
    assert 0.015 <= np.mean(rates) <= 0.1


@pytest.mark.parametrize("unknown_count", [0, 40])
def test_proportions_of_a_skewed_pool_are_estimated_and_unknown_classes_stay_unknown(record, unknown_count):
    pool, queries = record([60, 20, 10, 10, unknown_count], 1, "time"), record([20] * 5, 1, "time", seed=1)
    recognizer = rs.Recognizer().fit(record([5] * 4, 0, "time")).adapt(pool)
    assert list(recognizer.adaptation_.proportions.values()) == pytest.approx([0.6, 0.2, 0.1, 0.1], abs=0.03)
    assert recognizer.adaptation_.outlier_count == unknown_count
    assert recognizer.score(queries[:80]) > 0.95
    assert get_rejection_rate(recognizer, queries[80:]) > 0.9


@pytest.mark.parametrize("class_count", [1, 4])
def test_pool_of_the_enrolled_domain_does_no_harm(split, class_count):
    support, others = split
    recognizer, queries = rs.Recognizer().fit(support), others[1::2]
    accuracy = recognizer.score(queries)
    assert recognizer.adapt(others[: 35 * class_count : 2]).score(queries) >= accuracy - 0.02


def test_adapting_twice_starts_from_the_examples_and_ignores_labels(record):
    support, pool, queries = record([5] * 4, 0), record([20] * 4, 1), record([3] * 4, 1, seed=1)
    once = rs.Recognizer().fit(support).adapt(pool.values)
    twice = (
        rs.Recognizer().fit(support).adapt(record([20] * 4, 2)).adapt(pool.replace(labels=pool.labels[::-1]))
    )
    np.testing.assert_array_equal(once.predict_proba(queries), twice.predict_proba(queries))
    np.testing.assert_allclose(once.predict_proba(queries[:1]), once.predict_proba(queries)[:1], atol=1e-4)


@pytest.mark.parametrize("method", ["matcher", "template"])
def test_adapted_recognizer_survives_saving_and_editing(record, tmp_path, method):
    recognizer = rs.Recognizer(method).fit(record([5] * 4, 0, "time")).adapt(record([20] * 5, 1, "time"))
    recognizer.save(tmp_path / "a.safetensors")
    loaded, queries = rs.Recognizer.load(tmp_path / "a.safetensors"), record([10] * 5, 1, "time", seed=1)
    assert loaded.identify(queries) == recognizer.identify(queries)
    assert loaded.adaptation_ == recognizer.adaptation_
    # The fifth class is enrolled at the new site only.
    loaded.add(record([0, 0, 0, 0, 3], 1, "time", seed=2)).remove(0)
    assert list(loaded.adaptation_.proportions) == ["1", "2", "3", "4"]
    assert loaded.score(queries[10:]) > 0.95


def test_adapted_recognizer_exports_to_onnx(record, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    recognizer = rs.Recognizer("template").fit(record([5] * 4, 0)).adapt(record([20] * 4, 1))
    recognizer.export(tmp_path / "a.onnx")
    session, queries = runtime.InferenceSession(tmp_path / "a.onnx"), record([3] * 4, 1, seed=1)
    (actual,) = session.run(
        ["probabilities"], {session.get_inputs()[0].name: queries.values.astype(np.float32)}
    )
    np.testing.assert_allclose(actual, recognizer.predict_proba(queries), atol=1e-3)


@pytest.mark.parametrize("method", ["matcher", "template"])
def test_clips_adapt_to_a_noisier_sensor(method):
    clips, rng = rs.simulate.moving_targets("gestures", 3, 24), np.random.default_rng(0)
    noisy = rs.dsp.noise.add_receiver_noise(clips[np.arange(len(clips)) % 6 > 0], 10, rng)
    recognizer = rs.Recognizer(method).fit(clips[::6])
    assert recognizer.check_drift(noisy).detected
    accuracy = recognizer.score(noisy[1::2])
    assert recognizer.adapt(noisy[::2]).score(noisy[1::2]) >= accuracy
    assert get_rejection_rate(recognizer, noisy[1::2]) < 0.2


@pytest.mark.parametrize("gate", [None, (1.0, 40.0)])
def test_new_background_is_subtracted_from_raw_echoes(record, gate):
    def record_raw(counts, site, seed=0):
        return record(counts, site, "time", seed).replace(cell_size=1.0)

    # The mean over all targets stands in for the empty scene: it differs only by the sites' reflections.
    old_scene, new_scene = (record_raw([20] * 6, site) for site in (0, 1))
    support, queries = (
        calibrate(record_raw([5] * 4, 0), background=old_scene, gate=gate),
        record_raw([10] * 4, 1, 1),
    )
    expected = rs.Recognizer().fit(support).identify(calibrate(queries, background=new_scene, gate=gate))
    assert rs.Recognizer().fit(support).adapt(None, background=new_scene.values).identify(queries) == expected

    pool = record_raw([20] * 4, 1, seed=2)
    given = rs.Recognizer().fit(support).adapt(pool, new_scene)
    loaded_with = rs.Recognizer().fit(support).adapt(calibrate(pool, background=new_scene, gate=gate))
    assert given.identify(queries) == loaded_with.identify(queries)
    assert given.score(queries) == 1
    assert get_rejection_rate(given, queries) < 0.2


def test_fit_adapts_to_a_pool_from_another_domain_only(record):
    support, queries = record([5] * 4, 0), record([20] * 4, 1, seed=1)
    recognizer = rs.Recognizer().fit(support, unlabeled=record([30] * 4, 1))
    assert recognizer.adaptation_.is_aligned
    assert not recognizer.guesses_.new_targets
    assert recognizer.score(queries) > 0.95
    assert rs.Recognizer().fit(support, unlabeled=record([15] * 4 + [30, 30], 0, seed=1)).adaptation_ is None


def test_other_methods_are_rejected_by_name_and_leave_a_foreign_pool_out(record):
    support, pool = record([5] * 4, 0), record([20] * 4, 1)
    with pytest.raises(InvalidParameterError, match="pca-svm cannot adapt"):
        rs.Recognizer("pca-svm").fit(support).adapt(pool)
    with pytest.warns(RadarshotWarning, match="another domain"):
        recognizer = rs.Recognizer("pca-svm").fit(support, unlabeled=pool)
    assert len(recognizer.gallery_.support) == len(support)


def test_invalid_input_leaves_the_recognizer_unchanged(record):
    recognizer, pool = rs.Recognizer().fit(record([5] * 4, 0)), record([5] * 4, 1)
    gallery = recognizer.gallery_
    with pytest.raises(InvalidInputError, match="at least 8 distinct"):
        recognizer.adapt(pool[:5])
    with pytest.raises(InvalidInputError, match="at least 8 distinct"):
        recognizer.adapt(pool[:0])
    with pytest.raises(InputMismatchError):
        recognizer.adapt(record([5] * 4, 1, "time"))
    with pytest.raises(InputMismatchError, match="axis"):
        recognizer.adapt(pool, background=pool.values[:, :50])
    with pytest.raises(InvalidInputError, match="background-subtracted already"):
        recognizer.adapt(
            calibrate(pool, background=pool[:1].replace(values=np.ones((1, 64)))), background=pool
        )
    assert recognizer.gallery_ is gallery


@pytest.mark.parametrize("counts", [[1], [5], [1, 1, 1]])
def test_smallest_support_sets_adapt(record, counts):
    recognizer = rs.Recognizer().fit(record(counts, 0, "time")).adapt(record([60] * len(counts), 1, "time"))
    queries = record([200] * len(counts), 1, "time", seed=1)
    assert recognizer.score(queries) > 0.95
    assert get_rejection_rate(recognizer, queries) < 0.2


@pytest.mark.parametrize("method", ["matcher", "template"])
def test_class_that_is_wider_than_the_others_is_not_rejected(record, method):
    def record_widely(count, seed):
        echoes = record([count] * 4, 0, "time", seed)
        noise = np.random.default_rng(seed).normal(size=echoes.shape)
        return echoes.replace(values=echoes.values + 0.6 * noise * (echoes.labels == 0)[:, None])

    recognizer = rs.Recognizer(method).fit(record_widely(10, 0)).adapt(record_widely(30, 1))
    assert get_rejection_rate(recognizer, record_widely(30, 2)) <= 0.12
