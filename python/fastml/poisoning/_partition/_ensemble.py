"""A classifier whose predictions are proven against a number of planted or removed rows."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse
from sklearn.base import ClassifierMixin, clone, is_regressor
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import Tags, get_tags

from fastml._base import params
from fastml._base.estimator import Estimator, fit_method
from fastml._base.parts import leaving_rows_alone
from fastml._base.random import draw_seed
from fastml._base.refits import map_refits
from fastml._base.targets import check_labels, encode_labels, index_labels
from fastml._base.types import Array, Data, FloatArray, IntArray, RandomState
from fastml._base.validation import check_feature_names, check_matrix, is_frame, record_features
from fastml._convert import library_of
from fastml._threat import ModelView, Recipe, as_rows, take_rows
from fastml.poisoning._attack import ESTIMATOR
from fastml.poisoning._partition._hashing import hash_rows
from fastml.poisoning._partition._votes import last_round, tolerated_ballots
from fastml.poisoning._search._design import holds_documents
from fastml.poisoning._search._flips import class_scores

# Rows are predicted in blocks whose ballots have about this many cells.
_BALLOT_CELLS = 2**23


class PartitionEnsemble(ClassifierMixin, Estimator):
    """A vote among models of disjoint parts of the rows, with a proof against poisoning.

    A hash of a row's features chooses its part, and each part is sorted before its fit. So a row
    that is added, removed or relabelled changes one model, and a clear vote cannot be turned.

    Parameters
    ----------
    estimator : classifier
        Cloned for each part. Put every step that is fitted to the data inside it, as a pipeline:
        through a scaler or an encoder outside, one row reaches all parts.
    n_partitions : int, default=50
        More parts can prove more, up to half their number, but each model sees fewer rows.
    voting : {"run-off", "plurality"}, default="run-off"
        In a run-off, all models choose between the two classes with the most votes, by their
        scores. With many classes that can prove more. With two, the predictions are the same.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the hash, and replaces every ``random_state`` in the estimator. The proof compares
        fits with the same seed, which need not be secret.
    n_jobs : int or None, default=None
        How many parts to fit side by side. By default they take turns, each on all cores.

    Attributes
    ----------
    estimators_ : list of length n_partitions
        None for a part with under two classes, or whose rows the estimator refuses. It votes for
        its most common class or, if empty, not at all.
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
        Not for documents.
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has column names.

    See Also
    --------
    poison_targeted : The attack whose cost it bounds.
    fastml.plot.tolerated_rows : Draws what is proven for a test set.

    References
    ----------
    Levine and Feizi (2021). "Deep partition aggregation: provable defenses against general
    poisoning attacks".

    Rezaei et al. (2023). "Run-off election: improved provable defense against data poisoning
    attacks".

    Examples
    --------
    All 21 models agree on this row, so no 10 rows, added or removed, can change its prediction.

    >>> import numpy as np
    >>> from fastml.linear_model import LogisticRegression
    >>> from fastml.poisoning import PartitionEnsemble
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> model = PartitionEnsemble(LogisticRegression(), n_partitions=21).fit(X, X[:, 0] > 0)
    >>> model.predict([[2.0, 0.0]]).tolist(), model.tolerated_rows([[2.0, 0.0]]).tolist()
    ([True], [10])
    """

    _rules: ClassVar[params.Rules] = {
        "estimator": ESTIMATOR,
        "n_partitions": params.integer(1, 100_000),
        "voting": params.one_of("run-off", "plurality"),
        "random_state": params.RANDOM_STATE,
        "n_jobs": params.N_JOBS,
    }
    _stored: ClassVar[dict[str, str]] = {"_has_class": "has_class"}

    def __init__(
        self,
        estimator: Any,
        *,
        n_partitions: int = 50,
        voting: str = "run-off",
        random_state: RandomState = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_partitions = n_partitions
        self.voting = voting
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            inner = get_tags(self.estimator).input_tags
            tags.input_tags.sparse, tags.input_tags.allow_nan = inner.sparse, inner.allow_nan
        return tags

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Fit one model to each part of the rows, which may be of any form that it takes."""
        if is_regressor(self.estimator):
            raise TypeError("estimator is a regressor, and only classes can be voted on.")
        rows = self._checked(X)
        self.classes_, codes = encode_labels(check_labels(y, rows.shape[0]))
        self.__dict__.pop("n_features_in_", None)
        self.__dict__.pop("feature_names_in_", None)
        if not holds_documents(rows):
            record_features(self, rows, rows.shape[1])
        seed = draw_seed(self.random_state)
        hashes = hash_rows(rows, seed)
        parts = (hashes % np.uint64(self.n_partitions)).astype(np.intp)
        self._has_class = np.zeros((self.n_partitions, len(self.classes_)), bool)
        self._has_class[parts, codes] = True
        ends = np.bincount(parts, minlength=self.n_partitions).cumsum()
        members = np.split(np.lexsort((codes, hashes, parts)), ends[:-1])
        # The recipe is not told the classes, which depend on the other parts.
        recipe = Recipe(leaving_rows_alone(clone(self.estimator)))
        tasks = [
            (recipe, take_rows(rows, own), self.classes_[codes[own]], seed + part)
            for part, own in enumerate(members)
            if self._has_class[part].sum() > 1
        ]
        if not tasks and self.n_partitions > 1:
            raise ValueError(
                f"None of the {self.n_partitions} parts of these {len(codes)} samples has two "
                "classes, so nothing can be learnt. Lower n_partitions."
            )
        models = iter(map_refits(_fit_part, tasks, n_jobs=self.n_jobs))
        self.estimators_: list[Any] = [
            next(models) if has.sum() > 1 else None for has in self._has_class
        ]
        failed = [at for at, each in enumerate(self.estimators_) if isinstance(each, ValueError)]
        # So many failures are a fault of the estimator or the data, not of a small part.
        if failed and 2 * len(failed) >= len(tasks):
            raise self.estimators_[failed[0]]
        for part in failed:
            if _has_bad_cells(take_rows(rows, members[part])):
                raise self.estimators_[part]
        if failed:
            warnings.warn(
                f"{len(failed)} of {self.n_partitions} parts could not be fitted, and vote for "
                f"their most common class. The first error: {self.estimators_[failed[0]]}",
                FitFailedWarning,
                stacklevel=3,
            )
        for part in failed:
            most_common = np.bincount(codes[members[part]]).argmax()
            self._has_class[part] = np.arange(len(self.classes_)) == most_common
            self.estimators_[part] = None
        return self

    def predict(self, X: Data) -> Array:
        """The class that wins the vote; in a tie, the first in ``classes_``."""
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])

    def predict_proba(self, X: Data) -> FloatArray:
        """Each class's share of the votes in the last round. These are not calibrated."""
        run_off = self.voting == "run-off"
        votes = np.concatenate([last_round(each, run_off=run_off) for each in self._ballots(X)])
        return np.asarray(votes / votes.sum(axis=1, keepdims=True))

    def tolerated_rows(self, X: Data) -> IntArray:
        """How many training rows can be added or removed without changing each prediction.

        The rows may hold anything, new labels too, as long as the columns keep their types. A
        changed label counts as one row, and a row with changed features as two.

        Parameters
        ----------
        X : rows in the form of those in ``fit``

        Returns
        -------
        ndarray of int of shape (n_samples,)
            A proven lower bound, which does not depend on the other rows of X.
        """
        run_off = self.voting == "run-off"
        return np.concatenate([tolerated_ballots(b, run_off=run_off) for b in self._ballots(X)])

    def _checked(self, X: Data) -> Data:
        """Frames and text are left for the parts' models to check."""
        rows = as_rows(X)
        is_plain = not is_frame(rows) and rows.dtype.kind not in "OUT" and rows.ndim <= 2
        if is_plain and not scipy.sparse.issparse(rows):
            return check_matrix(X, estimator=self, allow_nan=True)
        if not rows.shape or not rows.shape[0]:
            raise ValueError("X has no rows.")
        return rows

    def _ballots(self, X: Data) -> Iterator[FloatArray]:
        self._check_fitted()
        rows = self._checked(X)
        if hasattr(self, "n_features_in_"):
            check_feature_names(self, rows)
            if (width := (*rows.shape, 1)[1]) != self.n_features_in_:
                raise ValueError(
                    f"X has {width} features, but PartitionEnsemble is expecting "
                    f"{self.n_features_in_} features as input."
                )
        n_rows, (n_parts, n_classes) = rows.shape[0], self._has_class.shape
        step = max(1, _BALLOT_CELLS // self._has_class.size)
        for start in range(0, n_rows, step):
            block = take_rows(rows, np.arange(start, min(start + step, n_rows)))
            ballots = np.full((n_parts, block.shape[0], n_classes), -np.inf)
            for ballot, model, has in zip(ballots, self.estimators_, self._has_class, strict=True):
                ballot[:, has] = np.inf if model is None else self._ballot(model, block, has)
            yield ballots

    def _ballot(self, model: Any, X: Data, has_class: Array) -> FloatArray:
        classes = self.classes_[has_class]
        labels = np.arange(len(classes)) if _needs_codes(model) else classes
        scores = np.zeros((X.shape[0], len(classes)))
        if self.voting == "run-off" and len(classes) > 2:
            scores = np.nan_to_num(class_scores(model, X, labels))
        scores[np.arange(len(scores)), index_labels(np.ravel(model.predict(X)), labels)] = np.inf
        return scores


def _has_bad_cells(rows: Data) -> bool:
    """An estimator that refuses NaN or infinity would refuse them in a part of any size."""
    cells = rows.data if scipy.sparse.issparse(rows) else rows
    return (
        isinstance(cells, np.ndarray) and cells.dtype.kind == "f" and not np.isfinite(cells).all()
    )


def _needs_codes(model: Any) -> bool:
    """XGBoost refuses a gap in the labels, and a part may lack a class."""
    return library_of(ModelView(model).learner) == "xgboost"


def _fit_part(recipe: Recipe, X: Data, y: Array, seed: int) -> Any:
    """The part's model, or the error with which the estimator refused its rows."""
    if nw.dependencies.is_pandas_dataframe(X):
        # A categorical type lists the levels of all parts, in an order that any row may decide.
        for name in [name for name, dtype in X.dtypes.items() if dtype.name == "category"]:
            own = X[name].cat.remove_unused_categories().cat
            levels = own.categories if own.ordered else sorted(own.categories, key=str)
            X[name] = own.reorder_categories(levels)
    labels = encode_labels(y)[1] if _needs_codes(recipe.estimator) else y
    try:
        model = recipe.fit(X, labels, seed=seed)
        # Neighbours notice only now that they have too few rows.
        model.predict(take_rows(X, np.arange(1)))
    except ValueError as error:
        return error
    return model
