"""Files that are damaged, too large or of another kind."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastml
from tests.convert.libraries.support import LIBRARIES, assert_same, make, numbers, save, table

_TOKEN = re.compile(rb"-?\d[\d.eE+-]*|true|false|null")
_ODD = [
    *(b"-1", b"0", b"1", b"2", b"7", b"-2147483648", b"2147483647", b"99999999999", b"1" * 30),
    *(b"1e999", b"NaN", b"0.5", b"null", b"[]", b"{}", b'"x"', b"[[0]]", b"true", b""),
]


@pytest.fixture(scope="module", params=[*LIBRARIES, "lightgbm as JSON", "catboost, nested"])
def sample(request, tmp_path_factory):
    (X, y), library = table(n_classes=3), re.split(r"\W", request.param)[0]
    settings = {"grow_policy": "Depthwise"} if "nested" in request.param else {}
    model = make(library, rounds=2, frame=True, **settings).fit(X, y)
    content = save(model, tmp_path_factory.mktemp("sample")).read_bytes()
    if "JSON" in request.param:
        content = json.dumps(model.booster_.dump_model()).encode()
    elif library == "catboost":
        # Most of the file is settings, which nothing reads.
        parts = json.loads(content)
        info = parts["model_info"]
        loss = {"loss_function": info["params"]["loss_function"]}
        parts["model_info"] = {"class_params": info["class_params"], "params": loss}
        content = json.dumps(parts).encode()
    return model, content, X


def mutated(content, rng):
    # LightGBM's parameters follow its trees.
    end = content.find(b"end of trees") % len(content)
    at = int(rng.integers(end))
    match rng.integers(6):
        case 0:
            return content[:at] + bytes([rng.integers(256)]) + content[at + 1 :]
        case 1:
            return content[:at] + content[at + rng.integers(1, 30) :]
    tokens = list(_TOKEN.finditer(content, 0, end))
    token = tokens[rng.integers(len(tokens))]
    return content[: token.start()] + _ODD[rng.integers(len(_ODD))] + content[token.end() :]


@pytest.mark.parametrize("n_files", [80, pytest.param(3000, marks=pytest.mark.slow)])
def test_a_damaged_file_is_a_value_error_or_a_whole_model(sample, n_files, tmp_path):
    (_, content, X), rng, refusals = sample, np.random.default_rng(n_files), []
    for _ in range(n_files):
        (path := tmp_path / "model").write_bytes(mutated(content, rng))
        try:
            model = fastml.convert(path)
            shares = model.predict_proba(X[:5]) if hasattr(model, "classes_") else None
        except ValueError as error:
            refusals.append(str(error))
            continue
        np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert n_files / 5 < len(refusals) < n_files


def test_a_file_that_is_cut_short(sample, tmp_path):
    content = sample[1]
    for size in np.linspace(0, len(content) - 3, 40).astype(int):
        (path := tmp_path / "model").write_bytes(content[:size])
        with pytest.raises(ValueError, match=r"damaged|is not what save_model writes"):
            fastml.convert(path)


def test_a_file_that_went_through_windows(sample, tmp_path):
    model, content, X = sample
    (path := tmp_path / "model").write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    assert_same(fastml.convert(path), model, X)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"left_children": [0, 3, 5, -1, -1, -1, -1]}, "reaches one node twice"),
        ({"right_children": [1, 4, 6, -1, -1, -1, -1]}, "reaches one node twice"),
        ({"right_children": [7, 4, 6, -1, -1, -1, -1]}, "outside its tree"),
        ({"split_indices": [2**32, 0, 0, 0, 0, 0, 0]}, "column that the model lacks"),
        ({"split_conditions": [0, 0, 0, 1e99, 0, 0, 0]}, "not a number"),
        ({"default_left": [0]}, "differ in length"),
    ],
)
def test_broken_trees(change, message, tmp_path):
    path = save(make("xgboost", rounds=1, max_depth=2).fit(*numbers()), tmp_path)
    content = json.loads(path.read_text())
    content["learner"]["gradient_booster"]["model"]["trees"][0] |= change
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        fastml.convert(path)


def test_a_lost_objective_does_not_make_a_regressor(tmp_path):
    path = save(make("lightgbm").fit(*numbers()), tmp_path)
    path.write_text(path.read_text().replace("objective=binary", "objectiv=binary"))
    with pytest.raises(ValueError, match="lacks 'objective'"):
        fastml.convert(path)


def chain(depth):
    """A LightGBM model of one tree, which predicts min(ceil(x), depth) for x above 0."""
    splits = np.arange(depth)
    tree = {
        "num_leaves": [depth + 1],
        "split_feature": splits * 0,
        "threshold": splits,
        "decision_type": splits * 0,
        "left_child": ~splits,
        "right_child": [*splits[1:], ~depth],
        "leaf_value": range(depth + 1),
    }
    header = "num_tree_per_iteration=1\nmax_feature_idx=0\nfeature_names=x\nfeature_infos=[0:1]"
    lines = (f"{name}={' '.join(map(str, values))}" for name, values in tree.items())
    return "\n".join(["tree", header, "Tree=0", *lines, "end of trees"])


def test_limits(tmp_path):
    (path := tmp_path / "model").write_text(chain(512))
    assert fastml.convert(path).predict([[2.5], [1e9]]).tolist() == [3, 512]
    for text in (chain(513), '{"a":' * 100_000):
        path.write_text(text)
        with pytest.raises(ValueError, match="more than 512 levels"):
            fastml.convert(path)
    path.write_text(chain(2).replace("max_feature_idx=0", "max_feature_idx=9999999999"))
    with pytest.raises(ValueError, match="more than 4,194,304 columns"):
        fastml.convert(path)
    os.truncate(path, 2**28 + 1)
    with pytest.raises(ValueError, match="more than 268,435,456 bytes"):
        fastml.convert(path)


def test_other_formats_are_named(tmp_path):
    X, y = numbers()
    model = make("xgboost").fit(X, y)
    model.save_model(tmp_path / "model.ubj")
    model.get_booster().dump_model(tmp_path / "dump.txt")
    make("catboost").fit(X, y).save_model(str(tmp_path / "model.cbm"))
    (tmp_path / "other.json").write_text("{}")
    os.mkfifo(tmp_path / "pipe")
    for name, message in {
        "model.ubj": "binary format of XGBoost",
        "dump.txt": "dump_model",
        "model.cbm": "format='json'",
        "other.json": "holds no model",
        "pipe": "not a plain file",
    }.items():
        with pytest.raises(ValueError, match=message):
            fastml.convert(tmp_path / name)


@pytest.mark.slow
def test_files_need_no_library(tmp_path):
    (X, y), paths, expected = numbers(), [], []
    for library in LIBRARIES:
        (tmp_path / library).mkdir()
        paths.append(save(model := make(library).fit(X, y), tmp_path / library))
        expected.append(str(model.predict(np.eye(3) - 0.2).tolist()))
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({LIBRARIES})); import fastml, numpy\n"
        "for path in sys.argv[1:]: print(fastml.convert(path).predict(numpy.eye(3) - .2).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, *paths], text=True)
    assert printed.splitlines() == expected


@pytest.mark.parametrize("library", LIBRARIES)
def test_saving_the_librarys_own_model_names_the_way_round(library, tmp_path):
    X, y = numbers()
    model = make_pipeline(StandardScaler(), make(library)).fit(X, y)
    with pytest.raises(TypeError, match=rf"{library}'s .*fastml\.convert.*--trust-pickle"):
        fastml.save(model, tmp_path / "model.fastml")
    fastml.save(fastml.convert(model), tmp_path / "model.fastml")
    found = fastml.load(tmp_path / "model.fastml").predict_proba(X)
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("task", "n_classes"), [("Classifier", 2), ("Regressor", 0)])
def test_to_sklearn_refuses_an_imported_booster(library, task, n_classes):
    model = make_pipeline(StandardScaler(), make(library, task)).fit(*numbers(n_classes=n_classes))
    for converted in fastml.convert(model), fastml.convert(model[-1]):
        with pytest.raises(TypeError, match=f"(?i)from {library}. Give other tools the original"):
            fastml.to_sklearn(converted)
