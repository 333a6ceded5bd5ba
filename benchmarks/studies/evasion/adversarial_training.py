"""A 256-unit MLP on Fashion-MNIST under 40-step PGD at 0.1, with and without adversarial training.

With ``--speed``, times a part of an epoch beside the same training in PyTorch instead.
"""

import sys
import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.datasets import load_split
from fastml.evasion import AdversarialTraining, pgd
from fastml.neural_network import MLPClassifier

EPS = 0.1
TIMED_ROWS = 12_000


def network(epochs):
    return MLPClassifier((256,), max_iter=epochs, random_state=0)


def defended(epochs):
    return AdversarialTraining(network(epochs), eps=EPS, bounds=(0, 1), random_state=0)


def torch_epoch(X, y, steps=7, batch_size=200):
    """The same work as the defaults: 90% of each batch is replaced, by 7 steps of PGD."""
    import torch

    nn, loss = torch.nn, torch.nn.functional.cross_entropy
    module = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    optimiser = torch.optim.Adam(module.parameters())
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    for rows in torch.randperm(len(X)).split(batch_size):
        batch, labels, count = X[rows], y[rows], len(rows) * 9 // 10
        low, high = (batch[:count] - EPS).clamp(min=0), (batch[:count] + EPS).clamp(max=1)
        moved = (batch[:count] + torch.empty_like(low).uniform_(-EPS, EPS)).clamp(low, high)
        for _ in range(steps):
            (slope,) = torch.autograd.grad(
                loss(module(moved.requires_grad_()), labels[:count]), moved
            )
            moved = (moved.detach() + 2.5 * EPS / steps * slope.sign()).clamp(low, high)
        batch[:count] = moved
        optimiser.zero_grad()
        loss(module(batch), labels).backward()
        optimiser.step()


def speed(X, y):
    for name, train in {"fastml": defended(1).fit, "PyTorch": torch_epoch}.items():
        train(X[:400], y[:400])
        start = time.perf_counter()
        train(X[:TIMED_ROWS], y[:TIMED_ROWS])
        print(f"{name}: {(time.perf_counter() - start) * len(X) / TIMED_ROWS:.1f} s an epoch")


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    X, y, X_test, y_test = load_split("fashion_mnist", dtype=np.float32, standardise=False)
    X, X_test = X / 255, X_test / 255
    if "--speed" in sys.argv:
        speed(X, y)
        return
    for name, model in {"plain": network(5), "adversarial": defended(5)}.items():
        model.fit(X, y)
        attack = pgd(model, X_test, y_test, eps=EPS, bounds=(0, 1), random_state=0)
        clean, attacked = model.score(X_test, y_test), 1 - attack.success.mean()
        print(f"{name}: accuracy {clean:.4f}, under attack {attacked:.4f}", flush=True)


if __name__ == "__main__":
    main()
