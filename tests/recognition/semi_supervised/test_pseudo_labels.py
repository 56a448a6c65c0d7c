"""Semi-supervised learning from a pool of unlabeled echoes."""

import json
import sys

import numpy as np
import pytest

import radarshot as rs
from radarshot.cli import main
from radarshot.dsp.noise import add_noise
from radarshot.evaluation.grouping import separate_groups
from radarshot.evaluation.semi_supervised import PoolSampler
from radarshot.methods import resolve
from radarshot.recognition.semi_supervised.pseudo_labels import STRANGE
from radarshot.report.evaluation import build_evaluation_report
from radarshot.simulate.scenes import point_targets
from radarshot.testing import example_echoes
from radarshot.training.episodes import EpisodeSampler

VIEW_COUNT = 90


@pytest.fixture(scope="module")
def model():
    return resolve("matcher").for_episodes()


@pytest.fixture(scope="module")
def profiles():
    return point_targets(4, VIEW_COUNT).replace(azimuth=None)


def select_views(profiles, indices, class_count=3):
    """Select the same views of each of the first classes."""
    return profiles[(VIEW_COUNT * np.arange(class_count)[:, None] + np.arange(VIEW_COUNT)[indices]).ravel()]


@pytest.fixture(scope="module")
def pool_split(profiles):
    """Labels from one end of the aspects only, a pool, and queries."""
    return (
        select_views(profiles, [4, 16]),
        select_views(profiles, np.arange(VIEW_COUNT) % 4 > 0),
        select_views(profiles, slice(20, None, 4)),
    )


@pytest.fixture(scope="module")
def semi_supervised(model, pool_split):
    support, pool, _ = pool_split
    return rs.Recognizer(model).fit(support.values, support.labels, unlabeled=pool.values)


def test_labels_propagate_to_aspects_without_examples(model, pool_split, semi_supervised):
    support, pool, queries = pool_split
    supervised_error = 1 - rs.Recognizer(model).fit(support).score(queries)
    assert supervised_error > 0.05
    assert 1 - semi_supervised.score(queries) <= supervised_error / 2
    assert np.mean(semi_supervised.guesses_.labels == pool.labels[semi_supervised.guesses_.rows]) > 0.95


def test_pool_labels_are_ignored(model, pool_split, semi_supervised):
    support, pool, _ = pool_split
    mislabeled = rs.Recognizer(model).fit(support, unlabeled=pool.replace(labels=pool.labels[::-1]))
    assert mislabeled.guesses_.labels.tolist() == semi_supervised.guesses_.labels.tolist()


def test_pseudo_labels_are_excluded_from_the_accuracy_estimate(model, pool_split, semi_supervised):
    supervised = rs.Recognizer(model).fit(pool_split[0])
    assert np.array_equal(semi_supervised.expectation_.confusion, supervised.expectation_.confusion)
    assert semi_supervised.gallery_.shots.tolist() == [2, 2, 2]
    assert not semi_supervised.threshold_.calibrated


def test_save_and_load_preserve_pseudo_labels(pool_split, semi_supervised, tmp_path):
    queries = pool_split[2]
    semi_supervised.save(tmp_path / "targets")
    loaded = rs.Recognizer.load(tmp_path / "targets")
    assert loaded.identify(queries) == semi_supervised.identify(queries)
    assert str(loaded.guesses_) == str(semi_supervised.guesses_)
    assert loaded.expectation_.accuracy == semi_supervised.expectation_.accuracy
    assert np.allclose(loaded.predict_proba(queries[3]), loaded.predict_proba(queries)[3], atol=1e-4)


def test_outlier_cluster_is_reported_and_can_be_enrolled(model, profiles, tmp_path):
    support, unknown_class = select_views(profiles, slice(4, None, 10)), profiles[3 * VIEW_COUNT :]
    recognizer = rs.Recognizer(model).fit(support, unlabeled=profiles)
    assert np.mean(recognizer.guesses_.rows >= 3 * VIEW_COUNT) < 0.05
    cluster = recognizer.guesses_.new_targets[0]
    assert cluster.echoes > 20 and cluster.rows.min() >= 3 * VIEW_COUNT
    assert f"echoes like {cluster.source}" in str(recognizer.guesses_)

    recognizer.save(tmp_path / "targets")
    recognizer = rs.Recognizer.load(tmp_path / "targets").add(unknown_class[10::25])
    assert np.sum(recognizer.guesses_.labels == "target-4") > VIEW_COUNT / 2
    assert "target-1" not in recognizer.remove("target-1").guesses_.labels


def test_pseudo_labeled_echo_can_be_removed_by_source(pool_split):
    support, pool, _ = pool_split
    recognizer = rs.Recognizer("template").fit(support, unlabeled=pool.values)
    assert 3 in recognizer.guesses_.rows
    assert 3 not in recognizer.remove("unlabelled row 3").guesses_.rows


def test_sparse_views_get_no_pseudo_labels():
    rng = np.random.default_rng(0)
    # Aspect changes these profiles far more than the target does.
    aspects = rng.gamma(2, size=(40, 1, 64))
    values = (aspects * rng.uniform(0.8, 1.2, (40, 3, 64))).reshape(120, 64)
    labels = np.tile([0, 1, 2], 40)
    supervised = rs.Recognizer("template").fit(values[:6], labels[:6])
    with_pool = rs.Recognizer("template").fit(values[:6], labels[:6], unlabeled=values[6:])
    assert "label propagation is unreliable" in str(with_pool.guesses_)
    assert with_pool.identify(values) == supervised.identify(values)


def test_noise_is_excluded_and_bursts_are_merged(model, pool_split):
    support, pool, queries = pool_split
    rng = np.random.default_rng(0)
    bursts = pool.values.repeat(4, 0)
    bursts = np.abs(bursts + 0.002 * bursts.max() * rng.normal(size=bursts.shape))
    noise = rng.rayleigh(size=(60, 128))
    recognizer = rs.Recognizer(model).fit(support, unlabeled=np.concatenate([bursts, noise]))
    assert recognizer.guesses_.rows.max() < len(bursts)
    assert len(recognizer.guesses_.rows) <= len(pool)
    assert recognizer.score(queries) >= rs.Recognizer(model).fit(support).score(queries)
    assert all(result.label is None for result in recognizer.identify(rng.rayleigh(size=(10, 128))))


@pytest.mark.parametrize(("snr", "has_outliers"), [(2, False), (-1, True)])
def test_noisy_bursts_of_known_classes_form_no_cluster(model, profiles, snr, has_outliers):
    rng, support = np.random.default_rng(0), select_views(profiles, slice(4, None, 12))
    bursts = add_noise(select_views(profiles, slice(0, None, 11)).values.repeat(10, 0), snr, rng)
    # With noisy echoes alone, the pool would be of another domain and the recognizer would adapt to it.
    pool = np.concatenate([bursts, select_views(profiles, slice(5, None, 12)).values])
    guesses = rs.Recognizer(model).fit(support, unlabeled=pool).guesses_
    assert (STRANGE in guesses.verdicts) == has_outliers and not guesses.new_targets


def test_low_noise_burst_of_an_unknown_class_forms_a_cluster(model, profiles):
    repeats = add_noise(profiles.values[[-45] * 30], 30, np.random.default_rng(0))
    guesses = rs.Recognizer(model).fit(select_views(profiles, slice(4, None, 10)), unlabeled=repeats).guesses_
    assert guesses.new_targets[0].echoes > 20


def test_noisy_bursts_of_an_unknown_class_form_a_cluster_if_examples_are_as_noisy(model, reference_data):
    vehicles, rng = rs.load(reference_data / "vehicles/base_60.npz"), np.random.default_rng(0)
    *known, unknown_class = (
        np.flatnonzero(vehicles.labels == name) for name in np.unique(vehicles.labels)[:4]
    )
    support = vehicles[np.concatenate([rows[:: len(rows) // 8] for rows in known])].replace(azimuth=None)
    support = support.replace(values=add_noise(support.values, 15, rng))
    bursts = add_noise(vehicles.values[unknown_class[:: len(unknown_class) // 10].repeat(10)], 15, rng)
    assert rs.Recognizer(model).fit(support, unlabeled=bursts).guesses_.new_targets


def test_tracks_propagate_labels_across_aspect_gaps(model, profiles):
    support, pool = select_views(profiles, [2, 6]), select_views(profiles, np.r_[0:12:2, 1:12:2, 70:90])
    guesses = rs.Recognizer(model).fit(support, unlabeled=pool, tracks=pool.labels).guesses_
    assert np.isin(np.flatnonzero(np.arange(len(pool)) % 32 >= 12), guesses.rows).mean() > 0.9
    assert np.array_equal(guesses.labels, pool.labels[guesses.rows])


@pytest.mark.parametrize(
    "kind",
    [{"domain": "fmcw", "channels": 2, "iq": True}, {"domain": "time"}, {"domain": "frequency"}],
    ids=lambda kind: kind["domain"],
)
def test_pool_may_be_an_array_in_every_domain(kind):
    echoes = example_echoes(3, 20, **kind)
    guesses = rs.Recognizer().fit(echoes[::7], unlabeled=echoes.values).guesses_
    assert len(guesses.rows) > 25
    assert np.array_equal(guesses.labels, echoes.labels[guesses.rows])


@pytest.mark.parametrize("labels", [[0], [0, 1], [0, 100], [0, 100, 200]])
@pytest.mark.parametrize("pool", [[], [0], [5], [5, 5, 5], [5, 105, 0, 300]])
def test_smallest_pools_and_support_sets(profiles, labels, pool):
    recognizer = rs.Recognizer("template").fit(profiles[labels], unlabeled=profiles.values[pool])
    assert recognizer.score(profiles[labels]) == 1
    assert "nan" not in str(recognizer.guesses_)


def test_invalid_arguments_raise(pool_split, monkeypatch):
    support, pool, _ = pool_split
    fit = rs.Recognizer("template").fit
    with pytest.raises(ValueError, match="of that length"):
        fit(support.values, support.labels, unlabeled=pool.values[:, :50])
    with pytest.raises(ValueError, match="track of each"):
        fit(support, unlabeled=pool, tracks=[1, 2])
    with pytest.raises(ValueError, match="needs `unlabeled`"):
        fit(support, tracks=[1, 2])
    with pytest.raises(ValueError, match="a number of echoes"):
        rs.suggest(pool, 2.5)
    with pytest.raises(ValueError, match="rows in the pool"):
        rs.suggest(pool, 2, [len(pool)])
    with pytest.raises(ValueError, match="limit of 1,000,000"):
        fit(support, unlabeled=np.broadcast_to(pool.values[0], (1_000_001, 128)))


def test_pool_of_labeled_copies_is_reported(pool_split):
    guesses = rs.Recognizer("template").fit(pool_split[0], unlabeled=pool_split[0]).guesses_
    assert str(guesses) == "Pseudo-labeled: none; the unlabeled echoes are all copies of labeled ones"


@pytest.mark.parametrize("grouped", [False, True])
def test_episode_pool_shares_no_view_or_group_with_queries(profiles, grouped):
    rng, view = np.random.default_rng(0), np.arange(0, len(profiles), 3).repeat(3)
    echoes = profiles[view].replace(groups=view % VIEW_COUNT // 15 if grouped else None)
    echoes = echoes.replace(values=echoes.values * rng.uniform(0.999, 1.001, echoes.shape))
    split = separate_groups(echoes, None, "groups" if grouped else "nothing", 3).split
    for episode in EpisodeSampler(echoes, 3, 2, 5, split=split).draw_episodes(5, 0):
        drawn = PoolSampler.from_echoes(echoes, None, split, 0, 20).draw(episode, rng)
        pool, units = np.concatenate(drawn), echoes.groups if grouped else view
        assert list(map(len, drawn)) == [20, 20, 20]
        assert not np.isin(units[pool], units[episode.queries]).any()
        assert not np.isin(pool, episode.support).any()


def test_evaluation_with_a_pool_adds_rows_and_a_plot(profiles):
    options = {"ways": 2, "shots": 2, "episodes": 3, "unknown": 1, "baseline": None}
    plain, pooled = (rs.evaluate(profiles, "template", unlabeled=size, **options) for size in (0, 40))
    assert list(pooled.models) == ["template", "template + pool", "template + pool, suggested"]
    assert pooled.rows()[0] == plain.rows()[0]
    section = next(one for one in build_evaluation_report(pooled, "").sections if one.name == "unlabelled")
    assert [record["accuracy"] for record in section.records] == [row["accuracy"] for row in pooled.rows()]


def test_commands_suggest_and_enroll_with_a_pool(pool_split, tmp_path, monkeypatch, capsys):
    def run(line):
        monkeypatch.setattr(sys, "argv", ["radarshot", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    support, pool, _ = pool_split
    monkeypatch.chdir(tmp_path)
    rs.save(support, "few.h5")
    np.save("pool.npy", pool.values)
    expected = rs.suggest(pool.values, 3, model="template")
    assert run("suggest pool.npy -n 3 --model template")[1].splitlines() == [
        f"pool.npy row {row}" for row in expected
    ]

    status, _, messages = run("enroll few.h5 --unlabeled pool.npy --tracks 67 --model template -o targets")
    assert status == 0 and f"{len(pool)} of {len(pool)} unlabeled" in messages and "target-1 (2)" in messages
    assert len(json.loads(run("suggest pool.npy --labeled targets --json")[1])) == 10
    assert "unlabeled echoes" in run("enroll --from targets --remove target-3 -o fewer")[2]
    assert "an input" in run("enroll few.h5 --unlabeled pool.npy -o pool.npy --overwrite")[0]
