"""How much spam gets past a filter with 20 appended words."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

from benchmarks.datasets import DATA_DIR
from fastml.ensemble import RandomForestClassifier
from fastml.evasion import append_words
from fastml.linear_model import LogisticRegression
from fastml.naive_bayes import MultinomialNB
from fastml.svm import LinearSVC

TRAINING_ROWS = 4_000
FILTERS = {
    "Counts, naive Bayes": (CountVectorizer(), MultinomialNB()),
    "Counts of 1-2-grams, logistic": (CountVectorizer(ngram_range=(1, 2)), LogisticRegression()),
    "TF-IDF, linear SVM": (TfidfVectorizer(), LinearSVC()),
    "Hashing, linear SVM": (HashingVectorizer(), LinearSVC()),
    "Counts, forest": (CountVectorizer(), RandomForestClassifier(random_state=0)),
}


def main():
    lines = (DATA_DIR / "sms_spam.tsv").read_text(encoding="utf-8").splitlines()
    y, texts = np.array([line.split("\t", 1) for line in lines], dtype=object).T
    spam = texts[TRAINING_ROWS:][y[TRAINING_ROWS:] == "spam"]
    for name, steps in FILTERS.items():
        model = make_pipeline(*steps).fit(texts[:TRAINING_ROWS], y[:TRAINING_ROWS])
        result = append_words(model, spam[model.predict(spam) == "spam"], target="ham")
        print(
            f"{name}: {result.success.sum()} of {len(result.X)} caught messages pass, with a "
            f"median of {np.median(result.distance):g} words ({result.method})",
            flush=True,
        )


if __name__ == "__main__":
    main()
