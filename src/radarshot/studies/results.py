"""The metrics of a study, and the comparisons of each claim."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from radarshot.echoes import Echoes
from radarshot.evaluation.metrics import compute_episode_interval, compute_seed_interval
from radarshot.studies.hypothesis_tests import (
    FAILED,
    INCONCLUSIVE,
    MIN_SEED_COUNT,
    SMALLER,
    Comparison,
    decide_claim,
    estimate_required_seed_count,
)
from radarshot.studies.spec import Claim, Metrics, Part, Scale, Study

# A network counts as untrained unless it took this many updates, and its loss fell by this fraction.
MIN_UPDATE_COUNT = 20
MIN_LOSS_DECREASE = 0.05
# A model is at chance level if (accuracy − chance) / (1 − chance) is below this.
CHANCE_MARGIN = 0.1
_LOG_OFFSET = 1e-12


@dataclass(frozen=True)
class Findings:
    """The results of `reproduce`, for each part of the study, row of its table and training seed.

    Example:
        >>> import radarshot as rs
        >>> findings = rs.studies.reproduce("mfcnet", "study", parts=["table6"])  # doctest: +SKIP
        >>> part = findings.parts[0]  # doctest: +SKIP
        >>> findings.verdict(part, part.claims[0])["verdict"]  # doctest: +SKIP
    """

    study: Study
    scale_name: str
    scale: Scale
    preset: str | None
    echoes: Echoes
    seeds: list[int]
    parts: list[Part]
    """The parts that were run. Each has a `name`, `rows` and `claims`."""
    data: Mapping[str, Echoes]
    """The echoes of each part, by its name."""
    runs: Mapping[tuple[str, str], list[Metrics]]
    """The metrics of each seed, by (part name, row name)."""

    def values(self, part: Part, row: str, figure: str) -> np.ndarray:
        """Get one metric of one row.

        Args:
            part: One of `parts`.
            row: The name of one of its rows.
            figure: The name of the metric, such as "accuracy" or "1-shot".

        Returns:
            Shape (seeds, episodes or test echoes), or their means (seeds, 1) if the splits differ in size.
        """
        runs = [np.atleast_1d(run[figure]).astype(float) for run in self.runs[part.name, row]]
        return np.array(runs if len({len(run) for run in runs}) == 1 else [[run.mean()] for run in runs])

    def losses(self, part: Part, row: str) -> np.ndarray | None:
        """Get the training curve of one row.

        Args:
            part, row: Select the row, as in `values`.

        Returns:
            The loss at each update, averaged over the seeds; None if the method needs no training.
        """
        curves = [run["losses"] for run in self.runs[part.name, row] if "losses" in run]
        return np.mean([curve[: min(map(len, curves))] for curve in curves], 0) if curves else None

    def verdict(self, part: Part, claim: Claim) -> dict[str, Any]:
        """Test a claim by the paired differences over the training seeds.

        Args:
            part: One of `parts`.
            claim: One of its `claims`.

        Returns:
            The "verdict", and the comparison that decided it. The claim "held" if the 95% interval of every
            difference is above 0, and "failed" if one is below 0 even after Bonferroni correction. It is
            "smaller than published" if a difference that is not above 0 is significantly below the paper's.
            It has "no verdict" if a model is untrained or both are at chance, and is otherwise
            "inconclusive", with an estimate of the "required_seeds".
        """
        seed_count = len(self.seeds)
        comparisons = [
            self._compare(part, claim, *names) for names in product(claim.higher, claim.lower, claim.metrics)
        ]
        void_reasons = {item: self._find_void_reason(part, claim, item) for item in comparisons}
        valid = [item for item in comparisons if not void_reasons[item]]
        verdict, decisive = decide_claim(valid or comparisons, seed_count)
        is_refuted = valid and verdict in (FAILED, SMALLER)
        if len(valid) < len(comparisons) and seed_count >= MIN_SEED_COUNT and not is_refuted:
            verdict, decisive = "no verdict", next(item for item in comparisons if void_reasons[item])
        can_estimate = verdict == INCONCLUSIVE and valid and seed_count > 1
        differences = self._compute_differences(part, claim, decisive.higher, decisive.lower, decisive.metric)
        return {
            "claim": claim.text,
            "verdict": verdict,
            "higher": decisive.higher,
            "lower": decisive.lower,
            "figure": decisive.metric,
            "difference": decisive.difference,
            "interval": estimate_mean(differences)[1],
            "published_effect": decisive.published_effect,
            "required_seeds": estimate_required_seed_count(valid, seed_count) if can_estimate else None,
            "void": void_reasons[decisive],
        }

    def _compare(self, part: Part, claim: Claim, higher: str, lower: str, metric: str) -> Comparison:
        differences = self._compute_differences(part, claim, higher, lower, metric).mean(1)
        deviation = float(differences.std(ddof=1)) if len(differences) > 1 else 0.0
        effect = part.get_published_effect(claim, higher, lower, metric)
        return Comparison(higher, lower, metric, float(differences.mean()), deviation, effect)

    def _compute_differences(
        self, part: Part, claim: Claim, higher: str, lower: str, metric: str
    ) -> np.ndarray:
        first, second = (self.values(part, row, metric) for row in (higher, lower))
        return np.log((first + _LOG_OFFSET) / (second + _LOG_OFFSET)) if claim.is_ratio else first - second

    def _find_void_reason(self, part: Part, claim: Claim, comparison: Comparison) -> str:
        """Return why `comparison` is uninformative, or an empty string."""
        rows = comparison.higher, comparison.lower
        must_be_trained = rows[:1] if claim.against_untrained else rows
        if untrained := [row for row in must_be_trained if self._is_untrained(part, row)]:
            return f"{untrained[0]} is untrained"
        at_chance = [row for row in rows if self._is_at_chance(part, row, comparison.metric)]
        if len(at_chance) == len(rows):
            return f"{' and '.join(rows)} are both at chance"
        # A constant classifier has the best stability.
        return f"{at_chance[0]} is at chance" if at_chance and claim.is_ratio else ""

    def _is_untrained(self, part: Part, row: str) -> bool:
        if (losses := self.losses(part, row)) is None:
            return False
        if len(losses) < MIN_UPDATE_COUNT:
            return True
        start, end = losses[: len(losses) // 10].mean(), losses[-(len(losses) // 3) :].mean()
        return bool(start - end < MIN_LOSS_DECREASE * abs(start))

    def _is_at_chance(self, part: Part, row: str, metric: str) -> bool:
        accuracy = self.values(
            part, row, "accuracy" if "accuracy" in self.runs[part.name, row][0] else metric
        )
        chance = self.values(part, row, "chance").mean()
        return bool(accuracy.mean() < chance + CHANCE_MARGIN * (1 - chance))


def estimate_mean(values: np.ndarray) -> tuple[float, float]:
    """Return the mean of (seeds, episodes) and its 95% half-width: over seeds, or one seed's episodes."""
    interval = (
        compute_episode_interval(values[0]) if len(values) == 1 else compute_seed_interval(values.mean(1))
    )
    return float(values.mean()), interval
