"""Episodes and splits never put one group, duplicate or aspect sector in both the support and the queries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import radarshot as rs
from radarshot.dsp import add_noise
from radarshot.evaluation.grouping import separate_groups
from radarshot.training.episodes import EpisodeSampler


def make_grouped_echoes(layout, repeats=6, seed=0):
    """Random echoes. `layout` gives each target's groups, one letter each."""
    pairs = [(target, group) for target, groups in enumerate(layout) for group in groups] * repeats
    labels, groups = zip(*pairs, strict=True)
    return rs.Echoes(np.random.default_rng(seed).random((len(pairs), 32)), labels, groups=groups)


def draw_episodes(echoes, ways=3, shots=2, count=30, support=None, keep_apart="groups", **options):
    groups = separate_groups(echoes, support, keep_apart, ways).split
    return EpisodeSampler(echoes, ways, shots, 15, split=groups, **options).draw_episodes(count, 0)


@given(st.integers(0, 10**6), st.sampled_from([0, 5, 15]))
def test_episode_rows_are_distinct_and_respect_aspect_gap(novel, seed, gap):
    episode = EpisodeSampler(novel, 3, 4, 6, gap).draw(np.random.default_rng(seed))
    rows = np.hstack([episode.support, episode.queries])
    assert len(np.unique(rows)) == 30
    assert (novel.labels[rows] == np.unique(novel.labels)[episode.targets, None]).all()
    apart = novel.azimuth[episode.support][:, None] - novel.azimuth[episode.queries][..., None]
    assert np.abs(apart).min() >= gap - 1e-6


@pytest.mark.parametrize(
    ("gap", "support", "queries"),
    [
        (0, [[38, 46], [77, 37]], [[6, 74], [17, 73], [16, 8]]),
        (10, [[6, 70], [41, 69]], [[18, 22], [25, 29], [64, 60]]),
    ],
)
def test_seeded_episodes_match_version_0_1(gap, support, queries):
    echoes = rs.Echoes(np.random.default_rng(0).random((80, 8)), np.arange(80) % 4, azimuth=np.arange(80))
    groups = separate_groups(echoes, None, "groups", 2).split
    episode = EpisodeSampler(echoes, 2, 2, 2, gap, unknown=1, split=groups).draw_episodes(2, 7)[1]
    assert (episode.support.tolist(), episode.queries.tolist()) == (support, queries)


@settings(max_examples=40, deadline=None)
@given(st.lists(st.sets(st.sampled_from("abcdefgh"), min_size=2), min_size=3, max_size=6), st.integers(1, 6))
def test_support_and_query_groups_are_disjoint(layout, shots):
    echoes = make_grouped_echoes(map(sorted, layout))
    for episode in draw_episodes(echoes, 2, shots, 5, unknown=1):
        assert not set(echoes.groups[episode.support].flat) & set(echoes.groups[episode.queries[:2]].flat)
        assert (echoes.labels[episode.support] == episode.targets[:2, None]).all()
        assert (echoes.labels[episode.queries] == episode.targets[:, None]).all()
        assert len(np.unique(episode.queries)) == episode.queries.size


@pytest.mark.parametrize("layout", [["abcd"] * 3, ["abcd", "efgh", "ijkl"]], ids=["days", "specimens"])
def test_groups_are_split_in_half_at_random(layout):
    echoes = make_grouped_echoes(layout)
    episodes = draw_episodes(echoes, count=60)
    assert {episode.queries.shape for episode in episodes} == {(3, 12)}
    first_targets = (episode.queries[episode.targets == 0] for episode in episodes)
    assert len({frozenset(echoes.groups[rows].flat) for rows in first_targets}) == 6


def test_support_gets_more_groups_if_shots_require():
    assert {
        episode.queries.shape for episode in draw_episodes(make_grouped_echoes(["abcd"] * 3), shots=15)
    } == {(3, 6)}
    with pytest.raises(ValueError, match="18 echoes to enroll once a group is held out"):
        draw_episodes(make_grouped_echoes(["abcd"] * 3), shots=19)
    with pytest.raises(ValueError, match="no split of the groups.*`ways`"):
        draw_episodes(make_grouped_echoes(["ab", "bc", "ca"]))


def test_group_split_removes_recording_leakage():
    """Each target's echoes are alike within a day, and have nothing in common across days."""
    echoes = make_grouped_echoes(["abcd"] * 3)
    days = np.tile(echoes.values[:12], (6, 1))
    echoes = echoes.replace(values=days + 0.1 * echoes.values)
    apart, mixed = (
        rs.evaluate(echoes, "template", shots=10, episodes=20, keep_apart=keep_apart)
        for keep_apart in ("groups", "nothing")
    )
    assert apart.rows()[0]["accuracy"] < 0.6 < 0.9 < mixed.rows()[0]["accuracy"]
    assert "The 4 groups are kept apart" in repr(apart)


def test_single_group_class_is_excluded_or_reported():
    echoes = make_grouped_echoes(["ab", "ab", "ab", "a"])
    assert {int(target) for episode in draw_episodes(echoes) for target in episode.targets} == {0, 1, 2}
    assert "second group: 3" in separate_groups(echoes, None, "groups", 3).cautions[0]
    with pytest.raises(ValueError, match='Use 3 ways.*keep_apart="views"'):
        draw_episodes(echoes, 4)
    assert draw_episodes(echoes, 4, keep_apart="views")
    for layout in ("aaa", "abc"):
        protocol = rs.evaluate(make_grouped_echoes(layout), "template", shots=1, episodes=1).protocol
        assert protocol.kept_apart == "nothing" and "within one recording" in protocol.cautions[0]


@pytest.mark.parametrize("keep_apart", ["groups", "views", "nothing"])
def test_mixed_groups_are_reported(keep_apart):
    cautions = separate_groups(make_grouped_echoes(["ab"] * 3), None, keep_apart, 3).cautions
    assert any("groups are mixed" in caution for caution in cautions) == (keep_apart != "groups")


def test_duplicate_in_two_groups_is_used_once():
    echoes = make_grouped_echoes(["ab"] * 3, repeats=2)
    echoes.values[1] = echoes.values[0]
    assert not any(1 in episode.support or 1 in episode.queries for episode in draw_episodes(echoes, shots=1))


@pytest.mark.parametrize("shots", [1, 10, 40])
def test_unmarked_near_duplicates_are_not_divided(novel, shots):
    views = np.random.default_rng(0).permutation(np.arange(0, 160, 7).repeat(10))
    echoes = rs.Echoes(add_noise(novel.values[views], 35, np.random.default_rng(0)), novel.labels[views])
    for episode in draw_episodes(echoes, shots=shots):
        assert not np.isin(views[episode.support], views[episode.queries]).any()


def test_one_duplicate_changes_only_episodes_with_a_leak(novel):
    echoes = novel[[0, *range(len(novel))]]
    independent = EpisodeSampler(echoes, 3, 10, 15).draw_episodes(60, 0)
    has_leak = [
        np.isin([0, 1], first.support).any() and np.isin([0, 1], first.queries).any() for first in independent
    ]
    changed = [
        not np.array_equal(first.support, other.support)
        for first, other in zip(independent, draw_episodes(echoes, shots=10, count=60), strict=True)
    ]
    assert changed == has_leak and any(has_leak)


def test_single_view_class_is_enrolled_only_if_ways_require(novel):
    echoes = novel[[0] * 40 + list(range(40, 160))]
    assert all(0 not in episode.targets for episode in draw_episodes(echoes))
    assert "queries repeat their support" in separate_groups(echoes, None, "groups", 4).cautions[0]
    assert draw_episodes(echoes, 4)


def test_support_is_drawn_from_separate_set(novel):
    support, queries = novel[:120:2], novel[1::2]
    for episode in draw_episodes(queries, support=support, unknown=1, aspect_gap=2):
        assert episode.targets[-1] == 3  # This class is absent from the support.
        assert (support.labels[episode.support][:, 0] == queries.labels[episode.queries][:3, 0]).all()
        apart = support.azimuth[episode.support][:, None] - queries.azimuth[episode.queries[:3]][..., None]
        assert np.abs(apart).min() >= 2 - 1e-6
    misnamed = support.replace(labels=np.roll(support.labels, 20))
    right, wrong = (rs.evaluate(queries, "template", 3, 9, 5, support=first) for first in (support, misnamed))
    assert wrong.rows()[0]["accuracy"] < 0.3 < 0.7 < right.rows()[0]["accuracy"]


def test_overlap_of_support_and_query_sets_does_not_leak(novel):
    for episode in draw_episodes(novel[::2], support=novel, shots=10):
        assert not np.isin(episode.support, 2 * episode.queries).any()
    queries, support = make_grouped_echoes(["bcd"] * 3), make_grouped_echoes(["abc"] * 3, seed=1)
    for episode in draw_episodes(queries, support=support):
        assert not set(support.groups[episode.support].flat) & set(queries.groups[episode.queries].flat)


def test_labels_match_as_numbers_or_text():
    queries, support = make_grouped_echoes(["a"] * 3), make_grouped_echoes(["b"] * 3, seed=1)
    as_text = support.replace(labels=support.labels.astype(str))
    same, other = (rs.evaluate(queries, "template", 3, 2, 3, support=first) for first in (support, as_text))
    assert same.rows() == other.rows()


@pytest.mark.parametrize("azimuth", [np.arange(360), np.arange(60), np.arange(-30, 30) % 360])
@pytest.mark.parametrize("seed", range(4))
def test_a_blocked_sector_spans_every_elevation(azimuth, seed):
    azimuth, elevation = np.r_[azimuth, azimuth + 0.3], np.repeat([15, 17], len(azimuth))
    values = np.random.default_rng(0).random((len(azimuth), 8))
    echoes = rs.Echoes(values, np.zeros(len(values)), azimuth=azimuth, elevation=elevation)
    trained, tested = rs.evaluation.split(echoes, "aspect-blocked", seed)
    assert np.abs((trained.azimuth[:, None] - tested.azimuth + 180) % 360 - 180).min() >= 2 - 1e-9
    assert len(tested) == pytest.approx(len(echoes) / 5, abs=2)
    assert len(trained) >= len(echoes) - len(tested) - 8


def make_aspect_grid(azimuths, elevations):
    azimuth, elevation = map(np.ravel, np.meshgrid(azimuths, elevations))
    values = np.random.default_rng(0).random((len(azimuth), 32))
    return rs.Echoes(values, np.zeros(len(values)), azimuth=azimuth, elevation=elevation)


@pytest.mark.parametrize(
    ("azimuths", "elevations"),
    [
        (np.arange(20), [15, 17, 30, 45]),
        (np.arange(0, 10, 0.25), [15, 15.5, 30, 30.5]),
        (np.r_[:60, np.nan], [15, 17]),
        (np.arange(5), np.arange(15, 45, 2.2)),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_no_tested_view_is_trained_on_at_a_nearby_elevation(azimuths, elevations, seed):
    echoes = make_aspect_grid(azimuths, elevations)
    trained, tested = rs.evaluation.split(echoes, "aspect-blocked", seed)
    same_azimuth = trained.azimuth[:, None] == tested.azimuth
    assert not (same_azimuth & (np.abs(trained.elevation[:, None] - tested.elevation) < 3)).any()
    assert np.isfinite(trained.azimuth).all()
    assert len(tested) < 0.3 * len(echoes)


def test_nearby_elevations_without_azimuths_cannot_be_blocked():
    with pytest.raises(ValueError, match="Give each echo's azimuth"):
        rs.evaluation.split(
            make_aspect_grid(np.arange(20), [15, 17.2]).replace(azimuth=None), "aspect-blocked"
        )
