import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as peer

from fastml import metrics

rng = np.random.default_rng(0)
TRUE, PREDICTED = rng.normal(size=(2, 50, 3)) * [1, 5, 20]
WEIGHTS = rng.random(50)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("normalize", [True, False])
def test_log_loss(normalize, weights):
    y, probabilities = np.arange(50) % 3, np.random.default_rng(1).dirichlet(np.ones(3), 50)
    for *arguments, labels in [
        (y.astype(str), probabilities, None),
        (np.eye(3)[y], probabilities, None),
        (y.clip(1), probabilities, [0, 1, 2]),
        (y == 1, probabilities[:, 0].round(), None),
    ]:
        options = {"normalize": normalize, "sample_weight": weights, "labels": labels}
        assert_allclose(
            metrics.log_loss(*arguments, **options), peer.log_loss(*arguments, **options)
        )


def test_log_loss_refuses_scores_and_missing_classes():
    with pytest.raises(ValueError, match="greater than 1"):
        metrics.log_loss([0, 1], [0.5, 2])
    with pytest.raises(ValueError, match="number of classes"):
        metrics.log_loss([0, 1], np.eye(3)[:2])


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "multioutput", ["raw_values", "uniform_average", "variance_weighted", [1, 2, 3]]
)
def test_regression_scores(multioutput, weights):
    options = {"sample_weight": weights, "multioutput": multioutput}
    for name in ["r2_score"] + ["mean_squared_error"] * (multioutput != "variance_weighted"):
        ours, theirs = (getattr(side, name)(TRUE, PREDICTED, **options) for side in (metrics, peer))
        assert_allclose(ours, theirs)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_r2_does_not_depend_on_the_unit(scale):
    assert_allclose(
        metrics.r2_score(TRUE * scale, PREDICTED * scale), peer.r2_score(TRUE, PREDICTED)
    )


def test_a_constant_target_has_no_variance():
    constant = np.full(7, 0.1)
    assert metrics.r2_score(constant, constant) == 1
    assert metrics.r2_score(constant, constant + 1) == 0
    assert metrics.r2_score(constant, constant + 1, force_finite=False) == -np.inf


def test_small_integers_do_not_wrap():
    assert metrics.mean_squared_error(np.uint8([0, 255]), np.uint8([255, 0])) == 255**2
