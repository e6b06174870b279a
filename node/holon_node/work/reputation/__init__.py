"""Reputation: turns signed verdicts into evidence, and answers whom to trust."""

from holon_node.work.reputation import (
    assessments,
    candidates,
    credit_accounts,
    evidence_store,
    harm,
    policy,
    receipt_files,
    vouches,
)
from holon_node.work.reputation.feature import REPUTATION
from holon_node.work.reputation.receipt_files import verify_receipts

__all__ = [
    "REPUTATION",
    "assessments",
    "candidates",
    "credit_accounts",
    "evidence_store",
    "harm",
    "policy",
    "receipt_files",
    "verify_receipts",
    "vouches",
]
