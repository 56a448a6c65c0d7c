"""Train/test splits of one set of targets, from the most to the least prone to leakage."""

from typing import Literal, get_args

import numpy as np

from radarshot.dsp.duplicates import cluster_near_duplicates
from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidInputError, InvalidParameterError, Option

Split = Literal["as-published", "aspect-blocked", "unseen-targets"]

_TEST_FRACTION = 0.2
# Guard bands around a test sector, in degrees. The common elevations 15° and 17° give nearly the same view.
_AZIMUTH_GUARD, _ELEVATION_GUARD = 2.0, 3.0
# The maximum azimuth guard band, as a fraction of the azimuth span.
_MAX_GUARD_FRACTION = 0.05


def split(echoes: Echoes, protocol: Split, seed: int = 0) -> tuple[Echoes, Echoes]:
    """Split labeled echoes into a training set and a test set.

    - "as-published" tests a random 20% of the echoes, so duplicates and near duplicates occur in both sets.
    - "aspect-blocked" tests 20% of each target's distinct views: one azimuth sector at every elevation, or
      one elevation sector if there are many elevations and they span more. Views within 2° in azimuth (less
      for a span under 40°) or 3° in elevation of the sector are in neither set, nor are those of unknown
      angle. Near duplicates stay together, so a target with one distinct view is never tested.
    - "unseen-targets" tests half of the targets, rounded up, which are then enrolled from a few echoes.

    Args:
        echoes: Labeled echoes.
        protocol: One of the three names above.
        seed: Seeds the choice of echoes, sectors or targets.

    Returns:
        The training set and the test set.

    Raises:
        InvalidParameterError: `protocol` is unknown.
        InvalidInputError: The echoes are unlabeled, or too few or too similar to fill both sets.

    Example:
        >>> import radarshot as rs
        >>> train, test = rs.evaluation.split(rs.simulate.point_targets(4, 20), "unseen-targets")
        >>> len(train), len(test)
        (40, 40)
    """
    if protocol not in (choices := get_args(Split)):
        raise InvalidParameterError(
            t"{Option('protocol')} must be one of {', '.join(choices)}, not {protocol!r}."
        )
    if echoes.labels is None:
        raise InvalidInputError(
            "A split needs labels. Put each target in its own directory, or provide labels."
        )
    rng, names = np.random.default_rng(seed), np.unique(echoes.labels)
    is_test, is_guard = np.zeros((2, len(echoes)), bool)
    if protocol == "as-published":
        is_test = rng.permutation(len(echoes)) < round(_TEST_FRACTION * len(echoes))
    elif protocol == "unseen-targets":
        is_test = np.isin(echoes.labels, rng.permutation(names)[len(names) // 2 :])
    else:
        # The first echo of each near-duplicate cluster decides for the whole cluster.
        _, first_rows, views = np.unique(
            cluster_near_duplicates(echoes), return_index=True, return_inverse=True
        )
        for name in names:
            rows = first_rows[echoes.labels[first_rows] == name]
            is_test[rows], is_guard[rows] = _sample_sector(*_choose_split_angle(echoes[rows]), rng)
            if is_test[rows].any() and (is_test | is_guard)[rows].all():
                raise InvalidInputError(
                    f"The views of '{name}' are too close together for the aspect-blocked protocol. "
                    "Give each echo's azimuth, or add views."
                )
        is_test, is_guard = is_test[first_rows[views]], is_guard[first_rows[views]]
    is_train = ~is_test & ~is_guard
    if not (is_test.any() and is_train.any()):
        raise InvalidInputError(
            f"The {len(echoes):,} echoes are too few or too similar for the {protocol} protocol. "
            "Add views or targets."
        )
    return echoes[is_train], echoes[is_test]


def _choose_split_angle(views: Echoes) -> tuple[np.ndarray, float]:
    """Return each view's azimuth or elevation, and the guard band. Without angles, use the row index."""
    azimuth, elevation = _unwrap_angles(views.azimuth), _unwrap_angles(views.elevation)
    if elevation is not None:
        # With fewer distinct elevations, a single one would exceed the test fraction.
        is_dense = len(np.unique(elevation[np.isfinite(elevation)].round())) >= 1 / _TEST_FRACTION
        if azimuth is None or (is_dense and np.nanmax(elevation) > np.nanmax(azimuth)):
            return elevation, _ELEVATION_GUARD
    if azimuth is None:
        return np.arange(len(views)), 0.0
    return azimuth, min(_AZIMUTH_GUARD, _MAX_GUARD_FRACTION * np.nanmax(azimuth))


def _unwrap_angles(angles: np.ndarray | None) -> np.ndarray | None:
    """Return degrees from the start of the angles' span; None if over half are unknown, or all are equal."""
    if angles is None or np.isfinite(angles).mean() < 0.5:
        return None
    distinct = np.unique(angles[np.isfinite(angles)] % 360)
    start = distinct[np.diff(distinct, prepend=distinct[-1] - 360).argmax()]
    return (angles % 360 - start) % 360 if len(distinct) > 1 else None


def _sample_sector(
    angles: np.ndarray, guard: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the views in a random sector, and of those in its guard band or without an angle."""
    known = np.sort(angles[np.isfinite(angles)])
    count = round(_TEST_FRACTION * len(known))
    if count == 0:
        return np.zeros(len(angles), bool), np.zeros(len(angles), bool)
    first = rng.integers(len(known) - count + 1)
    low, high = known[[first, first + count - 1]]
    is_inside = (low <= angles) & (angles <= high)
    distance = np.minimum((low - angles) % 360, (angles - high) % 360)
    return is_inside, ~is_inside & ((distance < guard) | np.isnan(angles))
