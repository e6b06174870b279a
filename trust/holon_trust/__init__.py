"""Judgement: evidence, reputation and policy. Pure: no I/O, clock or random source.

The names here are the whole public API. Every submodule is private.
"""

from holon_trust.assessment import Assessment, Experience, Hearsay, Witness
from holon_trust.evidence import Evidence
from holon_trust.opinions import Opinion
from holon_trust.policy import DEFAULT_THRESHOLD, open_task_limit, passes, rank

__all__ = [
    "DEFAULT_THRESHOLD",
    "Assessment",
    "Evidence",
    "Experience",
    "Hearsay",
    "Opinion",
    "Witness",
    "open_task_limit",
    "passes",
    "rank",
]
