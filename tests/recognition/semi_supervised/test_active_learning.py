"""The selection of echoes to label."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import radarshot as rs
from radarshot.dsp.calibration import calibrate
from radarshot.methods import resolve
from radarshot.recognition.semi_supervised.active_learning import select_most_informative
from radarshot.recognition.semi_supervised.graph import Graph
from radarshot.simulate.scenes import point_targets

VIEW_COUNT = 90


@pytest.fixture(scope="module")
def model():
    return resolve("matcher").for_episodes()


@pytest.fixture(scope="module")
def profiles():
    return point_targets(4, VIEW_COUNT).replace(azimuth=None)


def test_selection_starts_at_the_middle_of_a_chain_and_avoids_labels():
    steps = np.arange(41.0)[:, None]
    graph = Graph.from_distances(cdist(steps, steps), np.arange(41))
    assert abs(select_most_informative(graph, 0, 1)[0] - 20) <= 2
    assert select_most_informative(graph, 1, 1)[0] > 22


def test_suggest_covers_rare_classes_first(model, profiles):
    pool = profiles[
        np.r_[0:VIEW_COUNT, VIEW_COUNT : 2 * VIEW_COUNT : 2, 2 * VIEW_COUNT : 2 * VIEW_COUNT + 10]
    ]
    rows = rs.suggest(pool.values, 5, model=model)
    assert len(set(rows)) == 5 and len(set(pool.labels[rows])) == 3


def test_suggest_skips_noise(profiles):
    pool = np.concatenate([profiles.values[::4], np.random.default_rng(0).rayleigh(size=(90, 128))])
    assert rs.suggest(pool, 8, model="template").max() < 90


def test_suggest_skips_noise_with_many_labeled_echoes(profiles):
    pool = np.concatenate([profiles.values[::12], np.random.default_rng(0).rayleigh(size=(90, 128))])
    assert rs.suggest(pool, 8, profiles[2::4], model="template").max() < 30


def test_suggest_skips_the_enrolled_background(profiles):
    rng = np.random.default_rng(0)
    scene = 3 * profiles[-1].values / profiles[-1].values.max()
    signals = np.concatenate([profiles.values[:270:3] / profiles.values.max(), np.zeros((90, 128))])
    raw = rs.Echoes(scene + signals + 0.003 * rng.normal(size=(180, 256)).view(complex))
    labeled = calibrate(raw[:90:15], background=rs.Echoes(scene.astype(complex)))
    assert rs.suggest(raw, 8, labeled, model="template").max() < 90


@pytest.mark.parametrize("domain", ["frequency", "fmcw", "time"])
def test_suggest_skips_constant_input(profiles, captures, domain):
    pool = captures(profiles[::12], 1, 30, domain)[0]
    pool.values[:3] = np.array([[0.7], [7.0], [2047.0]])
    assert rs.suggest(pool, 27, model="template").min() == 3


def test_suggest_resamples_uneven_sweeps(ringing):
    labeled = ringing(3, 8, 0)[:8]
    even, uneven = ringing(3, 8, 0), ringing(3, 8, 0, np.geomspace(4e7, 2.56e9, 600))
    assert rs.suggest(uneven[8:], 2, labeled).tolist() == rs.suggest(even[8:], 2, labeled).tolist()


def test_suggest_prefers_unlabeled_classes(model, profiles):
    labeled = np.arange(4, 3 * VIEW_COUNT, 15)
    by_rows = rs.suggest(profiles, 4, labeled, model=model)
    assert profiles.labels[by_rows[0]] == "target-4" and not np.isin(by_rows, labeled).any()
    assert rs.suggest(profiles, 4, labeled=profiles[labeled], model=model).tolist() == by_rows.tolist()
    assert sorted(rs.suggest(profiles[[0, 0, 50, 100, 200]], 10, [4])) == [0, 2, 3]
