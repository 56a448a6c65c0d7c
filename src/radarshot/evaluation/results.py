"""The predictions of an evaluation, and the metrics computed from them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import lazy_loader
import numpy as np

from radarshot.echoes import Echoes
from radarshot.evaluation import metrics
from radarshot.evaluation.protocol import Protocol
from radarshot.evaluation.tasks import Shots
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.methods import Model

if TYPE_CHECKING:
    import pandas as pd
else:
    # pandas is slow to import, but the annotations that name it must resolve at run time.
    pd = lazy_loader.load("pandas")

# The abscissas of the open-set curves.
_FALSE_ACCEPT_RATES = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class EpisodePredictions:
    """One model's output for one episode. Arrays after `ways` have one entry for each query or track.

    Attributes:
        targets: The index in `Protocol.targets` of each class. Classes from `ways` on are unknown targets.
        ways: The number of enrolled targets.
        truth: The true class.
        predicted: The predicted class.
        confidence: The probability of that prediction.
        novelty: The novelty score; None without unknown targets.
        rejected: Whether the novelty exceeds the threshold; None without unknown targets.
        adaptation_error: Why the model rejected its pool and stayed unadapted; empty if it did not.
    """

    targets: np.ndarray
    ways: int
    truth: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    novelty: np.ndarray | None = None
    rejected: np.ndarray | None = None
    adaptation_error: str = ""

    @cached_property
    def is_known(self) -> np.ndarray:
        return self.truth < self.ways

    @cached_property
    def correct(self) -> np.ndarray:
        """Whether each known query is classified correctly."""
        return (self.predicted == self.truth)[self.is_known]

    @cached_property
    def confusion(self) -> np.ndarray:
        is_known = self.is_known
        return metrics.compute_confusion_matrix(self.truth[is_known], self.predicted[is_known], self.ways)

    def split_novelty(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the novelty scores of the known and of the unknown queries."""
        novelty = np.asarray(self.novelty)
        return novelty[self.is_known], novelty[~self.is_known]


_OPEN_SET_METRICS: dict[str, Callable[[EpisodePredictions], Any]] = {
    "auroc": lambda episode: metrics.compute_auroc(*episode.split_novelty()),
    "oscr": lambda episode: metrics.compute_oscr(*episode.split_novelty(), episode.correct),
    "known_rejected": lambda episode: np.asarray(episode.rejected)[episode.is_known].mean(),
    "unknown_rejected": lambda episode: np.asarray(episode.rejected)[~episode.is_known].mean(),
}


@dataclass(frozen=True)
class Result:
    """One model's predictions at one SNR and one number of ways and shots.

    Attributes:
        runs: The predictions, indexed by training seed and then by episode.
    """

    model: str
    snr: float | None
    ways: int
    shots: Shots
    runs: list[list[EpisodePredictions]]

    def _map_episodes(self, metric: Callable[[EpisodePredictions], Any]) -> np.ndarray:
        """Return `metric` of each episode, with leading axes (seed_count, episode_count)."""
        return np.array([[metric(episode) for episode in run] for run in self.runs])

    @cached_property
    def _accuracies(self) -> np.ndarray:
        return self._map_episodes(lambda episode: episode.correct.mean())

    @cached_property
    def _seed_interval(self) -> float:
        return metrics.compute_seed_interval(self._accuracies.mean(1))

    @property
    def accuracy(self) -> np.ndarray:
        """The accuracy of each episode, averaged over the training seeds."""
        return self._accuracies.mean(0)

    @cached_property
    def _samples(self) -> np.ndarray:
        """The accuracies that an interval is computed over: of episodes or, in a full split, of queries."""
        if self.shots == "all":
            return self._map_episodes(lambda episode: episode.correct).mean(0).ravel()
        return self.accuracy

    @cached_property
    def macro_f1(self) -> np.ndarray:
        """The macro F1 of each episode, averaged over the training seeds."""
        return self._map_episodes(lambda episode: metrics.compute_macro_f1(episode.confusion)).mean(0)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The conditions and the aggregated metrics: the columns that need no other result."""
        calibration_errors = [
            metrics.compute_calibration_error(
                np.concatenate([episode.confidence[episode.is_known] for episode in run]),
                np.concatenate([episode.correct for episode in run]),
            )
            for run in self.runs
        ]
        open_set_metrics = {} if self.runs[0][0].rejected is None else _OPEN_SET_METRICS
        return {
            "model": self.model,
            "ways": self.ways,
            "shots": self.shots,
            "queries": max(int(np.bincount(episode.truth).max()) for episode in self.runs[0]),
            "snr": self.snr,
            "accuracy": float(self.accuracy.mean()),
            "interval": float(np.hypot(metrics.compute_episode_interval(self._samples), self._seed_interval)),
            "macro_f1": float(self.macro_f1.mean()),
            "calibration_error": float(np.mean(calibration_errors)),
        } | {name: float(self._map_episodes(metric).mean()) for name, metric in open_set_metrics.items()}

    def compute_confusion(self, target_count: int) -> np.ndarray:
        """Return the confusion matrix over all targets, summed over episodes and seeds."""
        counts = np.zeros((target_count, target_count), int)
        for run in self.runs:
            for episode in run:
                enrolled = episode.targets[: self.ways]
                counts[enrolled[:, None], enrolled] += episode.confusion
        return counts

    def compute_curves(self) -> dict[str, np.ndarray]:
        """Return the mean of the episodes' ROC and OSCR curves. Novelty scales differ, so none are pooled."""
        roc, oscr = self._map_episodes(
            lambda episode: metrics.compute_open_set_curves(
                *episode.split_novelty(), episode.correct, _FALSE_ACCEPT_RATES
            )
        ).mean((0, 1))
        return {"unknown_accepted": _FALSE_ACCEPT_RATES, "known_accepted": roc, "known_correct": oscr}

    def compute_gain(self, baseline: Result) -> dict[str, float]:
        """Return the accuracy difference and its interval. Episodes are paired; training seeds are not."""
        gain = self._samples - baseline._samples
        seed_interval = 0.0 if baseline is self else np.hypot(self._seed_interval, baseline._seed_interval)
        interval = np.hypot(metrics.compute_episode_interval(gain), seed_interval)
        return {"gain": float(gain.mean()), "gain_interval": float(interval)}

    def compute_initial_accuracy(self, initial_ways: int) -> float:
        """Return the accuracy on the first `initial_ways` targets, among all the enrolled ones."""
        accuracies = self._map_episodes(
            lambda episode: (episode.predicted == episode.truth)[episode.truth < initial_ways].mean()
        )
        return float(accuracies.mean())

    def summarize_seeds(self) -> dict[str, Any]:
        """Return the number of training seeds, and the standard deviation of their accuracies."""
        means = self._accuracies.mean(1)
        return {"seeds": len(means), "seed_spread": float(means.std(ddof=1)) if len(means) > 1 else np.nan}


@dataclass(frozen=True)
class Evaluation:
    """The results of `evaluate`. It prints as a table.

    Example:
        >>> import radarshot as rs
        >>> evaluation = rs.evaluate(rs.simulate.point_targets(4, 20), "template", shots=5, episodes=10)
        >>> evaluation.confusion("template", shots=5).shape
        (4, 4)
    """

    protocol: Protocol
    """How the episodes were sampled. It prints as a paragraph."""
    results: list[Result]
    baseline: str | None
    """The name of the model that `gain` is paired against."""
    models: dict[str, list[Model]]
    """The models by name, one for each training seed."""
    echoes: Echoes
    """The echoes that the queries were sampled from."""

    def rows(self) -> list[dict[str, Any]]:
        """Return a dict of metrics, as fractions from 0 to 1, for each model, ways, shots and SNR."""
        has_several_seeds = any(len(runs) > 1 for runs in self.models.values())
        rows = []
        for result in self.results:
            row = dict(result.summary)
            if self.baseline is not None:
                row |= result.compute_gain(self.result(self.baseline, result.shots, result.snr, result.ways))
            if self.protocol.incremental:
                row["initial_accuracy"] = result.compute_initial_accuracy(self.results[0].ways)
            rows.append(row | result.summarize_seeds() if has_several_seeds else row)
        return rows

    def to_frame(self) -> pd.DataFrame:
        """Return `rows()` as a pandas data frame."""
        return pd.DataFrame(self.rows())

    def to_dict(self) -> dict[str, Any]:
        """Return the protocol, the baseline, and the rows with confusion matrices, as JSON types."""
        rows = [
            {key: None if value != value else value for key, value in row.items()}  # JSON has no NaN.
            | {"confusion": result.compute_confusion(len(self.protocol.targets)).tolist()}
            for row, result in zip(self.rows(), self.results, strict=True)
        ]
        return {"protocol": asdict(self.protocol), "baseline": self.baseline, "results": rows}

    def result(self, model: str, shots: Shots, snr: float | None = None, ways: int | None = None) -> Result:
        """Look up the predictions behind one row.

        Args:
            model: A key of `models`.
            shots: The number of support echoes per target, or "all".
            snr: The SNR of the queries in dB; None for no added noise.
            ways: The number of enrolled targets. Required only if several were evaluated.

        Returns:
            A result whose `accuracy` and `macro_f1` have one value for each episode.

        Raises:
            InvalidParameterError: No row matches, or several do.
        """
        matches = [
            result
            for result in self.results
            if (result.model, result.shots, result.snr) == (model, shots, snr) and ways in (None, result.ways)
        ]
        if not matches:
            raise InvalidParameterError(f"No result has {model=}, {shots=}, {snr=}, {ways=}. See to_frame().")
        if len(matches) > 1:
            raise InvalidParameterError(
                t"Several results match. Select one, such as {Option('ways', matches[0].ways)}."
            )
        return matches[0]

    def confusion(
        self, model: str, shots: Shots, snr: float | None = None, ways: int | None = None
    ) -> pd.DataFrame:
        """Compute the confusion matrix of one row.

        Args:
            model, shots, snr, ways: Select the row, as in `result`.

        Returns:
            Counts over all episodes, with true targets as rows and predicted targets as columns.
        """
        names = self.protocol.targets
        return pd.DataFrame(self.result(model, shots, snr, ways).compute_confusion(len(names)), names, names)

    def curves(
        self, model: str, shots: Shots, snr: float | None = None, ways: int | None = None
    ) -> pd.DataFrame:
        """Compute the open-set curves of one row.

        Args:
            model, shots, snr, ways: Select the row, as in `result`.

        Returns:
            The columns `known_accepted` (ROC) and `known_correct` (OSCR) against `unknown_accepted`.

        Raises:
            InvalidParameterError: The evaluation had no unknown targets.
        """
        if not self.protocol.unknown:
            raise InvalidParameterError(
                t"Open-set curves require unknown targets. Evaluate with {Option('unknown', 1)} or more."
            )
        return pd.DataFrame(self.result(model, shots, snr, ways).compute_curves())

    def __repr__(self) -> str:
        cautions = (f"Caution: {caution}" for caution in self.protocol.cautions)
        return "\n".join([self.to_frame().round(3).to_string(index=False), str(self.protocol), *cautions])
