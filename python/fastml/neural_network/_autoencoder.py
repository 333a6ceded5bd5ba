"""An autoencoder for tables."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from fastml._base import params
from fastml._base.batches import batches
from fastml._base.protocols import MinibatchHook
from fastml._base.types import Data, FloatArray, RandomState
from fastml._base.validation import check_matrix
from fastml._base.weights import check_sample_weight
from fastml.neural_network._architectures import EncoderDecoder
from fastml.neural_network._estimator import BaseNetwork, Given, validation_set
from fastml.neural_network._examples import Examples, Targets
from fastml.neural_network._heads import ReconstructionHead
from fastml.neural_network._layers import (
    ACTIVATIONS,
    SIZE,
    LayerSizes,
)
from fastml.neural_network._model import Model
from fastml.neural_network._stack import STACK_RULES

# Errors are taken a few rows at a time, so that no whole reconstruction is held.
_VALUES_PER_CHUNK = 2**21


class Autoencoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseNetwork):
    """Learns codes from which a mirrored network rebuilds the rows, by least squares.

    The network centres each column and divides all by one spread, and undoes that at its end. The
    training loss is in those standard units; errors and scores are in the units of X. The other
    parameters and the attributes are those of :class:`NetworkClassifier`, with the defaults shown
    in the signature.

    Parameters
    ----------
    n_components : int, default=32
        The size of a code.
    hidden_layer_sizes : int or sequence of int, default=(256,)
        The hidden layers of the encoder, which the decoder has in reverse. With ``()`` the
        autoencoder is linear, and finds the subspace of PCA.
    activation : {"identity", "logistic", "tanh", "relu"}, default="relu"
        The function after each hidden layer. Codes and reconstructions have none.
    noise : float, default=0.0
        For denoising: the standard deviation, in the units of X, of Gaussian noise that is added
        to the input in training.

    Attributes
    ----------
    n_encoder_layers_ : int
        How many of ``layers_`` make the encoder.

    See Also
    --------
    fastml.decomposition.PCA : The linear case, solved exactly.

    Examples
    --------
    The rows lie on a line, so one number codes each. A row off the line is rebuilt badly.

    >>> import numpy as np
    >>> from fastml.neural_network import Autoencoder
    >>> X = np.linspace(-1, 1, 200).reshape(-1, 1) * [1, 2, 3]
    >>> model = Autoencoder(1, 16, learning_rate_init=0.02, random_state=0).fit(X)
    >>> model.transform(X).shape
    (200, 1)
    >>> (model.reconstruction_error([[0.5, 1.0, 1.5], [3.0, 0.0, -1.0]]) > 0.5).tolist()
    [False, True]
    """

    _rules: ClassVar[params.Rules] = {
        **STACK_RULES,
        "n_components": SIZE,
        "hidden_layer_sizes": params.ARRAY_LIKE | SIZE,
        "activation": params.one_of(*ACTIVATIONS),
        "noise": params.NON_NEGATIVE,
    }

    n_components: int
    hidden_layer_sizes: LayerSizes
    activation: str
    noise: float
    dtype: str | None
    n_encoder_layers_: int

    def __init__(
        self,
        n_components: int = 32,
        hidden_layer_sizes: LayerSizes = (256,),
        *,
        activation: str = "relu",
        noise: float = 0.0,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = 64,
        learning_rate: str = "cosine",
        learning_rate_init: float = 0.002,
        max_iter: int = 50,
        tol: float | None = None,
        momentum: float = 0.9,
        clip_norm: float | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: float = 10,
        shuffle: bool = True,
        warm_start: bool = False,
        dtype: str | None = None,
        n_jobs: int | None = None,
        random_state: RandomState = None,
        verbose: int = False,
    ) -> None:
        self._keep_arguments(locals())

    def fit(
        self, X: Data, y: Data = None, sample_weight: Data = None, *, X_val: Data = None
    ) -> Self:
        """Train on the rows of X. Those of ``X_val`` are scored after each epoch; y is ignored."""
        return self._fit(Given(X, None, sample_weight), validation_set(X_val, None))

    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Train for one epoch on these rows. The first call fixes the centre and the spread."""
        return self._fit(Given(X, None, sample_weight), incremental=True)

    def transform(self, X: Data) -> FloatArray:
        """The code of each row."""
        examples = self._architecture().check_examples(X, None, reset=False)
        return self._run(self._architecture().load().part(slice(self.n_encoder_layers_)), examples)

    def inverse_transform(self, X: Data) -> FloatArray:
        """The row that each code stands for."""
        self._check_fitted()
        codes = check_matrix(X)
        if codes.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {codes.shape[1]} columns, but a code has {self._n_features_out}."
            )
        decoder = self._architecture().load().part(slice(self.n_encoder_layers_, None))
        return self._run(decoder, Examples(codes, codes.shape[1:]))

    def reconstruction_error(self, X: Data) -> FloatArray:
        """The mean squared error of each rebuilt row: an anomaly score, high for unusual rows."""
        examples = self._architecture().check_examples(X, None, reset=False)
        model, errors = self._architecture().load(), []
        for rows in batches(len(examples), _VALUES_PER_CHUNK // self.n_features_in_):
            chunk = examples.take(rows)
            errors.append(self._head().errors(self._run(model, chunk), chunk.values))
        return np.concatenate(errors)

    def score_samples(self, X: Data) -> FloatArray:
        """Minus ``reconstruction_error``: as in scikit-learn's detectors, low for unusual rows."""
        return -self.reconstruction_error(X)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """The mean of ``score_samples``."""
        scores = self.score_samples(X)
        return float(np.average(scores, weights=check_sample_weight(sample_weight, len(scores))))

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_[self.n_encoder_layers_ - 1][1])

    def _architecture(self) -> EncoderDecoder:
        return EncoderDecoder(
            self, self.n_components, self.hidden_layer_sizes, self.activation, self.noise
        )

    def _head(self, *, reset: bool = False) -> ReconstructionHead:
        return ReconstructionHead()

    def _train(
        self,
        model: Model,
        examples: Examples,
        targets: Targets,
        held_out: tuple[Examples, Targets] | None,
        random: np.random.RandomState,
        incremental: bool,
        hook: MinibatchHook | None,
    ) -> Model:
        shrink = 1 / float(model.weights[-1][1][0])
        targets = replace(targets, scale=shrink * shrink)
        return super()._train(model, examples, targets, held_out, random, incremental, hook)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = (
            [self.dtype] if self.dtype else ["float64", "float32"]
        )
        return tags
