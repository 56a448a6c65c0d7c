"""Res-BiLSTM-MFCNet: fusion of the Choi-Williams image and the poles of a resonance-region sweep.

Y. Zhou, Y. Li and W. Zhu, "A Method for Few-Shot Radar Target Recognition Based on Multimodal Feature
Fusion", Sensors 25(13), 4162, 2025.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import torch
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional as F

from radarshot.dsp import add_noise, echo_span
from radarshot.dsp.sweeps import require_frequency
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError
from radarshot.methods.base import Scorer, Scores
from radarshot.methods.mfcnet.losses import (
    Distance,
    Loss,
    compute_batch_loss,
    compute_distances,
    transform_features,
)
from radarshot.methods.mfcnet.network import Fusion, Guidance, Inputs, MFCNet, Outputs
from radarshot.methods.mfcnet.preprocessing import Imaging, ImagingSettings
from radarshot.methods.neural import NeuralModel
from radarshot.methods.training_settings import TrainingSettings
from radarshot.persistence.atomic import PathLike
from radarshot.training.episodes import EpisodeSampler
from radarshot.training.fingerprint import hash_echoes
from radarshot.training.loop import optimize
from radarshot.utils.limits import check_memory
from radarshot.utils.progress import track_progress

# The inverse temperature of the cosine classifier, before calibration.
_INVERSE_TEMPERATURE = 20.0
# The maximum number of echoes that are averaged for a base class's prototype.
_PROTOTYPE_SAMPLE_COUNT = 48


class MFCSettings(TrainingSettings, ImagingSettings):
    """The settings of `mfcnet`. `MFCNet` and `compute_batch_loss` describe those of the network and loss."""

    steps: int = Field(600, ge=0)
    learning_rate: PositiveFloat = 0.02
    clip: PositiveFloat | None = 5.0
    optimiser: Literal["sgd", "adam", "rmsprop"] = "sgd"
    loss: Loss = "cme"
    distance: Distance = "wasserstein"
    fusion: Fusion = "energy"
    guidance: Guidance = "modes"
    width: int = Field(64, ge=4, le=128)
    depth: int = Field(1, ge=1, le=4)
    noise: Annotated[tuple[float, ...], BeforeValidator(lambda value: np.ravel(value).tolist())] = (30.0,)
    """SNRs in dB. The training set includes a noisy copy of the base echoes at each."""
    ways: int = Field(10, ge=2)
    """The maximum number of classes in a batch. With few, batch normalization learns statistics that do not
    hold at inference.
    """
    shots: PositiveInt = 2
    """A batch has up to `shots` + 1 echoes of each class."""


_PAPER = {
    "image_size": 256,
    "steps": 5400,
    "learning_rate": 1e-3,
    "schedule": "constant",
    "warm_up": 0.0,
    "clip": None,
    "noise": (),
    "ways": 5,
    "shots": 5,
}


class ResBiLstmMFCNet(NeuralModel):
    """Classifies the base targets with `classify`, and enrolled ones by the nearest mean embedding."""

    method = "mfcnet"
    Settings = MFCSettings
    domains = ("frequency",)
    multichannel = False
    presets = {"paper": _PAPER}  # noqa: RUF012
    settings: MFCSettings
    band: Tensor
    """The first and last frequency of the base sweeps, in Hz, and the number of frequencies."""
    span: Tensor
    """The duration of the base echoes, in seconds."""
    centre: Tensor
    """The mean of the base classes' mean features."""
    prototypes: Tensor
    """The mean features of each base class, shape (classes, features)."""

    def __init__(self, settings: MFCSettings, classes: int = 2) -> None:
        super().__init__(settings)
        self.network = MFCNet(classes, settings.fusion, settings.guidance, settings.width, settings.depth)
        self.register_buffer("band", torch.zeros(3, dtype=torch.float64))
        self.register_buffer("span", torch.zeros((), dtype=torch.float64))
        self.register_buffer("centre", torch.zeros(self.network.feature_count))
        self.register_buffer("prototypes", torch.zeros(classes, self.network.feature_count))

    @classmethod
    def initial(cls, settings: Any, base: Echoes | None = None) -> Self:
        if base is None:
            raise InvalidParameterError(
                "mfcnet takes its band from `base`, which is None. Use radarshot.train."
            )
        frequency = require_frequency(base, cls.method)
        model = cls.seeded(settings, len(np.unique(np.asarray(base.labels))))
        model.band.copy_(torch.tensor(np.r_[frequency[0], frequency[-1], len(frequency)]))
        model.span.fill_(echo_span(base)[1])
        return model

    @classmethod
    def rebuilt(cls, settings: Any, base_targets: list[str], weights: Mapping[str, np.ndarray]) -> Self:
        model = cls.seeded(settings, len(base_targets))
        model.base_targets = base_targets
        model.load_weights(weights)
        return model

    @property
    def imaging(self) -> Imaging:
        first, last, count = self.band.tolist()
        frequency, fusion = np.linspace(first, last, int(count)), self.settings.fusion
        return Imaging(self.settings, frequency, float(self.span), fusion != "poles", fusion != "image")

    def fit(self, base: Echoes, checkpoint: PathLike | None = None) -> None:
        settings = self.settings
        counts = np.unique(np.asarray(base.labels), return_counts=True)[1]
        ways = max(2, min(settings.ways, len(counts)))
        shots = max(1, min(settings.shots, int(counts.min()) - 1))
        sampler = EpisodeSampler(base, ways, shots, queries=1)
        self.base_targets = [str(name) for name in sampler.names]
        inputs, copy_count = self._compute_training_inputs(base), 1 + len(settings.noise)

        def run_rows(rows: np.ndarray) -> Outputs:
            return self._run(Inputs(*(part[rows] for part in inputs)))

        def iterate_losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            episode = sampler.draw(rng)
            rows = np.hstack([episode.support, episode.queries])
            targets = torch.tensor(episode.targets.repeat(rows.shape[1]), device=self.centre.device)
            copy_rows = rows.ravel() + len(base) * rng.integers(copy_count, size=rows.size)
            yield compute_batch_loss(settings.loss, run_rows(copy_rows), targets, settings.distance)

        optimize(self, self._build_optimizer(), iterate_losses, checkpoint=checkpoint, data=hash_echoes(base))
        with torch.no_grad():
            samples = (rows[:: math.ceil(len(rows) / _PROTOTYPE_SAMPLE_COUNT)] for rows in sampler.rows)
            features = [run_rows(rows).features for rows in samples]
            self.centre = torch.stack([group.mean(0) for group in features]).mean(0)
            self.prototypes = torch.stack(
                [transform_features(group, self._distance).mean(0) for group in features]
            )

    def enrol(self, support: Echoes, targets: np.ndarray) -> _CosineScorer:
        return _CosineScorer(self, self.embed(support), targets)

    def restored(
        self, support: Echoes, targets: np.ndarray, state: Mapping[str, np.ndarray]
    ) -> _CosineScorer:
        return _CosineScorer(self, state["examples"], targets)

    def embed(self, echoes: Echoes) -> np.ndarray:
        """Return the fused features, centered on the base classes' mean and L2-normalized."""
        return F.normalize(self.encode(echoes)[1] - self.centre).cpu().numpy()

    def classify(self, echoes: Echoes) -> np.ndarray:
        """Classify sweeps among the base targets.

        Args:
            echoes: Complex frequency sweeps of one channel.

        Returns:
            Uncalibrated probabilities, shape (echoes, classes), in the order of `base_targets`.
        """
        logits, features = self.encode(echoes)
        if self.settings.loss in ("triplet", "contrastive"):  # These do not train the classifier.
            logits = -compute_distances(features, self.prototypes, self._distance).square()
        return logits.double().softmax(1).cpu().numpy()

    @torch.no_grad()
    def encode(self, echoes: Echoes) -> tuple[Tensor, Tensor]:
        """Return the classifier's logits (echoes, classes) and the fused features (echoes, features)."""
        self.check(echoes)
        imaging = self.imaging

        def encode_batch(batch: Echoes) -> dict[str, Tensor]:
            outputs = self._run(imaging(batch))
            return {"logits": outputs.logits, "features": outputs.features}

        def encode_cached(batch: Echoes) -> dict[str, Tensor]:
            if self.memo is None:
                return encode_batch(batch)
            return self.memo(batch.values, lambda rows: encode_batch(batch[rows]))

        parts = [encode_cached(batch) for batch in imaging.split_batches(echoes)]
        return torch.cat([part["logits"] for part in parts]), torch.cat([part["features"] for part in parts])

    @property
    def _distance(self) -> Distance:
        """The distance that the loss optimizes. The contrastive loss is Euclidean by definition."""
        return self.settings.distance if self.settings.loss == "triplet" else "euclidean"

    def _run(self, inputs: Inputs) -> Outputs:
        return self.network(Inputs(*(part.to(self.centre) for part in inputs)))

    def _compute_training_inputs(self, base: Echoes) -> Inputs:
        """Return the inputs of the base echoes, followed by those of each noisy copy."""
        settings, imaging = self.settings, self.imaging
        size = 4 * len(base) * (1 + len(settings.noise)) * settings.image_size**2
        check_memory(2 * size, "The training images", "Reduce image_size, or train on fewer echoes.")
        rng = np.random.default_rng([settings.seed, 0, 1])
        copies = [base, *(base.replace(values=add_noise(base.values, snr, rng)) for snr in settings.noise)]
        parts = [
            imaging(part)
            for copy in copies
            for part in track_progress(imaging.split_batches(copy), "Imaging")
        ]
        return Inputs(*map(torch.cat, zip(*parts, strict=True)))

    def _build_optimizer(self) -> torch.optim.Optimizer:
        settings = self.settings
        options: dict[str, Any] = {"lr": settings.learning_rate, "weight_decay": settings.weight_decay}
        if settings.optimiser == "sgd":
            return torch.optim.SGD(self.parameters(), momentum=0.9, **options)
        optimizer_type = torch.optim.Adam if settings.optimiser == "adam" else torch.optim.RMSprop
        return optimizer_type(self.parameters(), **options)


class _CosineScorer(Scorer):
    """The cosine similarity to each class's mean embedding. The novelty is the least cosine distance."""

    def __init__(self, model: ResBiLstmMFCNet, examples: np.ndarray, targets: np.ndarray) -> None:
        self.model, self.examples = model, examples
        sums = np.stack([examples[targets == target].sum(0) for target in range(targets.max() + 1)])
        self.means = sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12)

    def score(self, queries: Echoes) -> Scores:
        embeddings = self.model.embed(queries)
        return Scores(
            _INVERSE_TEMPERATURE * embeddings @ self.means.T, 1 - (embeddings @ self.examples.T).max(1)
        )

    def distances(self, queries: Echoes) -> np.ndarray:
        return 1 - self.model.embed(queries) @ self.examples.T

    def state(self) -> dict[str, np.ndarray]:
        return {"examples": self.examples}
