"""Each protocol of `evaluate`, against the same computation through `Recognizer` or scikit-learn."""

import json

import numpy as np
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, f1_score
from sklearn.preprocessing import StandardScaler, scale
from typer.testing import CliRunner

import radarshot as rs
from radarshot.cli import app
from radarshot.evaluation.tasks import TaskSampler


@pytest.fixture
def task_sets(monkeypatch):
    """The tasks that the last call of `evaluate` sampled."""
    recorded, sample = [], TaskSampler.sample

    def record(*arguments):
        recorded[:] = sample(*arguments)
        return recorded

    monkeypatch.setattr(TaskSampler, "sample", record)
    return recorded


@pytest.fixture(scope="module")
def sites():
    """Four targets at three sites, each of which adds its own clutter profile."""
    echoes = rs.simulate.point_targets(4, 60, seed=5)
    groups = np.resize([0, 1, 2], len(echoes))
    clutter = np.random.default_rng(0).random((3, echoes.shape[1])) ** 8 * echoes.values.max() / 4
    return rs.Echoes(echoes.values + clutter[groups], echoes.labels, groups=groups, gain="keep")


@pytest.fixture(scope="module")
def unbalanced(novel):
    """A support set and queries, each with unequal class sizes."""
    rows = np.random.default_rng(0).permutation(len(novel))
    return novel[np.sort(rows[:25])], novel[np.sort(rows[25:])]


def select(echoes, rows_by_class):
    return echoes[np.concatenate(rows_by_class)]


@pytest.mark.parametrize("model", ["matcher", LogisticRegression()])
def test_full_split_matches_recognizer(unbalanced, model):
    support, queries = unbalanced
    evaluation = rs.evaluate(queries, {"model": model}, shots="all", support=support)
    predicted, baseline = (rs.Recognizer(one).fit(support).predict(queries) for one in (model, "template"))
    correct, row = 1.0 * (predicted == queries.labels), evaluation.rows()[0]
    assert (row["ways"], row["shots"], row["accuracy"]) == (4, "all", pytest.approx(correct.mean()))
    assert row["interval"] == pytest.approx(1.96 * stats.sem(correct))
    assert row["gain_interval"] == pytest.approx(1.96 * stats.sem(correct - (baseline == queries.labels)))
    assert row["macro_f1"] == pytest.approx(f1_score(queries.labels, predicted, average="macro"))
    expected = confusion_matrix(queries.labels, predicted)
    np.testing.assert_array_equal(evaluation.confusion("model", "all"), expected)


def test_full_split_enrolls_and_queries_unmatched_targets(unbalanced):
    support, queries = unbalanced
    support, queries = support[support.labels != "target-1"], queries[queries.labels != "target-2"]
    (row,) = rs.evaluate(queries, "template", shots="all", support=support).rows()
    answers, is_known = rs.Recognizer("template").fit(support).identify(queries), queries.labels != "target-1"
    nearest, rejected = np.array([a.nearest for a in answers]), np.array([a.label is None for a in answers])
    assert (row["ways"], row["accuracy"]) == (
        3,
        pytest.approx(np.mean((nearest == queries.labels)[is_known])),
    )
    assert row["known_rejected"] == pytest.approx(rejected[is_known].mean())
    assert row["unknown_rejected"] == pytest.approx(rejected[~is_known].mean())


def test_full_split_reports_leakage(sites):
    cautions = rs.evaluate(sites, "template", shots="all", support=sites[::20]).protocol.cautions
    assert [text[:20] for text in cautions] == ["The groups are mixed", "12 echoes are duplic"]


def test_tracks_match_recognizer(novel, task_sets):
    evaluation = rs.evaluate(novel, "template", 2, 3, 2, queries=4, unknown=1, track_length=5)
    assert "4 tracks of 5 echoes per target" in str(evaluation.protocol)
    for task, predictions in zip(task_sets[0], evaluation.results[0].runs[0], strict=True):
        recognizer = rs.Recognizer("template").fit(select(novel, task.support))
        queries = select(novel, task.queries)
        answers = recognizer.identify(queries, np.arange(12).repeat(5))
        names = np.array(evaluation.protocol.targets)[task.targets]
        assert names[predictions.truth].repeat(5).tolist() == queries.labels.tolist()
        assert names[predictions.predicted].tolist() == [answer.nearest for answer in answers]
        assert predictions.rejected.tolist() == [answer.label is None for answer in answers]
        np.testing.assert_allclose(predictions.confidence, [a.probability for a in answers], atol=1e-4)


@pytest.mark.parametrize("calibrate", [False, True])
def test_classifier_tracks_sum_log_probabilities(unbalanced, calibrate):
    support, queries = (echoes.replace(gain="keep") for echoes in unbalanced)
    options = {"shots": "all", "support": support, "track_length": 3, "calibrate": calibrate}
    predictions = rs.evaluate(queries, LogisticRegression(), **options).results[0].runs[0][0]
    classifier, sums = LogisticRegression().fit(support.values.astype(float), support.labels), []
    for name in classifier.classes_:
        log_probabilities = classifier.predict_log_proba(queries.values[queries.labels == name])
        sums += [log_probabilities[end - 3 : end].sum(0) for end in range(3, len(log_probabilities) + 1, 3)]
    np.testing.assert_array_equal(predictions.predicted, np.argmax(sums, 1))
    if not calibrate:
        np.testing.assert_allclose(predictions.confidence, special.softmax(sums, 1).max(1), atol=1e-4)


@pytest.mark.parametrize("model", ["matcher", LogisticRegression()])
def test_incremental_sessions_match_adding_to_recognizer(base, task_sets, model):
    rows = rs.evaluate(base, model, (2, 4, 5), 2, 2, baseline=None, incremental=True).rows()
    expected = []
    for task in task_sets[-1]:
        recognizer, initial = rs.Recognizer(model), select(base, task.queries[:2])
        for start, end in ((0, 2), (2, 4), (4, 5)):
            (recognizer.add if start else recognizer.fit)(select(base, task.support[start:end]))
            expected.append([recognizer.score(select(base, task.queries[:end])), recognizer.score(initial)])
    actual = [[row["accuracy"], row["initial_accuracy"]] for row in rows]
    np.testing.assert_allclose(actual, np.reshape(expected, (2, 3, 2)).mean(0))


def test_incremental_sessions_keep_their_unknown_targets(base, task_sets):
    rs.evaluate(base, "template", (2, 4), 1, 3, unknown=2, incremental=True)
    for first, last in zip(*task_sets, strict=True):
        np.testing.assert_array_equal(first.targets, last.targets[[0, 1, 4, 5]])
        np.testing.assert_array_equal(first.queries, np.array(last.queries)[[0, 1, 4, 5]])


def test_adaptation_matches_recognizer(sites, task_sets):
    evaluation = rs.evaluate(sites, "template", 3, 5, 3, queries=8, adapt=12)
    expected = []
    for task in task_sets[0]:
        recognizer = rs.Recognizer("template").fit(select(sites, task.support))
        queries, pool = select(sites, task.queries), select(sites, task.pool).replace(labels=None)
        expected.append([recognizer.score(queries), recognizer.adapt(pool).score(queries)])
    actual = [evaluation.result(name, 5).accuracy for name in ("template", "template + adapt")]
    np.testing.assert_allclose(np.transpose(actual), expected)
    assert actual[1].mean() > actual[0].mean()


@pytest.mark.parametrize("calibrate", [False, True])
def test_adapted_classifier_is_standardized_per_domain(sites, task_sets, calibrate):
    evaluation = rs.evaluate(
        sites, LogisticRegression(), 3, 5, 1, baseline=None, adapt=9, calibrate=calibrate
    )
    ((task,),), predictions = task_sets, evaluation.result("LogisticRegression + adapt", 5).runs[0][0]
    support, pool, queries = (
        select(sites, rows).values.astype(float) for rows in (task.support, task.pool, task.queries)
    )
    classifier = LogisticRegression().fit(scale(support), np.arange(3).repeat(5))
    expected = classifier.predict_proba(StandardScaler().fit(pool).transform(queries))
    np.testing.assert_array_equal(predictions.predicted, expected.argmax(1))
    if not calibrate:
        np.testing.assert_allclose(predictions.confidence, expected.max(1), atol=1e-4)


def test_adaptation_pool_shares_group_but_no_view_with_queries(sites, task_sets):
    echoes = rs.Echoes.concatenate([sites, sites])
    echoes = echoes[(echoes.groups != 0) | (echoes.labels != "target-1")]
    views, pairs = np.unique(echoes.values, axis=0, return_inverse=True)[1], set()
    evaluation = rs.evaluate(
        echoes, "template:class_means=true", 2, 2, 30, baseline=None, unknown=1, adapt=20
    )
    for task in task_sets[0]:
        (source,), (destination,) = (
            np.unique(select(echoes, rows).groups) for rows in (task.support, task.queries + task.pool)
        )
        pairs.add((source, destination))
        assert not np.isin(views[np.concatenate(task.pool)], views[np.concatenate(task.queries)]).any()
        for target, queries, pool in zip(task.targets, task.queries, task.pool, strict=True):
            assert set(select(echoes, [queries, pool]).labels) == {evaluation.protocol.targets[target]}
            assert len(queries) == 15 and 0 < len(pool) <= 20
    assert pairs == {(a, b) for a in range(3) for b in range(3) if a != b}
    assert evaluation.protocol.cautions == [
        "template:class_means=true cannot adapt, so it has no adapted row."
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shots": "all", "support": None}, "Give it as `support`"),
        ({"shots": "all", "ways": 2}, "omit `ways`"),
        ({"shots": "all", "unlabeled": 5}, "omit `unlabeled`"),
        ({"shots": "all", "ways": (2, 5), "incremental": True}, "4 targets, too few for 5 ways"),
        (
            {"shots": "all", "support": rs.Echoes(np.eye(8), list("aaaabbbb"))},
            "none of the support's targets",
        ),
        ({"shots": "some"}, "`shots` must be an integer"),
        ({"incremental": True}, "increasing number of targets"),
        ({"incremental": True, "ways": (3, 2)}, "not 3, 2"),
        ({"track_length": 0}, "`track_length` must be an integer"),
        ({"track_length": 21}, "has 20 queries in an episode"),
        ({"adapt": -1}, "`adapt` must be an integer"),
    ],
)
def test_invalid_protocols_raise(sites, options, message):
    options = {"shots": 1, "episodes": 1, "support": sites[sites.groups == 0]} | options
    with pytest.raises(ValueError, match=message):
        rs.evaluate(sites[sites.groups == 1], "template", **options)


def test_episode_with_too_small_pool_is_scored_unadapted(sites):
    evaluation = rs.evaluate(sites, "template", shots=5, episodes=3, adapt=1)
    np.testing.assert_array_equal(*(result.accuracy for result in evaluation.results))
    assert "unadapted in 3 of 3 episodes. Adapting takes at least" in evaluation.protocol.cautions[0]


def test_adaptation_rejects_groups_that_share_no_targets(sites):
    specimens = sites.replace(groups=np.char.add(sites.labels, sites.groups.astype(str)))
    with pytest.raises(ValueError, match="no two groups share 3 targets"):
        rs.evaluate(specimens, "template", shots=1, adapt=10)


def test_command_combines_all_protocols(sites, tmp_path):
    rs.save(sites, path := tmp_path / "sites.h5")
    flags = "--model template --support-where group=0 --shots all --ways 3,4 --incremental --track-length 2"
    arguments = ["evaluate", str(path), *flags.split(), "--adapt", "10", "--report", str(tmp_path / "r.html")]
    assert "initial targets" in " ".join(CliRunner().invoke(app, arguments).stdout.split())
    options = {"support": sites[sites.groups == 0], "incremental": True, "track_length": 2, "adapt": 10}
    expected = rs.evaluate(sites[sites.groups != 0], "template", (3, 4), "all", **options)
    saved = json.loads((tmp_path / "r-files" / "results.json").read_text())
    assert saved["tables"]["accuracy"] == expected.rows()
    assert (saved["protocol"]["queries"], saved["protocol"]["pool_sizes"]) == ([15, 15], [10, 10])
