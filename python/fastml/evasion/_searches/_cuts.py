"""A model's splits, restated exactly in the values that an attacker moves.

Behind a scaler, rounding decides on which side of a threshold a value falls. It is monotone, so
the last value that goes left is found by bisection through the user's own steps.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from fastml._base.types import BoolArray, FloatArray, IntArray
from fastml._convert import ImportedBooster
from fastml._threat import to_float32
from fastml._trees import TreeEnsemble, TreeModel
from fastml.evasion._features import PROBE_CELLS
from fastml.evasion._scene import Scene

# How fast the steps away from a first guess grow, until they pass the cut.
_GALLOP = 4


@dataclass(frozen=True, eq=False)
class Cuts:
    """What the compiled search needs beside the ``TreeEnsemble``."""

    sources: IntArray  # (features,): the column that moves each, or -1
    below: FloatArray  # (splits of all trees,): for a number, the last valid value that goes left
    above: FloatArray  # and the first that goes right
    level_features: FloatArray  # (levels, features): each feature, when its source has that level


@dataclass(frozen=True, eq=False)
class _Ranks:
    """Numbers the valid values near some cuts in order: integers, float32 or float64."""

    whole: BoolArray
    float32: BoolArray

    def take(self, at: IntArray) -> "_Ranks":
        return _Ranks(self.whole[at], self.float32[at])

    def floor(self, values: FloatArray) -> IntArray:
        """The rank of the last valid value that is at most each of these."""
        ranks = np.abs(values).view(np.int64)
        if self.float32.any():
            narrow = np.abs(to_float32(values, -np.inf)).astype(np.float32)
            ranks = np.where(self.float32, narrow.view(np.int32), ranks)
        integers = np.floor(np.where(self.whole, values, 0)).astype(np.int64)
        return np.where(self.whole, integers, np.where(values < 0, -ranks, ranks))

    def values(self, ranks: IntArray) -> FloatArray:
        sizes = np.abs(ranks).view(np.float64)
        if self.float32.any():
            narrow = np.where(self.float32, np.abs(ranks), 0).astype(np.int32).view(np.float32)
            sizes = np.where(self.float32, narrow, sizes)
        return np.where(self.whole, ranks, np.where(ranks < 0, -sizes, sizes))

    def around(self, last: IntArray) -> tuple[FloatArray, FloatArray]:
        """The values of these ranks, and of the next."""
        return self.values(last), self.values(last + 1)


def _ranks_near(scene: Scene, columns: IntArray, values: FloatArray) -> _Ranks:
    float32 = scene.region.float32[columns]
    # Beyond this size, every float is an integer.
    is_small = np.abs(values) < np.where(float32, 2.0**23, 2.0**52)
    return _Ranks(scene.region.whole[columns] & is_small, float32)


def trees_of(scene: Scene) -> TreeEnsemble | None:
    """Trees that route the scene's features as the model does, if it is a sum of trees."""
    model = scene.scorer
    if not isinstance(model, ImportedBooster):
        return model._tree_ensemble() if isinstance(model, TreeModel) else None
    rows, indicators = scene.learner_input(), np.zeros(model.n_features_in_, bool)
    is_sparse = scipy.sparse.issparse(rows) and model._skips_absent_cells
    if is_sparse and not rows.tocsr().data.all():
        # A step stores zeros, which the model then tells from absent cells.
        return None
    if scene.feature_map is not None and (sources := scene.feature_map.sources()) is not None:
        is_binary = np.isin(_level_features(scene, len(indicators)), (0, 1)).all(axis=0)
        is_binary &= np.isin(scene.transform(scene.table.X), (0, 1)).all(axis=0)
        indicators = is_binary & (sources >= 0) & (scene.region.n_levels[sources] > 0)
    return model._trees_for_rows(indicators, sparse=is_sparse)


def find_cuts(scene: Scene, trees: TreeEnsemble) -> Cuts | None:
    """None unless each feature follows one column, and rises with it if it is a number."""
    mapping, n_levels = scene.feature_map, scene.region.n_levels
    sources = np.arange(trees.n_features) if mapping is None else mapping.sources()
    if sources is None:
        return None
    is_number = (sources >= 0) & (n_levels[sources] == 0)
    all_features = np.concatenate([tree.features for tree in trees.float64_trees])
    all_thresholds = np.concatenate([tree.thresholds for tree in trees.float64_trees])
    splits = np.flatnonzero(is_number[all_features])
    if np.isnan(all_thresholds[splits]).any():
        # The model takes these numbers as codes of categories.
        return None
    splits = splits[np.isfinite(all_thresholds[splits])]
    is_changed = np.full(len(sources), mapping is not None and scene.has_steps)
    is_changed[scene.unchanged_features] = False

    # An infinite threshold sends every number the same way.
    largest, is_lowest = np.finfo(np.float64).max, np.isneginf(all_thresholds)
    below, above = np.where(is_lowest, -np.inf, largest), np.where(is_lowest, -largest, np.inf)
    at = splits[~is_changed[all_features[splits]]]
    ranks = _ranks_near(scene, sources[all_features[at]], all_thresholds[at])
    below[at], above[at] = ranks.around(ranks.floor(all_thresholds[at]))
    if len(at := splits[is_changed[all_features[splits]]]):
        if (sides := _through_steps(scene, sources, all_features[at], all_thresholds[at])) is None:
            return None
        below[at], above[at] = sides
    return Cuts(sources.astype(np.int64), below, above, _level_features(scene, trees.n_features))


def _through_steps(
    scene: Scene, sources: IntArray, features: IntArray, thresholds: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """The values on both sides of each threshold. None if a feature falls as its column rises."""
    mapping = scene.feature_map
    assert mapping is not None
    slopes = np.asarray(mapping.matrix.sum(axis=0))
    if (slopes[features] <= 0).any():
        return None
    # Complex numbers sort as pairs.
    pairs, inverse = np.unique(features + 1j * thresholds, return_inverse=True)
    distinct = pairs.real.astype(np.intp)
    offsets = mapping.offsets[scene.table.missing.argmin(axis=0)[sources[distinct]], distinct]
    guesses = (pairs.imag - offsets) / slopes[distinct]
    widths = np.abs(guesses) + np.abs(offsets) / slopes[distinct] + 2
    ranks, last = _bisect(scene, sources[distinct], distinct, pairs.imag, guesses, widths)
    below, above = ranks.around(last)
    return below[inverse], above[inverse]


def _level_features(scene: Scene, n_features: int) -> FloatArray:
    n_levels, columns = scene.region.n_levels, scene.region.categorical
    if not len(columns):
        return np.empty((0, n_features))
    probes = scene.table.probes(n_levels.max())
    probes[:, columns] = np.minimum(np.arange(len(probes))[:, None], n_levels[columns] - 1)
    return np.ascontiguousarray(scene.transform(scene.table.query_probes(probes)))


def _bisect(
    scene: Scene,
    columns: IntArray,
    features: IntArray,
    thresholds: FloatArray,
    guesses: FloatArray,
    widths: FloatArray,
) -> tuple[_Ranks, IntArray]:
    """The rank of the last value within the bounds that goes left, or of the one before them."""
    least, most = scene.region.lower.min(axis=0)[columns], scene.region.upper.max(axis=0)[columns]
    guesses = np.clip(guesses, least, most)
    ranks = _ranks_near(scene, columns, guesses)
    low = ranks.floor(np.maximum(guesses - widths, least)) - 1
    high = ranks.floor(np.minimum(guesses + widths, most)) + 1
    tried, at, step = ranks.floor(guesses), np.arange(len(columns)), 1
    while len(at):
        values = ranks.take(at).values(tried)
        goes_left = _read(scene, columns[at], values, features[at]) <= thresholds[at]
        low[at[goes_left]], high[at[~goes_left]] = tried[goes_left], tried[~goes_left]
        is_open = low[at] + 1 < high[at]
        at, goes_left = at[is_open], goes_left[is_open]
        # Halved first, lest the difference overflow.
        stride = np.clip(high[at] // 2 - low[at] // 2, 1, step)
        tried = np.where(goes_left, low[at] + stride, high[at] - stride)
        step = min(step * _GALLOP, 2**62)
    return ranks, low


def _read(scene: Scene, columns: IntArray, values: FloatArray, features: IntArray) -> FloatArray:
    """Each feature when its column has that value. One probe serves a value of every column."""
    order = np.argsort(columns, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(columns[order], columns[order])
    assert scene.feature_map is not None
    batch = max(1, PROBE_CELLS // max(scene.feature_map.matrix.shape))
    results = np.empty_like(values)
    for first in range(0, places.max() + 1, batch):
        at = np.flatnonzero((first <= places) & (places < first + batch))
        rows = places[at] - first
        probes = scene.table.probes(rows.max() + 1)
        probes[rows, columns[at]] = values[at]
        results[at] = scene.transform(scene.table.query_probes(probes))[rows, features[at]]
    return results
