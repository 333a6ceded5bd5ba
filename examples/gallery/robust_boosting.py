"""Ordinary and robust boosting, with what is proven about each."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from fastml import evasion, plot
from fastml.ensemble import HistGradientBoostingClassifier

X, y = load_digits(return_X_y=True)
y = y % 2  # odd or even
models = {
    "ordinary": HistGradientBoostingClassifier(max_iter=30),
    "robust": evasion.RobustBoostingClassifier(eps=2, n_estimators=30, random_state=0),
}
budgets = [0, 1, 2, 3]
curves = {
    name: evasion.robustness_curve(
        model.fit(X[::2], y[::2]), X[1::16], y[1::16], budgets=budgets, random_state=0
    )
    for name, model in models.items()
}
plot.robustness_curve(curves).set(xlabel="Change to each pixel, out of 16", xticks=budgets)
plt.show()
