import json
import subprocess
import sys
from importlib.resources import files

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy import stats
from sklearn.linear_model import LogisticRegression

import radarshot as rs
from radarshot.training.episodes import EpisodeSampler


def test_accuracy_and_interval_match_recognizer(novel):
    evaluation = rs.evaluate(novel, shots=2, episodes=8, seed=3)
    sampler = EpisodeSampler(novel, 3, 2, 15)
    episodes = [sampler.draw(np.random.default_rng([3, 2, index])) for index in range(8)]
    scores = [
        rs.Recognizer().fit(novel[item.support.ravel()]).score(novel[item.queries.ravel()])
        for item in episodes
    ]
    row = evaluation.to_frame().iloc[0]
    assert (row.model, row.accuracy) == ("matcher", pytest.approx(np.mean(scores)))
    assert row.interval == pytest.approx(1.96 * np.std(scores, ddof=1) / 8**0.5)
    confusion = evaluation.confusion("matcher", 2).to_numpy()
    assert confusion.trace() / confusion.sum() == pytest.approx(row.accuracy)


def test_episodes_and_noise_depend_only_on_seed(novel):
    def predict(models, shots, snr, seed=0):
        (run,) = rs.evaluate(novel, models, 3, shots, 5, snr, seed).result("template", 1, 0).runs
        return np.array([predictions.predicted for predictions in run])

    reference = predict("template", 1, 0)
    np.testing.assert_array_equal(predict(["matcher"], (5, 1), (10, 0)), reference)
    assert (predict("template", 1, 0, seed=1) != reference).any()


def test_low_snr_reduces_accuracy_to_chance(novel):
    frame = rs.evaluate(novel, "template", shots=5, episodes=30, snr=(None, 0, -40)).to_frame()
    assert frame.accuracy.is_monotonic_decreasing
    assert frame.accuracy.iloc[-1] == pytest.approx(1 / 3, abs=0.06)


def test_unknown_targets_add_open_set_metrics(novel):
    row = rs.evaluate(novel, shots=10, episodes=10, unknown=True).rows()[0]
    assert row["auroc"] > 0.7
    assert row["known_rejected"] < 0.15 < row["unknown_rejected"]
    with pytest.raises(ValueError, match="Set ways=3"):
        rs.evaluate(novel, ways=4, unknown=True)


def test_cautions_report_training_overlap_and_duplicates(base):
    model = rs.train(base, steps=0)
    duplicated = base[[0, *range(len(base))]]
    report = rs.evaluate(duplicated, [model, model], shots=1, episodes=1, keep_apart="nothing").to_dict()
    assert [row["model"] for row in report["results"]] == ["matcher", "matcher (2)", "template"]
    assert "trained on targets named target-1" in report["protocol"]["cautions"][0]
    assert "1 echoes are duplicates" in report["protocol"]["cautions"][2]
    assert "NaN" not in json.dumps(report)


def test_matcher_beats_template_on_measured_vehicles(reference_data):
    evaluation = rs.evaluate(rs.load(reference_data / "vehicles" / "base_60.npz"), episodes=30)
    rows = [row for row in evaluation.rows() if row["model"] == "matcher"]
    assert [row["gain"] > row["gain_interval"] for row in rows] == [True] * 3


def test_probabilities_and_rejections_match_recognizer(novel):
    (run,) = rs.evaluate(novel, "template", 2, 6, 2, unknown=2).result("template", 6).runs
    for episode, predictions in zip(
        EpisodeSampler(novel, 2, 6, 15, unknown=2).draw_episodes(2, 0), run, strict=True
    ):
        recognizer = rs.Recognizer("template").fit(novel[episode.support.ravel()])
        identifications = recognizer.identify(novel[episode.queries.ravel()])
        np.testing.assert_allclose(
            predictions.confidence.ravel(), [item.probability for item in identifications], atol=1e-4
        )
        assert predictions.rejected.ravel().tolist() == [item.label is None for item in identifications]


def test_uncalibrated_probabilities_match_classifier(novel):
    classifier = LogisticRegression()
    (run,) = rs.evaluate(novel.replace(gain="keep"), classifier, 3, 5, 1, calibrate=False).results[0].runs
    (episode,) = EpisodeSampler(novel, 3, 5, 15).draw_episodes(1, 0)
    classifier.fit(novel.values[episode.support.ravel()].astype(float), np.arange(3).repeat(5))
    expected = classifier.predict_proba(novel.values[episode.queries.ravel()])
    np.testing.assert_allclose(run[0].confidence.ravel(), expected.max(1), atol=1e-4)


def test_multiple_way_counts_match_separate_runs(novel):
    combined = rs.evaluate(novel, "template", (2, 4), (1, 3), 4)
    assert combined.rows()[2:] == rs.evaluate(novel, "template", 4, (1, 3), 4).rows()
    assert combined.confusion("template", 1, ways=2).to_numpy().sum() == 4 * 2 * 15
    with pytest.raises(ValueError, match="ways=2"):
        combined.confusion("template", 1)


def test_interval_includes_training_seed_variance(novel, tmp_path):
    runs = [rs.train(novel, "template", exponent=exponent) for exponent in (0.1, 1, 4)]
    accuracies = [rs.evaluate(novel, run, 3, 1, 8, baseline=None).results[0].accuracy for run in runs]
    low, high = stats.t.interval(0.95, 2, scale=stats.sem(np.mean(accuracies, 1)))
    row = rs.evaluate(novel, {"mine": runs}, 3, 1, 8).rows()[0]
    assert (row["seeds"], row["accuracy"]) == (3, pytest.approx(np.mean(accuracies)))
    assert row["interval"] == pytest.approx(
        np.hypot((high - low) / 2, 1.96 * stats.sem(np.mean(accuracies, 0)))
    )
    for index, run in enumerate(runs):
        run.save(tmp_path / f"{index}.safetensors")
    assert rs.evaluate(novel, {"mine": tmp_path}, 3, 1, 8).rows()[0] == row


def test_support_snr_adds_noise_to_support(novel):
    def compute_accuracy(snr, support_snr):
        return rs.evaluate(novel, "template", 3, 5, 12, snr, support_snr=support_snr).to_frame().accuracy

    assert compute_accuracy(None, -40)[0] < 0.5 < compute_accuracy(None, None)[0]
    assert compute_accuracy((None, 5), "same").tolist() == [
        compute_accuracy(None, None)[0],
        compute_accuracy(5, 5)[0],
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ways": ()}, "`ways` must be an integer"),
        ({"shots": 1.5}, "`shots` must be an integer"),
        ({"unknown": -1}, "`unknown` must be an integer"),
        ({"unknown": 3}, "take 6 targets, but there are 4"),
        ({"unknown": 1, "calibrate": False}, "Enable `calibrate`"),
        ({"seeds": 3}, "Set `base`"),
        ({"support_snr": "same"}, "requires `snr`"),
        ({"support_snr": (1, 2)}, "one level"),
        ({"keep_apart": False}, "one of groups, views, nothing"),
        ({"baseline": "nonesuch"}, "or one of the models: template"),
        ({"support": np.ones((3, 8))}, "labeled Echoes"),
        ({"support": rs.Echoes(np.eye(8))}, "support echoes have no labels"),
        ({"support": rs.Echoes(np.eye(8), list("aaaabbbb"))}, "support has none of target-1"),
        ({"base": rs.Echoes(np.eye(8), list("aaaabbbb"))}, "no model is a trainable method"),
    ],
)
def test_invalid_options_raise(novel, options, message):
    with pytest.raises(ValueError, match=message):
        rs.evaluate(novel, "template", **{"shots": 1, "episodes": 1} | options)


def test_evaluation_does_not_import_torch():
    code = "import sys, radarshot.report.evaluation, radarshot.cli.evaluate; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_multiprocess_predictions_match_single_process(novel, monkeypatch):
    def collect_confidences():
        results = rs.evaluate(novel, shots=(1, 2), episodes=5, snr=(None, 10), baseline=None).results
        return [[item.confidence for item in result.runs[0]] for result in results]

    reference = collect_confidences()
    monkeypatch.setattr("radarshot.evaluation.episode_runner._MIN_EPISODES_PER_PROCESS", 2)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    np.testing.assert_allclose(collect_confidences(), reference, atol=1e-4)


def test_numeric_and_text_labels_match_across_sets(novel):
    targets, days = np.arange(4).repeat(20), np.resize([1, 2], 80)
    queries = novel[::2].replace(labels=targets.astype(float), groups=days.astype(float))
    support = novel[1::2].replace(labels=targets.astype(str), groups=days.astype(str))
    protocol = rs.evaluate(queries, "template", shots=1, episodes=1, support=support).protocol
    assert (protocol.targets, protocol.units) == (list("0123"), 2)


def test_cautions_report_unmatched_labels_and_shared_groups(novel):
    def get_cautions(queries, support, **options):
        return rs.evaluate(queries, "template", 2, 1, 1, support=support, **options).protocol.cautions

    queries, support = novel[::2], novel[1::2]
    misspelled = support.replace(labels=np.char.replace(support.labels, "target-1", "Target1"))
    assert [text.split(": ")[1] for text in get_cautions(queries, misspelled)] == ["target-1.", "Target1."]
    assert get_cautions(queries, novel, keep_apart="nothing")[0].startswith("80 echoes are duplicates")
    days = np.resize([1, 2], 80)
    for day_offset, expected in ((1, ["The groups are mixed"]), (2, [])):
        messages = get_cautions(
            queries.replace(groups=days), support.replace(groups=days + day_offset), keep_apart="views"
        )
        assert [text.split(",")[0] for text in messages] == expected


def test_parameter_count_matches_weights_used(ringing):
    (model,) = rs.evaluate(ringing(3, 4, 0), shots=1, episodes=1).models["matcher"]
    shipped = load_file(files("radarshot.methods.matcher") / "resonance.safetensors")
    assert model.parameter_count == sum(weight.size for weight in shipped.values())


def test_episodes_may_mix_polarizations(novel):
    def evaluate(echoes, support):
        return rs.evaluate(echoes, "template", shots=1, episodes=5, support=support)

    mixed = novel.replace(polarization=np.resize(["HH", "VV"], len(novel)))
    assert evaluate(mixed, None).rows() == evaluate(novel, None).rows()
    crossed = evaluate(mixed[::2], mixed[1::2])
    assert crossed.rows() == evaluate(novel[::2], novel[1::2]).rows()
    assert crossed.protocol.cautions == ["The queries are HH, but the support is VV."]
