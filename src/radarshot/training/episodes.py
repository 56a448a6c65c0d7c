"""The episode sampler, which training and evaluation share."""

from dataclasses import dataclass

import numpy as np

from radarshot.dsp.sampling import compute_lines_of_sight
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option
from radarshot.training.group_split import GroupSplitter, SupportQueryGroups

# The number of draws in rejection sampling, before the constraints are reported as infeasible.
_MAX_ATTEMPTS = 200


@dataclass(frozen=True)
class Episode:
    """Row indices into the echoes, with one row per class. Unknown classes are last, and have no support."""

    targets: np.ndarray
    """Indices into the sampler's `names`, shape (ways + unknown,)."""
    support: np.ndarray
    """Shape (ways, shots)."""
    queries: np.ndarray
    """Shape (ways + unknown, queries)."""


def get_class_indices(rows: np.ndarray) -> np.ndarray:
    """Return the class index of each element of `rows.ravel()`, for `rows` of shape (classes, echoes)."""
    return np.arange(len(rows)).repeat(rows.shape[1])


class EpisodeSampler:
    """Draws N-way K-shot episodes from labeled echoes.

    Args:
        echoes: The source of the queries and, unless `split` has another, of the support.
        ways: The number of enrolled classes.
        shots: The number of support echoes per class.
        queries: The maximum number of queries per class. It is reduced if a class is too small.
        aspect_gap: The minimum angle between a query and the support echoes of its class, in degrees.
        spare: The number of further echoes that each class must have, for validation.
        unknown: The number of further classes that are queried but not enrolled.
        split: The support's source, and the units that are never divided between support and queries. By
            default, echoes are drawn independently.

    Attributes:
        names: The sorted class labels.
        rows: The row indices of each class.

    Raises:
        InvalidInputError: The echoes have no labels, or too few classes or echoes.
        InvalidParameterError: `ways`, `shots` or `queries` is too small.
    """

    def __init__(
        self,
        echoes: Echoes,
        ways: int,
        shots: int,
        queries: int,
        aspect_gap: float = 0.0,
        spare: int = 0,
        *,
        unknown: int = 0,
        split: SupportQueryGroups | None = None,
    ) -> None:
        if echoes.labels is None:
            raise InvalidInputError(
                "the echoes have no labels. Put each target in its own directory, or pass labels."
            )
        if ways < 2 or shots < 1 or queries < 1:
            raise InvalidParameterError(
                f"an episode needs at least 2 ways, 1 shot and 1 query, not {ways}, {shots} and {queries}."
            )
        self.names, class_indices, counts = np.unique(echoes.labels, return_inverse=True, return_counts=True)
        self.rows = np.split(np.argsort(class_indices, kind="stable"), counts.cumsum()[:-1])
        self.ways, self.shots, self.queries, self.unknown = ways, shots, queries, unknown
        self.aspect_gap = aspect_gap
        self._splitter = None if split is None else GroupSplitter(split, self.names, self.rows, shots)
        self._enrollable = (
            np.ones(len(self.names), bool) if self._splitter is None else self._splitter.enrollable
        )
        self._check_targets()
        if split is None and counts.min() <= shots + spare:
            raise InvalidInputError(
                t"target '{self.names[counts.argmin()]}' has {counts.min()} echoes, but {shots}-shot "
                t"episodes need at least {shots + 1 + spare}. Add echoes, or reduce {Option('shots')}."
            )
        self._independent_query_count = min(queries, int(counts.min()) - shots)
        # Try an independent draw first, so that a few duplicates change only the episodes that they leak in.
        groups_are_duplicates = split is not None and split.unit == "view" and split.support is echoes
        self._tries_independent_draw = groups_are_duplicates and self._independent_query_count > 0
        if aspect_gap:
            self._query_directions = compute_directions(echoes)
            self._support_directions = compute_directions(echoes if split is None else split.support)

    def _check_targets(self) -> None:
        ways, class_count, enrollable_count = self.ways, len(self.names), int(self._enrollable.sum())
        if enrollable_count < ways:
            missing = ", ".join(map(str, self.names[~self._enrollable]))
            note = f", as the support has none of {missing}" if missing else ""
            raise InvalidInputError(
                t"{ways}-way episodes need {ways} targets, but there are {enrollable_count}{note}. "
                t"Add targets, or reduce {Option('ways')}."
            )
        if (max_ways := class_count - self.unknown) < ways:
            hint = t"Set {Option('ways', max_ways)}" if max_ways > 1 else t"Reduce {Option('unknown')}"
            raise InvalidInputError(
                t"{ways} ways and {self.unknown} unknown take {ways + self.unknown} targets, but there are "
                t"{class_count}. {hint}, or add targets."
            )

    def draw_episodes(self, count: int, seed: int) -> list[Episode]:
        """Return `count` episodes. Each has its own seed, so a larger `count` extends the same list."""
        return [self.draw(np.random.default_rng([seed, self.shots, index])) for index in range(count)]

    def draw(self, rng: np.random.Generator) -> Episode:
        """Return one random episode."""
        if self._splitter is None:
            return self._draw_independent(rng)
        if self._tries_independent_draw:
            episode, units = self._draw_independent(rng), self._splitter.groups.query_units
            if not np.isin(units[episode.support], units[episode.queries]).any():
                return episode
        return self._draw_grouped(self._splitter, rng)

    def _draw_independent(self, rng: np.random.Generator) -> Episode:
        targets = self._draw_targets(rng)
        drawn = np.array([self._draw_rows(target, rng) for target in targets])
        return Episode(targets, drawn[: self.ways, : self.shots], drawn[:, self.shots :])

    def _draw_targets(self, rng: np.random.Generator) -> np.ndarray:
        order = rng.permutation(len(self.rows))
        enrolled = np.flatnonzero(self._enrollable[order])[: self.ways]
        return np.concatenate([order[enrolled], np.delete(order, enrolled)[: self.unknown]])

    def _draw_rows(self, target: int, rng: np.random.Generator) -> np.ndarray:
        rows = self.rows[target]
        if self.aspect_gap:
            return np.concatenate(self._draw_with_gap(target, rows, rows, self._independent_query_count, rng))
        return rng.choice(rows, self.shots + self._independent_query_count, replace=False)

    def _draw_grouped(self, splitter: GroupSplitter, rng: np.random.Generator) -> Episode:
        # Some class sets have no valid split, such as three classes on the days (a, b), (b, c) and (c, a).
        for _ in range(_MAX_ATTEMPTS):
            targets = self._draw_targets(rng)
            if split := splitter.split(targets[: self.ways], targets[self.ways :], rng):
                break
        else:
            raise InvalidInputError(
                t"found no split of the {splitter.groups.unit}s that gives {self.ways} targets {self.shots} "
                t"shots and a query each. Reduce {Option('ways')} or {Option('shots')}."
            )
        count = min(self.queries, *map(len, split.queries))
        support, queries = [], []
        for target, support_rows, query_rows in zip(targets, split.support, split.queries, strict=False):
            if self.aspect_gap:
                support_rows, query_rows = self._draw_with_gap(target, support_rows, query_rows, count, rng)
            support.append(rng.choice(support_rows, self.shots, replace=False))
            queries.append(rng.choice(query_rows, count, replace=False))
        queries += [rng.choice(query_rows, count, replace=False) for query_rows in split.queries[self.ways :]]
        return Episode(targets, np.array(support), np.array(queries))

    def _draw_with_gap(
        self,
        target: int,
        support_rows: np.ndarray,
        query_rows: np.ndarray,
        count: int,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw support and query rows that are at least `aspect_gap` apart.

        The queries are the nearest neighbors of one random aspect. Scattered queries would exclude every
        support candidate.
        """
        aspects = self._query_directions[query_rows]
        for _ in range(_MAX_ATTEMPTS):
            shuffled = rng.permutation(len(query_rows))
            nearest = shuffled[np.argsort(-aspects[shuffled] @ aspects[shuffled[0]], kind="stable")][:count]
            max_cosine = (self._support_directions[support_rows] @ aspects[nearest].T).max(1)
            is_allowed = max_cosine <= np.cos(np.radians(self.aspect_gap)) + 1e-12
            if support_rows is query_rows:
                is_allowed[nearest] = False
            if is_allowed.sum() >= self.shots:
                return rng.choice(support_rows[is_allowed], self.shots, replace=False), query_rows[nearest]
        raise InvalidInputError(
            t"target '{self.names[target]}' has too few views for {self.shots} shots {self.aspect_gap:g}° "
            t"from {count} queries. Reduce {Option('aspect_gap')}, {Option('shots')} or {Option('queries')}."
        )


def compute_directions(echoes: Echoes) -> np.ndarray:
    """Return the unit line-of-sight vector of each echo, shape (echoes, 3)."""
    if echoes.azimuth is None or not np.isfinite(echoes.azimuth).all():
        raise InvalidInputError(
            t"{Option('aspect_gap')} needs the azimuth of every echo. Add azimuths, or omit it."
        )
    return compute_lines_of_sight(echoes.azimuth, echoes.elevation)
