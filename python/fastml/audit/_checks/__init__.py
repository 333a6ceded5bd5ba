"""The checks of an audit. Each is one file, with its defences, and one entry in ``CHECKS``."""

from fastml.audit._checks import (
    attributes,
    backdoor,
    evasion,
    membership,
    poisoning,
    stored_rows,
    suspect_rows,
)
from fastml.audit._checks.check import Check as Check

CHECKS: list[Check] = [
    evasion.CHECK,
    poisoning.CHECK,
    backdoor.CHECK,
    suspect_rows.CHECK,
    membership.CHECK,
    stored_rows.CHECK,
    attributes.CHECK,
]
