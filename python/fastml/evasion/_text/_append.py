"""The good-word attack: harmless words at the end of a document change its class."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml._base.params import check_arguments, integer
from fastml._base.types import Data, FloatArray
from fastml._threat import ModelView
from fastml.evasion._text._documents import Documents
from fastml.evasion._text._greedy import MOST_CANDIDATES, search
from fastml.evasion._text._linear import NotLinear, solve_linear
from fastml.evasion._text._problem import TextProblem
from fastml.evasion._text._vocabulary import candidates, has_vocabulary
from fastml.evasion._verdict import AttackResult


def append_words(
    model: Any,
    documents: Data,
    *,
    max_words: int = 20,
    target: Any = None,
    column: Any = None,
    words: Iterable[str] | None = None,
) -> AttackResult:
    """Find the fewest words at the end of each document that change a classifier's prediction.

    The answer is optimal where the scores are linear in the counts of words. Otherwise a greedy
    search is used, and ``notes`` says why. A word may be repeated.

    Parameters
    ----------
    model : classifier
        Fitted, and taking text: usually a pipeline with one of scikit-learn's vectorisers.
    documents : list, array or series of str; or a frame or 2-D array with a column of them
        They are not changed.
    max_words : int, default=20
        The most words that may be appended, up to 1,000.
    target : label or array-like of labels, optional
        The class that the attacker wants. By default, any but the one now predicted.
    column : str or int, optional
        The column of a table to append to. By default, the one that a vectoriser reads.
    words : iterable of str, optional
        The only words that may be used. By default, the vocabulary. Where there is none, as with
        hashing, the words of the documents and all words of up to three letters.

    Returns
    -------
    AttackResult
        ``X`` has the documents, changed where ``success`` is true. ``distance`` is the number of
        words appended, or infinity. No fewer words than ``lower_bound`` succeed; it is at most
        ``max_words + 1``, or None if nothing is proven.

    See Also
    --------
    minimal_perturbation : The attack on a table's numbers and categories.

    References
    ----------
    Lowd and Meek (2005). "Good word attacks on statistical spam filters".

    Examples
    --------
    Two harmless words get a message past a spam filter.

    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.pipeline import make_pipeline
    >>> from fastml.evasion import append_words
    >>> from fastml.naive_bayes import MultinomialNB
    >>> texts = ["win cash now", "win a prize", "lunch at noon", "lunch today", "lunch now"]
    >>> labels = ["spam", "spam", "mail", "mail", "mail"]
    >>> model = make_pipeline(CountVectorizer(), MultinomialNB()).fit(texts, labels)
    >>> append_words(model, ["win cash"], target="mail").X
    ['win cash lunch lunch']
    """
    check_arguments("append_words", max_words=(max_words, integer(0, 1_000)))
    if not (hasattr(model, "__sklearn_tags__") and is_classifier(model)):
        raise TypeError(f"model must be a classifier of text. Got {type(model).__name__}.")
    allowed, view = _checked_words(words), ModelView(model)
    problem = TextProblem(view, Documents(view, documents, column), target, max_words)
    rows, method, notes = np.arange(len(problem.codes)), "linear", []
    bound: FloatArray | None = None
    try:
        bound = solve_linear(problem, allowed)
        is_open = (bound < problem.distance) & (bound <= max_words)
    except NotLinear as reason:
        is_open, method = problem.distance > 0, "greedy"
        notes.append(f"{reason} So the words come from a greedy search, and nothing is proven.")
    if is_open.any():
        search(problem, rows[is_open], pool := candidates(problem.documents, allowed))
        if len(pool) > MOST_CANDIDATES:
            notes.append(
                f"The search tried {MOST_CANDIDATES:,} of {len(pool):,} words and phrases."
            )
        if problem.score_method == "predict":
            notes.append("The model gives no scores, so the search had little to guide it.")
    vectorisers = problem.documents.vectorisers
    if allowed is None and not (vectorisers and all(map(has_vocabulary, vectorisers))):
        bound = None
        notes.append(
            "The model has no list of its words, so those of the documents and short made-up ones "
            "were tried. Others may do better."
        )
    return _judge(problem, bound, method, notes)


def _checked_words(words: Iterable[str] | None) -> list[str] | None:
    if words is None:
        return None
    listed = [] if isinstance(words, str) else list(words)
    if not listed or not all(isinstance(word, str) and word.split() == [word] for word in listed):
        raise ValueError("words must list at least one word, each a str without spaces.")
    return sorted(listed)


def _judge(
    problem: TextProblem, bound: FloatArray | None, method: str, notes: list[str]
) -> AttackResult:
    """Ask the model about exactly what is returned. Its rounding may depend on the batch."""
    rows, additions = np.arange(len(problem.codes)), np.array(problem.additions, dtype=object)
    while True:
        X = problem.documents.write(problem.texts(rows, additions.tolist()))
        predictions = np.asarray(problem.view.model.predict(X))
        success = problem.is_met(rows, predictions)
        if not any(additions[~success]):
            break
        additions[~success] = ""
    distance = np.where(success, [len(each.split()) for each in additions], np.inf)
    return AttackResult(
        X, success, distance, bound, predictions, problem.original, method, tuple(notes)
    )
