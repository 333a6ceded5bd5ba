import numpy as np
import pandas as pd
import pytest

import fastml
from fastml.evasion import AdversarialTraining, minimal_perturbation, pgd
from fastml.linear_model import SGDClassifier
from fastml.neural_network import MLPClassifier
from fastml.svm import SVC
from tests.evasion.models import NORMS, blobs, length
from tests.support import assert_passes_estimator_checks

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fragile_and_sturdy(n_rows=600):
    """Many columns that tell the class together but flip within 0.3, and one that does not."""
    random = np.random.default_rng(0)
    y = random.integers(2, size=n_rows)
    X = (2 * y[:, None] - 1) * 0.15 + random.normal(0, 0.15, (n_rows, 30))
    X[:, 0] = (2 * y - 1) + random.normal(0, 0.4, n_rows)
    return X, y


@pytest.mark.parametrize("attack", ["pgd", "fgsm"])
@pytest.mark.parametrize(
    "estimator",
    [
        MLPClassifier((16,), max_iter=30, batch_size=50, learning_rate_init=0.01, random_state=0),
        SGDClassifier(loss="log_loss", max_iter=30, random_state=0),
    ],
    ids=["mlp", "sgd"],
)
def test_training_resists_the_attack(estimator, attack):
    X, y = fragile_and_sturdy()
    defended = AdversarialTraining(estimator, eps=0.3, attack=attack, random_state=0)
    models = estimator.fit(X[:400], y[:400]), defended.fit(X[:400], y[:400])
    plain, robust = (
        1 - pgd(m, X[400:], y[400:], eps=0.3, restarts=0).success.mean() for m in models
    )
    assert plain < 0.6
    assert robust > 0.85


class Recording(MLPClassifier):
    def _fit_with_hook(self, X, y, hook):
        self.batches = []

        def record(model, rows, labels):
            self.batches.append((rows, hook(model, rows, labels)))
            return self.batches[-1][1]

        return super()._fit_with_hook(X, y, record)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("attack", ["pgd", "fgsm"])
def test_a_share_of_each_batch_moves_within_the_threat(norm, attack):
    X, y = blobs(n_rows=120)
    model = AdversarialTraining(
        Recording((8,), batch_size=40, max_iter=2),
        eps=0.3,
        norm=norm,
        bounds=(0, 1),
        mutable=["a", "b", "d"],
        scale="std",
        adversarial_fraction=0.25,
        attack=attack,
        random_state=0,
    ).fit(pd.DataFrame(X, columns=list("abcd")), y)
    assert len(model.estimator_.batches) == 6
    for before, after in model.estimator_.batches:
        distance = length((after - before) / X.std(axis=0), norm)
        assert (distance > 0).sum() == 10
        assert 0.25 < distance.max() <= 0.3 + 1e-12
        assert 0 <= after.min() <= after.max() <= 1
        np.testing.assert_array_equal(after[:, 2], before[:, 2])


def test_a_seed_repeats_and_the_model_survives_a_file(tmp_path):
    X, y = blobs()
    first, second = (
        AdversarialTraining(SGDClassifier(max_iter=3), bounds=(0, 1), random_state=0).fit(X, y)
        for _ in range(2)
    )
    fastml.save(first, tmp_path / "model")
    loaded = fastml.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(X), second.decision_function(X))
    assert minimal_perturbation(loaded, X[:3]).method == "linear"


def test_bad_settings_are_refused():
    X, y = blobs()
    with pytest.raises(ValueError, match="network or SGD"):
        AdversarialTraining(SVC()).fit(X, y)
    with pytest.raises(ValueError, match="'eps' parameter"):
        AdversarialTraining(SGDClassifier(), eps=-1).fit(X, y)
    model = AdversarialTraining(SGDClassifier(), bounds=(0, 0.5))
    with pytest.raises(ValueError, match="outside the bounds"):
        model.fit(X, y)
    assert not hasattr(model, "estimator_")


def test_estimator_checks():
    estimator = SGDClassifier(max_iter=8, random_state=0)
    assert_passes_estimator_checks(AdversarialTraining(estimator, eps=0.01, attack="fgsm"))
