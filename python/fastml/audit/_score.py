"""The user's score of a model, with its draws on resamples of the test rows."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import sklearn
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils import ClassifierTags, RegressorTags, Tags

from fastml._base.rows import count_rows
from fastml._base.targets import encode_labels
from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml.audit._findings import Measure
from fastml.audit._intervals import Bootstrap
from fastml.audit._rows import Labelled

_ACCURACY, _BALANCED, _ERROR = "accuracy", "balanced_accuracy", "neg_root_mean_squared_error"
# A class is rare below this share of an even split: 20% of the rows, with two classes.
_RARE = 0.4
# A call of a scorer takes about a millisecond. The three scores above need none.
_SCORER_RESAMPLES = 250
# A relative change counts from at least this share of a constant's error: a perfect fit has none.
_LEAST_ERROR = 0.01
_LARGEST_RESIDUAL = 1e150
_ANSWERS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class Constant(BaseEstimator):
    """Ignores its input, and gives the most common label or the mean target."""

    def __init__(self, *, classifies: bool) -> None:
        self.classifies = classifies

    def fit(self, X: Data, y: Array) -> "Constant":
        columns = y.reshape(len(y), -1).T
        if not self.classifies:
            self.answer_ = columns.mean(axis=1).reshape(y.shape[1:])
            return self
        tallies = [np.unique(column, return_counts=True) for column in columns]
        common = [labels[counts.argmax()] for labels, counts in tallies]
        self.answer_ = np.array(common, y.dtype).reshape(y.shape[1:])
        self.classes_, self._shares = tallies[0][0], tallies[0][1] / len(y)
        return self

    def predict(self, X: Data) -> Array:
        return np.repeat(self.answer_[None], count_rows(X), axis=0)

    def predict_proba(self, X: Data) -> FloatArray:
        return np.tile(self._shares, (count_rows(X), 1))

    def decision_function(self, X: Data) -> FloatArray:
        shares = self.predict_proba(X)
        return shares[:, 1] - shares[:, 0] if shares.shape[1] == 2 else shares

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.classifies:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


class _Replay:
    """Stands for a model before a scorer, and answers for a resample without predicting again."""

    def __init__(self, model: Any, X: Data) -> None:
        self._model, self._X = model, X
        self.answers: dict[str, Any] = {}
        self.resample: tuple[Data, IntArray | slice] = X, slice(None)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._model, name)
        if name not in _ANSWERS:
            return found

        @functools.wraps(found)
        def answer(X: Data, *args: Any, **kwargs: Any) -> Any:
            if X is not self.resample[0] or args or kwargs:
                return found(X, *args, **kwargs)
            if name not in self.answers:
                self.answers[name] = found(self._X)
            given, rows = self.answers[name], self.resample[1]
            if isinstance(given, list):
                return [each[rows].copy() for each in given]
            return np.asarray(given)[rows].copy()

        return answer


class Scoring:
    """What the user measures a model by. scikit-learn's negated errors are shown as errors."""

    def __init__(self, scoring: Any, model: Any, train: Labelled, test: Labelled, seed: int):
        self.classifies, self.test = bool(is_classifier(model)), test
        has_classes = self.classifies and train.y.ndim == 1
        self.classes: Array = np.unique(np.r_[train.y, test.y]) if has_classes else np.empty(0)
        self.is_default = scoring is None
        self.key = _default(self.classifies, train.y) if scoring is None else scoring
        own = (_ACCURACY, _BALANCED)[: 1 + has_classes] if self.classifies else (_ERROR,)
        self.scorer = None if self.key in own else get_scorer(self.key)
        self.is_error = isinstance(self.key, str) and self.key.startswith("neg_")
        self.bootstrap = Bootstrap(len(test.y), seed)
        self.own = self.of(model)
        self.trivial = self._of_a_constant(train)
        if not np.isfinite(self.own.value) or not self.own.is_finite:
            raise ValueError("The model's score is NaN or infinite. Check its predictions.")
        self._scale = abs(self.trivial.value) if self.trivial else 0.0
        if isinstance(self.key, str):
            is_share = not self.is_error and self.key != "positive_likelihood_ratio"
        else:
            is_share = 0 <= self.own.value <= 1 and self._scale <= 1
        self.measure = Measure(_name_of(self.key), is_share, higher_is_better=not self.is_error)

    def _of_a_constant(self, train: Labelled) -> "Score | None":
        """None if the scorer has no value for a constant, or reads parts of the user's model."""
        score = self.of(Constant(classifies=self.classifies).fit(train.X, train.y))
        with contextlib.suppress(AttributeError, TypeError), np.errstate(all="ignore"):
            return score if np.isfinite(score.value) else None
        return None

    @property
    def weighs_classes_alike(self) -> bool:
        """Whether a rare class matters as much as a common one, as for all but plain accuracy."""
        return len(self.classes) > 0 and self.key != _ACCURACY

    def of(self, model: Any, rows: Labelled | None = None) -> "Score":
        """A model's score on the test rows, or on others, for which it has no draws."""
        return Score(self, model, rows or self.test)

    def of_predictions(self, predictions: Array) -> "Score":
        """The test score of these predictions. A scorer of the user's needs the model itself."""
        assert self.scorer is None
        score = Score(self, None, self.test)
        score.predictions = predictions
        return score

    def harm(self, before: Any, after: Any) -> Any:
        """How much worse a score is: the difference of shares, and else the relative change."""
        lost = self.measure.gain(after, before)
        if self.measure.is_share:
            return lost
        least = _LEAST_ERROR * (self._scale or abs(self.own.value) or 1)
        return lost / np.maximum(np.abs(before), least)


class Score:
    """One model's score on some rows. Each part is computed when it is first read."""

    def __init__(self, scoring: Scoring, model: Any, rows: Labelled) -> None:
        self._scoring, self._model, self._rows = scoring, model, rows

    @functools.cached_property
    def predictions(self) -> Array:
        return np.asarray(self._model.predict(self._rows.X)).reshape(self._rows.y.shape)

    @property
    def is_finite(self) -> bool:
        return self._scoring.classifies or bool(np.isfinite(self.predictions).all())

    @functools.cached_property
    def value(self) -> float:
        if self._scoring.scorer is not None:
            return self._call_scorer(self._model, self._rows)
        return float(self._from_means(_mean)[0])

    @functools.cached_property
    def draws(self) -> FloatArray:
        bootstrap = self._scoring.bootstrap
        if self._scoring.scorer is None:
            return self._from_means(bootstrap.means)
        draws, resample = np.full(_SCORER_RESAMPLES + 1, np.nan), self._resampler()
        draws[0], n_labels = self.value, len(np.unique(self._rows.y))
        for draw in range(1, len(draws)):
            rows = resample(bootstrap.counts(draw))
            try:
                draws[draw] = self._call_scorer(self._replay, rows)
            except (ValueError, ZeroDivisionError):
                # Scores such as the area under a curve are undefined without one of the classes.
                is_whole = not self._scoring.classifies or len(np.unique(rows.y)) == n_labels
                if is_whole and len(rows.y) and rows.each_weight.any():
                    raise
        return draws

    @functools.cached_property
    def _replay(self) -> _Replay:
        return _Replay(self._model, self._rows.X)

    def _resampler(self) -> Callable[[FloatArray], Labelled]:
        """From each row's count, the rows to score. It readies the replay for them."""
        replay, rows, is_named = self._replay, self._rows, isinstance(self._scoring.key, str)
        if is_named:
            # scikit-learn's own scorers do not read X, and sort an array of text much faster.
            y = rows.y.astype(str) if isinstance(rows.y.flat[0], str) else rows.y
            rows = Labelled(np.arange(len(y)), y, rows.weights)

        def chosen(positions: IntArray) -> Labelled:
            some = rows.take(positions)
            replay.resample = some.X, positions
            return some

        def repeated(counts: FloatArray) -> Labelled:
            return chosen(np.repeat(np.arange(len(counts)), counts.astype(np.intp)))

        def weighted(counts: FloatArray) -> Labelled:
            totals = np.bincount(kinds, counts * rows.each_weight).astype(np.float64)
            return chosen(firsts[totals > 0])._replace(weights=totals[totals > 0])

        if not (is_named and len(self._scoring.classes)):
            return repeated
        # Rows with the same label and answer can be scored as one, if the scorer takes weights.
        self._call_scorer(replay, repeated(once := np.ones(len(rows.y))))
        columns = np.vstack(
            [np.reshape(each, (len(once), -1)).T for each in replay.answers.values()]
        )
        codes = [encode_labels(each, min_classes=1)[1] for each in (rows.y, *columns)]
        _, firsts, kinds = np.unique(codes, axis=1, return_index=True, return_inverse=True)
        kinds = kinds.ravel()
        with contextlib.suppress(TypeError, ValueError):
            if np.isclose(self._call_scorer(replay, weighted(once)), self.value, rtol=1e-9):
                return weighted
        return repeated

    @functools.cached_property
    def recalls(self) -> FloatArray:
        """For each class, the share of its rows that get its label; NaN if it has none."""
        return self._share_right(self._rows.y)

    @property
    def precisions(self) -> FloatArray:
        return self._share_right(self.predictions)

    def _share_right(self, groups: Array) -> FloatArray:
        weights, is_right = self._rows.each_weight, 1.0 * (self.predictions == self._rows.y)
        return np.ravel([_mean(is_right, weights * (groups == c)) for c in self._scoring.classes])

    def _call_scorer(self, model: Any, rows: Labelled) -> float:
        assert self._scoring.scorer is not None
        extra = {} if rows.weights is None else {"sample_weight": rows.weights}
        with sklearn.config_context(skip_parameter_validation=True):
            value = float(self._scoring.scorer(model, rows.X, rows.y, **extra))
        return -value if self._scoring.is_error else value

    def _from_means(self, means: Any) -> FloatArray:
        y, weights = self._rows.y, self._rows.each_weight
        if not self._scoring.classifies:
            residuals = np.nan_to_num(self.predictions - y, nan=np.inf).reshape(len(y), -1)
            residuals = residuals.astype(np.float64).clip(-_LARGEST_RESIDUAL, _LARGEST_RESIDUAL)
            squares = np.square(residuals)
            if self._scoring.is_default:
                squares = squares.mean(axis=1, keepdims=True)
            return np.asarray(np.mean([np.sqrt(means(each, weights)) for each in squares.T], 0))
        is_right = 1.0 * (self.predictions == y).reshape(len(y), -1).all(axis=1)
        if self._scoring.key == _ACCURACY:
            return np.asarray(means(is_right, weights))
        recalls = np.array([means(is_right, weights * (y == label)) for label in np.unique(y)])
        n_present = np.maximum(np.isfinite(recalls).sum(axis=0), 1)
        return np.asarray(np.nansum(recalls, axis=0) / n_present)


def _mean(values: FloatArray, weights: FloatArray) -> FloatArray:
    """A weighted mean, in the form of draws without resamples."""
    return np.array([values @ weights / weights.sum() if weights.any() else np.nan])


def _default(classifies: bool, y: Array) -> str:
    if not classifies:
        return _ERROR
    counts = np.unique(y, return_counts=True)[1]
    return _BALANCED if y.ndim == 1 and counts.min() < _RARE * counts.mean() else _ACCURACY


def _name_of(key: Any) -> str:
    if isinstance(key, str):
        return key.removeprefix("neg_").replace("_", " ")
    # A scorer from make_scorer shows its function and settings, which may be labels.
    shown = repr(key)
    if shown.startswith("make_scorer("):
        name = shown.removeprefix("make_scorer(").split(",")[0].rstrip(")")
        return f"negated {name}" if "greater_is_better=False" in shown else name
    return str(getattr(key, "__name__", type(key).__name__)).replace("<lambda>", "score")
