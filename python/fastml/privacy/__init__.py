"""What a model leaks about its training rows, and training that bounds it."""

from fastml.privacy._attribute import AttributeResult, attribute_inference
from fastml.privacy._bayes import PrivateGaussianNB
from fastml.privacy._boosting import PrivateBoostingClassifier, PrivateBoostingRegressor
from fastml.privacy._evidence import check_targets as check_targets
from fastml.privacy._inversion import model_inversion
from fastml.privacy._logistic import PrivateLogisticRegression
from fastml.privacy._mechanism import PrivateEstimator as PrivateEstimator
from fastml.privacy._membership import MembershipResult, membership_inference
from fastml.privacy._rates import Detection, DetectionRate
from fastml.privacy._ridge import PrivateRidge
from fastml.privacy._training import PrivateTraining

__all__ = [
    "AttributeResult",
    "Detection",
    "DetectionRate",
    "MembershipResult",
    "PrivateBoostingClassifier",
    "PrivateBoostingRegressor",
    "PrivateGaussianNB",
    "PrivateLogisticRegression",
    "PrivateRidge",
    "PrivateTraining",
    "attribute_inference",
    "membership_inference",
    "model_inversion",
]
