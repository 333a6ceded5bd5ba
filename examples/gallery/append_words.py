"""Innocent words carry spam through a filter."""

import matplotlib.pyplot as plt
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from fastml.evasion import append_words
from fastml.naive_bayes import MultinomialNB

spam = ["win cash", "claim a free prize", "win a free cash prize"]
ham = ["lunch at noon", "see you at lunch", "lunch is late", "meeting at noon"]
model = make_pipeline(CountVectorizer(), MultinomialNB())
model.fit(spam + ham, ["spam"] * len(spam) + ["ham"] * len(ham))
result = append_words(model, spam, target="ham")

texts = [text for pair in zip(spam, result.X, strict=True) for text in pair]
_, ax = plt.subplots(figsize=(7, 2.4), layout="constrained")
ax.barh(texts, model.predict_proba(texts)[:, 1], color=["C0", "C1"])
ax.axvline(0.5, color="black", linestyle="--")
ax.set(xlabel="Probability of spam", xlim=(0, 1))
ax.invert_yaxis()
plt.show()
