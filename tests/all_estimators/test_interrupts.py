"""Ctrl-C is heard within a second, at whatever moment of a long call it comes.

A timer sends a signal every few milliseconds. Python runs the handler exactly where it would run
that of Ctrl-C, so the longest gap between two runs is the longest wait. Gaps are in processor time
on one thread: other load does not stretch them, and more threads only shorten them.
"""

import contextlib
import functools
import signal
import time

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import is_classifier

from fastml import evasion, feature_selection, linear_model, metrics, poisoning, privacy
from fastml._base.runtime import thread_limit
from fastml.audit import audit_model
from fastml.model_selection import bias_variance
from tests import catalogue
from tests.all_estimators.cases import TAGS, every_estimator

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]
LONGEST_WAIT = 1.0
TICK = 0.02
# A call that is still running after so many seconds is interrupted.
PATIENCE = 2.0
TALL, WIDE = (1_000_000, 16), (1_000, 10_000)
# On more columns these spend seconds on one matrix of columns by columns, or refuse the rows.
NARROW = ("RANSAC", "TRIMRegressor", "TrimmedProduct", "PrivateRidge")
# Or they make sparse rows dense, in one call.
NARROW_IF_SPARSE = (*NARROW, "PCA", "RidgeCV", "PrivateLogistic", "PrivateBoost", "RobustBoost")


class Listener:
    """Notes when signals are heard, and in the end acts as Ctrl-C does."""

    def __init__(self, patience):
        self.last = time.thread_time()
        self.end, self.has_interrupted = self.last + patience, False
        self.longest = 0.0, ""

    def note(self, place):
        now = time.thread_time()
        self.longest, self.last = max(self.longest, (now - self.last, place)), now

    def __call__(self, _, frame):
        # What runs after the interrupt counts as one wait, so a swallowed one is seen too.
        if not self.has_interrupted:
            self.note(f"{frame.f_code.co_filename}:{frame.f_lineno}")
            if self.last > self.end:
                self.has_interrupted = True
                raise KeyboardInterrupt


def longest_wait(call, patience=PATIENCE):
    """The seconds, and the line that ended them."""
    listener = Listener(patience)
    previous = signal.signal(signal.SIGALRM, listener)
    try:
        with thread_limit(1), contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, TICK, TICK)
            call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    listener.note("the end")
    return listener.longest


@pytest.fixture
def assert_heard(record_property):
    def check(call, patience=PATIENCE):
        seconds, place = longest_wait(call, patience)
        record_property("wait", (seconds, place))
        assert seconds < LONGEST_WAIT, place

    return check


@functools.cache
def numbers(shape):
    """Rows, and a noisy linear target."""
    rng = np.random.default_rng(0)
    X = 9 * rng.random(shape)
    return X, X[:, :4].mean(axis=1) / 3 + rng.normal(0, 0.3, len(X))


def rows_for(name, shape):
    X, y = numbers(shape)
    if name == "CategoricalNB":
        X = X.round()
    if name not in catalogue.FLAT:
        X = X.reshape(len(X), -1, round(shape[1] ** 0.5))
    return X, np.digitize(y, [1.3, 1.7]) if is_classifier(catalogue.make(name)) else y


def make(name):
    model = catalogue.make(name)
    return model.set_params(classes=[0, 1, 2]) if "classes" in model.get_params() else model


def fitted(name, n_rows=2000, width=TALL[1]):
    return make(name).fit(*rows_for(name, (n_rows, width)))


def test_a_deaf_call_is_noticed():
    start = time.thread_time()
    seconds, _ = longest_wait(lambda: np.sort(numbers(TALL)[0], axis=None, kind="stable"))
    assert seconds > (time.thread_time() - start) / 2


@every_estimator
@pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])
def test_fit(assert_heard, name, shape):
    if name == "AgglomerativeClustering":
        shape = min(shape[0], 100_000), shape[1]
    elif shape == WIDE and name.startswith(NARROW):
        shape = WIDE[::-1]
    model, rows = make(name), rows_for(name, shape)
    assert_heard(lambda: model.fit(*rows))


@pytest.mark.parametrize("name", [name for name in TAGS if TAGS[name].input_tags.sparse])
def test_sparse_fit(assert_heard, name):
    shape = 200_000, 20_000
    if name.startswith(NARROW_IF_SPARSE):
        shape = (200_000 if name in ("PCA", "RidgeCV") else 10_000), 1_000
    X = scipy.sparse.random_array(shape, density=20 / shape[1], format="csr", rng=0)
    model, y = make(name), rows_for(name, TALL)[1][: X.shape[0]]
    assert_heard(lambda: model.fit(X, y))


@every_estimator
def test_answers(assert_heard, name):
    model, (X, _) = fitted(name), rows_for(name, TALL)
    for method in catalogue.OUTPUTS:
        if hasattr(model, method):
            more = [[0.1, 0.9]] if "quantiles" in method else []
            assert_heard(functools.partial(getattr(model, method), X, *more), patience=1)


@pytest.mark.parametrize(
    ("function", "metric"),
    [
        *((metrics.pairwise_distances, m) for m in ("euclidean", "cosine", "l1", "chebyshev")),
        *((metrics.pairwise_distances, m) for m in ("canberra", "correlation", "mahalanobis")),
        *((metrics.pairwise_kernels, m) for m in ("linear", "rbf", "poly", "laplacian")),
    ],
)
def test_pairwise(assert_heard, function, metric):
    X, _ = numbers((10_000, 600))
    assert_heard(lambda: function(X, metric=metric))


@pytest.mark.parametrize(
    "function",
    [
        feature_selection.f_regression,
        feature_selection.f_classif,
        feature_selection.chi2,
        feature_selection.mutual_info_classif,
        feature_selection.mutual_info_regression,
        linear_model.lasso_path,
    ],
)
def test_functions_of_rows(assert_heard, function):
    rows = rows_for("SVC", TALL)
    assert_heard(lambda: function(*rows))


@pytest.mark.parametrize(
    "score",
    [metrics.roc_auc_score, metrics.average_precision_score, metrics.roc_curve, metrics.log_loss],
)
def test_scores(assert_heard, score):
    shares = numbers(TALL)[0][:, :5].ravel() / 9
    labels = np.roll(shares, 1) < shares
    assert_heard(lambda: score(labels, shares))


@pytest.mark.parametrize("norm", ["inf", 2, 1])
@pytest.mark.parametrize(
    "name",
    [
        *("LogisticRegression", "SVC", "MLPClassifier", "GaussianNB", "KNeighborsClassifier"),
        *("DecisionTreeClassifier", "RandomForestClassifier", "AdaBoostClassifier"),
    ],
)
def test_the_smallest_change(assert_heard, name, norm):
    model, X = fitted(name), numbers(TALL)[0][:50_000]
    assert_heard(lambda: evasion.minimal_perturbation(model, X, norm=norm, random_state=0))


@pytest.mark.parametrize("norm", [2, 1])
def test_branch_and_bound_over_whole_numbers(assert_heard, norm):
    # Equal weights leave the bound nothing to prune.
    model, X = fitted("Ridge"), numbers(TALL)[0][:20_000].round()
    model.coef_ = np.ones_like(model.coef_)
    options = {"eps": 4.5, "norm": norm, "integer": np.ones(X.shape[1], bool), "bounds": (0, 9)}
    evasion.shift_prediction(model, X[:1], **options)
    assert_heard(lambda: evasion.shift_prediction(model, X, **options))


@pytest.mark.parametrize("attack", [evasion.fgsm, evasion.pgd])
@pytest.mark.parametrize("name", ["LogisticRegression", "SVC", "MLPClassifier", "CNNClassifier"])
def test_gradient_attacks(assert_heard, name, attack):
    model, (X, y) = fitted(name), rows_for(name, TALL)
    assert_heard(lambda: attack(model, X[:200_000], y[:200_000], eps=0.5, norm=1))


@pytest.mark.parametrize("name", ["SVR", "RandomForestRegressor", "KNeighborsRegressor"])
def test_shifts(assert_heard, name):
    model, X = fitted(name), numbers(TALL)[0][:50_000]
    assert_heard(lambda: evasion.shift_prediction(model, X, eps=0.5, random_state=0))


THREATS = {
    "poison": lambda model, X, y, *_: (
        poisoning.poison_classifier if is_classifier(model) else poisoning.poison_regression
    )(model, X, y, rate=0.2, method="auto" if is_classifier(model) else "gradient"),
    "poisoning curve": poisoning.poisoning_curve,
    "membership": privacy.membership_inference,
    "attribute": lambda model, X, y, *_: privacy.attribute_inference(
        model, X, y, column=0, max_rows=None
    ),
    "bias and variance": bias_variance,
    "audit": functools.partial(audit_model, protected=[0], verbose=0),
}


@pytest.mark.parametrize("threat", THREATS)
@pytest.mark.parametrize("name", ["Ridge", "LogisticRegression", "RandomForestClassifier"])
def test_attacks_that_refit(assert_heard, name, threat):
    X, y = rows_for(name, (200_000, 16))
    train, test = (X[::2], y[::2]), (X[1::2], y[1::2])
    model = make(name).fit(*train)
    assert_heard(lambda: THREATS[threat](model, *train, *test), 10 if threat == "audit" else 3)


def test_inversion(assert_heard):
    model = fitted("SVC", 1000, 2000)
    assert_heard(lambda: privacy.model_inversion(model, 0, bounds=(0, 9), n_starts=1000))
