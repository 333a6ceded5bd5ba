"""Adds model files to the folder of the current format, and never replaces one.

Run ``python -m tests.persistence.write_released_files`` after adding an estimator or a format
version. Beside each model goes a JSON file with rows, and what the model answered and held.
"""

import json
import numbers
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn import config_context
from sklearn.pipeline import make_pipeline

import fastml
from fastml.persistence._container import FORMAT_VERSION
from tests import catalogue

FOLDER = Path(__file__).with_name(f"version-{FORMAT_VERSION}")
N_TRAINING_ROWS, N_QUERIES = 30, 6
NARROW = {"hidden_layer_sizes": (3,), "filters": (2, 2)}


def queries_near(X):
    """Rows off the grid of the training rows, so that rounding decides no tie."""
    return (X[:N_QUERIES] + np.random.default_rng(0).uniform(0, 0.4, X[:N_QUERIES].shape)).round(3)


def cases():
    """Each case's name, unfitted model, training rows, targets and queries."""
    for name in catalogue.ESTIMATORS:
        X, y = catalogue.rows_for(name, N_TRAINING_ROWS)
        model = catalogue.make(name)
        model.set_params(**{key: NARROW[key] for key in NARROW if key in model.get_params()})
        yield name, model, X, y, queries_near(X)

    X, y = catalogue.rows_for("SVC", N_TRAINING_ROWS)
    queries = queries_near(X)
    yield "Pipeline", make_pipeline(catalogue.make("PCA"), catalogue.make("SVC")), X, y, queries
    with config_context(enable_metadata_routing=True):
        routed = catalogue.make("GaussianNB").set_fit_request(sample_weight="trust")
    yield "GaussianNB-requests", routed, X, y, queries
    for name in ("SVC", "KNeighborsClassifier"):
        yield f"{name}-sparse", catalogue.make(name), scipy.sparse.csr_array(X), y, queries
    options = {"n_estimators": 12, "oob_score": True, "random_state": np.random.RandomState(0)}
    forest = catalogue.make("RandomForestClassifier").set_params(**options)
    yield "RandomForestClassifier-oob", forest, X, y, queries

    colours = np.array(["red", "gr\u00fcn", "blue", None])[X[:, 0].astype(int) // 2 % 4]
    frame = pd.DataFrame({"colour": pd.Categorical(colours), "big": X[:, 1] > 2, "size": X[:, 2]})
    for name in ("RandomForestClassifier", "MixedNB"):
        yield f"{name}-frame", catalogue.make(name), frame, y, frame[:N_QUERIES]


def plain(value):
    if isinstance(value, pd.DataFrame):
        return value.astype(object).where(value.notna(), None).to_dict("list")
    return list(map(plain, value)) if isinstance(value, tuple) else np.asarray(value).tolist()


def public_attributes(model):
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    values = {name: getattr(model, name, None) for name in names}
    return {
        name: plain(value)
        for name, value in values.items()
        if isinstance(value, numbers.Real | str)
        or (isinstance(value, np.ndarray) and (value.dtype != object or name == "classes_"))
    }


def write(name, model, X, y, queries):
    model_path, record_path = FOLDER / f"{name}.fastml", FOLDER / f"{name}.json"
    if model_path.exists() or record_path.exists():
        print(f"{name} exists, and is not written again")
        return
    answers = catalogue.answers(model.fit(X, y), queries)
    answers.pop("labels_", None)
    record = {
        "rows": plain(queries),
        "calls": [
            {
                "method": method,
                "arguments": [[0.1, 0.9]] if "quantiles" in method else [],
                "answer": plain(answer),
            }
            for method, answer in answers.items()
        ],
        "attributes": public_attributes(model),
    }
    fastml.save(model, model_path)
    record_path.write_text(json.dumps(record) + "\n")


if __name__ == "__main__":
    # So few rounds need not converge.
    warnings.simplefilter("ignore", UserWarning)
    FOLDER.mkdir(exist_ok=True)
    for case in cases():
        write(*case)
