"""All that fastml reads or writes of scikit-learn's private state, and the tested versions."""

import functools
import itertools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn

from fastml._base.batches import batches
from fastml._base.types import Array, BoolArray, FloatArray, IntArray, Matrix
from fastml._convert._float32 import for_float32_rows
from fastml._trees import Nodes, Tree, TreeEnsemble

TESTED_VERSIONS = ("1.9", "1.10")
_NODE_FIELDS = (
    "feature",
    "impurity",
    "missing_go_to_left",
    "n_node_samples",
    "weighted_n_node_samples",
)


def warn_of_untested_version(model: Any) -> None:
    """A later scikit-learn may keep state that no converter knows to read."""
    if ".".join(sklearn.__version__.split(".")[:2]) not in TESTED_VERSIONS:
        warnings.warn(
            f"fastml converts the models of scikit-learn {' and '.join(TESTED_VERSIONS)}, and this "
            f"is {sklearn.__version__}. Whatever that version adds to a fitted "
            f"{type(model).__name__} is lost. The converted model is compared with the original "
            "on a few rows only, and bounds proven for it may not hold for the original.",
            stacklevel=3,
        )


def neighbor_rows_in_place(model: Any) -> Matrix:
    """The training rows of a nearest-neighbour model."""
    return model._fit_X


def neighbor_rows(model: Any) -> Matrix:
    """A copy of them."""
    return neighbor_rows_in_place(model).copy()


def neighbor_targets(model: Any) -> Array:
    """A copy of their targets; for a classifier, as indices into ``classes_``."""
    return np.array(model._y)


def density_rows(model: Any) -> tuple[FloatArray, FloatArray | None]:
    """Copies of the training rows of a kernel density, and of their weights."""
    tree = model.tree_
    return np.array(tree.data), None if tree.sample_weight is None else np.array(tree.sample_weight)


def kernel_gamma(model: Any) -> float:
    """The number that an SVM's ``gamma``, which may be a word, stood for in its fit."""
    return float(model._gamma)


def tree_categories(model: Any) -> dict[int, Array]:
    """For each categorical column of a tree or forest, the value that each code stands for."""
    if (is_categorical := getattr(model, "is_categorical_", None)) is None:
        return {}
    columns, counts = np.flatnonzero(is_categorical).tolist(), model._categorical_counts
    if takes_codes(model):
        return {at: np.arange(counts[at]) for at in columns}
    # The encoder lists NaN after the counted ones.
    found = zip(columns, model._categorical_encoder.categories_, strict=True)
    return {at: values[: counts[at]] for at, values in found}


def takes_codes(model: Any) -> bool:
    """Whether this is one tree of a forest with categories, which cannot predict on its own."""
    is_categorical = getattr(model, "is_categorical_", None) is not None
    return is_categorical and getattr(model, "_categorical_encoder", True) is None


def categories_going_left(tree: Any, nodes: IntArray, n_categories: int) -> BoolArray:
    """Whether each of these splits of a ``tree_`` sends each code left; (nodes, categories)."""
    codes = np.arange(n_categories, dtype=np.uint32)
    kinds, words = tree.split_kind[nodes, None], tree._left_cat_bitset[nodes]
    in_bitset = words[:, codes // 32 % words.shape[1]] >> codes % 32 & 1
    # A random split keeps a seed, and hashes each code with Chris Wellons's lowbias32.
    hashed = words[:, :1] ^ codes
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        hashed = (hashed ^ hashed >> shift) * np.uint32(factor)
    by_kind = [codes <= tree.threshold[nodes, None], in_bitset, hashed & 1]
    return np.asarray(np.choose(kinds, by_kind), bool)


def booster_random(model: Any) -> np.random.RandomState:
    """The stream from which a warm start of a booster over every threshold would draw."""
    random: np.random.RandomState = model._rng
    return random


@dataclass(frozen=True, eq=False, kw_only=True)
class HistogramTree:
    """One tree of a histogram booster. Nodes come after their parents."""

    # For each node.
    is_leaf: BoolArray
    # For each leaf.
    leaf_values: FloatArray
    leaf_counts: IntArray
    # For each split. Features are the user's columns, and children are nodes.
    features: IntArray
    thresholds: FloatArray
    children: IntArray
    missing_left: BoolArray
    is_categorical: BoolArray
    gains: FloatArray
    # For each categorical split and each code.
    goes_left: BoolArray


def _histogram_columns(model: Any) -> IntArray:
    """The user's columns in the booster's order, which has the categorical ones first."""
    if model.is_categorical_ is None:
        return np.arange(model.n_features_in_)
    return np.argsort(~model.is_categorical_, kind="stable")


def histogram_trees(model: Any) -> list[HistogramTree]:
    """A histogram booster's trees, round by round; none for any other model."""
    if not hasattr(model, "_predictors"):
        return []
    columns, codes, trees = _histogram_columns(model), np.arange(256), []
    for predictor in itertools.chain.from_iterable(model._predictors):
        is_leaf = predictor.nodes["is_leaf"].astype(bool)
        leaves, splits = predictor.nodes[is_leaf], predictor.nodes[~is_leaf]
        is_categorical = splits["is_categorical"].astype(bool)
        bitsets = predictor.raw_left_cat_bitsets[splits["bitset_idx"][is_categorical]]
        tree = HistogramTree(
            is_leaf=is_leaf,
            leaf_values=leaves["value"].copy(),
            leaf_counts=leaves["count"],
            features=columns[splits["feature_idx"]],
            thresholds=splits["num_threshold"],
            children=np.column_stack([splits["left"], splits["right"]]),
            missing_left=splits["missing_go_to_left"].astype(bool),
            is_categorical=is_categorical,
            gains=splits["gain"],
            goes_left=(bitsets[:, codes // 32] >> codes % 32 & 1).astype(bool),
        )
        trees.append(tree)
    return trees


def histogram_categories(model: Any) -> dict[int, Array]:
    """For each categorical column of a histogram booster, the value that each code stands for."""
    if model.is_categorical_ is None:
        return {}
    encoder = model._preprocessor.named_transformers_["encoder"]
    found = zip(np.flatnonzero(model.is_categorical_).tolist(), encoder.categories_, strict=True)
    # The encoder lists NaN last.
    return {at: own[:-1] if own[-1] != own[-1] else own for at, own in found}


def histogram_base_score(model: Any) -> FloatArray:
    """A copy of the scores that a histogram booster starts from."""
    return np.array(model._baseline_prediction, np.float64).ravel()


def histogram_seed(model: Any) -> int:
    """The seed of its validation split, which a warm start draws again."""
    return int(model._random_seed)


def accepts_parameters(kind: Any, parameters: dict[str, Any]) -> bool:
    """Whether scikit-learn's class takes these values of its parameters."""
    is_plain = all(isinstance(value, str | int | float | None) for value in parameters.values())
    return (_accepts if is_plain else _accepts.__wrapped__)(kind, **parameters)


@functools.lru_cache(maxsize=256, typed=True)
def _accepts(kind: Any, /, **parameters: Any) -> bool:
    try:
        kind(**parameters)._validate_params()
    except ValueError:
        return False
    return True


def has_callbacks(model: Any) -> bool:
    """Whether ``set_callbacks`` gave the model any."""
    return bool(getattr(model, "_skl_callbacks", None))


def set_private(model: Any, **fields: Any) -> Any:
    """The model, with each of these attributes set under a leading underscore."""
    vars(model).update({f"_{name}": value for name, value in fields.items()})
    return model


def forget_draws(forest: Any) -> None:
    """Keep ``estimators_samples_`` from inventing rows for trees that were grown elsewhere."""
    del vars(forest)["_n_samples_bootstrap"]


def new_tree(blank: Any, ours: Nodes) -> Any:
    """A ``tree_`` with our nodes. ``blank`` is one over the same columns, with a numeric split."""
    kind, (n_features, _, _, *rest), state = blank.__reduce__()
    nodes = state["nodes"][np.where(ours.children_left < 0, -1, 0)]
    nodes["left_child"], nodes["right_child"] = ours.children_left, ours.children_right
    for name in _NODE_FIELDS:
        nodes[name] = getattr(ours, name)
    nodes["threshold"] = for_float32_rows(ours.threshold)
    tree = kind(n_features, ours.n_classes.astype(np.intp), ours.n_outputs, *rest)
    size = {"max_depth": ours.max_depth, "node_count": ours.node_count}
    tree.__setstate__(state | size | {"nodes": nodes, "values": ours.value.copy()})
    return tree


def set_histogram_trees(model: Any, ensemble: TreeEnsemble, codes: dict[int, FloatArray]) -> None:
    """Give a fitted histogram booster our trees. ``codes`` has our code for each of its own."""
    blank, places = model._predictors[0][0], np.argsort(_histogram_columns(model))
    trees = [_histogram_predictor(blank, tree, places, codes) for tree in ensemble.float64_trees]
    rounds = [trees[batch] for batch in batches(len(trees), ensemble.n_scores)]
    set_private(model, predictors=rounds, baseline_prediction=np.array([ensemble.base_score]))


def _histogram_predictor(
    blank: Any, tree: Tree, places: IntArray, codes: dict[int, FloatArray]
) -> Any:
    """The splits come first, and then the leaves."""
    n_splits = len(tree.features)
    nodes = np.zeros(2 * n_splits + 1, blank.nodes.dtype)
    splits, leaves = nodes[:n_splits], nodes[n_splits:]
    leaves["is_leaf"], leaves["value"] = 1, tree.leaf_values[:, 0]
    leaves["count"] = 1 if tree.leaf_counts is None else tree.leaf_counts
    splits["feature_idx"], splits["num_threshold"] = places[tree.features], tree.thresholds
    splits["missing_go_to_left"] = tree.missing_left
    children = np.where(tree.children < 0, n_splits + ~tree.children, tree.children)
    splits["left"], splits["right"] = children.T
    for at in range(n_splits):
        nodes["depth"][children[at]] = nodes["depth"][at] + 1
    for at in reversed(range(n_splits)):
        nodes["count"][at] = nodes["count"][children[at]].sum()

    categorical = np.flatnonzero(np.isin(tree.features, list(codes)))
    goes_left = np.zeros((len(categorical), 256), bool)
    for row, at in zip(goes_left, categorical.tolist(), strict=True):
        own = codes[tree.features[at]]
        row[: len(own)] = own <= tree.thresholds[at]
        if np.isnan(tree.thresholds[at]):
            assert tree.categories is not None
            assert tree.category_starts is not None
            listed = tree.categories[slice(*tree.category_starts[at : at + 2])]
            row[: len(own)] = np.isin(own, listed) != tree.missing_left[at]
    splits["is_categorical"][categorical] = 1
    splits["bitset_idx"][categorical] = np.arange(len(categorical))
    bitsets = np.packbits(goes_left, axis=1, bitorder="little").view("<u4")
    return type(blank)(nodes, bitsets, bitsets.copy())
