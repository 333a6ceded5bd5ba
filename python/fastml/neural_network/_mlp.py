"""Multi-layer perceptrons with scikit-learn's interface."""

from typing import ClassVar, Self

from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from fastml._base import params
from fastml._base.types import Array, Data, FloatArray, RandomState
from fastml.neural_network._estimator import Given
from fastml.neural_network._heads import ClassHead, ValueHead
from fastml.neural_network._layers import LayerSizes
from fastml.neural_network._mlp_base import BaseMLP, takes_steps


class MLPClassifier(ClassifierMixin, BaseMLP):
    """A multi-layer perceptron, trained on the cross-entropy.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default=(100,)
        The units of each hidden layer.
    activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
        The function after each hidden layer.
    solver : {"adam", "sgd", "lbfgs"}, default="adam"
        The first two take minibatches. "lbfgs" takes all rows at once, and suits small data.
    alpha : float, default=0.0001
        The L2 penalty on the weights, relative to a batch's summed loss.
    batch_size : int or "auto", default="auto"
        Rows per step; "auto" is 200.
    learning_rate : {"constant", "invscaling", "adaptive"}, default="constant"
        For "sgd": keep the rate, divide it by ``(t_ + 1) ** power_t``, or divide it by 5 whenever
        progress stalls.
    learning_rate_init : float, default=0.001
        The first learning rate.
    power_t : float, default=0.5
        The exponent of "invscaling".
    max_iter : int, default=200
        The most epochs, or iterations of "lbfgs".
    shuffle : bool, default=True
        Whether each epoch takes the rows in a new order.
    random_state : int, RandomState or Generator, optional
        Seeds the first weights, the shuffles and the validation split.
    tol : float, default=1e-4
        The least gain that counts as progress; for "lbfgs", the gradient at which it stops.
    verbose : bool, default=False
        Whether to show a progress bar.
    warm_start : bool, default=False
        Whether ``fit`` continues from the fitted weights.
    momentum : float, default=0.9
        The momentum of "sgd".
    nesterovs_momentum : bool, default=True
        Whether that momentum is Nesterov's.
    early_stopping : bool, default=False
        Whether to measure progress on a validation set, and keep the weights that score best.
    validation_fraction : float, default=0.1
        The share of rows split off for that, unless ``fit`` gets ``X_val``.
    beta_1, beta_2 : float, default=0.9 and 0.999
        The decay of Adam's first and second moments.
    epsilon : float, default=1e-8
        Added to Adam's denominator.
    n_iter_no_change : int, default=10
        Training stops after more than this many epochs without progress.
    max_fun : int, default=15000
        The most evaluations of the loss by "lbfgs".

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    coefs_, intercepts_ : list of ndarray
        Each layer's weights, of shape (inputs, units), and biases.
    loss_, best_loss_, loss_curve_
        The last and least training loss, and that of each epoch.
    validation_scores_, best_validation_score_
        The score after each epoch and the best one, or None without a validation set.
    n_iter_, t_ : int
        The epochs of the last call, and the rows seen in all.
    n_layers_, n_outputs_, out_activation_
        The layers with input and output, the outputs, and the function applied to them.
    n_features_in_, feature_names_in_
        The columns of the training data.

    See Also
    --------
    NetworkClassifier : Takes a stack of layers of your choice.

    References
    ----------
    Kingma and Ba (2014). "Adam: a method for stochastic optimization".

    Examples
    --------
    No line parts two rings, but one hidden layer does.

    >>> from sklearn.datasets import make_circles
    >>> from fastml.neural_network import MLPClassifier
    >>> X, y = make_circles(100, factor=0.4, noise=0.05, random_state=0)
    >>> MLPClassifier((16,), solver="lbfgs", random_state=0).fit(X, y).score(X, y)
    1.0
    """

    def __init__(
        self,
        hidden_layer_sizes: LayerSizes = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: RandomState = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
    ) -> None:
        self._keep_arguments(locals())

    @available_if(takes_steps)
    def partial_fit(
        self, X: Data, y: Data, sample_weight: Data = None, classes: Data = None
    ) -> Self:
        """Train for one epoch on these rows. The first call needs all ``classes``."""
        return self._fit(Given(X, y, sample_weight), incremental=True, classes=classes)

    def predict(self, X: Data) -> Array:
        """The class of each row, or 0 and 1 for each label."""
        outputs, _ = self._outputs(X)
        return self._head().labels(outputs)

    def predict_proba(self, X: Data) -> FloatArray:
        """The probability of each class or label, in the order of ``classes_``."""
        outputs, _ = self._outputs(X)
        return self._head().probabilities(outputs)

    def predict_log_proba(self, X: Data) -> FloatArray:
        """The logarithm of ``predict_proba``."""
        outputs, _ = self._outputs(X)
        return self._head().log_probabilities(outputs)

    def _head(self, *, reset: bool = False) -> ClassHead:
        if reset:
            return ClassHead(one_logit_for_two=True, warm_start=self.warm_start)
        is_logistic = self.out_activation_ == "logistic"
        return ClassHead(
            one_logit_for_two=True,
            warm_start=self.warm_start,
            classes=getattr(self, "classes_", None),
            is_multilabel=is_logistic and self.n_outputs_ > 1,
            is_logistic=is_logistic,
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class MLPRegressor(RegressorMixin, BaseMLP):
    """A multi-layer perceptron for regression.

    The other parameters and the attributes are those of :class:`MLPClassifier`, without
    ``classes_``. Validation scores are R².

    Parameters
    ----------
    loss : {"squared_error", "poisson"}, default="squared_error"
        Half the squared error, or half the Poisson deviance of the exponential of the output.

    See Also
    --------
    NetworkRegressor : Takes a stack of layers of your choice.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.neural_network import MLPRegressor
    >>> X = np.linspace(-2, 2, 100).reshape(-1, 1)
    >>> model = MLPRegressor(learning_rate_init=0.01, random_state=0).fit(X, X[:, 0] ** 2)
    >>> model.predict([[-1.0], [2.0]]).round().tolist()
    [1.0, 4.0]
    """

    _rules: ClassVar[params.Rules] = {
        **BaseMLP._rules,
        "loss": params.one_of("squared_error", "poisson"),
    }

    loss: str

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: LayerSizes = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: RandomState = None,
        tol: float = 1e-4,
        verbose: int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float = 10,
        max_fun: int = 15000,
    ) -> None:
        self._keep_arguments(locals())

    @available_if(takes_steps)
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Train for one epoch on these rows."""
        return self._fit(Given(X, y, sample_weight), incremental=True)

    def predict(self, X: Data) -> FloatArray:
        """The prediction for each row: one value, or one per column of y."""
        outputs, _ = self._outputs(X)
        return self._head().values(outputs)

    def _head(self, *, reset: bool = False) -> ValueHead:
        return ValueHead(
            is_poisson=self.loss == "poisson" if reset else self.out_activation_ == "exp",
            warns_of_column=True,
            n_outputs=None if reset else self.n_outputs_,
        )
