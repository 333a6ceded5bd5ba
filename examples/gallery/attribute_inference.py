"""A secret column is guessed from the other columns, and from the model's score."""

import matplotlib.pyplot as plt
import numpy as np

from fastml.linear_model import LogisticRegression
from fastml.privacy import attribute_inference

rng = np.random.default_rng(0)
X = rng.normal(size=(2000, 3))
X[:, 0] = X[:, 1] + rng.normal(size=2000) > 0  # the secret; column 1 hints at it
y = 2 * X[:, 0] + X[:, 2] + rng.normal(size=2000) > 1
secret = attribute_inference(LogisticRegression().fit(X, y), X, y, column=0, random_state=0)

known = {
    "nothing": secret.baseline,
    "the other columns": secret.from_columns,
    "and the label": secret.with_label,
    "and queries to the model": secret.with_model,
    "and the person's own score": secret.with_output,
}
_, ax = plt.subplots(figsize=(7, 2.4), layout="constrained")
ax.bar_label(ax.barh(list(known), list(known.values())), fmt="{:.0%}", padding=3)
ax.set(title="Secrets guessed by an attacker who has", xlim=(0, 1.1), xticks=[])
ax.invert_yaxis()
plt.show()
