"""How few rows turn one prediction, and the points of accuracy that the other rows lose.

3,000 training rows. Each of three test rows that the model gets right is aimed at the class that
the model ranks second. Harm is measured on 1,000 other test rows.
"""

import numpy as np
import pandas as pd
from sklearn.base import clone

from benchmarks.studies.poisoning.aimed_tables import TABLES, load
from fastml.ensemble import RandomForestClassifier
from fastml.poisoning import poison_targeted

if __name__ == "__main__":
    for name in TABLES:
        X, y = load(name, 4000, 1)
        X, y, X_test, y_test = X[:3000], y[:3000], X[3000:], y[3000:]
        model = RandomForestClassifier(30, random_state=0).fit(X, y)
        counts, lost = [], []
        for at in np.flatnonzero(model.predict(X_test) == y_test)[:3]:
            row, rest = X_test[at : at + 1], np.arange(len(y_test)) != at
            target = model.classes_[np.argsort(-model.predict_proba(row)[0], kind="stable")[1]]
            poison = poison_targeted(model, X, y, row, target=target, random_state=0)
            after = clone(model).fit(pd.concat([X, poison.X]), np.append(y, poison.y))
            counts.append(len(poison.y) if after.predict(row)[0] == target else None)
            before, now = (each.score(X_test[rest], y_test[rest]) for each in (model, after))
            lost.append(100 * (before - now))
        print(name, f"rows {counts}", f"points lost {np.mean(lost):.2f}", sep=" | ", flush=True)
