"""The conformance checks detect the faults that they describe."""

import numpy as np
import pytest

from radarshot import testing
from radarshot.methods import Scorer, Scores
from radarshot.methods.template import Template


@pytest.mark.parametrize(
    ("distort", "check"),
    [
        (lambda logits, counts: logits - logits.mean(0), testing.check_query_independence),
        (lambda logits, counts: logits + 9 * np.log(counts), testing.check_minority_recall),
        (lambda logits, counts: logits + 5 * np.arange(len(counts)), testing.check_order_invariance),
        (lambda logits, counts: -logits, testing.check_accuracy_above_chance),
    ],
)
def test_checks_detect_flawed_method(distort, check):
    class Flawed(Template):
        def enrol(self, support, targets):
            scorer = super().enrol(support, targets)

            class FlawedScorer(Scorer):
                distances = scorer.distances

                def score(self, queries):
                    scores = scorer.score(queries)
                    return Scores(distort(scores.logits, np.bincount(targets)), scores.novelty)

            return FlawedScorer()

    with pytest.raises(AssertionError):
        check(Flawed(Flawed.Settings()), testing.example_echoes())
