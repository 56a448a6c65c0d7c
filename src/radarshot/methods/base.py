"""The interface of a method: train on base classes, enroll a support set, score queries."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from radarshot.arrays import Array, select_by_prefix
from radarshot.dsp.images import resize_image
from radarshot.dsp.sweeps import require_frequency
from radarshot.echoes import DOMAINS, Echoes
from radarshot.exceptions import FileFormatError, InvalidInputError, InvalidParameterError
from radarshot.methods.embedding_cache import EmbeddingCache
from radarshot.methods.registry import METHODS, get_method
from radarshot.persistence.atomic import PathLike
from radarshot.persistence.tensors import read_tensors, write_tensors
from radarshot.preparation import AnyPreparation, ClipPreparation, InputValidator, Preparation
from radarshot.utils.parallel import map_parallel, split_batches
from radarshot.utils.progress import track_progress

# Batches handed to the thread pool between two updates of the progress bar.
_BATCHES_PER_UPDATE = 48


class Settings(BaseModel):
    """The hyperparameters of a method, including its preprocessing. They are saved with the model."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    seed: NonNegativeInt = 0


@dataclass(frozen=True)
class Scores:
    """The output of a `Scorer` for a batch of queries."""

    logits: Array
    """(queries, classes). Their softmax is the probability of each enrolled class."""
    novelty: Array
    """(queries,), non-negative. It grows with the distance from the support set."""
    distances: Array = None
    """(queries, support): the novelty against each support echo alone, or None if it was not computed."""

    def normalised(self) -> Scores:
        """Return the scores with log-probabilities as logits."""
        shifted = self.logits.astype(float) - self.logits.max(1, keepdims=True)
        return Scores(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)), self.novelty)


class LeftOut(Scores):
    """Cross-validated scores of support echoes. `distances` is infinite within an echo's own fold."""


class QueryBatch:
    """A batch of queries and the stages computed from it. Each stage runs at most once, on first use.

    Args:
        raw: The echoes as the caller gave them.
        validator: The validator of the support set, or None if `raw` is already validated.
        preparation: The preprocessing of an `ArrayScorer`.
    """

    def __init__(
        self, raw: Echoes, validator: InputValidator | None, preparation: AnyPreparation | None
    ) -> None:
        self.raw, self.validator, self.preparation = raw, validator, preparation

    @cached_property
    def validated(self) -> Echoes:
        """The queries, checked against the support set, calibrated and resampled onto its axis."""
        if self.preparation is not None and self.preparation.bands:
            require_frequency(self.raw, "A recognizer enrolled on wideband sweeps")
        return self.raw if self.validator is None else self.validator.validate_and_resample(self.raw)

    @cached_property
    def prepared(self) -> Any:
        """`validated` as `Prepared` range profiles or, for clips, as `PreparedClips`."""
        assert self.preparation is not None
        return self.preparation.preprocess(self.validated)


class Scorer(ABC):
    """A model with a support set enrolled. The scores of a query never depend on the other queries."""

    replayable: bool = False
    """Whether `score` applies only NumPy calls to the echoes, and never branches on their values. Small
    batches are then scored from a trace of those calls, in about half the time."""
    batch_size: int = 4096
    """The maximum number of queries in a batch."""
    threaded: bool = False
    """Whether batches may be scored on several threads."""

    @abstractmethod
    def score(self, queries: Echoes) -> Scores:
        """Return the logits and the novelty of each query."""

    @abstractmethod
    def distances(self, queries: Echoes) -> np.ndarray:
        """Return the novelty of each query against each support echo alone, shape (queries, support)."""

    def state(self) -> dict[str, np.ndarray]:
        """Return the arrays from which `Model.restored` rebuilds this scorer without enrolling."""
        return {}

    def left_out(self, folds: np.ndarray, rows: np.ndarray | None = None) -> LeftOut | None:
        """Score support echoes with their own fold held out, in closed form.

        A class with no remaining example gets a logit of -inf, and an echo with no remaining example of
        any class a novelty of inf.

        Args:
            folds: The fold index of each support echo.
            rows: The indices of the support echoes to score; by default all.

        Returns:
            None if there is no closed form. The recognizer then enrolls subsets of the support set.
        """
        return None

    def score_held_out(self, queries: Echoes, folds: np.ndarray, rows: np.ndarray) -> LeftOut | None:
        """Score `queries[i]`, a noisy copy of support echo `rows[i]`, with that echo's fold held out.

        Returns:
            None if the novelty changes in proportion to the minimum of `distances`, which is then used.
        """
        return None

    def score_batch(self, batch: QueryBatch) -> Scores:
        """Score one batch, reusing its validation and preprocessing where the scorer can."""
        return self.score(batch.raw)

    def get_batch_size(self, queries: Echoes) -> int:
        """Return the maximum number of `queries` in a batch."""
        return self.batch_size

    def map_batches[Result](self, function: Callable[[Echoes], Result], queries: Echoes) -> Iterator[Result]:
        """Yield `function` of each batch of `queries`, in order: the one batching loop of inference."""
        if len(queries) <= (batch_size := self.get_batch_size(queries)):
            yield function(queries)
            return
        apply = map_parallel if self.threaded else map
        batch_count = _BATCHES_PER_UPDATE if self.threaded else 1
        chunks = list(batched(split_batches(len(queries), batch_size), batch_count, strict=False))
        for chunk in track_progress(chunks, "Scoring"):
            yield from apply(lambda rows: function(queries[rows]), chunk)


class Model(ABC):
    """A method with its settings and learned weights. `train` creates one; a subclass adds a method."""

    method: ClassVar[str]
    """The name of the method in commands and files."""
    Settings: ClassVar[type[Settings]] = Settings
    """The class of its hyperparameters."""
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Named groups of settings."""
    needs_training: ClassVar[bool] = True
    """False if it can enroll without `learn`."""
    exportable: ClassVar[bool] = False
    """Whether its scorer is an `ArrayScorer` that is tested to export to ONNX."""
    domains: ClassVar[tuple[str, ...]] = tuple(DOMAINS)
    """The echo domains that it supports."""
    multichannel: ClassVar[bool] = True
    """Whether it supports several channels."""
    supports_clips: ClassVar[bool] = False
    """Whether it supports clips, which have a slow-time axis."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        self.base_targets: list[str] = []
        self.losses: list[float] = []
        """The training loss of each step."""
        self.memo: EmbeddingCache | None = None

    @classmethod
    def seeded(cls, settings: Any) -> Self:
        """Return a model with random weights, leaving the global random state unchanged."""
        return cls(settings)

    @classmethod
    def initial(cls, settings: Any, base: Echoes | None = None) -> Self:
        """Return the untrained model, with any unset settings derived from the `base` echoes."""
        return cls.seeded(settings)

    @classmethod
    def rebuilt(cls, settings: Any, base_targets: list[str], weights: Mapping[str, np.ndarray]) -> Self:
        """Return the model with the contents of a saved file."""
        model = cls.seeded(settings)
        model.base_targets = base_targets
        model.load_weights(weights)
        return model

    @classmethod
    def check(cls, echoes: Echoes) -> None:
        """Raise `InvalidInputError` if the method does not support the shape or domain of `echoes`."""
        if echoes.is_clip and not cls.supports_clips:
            name = getattr(cls, "method", "a scikit-learn or aeon classifier")
            raise InvalidInputError(
                f"{name} does not support clips, but these echoes have a slow-time axis: their shape is "
                f"{echoes.shape}. Use matcher or template."
            )
        if echoes.domain not in cls.domains:
            supported = " or ".join(DOMAINS[domain][0] for domain in cls.domains)
            supported = supported.replace("sweeps", "complex frequency sweeps")
            raise InvalidInputError(
                f"{cls.method} needs {supported}, but these echoes are {echoes.axis.kind}. "
                "Use matcher, which supports every domain."
            )
        if echoes.channels > 1 and not cls.multichannel:
            raise InvalidInputError(
                f"{cls.method} takes one channel, but these echoes have {echoes.channels}. "
                "Select one with echoes.replace(values=echoes.values[:, 0]), or use matcher."
            )

    def suited_to(self, echoes: Echoes) -> Model:
        """Check `echoes`, and return the variant of the model to enroll them with."""
        self.check(echoes)
        return self

    def for_episodes(self) -> Model:
        """Return a copy that shares the weights and has a `memo`, a cache for the embedding of each echo."""
        model = copy.copy(self)
        model.memo = EmbeddingCache()
        return model

    def learn(self, base: Echoes, checkpoint: PathLike | None = None, device: str | None = None) -> None:  # noqa: B027
        """Train on labeled base classes, in place. An interrupted run resumes from `checkpoint`."""

    @abstractmethod
    def enrol(self, support: Echoes, targets: np.ndarray) -> Scorer:
        """Enroll `support`, whose class indices from 0 are `targets`. The model does not change."""

    def restored(self, support: Echoes, targets: np.ndarray, state: Mapping[str, np.ndarray]) -> Scorer:
        """Rebuild the scorer that returned `state`. The default enrolls `support` again."""
        return self.enrol(support, targets)

    def embed(self, echoes: Echoes) -> np.ndarray:
        """Return embeddings, shape (echoes, features): by default, the square root of the gated profile.

        For clips it is their preprocessed image, resized to 32 frames × 16 bins.
        """
        if echoes.is_clip:
            clips = ClipPreparation.fit(echoes, np.zeros(len(echoes), int))(echoes)
            images = clips.map_groups(lambda group: {"image": resize_image(group.image, 32, 16)})
            return images["image"].reshape(len(echoes), -1)
        gated = Preparation.fit(echoes, np.zeros(len(echoes), int))(echoes).gated
        return np.sqrt(gated).reshape(len(echoes), -1)

    @property
    def parameter_count(self) -> int:
        """The number of learned parameters."""
        return sum(weight.size for weight in self.weights().values())

    def weights(self) -> dict[str, np.ndarray]:
        """Return the learned parameters by name."""
        return {}

    def load_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Set the parameters that `weights` returned."""
        if weights:
            raise InvalidParameterError(f"{self.method} defines weights(), but has no load_weights.")

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write a .safetensors file. An existing file of another type is replaced only with `overwrite`."""
        write_tensors(path, "model", *self.serialize(), overwrite)

    @staticmethod
    def load(path: PathLike) -> Model:
        """Load a saved model of any method."""
        with read_tensors(path, "model") as (header, tensors):
            return Model.deserialize(header, tensors)

    def serialize(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return the header and the tensors of the model's file."""
        if self.method not in METHODS or METHODS[self.method] is not type(self):
            name = type(self).__name__
            raise InvalidParameterError(
                f"{name} is not registered, so its file could not be loaded. Give it a `method` name of "
                f"its own, and call radarshot.register_method({name})."
            )
        header = {
            "method": self.method,
            "settings": self.settings.model_dump(mode="json"),
            "base_targets": self.base_targets,
            "losses": self.losses,
        }
        return header, {f"model.{name}": value for name, value in self.weights().items()}

    @staticmethod
    def deserialize(header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> Model:
        """Invert `serialize`."""
        method = get_method(header["method"])
        if unknown := header["settings"].keys() - method.Settings.model_fields.keys():
            raise FileFormatError(f"{method.method} has no setting {min(unknown)!r}.")
        settings = method.Settings(**header["settings"])
        model = method.rebuilt(settings, list(header["base_targets"]), select_by_prefix(tensors, "model"))
        model.losses = list(header["losses"])
        return model
