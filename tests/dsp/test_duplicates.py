"""Clustering of near-duplicate echoes."""

import numpy as np
import pytest

import radarshot as rs
from radarshot.dsp.duplicates import cluster_near_duplicates


@pytest.mark.parametrize("domain", ["range", "frequency", "time", "fmcw"])
@pytest.mark.parametrize(("step", "count", "snr_db"), [(8, 5, 20), (8, 2, 20), (40, 10, 20), (8, 3, 200)])
def test_bursts_are_clustered_in_every_domain(novel, captures, domain, step, count, snr_db):
    echoes, expected = captures(novel[::step], count, snr_db, domain)
    np.testing.assert_array_equal(cluster_near_duplicates(echoes), expected)
    np.testing.assert_array_equal(cluster_near_duplicates(echoes.replace(labels=None)), expected)


@pytest.mark.parametrize("step", [1, 8, 20])
def test_distinct_aspects_are_not_clustered(novel, step):
    np.testing.assert_array_equal(cluster_near_duplicates(novel[::step]), np.arange(len(novel[::step])))


def test_slowly_rotating_target_is_not_clustered():
    cells, positions = np.arange(128), np.linspace(30, 90, 1500)[:, None]
    assert cluster_near_duplicates(rs.Echoes(np.exp(-((cells - positions) ** 2) / 20) + 0.01)).max() == 1499


def test_mislabeled_echo_does_not_merge_the_rest_of_its_class():
    positions = np.append(np.linspace(40, 42, 16), 100)[:, None]
    values = np.exp(-((np.arange(128) - positions) ** 2) / 20) + 0.01
    assert cluster_near_duplicates(rs.Echoes(values, ["a"] * 8 + ["b"] * 8 + ["a"])).max() == 16


def test_scaled_copy_shares_a_cluster_only_within_its_class(novel):
    echoes = rs.Echoes(novel.values[[0, 20, 0, 39, 0]] * [[1], [1], [7], [1], [1]], list("aaaab"))
    assert cluster_near_duplicates(echoes).tolist() == [0, 1, 0, 2, 3]


def test_bursts_are_clustered_across_blocks_in_shuffled_order(novel, captures):
    echoes, expected = captures(novel[::2], 40, 30)
    order = np.random.default_rng(0).permutation(len(expected))
    clusters = cluster_near_duplicates(echoes[order].replace(labels=None))
    assert clusters.max() + 1 == pytest.approx(80, abs=4)
    assert len(set(zip(clusters, expected[order], strict=True))) == pytest.approx(80, abs=4)
