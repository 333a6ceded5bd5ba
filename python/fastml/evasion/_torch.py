"""PyTorch modules as models that attacks accept. PyTorch is imported only when one is used."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags

from fastml._base.protocols import Pullback
from fastml._base.types import Array, Data, FloatArray

_BATCH_SIZE = 1024
# So many rows, so many times as large, show whether a module's output is bounded.
_PROBED_ROWS, _FAR = 16, 1000.0


class TorchModel:
    """Lets attacks use a PyTorch module and its gradients.

    The module runs in evaluation mode, on its own device and in its own precision. Its mode and
    the gradients of its parameters are left as they were. If it has no gradient, as when it is
    quantised, attacks warn and search with ``predict``.

    Parameters
    ----------
    module : torch.nn.Module
        Maps a batch to one logit per class, to one logit for the second of two classes, or to a
        regression's outputs. If a classifier ends in a sigmoid or softmax, the logits before it
        are used.
    classes : array-like, optional
        The label of each class. By default 0, 1, 2 and so on.
    regressor : bool, default=False
        Whether the outputs are the predictions themselves.

    Attributes
    ----------
    classes_ : ndarray
        A classifier's labels. Without ``classes`` they are known after the first prediction.

    See Also
    --------
    pgd, minimal_perturbation : Attacks that take it.

    Examples
    --------
    This module answers "high" where its two inputs sum to more than 0.

    >>> import torch
    >>> from fastml.evasion import TorchModel, fgsm
    >>> module = torch.nn.Linear(2, 1, bias=False)
    >>> _ = torch.nn.init.ones_(module.weight)
    >>> model = TorchModel(module, classes=["low", "high"])
    >>> result = fgsm(model, [[-0.5, 0.25]], eps=0.25)
    >>> result.X.tolist(), result.predictions.tolist()
    ([[-0.25, 0.5]], ['high'])
    """

    def __init__(self, module: Any, *, classes: Data = None, regressor: bool = False) -> None:
        import torch

        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"module must be a torch.nn.Module. Got {type(module).__name__}.")
        if regressor and classes is not None:
            raise ValueError("A regressor has no classes. Drop one of the two arguments.")
        self.module, self.regressor = module, regressor
        if classes is not None:
            self.classes_: Array = np.asarray(classes)

    def __sklearn_tags__(self) -> Tags:
        if self.regressor:
            return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())
        return Tags("classifier", TargetTags(required=True), classifier_tags=ClassifierTags())

    def _tensor(self, X: Data) -> Any:
        import torch

        tensors = (*self.module.parameters(), *self.module.buffers(), torch.empty(0))
        like = next(tensor for tensor in tensors if tensor.is_floating_point())
        return torch.tensor(np.ascontiguousarray(X), dtype=like.dtype, device=like.device)

    def _outputs(self, batch: Any) -> Any:
        import torch

        named = (*self.module.named_parameters(), *self.module.named_buffers())
        # Autograd refuses tensors that were made in inference mode, but not their copies.
        copies = {name: t.clone() for name, t in named if batch.requires_grad and t.is_inference()}
        modes = [(part, part.training) for part in self.module.modules()]
        self.module.eval()
        try:
            if copies:
                return torch.func.functional_call(self.module, copies, (batch,))
            return self.module(batch)
        finally:
            for part, mode in modes:
                part.training = mode

    def _logits(self, batch: Any) -> Any:
        """The module's outputs or, if those come from a sigmoid or softmax, what went into it."""
        import torch

        with _squashes() as calls:
            scores = self._outputs(batch).reshape(len(batch), -1)
        for logits, squashed in calls[-1:]:
            is_last = squashed.numel() == scores.numel() and not squashed.is_quantized
            if is_last and torch.equal(squashed.reshape(scores.shape), scores):
                return logits.reshape(scores.shape)
        return scores

    def _require_logits(self, batch: Any) -> None:
        """One output that stays within [0, 1], however far out the rows, is a probability."""
        import torch

        far = torch.cat([sign * (_FAR * batch + shift) for sign in (1, -1) for shift in (0, _FAR)])
        # A module that looks its cells up in a table refuses such rows.
        with contextlib.suppress(IndexError):
            if (outputs := self._logits(far)).min() >= 0 and 0 < outputs.max() <= 1:
                raise ValueError(
                    "The module's one output stays between 0 and 1, so as a logit it always means "
                    "the second class. If it is a probability, leave out the module's last step."
                )

    def _forward(self, batch: Any) -> Any:
        import torch

        if self.regressor:
            return self._outputs(batch).reshape(len(batch), -1)
        scores = self._logits(batch)
        if (
            scores.shape[1] == 1
            and not batch.requires_grad
            and ((scores >= 0) & (scores <= 1)).all()
        ):
            self._require_logits(batch[:_PROBED_ROWS])
        if scores.shape[1] == 1:
            scores = torch.cat([torch.zeros_like(scores), scores], dim=1)
        if not hasattr(self, "classes_"):
            self.classes_ = np.arange(scores.shape[1])
        if len(self.classes_) != scores.shape[1]:
            raise ValueError(
                f"The module scores {scores.shape[1]} classes, but {len(self.classes_)} are named."
            )
        return scores

    def predict(self, X: Data) -> Array:
        """Predict the class with the largest logit, or a regression's outputs.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            The rows, in the shape that the module takes.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        import torch

        with torch.no_grad():
            batches = self._tensor(X).split(_BATCH_SIZE)
            scores = _to_numpy(torch.cat([self._forward(batch) for batch in batches]))
        if self.regressor:
            return scores[:, 0] if scores.shape[1] == 1 else scores
        return np.asarray(self.classes_[scores.argmax(axis=1)])

    def _scores_and_pullback(self, X: FloatArray) -> tuple[FloatArray, Pullback]:
        import torch

        if any("quantized" in type(part).__module__ for part in self.module.modules()):
            raise ValueError("The module is quantised, so it has no gradient.")
        with torch.inference_mode(mode=False), torch.enable_grad():
            batch = self._tensor(X).requires_grad_()
            scores = self._forward(batch)
        if not scores.requires_grad:
            raise ValueError("The module's output is detached from its input: it has no gradient.")

        def pullback(weights: FloatArray) -> FloatArray:
            with torch.inference_mode(mode=False):
                (gradient,) = torch.autograd.grad(
                    scores, batch, scores.new_tensor(weights), retain_graph=True, allow_unused=True
                )
            return np.zeros_like(X) if gradient is None else _to_numpy(gradient)

        return _to_numpy(scores), pullback


@contextlib.contextmanager
def _squashes() -> Iterator[list[tuple[Any, Any]]]:
    """Collects the input and the output of each sigmoid and softmax that runs."""
    import torch

    homes = (torch, torch.Tensor, torch.nn.functional)
    watched = [getattr(home, name) for home in homes for name in ("sigmoid", "softmax")]
    calls: list[tuple[Any, Any]] = []

    def watch(_: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = function(*args, **(kwargs or {}))
        if function in watched and args:
            calls.append((args[0], output))
        return output

    with type("Watcher", (torch.overrides.TorchFunctionMode,), {"__torch_function__": watch})():
        yield calls


def _to_numpy(tensor: Any) -> FloatArray:
    return np.asarray(tensor.detach().cpu().double().numpy())
