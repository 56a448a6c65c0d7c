import dataclasses

import numpy as np
import pytest
from scipy import stats

from radarshot.studies import Findings, runner
from radarshot.studies.spec import Claim


def compute_verdict(higher, *lower, effect=None, **metrics):
    part, names = runner.STUDIES["mfcnet"].parts[0], [str(index) for index in range(1 + len(lower))]
    runs = {
        (part.name, name): [{"x": value, "chance": 1 / 3, **metrics} for value in values]
        for name, values in zip(names, (higher, *lower), strict=True)
    }
    blank = dict.fromkeys(field.name for field in dataclasses.fields(Findings))
    findings = Findings(**blank | {"seeds": list(range(len(higher))), "runs": runs})
    return findings.verdict(part, Claim("", names[:1], names[1:], ["x"], default_effect=effect))


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [((3, 4, 5), "held"), ((-3, -4, -5), "failed"), ((1, 4, 9), "inconclusive"), ((4, 4), "inconclusive")],
)
def test_verdict_matches_paired_t_test(gains, verdict):
    lower = [50, 70, 60][: len(gains)]
    outcome = compute_verdict(np.add(lower, gains) / 100, np.divide(lower, 100))
    assert outcome["verdict"] == verdict
    if len(gains) == 3:
        limit = stats.ttest_rel(np.add(lower, gains), lower).confidence_interval().high
        assert outcome["difference"] + outcome["interval"] == pytest.approx(limit / 100)


def test_bonferroni_correction_limits_false_failures_and_keeps_power():
    accuracies = 0.7 + 0.01 * np.random.default_rng(0).normal(size=(100, 12, 3))
    assert sum(compute_verdict(*rows)["verdict"] == "failed" for rows in accuracies) <= 5
    accuracies[:, -1] += 0.08
    assert sum(compute_verdict(*rows)["verdict"] == "failed" for rows in accuracies[:20]) >= 18


def test_chance_level_or_untrained_models_get_no_verdict():
    higher, lower = np.array([0.60, 0.61, 0.62]), np.array([0.34, 0.35, 0.359])
    assert compute_verdict(higher, lower, losses=np.linspace(2, 1, 50))["verdict"] == "held"
    assert "both at chance" in compute_verdict(higher - 0.24, lower)["void"]
    for losses in ([], [2, 1], np.ones(50)):
        assert compute_verdict(higher, lower, losses=losses)["verdict"] == "no verdict"


@pytest.mark.parametrize("effect", [0.005, 0.01, 0.015, 0.02, 0.04])
def test_equivalence_matches_one_sided_t_test(effect):
    lower = np.linspace(0.6, 0.7, 6)
    higher = lower + np.array([-2, 2, 1, -1, 0, 1]) / 100
    is_smaller = stats.ttest_1samp(higher - lower, effect, alternative="less").pvalue < 0.05
    expected = "smaller than published" if is_smaller else "inconclusive"
    assert compute_verdict(higher, lower, effect=effect)["verdict"] == expected


def test_an_effect_of_the_published_size_is_rarely_called_smaller():
    accuracies = 0.7 + 0.03 * np.random.default_rng(0).normal(size=(200, 4, 5))
    accuracies[:, 0] += 0.02
    verdicts = [compute_verdict(*rows, effect=0.02)["verdict"] for rows in accuracies]
    assert verdicts.count("smaller than published") <= stats.binom.isf(0.01, 200, 0.05)


def test_required_seed_count_is_where_the_interval_excludes_zero():
    lower = np.array([0.5, 0.7, 0.6])
    gains = np.array([-0.02, 0.01, 0.04])
    count = compute_verdict(lower + gains, lower)["required_seeds"]
    expected = next(n for n in range(3, 99) if stats.t.isf(0.025, n - 1) * 0.03 / n**0.5 < 0.01)
    assert expected <= count <= 1.07 * expected


def test_published_effects_are_in_the_units_of_the_metric():
    parts = {part.name: part for study in runner.STUDIES.values() for part in study.parts}

    def get_effect(name, claim_index, *comparison):
        return parts[name].get_published_effect(parts[name].claims[claim_index], *comparison)

    assert get_effect("pooling", 0, "attention", "max", "1-shot") == pytest.approx(0.054)
    assert get_effect("few-shot-table6", 0, "with", "without", "accuracy") == pytest.approx(0.0156)
    ratio = np.exp(get_effect("table3", 0, "energy-guided fusion", "image only", "separability"))
    assert ratio == pytest.approx(1.1837, abs=1e-4)
    assert get_effect("noise", 0, "hrrpgraphnet++", "cnn", "0 dB") is None
