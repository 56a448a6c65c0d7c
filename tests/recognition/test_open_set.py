"""The false-rejection rate, the rejection of noise and the calibration of probabilities."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.dsp.noise import add_receiver_noise
from radarshot.evaluation.metrics import compute_calibration_error
from radarshot.methods import Scorer, Scores, resolve
from radarshot.methods.template import Template
from radarshot.recognition import FALSE_REJECTION, Gallery
from radarshot.recognition.calibration_set import estimate_unknown_score
from radarshot.recognition.semi_supervised import Pool
from radarshot.simulate.scenes import point_targets

DOMAINS = ["range", "frequency", "time", "fmcw"]


@pytest.fixture(scope="module", params=["matcher", "template"])
def model(request):
    return resolve(request.param)


@pytest.fixture(scope="module")
def profiles():
    return point_targets(50, 250, seed=3).replace(azimuth=None)


def draw_episode(profiles, shots, seed, query_count=40):
    """Return examples of len(shots) classes, other views of those classes, and views of two unknown ones."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(np.unique(profiles.labels))[: len(shots) + 2]
    class_rows = [rng.permutation(np.flatnonzero(profiles.labels == name)) for name in names]
    support = [rows[:count] for rows, count in zip(class_rows, shots, strict=False)]
    queries = [rows[-query_count:] for rows in class_rows]
    return tuple(profiles[np.concatenate(part)] for part in (support, queries[:-2], queries[-2:]))


def compute_rejection_rate(gallery, queries, tracks=None):
    return np.mean([result.label is None for result in gallery.identify(queries, tracks)])


def compute_rate_tolerance(rate, sample_sizes, episode_count):
    """Return three standard errors of the mean rejection rate of a conformal quantile.

    Given n examples, the rate is Beta-distributed with variance rate (1 - rate) / (n + 2). Counting it on m
    queries adds rate (1 - rate) / m. `sample_sizes` lists these denominators.
    """
    return 3 * np.sqrt(rate * (1 - rate) * sum(1 / size for size in sample_sizes) / episode_count)


@pytest.mark.parametrize(
    ("shots", "episode_count"),
    [([5] * 3, 16), ([20] * 2, 10), ([1, 2, 5, 20, 200], 4), ([5, 200], 8), ([1, 2, 3, 5, 10] * 10, 2)],
    ids=["3x5", "2x20", "mixed", "rare", "50 classes"],
)
def test_false_rejection_and_calibration_error(model, profiles, shots, episode_count):
    is_rejected, confidence, is_correct = [], [], []
    for seed in range(episode_count):
        support, known, _ = draw_episode(profiles, shots, seed, min(50, 400 // len(shots)))
        results = Gallery(model, support).identify(known)
        is_rejected += [result.label is None for result in results]
        confidence += [result.probability for result in results]
        is_correct += [result.nearest == label for result, label in zip(results, known.labels, strict=True)]
    assert 0.02 < np.mean(is_rejected) < 0.1
    assert compute_calibration_error(np.array(confidence), np.array(is_correct), bins=5) < 0.07


@pytest.mark.parametrize("rate", [FALSE_REJECTION, 0.2])
def test_false_rejection_is_within_its_sampling_error_at_any_snr(model, profiles, rate):
    rates, rng = [], np.random.default_rng(0)
    for seed in range(12):
        support, known, _ = draw_episode(profiles, [13] * 3, seed, 20)
        gallery = Gallery(model, support, rate)
        queries = [known, *(add_receiver_noise(known, snr, rng) for snr in (17, 10))]
        rates.append([compute_rejection_rate(gallery, echoes) for echoes in queries])
    # In noise, the rate also depends on the 20 noisy copies from which the compensation is estimated.
    tolerances = [compute_rate_tolerance(rate, sizes, 12) for sizes in ([41, 60], [41, 60, 20], [41, 60, 20])]
    np.testing.assert_array_less(np.abs(np.mean(rates, 0) - rate), tolerances)


@pytest.mark.parametrize(("shots", "episode_count"), [(1, 30), (5, 12)])
def test_noisy_queries_are_accepted_and_pure_noise_is_not(model, profiles, shots, episode_count):
    rates, rng = [], np.random.default_rng(0)
    for seed in range(episode_count):
        support, known, _ = draw_episode(profiles, [shots] * 3, seed, 8)
        gallery = Gallery(model, support)
        rates.append(
            [compute_rejection_rate(gallery, add_receiver_noise(known, s, rng)) for s in (10, 0, -60)]
        )
    at_10_db, at_0_db, of_noise = np.mean(rates, 0)
    assert 0.02 < at_10_db < 0.1
    assert at_0_db <= 0.3
    assert of_noise >= 0.95


@pytest.mark.parametrize("spread", [1.0, 0.05], ids=["overlapping", "separated"])
@pytest.mark.parametrize("shots", [1, 5, 20])
def test_threshold_is_continuous_and_monotonic_in_the_rate(profiles, shots, spread):
    support = draw_episode(profiles, [shots] * 3, 0)[0]
    centers = support.values[::shots].repeat(shots, 0)
    gallery = Gallery(
        resolve("template"), support.replace(values=centers + spread * (support.values - centers))
    )
    rates = np.geomspace(0.005, 0.5, 2000)
    steps = np.diff(np.log([gallery.decision_rule.novelty.compute_threshold(rate) for rate in rates]))
    assert -0.03 < steps.min() <= steps.max() <= 1e-12


@pytest.mark.parametrize(("views", "count", "has_groups"), [(5, 5, False), (5, 5, True), (1, 10, False)])
def test_bursts_do_not_raise_the_false_rejection(model, profiles, captures, views, count, has_groups):
    rates = []
    for seed in range(10):
        support, known, _ = draw_episode(profiles, [views] * 3, seed, 20)
        bursts, view_indices = captures(support, count, 20, seed=seed)
        gallery = Gallery(model, bursts.replace(groups=view_indices) if has_groups else bursts)
        rates.append(compute_rejection_rate(gallery, captures(known, 1, 20)[0]))
    assert 0.01 < np.mean(rates) < 0.12
    assert f"{3 * views * (count - 1)} more echoes repeat" in gallery.threshold.basis


@pytest.mark.parametrize("domain", DOMAINS)
@pytest.mark.parametrize("shots", [[1], [1] * 3, [5] * 3, [1, 3, 30]], ids=str)
def test_identify_rejects_noise_and_clutter(model, profiles, captures, domain, shots):
    rng = np.random.default_rng(1)
    speckle = np.sqrt(rng.gamma(3, size=(20, 128)) * rng.exponential(size=(20, 128)))
    noise = captures(rs.Echoes(np.ones((20, 128)), np.zeros(20)), 1, -60, domain)[0]
    clutter = captures(rs.Echoes(speckle, np.zeros(20)), 1, 30, domain)[0]
    values = np.concatenate([noise.values / 1e3, clutter.values, np.ones_like(clutter.values[:1])])
    acceptance_rates = []
    for seed in range(2):
        gallery = Gallery(model, captures(draw_episode(profiles, shots, seed)[0], 1, 30, domain)[0])
        acceptance_rates.append(
            1 - compute_rejection_rate(gallery, clutter.replace(values=values, labels=None))
        )
    assert np.mean(acceptance_rates) <= 0.05


def test_undetected_echoes_are_still_ranked_by_novelty(model, profiles, captures):
    support, known, _ = draw_episode(profiles, [10] * 3, 0)
    results = rs.Recognizer(model).fit(support).identify(captures(known, 1, -10)[0])
    novelties = [result.novelty for result in results if result.label is None]
    assert len(set(novelties)) == len(novelties) > 100


def test_noise_may_be_enrolled_as_a_class(model, profiles):
    support, known, _ = draw_episode(profiles, [10] * 3, 0)
    noise = np.random.default_rng(0).rayleigh(size=(50, 128))
    recognizer = rs.Recognizer(model).fit(support).add(noise[:10], ["nothing"] * 10)
    assert np.mean([result.label == "nothing" for result in recognizer.identify(noise[10:])]) > 0.8
    assert compute_rejection_rate(recognizer, known) < 0.15
    assert "empty" not in recognizer.threshold_.suspects.values()


def test_tracks_reject_more_unknown_classes_and_no_more_known_ones(model, profiles, captures):
    rates = []
    for seed in range(24):
        parts = draw_episode(profiles, [10] * 3, seed)
        support, known, unknown = (captures(part, 1, 25, seed=seed)[0] for part in parts)
        gallery = Gallery(model, support)
        of_unknown = [compute_rejection_rate(gallery, unknown, np.arange(80) // size) for size in (1, 5, 20)]
        of_known = [compute_rejection_rate(gallery, known, np.arange(120) // size) for size in (5, 20)]
        rates.append(
            [*of_unknown, *of_known, compute_rejection_rate(gallery, *captures(parts[1][::8], 8, 25))]
        )
    single, short, long, *of_known = np.mean(rates, 0)
    assert single < short <= long
    assert max(of_known) < 0.1


def test_small_class_keeps_its_false_rejection_rate(model, profiles):
    rates = []
    for seed in range(5):
        support, known, _ = draw_episode(profiles, [5, 200, 200], seed)
        rates.append(compute_rejection_rate(Gallery(model, support), known[:40]))
    assert np.mean(rates) < 0.12


@pytest.mark.parametrize("fault", ["empty", "constant", "outlier", "foreign", "label"])
def test_one_faulty_example_is_reported_and_does_not_disable_rejection(model, profiles, fault):
    rates, reasons, rng = [], [], np.random.default_rng(0)
    for seed in range(6):
        support, _, unknown = draw_episode(profiles, [13] * 3, seed)
        noise, faulty = rs.Echoes(rng.rayleigh(size=(31, 128))), support[np.arange(39)]
        if fault == "label":
            faulty.labels[0] = support.labels[-1]
        else:
            spike = np.where(np.arange(128) == 9, 1, 1e-4)
            values = {"empty": noise.values[0], "constant": 1, "outlier": spike, "foreign": unknown.values[0]}
            faulty.values[0] = values[fault]
        galleries = [Gallery(model, examples) for examples in (support, faulty)]
        rates.append([[compute_rejection_rate(g, q) for g in galleries] for q in (unknown[40:], noise[1:])])
        reasons.append(galleries[1].threshold.suspects.get(galleries[1].support.source(0)))
        if reasons[-1] and fault == "label":
            assert reasons[-1] == f"resembles {support.labels[0]}"
    (before, after), (_, of_noise) = np.mean(rates, 0)
    assert after > 0.8 * before
    assert of_noise >= 0.95
    # An echo of a similar unknown class cannot be told from an unusual view, so it is seldom reported. Nor
    # is an outlier by the matcher, whose novelty is bounded, so that the outlier barely moves the threshold.
    outlier_count = 6 if model.method == "template" else 0
    min_reported = {"empty": 6, "constant": 6, "outlier": outlier_count, "label": 3, "foreign": 0}[fault]
    assert sum(reason is not None for reason in reasons) >= min_reported


def test_unknown_score_predicts_the_novelty_of_unknown_classes(model):
    """Well-separated levels, on which the matcher's novelty is far from proportional to the distance."""
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        values = rng.uniform(1, 2, (16, 1, 4, 3)) * (1 + 0.04 * rng.normal(size=(16, 5, 4, 3)))
        echoes = rs.Echoes(values.reshape(80, 4, 3), np.arange(16).repeat(5), gain="keep")
        gallery = Gallery(model, echoes[:40])
        estimate = estimate_unknown_score(gallery.scorer, gallery.folds, gallery.held_out_scores)
        errors.append(estimate - np.median(np.log(gallery.scorer.score(echoes[40:]).novelty)))
    assert abs(np.mean(errors)) < 0.2


def test_suspect_examples_are_named_after_loading(profiles, tmp_path):
    support = draw_episode(profiles, [5] * 3, 0)[0]
    recognizer = rs.Recognizer("template").fit(support.values, support.labels)
    recognizer.add(np.random.default_rng(0).rayleigh(size=(1, 128)), support.labels[:1]).save(
        tmp_path / "file"
    )
    assert "Check these examples: row 15 (empty)" in str(rs.Recognizer.load(tmp_path / "file").threshold_)


def test_contradictory_labels_flatten_the_probabilities(model, profiles):
    support, known, _ = draw_episode(profiles, [20] * 3, 0)
    recognizer = rs.Recognizer(model).fit(support, np.tile([0, 1, 2], 20))
    assert recognizer.predict_proba(known).max(1).mean() < 0.42
    assert recognizer.expectation_.accuracy < 0.5


def test_cross_validation_holds_out_whole_groups(model, profiles):
    """Each day's scene determines the echo, so only leakage within a day would give a high accuracy."""
    scenes, _, _ = draw_episode(profiles, [1] * 12, 0)
    drifting = np.linspace(0, 1, 6)[:, None, None] * 0.4 * np.roll(scenes.values, 3, 1) + scenes.values
    echoes = rs.Echoes(drifting.reshape(72, -1), np.tile(np.arange(12) % 3, 6))
    by_day = rs.Recognizer(model).fit(echoes.replace(groups=np.tile(np.arange(12) // 3, 6))).expectation_
    assert by_day.accuracy < 0.7
    assert "leave-one-group-out" in str(by_day)


def test_accuracy_estimate_reports_confused_and_undersampled_classes(model, profiles):
    support, _, _ = draw_episode(profiles, [40, 20, 1], 0)
    labels = ["same a", "same b"] * 20 + ["other"] * 20 + ["new"]
    expectation = rs.Recognizer(model).fit(support, labels).expectation_
    assert {frozenset(pair[:2]) for pair in expectation.confused[:2]} == {frozenset(["same a", "same b"])}
    assert expectation.recall["other"] > 0.8
    assert expectation.needs_examples == ["new"]
    assert ("Need more examples", "new") in expectation.to_rows()


def test_cross_validation_scores_a_bounded_sample_of_many_classes():
    rng = np.random.default_rng(0)
    values = rng.uniform(0.1, 1, (300, 1, 16)) + rng.uniform(0, 0.1, (300, 3, 16))
    echoes = rs.Echoes(values.reshape(900, 16), np.arange(900) // 3, groups=np.arange(900) % 3)
    recognizer = rs.Recognizer("template").fit(echoes)
    expectation = recognizer.expectation_
    assert expectation.confusion.sum() <= 600 and expectation.accuracy > 0.95
    assert recognizer.threshold_.calibrated and len(expectation.needs_examples) < 10


class RescaledScorer(Scorer):
    """A scorer without closed-form cross-validation, whose distances have another unit."""

    def __init__(self, inner, unit):
        self.inner, self.unit = inner, unit

    def score(self, queries):
        scores = self.inner.score(queries)
        return Scores(scores.logits, self.unit * scores.novelty)

    def distances(self, queries):
        return self.unit * self.inner.distances(queries)


@pytest.mark.parametrize("shots", [[1] * 6, [1, 4, 12]], ids=str)
def test_decisions_do_not_depend_on_the_unit_of_novelty(profiles, shots, monkeypatch):
    support, known, unknown = draw_episode(profiles, shots, 0)
    queries, enrol, labels = rs.Echoes.concatenate([known, unknown]), Template.enrol, []
    for unit in (1e-3, 1e4):
        monkeypatch.setattr(Template, "enrol", lambda *args, unit=unit: RescaledScorer(enrol(*args), unit))
        labels.append([result.label for result in rs.Recognizer("template").fit(support).identify(queries)])
    assert labels[0] == labels[1]
    assert None in labels[0]


def test_pseudo_labels_are_excluded_from_calibration(model, profiles):
    support, _, _ = draw_episode(profiles, [20] * 3, 0)
    is_labeled = np.arange(60) % 4 == 0
    gallery = Gallery(model, support[is_labeled]).with_pool(Pool.of(support[~is_labeled]))
    assert gallery.guessed.sum() > 20
    assert gallery.shots.tolist() == gallery.expectation.confusion.sum(1).tolist() == [5, 5, 5]
    assert "15 enrolled views" in gallery.threshold.basis


@pytest.mark.parametrize("seed", range(4))
def test_detector_admits_every_capture_of_a_weak_burst(profiles, seed):
    rng, support = np.random.default_rng(seed), draw_episode(profiles, [5, 1], seed)[0]
    burst = add_receiver_noise(support[[5]], -4, rng).values * rng.uniform(0.75, 1.25, (12, 128))
    recognizer = rs.Recognizer("template").fit(support[:5]).add(burst, ["weak"] * 12)
    assert [result.label for result in recognizer.identify(burst)] == ["weak"] * 12
