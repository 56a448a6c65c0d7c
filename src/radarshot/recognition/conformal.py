"""The weighted conformal quantile of calibration scores, with an exponential tail beyond the sample."""

import math
from dataclasses import dataclass

import numpy as np

from radarshot.persistence.schema import file_keys

# The prior on the tail scale counts as this many observed excesses.
_PRIOR_COUNT = 2


@file_keys("scores", "ranks", "effective_count", "tail_scale")
@dataclass(frozen=True, eq=False)
class ScoreDistribution:
    """The predictive distribution of a new score that is exchangeable with a weighted sample."""

    scores: np.ndarray
    """The sample, ascending."""
    ranks: np.ndarray
    """The fractional rank of each score. With equal weights, these are 1, 2, ..., n."""
    effective_count: float
    """Kish's effective sample size, (Σw)² / Σw²."""
    tail_scale: float
    """The mean excess of the exponential tail."""

    @classmethod
    def fit(cls, scores: np.ndarray, weights: np.ndarray, prior_tail_scale: float) -> ScoreDistribution:
        order = np.argsort(scores)
        scores, weights = scores[order], weights[order] / weights.sum()
        count = float(1 / (weights @ weights))
        # Peaks over threshold: the posterior mean of the excess over the median.
        excesses = scores[len(scores) // 2 :] - np.median(scores)
        tail_scale = (excesses.sum() + _PRIOR_COUNT * prior_tail_scale) / (len(excesses) + _PRIOR_COUNT)
        return cls(scores, count * (weights.cumsum() - weights / 2) + 0.5, count, float(tail_scale))

    def compute_upper_quantile(self, alpha: float) -> float:
        """Return the value that a new score exceeds with probability `alpha`. It is continuous in `alpha`."""
        count = self.effective_count + 1
        if (ratio := alpha / (1 - self.ranks[-1] / count)) < 1:
            return float(self.scores[-1] - self.tail_scale * math.log(ratio))
        return float(np.interp(count * (1 - alpha), self.ranks, self.scores))
