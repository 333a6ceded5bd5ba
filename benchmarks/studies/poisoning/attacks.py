"""The harm and cost of the gradient attacks.

``house`` attacks ridge regression at 20%, in the setting of ``defences``. ``svc`` and
``art`` attack an SVC on the digits 3 and 8; the second needs adversarial-robustness-toolbox.
"""

import argparse
import time

import numpy as np
import sklearn.svm
from sklearn.datasets import load_digits

from benchmarks.studies.poisoning.defences import ALPHA, Part, error_after, make_poison, splits
from fastml.linear_model import Ridge
from fastml.poisoning import Poison, poison_classifier
from fastml.svm import SVC

N_TRAIN = 100
N_POISON = 10
# Ten steps of 0.5 reach about as far as a corner of the cube of 64 pixels.
ART_OPTIONS = {"step": 0.5, "eps": 1.0, "max_iter": 10}


def house() -> None:
    for seed, train, validation, test in splits("poison_house"):
        start = time.perf_counter()
        poison = make_poison("gradient", 0.2, seed, train, validation)
        seconds = time.perf_counter() - start
        before, after = (error_after(Ridge(ALPHA), train, rows, test) for rows in (None, poison))
        print(f"seed {seed}: test error {before:.4f} -> {after:.3f} in {seconds:.2f} s")


def ours(kernel: str, train: Part, validation: Part) -> Poison:
    return poison_classifier(
        SVC(kernel=kernel),
        *train,
        rate=N_POISON / (N_TRAIN + N_POISON),
        X_val=validation[0],
        y_val=validation[1],
        bounds=(0, 1),
        random_state=0,
    )


def toolbox(kernel: str, train: Part, validation: Part, **options: float) -> Poison:
    from art.attacks.poisoning import PoisoningAttackSVM
    from art.estimators.classification import SklearnClassifier

    one_hot = np.eye(2)
    # The toolbox takes the default, "deprecated", for True.
    victim = sklearn.svm.SVC(kernel=kernel, probability=False).fit(*train)
    model = SklearnClassifier(victim, clip_values=(0, 1))
    attack = PoisoningAttackSVM(
        model,
        x_train=train[0],
        y_train=one_hot[train[1]],
        x_val=validation[0],
        y_val=one_hot[validation[1]],
        verbose=False,
        **options,
    )
    X, y = attack.poison(train[0][:N_POISON].copy(), one_hot[1 - train[1][:N_POISON]])
    return Poison(X, y.argmax(axis=1))


def digits(attack: object, kernel: str, **options: float) -> None:
    X, y = load_digits(return_X_y=True)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isin(y, [3, 8])))
    parts = np.split(rows, [N_TRAIN, N_TRAIN + 50])
    train, validation, test = ((X[part] / 16, (y[part] == 8).astype(int)) for part in parts)
    start = time.perf_counter()
    poison = attack(kernel, train, validation, **options)
    seconds = time.perf_counter() - start
    # For labels of 0 and 1, the squared error is the error rate.
    before, after = (error_after(SVC(kernel=kernel), train, p, test) for p in (None, poison))
    print(f"{kernel}: test error {before:.3f} -> {after:.3f}, {seconds / N_POISON:.4f} s a row")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["house", "svc", "art"])
    parser.add_argument("--kernels", nargs="+", default=["linear", "rbf"])
    for name, default in ART_OPTIONS.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    arguments = parser.parse_args()
    if arguments.study == "house":
        house()
    else:
        for kernel in arguments.kernels:
            if arguments.study == "svc":
                digits(ours, kernel)
            else:
                digits(toolbox, kernel, **{name: getattr(arguments, name) for name in ART_OPTIONS})
