"""Reputation: turns signed verdicts into evidence, and answers whom to trust.

When a task is rated, its signed headers make a *receipt* that anybody can verify. A holon stores its own
receipts and those that its peers pass on. The pure library `holon_trust` computes scores from them. This
package is the storage, the gossip and the enforcement around that library.

`receipt_intake.py` stores receipts, `evidence_store.py` keeps the library's index in step, and
`evidence_exchange.py` spreads them. `references.py` and `answers.py` let a holon speak for itself.
`policy.py` and `credit_accounts.py` veto connections and tasks through the `admissions` hook, so those
features need not know of reputation. `harm.py` follows a bad outcome back to the peers whose work led to it.
"""

from holon_node.work.reputation import answers as answers
from holon_node.work.reputation import evidence_store as evidence_store
from holon_node.work.reputation import harm as harm
from holon_node.work.reputation import operations as operations
from holon_node.work.reputation import policy as policy
from holon_node.work.reputation import trust_reports as trust_reports
from holon_node.work.reputation.feature import REPUTATION as REPUTATION
from holon_node.work.reputation.receipt_files import verify_receipts as verify_receipts
