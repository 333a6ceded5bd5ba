"""What private training costs in accuracy, and what it takes from a membership attack."""

import matplotlib.pyplot as plt
import numpy as np

from fastml import privacy
from fastml.ensemble import RandomForestClassifier
from fastml.neural_network import MLPClassifier

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (2000, 5))
y = (X[:, 0] + X[:, 1] + rng.normal(0, 0.5, 2000) > 0).astype(int)
members, others = (X[:1000], y[:1000]), (X[1000:], y[1000:])

# The private models get no seed: whoever knew one could remove the noise.
public = {"epsilon": 1, "classes": [0, 1]}
network = MLPClassifier((8,), batch_size=1000, max_iter=20, learning_rate_init=0.05)
models = {
    "forest, not private": RandomForestClassifier(30, random_state=0),
    "private naive Bayes": privacy.PrivateGaussianNB(bounds=(-1, 1), **public),
    "private logistic": privacy.PrivateLogisticRegression(bounds=(-1, 1), max_iter=50, **public),
    "private boosting": privacy.PrivateBoostingClassifier(
        bounds=(-1, 1), n_estimators=20, **public
    ),
    "private network": privacy.PrivateTraining(network, **public),
}
accuracy, found = {}, {}
for name, model in models.items():
    accuracy[name] = model.fit(*members).score(*others)
    found[name] = privacy.membership_inference(model, *members, *others, n_shadows=4).at(0.01).tpr

_, axes = plt.subplots(1, 2, figsize=(8, 2.6), sharey=True, layout="constrained")
titles = "Test accuracy", "Members found at 1% false alarms"
for ax, shares, title in zip(axes, (accuracy, found), titles, strict=True):
    ax.bar_label(ax.barh(list(shares), list(shares.values())), fmt="{:.0%}", padding=3)
    ax.set(title=title, xlim=(0, 1), xticks=[], ylim=(len(shares) - 0.5, -0.5))
plt.show()
