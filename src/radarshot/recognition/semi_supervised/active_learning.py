"""Active learning: the unlabeled echoes whose labels would be most informative."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from radarshot.echoes import Echoes
from radarshot.exceptions import InvalidParameterError, Option
from radarshot.methods import Model, resolve
from radarshot.persistence.atomic import PathLike
from radarshot.preparation import fit_preparation
from radarshot.recognition.detection import (
    compute_detection_statistic,
    compute_power_profiles,
    fit_min_statistic,
    is_constant_signal,
)
from radarshot.recognition.semi_supervised.graph import LABEL_VARIANCE, Graph
from radarshot.recognition.semi_supervised.pool import MAX_POOL_VIEWS, Pool
from radarshot.recognition.semi_supervised.subsampling import subsample_echoes
from radarshot.recognition.support_set import wrap_array
from radarshot.utils.limits import check_limit

_PRIOR_PRECISION = 0.002
# The echoes above this quantile of the detection statistic set the detection threshold.
_STRONG_QUANTILE = 0.9
# A weak target is worth a label, so only echoes below this fraction of that threshold are skipped.
_EMPTY_THRESHOLD_RATIO = 2 / 3


def suggest(
    pool: Echoes | ArrayLike,
    count: int,
    labeled: Echoes | ArrayLike | None = None,
    *,
    tracks: ArrayLike | None = None,
    model: Model | PathLike | None = None,
) -> np.ndarray:
    """Select the echoes of `pool` to label next.

    Each is the echo whose label most reduces the posterior variance of label propagation over the pool.

    Args:
        pool: `Echoes`, or an array of range profiles. Any labels are ignored.
        count: The number of echoes to select.
        labeled: The echoes that are already labeled, or their rows in `pool`.
        tracks: The track of each echo of the pool, if known.
        model: A model, its file, or the name of a method that needs no training.

    Returns:
        Rows of `pool`, the most informative first. There are fewer than `count` only if the pool has no more
        distinct echoes.

    Example:
        >>> rs.suggest(rs.simulate.point_targets(3, 20), 6).shape
        (6,)
    """
    if not isinstance(count, Integral) or count < 0:
        raise InvalidParameterError(
            t"{Option('count')} must be a number of echoes, such as 10, not {count!r}."
        )
    check_limit(count, MAX_POOL_VIEWS, "suggestions", "Label those, and then ask for more.")
    echoes = pool if isinstance(pool, Echoes) else _to_echoes(pool, labeled)
    views, labeled = Pool.of(echoes, tracks), _resolve_labeled(labeled, echoes)
    has_target, copies = ~_is_noise(views.echoes, labeled), []
    if labeled is not None:
        views = views.conform_to(labeled)
        copies = list(views.find_copies(labeled))
    # Noise is skipped only if enough other echoes remain.
    if np.delete(has_target, copies).sum() >= count:
        views = views[has_target]
    nodes, node_tracks = views.echoes, views.tracks
    if labeled is not None:
        views, nodes, node_tracks = _prepend_labeled(views, labeled)
    if count == 0 or len(views) < 2:
        return views.rows[:count]
    # Some methods cannot enroll fewer than two classes.
    graph = Graph.from_echoes(resolve(model).suited_to(nodes), nodes, np.arange(len(nodes)) % 2, node_tracks)
    labeled_count = len(nodes) - len(views)
    return views.rows[select_most_informative(graph, labeled_count, min(count, len(views))) - labeled_count]


def select_most_informative(graph: Graph, labeled_count: int, count: int) -> np.ndarray:
    """Greedily select the nodes whose labels remove the most variance, given the first `labeled_count`."""
    covariance = np.linalg.inv(graph.compute_precision(_PRIOR_PRECISION, labeled_count))
    is_labeled, selected = np.arange(len(covariance)) < labeled_count, []
    for _ in range(count):
        # Σ-optimality alone favors large classes, and V-optimality outliers. This is their geometric mean.
        sigma_gain, v_gain = covariance.sum(0) ** 2, np.einsum("ij,ij->j", covariance, covariance)
        gain = np.sqrt(sigma_gain * v_gain) / (covariance.diagonal() + LABEL_VARIANCE)
        selected.append(best := np.where(is_labeled, -1, gain).argmax())
        is_labeled[best] = True
        covariance -= np.outer(covariance[best], covariance[best] / (covariance[best, best] + LABEL_VARIANCE))
    return np.array(selected)


def _prepend_labeled(views: Pool, labeled: Echoes) -> tuple[Pool, Echoes, np.ndarray]:
    """Return the unlabeled views, the nodes (labeled echoes, then those views) and their tracks."""
    is_new = np.ones(len(views), bool)
    is_new[list(views.find_copies(labeled))] = False
    sample = labeled[subsample_echoes(labeled, MAX_POOL_VIEWS)[0]]
    # The copies are dropped only afterward, as the labeled echoes inherit their tracks.
    nodes, tracks = views.build_nodes(sample)
    is_kept = np.pad(is_new, (len(sample), 0), constant_values=True)
    return views[is_new], nodes[is_kept], tracks[is_kept]


def _is_noise(echoes: Echoes, labeled: Echoes | None) -> np.ndarray:
    """Return whether each echo is far below a detection threshold fitted to the pool's strongest echoes."""
    if len(echoes) == 0:
        return np.zeros(0, bool)
    reference = echoes if labeled is None else labeled
    preparation = fit_preparation(reference, np.zeros(len(reference), int))
    power = compute_power_profiles(preparation.compute_magnitude(echoes), is_constant_signal(echoes))
    statistics = compute_detection_statistic(power)
    strong = power[statistics >= np.quantile(statistics, _STRONG_QUANTILE)]
    return statistics < _EMPTY_THRESHOLD_RATIO * fit_min_statistic(strong, np.zeros(len(strong), int))


def _resolve_labeled(labeled: Echoes | ArrayLike | None, pool: Echoes) -> Echoes | None:
    if labeled is None or np.shape(labeled)[:1] == (0,):
        return None
    if isinstance(labeled, Echoes):
        return labeled
    if np.ndim(labeled) > 1:
        return _to_echoes(labeled, pool)
    try:
        echoes = pool[np.atleast_1d(labeled)]
    except IndexError as error:
        raise InvalidParameterError(
            t"{Option('labeled')} takes echoes, or their rows in the pool: {error}."
        ) from None
    return echoes if len(echoes) else None


def _to_echoes(values: ArrayLike, reference: object) -> Echoes:
    """Read an array in the domain and gain of `reference`, if that is `Echoes`."""
    return wrap_array(np.asarray(values), reference) if isinstance(reference, Echoes) else Echoes(values)
