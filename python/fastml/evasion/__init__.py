"""How small a change to a row fools a model, and training that resists it."""

from fastml.evasion._boosting import RobustBoostingClassifier
from fastml.evasion._curve import RobustnessCurve, robustness_curve
from fastml.evasion._gradient import fgsm, pgd
from fastml.evasion._minimal import minimal_perturbation
from fastml.evasion._minimal import perturbation_within as perturbation_within
from fastml.evasion._scene import Scene as Scene
from fastml.evasion._shift import ShiftResult, shift_prediction
from fastml.evasion._shift import shift_within as shift_within
from fastml.evasion._text import append_words
from fastml.evasion._torch import TorchModel
from fastml.evasion._training import AdversarialTraining
from fastml.evasion._verdict import AttackResult

__all__ = [
    "AdversarialTraining",
    "AttackResult",
    "RobustBoostingClassifier",
    "RobustnessCurve",
    "ShiftResult",
    "TorchModel",
    "append_words",
    "fgsm",
    "minimal_perturbation",
    "pgd",
    "robustness_curve",
    "shift_prediction",
]
