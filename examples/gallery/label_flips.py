"""Wrong labels against logistic regression, with and without trimming."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from fastml import plot
from fastml.linear_model import LogisticRegression
from fastml.poisoning import TRIMClassifier, poisoning_curve

X, y = make_blobs(1200, n_features=20, centers=2, cluster_std=1, center_box=(-1, 1), random_state=0)
rows = X[:200], y[:200], X[200:], y[200:]
models = {"Logistic regression": LogisticRegression(), "TRIM": TRIMClassifier()}
titles = {"random_flip": "Copied rows with wrong labels", "gradient": "Optimised rows"}

curves = {}
_, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for (method, title), ax in zip(titles.items(), axes, strict=True):
    curves[method] = poisoning_curve(
        models,
        *rows,
        rates=[0, 0.05, 0.1],
        victim=LogisticRegression(),
        method=method,
        random_state=0,
    )
    plot.poisoning_curve(curves[method], ax=ax).set(title=title, xticks=[0, 0.05, 0.1])
plt.show()
