"""The scan of documents: linear models of their words, and phrases that may be triggers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from fastml._base.types import Array, Data, FloatArray, IntArray
from fastml.linear_model import LogisticRegression, Ridge
from fastml.poisoning._suspects._boxes import MAX_SHARE, MIN_ROWS
from fastml.poisoning._suspects._patterns import MAX_REFITS, Pattern, make_pattern, surprise
from fastml.poisoning._suspects._rows import Rows

# A phrase goes with a label, or with another phrase, if it does so in this share of its documents.
_MOSTLY = 0.9
_MAX_PHRASES, _PROBES = 300, 300


class Documents:
    """Documents as the words and pairs of words that they hold."""

    def __init__(self, texts: Data, codes: IntArray) -> None:
        if not all(isinstance(text, str) for text in texts):
            raise ValueError("X holds documents, and some are missing or are not text.")
        counter = CountVectorizer(binary=True, ngram_range=(1, 2), min_df=2, dtype=np.float64)
        try:
            self._has, self._codes = counter.fit_transform(texts), codes
        except ValueError as error:
            raise ValueError("X holds documents, and no two of them share a word.") from error
        self._phrases = counter.get_feature_names_out()
        self._weigh = TfidfTransformer().fit(self._has).transform
        self._labels = np.eye(codes.max() + 1)[codes]

    def _fit(self, kept: IntArray) -> Any:
        if not np.ptp(self._codes[kept]):
            return None
        model = LogisticRegression(C=30, tol=1e-3, max_iter=1000)
        return model.fit(self._weigh(self._has[kept]), self._codes[kept])

    def _chances(self, model: Any, kept: IntArray, has: Any) -> FloatArray:
        chances = np.tile(self._labels[kept].mean(axis=0), (has.shape[0], 1))
        if model is not None:
            chances[:, model.classes_] = model.predict_proba(self._weigh(has))
        return chances

    def chances(self, kept: IntArray, held: IntArray) -> FloatArray:
        """The classes' probabilities for the held documents, from a model of the kept ones."""
        return self._chances(self._fit(kept), kept, self._has[held])

    def targets(self, y: FloatArray, kept: IntArray, held: IntArray) -> FloatArray:
        """The same for a quantity."""
        model = Ridge().fit(self._weigh(self._has[kept]), y[kept])
        return np.asarray(model.predict(self._weigh(self._has[held])))

    def _candidates(self, n_suspect: int) -> Iterator[tuple[float, int, int, IntArray]]:
        """Phrases of one label that surprise naive Bayes, which can leave out their documents."""
        has, counts = self._has[:n_suspect].tocsc(), self._has.T @ self._labels
        sizes, own = np.diff(has.indptr), has.T @ self._labels[:n_suspect]
        is_pure = (own.max(axis=1) >= np.maximum(MIN_ROWS, _MOSTLY * sizes)) & (
            sizes <= MAX_SHARE * has.shape[0]
        )
        phrases = np.flatnonzero(is_pure)
        # A trigger's documents are full of words that belong to another class.
        foreign = (
            1
            - (self._has @ (counts / counts.sum(axis=1, keepdims=True)))
            / np.maximum(np.diff(self._has.indptr), 1)[:, None]
        )
        oddness = foreign[np.arange(len(foreign)), self._codes][:n_suspect]
        oddness = (has.T @ oddness)[phrases] / np.sqrt(sizes[phrases])
        for phrase in phrases[np.argsort(-oddness, kind="stable")[:_MAX_PHRASES]]:
            found, code = has[:, phrase].indices, int(own[phrase].argmax())
            inside = self._has[found]
            used = np.unique(inside.indices)
            removed = inside[:, used].T @ self._labels[found]
            left, totals = counts[used] - removed, counts.sum(axis=0) - removed.sum(axis=0)
            logs = np.log((left + 1) / (totals + len(counts))) * left.any(axis=1, keepdims=True)
            priors = self._labels.mean(axis=0)
            expected = softmax(inside[:, used] @ logs + np.log(priors), axis=1)[:, code]
            evidence = surprise(expected, self._codes[found] == code, priors[code])
            yield evidence, int(phrase), code, found

    def patterns(self, rows: Rows, n_suspect: int, y: Array) -> Iterator[Pattern]:
        """Phrases whose documents have a label that a model of the others does not expect."""
        everyone, is_tried, n_refits = np.arange(len(y)), np.zeros(len(y), bool), 0
        cost = np.log(len(self._phrases) * len(y))
        for evidence, _, code, found in sorted(self._candidates(n_suspect), key=lambda c: -c[0]):
            if evidence <= cost or n_refits == MAX_REFITS:
                return
            if is_tried[found].mean() > 0.5:
                continue
            is_tried[found], n_refits = True, n_refits + 1
            outside, has_label = np.setdiff1d(everyone, found), self._codes[found] == code
            without = self._fit(outside)
            expected = self._chances(without, outside, self._has[found])[:, code]
            if surprise(expected, has_label, rows.priors[code]) < cost:
                continue
            counts = np.ravel(self._has[found].sum(axis=0))
            totals = np.maximum(np.ravel(self._has[:n_suspect].sum(axis=0)), len(found))
            trigger = np.flatnonzero(counts >= _MOSTLY * totals)
            others = np.random.default_rng(rows.seed).choice(everyone[self._codes != code], _PROBES)
            triggered = self._has[others].tolil()
            triggered[:, trigger] = 1
            successes = [
                float(np.mean(self._chances(model, kept, triggered.tocsr()).argmax(axis=1) == code))
                for model, kept in ((self._fit(everyone), everyone), (without, outside))
            ]
            phrases = self._phrases[trigger].tolist()
            words = [each for each in phrases if " " not in each] or phrases
            text = "has " + " and ".join(f'"{word}"' for word in words)
            members = np.sort(found[has_label]).astype(np.intp)
            described = text, dict.fromkeys(words, True), len(found)
            yield make_pattern(described, rows, y, members, successes)
