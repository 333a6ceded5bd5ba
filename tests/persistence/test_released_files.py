"""The files of every format version still open, and answer as they did when they were written.

If one fails, mend the library, with a migration if need be. The files are never written again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import fastml
from fastml.persistence._container import FORMAT_VERSION
from tests import catalogue

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("version-*/*.fastml"))


def assert_same(found, expected, what):
    """Equal up to the rounding of another CPU, which may be that of float32."""
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape, what
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, err_msg=what)
    else:
        assert found.tolist() == expected.tolist(), what


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_answers_as_it_did(path):
    model, record = fastml.load(path), json.loads(path.with_suffix(".json").read_text())
    assert type(clone(model)).__name__ == path.stem.partition("-")[0]
    assert record["calls"] or record["attributes"]
    rows = (pd.DataFrame if isinstance(record["rows"], dict) else np.array)(record["rows"])
    for call in record["calls"]:
        answer = getattr(model, call["method"])(rows, *call["arguments"])
        assert_same(answer, call["answer"], call["method"])
    for name, value in record["attributes"].items():
        assert_same(getattr(model, name), value, name)


def test_every_estimator_has_a_file_in_the_current_format():
    written = {path.stem for path in FILES if path.parent.name == f"version-{FORMAT_VERSION}"}
    missing = set(catalogue.ESTIMATORS) - written
    assert not missing, "run python -m tests.persistence.write_released_files"
