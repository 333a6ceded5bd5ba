"""Gradient attacks on a network that reads digits, and training that resists them."""

import matplotlib.pyplot as plt
from matplotlib.ticker import PercentFormatter
from sklearn.datasets import load_digits

from fastml import evasion, plot
from fastml.neural_network import MLPClassifier

X, y = load_digits(return_X_y=True)
X, y, X_test, y_test = X[100:] / 16, y[100:], X[:100] / 16, y[:100]
network = MLPClassifier((32,), learning_rate_init=0.02, tol=0.01, random_state=0)
robust = evasion.AdversarialTraining(network, eps=0.1, bounds=(0, 1), random_state=0)
models = {"plain": network.fit(X, y), "adversarial training": robust.fit(X, y)}

_, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.6), width_ratios=[3, 2], layout="constrained")
smallest = evasion.minimal_perturbation(network, X_test[:3], bounds=(0, 1), random_state=0)
plot.adversarial_examples(X_test[:3], smallest, image_shape=(8, 8), ax=left)

fooled = {
    f"{name}, {attack.__name__}": attack(
        model, X_test, y_test, eps=0.1, bounds=(0, 1), **options
    ).success.mean()
    for name, model in models.items()
    for attack, options in [(evasion.fgsm, {}), (evasion.pgd, {"random_state": 0})]
}
right.barh(list(fooled), list(fooled.values()))
right.set(xlabel="Wrong when pixels move by 0.1")
right.invert_yaxis()
right.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
plt.show()
