"""From y to targets, and from outputs to predictions, for classes and for values."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import column_or_1d

from fastml._base.sparse import to_dense
from fastml._base.targets import check_labels, check_values, encode_labels
from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml._base.validation import plain_array
from fastml.neural_network._estimator import BaseNetwork
from fastml.neural_network._examples import Examples, Targets, pad, real_steps
from fastml.neural_network._operation import Shape


def _output_lengths(examples: Examples, steps: Shape) -> IntArray:
    """The real steps of each output sequence."""
    if steps.ragged and examples.lengths is not None:
        return examples.lengths
    return np.full(len(examples), steps.sizes[0])


def _join_steps(y: Data, lengths: IntArray) -> Array:
    """The targets of all real steps, one after another. y is a list of sequences, or padded."""
    sequences = [] if y is None else [np.asarray(item) for item in _rows(y)]
    if len(sequences) != len(lengths) or any(item.ndim == 0 for item in sequences):
        raise ValueError(
            "This network gives one output per step, so y needs a sequence of targets for each of "
            f"the {len(lengths)} rows of X. For one target per row, end the layers with Flatten() "
            "or with a recurrent layer that has return_sequences=False."
        )
    given = np.array([len(item) for item in sequences])
    is_padded = given.min() == given.max()
    if (wrong := given < lengths if is_padded else given != lengths).any():
        row = int(wrong.argmax())
        raise ValueError(f"y[{row}] has {given[row]} steps, but the output has {lengths[row]}.")
    return np.concatenate([item[:n] for item, n in zip(sequences, lengths, strict=True)])


def _rows(y: Data) -> Data:
    return y if isinstance(y, list | tuple) else np.asarray(y)


def split_steps(values: Array, examples: Examples, steps: Shape | None) -> Any:
    """Predictions without padding: a list if the sequences differ in length."""
    if steps is None or not steps.ragged:
        return values
    lengths = _output_lengths(examples, steps)
    return [item[:length] for item, length in zip(values, lengths, strict=True)]


class SupervisedNetwork(BaseNetwork):
    """A network with one target per example, or per step of its output."""

    def _encode(self, y: Data, n_rows: int, reset: bool, classes: Data) -> Targets:
        """Targets for ``n_rows`` examples or steps."""
        raise NotImplementedError

    def _score_rows(self, outputs: FloatArray, values: Array, weights: FloatArray | None) -> float:
        raise NotImplementedError

    def _check_targets(self, y: Data, examples: Examples, reset: bool, classes: Data) -> Targets:
        steps = self._output_steps(examples, reset)
        if steps is None:
            return self._encode(y, len(examples), reset, classes)
        lengths = _output_lengths(examples, steps)
        joined = _join_steps(y, lengths)
        may_be_longer = steps.ragged or (examples.trimmed and self._follows_input(examples, reset))
        if not may_be_longer and len(_rows(y)[0]) != steps.sizes[0]:
            raise ValueError(
                f"y has {len(_rows(y)[0])} steps, but the output has {steps.sizes[0]}."
            )
        flat = self._encode(joined, len(joined), reset, classes)
        values = pad(flat.values, lengths, steps.sizes[0]).reshape(len(examples), -1)
        return Targets(flat.loss, values, flat.width)

    def _follows_input(self, examples: Examples, reset: bool) -> bool:
        """Whether the steps of the output are those of the input, which may have been padded."""
        return True

    def _score_outputs(self, outputs: FloatArray, examples: Examples, targets: Targets) -> float:
        values, weights = targets.values, targets.weights
        if (steps := self._output_steps(examples, False)) is not None:
            lengths = _output_lengths(examples, steps)
            real = real_steps(lengths, steps.sizes[0])
            outputs, values = outputs[real], values.reshape(*real.shape, -1)[real]
            weights = None if weights is None else np.repeat(weights, lengths)
        return self._score_rows(outputs, values, weights)


class ClassOutputs(ClassifierMixin, SupervisedNetwork):
    """Softmax over classes, or a logistic output for each of several labels."""

    classes_: Array

    def _set_classes(self, labels: Array, classes: Data) -> None:
        if labels.ndim == 2:
            self.classes_ = np.arange(labels.shape[1])
        elif classes is None:
            self.classes_ = encode_labels(labels, min_classes=1)[0]
        else:
            self.classes_ = np.unique(check_labels(classes, len(classes)))

    def _is_multilabel(self) -> bool:
        raise NotImplementedError

    def _encode(self, y: Data, n_rows: int, reset: bool, classes: Data) -> Targets:
        labels = check_labels(to_dense(y), n_rows, multi_output=True)
        if labels.ndim == 2 and labels.shape[1] == 1:
            labels = column_or_1d(labels, warn=True)
        if labels.ndim == 2 and not np.isin(labels, (0, 1)).all():
            raise ValueError(
                "Multioutput target data is not supported: y must be one column of classes, or "
                "a matrix of 0 and 1 with a column per label."
            )
        if reset or not hasattr(self, "classes_"):
            self._set_classes(labels, classes)
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(
                f"`classes={classes!r}` is not the same as on last call to partial_fit, was: "
                f"{self.classes_!r}"
            )
        n_classes = len(self.classes_)
        if not reset and labels.shape[1:] != ((n_classes,) if self._is_multilabel() else ()):
            raise ValueError(f"y has shape {labels.shape}, unlike the y of the earlier fit.")
        if labels.ndim == 2:
            return Targets("logistic", plain_array(labels, np.uint8), n_classes)
        present, codes = encode_labels(labels, min_classes=1)
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        if not all(label in places for label in present.tolist()):
            self._refuse_classes(present)
        known = np.array([places[label] for label in present.tolist()], dtype=np.int32)
        return Targets("softmax", known[codes, np.newaxis], n_classes)

    def _refuse_classes(self, present: Array) -> None:
        if self.warm_start:
            raise ValueError(
                "warm_start can only be used where `y` has the same classes as in the previous "
                f"call to fit. Previously got {self.classes_}, `y` has {present}"
            )
        raise ValueError(
            f"`y` has classes not in `self.classes_`. `self.classes_` has {self.classes_}. "
            f"'y' has {present}."
        )

    def _check_warm_start(self, targets: Targets) -> None:
        if not self._is_multilabel():
            present = self.classes_[np.unique(targets.values).astype(np.intp)]
            if len(present) < len(self.classes_):
                self._refuse_classes(present)

    def _require_classes(self, classes: Data) -> None:
        if classes is None and not hasattr(self, "classes_"):
            raise ValueError("classes must be passed on the first call to partial_fit.")

    def _is_logistic(self) -> bool:
        return self._is_multilabel()

    def _codes(self, outputs: FloatArray) -> Array:
        """A column of class indices, or one of 0 and 1 per label."""
        codes: Array
        codes = outputs > 0 if self._is_logistic() else outputs.argmax(-1, keepdims=True)
        return codes.astype(np.intp, copy=False)

    def _labels(self, outputs: FloatArray) -> Array:
        codes = self._codes(outputs)
        # A lone class has a logistic output all the same.
        return codes if self._is_multilabel() else self.classes_.take(codes[..., 0], mode="clip")

    def _probabilities(self, outputs: FloatArray) -> FloatArray:
        probabilities: FloatArray
        if not self._is_logistic():
            probabilities = softmax(outputs, axis=-1)
        elif self._is_multilabel():
            probabilities = expit(outputs)
        else:
            probabilities = expit(np.hstack([-outputs, outputs]))
        return probabilities

    def _log_probabilities(self, outputs: FloatArray) -> FloatArray:
        with np.errstate(divide="ignore"):
            return np.log(self._probabilities(outputs))

    def _score_rows(self, outputs: FloatArray, values: Array, weights: FloatArray | None) -> float:
        return float(np.average((self._codes(outputs) == values).all(axis=1), weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ValueOutputs(RegressorMixin, SupervisedNetwork):
    """One real output per column of y."""

    n_outputs_: int

    def _loss_name(self, reset: bool = False) -> str:
        return "squared"

    def _encode(self, y: Data, n_rows: int, reset: bool, classes: Data) -> Targets:
        values = check_values(y, n_rows, multi_output=True).reshape(n_rows, -1)
        if not reset and values.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {values.shape[1]} columns, and had {self.n_outputs_} before.")
        if self._loss_name(reset) == "poisson" and values.min() < 0:
            raise ValueError("y has negative values, which the Poisson loss cannot fit.")
        return Targets(self._loss_name(reset), values, values.shape[1])

    def _values(self, outputs: FloatArray) -> FloatArray:
        values: FloatArray = np.exp(outputs) if self._loss_name() == "poisson" else outputs
        return values[..., 0] if values.shape[-1] == 1 else values

    def _score_rows(self, outputs: FloatArray, values: Array, weights: FloatArray | None) -> float:
        predictions = self._values(outputs)
        if not np.isfinite(predictions).all():
            return -np.inf
        return float(r2_score(values, predictions, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
