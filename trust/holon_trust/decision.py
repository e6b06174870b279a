"""One decision about a peer, with its reasons in words, for everything that shows or applies trust.

A peer below the threshold gets no work, so it could never earn its way back. After a pause it therefore gets
a *retrial*: one task at a time, for as long as it does them well. Each failure doubles the pause, which
makes an accident cheap and keeps a cheat's retrials rare.
"""

import math
from dataclasses import dataclass
from typing import Literal

from holon_trust.assessment import NEUTRAL, Assessment, Experience, Hearsay, blend
from holon_trust.policy import DEFAULT_THRESHOLD, FIRST_CHANCE_TASKS, has_turned, open_task_limit, passes
from holon_trust.testimony import BAD_WEIGHT, DAY_SECONDS

FIRST_PAUSE_SECONDS = 2 * DAY_SECONDS
MAX_PAUSE_DOUBLINGS = 6

Status = Literal["accepted", "narrowed", "retrial", "paused", "refused"]


@dataclass(frozen=True, slots=True)
class Decision:
    """What a viewer should do about a subject. The sentences call them "this holon" and "it"."""

    status: Status
    open_tasks: int  # how many may be open at once; 0 if it is paused or refused
    wait_seconds: float | None  # until its retrial, if it is paused
    reason: str  # why the score is what it is
    remedy: str  # what would change it


def decide(assessment: Assessment, threshold: float = DEFAULT_THRESHOLD) -> Decision:
    """Applies the threshold, the limit of open tasks and the retrial."""
    grounds = f"{_own_words(assessment)}, and {_heard_words(assessment.hearsay)}"
    limit = open_task_limit(assessment)
    if passes(assessment, threshold) and limit:
        if has_turned(assessment):
            reason = f"{grounds}. The latest reports are complaints from independent witnesses."
            remedy = "It may hold one task at a time until newer praise outweighs them, or they grow old."
            return Decision("narrowed", limit, None, reason, remedy)
        remedy = "Good verdicts by this holon raise its score and its open tasks, and bad ones lower both."
        return Decision("accepted", limit, None, f"{grounds}.", remedy)
    if passes(assessment, threshold):
        reason = f"{grounds}; it keeps failing."
    else:
        reason = f"{grounds}, which leaves it below the threshold of {threshold:g}."
    # Where a stranger gets no first chance, failing must not earn one.
    if threshold > NEUTRAL:
        remedy = "It needs praise from credible witnesses, a vouch, good verdicts or a lower threshold."
        return Decision("refused", 0, None, reason, remedy)
    wait = max(_own_wait(assessment.own), _heard_wait(assessment, threshold))
    if wait > 0:
        remedy = f"It gets a retrial of one task in {_duration(wait)}, or sooner if a bad verdict is revised."
        return Decision("paused", 0, wait, reason, remedy)
    remedy = "It is on retrial, one task at a time: good verdicts restore it, and a bad one pauses it again."
    return Decision("retrial", FIRST_CHANCE_TASKS, None, reason, remedy)


def _pause(failures: int) -> float:
    return FIRST_PAUSE_SECONDS * math.exp2(min(max(0, failures - 1), MAX_PAUSE_DOUBLINGS))


def _own_wait(own: Experience) -> float:
    return _pause(own.recent_failures) - own.age_seconds if own.latest < 0 else 0.0


def _heard_wait(assessment: Assessment, threshold: float) -> float:
    """Complaints pause a peer if they alone would bar it, unless it has since worked well for the viewer."""
    own, hearsay = assessment.own, assessment.hearsay
    has_made_good = own.latest > 0 and own.age_seconds <= hearsay.complaint_age_seconds
    if has_made_good or passes(blend(Experience(), hearsay), threshold):
        return 0.0
    # By weight and not by heads, so that a crowd behind one contact counts as one complaint.
    complaints = round(hearsay.weight * (1 - hearsay.score) / BAD_WEIGHT)
    return _pause(complaints) - hearsay.complaint_age_seconds


def _own_words(assessment: Assessment) -> str:
    own = assessment.own
    if not own.count:
        return "This holon has given it no verdict"
    verdicts = "one verdict on it is" if own.count == 1 else f"{own.count} verdicts on it are"
    leaning = _leaning(own.score, "good", "bad") + (" on balance" if own.good and own.bad else "")
    return f"This holon's {verdicts} {leaning}" + (" but old" if assessment.own_share < 0.5 else "")


def _heard_words(hearsay: Hearsay) -> str:
    if not hearsay.count:
        return "no credible witness speaks of it"
    witnesses = "one witness is" if hearsay.count == 1 else f"{hearsay.count} witnesses are"
    leaning = _leaning(hearsay.score, "for it", "against it") + (
        " on balance" if 0 < hearsay.score < 1 else ""
    )
    return f"{witnesses} {leaning}" + (" with little weight" if hearsay.weight < 0.25 else "")


def _leaning(score: float, good: str, bad: str) -> str:
    return good if score > NEUTRAL else bad if score < NEUTRAL else "neutral"


def _duration(seconds: float) -> str:
    """Rounded up, so that whoever waits that long finds the pause over."""
    units = (("day", DAY_SECONDS), ("hour", 3600))
    unit, length = next((each for each in units if seconds > each[1]), ("minute", 60))
    count = math.ceil(seconds / length)
    return f"{count} {unit}{'s' if count > 1 else ''}"
