"""Reputation: turns signed verdicts into evidence, and answers whom to trust."""

from holon_node.work.reputation import assessments, evidence_store, harm, policy
from holon_node.work.reputation.feature import REPUTATION
from holon_node.work.reputation.receipt_files import verify_receipts

__all__ = ["REPUTATION", "assessments", "evidence_store", "harm", "policy", "verify_receipts"]
