"""Whether a model's answers tell which rows it was trained on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from fastml._base.params import N_JOBS, NONE, RANDOM_STATE, VERBOSE, check_arguments, integer
from fastml._base.parts import leaving_rows_alone
from fastml._base.random import make_generator
from fastml._base.refits import map_refits
from fastml._base.rows import count_rows
from fastml._base.targets import encode_labels
from fastml._base.types import Array, BoolArray, Data, IntArray, RandomState
from fastml._base.weights import check_sample_weight
from fastml._threat import THREAT, ModelView, ThreatModel, read_table, resolve, usual_weights
from fastml.privacy._attacks import membership_scores
from fastml.privacy._evidence import check_targets, observe_uncalibrated
from fastml.privacy._pool import occurs_in_both, pool_rows
from fastml.privacy._rates import (
    RATE,
    Detection,
    DetectionRate,
    measure,
    strongest_rate,
    too_few_rows,
)
from fastml.privacy._shadows import plan_shadows, shadow_evidence

_DEFAULT_RATES = (0.001, 0.01)
_MENDED = (
    "{} of {} shadow models could not be fitted to the classes in their rows. They were given the "
    "model's classes alone, with relabelled copies of rows for the rare ones. The attack may be "
    "weaker for it."
)


@dataclass(frozen=True, eq=False)
class MembershipResult(Detection):
    """What the strongest attack found.

    Attributes
    ----------
    scores, is_member, fpr, tpr, auc
        As in `Detection`, for ``attack``. The scores are logs of ratios.
    rates : tuple of DetectionRate
        Those of ``attack`` or of ``baseline``, whichever finds more. So are those of ``at``.
    attack : {"lira", "rmia", "learned"}
        The attack that did best when shadows stood in for the model.
    attacks : dict of Detection
        Each of those three by itself.
    baseline : Detection
        The same for a threshold on the model's loss, which needs no shadow models.
    most_exposed : ndarray of shape (n_members,)
        The positions in ``X_members``, from the most exposed row to the least.
    in_both : ndarray of bool, like ``scores``
        The rows that have an equal in the other group.
    labels : ndarray like ``scores``, or None
        Each row's class, for a classifier with one target.
    notes : tuple of str
        What may have weakened the attack.

    See Also
    --------
    membership_inference : Returns it.

    Examples
    --------
    A fully grown tree gives each training row away. An area of 0.5 would mean that the attack only
    guesses.

    >>> from sklearn.datasets import make_regression
    >>> from fastml.privacy import membership_inference
    >>> from fastml.tree import DecisionTreeRegressor
    >>> X, y = make_regression(400, 3, noise=20, random_state=0)
    >>> rows = X[:200], y[:200], X[200:], y[200:]
    >>> model = DecisionTreeRegressor(random_state=0).fit(*rows[:2])
    >>> result = membership_inference(model, *rows, n_shadows=4, fprs=[0.05], random_state=0)
    >>> round(result.auc, 1), round(result.at(0.05).tpr, 1)
    (1.0, 1.0)
    >>> sorted(result.attacks), result.most_exposed.shape
    (['learned', 'lira', 'rmia'], (200,))
    """

    baseline: Detection
    most_exposed: IntArray
    in_both: BoolArray
    attack: str = "lira"
    attacks: dict[str, Detection] = field(default_factory=dict)
    labels: Array | None = None
    notes: tuple[str, ...] = ()

    def at(
        self, fpr: float, *, confidence: float = 0.95, among: BoolArray | None = None
    ) -> DetectionRate:
        """The share of the members that ``attack`` or the loss finds, whichever is larger.

        ``among`` is a mask like ``scores``. It limits the members and the other rows to a group,
        such as one class, which then has a threshold of its own.
        """
        check_arguments("at", confidence=(confidence, RATE))
        own = Detection(self.scores, self.is_member, (), self.fpr, self.tpr, self.auc)
        return strongest_rate({self.attack: own, "loss": self.baseline}, fpr, confidence, among)

    def by_class(self, fpr: float, *, confidence: float = 0.95) -> dict[Any, DetectionRate]:
        """``at`` for each class, with intervals that all hold together.

        A class is left out if it has no member, or under ``1 / fpr`` other rows.
        """
        check_arguments("by_class", fpr=(fpr, RATE), confidence=(confidence, RATE))
        if self.labels is None:
            raise ValueError("by_class needs a classifier with one target.")
        groups = {
            label: rows
            for label in np.unique(self.labels[self.is_member]).tolist()
            if not too_few_rows(fpr, int(((rows := self.labels == label) & ~self.is_member).sum()))
        }
        each = 1 - (1 - confidence) / max(len(groups), 1)
        return {label: self.at(fpr, confidence=each, among=rows) for label, rows in groups.items()}


def membership_inference(
    model: Any,
    X_members: Data,
    y_members: Data,
    X_others: Data,
    y_others: Data,
    *,
    sample_weight: Data = None,
    threat: ThreatModel | None = None,
    n_shadows: int = 32,
    shadow_trees: int | None = None,
    fprs: Sequence[float] | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: int = 0,
) -> MembershipResult:
    """Measure how well a model's training rows can be told from others by its answers.

    That a person's row was used can itself be a secret, as with a study of one disease. The
    training rows are called members.

    Clones of the model, the shadows, are fitted to random parts of both groups. A row's score says
    whether the model treats it as the shadows that saw it do, or as the rest do. Of three such
    scores (LiRA, RMIA and a learned one), that which works best on the shadows is taken.

    Parameters
    ----------
    model : classifier, regressor or pipeline
        Fitted, and able to be cloned. It is not changed.
    X_members, y_members : array-like, frame or sparse matrix, and targets
        The rows that the model was trained on. The attack is strongest with all of them.
    X_others, y_others : likewise
        Rows from the same source that the model did not see.
    sample_weight : array-like of shape (n_members,), optional
        The weights that the model was fitted with. In a shadow, each of the other rows gets the
        mean weight of its class.
    threat : ThreatModel, optional
        It is checked against the columns, but limits nothing: this attacker changes no row.
    n_shadows : int, default=32
        The number of refits, at least 4. On a forest, four find most of what more would.
    shadow_trees : int, optional
        The most trees in each shadow of one of fastml's forests. A quarter of the model's finds
        nearly as much in far less time. Other learners ignore it.
    fprs : sequence of float, optional
        The false-positive rates to report. By default 0.1% and 1%; of these, one that there are
        too few other rows to measure is left out with a warning.
    n_jobs : int, optional
        Refits that run side by side. By default small forests do, and others take turns.
    random_state : int, RandomState or Generator, optional
        Seeds the shadows and the choice of their rows.
    verbose : int, default=0
        Whether to show progress.

    Returns
    -------
    MembershipResult
        ``scores`` has the members first, and higher means member.

    See Also
    --------
    attribute_inference : Measures whether a secret column can be recovered.
    PrivateBoostingClassifier, PrivateLogisticRegression : Models that limit what any attack finds.

    References
    ----------
    Carlini et al. (2022). "Membership inference attacks from first principles".

    Zarifzadeh, Liu and Shokri (2024). "Low-cost high-power membership inference attacks".

    Examples
    --------
    A fully grown tree remembers its rows. The attack finds all of them, while wrongly accusing at
    most 1% of the others.

    >>> import numpy as np
    >>> from fastml.privacy import membership_inference
    >>> from fastml.tree import DecisionTreeRegressor
    >>> X, y = np.split(np.random.default_rng(0).normal(size=(400, 4)), [3], axis=1)
    >>> rows = X[:200], y[:200, 0], X[200:], y[200:, 0]
    >>> model = DecisionTreeRegressor().fit(*rows[:2])
    >>> result = membership_inference(model, *rows, n_shadows=4, fprs=[0.01], random_state=0)
    >>> result.at(0.01).tpr
    1.0
    """
    check_arguments(
        "membership_inference",
        threat=(threat, THREAT),
        n_shadows=(n_shadows, integer(4)),
        shadow_trees=(shadow_trees, integer(1) | NONE),
        n_jobs=(n_jobs, N_JOBS),
        random_state=(random_state, RANDOM_STATE),
        verbose=(verbose, VERBOSE),
    )
    n_members, n_others = count_rows(X_members), count_rows(X_others)
    if min(n_members, n_others) < 2:
        raise ValueError(
            f"Too few rows: X_members has {n_members} and X_others has {n_others}, and each needs "
            "at least 2."
        )
    if threat is not None:
        resolve(threat, read_table(threat, X_members), may_lie_outside=True)
    targets = check_targets(model, y_members, n_members), check_targets(model, y_others, n_others)
    fprs = _measurable_rates(fprs, n_others)
    X, y = pool_rows(X_members, X_others), np.concatenate(targets)
    model = leaving_rows_alone(model)
    view, target = ModelView(model), observe_uncalibrated(model, X, y)
    recipe = (view.with_fewer_trees(shadow_trees) if shadow_trees else None) or view.recipe()
    in_both = occurs_in_both(X, y, n_members)
    _warn_of_shared_rows(in_both, n_members)

    random = make_generator(random_state)
    has_classes = is_classifier(model) and y.ndim == 1
    strata = encode_labels(y, min_classes=1)[1] if has_classes else np.zeros(len(y), np.intp)
    trains_on, period = plan_shadows(strata, n_members / len(y), n_shadows, random)
    if (weights := check_sample_weight(sample_weight, n_members)) is not None:
        weights = np.concatenate([weights, usual_weights(model, *targets, weights)])
    with warnings.catch_warnings():
        # The user's own fit has given these once already.
        warnings.simplefilter("ignore", UserWarning)
        fits = map_refits(
            shadow_evidence,
            [(recipe, X, y, weights, rows, random.integers(2**32)) for rows in trains_on],
            n_jobs=n_jobs,
            are_small=recipe.is_small(X),
            description="Shadow models",
            verbose=verbose,
        )
    shadows, is_mended = zip(*fits, strict=True)
    notes = (_MENDED.format(sum(is_mended), n_shadows),) if any(is_mended) else ()
    for note in notes:
        warnings.warn(note, stacklevel=2)
    scores, best = membership_scores(target, shadows, trains_on, period, strata)
    is_member = np.arange(len(y)) < n_members
    attacks = {name: Detection(**measure(each, is_member, fprs)) for name, each in scores.items()}
    result = MembershipResult(
        **vars(attacks[best]),
        baseline=Detection(**measure(target.fit_quality(), is_member, fprs)),
        most_exposed=np.argsort(-scores[best][:n_members], kind="stable"),
        in_both=in_both,
        attack=best,
        attacks=attacks,
        labels=y if has_classes else None,
        notes=notes,
    )
    return replace(result, rates=tuple(map(result.at, fprs)))


def _measurable_rates(fprs: Sequence[float] | None, n_others: int) -> list[float]:
    measurable = []
    for fpr in _DEFAULT_RATES if fprs is None else np.ravel(fprs).tolist():
        RATE.check("fprs", fpr, "membership_inference")
        if (complaint := too_few_rows(fpr, n_others)) is None:
            measurable.append(fpr)
        elif fprs is None:
            warnings.warn(f"{complaint} That rate is left out.", stacklevel=3)
        else:
            raise ValueError(f"{complaint} Give more rows, or higher fprs.")
    return measurable


def _warn_of_shared_rows(in_both: BoolArray, n_members: int) -> None:
    if n_shared := int(in_both[n_members:].sum()):
        warnings.warn(
            f"Rows occur in both groups: {n_shared} of X_others, equal to "
            f"{in_both[:n_members].sum()} of X_members. No attack can tell those apart, so the "
            "rates understate the leak. They keep their place in scores, and in_both marks them.",
            stacklevel=3,
        )
