"""The matcher through `Recognizer`: which properties of an echo it uses, and which it is invariant to."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import radarshot as rs
from radarshot.methods import resolve
from radarshot.simulate.scenes import point_targets
from radarshot.simulate.sensors import sensor_scene

LABELS = np.arange(4).repeat(30)


def compute_accuracy(echoes, shots=3):
    is_support = np.arange(len(echoes)) % 30 < shots
    return rs.Recognizer().fit(echoes[is_support]).score(echoes[~is_support])


def simulate_tones(rng, amplitude=1.0, phases=(0, 0), start_phase=None):
    """Simulate FMCW frames of one reflector, with a random phase per frame unless `start_phase` is given."""
    start_phase = rng.uniform(0, 2 * np.pi, len(LABELS)) if start_phase is None else start_phase
    angle = 0.7 * np.arange(64) + (start_phase[:, None] + np.asarray(phases))[..., None]
    return np.reshape(amplitude, (-1, 1, 1)) * np.cos(angle) + 0.03 * rng.normal(size=angle.shape)


def test_level_separates_classes_only_if_gain_is_kept():
    rng = np.random.default_rng(0)
    values = 1.3 ** LABELS[:, None] * (1 + np.hanning(40)) * rng.normal(1, 0.02, (len(LABELS), 40))
    assert compute_accuracy(rs.Echoes(values, LABELS, gain="keep")) > 0.95
    assert compute_accuracy(rs.Echoes(values, LABELS)) < 0.45


@pytest.mark.parametrize("cell_count", [1, 3, 40])
def test_channel_ratio_separates_classes_at_any_gain(cell_count):
    rng = np.random.default_rng(0)
    ratios = np.stack([np.ones(len(LABELS)), 1.3**LABELS], 1)[..., None]
    values = ratios * rng.normal(1, 0.02, (len(LABELS), 2, cell_count))
    gains = 10 ** rng.uniform(-3, 3, (len(LABELS), 1, 1))
    assert compute_accuracy(rs.Echoes(values * gains, LABELS)) > 0.95


def test_interchannel_phase_and_absolute_phase_each_separate_classes():
    rng = np.random.default_rng(0)
    interchannel = simulate_tones(rng, phases=np.outer(LABELS, (0, 1.2)))
    absolute = simulate_tones(rng, start_phase=1.2 * LABELS)
    assert compute_accuracy(rs.Echoes(interchannel, LABELS, domain="fmcw")) > 0.95
    assert compute_accuracy(rs.Echoes(absolute, LABELS, domain="fmcw")) > 0.95


def test_texture_separates_classes_at_any_target_position():
    rng = np.random.default_rng(0)
    response = np.exp(-((np.fft.rfftfreq(256) * np.array([0, 2.5, 5, 10])[LABELS, None]) ** 2))
    texture = np.fft.irfft(np.fft.rfft(rng.normal(size=(len(LABELS), 256))) * response)
    target = 5 * np.exp(-(((np.arange(256) - rng.uniform(20, 236, (len(LABELS), 1))) / 6) ** 2))
    values = (1 + target) * np.exp(0.2 * texture / texture.std(1, keepdims=True))
    assert compute_accuracy(rs.Echoes(values, LABELS, gain="keep"), shots=5) > 0.9


@pytest.mark.parametrize("unit", [1e-12, 3.0, 1e9])
def test_probabilities_are_invariant_to_the_unit_of_measurement(unit):
    values = simulate_tones(np.random.default_rng(0), amplitude=1.05**LABELS)

    def predict_probabilities(values):
        echoes = rs.Echoes(values, LABELS, domain="fmcw")
        return rs.Recognizer().fit(echoes[::10]).predict_proba(echoes[1::10])

    np.testing.assert_allclose(predict_probabilities(unit * values), predict_probabilities(values), atol=2e-3)


def test_azimuth_raises_accuracy_and_constant_azimuth_is_ignored():
    echoes = point_targets(8, 100, seed=4)
    support, queries = echoes[10::20], echoes[np.arange(len(echoes)) % 20 != 10]
    recognizer = rs.Recognizer().fit(support)
    assert recognizer.score(queries) > recognizer.score(queries.values, queries.labels)
    constant = rs.Recognizer().fit(support.replace(azimuth=0)).predict_proba(queries[::20].replace(azimuth=0))
    missing = rs.Recognizer().fit(support.replace(azimuth=None)).predict_proba(queries[::20])
    np.testing.assert_array_equal(constant, missing)


@pytest.mark.parametrize("compress", [lambda x: x**0.01, lambda x: x + 20])
def test_accuracy_is_robust_to_low_contrast(compress):
    echoes = point_targets(4, 30, seed=5)
    rng = np.random.default_rng(0)
    values = echoes.values / echoes.values.max(1, keepdims=True) + 0.02 * rng.rayleigh(size=echoes.shape)
    original, compressed = (
        rs.evaluate(rs.Echoes(x, echoes.labels), shots=5, episodes=15, baseline=None).rows()[0]["accuracy"]
        for x in (values, compress(values))
    )
    assert compressed > original - 0.05


def test_minority_class_keeps_its_recall_under_imbalance():
    echoes, rng = point_targets(3, 260, seed=6).replace(azimuth=None), np.random.default_rng(0)
    model, recalls = resolve("matcher").for_episodes(), {5: [], 20: [], 200: []}
    for minority in np.arange(3).repeat(6):
        rows = rng.permuted(np.roll(np.arange(len(echoes)).reshape(3, -1), -minority, 0), axis=1)
        for shots, results in recalls.items():
            recognizer = rs.Recognizer(model).fit(echoes[np.concatenate([rows[0, :5], *rows[1:, :shots]])])
            results.append([recognizer.score(echoes[class_rows[200:]]) for class_rows in rows])
    balanced, moderate, extreme = (np.mean(results, 0) for results in recalls.values())
    assert min(moderate[0], extreme[0]) > balanced[0] - 0.1
    assert balanced.mean() <= moderate.mean() <= extreme.mean()


def test_very_unequal_shots_do_not_overflow(novel):
    support = novel[np.r_[:20, -1]]
    with np.errstate(over="raise"):
        assert rs.Recognizer().fit(support).score(support) == 1


def test_novelty_is_independent_of_the_thread_count(novel):
    def compute_novelty(thread_count):
        with threadpool_limits(thread_count):
            return [answer.novelty for answer in rs.Recognizer().fit(novel).identify(novel.values + 0.1)]

    np.testing.assert_allclose(compute_novelty(3), compute_novelty(1), rtol=1e-4)


def test_embedding_cache_does_not_change_probabilities(novel):
    with_gain = novel.replace(gain="keep")
    cached_model = resolve("matcher").for_episodes()
    for echoes in (novel, with_gain, with_gain.replace(values=with_gain.values * 1e4), novel):
        expected = rs.Recognizer().fit(echoes[::8]).predict_proba(echoes)
        actual = rs.Recognizer(cached_model).fit(echoes[::8]).predict_proba(echoes)
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_simulated_sensors_cover_every_static_domain_and_are_classified():
    tasks = [sensor_scene(np.random.default_rng(seed), 4, np.zeros(30, int)) for seed in range(24)]
    assert {task.domain for task in tasks} == {"range", "frequency", "time", "fmcw"}
    assert np.mean([compute_accuracy(task) for task in tasks]) > 0.8


def test_fine_tuning_accepts_echoes_too_short_for_the_encoder():
    rng = np.random.default_rng(0)
    levels = rs.Echoes(1.3 ** LABELS[:, None] * rng.normal(1, 0.02, (len(LABELS), 3)), LABELS, gain="keep")
    assert rs.Recognizer(rs.train(levels, steps=3)).fit(levels[::10]).score(levels) > 0.95
