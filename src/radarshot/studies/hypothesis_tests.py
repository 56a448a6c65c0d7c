"""The hypothesis tests that give a claim its verdict, from paired differences over training seeds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

HELD, FAILED, SMALLER, INCONCLUSIVE = "held", "failed", "smaller than published", "inconclusive"

# With fewer training seeds, every claim is inconclusive.
MIN_SEED_COUNT = 3
MAX_ESTIMATED_SEED_COUNT = 1000
# The probability in each tail of a 95% interval, and the usual level of a one-sided equivalence test.
_TAIL_PROBABILITY, _EQUIVALENCE_LEVEL = 0.025, 0.05


@dataclass(frozen=True)
class Comparison:
    """The paired difference of two rows in one metric, which a claim says is positive.

    Attributes:
        deviation: The standard deviation of the difference over the seeds.
        published_effect: The paper's difference or `Claim.default_effect`, if there is either.
    """

    higher: str
    lower: str
    metric: str
    difference: float
    deviation: float
    published_effect: float | None

    def compute_interval(self, seed_count: int, tail_probability: float = _TAIL_PROBABILITY) -> float:
        """Return the half-width of the Student interval, by default at 95%."""
        return float(stats.t.isf(tail_probability, seed_count - 1) * self.deviation / seed_count**0.5)


def decide_claim(comparisons: Sequence[Comparison], seed_count: int) -> tuple[str, Comparison]:
    """Return the verdict on the claim that all differences are positive, and the comparison that decides it.

    - `FAILED`: one is significantly negative, after Bonferroni correction.
    - `HELD`: each is significantly positive (an intersection-union test, which needs no correction).
    - `SMALLER`: one of those that are not is significantly below its published effect, after Bonferroni
      correction (a one-sided equivalence test).
    """
    if seed_count < MIN_SEED_COUNT:
        return INCONCLUSIVE, min(comparisons, key=lambda item: item.difference)
    if negative := _select_significantly_negative(comparisons, seed_count):
        return FAILED, min(negative, key=lambda item: item.difference + item.compute_interval(seed_count))
    unproven = [item for item in comparisons if item.difference <= item.compute_interval(seed_count)]
    level = _EQUIVALENCE_LEVEL / len(comparisons)
    shortfalls = {
        item: item.published_effect - item.difference - item.compute_interval(seed_count, level)
        for item in unproven
        if item.published_effect is not None
    }
    if max(shortfalls.values(), default=0) > 0:
        return SMALLER, max(shortfalls, key=shortfalls.__getitem__)
    weakest = min(unproven or comparisons, key=lambda item: item.difference / (item.deviation + 1e-12))
    return INCONCLUSIVE if unproven else HELD, weakest


def estimate_required_seed_count(comparisons: Sequence[Comparison], seed_count: int) -> int | None:
    """Return the seed count at which the same means and deviations give a verdict; None beyond the limit."""
    counts = np.unique(np.geomspace(MIN_SEED_COUNT, MAX_ESTIMATED_SEED_COUNT, 100).round()).astype(int)
    conclusive = (n for n in counts[counts > seed_count] if decide_claim(comparisons, n)[0] != INCONCLUSIVE)
    return next(map(int, conclusive), None)


def _select_significantly_negative(comparisons: Sequence[Comparison], seed_count: int) -> list[Comparison]:
    """Return the comparisons that are below 0 by both their own 95% interval and a Bonferroni-corrected one.

    Among dozens of comparisons of equal methods, some interval is below 0 by chance. The corrected interval
    pools the variance over the rows, as in a randomized block design.
    """
    significant = []
    for comparison in (item for item in comparisons if item.difference < 0):
        same_metric = [other for other in comparisons if other.metric == comparison.metric]
        row_count = len({row for other in same_metric for row in (other.higher, other.lower)})
        standard_error = np.sqrt(np.mean([other.deviation**2 for other in same_metric]) / seed_count)
        critical_t = stats.t.isf(_TAIL_PROBABILITY / len(comparisons), (row_count - 1) * (seed_count - 1))
        if (
            comparison.difference + max(comparison.compute_interval(seed_count), standard_error * critical_t)
            < 0
        ):
            significant.append(comparison)
    return significant
