"""Links: framing, the greeting, a second link, the link clock and `find`."""

import trio

from holon_node.conformance import stranger_requests
from holon_node.conformance.personas import Map, framed
from holon_node.conformance.results import RuleBroken, require, shown
from holon_node.conformance.tester import Tester, check
from holon_protocol.cards import open_card
from holon_protocol.errors import Invalid

_OWN_FRAMES = ("hello", "ping", "pong")
_FOUND = 32


@check("LINK-STACK", "It takes a second node's TCP, Noise and Yamux, and its stream for /holon/1.0.0.")
async def takes_another_node(tester: Tester) -> None:
    tester.trying("a dial from a second node")
    await tester.links.greeted(tester.elsewhere)


@check(
    "LINK-HELLO", "It sends `hello` without waiting for the other's, with the same `instance` on each link."
)
async def speaks_first(tester: Tester) -> None:
    tester.trying("nothing, on a new link")
    link = await tester.links.dial(tester.elsewhere)
    link.ponging = False
    [hello, *_] = await tester.links.until(lambda: link.of_type("hello"), "hello", link)
    earlier = tester.link.of_type("hello")[0]["instance"]
    require(hello["instance"] == earlier, f"the instance {shown(hello['instance'])} after {shown(earlier)}")


@check("LINK-HELLO", "It answers each `ping` and `hello` with a `pong`, ahead of what later frames cause.")
async def answers_each_ping(tester: Tester) -> None:
    link, start = tester.link, len(tester.link.frames)
    tester.trying("a ping, a second hello and a resume, in one write")
    ack = await tester.resumed({"t": "ping", "clock": link.clock_ms}, link.hello())
    ahead = link.frames[start : link.frames.index(ack.frame, start)]
    pongs = sum(each["t"] == "pong" for each in ahead)
    require(pongs >= 2, f"the answer to the resume, after only {pongs} of the two pongs")


@check("LINK-FRAME", "It finds frames by their lengths, whatever the stream's writes.")
async def joins_a_split_frame(tester: Tester) -> None:
    link, start = tester.link, len(tester.link.frames)
    ping = link.pack({"t": "ping", "clock": link.clock_ms})
    tester.trying("a ping in three writes, the first of which ends inside the length", ping)
    for piece in (ping[:2], ping[2:9], ping[9:]):
        await tester.links.say(link, piece)
        await trio.sleep(0.01)  # not `pause`, whose answers would land inside the frame
    await tester.links.until(lambda: link.of_type("pong", start), "pong", link)


@check("LINK-FRAME", "It drops a malformed frame and reads on.")
async def reads_past_a_malformed_frame(tester: Tester) -> None:
    await tester.drops("a frame of no bytes", framed(b""))
    await tester.drops("a frame that is not CBOR", framed(b"\xff\xff\xff"))
    await tester.drops("a ping whose `clock` is text", {"t": "ping", "clock": "noon"})


@check("LINK-FRAME", "It closes the link on a length above its limit, without waiting for the bytes.")
async def closes_on_a_great_length(tester: Tester) -> None:
    link = await tester.links.greeted(tester.elsewhere)
    tester.trying("the length 2^32 - 1, and no more")
    await tester.links.say(link, b"\xff" * 4)
    await tester.links.until(lambda: link.closed, "end of the link", None)


@check(
    "LINK-GREET", "Until it has a `hello` and then a true `pong`, it drops all else and sends nothing else."
)
async def waits_to_be_greeted(tester: Tester) -> None:
    await tester.link.close()
    tester.link = link = await tester.links.dial(tester.here)
    link.ponging, start = False, len(tester.links.heard)
    early = tester.stranger()
    tester.trying("a pong, a hello, a pong whose `echo` is a day ahead, and a request")
    pongs = tester.links.pong(link, 0), tester.links.pong(link, 86_400_000)
    await tester.links.ping(link, pongs[0], link.hello(), pongs[1], stranger_requests.request(tester, early))
    await tester.links.pause(0.05)
    for frame in link.frames:
        require(frame["t"] in _OWN_FRAMES, f"a frame of the type {shown(frame['t'])}")
    [hello, *_] = await tester.links.until(lambda: link.of_type("hello"), "hello", link)
    link.ponging = True
    await stranger_requests.flush(tester, link, tester.links.pong(link, hello["clock"]))
    await tester.resumed()
    stranger_requests.nothing_for(tester, early, start)


@check("LINK-ONE", "Of two links whose `instance`s differ, it keeps the new one and closes the old.")
async def keeps_the_new_link(tester: Tester) -> None:
    old = await tester.links.greeted(tester.elsewhere, tester.random(8))
    await stranger_requests.flush(tester, old)
    tester.trying("a second link from one node, with another `instance`")
    new = await tester.links.greeted(tester.elsewhere, tester.random(8))
    await stranger_requests.flush(tester, new)
    await tester.links.until(lambda: old.closed, "end of the old link", new)


@check("AGE-CLOCK", "A `pong` repeats the ping's clock, and its own `clock` counts milliseconds.")
async def keeps_a_link_clock(tester: Tester) -> None:
    link = tester.link
    tester.trying("two pings, 0.1 s apart")
    begun_ms = link.clock_ms
    first = await tester.links.ping(link)
    least_ms = -link.clock_ms
    await tester.links.pause(0.1)
    least_ms += link.clock_ms
    ran_ms = (await tester.links.ping(link))["clock"] - first["clock"]
    most_ms = link.clock_ms - begun_ms
    came = f"clocks {ran_ms} ms apart, when {least_ms} to {most_ms} ms had passed"
    require(least_ms - 20 <= ran_ms <= most_ms + 20, came)  # a clock may tick as seldom as that


@check("FIND-ANSWER", "It answers `find` with its own published cards that match, and then with no card.")
async def answers_find(tester: Tester) -> None:
    for query, domain in enumerate((None, f"conform-{tester.random(6).hex()}"), start=7):
        for found in await _find(tester, {"t": "find", "query": query, "domain": domain}):
            try:
                card = open_card(found["card"])
            except Invalid as error:
                raise RuleBroken(f"an invalid card: {error}") from None
            require(card.profile.published, f"the card of {card.holon}, which is not published")
            require(card.seat.node == tester.ticket.node, f"the card of {card.holon}, on another node")
            require(domain is None, f"the card of {card.holon}, which lacks the domain")


async def _find(tester: Tester, find: Map) -> list[Map]:
    link, start = tester.link, len(tester.link.frames)
    tester.trying(f"a find for {find['domain'] or 'any domain'}", find)
    await tester.links.say(link, find)

    def is_ended() -> bool:
        return any(each.get("card") is None for each in link.of_type("found", start))

    await tester.links.until(is_ended, "`found` without a card", link)
    *found, last = link.of_type("found", start)
    require(
        last.get("card") is None and all(each.get("card") for each in found), "more after the last `found`"
    )
    require({each["query"] for each in (*found, last)} == {find["query"]}, "a `found` with another `query`")
    require(len(found) <= _FOUND, f"{len(found)} cards")
    return found
