"""Peers that lack scikit-learn's interface, given just enough of it to be timed and scored.

Each imports its library when it is fitted, so that a process loads one library's thread pool.
"""

import os
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController


def _majority(votes: np.ndarray) -> np.ndarray:
    agreeing = (votes[:, :, None] == votes[:, None, :]).sum(axis=2)
    is_top = agreeing == agreeing.max(axis=1, keepdims=True)
    return np.where(is_top, votes, votes.max()).min(axis=1)


class OneBlasThread:
    """L-BFGS alternates between NumPy's BLAS and SciPy's, whose pools spin against each other."""

    def __init__(self, model: Any) -> None:
        self.model, self.predict, self.pools = model, model.predict, ThreadpoolController()

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        with self.pools.limit(limits=1, user_api="blas"):
            self.model.fit(X, y)


class FaissNeighbors:
    def __init__(self, n_neighbors: int) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        import faiss

        self.index, self.y = faiss.IndexFlatL2(X.shape[1]), y
        self.index.add(X.astype(np.float32, copy=False))

    def predict(self, X: np.ndarray) -> np.ndarray:
        _, rows = self.index.search(X.astype(np.float32, copy=False), self.n_neighbors)
        return _majority(self.y[rows])


class PykdtreeNeighbors:
    def __init__(self, n_neighbors: int) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        from pykdtree.kdtree import KDTree

        self.tree, self.y = KDTree(X), y

    def predict(self, X: np.ndarray) -> np.ndarray:
        _, rows = self.tree.query(X, k=self.n_neighbors)
        return _majority(self.y[rows])


class FaissKMeans:
    def __init__(self, init: np.ndarray, max_iter: int) -> None:
        self.init, self.max_iter = init, max_iter

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        import faiss

        X = X.astype(np.float32, copy=False)
        # By default faiss would train on a sample of the rows.
        model = faiss.Kmeans(
            X.shape[1],
            len(self.init),
            niter=self.max_iter,
            min_points_per_centroid=1,
            max_points_per_centroid=len(X),
        )
        model.train(X, init_centroids=self.init.astype(np.float32))
        self.labels_ = model.assign(X)[1]


class FastclusterWard:
    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        import fastcluster
        from scipy.cluster.hierarchy import fcluster

        self.labels_ = fcluster(fastcluster.linkage_vector(X, "ward"), 2, "maxclust")


class YdfForest:
    """Fully grown trees that try as many columns at a node as scikit-learn's."""

    def __init__(self, n_estimators: int, regression: bool = False) -> None:
        self.n_estimators, self.regression = n_estimators, regression

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        import ydf

        ydf.verbose(0)
        self.model = ydf.RandomForestLearner(
            label="y",
            task=ydf.Task.REGRESSION if self.regression else ydf.Task.CLASSIFICATION,
            num_trees=self.n_estimators,
            num_candidate_attributes=-1 if self.regression else int(np.sqrt(X.shape[1])),
            max_depth=-1,
            min_examples=1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=os.cpu_count(),
        ).train({"x": X, "y": y})
        if not self.regression:
            self.classes = np.array(self.model.label_classes(), dtype=int)

    def predict(self, X: np.ndarray) -> np.ndarray:
        output = self.model.predict({"x": X})
        if self.regression:
            return output
        return self.classes[output.argmax(axis=1) if output.ndim == 2 else (output > 0.5) * 1]


class OnnxRuntime:
    """A model of scikit-learn's, fitted and then exported. Only its prediction is worth timing."""

    def __init__(self, model: Any, threads: int | None) -> None:
        self.model, self.threads = model, threads

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        import onnxruntime
        import skl2onnx

        options = {"zipmap": False} if hasattr(self.model, "predict_proba") else None
        graph = skl2onnx.to_onnx(self.model.fit(X, y), X[:1].astype(np.float32), options=options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = self.threads or os.cpu_count()
        self.session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.session.run(None, {"X": X.astype(np.float32)})[0].ravel()


class TorchMLP:
    """One hidden layer, trained as scikit-learn does: Adam on shuffled batches of 200."""

    def __init__(self, width: int, epochs: int) -> None:
        self.width, self.epochs = width, epochs

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        import torch
        from torch import nn

        torch.manual_seed(0)
        rows, labels = torch.from_numpy(X), torch.from_numpy(y)
        self.network = nn.Sequential(
            nn.Linear(X.shape[1], self.width), nn.ReLU(), nn.Linear(self.width, y.max() + 1)
        )
        optimiser = torch.optim.Adam(self.network.parameters(), fused=True)
        for _ in range(self.epochs):
            for batch in torch.randperm(len(X)).split(200):
                optimiser.zero_grad()
                nn.functional.cross_entropy(self.network(rows[batch]), labels[batch]).backward()
                optimiser.step()

    def predict(self, X: np.ndarray) -> np.ndarray:
        import torch

        return self.network(torch.from_numpy(X)).argmax(dim=1).numpy()


class NumpyTrim:
    """TRIM's textbook iteration on ridge regression, keeping three rows in four."""

    def __init__(self, alpha: float, tol: float) -> None:
        self.alpha, self.tol = alpha, tol

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        n_kept = len(y) * 3 // 4
        kept = np.random.default_rng(0).permutation(len(y)) < n_kept
        previous, penalty = np.inf, self.alpha * np.eye(X.shape[1])
        while True:
            rows, targets = X[kept], y[kept]
            mean, y_mean = rows.mean(axis=0), targets.mean()
            gram = rows.T @ rows - n_kept * np.outer(mean, mean)
            self.coef = np.linalg.solve(gram + penalty, (targets - y_mean) @ rows)
            self.intercept = y_mean - mean @ self.coef
            losses = (self.predict(X) - y) ** 2
            kept = np.zeros(len(y), dtype=bool)
            kept[np.argpartition(losses, n_kept - 1)[:n_kept]] = True
            loss = losses[kept].sum() + self.alpha * self.coef @ self.coef
            if loss >= (1 - self.tol) * previous:
                return
            previous = loss

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef + self.intercept
