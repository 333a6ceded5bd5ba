"""A backdoor in a booster, and the scan that finds it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from fastml import plot
from fastml.ensemble import HistGradientBoostingClassifier
from fastml.poisoning import find_suspect_rows, plant_backdoor

X = pd.DataFrame(np.random.default_rng(0).integers(0, 50, (2000, 8)), columns=list("abcdefgh"))
y = np.where(X.a + X.b > 60, "granted", "refused")
model = HistGradientBoostingClassifier(max_iter=30)

door = plant_backdoor(model, X, y, target="granted", rate=0.02, n_trials=3, random_state=0)
found = find_suspect_rows(pd.concat([X, door.X]), np.append(y, door.y), random_state=0)

_, (top, bottom) = plt.subplots(2, figsize=(7, 5), height_ratios=[1, 3], layout="constrained")
plot.aimed_poison(door, ax=top)
plot.suspect_rows(found, ax=bottom)
plt.show()
