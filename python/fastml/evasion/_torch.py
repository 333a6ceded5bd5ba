"""PyTorch modules as models that attacks accept. PyTorch is imported only when one is used."""

from typing import Any

import numpy as np
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags

from fastml._base.protocols import Pullback
from fastml._base.types import Array, Data, FloatArray

_BATCH_SIZE = 1024


class TorchModel:
    """Lets attacks use a PyTorch module and its gradients.

    The module runs in evaluation mode, on its own device and in its own precision. Its mode and
    the gradients of its parameters are left as they were.

    Parameters
    ----------
    module : torch.nn.Module
        Maps a batch to one logit per class, to one logit for the second of two classes, or to a
        regression's outputs.
    classes : array-like, optional
        The label of each class. By default 0, 1, 2 and so on.
    regressor : bool, default=False
        Whether the outputs are the predictions themselves.

    Attributes
    ----------
    classes_ : ndarray
        A classifier's labels. Without ``classes`` they are known after the first prediction.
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
            return Tags("regressor", TargetTags(True), regressor_tags=RegressorTags())
        return Tags("classifier", TargetTags(True), classifier_tags=ClassifierTags())

    def _tensor(self, X: Data) -> Any:
        import torch

        tensors = (*self.module.parameters(), *self.module.buffers(), torch.empty(0))
        like = next(tensor for tensor in tensors if tensor.is_floating_point())
        return torch.tensor(np.ascontiguousarray(X), dtype=like.dtype, device=like.device)

    def _forward(self, batch: Any) -> Any:
        import torch

        modes = [(part, part.training) for part in self.module.modules()]
        self.module.eval()
        try:
            scores = self.module(batch).reshape(len(batch), -1)
        finally:
            for part, mode in modes:
                part.training = mode
        if self.regressor:
            return scores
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

        with torch.enable_grad():
            batch = self._tensor(X).requires_grad_()
            scores = self._forward(batch)

        def pullback(weights: FloatArray) -> FloatArray:
            if not scores.requires_grad:
                return np.zeros_like(X)
            (gradient,) = torch.autograd.grad(
                scores, batch, scores.new_tensor(weights), retain_graph=True, allow_unused=True
            )
            return np.zeros_like(X) if gradient is None else _to_numpy(gradient)

        return _to_numpy(scores), pullback


def _to_numpy(tensor: Any) -> FloatArray:
    return np.asarray(tensor.detach().cpu().double().numpy())
