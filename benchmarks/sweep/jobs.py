"""What is run: an estimator with common settings on a shape, drawn at random or listed."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from benchmarks.sweep.shapes import KINDS, Shape, cut_down, draw_shape

STEPS = ("fit", "predict", "one row")


@dataclass(frozen=True)
class Job:
    """``path`` names a class or a function below either library's top package."""

    path: str
    shape: Shape
    settings: dict[str, Any] = field(default_factory=dict)
    steps: tuple[str, ...] = STEPS
    seed: int = 0

    @property
    def has_classes(self) -> bool:
        return _has_classes(self.path)

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.settings.items())
        return f"{self.path.rpartition('.')[2]}({settings}) on {self.shape}"


def _has_classes(path: str) -> bool:
    return path.endswith(
        ("Classifier", "SVC", "NB", "Analysis", "Perceptron", "LogisticRegression")
    )


@dataclass(frozen=True)
class Menu:
    """An estimator's settings, with limits that keep scikit-learn's fit to a few seconds."""

    path: str
    settings: list[dict[str, Any]]
    most_rows: int = 500_000
    most_cells: int = 4_000_000
    without: tuple[str, ...] = ()


def _both(path: str, *arguments: Any, one_target: bool = False, **keywords: Any) -> list[Menu]:
    classifier = Menu(path + "Classifier", *arguments, **keywords)
    without = classifier.without + ("many outputs",) * one_target
    return [classifier, replace(classifier, path=path + "Regressor", without=without)]


ONE_TARGET, DENSE = ("many outputs",), ("text",)
_ALL_CORES = {"n_jobs": -1}
_FORESTS = [
    {"n_estimators": 30, **_ALL_CORES},
    {"n_estimators": 100, "max_depth": 4, "max_features": "sqrt", **_ALL_CORES},
    {"n_estimators": 20, "min_samples_leaf": 10, "max_features": 0.3, **_ALL_CORES},
    {"n_estimators": 10, "bootstrap": True, "max_samples": 0.1, **_ALL_CORES},
]
_TREES = [{}, {"max_depth": 1}, {"max_depth": 5}, {"max_features": "sqrt"}, {"max_leaf_nodes": 30}]
_NEIGHBORS = [
    {},
    {"n_neighbors": 1},
    {"n_neighbors": 25, "weights": "distance"},
    {"metric": "manhattan"},
    {"metric": "cosine"},
]
_LOGISTIC = [
    {},
    {"max_iter": 1000},
    {"C": 100, "max_iter": 1000},
    {"C": 0.01},
    {"class_weight": "balanced"},
]
_SPARSE_LOGISTIC = [
    {"l1_ratio": 1, "solver": "saga"},
    {"l1_ratio": 0.5, "solver": "saga", "C": 0.1},
]
_LINEAR_SVC = [{}, {"C": 0.01}, {"loss": "hinge"}, {"penalty": "l1", "C": 0.1}]
_SGD = [{}, {"penalty": "elasticnet"}, {"average": True}, {"max_iter": 5, "tol": None}]
_NETWORKS = [{"max_iter": 10}, {"hidden_layer_sizes": (32, 16), "max_iter": 20}]
_ROUNDS = [{"n_estimators": 20}, {"n_estimators": 20, "subsample": 0.5, "max_features": "sqrt"}]
_HISTOGRAMS = [{"max_iter": 20}, {"max_iter": 30, "max_depth": 3}]
_KERNELS = [{}, {"C": 10}, {"kernel": "poly"}, {"kernel": "linear", "C": 0.1}]
_LINKAGES = [{}, {"linkage": "average"}, {"linkage": "single"}, {"linkage": "complete"}]
_ALPHAS = [{}, {"alpha": 0.01}, {"alpha": 100.0}]
_PENALTIES = [{"alpha": 0.1}, {"alpha": 0.01}, {"alpha": 0.001}]

MENUS = [
    *[Menu("linear_model.LogisticRegression", _LOGISTIC)] * 3,
    Menu("linear_model.LogisticRegression", _SPARSE_LOGISTIC, 20_000, 200_000),
    Menu("svm.LinearSVC", _LINEAR_SVC, 50_000, 500_000),
    Menu("linear_model.HuberRegressor", [{}], 50_000, 1_000_000, ONE_TARGET),
    Menu("linear_model.LinearRegression", [{}]),
    Menu("linear_model.Ridge", _ALPHAS),
    Menu("linear_model.RidgeClassifier", _ALPHAS),
    Menu("linear_model.RidgeCV", [{}], without=DENSE),
    Menu("linear_model.Lasso", _PENALTIES, most_cells=2_000_000),
    Menu("linear_model.ElasticNet", _PENALTIES, most_cells=2_000_000),
    Menu("linear_model.LassoCV", [{"cv": 3}], 50_000, 200_000, ONE_TARGET + DENSE),
    Menu("linear_model.RANSACRegressor", [{}], 50_000, 500_000, ("square", "wide", "text")),
    Menu("linear_model.SGDClassifier", [*_SGD, {"loss": "log_loss"}], 100_000, 1_000_000),
    Menu("linear_model.SGDRegressor", _SGD, 100_000, 1_000_000, (*ONE_TARGET, "unscaled")),
    Menu("linear_model.Perceptron", [{}], 100_000, 2_000_000),
    Menu("decomposition.PCA", [{"n_components": 2}, {"n_components": 20}, {}]),
    Menu(
        "discriminant_analysis.LinearDiscriminantAnalysis",
        [{}, {"solver": "lsqr", "shrinkage": "auto"}],
        most_cells=1_000_000,
        without=DENSE,
    ),
    Menu("naive_bayes.GaussianNB", [{}], without=DENSE),
    Menu("naive_bayes.MultinomialNB", [{}]),
    Menu("naive_bayes.BernoulliNB", [{}]),
    Menu("naive_bayes.CategoricalNB", [{"min_categories": 100}], without=DENSE),
    *_both("neural_network.MLP", _NETWORKS, 10_000, 500_000),
    *_both("tree.DecisionTree", _TREES, 100_000, 600_000),
    *_both("ensemble.RandomForest", _FORESTS, 20_000, 150_000),
    *_both("ensemble.ExtraTrees", _FORESTS, 20_000, 200_000),
    *_both("ensemble.Bagging", [_ALL_CORES], 20_000, 150_000, one_target=True),
    *_both("ensemble.AdaBoost", [{"n_estimators": 20}], 20_000, 200_000, one_target=True),
    *_both("ensemble.GradientBoosting", _ROUNDS, 5000, 60_000, one_target=True),
    *_both("ensemble.HistGradientBoosting", _HISTOGRAMS, 100_000, 400_000, DENSE, one_target=True),
    Menu("svm.SVC", _KERNELS, 4000, 500_000),
    Menu("svm.SVR", _KERNELS, 3000, 400_000, ONE_TARGET),
    *_both("neighbors.KNeighbors", _NEIGHBORS, 10_000, 1_000_000),
    Menu("neighbors.KNeighborsClassifier", _NEIGHBORS[:4], 200_000, 1_000_000),
    Menu("neighbors.KernelDensity", [{}, {"kernel": "tophat"}], 3000, 300_000, DENSE),
    *[Menu("cluster.KMeans", [{}, {"n_clusters": 3, "n_init": 10}, {"n_clusters": 25}], 100_000)]
    * 2,
    Menu("cluster.AgglomerativeClustering", _LINKAGES, 4000, 400_000, DENSE),
]


def _is_valid(job: Job) -> bool:
    """Whether scikit-learn takes this job, and ends it in seconds."""
    settings, shape = job.settings, job.shape
    if job.path.endswith("PCA"):
        wanted = settings.get("n_components", np.inf if shape.cells == "text" else 0)
        return wanted < min(shape.rows, shape.columns)
    if "shrinkage" in settings:
        return shape.columns <= 2000
    if job.path.endswith("RANSACRegressor"):
        return shape.rows > 2 * shape.columns
    return not (settings.get("kernel") in ("linear", "poly") and shape.cells == "unscaled")


def draw_job(seed: int, index: int) -> Job:
    rng = np.random.default_rng([seed, index])
    menu = MENUS[rng.integers(len(MENUS))]
    while True:
        kind = str(rng.choice([kind for kind in KINDS if kind not in menu.without]))
        shape = draw_shape(rng, kind, has_classes=_has_classes(menu.path))
        if menu.path.endswith(("MultinomialNB", "CategoricalNB")) and kind != "text":
            shape = replace(shape, cells="counts")
        shape = cut_down(shape, menu.most_rows, menu.most_cells)
        settings = menu.settings[rng.integers(len(menu.settings))]
        steps = STEPS[:1] if menu.path.endswith("Clustering") else STEPS
        if _is_valid(job := Job(menu.path, shape, settings, steps, int(rng.integers(2**31)))):
            return job


def _listed(path: str, shape: Shape, step: str = "fit", **settings: Any) -> Job:
    return Job(path, shape, settings, (step,))


_LOGIT, _SVC, _PAIRS = "linear_model.LogisticRegression", "svm.LinearSVC", "metrics.pairwise."
_TEXT = Shape(10_000, 50_000, "text")
_UNSCALED, _IRIS = Shape(300, 3000, "unscaled", 2), Shape(150, 4, "iris", 3)
# Jobs that are easy to lose: each calls for another method than its neighbours in the sweep.
CLIFFS = [
    _listed(_LOGIT, Shape(2000, 2000, outputs=2)),
    _listed(_LOGIT, Shape(200, 20_000, outputs=2, queries=1)),
    _listed(_LOGIT, Shape(4000, 4000, outputs=2, dtype="float32", queries=1)),
    _listed(_LOGIT, Shape(3000, 784, "images", 10)),
    _listed(_LOGIT, Shape(5000, 200, outputs=100), C=100),
    _listed(_LOGIT, replace(_TEXT, outputs=2), C=100),
    _listed(_LOGIT, _UNSCALED, l1_ratio=1, solver="liblinear"),
    _listed(_SVC, _UNSCALED, penalty="l1"),
    _listed("linear_model.Ridge", _TEXT, alpha=0.01),
    _listed("linear_model.Ridge", Shape(2000, 50, outputs=3000)),
    _listed("linear_model.LinearRegression", Shape(2000, 50, outputs=3000)),
    _listed(_LOGIT, Shape(2000, 50_000, "text", 20), "one row"),
    _listed("linear_model.SGDClassifier", Shape(2000, 50_000, "text", 200), "one row"),
    _listed(_LOGIT, Shape(5574, 8713, "sms", 2, queries=5574), "predict"),
    _listed("linear_model.Ridge", Shape(1000, 3, queries=1_000_000), "predict"),
    _listed("decomposition.PCA", Shape(4000, 4000, "decaying", queries=1), n_components=50),
    _listed("linear_model.SGDClassifier", Shape(100, 2**20, "text", 2), "partial_fit"),
    _listed(_PAIRS + "cosine_similarity", replace(_TEXT, rows=3000), "call"),
    _listed(_PAIRS + "linear_kernel", replace(_TEXT, rows=3000), "call"),
    _listed("cluster.KMeans", _TEXT, "predict", n_clusters=20),
    _listed(
        "neighbors.KNeighborsClassifier",
        Shape(200_000, 3, outputs=2),
        "predict",
        metric="braycurtis",
    ),
    _listed(
        "ensemble.RandomForestClassifier",
        Shape(20_000, 500, outputs=2),
        n_estimators=10,
        max_samples=200,
    ),
    _listed(_SVC, _IRIS),
    _listed(_SVC, _IRIS, loss="hinge"),
]
