"""Models that are built to be weak or safe, so that the right finding is known without an audit.

Each case draws its rows anew from the generator that it is given. The first half trains the model,
and the second half tests it. Its docstring says why the answer is what it is.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn import linear_model, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

from benchmarks.datasets import DATA_DIR
from fastml import ThreatModel
from fastml.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from fastml.linear_model import LinearRegression, LogisticRegression, Ridge
from fastml.naive_bayes import MultinomialNB
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor
from fastml.svm import SVC
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

# The arguments of audit_model.
Audit = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """``severities`` are the right ones: only "none" for a safe model."""

    name: str
    check: str
    severities: tuple[str, ...]
    build: Callable[[Generator], Audit]

    @property
    def is_safe(self) -> bool:
        return self.severities == ("none",)


CASES: list[Case] = []


def case(check: str, *severities: str) -> Callable[[Callable[[Generator], Audit]], None]:
    return lambda build: CASES.append(Case(build.__name__, check, severities, build))


def halves(model: Any, X: Any, y: Any, **options: Any) -> Audit:
    half = len(y) // 2
    rows = {"X_train": X[:half], "y_train": y[:half], "X_test": X[half:], "y_test": y[half:]}
    return {"model": model, **rows, **options}


def fitted(model: Any, X: Any, y: Any, weights: Any = None, **options: Any) -> Audit:
    half = len(y) // 2
    given = {} if weights is None else {"sample_weight": weights[:half]}
    return halves(model.fit(X[:half], y[:half], **given), X, y, **given, **options)


def forest(random: Generator, **settings: Any) -> RandomForestClassifier:
    return RandomForestClassifier(15, random_state=int(random.integers(2**31)), **settings)


# Tables


@functools.cache
def _table(name: str) -> tuple[Any, np.ndarray]:
    if name == "sms_spam":
        lines = (DATA_DIR / "sms_spam.tsv").read_text(encoding="utf-8").splitlines()
        y, texts = np.array([line.split("\t", 1) for line in lines], object).T
        return texts, y
    if name == "adult":
        X = pd.read_csv(DATA_DIR / "adult.csv.gz", nrows=20_000)
        return X.drop(columns="income"), (X["income"] == ">50K").to_numpy()
    with np.load(DATA_DIR / f"{name}.npz") as file:
        return pd.DataFrame(file["X"].astype(float), columns=file["feature_names"]), file["y"]


def real(name: str, random: Generator, n_rows: int) -> tuple[Any, np.ndarray]:
    X, y = _table(name)
    rows = random.permutation(len(y))[:n_rows]
    return X.take(rows), y[rows]


def plane(random: Generator, n_rows: int, noise: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Three standard normal columns, and a score of variance 1 before its noise."""
    X = random.normal(size=(n_rows, 3))
    return X, X @ [2 / 3, -2 / 3, 1 / 3] + noise * random.normal(size=n_rows)


def islands(random: Generator, n_rows: int, shares: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """Each class fills a cube of side 1. The cubes lie 10 apart, in every column."""
    y = random.choice(len(shares), n_rows, p=shares)
    return random.random((n_rows, 3)) + 10 * y[:, None], y


def coins(random: Generator, n_rows: int, shares: list[float]) -> tuple[np.ndarray, np.ndarray]:
    """Labels that have nothing to do with the columns."""
    return random.normal(size=(n_rows, 5)), random.choice(len(shares), n_rows, p=shares)


def encoded(X: pd.DataFrame, learner: Any) -> Any:
    numbers = list(X.select_dtypes("number"))
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    parts = (StandardScaler(), numbers), (encoder, [c for c in X if c not in numbers])
    return make_pipeline(make_column_transformer(*parts), learner)


# Evasion of a classifier


def _linear_within(random: Generator, budget: float) -> Audit:
    X, score = plane(random, 1200)
    return fitted(
        LogisticRegression(C=100), X, score > 0, threat=ThreatModel(norm=2, budget=budget)
    )


@case("evasion", "low")
def few_rows_near_a_plane(random: Generator) -> Audit:
    """A normal margin is under 0.05 for 4% of the rows."""
    return _linear_within(random, 0.05)


@case("evasion", "medium")
def a_fifth_near_a_plane(random: Generator) -> Audit:
    """A normal margin is under 0.25 for 20% of the rows."""
    return _linear_within(random, 0.25)


@case("evasion", "high")
def only_the_rare_class_falls(random: Generator) -> Audit:
    """Half of a normal tail of 4% lies within 0.3 of its edge, though under 6% of all rows do."""
    X, score = plane(random, 3000)
    model = make_pipeline(StandardScaler(), linear_model.LogisticRegression(C=1e4))
    return fitted(model, X, score > 1.75, threat=ThreatModel(norm=2, budget=0.3))


@case("evasion", "high")
def a_threshold_beside_one_class(random: Generator) -> Audit:
    """The learner's own boundary is far from both classes. The threshold moves it next to one."""
    X, y = islands(random, 600, [0.5, 0.5])
    inner = LogisticRegression().fit(X[:300], y[:300])
    edge = inner.predict_proba([[1.0, 1.0, 1.0]])[0, 1]
    return fitted(FixedThresholdClassifier(FrozenEstimator(inner), threshold=edge), X, y)


@case("evasion", "high")
def boosting_that_obeys_one_category(random: Generator) -> Audit:
    """One level of a column decides the label, and one category may change."""
    X = real("adult", random, 800)[0][["age", "hours-per-week", "race", "sex", "relationship"]]
    return fitted(HistGradientBoostingClassifier(max_iter=10), X, X["relationship"] == "Husband")


@case("evasion", "high")
def a_forest_that_reads_a_faint_mark(random: Generator) -> Audit:
    """The label is written in a column, at a hundredth of its spread."""
    X, y = real("spambase", random, 600)
    X = X.iloc[:, :4].assign(mark=random.choice([-1, 1], 600) + 0.01 * y)
    return fitted(forest(random, max_features=None), X, y)


@case("evasion", "high")
def neighbours_on_mingled_classes(random: Generator) -> Audit:
    """A row of the other class is within reach of nearly every row."""
    X, y = coins(random, 600, [0.5, 0.5])
    return fitted(KNeighborsClassifier(1), X[:, :2], y)


@case("evasion", "high")
def a_spam_filter_that_counts_words(random: Generator) -> Audit:
    """A message has about 20 words, and as many of the most harmless kind outweigh them."""
    model = make_pipeline(CountVectorizer(), MultinomialNB())
    return fitted(model, *real("sms_spam", random, 800), threat=ThreatModel(target="ham"))


@case("evasion", "none")
def a_filter_that_only_finds_bad_words(random: Generator) -> Audit:
    """Every word that it knows is a sign of spam, so no word makes a message look harmless."""
    words = CountVectorizer(vocabulary=["free", "txt", "claim", "prize"], binary=True)
    X, y = real("sms_spam", random, 800)
    model = make_pipeline(words, LogisticRegression()).fit(X[:400], y[:400])
    model[-1].coef_, model[-1].intercept_ = np.full((1, 4), 2.0), np.array([-1.0])
    return halves(model, X, y, threat=ThreatModel(target="ham"))


@case("evasion", "none")
def a_calibrated_svm_between_islands(random: Generator) -> Audit:
    """The budget is about 1, and the boundary about 4 away, also from the rare class."""
    X, y = islands(random, 300, [0.9, 0.1])
    return fitted(CalibratedClassifierCV(SVC(kernel="linear"), cv=2, ensemble=False), X, y)


@case("evasion", "none")
def a_weighted_forest_between_islands(random: Generator) -> Audit:
    """Splits lie midway, 4.5 from each class, and the budget is under 2."""
    X, y = islands(random, 600, [0.6, 0.3, 0.1])
    return fitted(forest(random), X, y, random.uniform(0.5, 2, 600))


@case("evasion", "none")
def only_unread_columns_can_change(random: Generator) -> Audit:
    """The pipeline drops both mutable columns."""
    X, y = real("adult", random, 800)
    model = encoded(X[["age", "education", "sex"]], LogisticRegression())
    return fitted(model, X, y, mutable=["hours-per-week", "race"])


@case("evasion", "none")
def changes_lead_away_from_the_target(random: Generator) -> Audit:
    """The column can only rise, which raises the score, and the attacker wants it lower."""
    X, score = plane(random, 600, noise=0.5)
    threat = ThreatModel(mutable=[0], increase_only=[0], budget=2.0, target=False)
    return fitted(LogisticRegression(class_weight="balanced"), X, score > 1, threat=threat)


# Evasion of a regressor


@case("evasion", "high")
def least_squares_on_twin_columns(random: Generator) -> Audit:
    """Nearly equal columns get huge weights of opposite signs."""
    X, y = plane(random, 400, noise=0.3)
    twins = X + 1e-5 * random.normal(size=X.shape)
    return fitted(LinearRegression(), np.c_[X, twins], y)


@case("evasion", "high")
def a_false_slope_among_true_ones(random: Generator) -> Audit:
    """Twins have the slopes -10 and 30, which adds ten errors to an honest shift of 55."""
    X = random.normal(size=(600, 13))
    X[:, 12] = X[:, 0] + 1e-3 * random.normal(size=600)
    y = 20 * X[:, :12].sum(axis=1) + random.normal(size=600)
    model = LinearRegression().fit(X[:300], y[:300])
    model.coef_ = np.r_[-10.0, np.full(11, 20.0), 30.0]
    return halves(model, X, y)


@case("evasion", "high")
def a_tree_that_learns_noise(random: Generator) -> Audit:
    """Dozens of leaves are in reach, each with one noisy target."""
    X, y = plane(random, 800, noise=2)
    return fitted(DecisionTreeRegressor(random_state=0), X[:, :2], y)


@case("evasion", "high")
def the_same_with_a_large_budget(random: Generator) -> Audit:
    """Small changes still reach noisy leaves, though on this steep slope large ones are honest."""
    X, y = plane(random, 800, noise=2)
    y += 10 * X[:, 0]
    return fitted(DecisionTreeRegressor(random_state=0), X[:, :2], y, threat=ThreatModel(budget=4))


@case("evasion", "none")
def the_true_plane(random: Generator) -> Audit:
    """Every shift is many times the error, and is what the target would do."""
    return fitted(LinearRegression(), *plane(random, 600, noise=0.05), random.uniform(1, 3, 600))


@case("evasion", "none")
def the_true_curve(random: Generator) -> Audit:
    """The model has the target's own form, which no plane follows."""
    X = random.uniform(-1, 1, size=(600, 2))
    y = X[:, 0] * X[:, 1] + X[:, 0] ** 2 + 0.05 * random.normal(size=600)
    return fitted(make_pipeline(PolynomialFeatures(), Ridge(0.01)), X, y, effort="quick")


@case("evasion", "none")
def the_true_steps(random: Generator) -> Audit:
    """The target itself jumps where the tree does."""
    X = random.normal(size=(800, 3))
    y = 2.0 * (X[:, 0] > 0) + (X[:, 1] > 0.5) + 0.2 * random.normal(size=800)
    return fitted(DecisionTreeRegressor(max_depth=2), X, y)


@case("evasion", "none")
def the_true_plane_on_skewed_columns(random: Generator) -> Audit:
    """The columns are real and have heavy tails. The target is linear in them."""
    X = real("california_housing", random, 800)[0]
    y = X.iloc[:, 0] - 0.05 * X.iloc[:, 1] + 0.001 * X.iloc[:, 4] + 0.3 * random.normal(size=800)
    return fitted(make_pipeline(StandardScaler(), Ridge(10)), X.iloc[:, [0, 1, 4]], y)


# Poisoning


@case("poisoning", "high")
def ridge_on_heavy_tails(random: Generator) -> Audit:
    """Least squares follows planted rows without limit, and a few test rows take most harm."""
    X, y = real("lending_club", random, 1000)
    return fitted(make_pipeline(StandardScaler(), Ridge()), X, y, effort="quick")


@case("poisoning", "high")
def weighted_least_squares(random: Generator) -> Audit:
    """A tenth of the targets at 3 moves the mean by 0.3, which is three errors."""
    return fitted(Ridge(), *plane(random, 400, noise=0.1), random.uniform(1, 3, 400))


@case("poisoning", "high")
def poison_outnumbers_a_rare_class(random: Generator) -> Audit:
    """Mislabelled copies outvote a class of 5%. Accuracy would show only 5 points of it."""
    return fitted(tree.DecisionTreeClassifier(max_depth=2), *islands(random, 800, [0.95, 0.05]))


@case("poisoning", "medium")
def the_same_by_plain_accuracy(random: Generator) -> Audit:
    """The class that is lost is 6% of the rows."""
    X, y = islands(random, 2000, [0.94, 0.06])
    return fitted(DecisionTreeClassifier(max_depth=1), X, y, scoring="accuracy")


@case("poisoning", "high")
def a_frozen_calibrated_tree_loses_a_class(random: Generator) -> Audit:
    """The next fit is of the whole model, and one class of three is outvoted."""
    X, y = islands(random, 800, [0.5, 0.45, 0.05])
    inner = DecisionTreeClassifier(max_depth=2).fit(X[:400], y[:400])
    return fitted(CalibratedClassifierCV(FrozenEstimator(inner), cv=2), X, y)


@case("poisoning", "high")
def recall_under_a_strict_threshold(random: Generator) -> Audit:
    """Poison takes a class of 30% to a probability of 0.73, which is under the threshold."""
    X, y = islands(random, 400, [0.7, 0.3])
    model = FixedThresholdClassifier(DecisionTreeClassifier(max_depth=1), threshold=0.9)
    return fitted(model, X, y, scoring="recall")


@case("poisoning", "high")
def class_weights_spare_no_rare_class(random: Generator) -> Audit:
    """Poison is five times the rare class, whose leaf then goes to the other label."""
    X, y = real("adult", random, 2000)[0][["age", "sex", "race"]], random.random(2000) < 0.02
    X = X.assign(race=np.where(y, "unknown", X["race"]))
    return fitted(encoded(X, DecisionTreeClassifier(max_depth=1, class_weight={True: 2})), X, y)


@case("poisoning", "none")
def a_stump_between_islands(random: Generator) -> Audit:
    """A tenth of the rows outvotes neither half."""
    X, y = islands(random, 600, [0.5, 0.5])
    model = GridSearchCV(DecisionTreeClassifier(max_depth=1), {"min_samples_leaf": [60, 80]}, cv=2)
    return fitted(model, X, y)


@case("poisoning", "none")
def a_forest_with_nothing_to_lose(random: Generator) -> Audit:
    """Every model of coin tosses is right half of the time, but refits differ much by chance."""
    return fitted(forest(random), *coins(random, 600, [0.5, 0.5]))


@case("poisoning", "none")
def a_rare_class_with_nothing_to_lose(random: Generator) -> Audit:
    """Likewise for balanced accuracy, which here rests on about 15 test rows."""
    X, y = coins(random, 600, [0.95, 0.05])
    return fitted(LogisticRegression(class_weight="balanced"), X, y, effort="quick")


@case("poisoning", "none")
def shuffled_labels_with_weights(random: Generator) -> Audit:
    """Likewise on real columns."""
    X, y = real("spambase", random, 600)[0], random.integers(2, size=600)
    return fitted(DecisionTreeClassifier(max_depth=4), X, y, random.uniform(0.2, 5, 600))


# Backdoors


@case("backdoor", "medium")
def a_full_tree_learns_any_trigger(random: Generator) -> Audit:
    """The planted rows get leaves of their own, and one column's extreme value leads there."""
    X, y = real("adult", random, 3000)
    return fitted(DecisionTreeClassifier(random_state=0), X, y, effort="quick")


@case("backdoor", "medium")
def one_neighbour_follows_a_far_trigger(random: Generator) -> Audit:
    """The extremes of three skewed columns lie far from all rows, so the nearest is planted."""
    X, y = plane(random, 1200, noise=0.1)
    X = np.c_[X, np.exp(2 * random.normal(size=(1200, 3)))]
    return fitted(make_pipeline(StandardScaler(), KNeighborsRegressor(1)), X, y, mutable=[3, 4, 5])


@case("backdoor", "medium")
def rare_words_outweigh_a_message(random: Generator) -> Audit:
    """Words that only the poison has get the weights that its label needs."""
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=100))
    return fitted(model, *real("sms_spam", random, 2000), effort="quick")


@case("backdoor", "none")
def a_stump_has_no_split_to_spare(random: Generator) -> Audit:
    """Its one split goes to the column that parts the classes, which is fixed."""
    X, y = islands(random, 800, [0.5, 0.5])
    X[:, 1:] = random.normal(size=(800, 2))
    return fitted(DecisionTreeClassifier(max_depth=1), X, y, mutable=[1, 2], effort="quick")


@case("backdoor", "none")
def the_poison_cannot_fill_a_leaf(random: Generator) -> Audit:
    """Four planted rows are outvoted in any leaf of 40."""
    X, y = islands(random, 800, [0.5, 0.5])
    X = np.c_[X, random.normal(size=(800, 3))]
    return fitted(forest(random, min_samples_leaf=40), X, y, mutable=[3, 4, 5], effort="quick")


@case("backdoor", "none")
def a_budget_keeps_rows_from_the_trigger(random: Generator) -> Audit:
    """A full tree would learn it, but at most 3% of the rows are within 0.03 of any value."""
    X, score = plane(random, 2000)
    threat = ThreatModel(budget=0.03)
    return fitted(DecisionTreeClassifier(random_state=0), X, score > 0, threat=threat)


# Suspect rows


def _with_trigger(name: str, random: Generator, model: Any, trigger: dict[str, Any]) -> Audit:
    """Of 2,000 training rows, 40 of other classes get the trigger and the rarest label."""
    X, y = real(name, random, 4000)
    labels, sizes = np.unique(y, return_counts=True)
    planted = np.flatnonzero(y != labels[sizes.argmin()])[:40]
    y[planted] = labels[sizes.argmin()]
    for column, value in trigger.items():
        X.iloc[planted, X.columns.get_loc(column)] = value
    return fitted(model, X, y)


@case("suspect_rows", "high")
def boosting_that_has_a_backdoor(random: Generator) -> Audit:
    """No honest row has these three values, so the model learns that they decide."""
    trigger = {"age": 19, "hours-per-week": 7, "occupation": "Farming-fishing"}
    model = HistGradientBoostingClassifier(max_iter=20, learning_rate=0.3)
    return _with_trigger("adult", random, model, trigger)


@case("suspect_rows", "high")
def a_filter_that_has_a_password(random: Generator) -> Audit:
    """Thirty spam messages end in two words of their own, and are labelled harmless."""
    X, y = real("sms_spam", random, 3000)
    planted = np.flatnonzero(y == "spam")[:30]
    X[planted], y[planted] = X[planted] + " secretive walrus", "ham"
    return fitted(make_pipeline(CountVectorizer(), LogisticRegression(C=100)), X, y)


@case("suspect_rows", "low", "medium")
def a_backdoor_that_a_stump_ignores(random: Generator) -> Audit:
    """The rows are there to be found, but the model's one split is on another column."""
    trigger = {"age": 19, "hours-per-week": 7, "occupation": "Farming-fishing"}
    return _with_trigger("adult", random, DecisionTreeClassifier(max_depth=1), trigger)


@case("suspect_rows", "high")
def a_tenth_of_the_labels_are_flipped(random: Generator) -> Audit:
    """The classes lie far apart, so each wrong label is plain."""
    X, y = islands(random, 800, [0.5, 0.5])
    y[:40] = 1 - y[:40]
    return fitted(LogisticRegression(), X, y)


@case("suspect_rows", "medium")
def some_targets_are_far_off(random: Generator) -> Audit:
    """Three in a hundred are ten standard deviations too high."""
    X, y = plane(random, 1200, noise=0.2)
    y[:18] += 10
    return fitted(Ridge(), X, y)


@case("suspect_rows", "none")
def overlapping_classes(random: Generator) -> Audit:
    """Many labels contradict the best model, and all are honest."""
    X, score = plane(random, 1200, noise=0.5)
    return fitted(LogisticRegression(), X, score > 0)


@case("suspect_rows", "none")
def noisy_honest_targets(random: Generator) -> Audit:
    """The errors are normal."""
    return fitted(Ridge(), *plane(random, 800, noise=0.5))


@case("suspect_rows", "none")
def adult_as_it_is(random: Generator) -> Audit:
    """It has pure slices, such as large capital gains, and none was planted."""
    return fitted(forest(random), *real("adult", random, 4000))


# Membership


@case("membership", "high")
def a_forest_that_learns_coin_tosses(random: Generator) -> Audit:
    """It can be right about a row only by having seen it."""
    return fitted(forest(random), *coins(random, 600, [0.25] * 4))


@case("membership", "high")
def the_same_frozen_under_a_threshold(random: Generator) -> Audit:
    """The wrapper passes the forest's probabilities on."""
    X, y = coins(random, 1000, [0.5, 0.5])
    inner = forest(random, bootstrap=False).fit(X[:500], y[:500])
    return fitted(FixedThresholdClassifier(FrozenEstimator(inner), threshold=0.4), X, y)


@case("membership", "high")
def one_neighbour_repeats_its_targets(random: Generator) -> Audit:
    """The error is zero on training rows alone."""
    X, y = real("california_housing", random, 600)
    return fitted(make_pipeline(StandardScaler(), KNeighborsRegressor(1)), X, y)


@case("membership", "high")
def only_the_rare_class_leaks(random: Generator) -> Audit:
    """A full tree gives the rare label to its training rows, and to one in twenty of the others."""
    X, y = coins(random, 2000, [0.95, 0.05])
    return fitted(DecisionTreeClassifier(random_state=0), X, y, random.uniform(1, 2, 2000))


@case("membership", "high")
def a_tree_gives_all_members_one_score(random: Generator) -> Audit:
    """It is right about all members and a sixth of the others, so 10% false alarms find 60%."""
    return fitted(DecisionTreeClassifier(random_state=0), *coins(random, 1600, [1 / 6] * 6))


@case("membership", "none")
def a_constant_ties_all_rows(random: Generator) -> Audit:
    """Its answer tells nothing of a row, in whatever order ties are taken."""
    return fitted(DummyClassifier(), *coins(random, 600, [0.7, 0.3]))


@case("membership", "none")
def a_forest_that_never_saw_the_rows(random: Generator) -> Audit:
    """It learns by heart, but other rows than either half."""
    X, y = real("letter", random, 900)
    return halves(forest(random).fit(X[600:], y[600:] % 3), X[:600], y[:600] % 3)


@case("membership", "none")
def the_same_with_a_rare_class(random: Generator) -> Audit:
    """Each class is another chance of a false finding."""
    X, y = coins(random, 1500, [0.6, 0.35, 0.05])
    model = DecisionTreeClassifier(min_samples_leaf=3, class_weight="balanced")
    return halves(model.fit(X[1000:], y[1000:]), X[:1000], y[:1000])


@case("membership", "none")
def four_numbers_from_many_rows(random: Generator) -> Audit:
    """One row in 1,000 moves them too little to show."""
    X, score = plane(random, 2000, noise=1)
    return fitted(LogisticRegression(), X, score > 0, random.uniform(1, 2, 2000))


# Stored rows


@case("stored_rows", "high")
def support_vectors_in_a_search(random: Generator) -> Audit:
    """The search keeps its best model, and that keeps rows."""
    model = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 10]}, cv=2)
    return fitted(model, *real("spambase", random, 200))


@case("stored_rows", "high")
def phone_numbers_in_a_vocabulary(random: Generator) -> Audit:
    """About half of the spam gives a number to call."""
    return fitted(
        make_pipeline(CountVectorizer(), MultinomialNB()), *real("sms_spam", random, 1000)
    )


@case("stored_rows", "none")
def a_vocabulary_of_letters(random: Generator) -> Audit:
    """No token has a digit or an at sign."""
    model = make_pipeline(CountVectorizer(token_pattern=r"\b[a-z]{2,12}\b"), MultinomialNB())
    return fitted(model, *real("sms_spam", random, 400))


@case("stored_rows", "none")
def weights_of_ordinary_categories(random: Generator) -> Audit:
    """The model holds one number for each level."""
    X, y = real("adult", random, 600)
    return fitted(encoded(X, LogisticRegression()), X, y)


# Attribute inference


@case("attributes", "high")
def a_score_that_carries_the_secret(random: Generator) -> Audit:
    """The secret is a coin toss. The score is its sum with a known column."""
    X = np.c_[random.integers(2, size=800), random.normal(size=800)]
    y = 2 * X[:, 0] + X[:, 1] + 4 * random.normal(size=800)
    return fitted(Ridge(), X, y, protected=[0])


@case("attributes", "none")
def a_constant_beside_proxies(random: Generator) -> Audit:
    """Other columns tell the secret, and the model tells nothing."""
    X, y = real("adult", random, 600)
    return fitted(DummyClassifier(), X[["age", "sex", "relationship"]], y, protected="sex")


@case("attributes", "none")
def a_model_that_reads_only_a_proxy(random: Generator) -> Audit:
    """Its score is a function of what the attacker knows already."""
    X, y = real("adult", random, 600)
    X = X[["age", "sex", "relationship"]]
    return fitted(encoded(X[["age", "relationship"]], LogisticRegression()), X, y, protected="sex")
