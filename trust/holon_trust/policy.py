"""What to do about an assessment: whether to deal with a peer, how much, and whom to prefer."""

from holon_trust.assessment import NEUTRAL, Assessment

# Below a stranger's 0.5 by enough that a distant rumour shuts nobody out, while a contact's complaint does.
DEFAULT_THRESHOLD = 0.4

FIRST_CHANCE_TASKS = 1
MAX_OPEN_TASKS = 32

# More than one failure, and little enough that two still count after some weeks.
KEEPS_FAILING_WEIGHT = 1.5

# A warning leaves out the loudest voice, so passing this takes a second one that is more than a whisper.
TURN_WARNING = 0.2


def passes(assessment: Assessment, threshold: float = DEFAULT_THRESHOLD) -> bool:
    """A threshold above 0.5 turns strangers away, and 0 admits everyone."""
    return assessment.score >= threshold


def has_turned(assessment: Assessment) -> bool:
    """Whether a peer that has worked well for the viewer has lately been failing others."""
    return assessment.own.score > NEUTRAL and assessment.hearsay.warning > TURN_WARNING


def open_task_limit(assessment: Assessment) -> int:
    """How many tasks may be open with the peer at once: one for a stranger, none if it keeps failing.

    Hearsay is cheap to arrange. So it never raises the limit, and lowers it no further than a stranger's.
    """
    own = assessment.own
    if own.score < NEUTRAL and own.bad >= KEEPS_FAILING_WEIGHT:
        return 0
    if has_turned(assessment):
        return FIRST_CHANCE_TASKS
    reliability = max(0.0, 2 * own.score - 1)
    return min(MAX_OPEN_TASKS, FIRST_CHANCE_TASKS + round(own.good * reliability))


def rank(assessment: Assessment) -> tuple[float, float]:
    """A key for `sorted` or `min` that puts the best candidate first, and of equals the better known."""
    if has_turned(assessment):
        return -min(assessment.score, DEFAULT_THRESHOLD), 0.0  # the last of those that pass
    return -assessment.score, -assessment.confidence
