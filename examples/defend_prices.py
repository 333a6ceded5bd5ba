"""A price model under poisoned listings, with and without TRIM.

Run it on the diamonds table of ggplot2 (Wickham):

    python examples/defend_prices.py diamonds.csv.gz
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fastml.linear_model import Ridge
from fastml.model_selection import train_test_split
from fastml.poisoning import TRIMRegressor, poison_regression

GRADES = ["cut", "color", "clarity"]
N_LISTINGS = 3000
POISON_RATE = 0.1
ATTACKS = ["random_flip", "gradient", "defence_aware"]


def read_listings(path):
    table = pd.read_csv(path)
    # Price follows a power of the weight, so a line fits their logarithms.
    return table[GRADES].assign(log_carat=np.log(table["carat"])), np.log(table["price"])


def price_model(regressor):
    encoder = OneHotEncoder(handle_unknown="ignore")
    columns = make_column_transformer((encoder, GRADES), remainder="passthrough")
    return make_pipeline(columns, regressor)


def main(path):
    X, X_test, y, y_test = train_test_split(
        *read_listings(path), train_size=N_LISTINGS, test_size=N_LISTINGS, random_state=0
    )
    plain = price_model(Ridge(0.1))
    defended = price_model(TRIMRegressor(0.1, max_poison=0.2, random_state=0))

    def compare(attack, X_given, y_given):
        line = f"{attack:14}"
        for model in (plain, defended):
            ratios = np.exp(model.fit(X_given, y_given).predict(X_test) - y_test)
            line += f"{np.mean(abs(ratios - 1)):8.1%}"
        honest, planted = np.split(~defended[-1].inlier_mask_, [len(y)])
        print(f"{line}{planted.sum():9} of {len(planted):3}{honest.sum():7} of {len(honest)}")

    print(f"{'':14}{'Price error':>16}{'Rows that TRIM distrusts':>31}")
    print(f"{'Attack':14}{'Ridge':>8}{'TRIM':>8}{'Planted':>16}{'Honest':>15}")
    compare("none", X, y)
    for attack in ATTACKS:
        poison = poison_regression(plain, X, y, rate=POISON_RATE, method=attack, random_state=0)
        compare(attack, pd.concat([X, poison.X]), np.append(y, poison.y))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv", help="a table with carat, cut, color, clarity and price")
    main(parser.parse_args().csv)
