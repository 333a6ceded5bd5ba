"""Accuracy and speed of the networks: ``python -m benchmarks.studies.neural_network STUDY``.

Run ``cnn-epoch`` and ``cnn-epoch-torch`` as separate processes: thread pools disturb each other.
"""

import argparse
import time

import numpy as np
from sklearn.decomposition import PCA

from benchmarks.datasets import DATA_DIR, Split, load_split
from fastml.neural_network import Autoencoder, CNNClassifier, RNNClassifier

BATCH_SIZE = 128
WARM_UP_ROWS = 512


def pixels(rows: int | None, *shape: int) -> Split:
    """Fashion-MNIST in [0, 1]."""
    data = load_split("fashion_mnist", rows, np.float32, standardise=False)
    X_train, X_test = (X.reshape(-1, *shape) / 255 for X in (data.X_train, data.X_test))
    return Split(X_train, data.y_train, X_test, data.y_test)


def cnn(rows: int | None) -> dict[str, float]:
    """The default network after five epochs."""
    data = pixels(rows, 28, 28)
    model = CNNClassifier(max_iter=5, random_state=0).fit(data.X_train, data.y_train)
    return {"accuracy": model.score(data.X_test, data.y_test)}


def cnn_epoch(rows: int | None) -> dict[str, float]:
    """One epoch of conv16-pool-conv32-pool-128."""
    data = pixels(rows, 28, 28)
    model = CNNClassifier(
        (16, 32), batch_size=BATCH_SIZE, learning_rate_init=0.001, max_iter=1, random_state=0
    )
    model.fit(data.X_train[:WARM_UP_ROWS], data.y_train[:WARM_UP_ROWS])
    start = time.perf_counter()
    model.fit(data.X_train, data.y_train)
    return {
        "seconds": time.perf_counter() - start,
        "accuracy": model.score(data.X_test, data.y_test),
    }


def cnn_epoch_torch(rows: int | None) -> dict[str, float]:
    """The same in PyTorch, with channels last, which is its faster layout on a CPU."""
    import torch
    from torch import nn

    data = pixels(rows, 1, 28, 28)
    images, labels = torch.from_numpy(data.X_train), torch.from_numpy(data.y_train)
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10)),
    ).to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    for count in (WARM_UP_ROWS, len(images)):
        start = time.perf_counter()
        for batch in torch.randperm(count).split(BATCH_SIZE):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimiser.step()
    return {"seconds": time.perf_counter() - start}


def lstm(rows: int | None) -> dict[str, float]:
    """The default network on the Japanese vowels, for three seeds."""
    with np.load(DATA_DIR / "japanese_vowels.npz", allow_pickle=False) as data:
        scores = [
            RNNClassifier(random_state=seed)
            .fit(data["X_train"], data["y_train"], lengths=data["lengths_train"])
            .score(data["X_test"], data["y_test"], lengths=data["lengths_test"])
            for seed in range(3)
        ]
    return {"accuracy": float(np.mean(scores)), "worst": min(scores)}


def autoencoder(rows: int | None) -> dict[str, float]:
    """Test error with 32 codes after ten epochs, as a multiple of PCA's."""
    data = pixels(rows, 784)
    pca = PCA(32).fit(data.X_train)
    error = np.mean((pca.inverse_transform(pca.transform(data.X_test)) - data.X_test) ** 2)
    models = {
        "linear": Autoencoder(32, (), max_iter=10, random_state=0),
        "non-linear": Autoencoder(32, max_iter=10, random_state=0),
    }
    return {
        name: -model.fit(data.X_train).score(data.X_test) / float(error)
        for name, model in models.items()
    }


STUDIES = {
    study.__name__.replace("_", "-"): study
    for study in (cnn, cnn_epoch, cnn_epoch_torch, lstm, autoencoder)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--rows", type=int, help="train on the first images only")
    arguments = parser.parse_args()
    print(STUDIES[arguments.study](arguments.rows))
