"""Seeded tables of the shapes that people bring."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_iris
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

from benchmarks.datasets import DATA_DIR, load_split

Cells = Literal[
    "normal", "correlated", "decaying", "unscaled", "counts", "text", "images", "sms", "iris"
]
WORDS_PER_DOCUMENT = 80
LATENT_COLUMNS = 12


@dataclass(frozen=True)
class Shape:
    """``outputs`` counts classes or targets. ``queries`` is how many rows are predicted."""

    rows: int
    columns: int
    cells: Cells = "normal"
    outputs: int = 1
    dtype: str = "float64"
    order: Literal["C", "F"] = "C"
    queries: int = 2000

    def __str__(self) -> str:
        words = [f"{self.rows:,} x {self.columns:,} {self.cells}"]
        words += [f"{self.outputs} outputs"] * (self.outputs > 1)
        words += [self.dtype] * (self.dtype != "float64") + ["Fortran"] * (self.order == "F")
        return ", ".join(words)


# The ranges of rows and of columns.
KINDS = {
    "tiny": ((30, 500), (2, 30)),
    "tall": ((20_000, 500_000), (2, 40)),
    "square": ((300, 2500), (300, 2500)),
    "wide": ((50, 400), (2000, 20_000)),
    "text": ((1000, 20_000), (3000, 100_000)),
    "unscaled": ((500, 20_000), (5, 150)),
    "many outputs": ((2000, 10_000), (10, 200)),
    "Fortran": ((2000, 50_000), (10, 300)),
}


def _log_uniform(rng: np.random.Generator, low: int, high: int) -> int:
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_shape(rng: np.random.Generator, kind: str, *, has_classes: bool) -> Shape:
    rows, columns = (_log_uniform(rng, *limits) for limits in KINDS[kind])
    cells = kind if kind in ("text", "unscaled") else rng.choice(["normal", "correlated", "counts"])
    outputs = int(rng.choice([2, 2, 3, 5])) if has_classes else 1
    return Shape(
        rows,
        columns,
        cells=str(cells),
        outputs=_log_uniform(rng, 15, 100) if kind == "many outputs" else outputs,
        dtype=str(rng.choice(["float64", "float64", "float64", "float32"])),
        order="F" if kind == "Fortran" else "C",
        queries=int(rng.choice([100, 2000, 20_000])),
    )


def cut_down(shape: Shape, most_rows: int, most_cells: int) -> Shape:
    """The shape within these limits, with its proportions kept as far as they allow."""
    if shape.cells == "text":
        rows = min(shape.rows, most_rows, most_cells // WORDS_PER_DOCUMENT)
        return replace(shape, rows=rows, queries=min(shape.queries, rows))
    rows = min(shape.rows, most_rows)
    factor = min(1.0, np.sqrt(most_cells / (rows * shape.columns)))
    columns = max(2, round(shape.columns * factor))
    rows = max(30, min(rows, most_cells // columns))
    return replace(shape, rows=rows, columns=columns, queries=min(shape.queries, rows))


def _text(rng: np.random.Generator, rows: int, columns: int) -> Any:
    frequency = 1 / np.arange(1, columns + 1)
    words = rng.choice(columns, rows * WORDS_PER_DOCUMENT, p=frequency / frequency.sum())
    documents = np.repeat(np.arange(rows), WORDS_PER_DOCUMENT)
    counts = sp.csr_matrix((np.ones(len(words)), (documents, words)), shape=(rows, columns))
    return TfidfTransformer().fit_transform(counts)


def _cells(rng: np.random.Generator, shape: Shape, rows: int) -> Any:
    size = rows, shape.columns
    if shape.cells == "text":
        return _text(rng, *size)
    if shape.cells == "counts":
        return rng.poisson(rng.gamma(1, 2, shape.columns) + 0.1, size).astype(float)
    X = rng.standard_normal(size)
    if shape.cells == "decaying":
        return X / np.arange(1, shape.columns + 1)
    if shape.cells == "correlated":
        X += rng.normal(size=(rows, LATENT_COLUMNS)) @ rng.normal(size=(LATENT_COLUMNS, size[1]))
        X /= np.sqrt(1 + LATENT_COLUMNS)
    return X


def _real(shape: Shape) -> tuple[Any, np.ndarray]:
    if shape.cells == "iris":
        return load_iris(return_X_y=True)
    if shape.cells == "images":
        return load_split("fashion_mnist", shape.rows)[:2]
    lines = (DATA_DIR / "sms_spam.tsv").read_text(encoding="utf-8").splitlines()
    labels, messages = zip(*(line.split("\t", 1) for line in lines), strict=True)
    return TfidfVectorizer().fit_transform(messages), np.array(labels) == "spam"


def make_table(shape: Shape, seed: int, *, has_classes: bool) -> tuple[Any, np.ndarray, Any]:
    """Training rows, their targets, and rows to predict. Targets are linear, with noise."""
    if shape.cells in ("iris", "images", "sms"):
        X, y = _real(shape)
        return X, y, X[: shape.queries]
    rng = np.random.default_rng(seed)
    X = _cells(rng, shape, shape.rows + shape.queries)
    scores = X[: shape.rows] @ rng.standard_normal((shape.columns, shape.outputs))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    scores += 0.5 * rng.standard_normal(scores.shape)
    if has_classes:
        y = scores.argmax(axis=1)
        # Every class needs a few rows.
        y[: 3 * shape.outputs] = np.arange(3 * shape.outputs) % shape.outputs
    else:
        y = (scores if shape.outputs > 1 else scores[:, 0]).astype(shape.dtype)
    if shape.cells == "unscaled":
        X = (X + rng.uniform(0, 3, shape.columns)) * 10 ** rng.uniform(-1, 3, shape.columns)
    parts = X[: shape.rows], X[shape.rows :]
    if sp.issparse(X):
        train, queries = (part.astype(shape.dtype) for part in parts)
    else:
        train, queries = (np.array(part, shape.dtype, order=shape.order) for part in parts)
    return train, y, queries
