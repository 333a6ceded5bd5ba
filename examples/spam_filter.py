"""A spam filter that may block at most 0.5% of genuine text messages.

Run it on the SMS Spam Collection (Almeida, Gómez Hidalgo and Yamakami 2011), or on any file whose
lines are "ham" or "spam", a tab and a message:

    python examples/spam_filter.py sms_spam.tsv
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline

from fastml.metrics import confusion_matrix, operating_point, roc_auc_score
from fastml.naive_bayes import MultinomialNB

MAX_FPR = 0.005


def read_messages(path: Path) -> tuple[list[str], np.ndarray]:
    with path.open(encoding="utf-8") as lines:
        rows = [line.rstrip("\n").split("\t", 1) for line in lines if line.strip()]
    return [message for _, message in rows], np.array([label == "spam" for label, _ in rows])


def log_odds(log_probabilities: np.ndarray) -> np.ndarray:
    # Many probabilities round to exactly 1; log-odds still tell those messages apart.
    return log_probabilities[:, 1] - log_probabilities[:, 0]


def main(path: Path) -> None:
    messages, is_spam = read_messages(path)
    train, test, y_train, y_test = train_test_split(
        messages, is_spam, test_size=0.25, stratify=is_spam, random_state=0
    )
    model = make_pipeline(CountVectorizer(), MultinomialNB(alpha=0.1))

    # A model is too sure of the messages it has seen, so the threshold comes from held-out folds.
    held_out = cross_val_predict(model, train, y_train, cv=5, method="predict_log_proba")
    point = operating_point(y_train, log_odds(held_out), max_fpr=MAX_FPR)
    print(f"Block a message when its log-odds of spam reach {point.threshold:.2f}")
    print(f"Held-out folds: {point.fpr:.2%} of ham and {point.tpr:.2%} of spam blocked")

    scores = log_odds(model.fit(train, y_train).predict_log_proba(test))
    fpr, tpr = confusion_matrix(y_test, scores >= point.threshold, normalize="true")[:, 1]
    print(f"Test messages:  {fpr:.2%} of ham and {tpr:.2%} of spam blocked")
    print(f"ROC area:       {roc_auc_score(y_test, scores):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", type=Path, help="the tab-separated file of labels and messages")
    main(parser.parse_args().path)
