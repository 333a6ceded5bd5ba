"""The table of workloads. A new one is one more row."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from benchmarks import peers
from benchmarks.datasets import (
    Split,
    blue_of_pixels,
    housing_above_median,
    load_split,
    pixels,
    poisoned_regression,
)
from benchmarks.scores import accuracy, r2, variance_between_clusters, variance_kept

# Makes an unfitted model, given the training rows.
Builder = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Workload:
    """``target`` is the lead to reach: the fastest peer's time over fastml's."""

    name: str
    contenders: dict[str, Builder]
    load: Callable[[], Split]
    timed: Literal["fit", "predict", "both", "one-row"]
    score: Callable[[Any, Split], float]
    target: float


def drop_in(path: str, *, intelex: bool = True, **params: Any) -> dict[str, Builder]:
    """One class from each library that has scikit-learn's layout.

    A parameter that is a function is called with the training rows.
    """
    module, name = path.split(".")

    def build(package: str, X: np.ndarray) -> Any:
        values = {key: value(X) if callable(value) else value for key, value in params.items()}
        return getattr(importlib.import_module(f"{package}.{module}"), name)(**values)

    packages = ["fastml", "sklearn", *(["sklearnex"] if intelex else [])]
    return {package: partial(build, package) for package in packages}


def tuned(contenders: dict[str, Builder], label: str, /, **params: Any) -> dict[str, Builder]:
    """These, and scikit-learn's and sklearnex's again as an expert would set them."""

    def build(peer: str, X: np.ndarray) -> Any:
        return contenders[peer](X).set_params(**params)

    found = [peer for peer in ("sklearn", "sklearnex") if peer in contenders]
    return contenders | {f"{peer}-{label}": partial(build, peer) for peer in found}


def with_onnx(contenders: dict[str, Builder], threads: int | None = None) -> dict[str, Builder]:
    return contenders | {"onnx": lambda X: peers.OnnxRuntime(contenders["sklearn"](X), threads)}


def kernel_machine(name: str, **params: Any) -> dict[str, Builder]:
    # fastml's cache may take a sixteenth of the memory.
    megabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 16 / 2**20
    return tuned(drop_in(f"svm.{name}", **params), "cache", cache_size=megabytes)


def logistic(*solvers: str, **params: Any) -> dict[str, Builder]:
    contenders = drop_in("linear_model.LogisticRegression", max_iter=1000, **params)
    for solver in ("newton-cholesky", *solvers):
        contenders = tuned(contenders, solver, solver=solver)
    return contenders | {"sklearn-serial": lambda X: peers.OneBlasThread(contenders["sklearn"](X))}


def neighbors(*, low_dimensional: bool) -> dict[str, Builder]:
    contenders = drop_in("neighbors.KNeighborsClassifier", n_neighbors=5, n_jobs=-1)
    contenders["faiss"] = lambda X: peers.FaissNeighbors(5)
    if low_dimensional:
        contenders["pykdtree"] = lambda X: peers.PykdtreeNeighbors(5)
    return contenders


def kmeans(k: int) -> dict[str, Builder]:
    def first_centres(X: np.ndarray) -> np.ndarray:
        return X[np.random.default_rng(0).choice(len(X), k, replace=False)]

    contenders = drop_in("cluster.KMeans", n_clusters=k, init=first_centres, max_iter=50, tol=0)
    contenders = tuned(contenders, "elkan", algorithm="elkan")
    return contenders | {"faiss": lambda X: peers.FaissKMeans(first_centres(X), 50)}


def forest(task: str, trees: int, n_jobs: int | None = -1) -> dict[str, Builder]:
    path = f"ensemble.RandomForest{task}"
    contenders = drop_in(path, n_estimators=trees, n_jobs=n_jobs, random_state=0)
    return contenders | {"ydf": lambda X: peers.YdfForest(trees, task == "Regressor")}


def boosters(task: str, rounds: int, n_jobs: int | None = None) -> dict[str, Builder]:
    """Each grows trees of 31 leaves, best leaf first, on 255 bins."""

    def peer(path: str, **params: Any) -> Builder:
        module, _, prefix = path.rpartition(".")
        shared = {"n_estimators": rounds, "learning_rate": 0.1, "max_bin": 255, "n_jobs": n_jobs}
        return lambda X: getattr(importlib.import_module(module), prefix + task)(**shared, **params)

    path = f"ensemble.HistGradientBoosting{task}"
    leafwise = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0}
    return drop_in(path, intelex=False, max_iter=rounds, early_stopping=False, random_state=0) | {
        "lightgbm": peer("lightgbm.LGBM", num_leaves=31, verbose=-1),
        "xgboost": peer("xgboost.XGB", **leafwise),
        "hessboost": peer("hessboost.sklearn.Hessboost", **leafwise),
    }


def data(name: str, rows: int | None = None, dtype: type = np.float64) -> Callable[[], Split]:
    return partial(load_split, name, rows, dtype)


images = partial(data, "fashion_mnist")
f32 = np.float32
ADULT, LETTER, HOUSING = data("adult"), data("letter"), data("california_housing")
ABOVE_MEDIAN = partial(housing_above_median, 15_000)

SVC_1, SVC_10 = kernel_machine("SVC", C=1), kernel_machine("SVC", C=10)
WARD = drop_in("cluster.AgglomerativeClustering", intelex=False)
WARD["fastcluster"] = lambda X: peers.FastclusterWard()
TREE = drop_in("tree.DecisionTreeClassifier", intelex=False, random_state=0)
FOREST = forest("Classifier", 100)
# Handing one row to a thread pool would only slow the peers down.
SERIAL_FOREST = with_onnx(forest("Classifier", 100, n_jobs=None), threads=1)
SERIAL_BOOSTER = with_onnx(boosters("Classifier", 200, n_jobs=1), threads=1)
ADABOOST = drop_in("ensemble.AdaBoostClassifier", intelex=False, n_estimators=200, random_state=0)
EXACT_BOOSTER = drop_in("ensemble.GradientBoostingClassifier", intelex=False, random_state=0)
EXACT_BOOSTER["xgboost"] = lambda X: importlib.import_module("xgboost").XGBClassifier(
    tree_method="exact", max_depth=3, n_estimators=100, learning_rate=0.1
)
LASSO = tuned(drop_in("linear_model.Lasso", intelex=False, alpha=0.01), "gram", precompute=True)
LASSO["sklearnex"] = lambda X: importlib.import_module("sklearnex.preview.linear_model").Lasso(0.01)
LASSO["skglm"] = lambda X: importlib.import_module("skglm").Lasso(0.01)
LDA = tuned(
    drop_in("discriminant_analysis.LinearDiscriminantAnalysis", intelex=False),
    "lsqr",
    solver="lsqr",
)
BAYES = drop_in("naive_bayes.GaussianNB", intelex=False)
PCA = drop_in("decomposition.PCA", n_components=50)
MLP = drop_in(
    "neural_network.MLPClassifier",
    intelex=False,
    hidden_layer_sizes=(256,),
    max_iter=5,
    random_state=0,
)
MLP["torch"] = lambda X: peers.TorchMLP(256, 5)
TEXTBOOK_TRIM = {
    "fastml": drop_in("poisoning.TRIMRegressor", method="textbook", random_state=0)["fastml"],
    "numpy": lambda X: peers.NumpyTrim(alpha=0.1, tol=1e-6),
}
# The whole defence, with its many starts, may cost five of scikit-learn's plain fits.
TRIM = {
    "fastml": drop_in("poisoning.TRIMRegressor", random_state=0)["fastml"],
    "sklearn": drop_in("linear_model.Ridge", alpha=0.1)["sklearn"],
}

_ROWS = {
    "Classical estimators": [
        ("svc-adult", SVC_1, data("adult", 30_000), "fit", accuracy, 4),
        ("svc-letter", SVC_10, LETTER, "fit", accuracy, 5),
        ("svc-images", SVC_10, images(10_000, f32), "fit", accuracy, 3.5),
        ("svc-predict", SVC_10, images(10_000, f32), "predict", accuracy, 3),
        ("svr", kernel_machine("SVR"), HOUSING, "fit", r2, 5),
        ("knn-images", neighbors(low_dimensional=False), images(None, f32), "both", accuracy, 3),
        ("knn-letter", neighbors(low_dimensional=True), LETTER, "both", accuracy, 2),
        ("knn-shuttle", neighbors(low_dimensional=True), data("shuttle"), "both", accuracy, 2),
        ("kmeans-images", kmeans(100), images(None, f32), "fit", variance_between_clusters, 3),
        ("kmeans-low-dim", kmeans(256), data("flights"), "fit", variance_between_clusters, 2),
        ("ward", WARD, LETTER, "fit", variance_between_clusters, 4),
        ("tree", TREE, images(20_000, f32), "fit", accuracy, 8),
        ("forest-images", FOREST, images(20_000, f32), "fit", accuracy, 4),
        ("forest-adult", FOREST, ADULT, "fit", accuracy, 4),
        ("forest-regression", forest("Regressor", 100), HOUSING, "fit", r2, 2),
        ("forest-flights", forest("Regressor", 20), data("flights"), "fit", r2, 5),
        ("forest-predict", with_onnx(FOREST), ADULT, "predict", accuracy, 4),
        ("forest-one-row", SERIAL_FOREST, ADULT, "one-row", accuracy, 20),
        ("adaboost", ADABOOST, ADULT, "fit", accuracy, 15),
        ("logistic", logistic(), ADULT, "fit", accuracy, 5),
        ("logistic-images", logistic("newton-cg", C=0.01), images(20_000, f32), "fit", accuracy, 4),
        ("ridge", drop_in("linear_model.Ridge"), images(), "fit", r2, 1.8),
        ("lasso", LASSO, images(20_000), "fit", r2, 3),
        ("linear-svc", drop_in("svm.LinearSVC", intelex=False), ADULT, "fit", accuracy, 10),
        ("lda", LDA, images(20_000), "fit", accuracy, 4),
        ("naive-bayes", BAYES, images(), "both", accuracy, 8),
        ("pca", PCA, images(None, f32), "fit", variance_kept, 1.1),
        ("mlp", MLP, images(None, f32), "fit", accuracy, 2),
    ],
    "Narrow tables": [
        ("knn-pixels", neighbors(low_dimensional=True), pixels, "both", accuracy, 4),
        ("kmeans-pixels", kmeans(256), pixels, "fit", variance_between_clusters, 4),
        ("forest-housing", FOREST, ABOVE_MEDIAN, "fit", accuracy, 3.5),
        ("forest-housing-predict", with_onnx(FOREST), ABOVE_MEDIAN, "predict", accuracy, 4),
        ("logistic-pixels", logistic(), blue_of_pixels, "fit", accuracy, 4),
    ],
    "Boosting": [
        ("boost-adult", boosters("Classifier", 200), ADULT, "fit", accuracy, 3),
        ("boost-flights", boosters("Regressor", 200), data("flights"), "fit", r2, 3),
        ("boost-images", boosters("Classifier", 10), images(10_000, f32), "fit", accuracy, 4),
        ("boost-small", boosters("Classifier", 100), data("spambase", 2000), "fit", accuracy, 3),
        ("boost-housing", boosters("Regressor", 100), HOUSING, "fit", r2, 2.5),
        ("boost-exact", EXACT_BOOSTER, ADULT, "fit", accuracy, 6),
        ("boost-predict", with_onnx(boosters("Regressor", 200)), data("flights"), "predict", r2, 2),
        ("boost-one-row", SERIAL_BOOSTER, ADULT, "one-row", accuracy, 4),
    ],
    "TRIM": [
        ("trim-textbook", TEXTBOOK_TRIM, poisoned_regression, "fit", r2, 3),
        ("trim-against-ridge", TRIM, poisoned_regression, "fit", r2, 0.2),
    ],
}
GROUPS = {group: [row[0] for row in rows] for group, rows in _ROWS.items()}
WORKLOADS = {row[0]: Workload(*row) for rows in _ROWS.values() for row in rows}
