"""Grouped splits: each recording or near-duplicate cluster is wholly in the support or in the queries."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, Option

# The unit index of an echo that is excluded from all episodes.
UNUSED = -1

# The assignment of a unit.
_UNASSIGNED, _SUPPORT, _QUERIES = range(3)
_MAX_ATTEMPTS = 10


@dataclass(frozen=True)
class SupportQueryGroups:
    """The support candidates, and the unit index of each support candidate and each query candidate.

    A unit is a set of echoes that an episode never divides between support and queries. Both arrays use one
    numbering, from 0.
    """

    support: Echoes
    support_units: np.ndarray
    query_units: np.ndarray
    unit: str
    """The name of a unit in messages: "group", "view" or "echo"."""


class CandidateRows(NamedTuple):
    """The candidate rows of one episode, for each of its classes."""

    support: list[np.ndarray]
    queries: list[np.ndarray]


class _ClassRows(NamedTuple):
    support_rows: np.ndarray
    query_rows: np.ndarray
    units: np.ndarray
    support_counts: np.ndarray
    """The number of `support_rows` in each of `units`."""


class GroupSplitter:
    """Assigns about half of each class's units to the support at random, and the rest to the queries.

    A unit that classes share, such as a day, is assigned once. Specimens are split within their class.
    """

    def __init__(
        self, groups: SupportQueryGroups, names: np.ndarray, query_rows: list[np.ndarray], shots: int
    ) -> None:
        self.groups, self.shots = groups, shots
        labels = np.asarray(groups.support.labels)
        order = np.argsort(labels, kind="stable")
        starts = np.searchsorted(labels, names, "left", order)
        ends = np.searchsorted(labels, names, "right", order)
        self._classes = [
            self._index_class(order[start:end], rows)
            for start, end, rows in zip(starts, ends, query_rows, strict=True)
        ]
        self.enrollable = np.array([len(entry.support_rows) > 0 for entry in self._classes])
        for index in np.flatnonzero(self.enrollable):
            self._check_shots(names[index], self._classes[index])
        # A unit with only support candidates or only query candidates has a fixed assignment.
        units = np.arange(max(groups.support_units.max(), groups.query_units.max()) + 1)
        self._fixed_assignment = np.full(len(units), _UNASSIGNED, np.int8)
        self._fixed_assignment[~np.isin(units, groups.query_units)] = _SUPPORT
        self._fixed_assignment[~np.isin(units, groups.support_units)] = _QUERIES

    def _index_class(self, support_rows: np.ndarray, query_rows: np.ndarray) -> _ClassRows:
        support_rows = support_rows[self.groups.support_units[support_rows] != UNUSED]
        query_rows = query_rows[self.groups.query_units[query_rows] != UNUSED]
        support_units = self.groups.support_units[support_rows]
        units = np.union1d(support_units, self.groups.query_units[query_rows])
        support_counts = np.bincount(np.searchsorted(units, support_units), minlength=len(units))
        return _ClassRows(support_rows, query_rows, units, support_counts)

    def _check_shots(self, name: object, entry: _ClassRows) -> None:
        has_queries = np.isin(entry.units, self.groups.query_units[entry.query_rows])
        held_out_count = entry.support_counts[has_queries].min()
        if (max_shots := len(entry.support_rows) - held_out_count) < self.shots:
            note = f" once a {self.groups.unit} is held out for the queries" if held_out_count else ""
            echoes = "1 echo" if max_shots == 1 else f"{max_shots} echoes"
            raise InvalidInputError(
                t"target '{name}' has {echoes} to enroll{note}, too few for {self.shots}-shot episodes. "
                t"Add echoes, or reduce {Option('shots')}."
            )

    def split(
        self, enrolled: np.ndarray, unknown: np.ndarray, rng: np.random.Generator
    ) -> CandidateRows | None:
        """Return a random split that gives each enrolled class its shots and a query, or None."""
        entries = [self._classes[index] for index in enrolled]
        smallest_first = sorted(entries, key=lambda entry: len(entry.support_rows))
        for _ in range(_MAX_ATTEMPTS):
            assignment = self._fixed_assignment.copy()
            for entry in smallest_first:
                self._assign_units(entry, assignment, rng)
            support = [self._select_support_rows(entry, assignment) for entry in entries]
            queries = [self._select_query_rows(entry, assignment) for entry in entries]
            if min(map(len, support)) >= self.shots and min(map(len, queries)) > 0:
                for entry in (self._classes[index] for index in unknown):
                    rows = self._select_query_rows(entry, assignment)
                    # An unknown class has no support, so its rows in support units are a safe fallback.
                    queries.append(rows if len(rows) else entry.query_rows)
                return CandidateRows(support, queries)
        return None

    def _assign_units(self, entry: _ClassRows, assignment: np.ndarray, rng: np.random.Generator) -> None:
        """Assign the class's open units: half of all to the support, or more if `shots` requires it."""
        in_support = assignment[entry.units] == _SUPPORT
        unassigned = rng.permutation(np.flatnonzero(assignment[entry.units] == _UNASSIGNED))
        cumulative_counts = np.cumsum(
            np.append(entry.support_counts[in_support].sum(), entry.support_counts[unassigned])
        )
        min_unit_count = int(np.searchsorted(cumulative_counts, self.shots))
        unit_count = max(min_unit_count, len(entry.units) // 2 - int(in_support.sum()))
        assignment[entry.units[unassigned[:unit_count]]] = _SUPPORT
        assignment[entry.units[unassigned[unit_count:]]] = _QUERIES

    def _select_support_rows(self, entry: _ClassRows, assignment: np.ndarray) -> np.ndarray:
        return entry.support_rows[assignment[self.groups.support_units[entry.support_rows]] == _SUPPORT]

    def _select_query_rows(self, entry: _ClassRows, assignment: np.ndarray) -> np.ndarray:
        return entry.query_rows[assignment[self.groups.query_units[entry.query_rows]] != _SUPPORT]
