"""Logistic regression that distrusts the rows whose labels do not fit with the rest."""

from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar, Self

import numpy as np
import scipy.special

from fastml._base import caution, params
from fastml._base.blas import blas_threads_for
from fastml._base.estimator import fit_method
from fastml._base.random import make_generator
from fastml._base.targets import check_labels, encode_labels
from fastml._base.types import BoolArray, Data, FloatArray, IntArray, Matrix, RandomState
from fastml._base.validation import check_fit_features
from fastml._core import trim
from fastml._linear import LogisticClassifier
from fastml.linear_model import LogisticRegression
from fastml.poisoning._label_noise import noise_probabilities
from fastml.poisoning._rates import count_kept
from fastml.poisoning._trim_options import TRIM_RULES, warn_still_falling

_SCREENING_STEPS = 2
# A random start has this many rows of each class.
_ROWS_PER_CLASS = 5
# Each round of re-admission starts from a better model; the third changes few rows.
_READMISSION_ROUNDS = 3
_MAX_SOLVER_STEPS = 1000


@dataclass(frozen=True)
class _Fit:
    mask: BoolArray
    model: LogisticRegression
    scores: FloatArray
    losses: FloatArray
    # The rows that this model fits best, and their penalised loss.
    best_rows: BoolArray
    trimmed_loss: float


class _Trimmer:
    def __init__(self, X: Matrix, codes: IntArray, model: "TRIMClassifier") -> None:
        self._X, self._codes, self._options = X, codes, model
        self._n_kept = count_kept(len(codes), model.max_poison)
        self.members = [np.flatnonzero(codes == code) for code in range(codes.max() + 1)]

    def fit(self, mask: BoolArray) -> _Fit:
        C, fit_intercept = self._options.C, self._options.fit_intercept
        model = LogisticRegression(C=C, fit_intercept=fit_intercept, max_iter=_MAX_SOLVER_STEPS)
        model.fit(self._X[mask], self._codes[mask])
        weights, offsets = model._linear_scores()
        scores = self._X @ weights.T + offsets
        losses = -scipy.special.log_softmax(scores, axis=1)[np.arange(len(mask)), self._codes]
        best_rows = self.select(losses, self._n_kept)
        penalty = float((model.coef_**2).sum()) / (2 * C)
        return _Fit(mask, model, scores, losses, best_rows, losses[best_rows].sum() + penalty)

    def select(self, losses: FloatArray, count: int) -> BoolArray:
        """The rows of lowest loss, but half of each class at least: a small one could vanish."""
        losses, n_protected = losses + np.finfo(float).tiny, 0
        for members in self.members:
            half = (len(members) + 1) // 2
            losses[members[trim.select_smallest(losses[members], half)[0]]] = 0
            n_protected += half
        return trim.select_smallest(losses, max(count, n_protected))[0]

    def concentrate(self, fit: _Fit, max_steps: int) -> tuple[_Fit, int, bool]:
        """The last fit, the number of steps, and whether the trimmed loss stopped falling."""
        for step in range(1, max_steps + 1):
            previous, fit = fit, self.fit(fit.best_rows)
            is_settled = fit.trimmed_loss >= (1 - self._options.tol) * previous.trimmed_loss
            if is_settled or np.array_equal(fit.mask, fit.best_rows):
                return fit, step, True
        return fit, max_steps, False

    def readmit(self, fit: _Fit, generator: np.random.Generator) -> _Fit:
        """Trust each row whose label is more likely honest than noise."""
        for _ in range(_READMISSION_ROUNDS):
            chances, losses = noise_probabilities(
                fit.scores, self._codes, self._options.max_poison, generator
            )
            mask = self.select(losses, max(int((chances < 0.5).sum()), self._n_kept))
            if np.array_equal(mask, fit.mask):
                break
            fit = self.fit(mask)
        return fit


class TRIMClassifier(LogisticClassifier):
    """Logistic regression that survives wrong labels, told only an upper bound on their share.

    It minimises the logistic loss of the rows that it fits best. It then estimates how many labels
    are noise, and takes back every row whose label is more likely honest.

    Parameters
    ----------
    C : float, default=1.0
        Inverse strength of the L2 penalty, as in ``LogisticRegression``.
    max_poison : float, default=0.25
        At most this share of the rows is poisoned, and no more are distrusted. Below 0.5. Each
        class keeps at least half of its rows.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    method : {"adaptive", "textbook"}, default="adaptive"
        ``"textbook"`` starts only from all rows, and leaves out exactly the share ``max_poison``.
    n_starts : int, default=10
        Random starts of the adaptive method, beside the one from all rows.
    max_iter : int, default=100
        The most steps from one start.
    tol : float, default=1e-3
        Stop when a step lowers the trimmed loss by less than this share.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts.
    n_jobs : int or None, default=None
        The most threads to use; ``None`` means all.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    inlier_mask_ : ndarray of shape (n_samples,)
        True for the trusted training rows, to which the model is fitted.
    outlier_scores_ : ndarray of shape (n_samples,)
        Each training row's log loss; higher is more suspect.
    n_iter_ : int
        Steps from the best start.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has column names.

    See Also
    --------
    poison_classifier : The attack that it resists.
    PartitionEnsemble : A defence for any classifier, with a proof.
    find_suspect_rows : Looks for planted rows without fitting a final model.

    Examples
    --------
    Twenty labels are flipped. It distrusts nearly all of those rows, and no other.

    >>> from sklearn.datasets import make_blobs
    >>> from fastml.poisoning import TRIMClassifier
    >>> X, y = make_blobs(200, centers=[[-3, 0], [3, 0]], random_state=0)
    >>> y[:20] = 1 - y[:20]
    >>> model = TRIMClassifier(random_state=0).fit(X, y)
    >>> distrusted = ~model.inlier_mask_
    >>> int(distrusted[:20].sum()), int(distrusted[20:].sum())
    (19, 0)
    """

    _rules: ClassVar[params.Rules] = {"C": params.POSITIVE, **TRIM_RULES}

    def __init__(
        self,
        C: float = 1.0,
        *,
        max_poison: float = 0.25,
        fit_intercept: bool = True,
        method: str = "adaptive",
        n_starts: int = 10,
        max_iter: int = 100,
        tol: float = 1e-3,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.max_poison = max_poison
        self.fit_intercept = fit_intercept
        self.method = method
        self.n_starts = n_starts
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Decide which rows to trust, and fit them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        X = check_fit_features(self, X, sparse=True)
        self.classes_, codes = encode_labels(check_labels(y, X.shape[0]))
        with blas_threads_for(*X.shape):
            fit = self._trim(_Trimmer(X, codes, self), len(codes))
        self.coef_, self.intercept_ = fit.model.coef_, fit.model.intercept_
        self.inlier_mask_, self.outlier_scores_ = fit.mask, fit.losses
        return self

    def _trim(self, trimmer: _Trimmer, n_rows: int) -> _Fit:
        generator = make_generator(self.random_state)
        fit = trimmer.fit(np.ones(n_rows, dtype=bool))
        if self.method == "adaptive":
            fit = self._best_start(trimmer, fit, generator)
        fit, self.n_iter_, converged = trimmer.concentrate(fit, self.max_iter)
        if not converged:
            warn_still_falling(self.max_iter)
        return trimmer.readmit(fit, generator) if self.method == "adaptive" else fit

    def _best_start(self, trimmer: _Trimmer, of_all: _Fit, generator: np.random.Generator) -> _Fit:
        best = trimmer.concentrate(of_all, _SCREENING_STEPS)[0]
        for _ in range(self.n_starts):
            mask = np.zeros_like(of_all.mask)
            for members in trimmer.members:
                mask[generator.choice(members, _ROWS_PER_CLASS)] = True
            fit = trimmer.concentrate(trimmer.fit(mask), _SCREENING_STEPS)[0]
            best = min(best, fit, key=attrgetter("trimmed_loss"))
        return best

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return caution.smaller_c(self.C)
