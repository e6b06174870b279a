"""Cues: where the target must act first, the tester tells its owner what to do, and watches the wire."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import trio

from holon_node.conformance.frame_monitor import Heard
from holon_node.conformance.links import Link, Links
from holon_node.conformance.personas import Map
from holon_node.conformance.results import HungUp, Silence, Untested

CUE_S = 120.0

_PING_S = 10.0
_WORDS = {
    "send": "Send {peer} a message that expires after {lifetime_ms} ms.",
    "offer": "Offer {peer} a task.",
    "accept": "Accept the task {task}.",
    "counter": "Counter the task {task}, with any terms.",
    "complete": "Complete the task {task}.",
    "cancel": "Cancel the task {task}.",
    "rate": "Rate the task {task} as good.",
    "allow": "Allow {peer} exactly this: {allow}.",
    "connect": "Ask {peer} to connect, over the link that is up to its node {node}.",
    "decline": "Decline the request of {peer}.",
    "disconnect": "Disconnect {peer}.",
}
_TERMS = {"deadline_ms": " Set its deadline {} ms ahead.", "result_schema": " Give it the result schema {}."}


@dataclass
class Cues:
    tell: Callable[[dict[str, Any]], None] | None
    missed: bool = False

    def need(self) -> None:
        if self.tell is None:
            raise Untested("The target must act, which needs --cues.")
        if self.missed:
            raise Untested("The target must act, and an earlier cue was not followed.")

    async def give(
        self, links: Links, link: Link, found: Callable[[], Heard | None], do: str, details: Map
    ) -> Heard:
        if (unprompted := found()) is not None:
            return unprompted
        self.need()
        assert self.tell is not None
        text = _WORDS[do].format_map({key: _in_words(value) for key, value in details.items()})
        text += "".join(
            words.format(json.dumps(details[key])) for key, words in _TERMS.items() if key in details
        )
        self.tell({"cue": do, **details, "text": text})
        deadline = trio.current_time() + CUE_S
        while trio.current_time() < deadline and not link.closed:
            with suppress(Silence, HungUp):
                return await links.until(found, do, link, _PING_S)
            await links.say(link, {"t": "ping", "clock": link.clock_ms})
        if link.closed:
            raise Untested(f"The link ended while the cue `{do}` waited.")
        self.missed = True
        raise Untested(f"The cue `{do}` was not followed in {CUE_S:g} s.")


def _in_words(value: object) -> object:
    return ", ".join(value) if isinstance(value, list) else value
