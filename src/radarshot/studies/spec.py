"""The declarative description of a study: its tables, their rows, and the paper's claims."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from radarshot.echoes import Echoes
from radarshot.io import load, save
from radarshot.methods import Model

# The outputs of one run, by name. A metric is a scalar, or has a value for each episode or test echo.
Metrics = dict[str, np.ndarray]
# Trains the row's method on the given echoes.
TrainFunction = Callable[[Echoes], Model]
# Splits the data, trains and tests. Its arguments are (echoes, train_model, episode_count, seed).
Experiment = Callable[[Echoes, TrainFunction, int, int], Metrics]
# Returns default data, and may cache it in the given directory.
DatasetFactory = Callable[[Path], Echoes]


@dataclass(frozen=True)
class Scale:
    """The compute budget of a study. Settings apply to each trainable method that has them.

    Attributes:
        episodes: The number of test episodes per run.
        settings: Model and training sizes. They override a preset.
        default_overrides: Further reductions that would alter a preset's recipe, so apply only without one.
    """

    episodes: int
    settings: Mapping[str, Any]
    default_overrides: Mapping[str, Any] = field(default_factory=dict)

    def get_settings(self, preset: str | None) -> dict[str, Any]:
        return {**self.settings, **({} if preset else self.default_overrides)}


@dataclass(frozen=True)
class Row:
    """One configuration. Rows that differ only in `name` and `published` share their runs.

    Attributes:
        published: The paper's values on its own data, by metric, in the units of their columns.
    """

    name: str
    experiment: Experiment
    method: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    published: Mapping[str, float] = field(default_factory=dict)


class Column(NamedTuple):
    """Shows `metric` times `factor` with `digits` decimals, and optionally its 95% interval."""

    title: str
    metric: str
    factor: float = 100
    digits: int = 1
    show_interval: bool = True


@dataclass(frozen=True)
class Claim:
    """The hypothesis that each row in `higher` exceeds each row in `lower`, in each of `metrics`.

    Attributes:
        against_untrained: Whether the `lower` rows are deliberately untrained.
        is_ratio: Whether the metric has an arbitrary unit, so that rows are compared by their log ratio.
        default_effect: The effect size where the paper's text gives no values for the rows.
    """

    text: str
    higher: Sequence[str]
    lower: Sequence[str]
    metrics: Sequence[str]
    against_untrained: bool = False
    is_ratio: bool = False
    default_effect: float | None = None


@dataclass(frozen=True)
class Part:
    """One table or figure of a paper.

    Attributes:
        reference: The row that the others are paired with, in the first column.
        custom_experiment: The experiment for the user's additional methods; None if the table takes none.
        simulate: Default data that replaces the study's.
        check: Raises for data that only this part cannot use.
        blocks_duplicates: Whether the split keeps the copies of an echo on one side.
        step_multiplier: Multiplies the scale's number of training steps.
        relative_gain_title: If set, the paired column has this title and shows (reference − row) / reference.
    """

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    reference: str | None = None
    claims: Sequence[Claim] = ()
    note: str = ""
    custom_experiment: Experiment | None = None
    simulate: DatasetFactory | None = None
    check: Callable[[Echoes], object] | None = None
    blocks_duplicates: bool = False
    step_multiplier: float = 1
    relative_gain_title: str | None = None

    def get_published_effect(self, claim: Claim, higher: str, lower: str, metric: str) -> float | None:
        """Return the paper's difference between two rows, in the metric's units or as a log ratio."""
        published = {row.name: row.published[metric] for row in self.rows if metric in row.published}
        if not {higher, lower} <= published.keys():
            return claim.default_effect
        if claim.is_ratio:
            return math.log(published[higher] / published[lower])
        factor = next(column.factor for column in self.columns if column.metric == metric)
        return (published[higher] - published[lower]) / factor


@dataclass(frozen=True)
class Study:
    """All experiments of one paper.

    Attributes:
        simulate: The default data.
        check: Raises for data that the study cannot use.
        departures: Differences from the paper that hold under every preset.
        base_novel_parts: The names of the parts that use `split_base_novel`; None for all parts.
    """

    name: str
    protocol: str
    scales: Mapping[str, Scale]
    parts: Sequence[Part]
    simulate: DatasetFactory
    check: Callable[[Echoes], None]
    departures: Sequence[str]
    base_novel_parts: Sequence[str] | None = None


def list_target_names(echoes: Echoes) -> list[Any]:
    """Return the distinct labels in order of first appearance."""
    return list(dict.fromkeys(np.asarray(echoes.labels).tolist()))


def split_base_novel(echoes: Echoes) -> tuple[Echoes, Echoes]:
    """Return the first half of the targets for training, and the others for testing."""
    names = list_target_names(echoes)
    is_base = np.isin(np.asarray(echoes.labels), names[: len(names) // 2])
    return echoes[is_base], echoes[~is_base]


def load_or_simulate(directory: Path, name: str, simulate: Callable[..., Echoes]) -> Echoes:
    """Return the echoes cached in `directory`, after running or resuming `simulate` if there are none."""
    path = directory / f"{name}-{version('radarshot')}.h5"
    if not path.exists():
        save(simulate(checkpoint=path.with_suffix(".jobs")), path)
        shutil.rmtree(path.with_suffix(".jobs"))
    return load(path)
