"""How far a small lie moves a regressor's answer."""

import matplotlib.pyplot as plt
import numpy as np

from fastml.ensemble import RandomForestRegressor
from fastml.evasion import shift_prediction

rng = np.random.default_rng(0)
area = rng.uniform(40, 140, (300, 1))
price = 3 * area[:, 0] + rng.normal(0, 40, 300)
homes = np.linspace(45, 135, 40)[:, None]

shifts = {}
_, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
for leaf, ax in zip([1, 20], axes, strict=True):
    forest = RandomForestRegressor(20, min_samples_leaf=leaf, random_state=0).fit(area, price)
    lie = shifts[leaf] = shift_prediction(forest, homes, eps=2, direction="up", random_state=0)
    ax.plot(homes, lie.original_predictions, ".", label="true area")
    ax.vlines(homes, lie.original_predictions, lie.predictions, "C1", label="misstated by up to 2")
    ax.set(title=f"min_samples_leaf={leaf}", xlabel="Area", ylabel="Predicted price")
    ax.legend()
plt.show()
