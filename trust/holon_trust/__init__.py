"""Reputation as a pure library, with no I/O, clock or random source. The names here are its public API.

Give `Evidence` the opinions that you know of, and ask it to `assess` a subject from one viewer's standpoint.
There is no global score, because that would need somebody whom all trust. The viewer's own verdicts count
first. Hearsay fills what is left, weighted by each witness's *credibility*: the share of the viewer's trust
that reaches it along chains of good opinions. Fake identities can only divide what honest ones gave them.

Read `evidence.py` first. `testimony.py` merges one witness's opinions, `credibility.py` spreads the trust,
`hearsay.py` weighs the witnesses, and `assessment.py` blends the score. `policy.py` and `credit.py` turn a
score into limits, `decision.py` adds the retrial and the reasons, and `receipts.py` verifies the signed
verdicts that opinions come from.
"""

from holon_trust.assessment import Assessment, Experience, Hearsay, Witness
from holon_trust.decision import Decision, decide
from holon_trust.evidence import Evidence
from holon_trust.opinions import Opinion
from holon_trust.policy import DEFAULT_THRESHOLD, open_task_limit, passes, rank

__all__ = [
    "DEFAULT_THRESHOLD",
    "Assessment",
    "Decision",
    "Evidence",
    "Experience",
    "Hearsay",
    "Opinion",
    "Witness",
    "decide",
    "open_task_limit",
    "passes",
    "rank",
]
