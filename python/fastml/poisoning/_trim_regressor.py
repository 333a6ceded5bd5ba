"""Linear regression that distrusts the rows which do not fit with the rest."""

from typing import ClassVar, Self

import numpy as np

from fastml._base import caution, objectives, params
from fastml._base.blas import blas_threads_for
from fastml._base.estimator import fit_method
from fastml._base.random import make_generator
from fastml._base.sparse import densified
from fastml._base.targets import check_values
from fastml._base.types import Data, RandomState
from fastml._base.validation import check_fit_features
from fastml._linear import LinearRegressor
from fastml._trim import (
    Core,
    LeastSquares,
    LocalRows,
    Profile,
    Readmission,
    Rows,
    Verdict,
    concentrate,
    is_wide,
    judge_as_given,
    search,
)
from fastml.poisoning._rates import count_kept
from fastml.poisoning._trim_options import TRIM_RULES, warn_still_falling

# The starts are tried on a sample of this many rows, and ten more for each column.
_SAMPLE_ROWS = 2000
_SAMPLE_ROWS_PER_COLUMN = 10
# Re-admission replaces the core, so steps that gain less than this share of the loss are wasted.
_CORE_TOL = 1e-3


class TRIMRegressor(LinearRegressor):
    """Linear regression that survives poisoned rows, told only an upper bound on their share.

    It finds the rows that a line fits best (TRIM; Jagielski et al. 2018), from many starts. It
    then takes back every row that there is no reason to distrust, so clean data loses little.

    Parameters
    ----------
    alpha : float, default=0.1
        Strength of the penalty. Over the trusted rows the fit minimises ``|y - X w - b|^2 +
        alpha * ((1 - l1_ratio) * |w|^2 + 2 * l1_ratio * |w|_1)``. That is ``Ridge(alpha)`` when
        ``l1_ratio`` is 0, and in general ``ElasticNet(alpha / n_trusted, l1_ratio)``. A
        penalty that flattens the line also hides the rows that would.
    l1_ratio : float, default=0.0
        From 0 for ridge to 1 for the lasso.
    max_poison : float, default=0.25
        At most this share of the rows is poisoned, and no more are distrusted. Below 0.5.
    fit_intercept : bool, default=True
        Whether to fit ``b``.
    method : {"adaptive", "textbook"}, default="adaptive"
        ``"textbook"`` is the published iteration: one random start, and exactly the share
        ``max_poison`` left out.
    n_starts : int, default=50
        Random starts of the adaptive method, beside four that it chooses.
    max_iter : int, default=100
        The most steps from one start.
    tol : float, default=1e-6
        Stop when a step lowers the trimmed loss by less than this share. The adaptive method
        needs only an approximate core, and never goes below 1e-3.
    random_state : int, RandomState, Generator or None, default=None
        Seeds the starts.
    n_jobs : int or None, default=None
        The most threads to use; ``None`` means all.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    inlier_mask_ : ndarray of shape (n_samples,)
        True for the trusted training rows, to which the model is fitted.
    outlier_scores_ : ndarray of shape (n_samples,)
        The size of each training row's residual over ``scale_``; higher is more suspect. The
        adaptive method takes the residual under the model fitted without that row.
    scale_ : float
        A robust standard deviation of the residuals.
    n_iter_ : int
        Steps of the last run, which is on all rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X has column names.

    See Also
    --------
    poison_regression : The attack that it resists.
    fastml.linear_model.HuberRegressor : Resists wild targets, but not rows placed to mislead it.

    References
    ----------
    Jagielski et al. (2018). "Manipulating machine learning: poisoning attacks and countermeasures
    for regression learning".

    Rousseeuw and Van Driessen (2006). "Computing LTS regression for large data sets".

    Examples
    --------
    Thirty planted rows flatten a slope of 3. TRIM finds them and leaves them out.

    >>> import numpy as np
    >>> from fastml.linear_model import Ridge
    >>> from fastml.poisoning import TRIMRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 1, (200, 1))
    >>> y = 3 * X[:, 0] + rng.normal(0, 0.1, 200)
    >>> X[:30], y[:30] = 1, 0
    >>> Ridge(0.1).fit(X, y).coef_.round(1).tolist()
    [1.3]
    >>> model = TRIMRegressor(max_poison=0.2, random_state=0).fit(X, y)
    >>> model.coef_.round(1).tolist(), int(model.inlier_mask_[:30].sum())
    ([2.9], 0)
    """

    _rules: ClassVar[params.Rules] = {
        "alpha": params.NON_NEGATIVE,
        "l1_ratio": params.real(0.0, 1.0, "[]"),
        **TRIM_RULES,
    }

    def __init__(
        self,
        alpha: float = 0.1,
        *,
        l1_ratio: float = 0.0,
        max_poison: float = 0.25,
        fit_intercept: bool = True,
        method: str = "adaptive",
        n_starts: int = 50,
        max_iter: int = 100,
        tol: float = 1e-6,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.max_poison = max_poison
        self.fit_intercept = fit_intercept
        self.method = method
        self.n_starts = n_starts
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _training_objective(self) -> objectives.TrainingObjective:
        return objectives.SquaredError(
            alpha=self.alpha, l1_ratio=self.l1_ratio, fit_intercept=self.fit_intercept
        )

    @fit_method
    def fit(self, X: Data, y: Data) -> Self:
        """Decide which rows to trust, and fit them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Sparse rows are made dense.
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        X = densified(check_fit_features(self, X, sparse=True))
        self._fit_rows(LocalRows(X, check_values(y, len(X))))
        return self

    def _fit_rows(self, rows: Rows) -> None:
        """Fit checked rows, wherever they lie. The per-row attributes stay beside them."""
        generator = make_generator(self.random_state)
        method = self._textbook if self.method == "textbook" else self._adaptive
        (n_rows, n_columns), problem = rows.shape, self._problem()
        if is_wide(rows.shape):
            rows = rows.take(np.arange(n_rows))
        with blas_threads_for(min(n_rows, n_columns), n_columns):
            core, verdict = method(rows, problem, generator)
            line = verdict.line
            if not line.curvature.is_accurate:
                line = problem.refine(rows.factorise(verdict.mask), line)
        if not core.converged:
            warn_still_falling(self.max_iter)
        self.coef_, self.intercept_ = line.coef, line.intercept
        self.inlier_mask_, self.outlier_scores_ = verdict.mask, verdict.scores
        self.scale_, self.n_iter_ = verdict.scale, core.n_steps

    def _problem(self) -> LeastSquares:
        l1 = self.alpha * self.l1_ratio
        return LeastSquares(l1, self.alpha - l1, self.fit_intercept)

    def _textbook(
        self, rows: Rows, problem: LeastSquares, generator: np.random.Generator
    ) -> tuple[Core, Verdict]:
        n_rows = rows.shape[0]
        n_kept = count_kept(n_rows, self.max_poison)
        start, _ = rows.smallest(rows.uniform(int(generator.integers(2**63))), n_kept)
        line = problem.solve(rows.summarise(start))
        core = concentrate(rows, problem, line, n_kept, self.max_iter, self.tol)
        return core, judge_as_given(rows, core.line, core.mask)

    def _adaptive(
        self, rows: Rows, problem: LeastSquares, generator: np.random.Generator
    ) -> tuple[Core, Verdict]:
        n_rows, n_columns = rows.shape
        n_sampled = min(n_rows, _SAMPLE_ROWS + _SAMPLE_ROWS_PER_COLUMN * n_columns)
        sample = rows.take(np.sort(generator.choice(n_rows, n_sampled, replace=False)))
        tol = max(self.tol, _CORE_TOL)
        # The sample stands for all rows, so it bears only its share of the penalty.
        share = n_sampled / n_rows
        core = search(
            sample,
            LeastSquares(problem.l1 * share, problem.l2 * share, problem.fit_intercept),
            count_kept(n_sampled, self.max_poison),
            n_starts=self.n_starts,
            max_steps=self.max_iter,
            tol=tol,
            generator=generator,
        )
        profile = Profile.of(sample.X[core.mask], sample.y[core.mask])
        n_kept = count_kept(n_rows, self.max_poison)
        if n_sampled < n_rows:
            core = concentrate(rows, problem, core.line, n_kept, self.max_iter, tol)
        return core, Readmission(rows, problem, profile).judge(core.line, core.mask, n_kept)

    def _cautious_settings(self, n_rows: int) -> caution.Defences:
        return caution.larger_penalty("alpha", self.alpha)
