"""What the tests of bagging and boosting share."""

import numpy as np
import pandas as pd

RANDOM_WEIGHTS = {
    f"check_sample_weight_equivalence_on_{form}_data": "scikit-learn's class fails it too"
    for form in ("dense", "sparse")
}


def mixed_table(n_rows=400):
    """Text, dates and gaps, with three classes that follow from two of the columns."""
    rng = np.random.default_rng(0)
    town, size = rng.choice(list("pqrst"), n_rows), rng.normal(size=n_rows)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.05, np.nan, size),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=n_rows), "D"),
            "town": town,
            "flag": rng.random(n_rows) < 0.5,
        }
    )
    return frame, np.where(np.isin(town, ["p", "s"]), 2, size > 0)
