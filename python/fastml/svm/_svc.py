"""The kernel support vector classifier."""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from fastml._base import objectives, params
from fastml._base.batches import batches
from fastml._base.estimator import fit_method
from fastml._base.memory import require_memory
from fastml._base.progress import progress
from fastml._base.protocols import Pullback
from fastml._base.random import make_generator
from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import Array, Data, FloatArray, IntArray, Matrix, RandomState
from fastml._base.weights import check_sample_weight, class_weights
from fastml._pairwise import Kernel
from fastml.svm import _calibration, _one_vs_one
from fastml.svm._machine import KernelMachine
from fastml.svm._training import Training

_DECISIONS_PER_CHUNK = 1 << 18


def _wants_probability(model: "SVC") -> bool:
    # "deprecated" is scikit-learn's default, and means False.
    return not isinstance(model.probability, str) and bool(model.probability)


def _offers_probability(model: "SVC") -> bool:
    if not _wants_probability(model):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class SVC(ClassifierMixin, KernelMachine):
    """Support vector classifier, with one machine for each pair of classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row on the wrong side of the margin. Less regularises more.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"} or callable, default="rbf"
        With ``"precomputed"``, X holds the kernel of its rows with all training rows. A callable
        takes two sets of rows, of any type, and returns that matrix.
    degree : int, default=3
        The power of the polynomial kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The kernel's factor. ``"scale"`` is ``1 / (n_features * X.var())`` and ``"auto"`` is
        ``1 / n_features``.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    shrinking : bool, default=True
        Whether to set rows aside while they are unlikely to move.
    probability : bool, default=False
        Whether to offer ``predict_proba``, at the cost of five more fits.
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may remain.
    cache_size : float or "auto", default="auto"
        The most memory for kernel rows, in MiB; ``"auto"`` is a sixteenth of what the process may
        use. It never changes the result.
    class_weight : dict or "balanced", default=None
        Factors of C by class. ``"balanced"`` makes them inverse to the classes' sizes.
    verbose : bool, default=False
        Whether to show a progress bar over the fits.
    max_iter : int, default=-1
        The most steps of each machine. -1 allows 100 million and 1,000 for each row.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether ``decision_function`` has a column for each class or for each pair.
    break_ties : bool, default=False
        Whether a tie of votes goes to the most confident class, and not to the first.
    random_state : int, RandomState, Generator or None, default=None
        Deals the folds for ``probability``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
        The factor of C for each class.
    support_ : ndarray of shape (n_SV,)
        The indices of the support vectors, by class.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Empty if the kernel is precomputed or a callable.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_SV)
        The signed coefficient of each support vector against each other class.
    coef_ : ndarray or sparse matrix of shape (n_pairs, n_features)
        For the linear kernel only.
    intercept_ : ndarray of shape (n_pairs,)
    n_iter_ : ndarray of shape (n_pairs,)
        The steps of each machine.
    fit_status_ : int
        0 if every machine reached ``tol``, and otherwise 1.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    LinearSVC : Faster on many rows, where a linear boundary will do.

    References
    ----------
    Chang and Lin (2011). "LIBSVM: a library for support vector machines".

    Examples
    --------
    No line parts two rings, but the default kernel does.

    >>> from sklearn.datasets import make_circles
    >>> from fastml.svm import SVC
    >>> X, y = make_circles(100, factor=0.4, noise=0.05, random_state=0)
    >>> SVC().fit(X, y).score(X, y)
    1.0
    """

    _stored: ClassVar = {"_sigmoids": "sigmoids", "_temperature": "temperature"}
    _rules: ClassVar[params.Rules] = {
        **KernelMachine._rules,
        "probability": params.BOOLEAN | params.one_of("deprecated"),
        "class_weight": params.CLASS_WEIGHT,
        "decision_function_shape": params.one_of("ovr", "ovo"),
        "break_ties": params.BOOLEAN,
        "random_state": params.RANDOM_STATE,
    }

    # None if fitted without probability.
    _temperature: float | None
    # A stored model may have a temperature alone, for the margins of its classes.
    _sigmoids: FloatArray | None = None

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float | str = "auto",
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state

    def _training_objective(self) -> objectives.TrainingObjective:
        return objectives.KernelHinge(self.kernel)

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train on rows X and labels y. ``sample_weight`` multiplies each row's C."""
        X = self._check_training_rows(X)
        n_rows = X.shape[0]
        self.classes_, codes = encode_labels(check_labels(y, n_rows))
        n_classes = len(self.classes_)
        require_memory(
            16.0 * n_rows * (n_classes - 1),
            f"An SVC of {n_classes:,} classes",
            "Merge classes, or use SVR if y is a quantity.",
        )
        sample_weight = check_sample_weight(sample_weight, n_rows)
        self.class_weight_ = class_weights(self.class_weight, self.classes_, codes)
        weights = self.class_weight_[codes] * (1.0 if sample_weight is None else sample_weight)
        training = self._training(X, weights)
        rows = np.flatnonzero(training.costs)
        if not (codes[rows] != codes[rows[:1]]).any():
            raise ValueError(
                "Invalid input - all samples with positive weights belong to the same class. "
                "Give weight to rows of at least two classes."
            )

        self._sigmoids = self._temperature = None
        if _wants_probability(self):
            folds = _calibration.stratified_folds(codes, rows, make_generator(self.random_state))
            self._calibrate(X, codes, sample_weight, training, folds)
        for task in progress([training], "SVC", self.verbose):
            self._train(X, codes, task)
        return self

    def _adopt(self, kernel: Kernel | None, coef: Matrix | None) -> None:
        super()._adopt(kernel, coef)
        self._temperature = None

    def _train(self, X: Matrix, codes: IntArray, training: Training) -> None:
        machines = training.classify(codes, len(self.classes_))
        self._keep(X, machines, self._pair_sign())
        self.n_iter_ = np.minimum(machines.steps, np.iinfo(np.int32).max).astype(np.int32)

    def _calibrate(
        self,
        X: Matrix,
        codes: IntArray,
        sample_weight: FloatArray | None,
        training: Training,
        folds: list[IntArray],
    ) -> None:
        """Fit the sigmoids and the temperature to the decisions for held-out rows."""
        if not folds:
            self._temperature = 1.0
            return

        def held_out_decisions() -> Iterator[FloatArray]:
            for held_out in progress(folds, "SVC folds", self.verbose):
                costs = training.costs.copy()
                costs[held_out] = 0
                model = copy.copy(self)
                model._train(X, codes, dataclasses.replace(training, costs=costs))
                yield from model._pair_decisions(X[held_out])

        rows = np.concatenate(folds)
        weights = np.ones(len(rows)) if sample_weight is None else sample_weight[rows]
        self._sigmoids, self._temperature = _calibration.calibrate(
            held_out_decisions(), codes[rows], weights, len(self.classes_)
        )

    def _pair_sign(self) -> float:
        """Public decisions favour the second of two classes, but the first of a pair among more."""
        return -1.0 if len(self.classes_) == 2 else 1.0

    def _pair_decisions(self, X: Matrix) -> Iterator[FloatArray]:
        """The one-vs-one decisions in chunks, since they can be far larger than X."""
        chunks = list(batches(X.shape[0], _DECISIONS_PER_CHUNK // len(self.intercept_)))
        parts = (X[rows] for rows in chunks) if len(chunks) > 1 else [X]
        return (self._pair_sign() * self._decisions(part) for part in parts)

    def _by_chunks(self, X: Matrix, function: Callable[[FloatArray], Array]) -> Array:
        return np.concatenate([function(decisions) for decisions in self._pair_decisions(X)])

    def _winners(self, decisions: FloatArray) -> IntArray:
        return _one_vs_one.find_winners(decisions, len(self.classes_), self.break_ties)

    def decision_function(self, X: Data) -> FloatArray:
        """Decision values: one a row for two classes, else as ``decision_function_shape`` says."""
        X = self._check_rows(X)
        n_classes = len(self.classes_)
        if n_classes == 2:
            return self._decisions(X).ravel()
        if self.decision_function_shape == "ovo":
            return self._decisions(X)
        return self._by_chunks(X, lambda decisions: _one_vs_one.one_vs_rest(decisions, n_classes))

    def predict(self, X: Data) -> Array:
        """The class that gets most one-vs-one votes, for each row."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        winners = self._by_chunks(self._check_rows(X), self._winners)
        labels: Array = self.classes_[winners]
        return labels

    def _normalised(self, X: Data, normalise: Callable[..., FloatArray]) -> FloatArray:
        X = self._check_rows(X)
        if (temperature := self._temperature) is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )

        def convert(decisions: FloatArray) -> FloatArray:
            n_classes, winners = len(self.classes_), self._winners(decisions)
            if self._sigmoids is None:
                scores = _one_vs_one.class_margins(decisions, n_classes, winners) / temperature
            else:
                scores = _calibration.coupled_scores(decisions, self._sigmoids, n_classes)
                scores = _calibration.with_winners_ahead(scores / temperature, winners)
            # Rounding can level scores that differed.
            return _one_vs_one.put_winners_first(normalise(scores, axis=1), winners)

        return self._by_chunks(X, convert)

    @available_if(_offers_probability)
    def predict_proba(self, X: Data) -> FloatArray:
        """The probability of each class; the largest is always that of ``predict``."""
        return self._normalised(X, softmax)

    @available_if(_offers_probability)
    def predict_log_proba(self, X: Data) -> FloatArray:
        """The logarithm of ``predict_proba``, which does not underflow."""
        return self._normalised(X, log_softmax)

    def _platt_parameters(self) -> FloatArray:
        """As in LIBSVM: the odds against a pair's first class are ``exp(A * decision + B)``."""
        self._check_fitted()
        if self._temperature is None:
            return np.empty((2, 0))
        if self._sigmoids is None:
            return np.repeat([[-1 / self._temperature], [0]], len(self.intercept_), axis=1)
        return -self._sigmoids / self._temperature

    @property
    def probA_(self) -> FloatArray:
        """The slope of Platt's sigmoid for each pair; empty without probabilities."""
        return np.asarray(self._platt_parameters()[0])

    @property
    def probB_(self) -> FloatArray:
        """The offset of Platt's sigmoid for each pair; empty without probabilities."""
        return np.asarray(self._platt_parameters()[1])

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        """Half of each class's worst decision; see ``Differentiable``."""
        self._built_in_kernel()
        sign = self._pair_sign()
        decisions = sign * self._decisions(X)
        winners = self._winners(decisions)
        columns, factors = _one_vs_one.worst_pairs(decisions, len(self.classes_), winners)
        scores = np.take_along_axis(decisions, columns, axis=1) * factors

        def pullback(weights: FloatArray) -> FloatArray:
            pulls = np.zeros_like(decisions)
            np.add.at(pulls, (np.arange(len(X))[:, None], columns), sign * factors * weights)
            return self._decision_gradient(X, pulls)

        return _one_vs_one.put_winners_first(scores, winners), pullback
