"""The training loop: a learning-rate schedule, early stopping and checkpoints."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor

from radarshot.exceptions import InvalidParameterError
from radarshot.persistence.atomic import PathLike
from radarshot.persistence.tensors import read_tensors, write_tensors
from radarshot.training import distributed
from radarshot.utils.parallel import limit_numpy_threads
from radarshot.utils.progress import track_progress

# Maps the step index and its generator to the terms of that update's loss. Each term is backpropagated and
# freed before the next is computed.
Losses = Callable[[int, np.random.Generator], Iterable[Tensor]]

# A torch module with a `method` name, and `TrainingSettings` as its `settings`.
Model = Any

# A run validates this many times, but not more often than the minimum interval, in updates.
_VALIDATION_COUNT = 12
_MIN_VALIDATION_INTERVAL = 25
_CHECKPOINT_INTERVAL_SECONDS = 20.0


def optimize(
    model: Model,
    optimizer: torch.optim.Optimizer,
    losses: Losses,
    *,
    validate: Callable[[], float] | None = None,
    patience: int | None = None,
    checkpoint: PathLike | None = None,
    data: str = "",
) -> None:
    """Train `model` in place, and keep the weights with the lowest validation loss.

    Each update has its own seed, so a resumed run equals an uninterrupted one. The loss of each update is
    stored in `model.losses`.

    Args:
        model: The module to train, under its `settings`.
        optimizer: Its initial learning rates are the peaks of the schedule.
        losses: Computes the loss terms of one update.
        validate: Returns the validation loss. Without it, the last weights are kept.
        patience: Early stopping: the number of updates without a lower validation loss.
        checkpoint: A file that is written periodically. It is resumed only if the method, the settings and
            `data` are unchanged.
        data: A hash of the training data.

    Raises:
        InvalidParameterError: The gradient is not finite.
    """
    settings = model.settings
    state = _TrainingState(model, optimizer, checkpoint, data)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    validation_interval = max(settings.steps // _VALIDATION_COUNT, _MIN_VALIDATION_INTERVAL)
    for step in track_progress(range(state.step, settings.steps), f"Training {model.method}"):
        warm_up = min(1.0, (step + 1) / (settings.warm_up * settings.steps + 1))
        decay = (1 + math.cos(math.pi * step / settings.steps)) / 2 if settings.schedule == "cosine" else 1
        for group, peak_rate in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak_rate * warm_up * decay
        state.losses.append(_update(model, optimizer, losses, step))
        state.step = step + 1
        if validate and (state.step % validation_interval == 0 or state.step == settings.steps):
            state.record_validation(float(distributed.average(torch.tensor(validate()))))
            if patience and state.step - state.best_step >= patience:
                break
        state.save_if_due()
    state.restore_best()


def _update(model: Model, optimizer: torch.optim.Optimizer, losses: Losses, step: int) -> float:
    rng = np.random.default_rng([model.settings.seed, step])
    optimizer.zero_grad()
    total = torch.zeros(())
    seed, device = int(rng.integers(2**62)), next(model.parameters()).device
    with _use_seed(seed, device), torch.enable_grad(), limit_numpy_threads():
        model.train()
        for loss in losses(step, rng):
            loss.backward()
            total = total + loss.detach()
        model.eval()
    distributed.average_gradients(model.parameters())
    if not torch.nn.utils.clip_grad_norm_(model.parameters(), model.settings.clip or math.inf).isfinite():
        raise InvalidParameterError(
            f"training diverged at step {step + 1}. Reduce learning_rate "
            f"({model.settings.learning_rate:g}) or the inner rates."
        )
    optimizer.step()
    return float(distributed.average(total))


@contextmanager
def _use_seed(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch within the block. Other GPUs than `device` are not accessed: their driver may be broken."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        yield


class _TrainingState:
    """The training state that a checkpoint stores."""

    def __init__(
        self, model: Model, optimizer: torch.optim.Optimizer, path: PathLike | None, data: str
    ) -> None:
        self.model, self.optimizer, self.path = model, optimizer, path
        self.identity = [model.method, model.settings.model_dump(mode="json"), data]
        self.step, self.best_step, self.best_loss = 0, 0, math.inf
        self.best_weights: dict[str, Tensor] = {}
        self.losses: list[float] = []
        self.saved_at = time.monotonic()
        if path is not None and distributed.get_world_size() > 1:
            content = Path(path).read_bytes() if distributed.get_rank() == 0 and Path(path).exists() else b""
            if saved := distributed.broadcast_bytes(content):
                with TemporaryDirectory() as directory:
                    Path(directory, "checkpoint").write_bytes(saved)
                    self._resume(Path(directory, "checkpoint"))
        elif path is not None and Path(path).exists():
            self._resume(path)

    def record_validation(self, loss: float) -> None:
        if loss < self.best_loss:
            self.best_step, self.best_loss = self.step, loss
            self.best_weights = {name: value.clone() for name, value in self.model.state_dict().items()}

    def save_if_due(self) -> None:
        if (
            self.path is None
            or distributed.get_rank()
            or time.monotonic() - self.saved_at < _CHECKPOINT_INTERVAL_SECONDS
        ):
            return
        groups = {
            "model": self.model.state_dict(),
            "best": self.best_weights,
            **self.optimizer.state_dict()["state"],
        }
        tensors = {
            f"{group}/{name}": value.cpu() for group in groups for name, value in groups[group].items()
        }
        position = [self.step, self.best_step, self.best_loss]
        header = {"identity": self.identity, "position": position, "losses": self.losses}
        write_tensors(self.path, "checkpoint", header, tensors)
        self.saved_at = time.monotonic()

    def restore_best(self) -> None:
        if self.best_weights:
            self.model.load_state_dict(self.best_weights)
        self.optimizer.zero_grad()
        self.model.losses = self.losses

    def _resume(self, path: PathLike) -> None:
        with read_tensors(path, "checkpoint") as (header, tensors):
            if header["identity"] == self.identity:
                self._restore(header, tensors)

    def _restore(self, header: dict[str, Any], tensors: dict[str, np.ndarray]) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, value in tensors.items():
            group, name = key.split("/")
            groups.setdefault(group, {})[name] = torch.tensor(value)
        self.step, self.best_step, self.best_loss = header["position"]
        self.losses = header.get("losses", [])
        self.model.load_state_dict(groups.pop("model"))
        self.best_weights = groups.pop("best", {})
        moments = {int(index): values for index, values in groups.items()}
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
