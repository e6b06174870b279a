"""The order in which a parallel run takes the tests.

Each worker is first handed an equal run of the list, and one that has finished takes from the end of
another's. Left as they are, the tests that start processes and wait for them all come last, and cores idle.
"""

from itertools import groupby

SLOW = ("tests/browser/", "tests/end_to_end/", "tests/interop/", "tests/node/cli/", "tests/zigbee/")


def balanced(items, workers):
    """All workers but one begin with files of slow tests, and each ends with quick ones."""
    hands = [[] for _ in range(workers)]
    slow = (item for item in items if item.nodeid.startswith(SLOW))
    for number, (_, file) in enumerate(groupby(slow, lambda item: item.path)):
        hands[number % max(workers - 1, 1)] += file
    quick = [item for item in items if not item.nodeid.startswith(SLOW)]
    ordered = []
    for number, hand in enumerate(hands, start=1):
        room = max(len(items) * number // workers - len(ordered) - len(hand), 0)
        ordered += hand + quick[:room]
        quick = quick[room:]
    return ordered
