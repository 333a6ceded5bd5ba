"""What a model leaks about its training rows, and training that bounds it."""

from fastml.privacy._attribute import AttributeResult, attribute_inference
from fastml.privacy._membership import MembershipResult, membership_inference
from fastml.privacy._rates import Detection, DetectionRate

__all__ = [
    "AttributeResult",
    "Detection",
    "DetectionRate",
    "MembershipResult",
    "attribute_inference",
    "membership_inference",
]
