"""Audit a classifier on a raw CSV file, then save the model and load it again.

python examples/audit_csv.py titanic.csv --target Survived --mutable Fare Pclass --protected Sex
"""

import argparse

import pandas as pd

import fastml
from fastml.audit import audit_model
from fastml.ensemble import RandomForestClassifier
from fastml.model_selection import train_test_split


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv", help="a table with a header; text columns and gaps are fine")
    parser.add_argument("--separator", default=",", help="what parts the cells of a row")
    parser.add_argument("--target", help="the column to predict; by default the last")
    parser.add_argument("--drop", nargs="+", default=[], help="columns to leave out, such as names")
    parser.add_argument("--mutable", nargs="+", help="columns that an attacker can change")
    parser.add_argument("--protected", nargs="+", help="columns that should stay secret")
    parser.add_argument("--effort", default="standard", choices=["quick", "standard", "thorough"])
    options = parser.parse_args()

    table = pd.read_csv(options.csv, sep=options.separator)
    if table.shape[1] == 1:
        parser.error("the file has only one column; set --separator")
    target = options.target or table.columns[-1]
    for column in [target, *options.drop]:
        if column not in table:
            parser.error(f"there is no column {column!r}; the file has {list(table.columns)}")
    X = table.dropna(subset=[target]).drop(columns=options.drop)
    y = X.pop(target)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    model = RandomForestClassifier(random_state=0).fit(X_train, y_train)

    report = audit_model(
        model,
        X_train,
        y_train,
        X_test,
        y_test,
        mutable=options.mutable,
        protected=options.protected,
        effort=options.effort,
        random_state=0,
    )
    print(report)
    report.to_html("audit.html")

    fastml.save(model, "model.fastml")
    reloaded = fastml.load("model.fastml")
    n_same = (reloaded.predict(X_test) == model.predict(X_test)).sum()
    print("\nWrote audit.html and model.fastml.")
    print(f"The reloaded model agrees on {n_same} of {len(X_test)} test rows.")


if __name__ == "__main__":
    main()
