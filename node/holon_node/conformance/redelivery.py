"""Has the target hold an undelivered envelope, to see how it sends that again."""

from holon_node.conformance.findings import Broken, Untested
from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.visits import MARKER, POSTPONES, Visit, refusals


async def left_waiting(visit: Visit) -> Heard:
    """The refusal of a marker, which the tester postpones."""
    visit.taking = False
    start, marker = len(visit.link.heard), visit.numbered(MARKER)
    visit.trying("an envelope of an unknown kind, whose refusal was then left unacknowledged", marker)
    if not await visit.deliver(marker):
        raise Untested(POSTPONES)
    link = visit.link
    return (await visit.links.until(lambda: refusals(link.heard[start:], marker), "refusal", link))[0]


async def again(visit: Visit, waiting: Heard) -> Heard:
    """The same envelope, as it comes on a new link."""
    await visit.link.close()
    visit.taking = True
    await visit.relink()
    await visit.settle()
    for heard in visit.link.heard:
        if heard.hash == waiting.hash:
            return heard
    raise Broken(f"no envelope {waiting.n} on the new link")
