"""TRIM beside Huber and RANSAC, under four kinds of poison."""

import matplotlib.pyplot as plt
import numpy as np

from fastml import plot
from fastml.linear_model import HuberRegressor, RANSACRegressor, Ridge
from fastml.poisoning import TRIMRegressor, poisoning_curve

rng = np.random.default_rng(0)
X = rng.uniform(size=(700, 10))
y = X @ rng.normal(size=10) + rng.normal(0, 0.2, 700)
rows = X[:200], y[:200], X[200:], y[200:]
models = {
    "Ridge": Ridge(0.1),
    "Huber": HuberRegressor(),
    "RANSAC": RANSACRegressor(),
    "TRIM": TRIMRegressor(0.1, max_poison=0.25),
}
titles = {
    "random_flip": "Copied rows with wrong targets",
    "statistical": "Random rows at the corners",
    "gradient": "Rows optimised against Ridge",
    "defence_aware": "Targets shifted to slip past TRIM",
}

curves = {}
_, axes = plt.subplots(2, 2, figsize=(8, 5), sharex=True, sharey=True, layout="constrained")
for (method, title), ax in zip(titles.items(), axes.flat, strict=True):
    victim = models["TRIM" if method == "defence_aware" else "Ridge"]
    curves[method] = poisoning_curve(
        models, *rows, rates=[0, 0.1, 0.2], victim=victim, method=method, random_state=0
    )
    plot.poisoning_curve(curves[method], ax=ax).set(title=title, xticks=[0, 0.1, 0.2])
    ax.label_outer()
for ax in axes.flat[1:]:
    ax.get_legend().remove()
plt.show()
