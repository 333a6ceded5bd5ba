"""The kernel support vector regressor."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from sklearn.base import RegressorMixin

from fastml._base import params
from fastml._base.estimator import fit_method
from fastml._base.progress import progress
from fastml._base.protocols import Pullback
from fastml._base.targets import check_values
from fastml._base.types import Data, FloatArray
from fastml._base.weights import check_sample_weight
from fastml.svm._machine import KernelMachine


class SVR(RegressorMixin, KernelMachine):
    """Support vector regression, which ignores errors of up to ``epsilon``.

    Parameters
    ----------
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
    tol : float, default=1e-3
        The largest violation of the optimality conditions that may remain, in units of y.
    C : float, default=1.0
        The cost of a unit of error beyond ``epsilon``. Less regularises more.
    epsilon : float, default=0.1
        The error that costs nothing.
    shrinking : bool, default=True
        Whether to set rows aside while they are unlikely to move.
    cache_size : float or "auto", default="auto"
        The most memory for kernel rows, in MiB; ``"auto"`` is a sixteenth of what the process may
        use. It never changes the result.
    verbose : bool, default=False
        Whether to show a progress bar.
    max_iter : int, default=-1
        The most steps. -1 allows 100 million and 1,000 for each row.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The indices of the support vectors.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        Empty if the kernel is precomputed or a callable.
    n_support_ : ndarray of shape (1,)
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
        The signed coefficient of each support vector.
    coef_ : ndarray or sparse matrix of shape (1, n_features)
        For the linear kernel only.
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
        The steps of the solver.
    fit_status_ : int
        0 if the solver reached ``tol``, and otherwise 1.
    shape_fit_ : tuple of int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had column names.

    See Also
    --------
    SVC : The same for classes.

    References
    ----------
    Chang and Lin (2011). "LIBSVM: a library for support vector machines".

    Examples
    --------
    >>> from fastml.svm import SVR
    >>> model = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(2).tolist()
    [7.0]
    """

    _rules: ClassVar[params.Rules] = {**KernelMachine._rules, "epsilon": params.NON_NEGATIVE}

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float | str = "auto",
        verbose: int = False,
        max_iter: int = -1,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter

    @fit_method
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train on rows X and values y. ``sample_weight`` multiplies each row's C."""
        X = self._check_training_rows(X)
        targets = check_values(y, X.shape[0])
        training = self._training(X, check_sample_weight(sample_weight, X.shape[0]))
        for task in progress([training], "SVR", self.verbose):
            machines = task.regress(targets, float(self.epsilon))
        self._keep(X, machines)
        self.n_iter_ = int(machines.steps[0])
        return self

    def predict(self, X: Data) -> FloatArray:
        """The predicted value of each row."""
        return self._decisions(self._check_rows(X)).ravel()

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        """The predictions as one column; see ``Differentiable``."""
        self._built_in_kernel()
        return self._decisions(X), lambda weights: self._decision_gradient(X, weights)
