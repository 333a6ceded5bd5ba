"""A scikit-learn pipeline with a grid search, moved over by changing its imports.

Write "sklearn" for "fastml" below, and it is the program that it was. Run it on the Titanic
passenger list (Kaggle's training file):

    python examples/grid_search.py titanic.csv
"""

import argparse

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import classification_report
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fastml.ensemble import RandomForestClassifier
from fastml.linear_model import LogisticRegression
from fastml.neighbors import KNeighborsClassifier
from fastml.svm import SVC

NUMBERS = ["Age", "Fare", "SibSp", "Parch"]
CATEGORIES = ["Pclass", "Sex", "Embarked"]
GRID = [
    {"model": [LogisticRegression()], "model__C": [0.01, 1]},
    {"model": [SVC()], "model__C": [1, 100]},
    {"model": [KNeighborsClassifier()], "model__n_neighbors": [5, 25]},
    {"model": [RandomForestClassifier(50, random_state=0)], "model__max_depth": [3, 8]},
]


def main(path):
    X = pd.read_csv(path)
    y = X.pop("Survived")
    X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), CATEGORIES),
    )
    pipeline = Pipeline([("columns", columns), ("model", LogisticRegression())])
    search = GridSearchCV(pipeline, GRID, scoring="roc_auc", cv=3).fit(X_train, y_train)

    results = search.cv_results_
    print("ROC area in cross-validation")
    for settings, score in zip(results["params"], results["mean_test_score"], strict=True):
        chosen = {name: value for name, value in settings.items() if name != "model"}
        print(f"{score:.4f}  {type(settings['model']).__name__} {chosen}")
    print(f"\nThe best, {search.best_estimator_[-1]}, on the test rows")
    print(classification_report(y_test, search.predict(X_test)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv", help="the passenger list")
    main(parser.parse_args().csv)
