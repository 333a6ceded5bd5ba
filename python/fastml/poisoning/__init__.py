"""Poisoning of training data: attacks that measure its harm, and models that survive it."""

from fastml.poisoning._aimed._backdoor import Backdoor, plant_backdoor
from fastml.poisoning._aimed._backdoor import NoTriggerError as NoTriggerError
from fastml.poisoning._aimed._targeted import TargetedPoison, poison_targeted
from fastml.poisoning._attack import Poison
from fastml.poisoning._attack import fit_poisoned as fit_poisoned
from fastml.poisoning._curve import PoisoningCurve, poisoning_curve
from fastml.poisoning._partition._ensemble import PartitionEnsemble
from fastml.poisoning._poison_classifier import poison_classifier
from fastml.poisoning._poison_regression import poison_regression
from fastml.poisoning._rates import count_poison as count_poison
from fastml.poisoning._search._design import holds_documents as holds_documents
from fastml.poisoning._search._flips import label_flips as label_flips
from fastml.poisoning._suspects._find import SuspectRows, find_suspect_rows
from fastml.poisoning._suspects._patterns import Pattern
from fastml.poisoning._trim_classifier import TRIMClassifier
from fastml.poisoning._trim_regressor import TRIMRegressor
from fastml.poisoning._trimmed_product import TrimmedProductRegressor
from fastml.poisoning._victims._objective import has_gradient_attack as has_gradient_attack

__all__ = [
    "Backdoor",
    "PartitionEnsemble",
    "Pattern",
    "Poison",
    "PoisoningCurve",
    "SuspectRows",
    "TRIMClassifier",
    "TRIMRegressor",
    "TargetedPoison",
    "TrimmedProductRegressor",
    "find_suspect_rows",
    "plant_backdoor",
    "poison_classifier",
    "poison_regression",
    "poison_targeted",
    "poisoning_curve",
]
