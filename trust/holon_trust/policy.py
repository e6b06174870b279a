"""What to do about an assessment: whether to deal with a peer, how much, and whom to prefer."""

from holon_trust.assessment import Assessment

DEFAULT_THRESHOLD = 0.4
MAX_OPEN_TASKS = 32


def passes(assessment: Assessment, threshold: float = DEFAULT_THRESHOLD) -> bool:
    """A stranger scores 0.5, so any threshold above that admits only peers with a good name."""
    return assessment.score >= threshold


def open_task_limit(assessment: Assessment) -> int:
    """How many tasks may be open with the peer at once: one for a stranger, none if it keeps failing."""
    own = assessment.own
    if own.bad > 1.5 and own.score < 0.5:
        return 0
    return min(MAX_OPEN_TASKS, 1 + max(0, round(own.good - 4 * own.bad)))


def rank(assessment: Assessment) -> tuple[float, float]:
    """A sort key that puts the best candidate first."""
    return -assessment.score, -assessment.confidence
