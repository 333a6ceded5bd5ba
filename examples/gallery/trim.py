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

curves = {}
_, axes = plt.subplots(2, 2, figsize=(8, 5), sharex=True, sharey=True, layout="constrained")
for method, ax in zip(
    ["random_flip", "statistical", "gradient", "defence_aware"], axes.flat, strict=True
):
    victim = models["TRIM" if method == "defence_aware" else "Ridge"]
    curves[method] = poisoning_curve(
        models, *rows, rates=[0, 0.1, 0.2], victim=victim, method=method, random_state=0
    )
    plot.poisoning_curve(curves[method], ax=ax).set(title=method, xticks=[0, 0.1, 0.2])
    ax.label_outer()
plt.show()
