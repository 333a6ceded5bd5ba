"""A few rows turn one chosen prediction; a partition ensemble proves how many it would take."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

from fastml import plot
from fastml.poisoning import PartitionEnsemble, poison_targeted
from fastml.tree import DecisionTreeClassifier

X, y = make_moons(1200, noise=0.15, random_state=0)
X, y, X_test, y_test = X[:900], y[:900], X[900:], y[900:]
chosen = np.array([[-0.6, 0.9]])
tree = DecisionTreeClassifier(random_state=0)

poison = poison_targeted(tree, X, y, chosen, target=1, random_state=0)
X_all, y_all = np.vstack([X, poison.X]), np.append(y, poison.y)
voters = PartitionEnsemble(tree, n_partitions=21).fit(X_all, y_all)

_, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
left.scatter(*X[:300].T, c=np.where(y[:300], "C1", "C0"), s=5)
left.plot(*poison.X.T, "X", color="C1", markersize=12, label=f"planted: {len(poison.y)}")
left.plot(*chosen.T, "k.", label="turned in one tree")
left.set_ylim(-1, 2.2)
left.legend(loc="upper right")
plot.tolerated_rows(voters, X_test, y_test, name="21 trees vote", ax=right)
plt.show()
