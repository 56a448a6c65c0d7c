"""Prevents leakage between the support set and the queries of an episode.

Each echo is assigned to a unit, and an episode never has one unit on both sides. A unit is a group (a
recording, day or specimen that the data names) or a view (a cluster of near-duplicate echoes).

Throughout, `sets` is `[queries]`, or `[queries, support]` if the support comes from another set.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from radarshot.dsp.duplicates import cluster_near_duplicates
from radarshot.dsp.sampling import find_repeated_rows
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, Option
from radarshot.training.group_split import UNUSED, SupportQueryGroups
from radarshot.utils.formatting import format_list

KeepApart = Literal["groups", "views", "nothing"]

_MIXED_GROUPS_CAUTION = "The groups are mixed, so one recording can supply both support and queries."


@dataclass(frozen=True)
class Separation:
    """The constraint on episode sampling.

    Attributes:
        split: The unit of each support and query echo; None if sampling is unconstrained.
        kept_apart: The type of unit. It is weaker than the requested one if the data has no such units.
        unit_count: The number of groups or views.
        cautions: Warnings about leakage and excluded echoes.
    """

    split: SupportQueryGroups | None
    kept_apart: KeepApart
    unit_count: int = 0
    cautions: list[str] = field(default_factory=list)


def separate_groups(queries: Echoes, support: Echoes | None, keep_apart: KeepApart, ways: int) -> Separation:
    """Assign echoes to units: their groups if they have any, and otherwise near-duplicate clusters.

    Raises:
        InvalidInputError: Some targets have two groups, but fewer than `ways` do.
    """
    sets = [queries] if support is None else [queries, support]
    cautions = _describe_unmatched_labels(sets, "Excluded")
    if keep_apart == "groups" and all(echoes.groups is not None for echoes in sets):
        if separation := _separate_by_group(sets, ways, cautions):
            return separation
        cautions.append(
            "Each target has a single group, so the results hold within one recording or specimen. "
            "Accuracy on another may be lower."
        )
    elif _has_shared_groups(sets):
        cautions.append(_MIXED_GROUPS_CAUTION)
    if keep_apart == "nothing":
        cautions += describe_duplicates(_merge(sets) or queries)
        return Separation(_assign_singleton_units(sets), "nothing", cautions=cautions)
    return _separate_by_view(sets, ways, cautions)


def inspect_full_split(queries: Echoes, support: Echoes) -> Separation:
    """Return no constraint, as a full split uses every echo, but cautions about what its sets share."""
    sets = [queries, support]
    cautions = _describe_unmatched_labels(sets, "Enrolled but never queried")
    cautions += [_MIXED_GROUPS_CAUTION] if _has_shared_groups(sets) else []
    return Separation(None, "nothing", cautions=cautions + describe_duplicates(_merge(sets) or queries))


def describe_duplicates(echoes: Echoes) -> list[str]:
    """Return a caution if `echoes` has exact duplicates, and otherwise an empty list."""
    count = len(find_repeated_rows(echoes.values))
    return [f"{count:,} echoes are duplicates, and can occur in both support and queries."] if count else []


def _describe_unmatched_labels(sets: list[Echoes], support_only_status: str) -> list[str]:
    """List labels that only one set has, as a spelling difference would silently drop a target."""
    query_labels, support_labels = np.asarray(sets[0].labels), np.asarray(sets[-1].labels)
    unmatched = {
        "Never enrolled, as the support set lacks them": np.setdiff1d(query_labels, support_labels),
        f"{support_only_status}, as only the support set has them": np.setdiff1d(
            support_labels, query_labels
        ),
    }
    return [f"{reason}: {format_list(names.tolist())}." for reason, names in unmatched.items() if len(names)]


def _has_shared_groups(sets: list[Echoes]) -> bool:
    query_groups, support_groups = sets[0].groups, sets[-1].groups
    if query_groups is None or support_groups is None:
        return False
    return (
        len(np.union1d(query_groups, support_groups)) > 1
        and len(np.intersect1d(query_groups, support_groups)) > 0
    )


def _separate_by_group(sets: list[Echoes], ways: int, cautions: list[str]) -> Separation | None:
    """Use the groups as units. Return None if no target has two groups."""
    labels = _concatenate(echoes.labels for echoes in sets)
    groups = np.unique(_concatenate(echoes.groups for echoes in sets), return_inverse=True)[1]
    # A duplicate of an echo in another group would leak between the two groups.
    merged = _merge(sets)
    duplicate_rows = [
        row
        for row, original in (find_repeated_rows(merged.values) if merged else [])
        if labels[row] == labels[original] and groups[row] != groups[original]
    ]
    groups[duplicate_rows] = UNUSED
    excluded, usable_count = _find_single_unit_targets(sets, groups)
    if usable_count == 0:
        return None
    if excluded and usable_count < ways:
        hint = f"Use {usable_count} ways, add" if usable_count > 1 else "Add"
        raise InvalidInputError(
            t"Targets with a single group cannot be enrolled ({format_list(excluded)}), which leaves "
            t"{usable_count} targets for {ways} ways. {hint} a second group of each, or mix the groups with "
            t"{Option('keep_apart', 'views')}."
        )
    if excluded:
        cautions.append(f"Never enrolled, for lack of a second group: {format_list(excluded)}.")
    if duplicate_rows:
        cautions.append(f"{len(duplicate_rows):,} echoes duplicate those of another group, and are excluded.")
    return Separation(
        _assign_units(sets, groups, "group", excluded), "groups", int(groups.max()) + 1, cautions
    )


def _separate_by_view(sets: list[Echoes], ways: int, cautions: list[str]) -> Separation:
    """Use near-duplicate clusters as units."""
    labels = _concatenate(echoes.labels for echoes in sets)
    views = cluster_near_duplicates(merged) if (merged := _merge(sets)) else np.arange(len(labels))
    excluded, usable_count = _find_single_unit_targets(sets, views)
    if excluded and len(sets) == 1 and usable_count >= ways:
        cautions.append(f"Never enrolled, as all their echoes are near duplicates: {format_list(excluded)}.")
    elif excluded:
        # These targets are needed, so each of their echoes becomes its own unit.
        is_single_view = np.isin(labels, excluded)
        if is_single_view.sum() > len(excluded):
            cautions.append(
                f"All echoes of {format_list(excluded)} are near duplicates, so their queries repeat their "
                "support. Accuracy on another view may be lower."
            )
        views[is_single_view] = len(views) + np.arange(is_single_view.sum())
        excluded = []
    distinct, views = np.unique(views, return_inverse=True)
    if len(distinct) == len(views) and not excluded:
        return Separation(_assign_singleton_units(sets), "nothing", cautions=cautions)
    return Separation(_assign_units(sets, views, "view", excluded), "views", len(distinct), cautions)


def _assign_singleton_units(sets: list[Echoes]) -> SupportQueryGroups | None:
    return None if len(sets) == 1 else _assign_units(sets, np.arange(sum(map(len, sets))), "echo", [])


def _assign_units(
    sets: list[Echoes], units: np.ndarray, unit_name: str, excluded: list[Any]
) -> SupportQueryGroups:
    """Split `units`, which covers all of `sets`, by side. The `excluded` targets are never enrolled."""
    queries, support = sets[0], sets[-1]
    support_units = np.where(np.isin(np.asarray(support.labels), excluded), UNUSED, units[-len(support) :])
    return SupportQueryGroups(support, support_units, units[: len(queries)], unit_name)


def _find_single_unit_targets(sets: list[Echoes], units: np.ndarray) -> tuple[list[Any], int]:
    """Of the targets on both sides, return those with a single unit, and the number of the others."""
    targets = np.intersect1d(np.asarray(sets[0].labels), np.asarray(sets[-1].labels))
    labels, units = _concatenate(echoes.labels for echoes in sets)[units != UNUSED], units[units != UNUSED]
    _, first_rows, class_indices = np.unique(labels, return_index=True, return_inverse=True)
    single_unit = np.setdiff1d(targets, labels[units != units[first_rows][class_indices]]).tolist()
    return single_unit, len(targets) - len(single_unit)


def _concatenate(columns: Iterable[np.ndarray | None]) -> np.ndarray:
    return np.concatenate([np.asarray(column) for column in columns])


def _merge(sets: list[Echoes]) -> Echoes | None:
    """Concatenate the sets. Return None if they were measured differently, and so share no duplicates."""
    if len(sets) == 1:
        return sets[0]
    return None if any(sets[0].spec.find_differences(sets[1].spec)) else Echoes.concatenate(sets)
