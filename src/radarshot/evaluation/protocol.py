"""The conditions of an evaluation. Field names are keys in the JSON output."""

from dataclasses import dataclass

from radarshot.dsp.sampling import compute_angle_span
from radarshot.echoes import Echoes
from radarshot.evaluation.grouping import KeepApart
from radarshot.training.fingerprint import hash_echoes

AngleSpan = tuple[float, float] | None


@dataclass(frozen=True)
class DatasetInfo:
    """Identifies a set of echoes.

    Attributes:
        echoes: The number of echoes.
        samples: The number of samples in each echo; for clips, in each pulse.
        is_clip: Whether the echoes have a slow-time axis.
        azimuth_span, elevation_span: The first and last angle in degrees; None if unknown.
        data_hash: A prefix of the content hash.
    """

    echoes: int
    samples: int
    is_clip: bool
    azimuth_span: AngleSpan
    elevation_span: AngleSpan
    data_hash: str

    @staticmethod
    def from_echoes(echoes: Echoes) -> DatasetInfo:
        spans = compute_angle_span(echoes.azimuth), compute_angle_span(echoes.elevation)
        return DatasetInfo(len(echoes), echoes.shape[-1], echoes.is_clip, *spans, hash_echoes(echoes)[:16])

    def describe_aspects(self) -> str:
        spans = {"azimuth": self.azimuth_span, "elevation": self.elevation_span}
        known = [f"{angle} {format_angle_span(*span)}" for angle, span in spans.items() if span]
        return ", ".join(known) or "aspect angles unknown"


@dataclass(frozen=True)
class Protocol(DatasetInfo):
    """The query set, and how the episodes were sampled. Other fields repeat the arguments of `evaluate`.

    Attributes:
        targets: The labels, in the order of the confusion matrices.
        support: The separate support set; None if the support is sampled from the query set.
        queries: The minimum and maximum number of queries (or tracks) per target over all episodes.
        kept_apart: The type of unit that never occurs in both support and queries.
        units: The number of such groups or views.
        across_groups: Whether each episode enrolls from a single group, and queries a single other one.
        pool_sizes: The minimum and maximum number of adaptation echoes per target over all episodes.
        cautions: Reasons why the results may be optimistic, or do not cover all the data.
    """

    targets: list[str]
    support: DatasetInfo | None
    ways: int | list[int]
    queries: tuple[int, int]
    unknown: int
    episodes: int
    seed: int
    kept_apart: KeepApart
    units: int
    aspect_gap: float
    snr: list[float | None]
    support_snr: float | str | None
    calibrated: bool
    unlabeled: int
    full_split: bool
    track_length: int
    incremental: bool
    adapt: int
    across_groups: bool
    pool_sizes: tuple[int, int]
    cautions: list[str]

    def __str__(self) -> str:
        text = (
            f"{self._describe_episodes()} per target, from "
            f"{self.echoes:,} echoes of {len(self.targets)} targets ({self.describe_aspects()})."
        )
        if support := self.support:
            amount = "all of" if self.full_split else "from"
            text += (
                f" The support is {amount} {support.echoes:,} other echoes ({support.describe_aspects()})."
            )
        if self.incremental:
            text += " Targets are added in sessions: each number of ways keeps the support of the one before."
        if self.unknown:
            text += f" Each episode adds {self.unknown} unknown target{'s' if self.unknown > 1 else ''}."
        if self.unlabeled:
            text += (
                f" Pools have up to {self.unlabeled:,} echoes per target, and no near duplicate of a query."
            )
        if self.adapt:
            text += (
                f" Adaptation uses {_format_range(*self.pool_sizes)} unlabeled echoes per target from the "
                "queries' domain, and no near duplicate of a query. Classifiers are standardized per domain."
            )
        if self.across_groups:
            text += f" Each episode enrolls from one of the {self.units:,} groups, and queries another."
        elif self.kept_apart == "groups":
            text += f" The {self.units:,} groups are kept apart: none supplies both support and queries."
        elif self.kept_apart == "views":
            text += f" Near duplicates stay on one side; the echoes form {self.units:,} distinct views."
        if self.aspect_gap:
            text += f" Queries are at least {self.aspect_gap:g}° from their target's support."
        if self.support_snr is not None or self.snr != [None]:
            extent = "the whole clip" if self.is_clip else f"all {self.samples:,} samples"
            text += f" {self._describe_noise()}; SNR is an echo's mean over {extent}."
        return text if self.calibrated else f"{text} Probabilities are uncalibrated."

    def _describe_episodes(self) -> str:
        ways = "- and ".join(map(str, self.ways)) if isinstance(self.ways, list) else self.ways
        queries = _format_range(*self.queries)
        if self.track_length > 1:
            queries += f" {'track' if queries == '1' else 'tracks'} of {self.track_length} echoes"
        else:
            queries += " query" if queries == "1" else " queries"
        episodes = f"{self.episodes} {'episode' if self.episodes == 1 else 'episodes'}"
        return (
            f"{'A full split' if self.full_split else episodes} (seed {self.seed}), {ways}-way with {queries}"
        )

    def _describe_noise(self) -> str:
        if self.support_snr is None:
            return "Noise is added to the queries only"
        if self.support_snr == "same":
            return "The support has the same SNR as the queries"
        return f"The support has an SNR of {self.support_snr:g} dB"


def _format_range(low: int, high: int) -> str:
    return str(low) if low == high else f"{low} to {high}"


def format_angle_span(low: float, high: float) -> str:
    """Return "0° to 60°", or a single angle if both round to it."""
    return " to ".join(dict.fromkeys(f"{angle:.0f}°" for angle in (low, high)))
