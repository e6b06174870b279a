"""Puts one channel's waiting envelopes on a link: messages that wait together as bundles, the rest singly.

The outbox knows nothing of bundles. Each envelope there has its own signature, so a peer that turns out to
lack them, after a downgrade, a restore or a move, gets the very same envelopes one by one.
"""

from holon_node.core.steps import Scope
from holon_node.peering.channels.link import Link
from holon_node.peering.channels.outbox import Waiting
from holon_protocol import expiry, limits
from holon_protocol.bundles import Outgoing, bundleable_header, pack_bundle
from holon_protocol.frames import pack_envelope

LEAST_MESSAGES = 4  # a bundle takes one more signature, and two checks, so fewer are cheaper singly


class Packer:
    """Serves one turn of the courier, which ends it with `flush`. So no message waits for company."""

    def __init__(self, scope: Scope, link: Link) -> None:
        self._scope = scope
        self._link = link
        self._now, self._clock_ms = scope.runtime.clock.stamp(), link.clock_ms
        self._gathered: list[Outgoing] = []
        self._room_bytes = 0
        self.has_bundled = False

    def add(self, waiting: Waiting, *, may_bundle: bool) -> None:
        age_ms = expiry.age_ms(expiry.Stamp._make(waiting.stamp), self._now)
        body = None if expiry.has_expired(waiting.lifetime_ms, age_ms) else waiting.body
        at_ms = None if age_ms is None else self._clock_ms - age_ms
        if body is None or not may_bundle or (header := bundleable_header(waiting.signed)) is None:
            self.flush()
            self._link.post_packed(pack_envelope(waiting.signed, body, at_ms))
            return
        if len(body) > self._room_bytes or len(self._gathered) == limits.BUNDLE_MESSAGES:
            self.flush()
            self._room_bytes = min(self._link.whole_frame_bytes, limits.BUNDLE_BYTES)
        self._room_bytes -= len(body)
        self._gathered.append(Outgoing(waiting.hash, waiting.signed, body, at_ms, header))

    def flush(self) -> None:
        gathered, self._gathered, self._room_bytes = self._gathered, [], 0
        if len(gathered) >= LEAST_MESSAGES:
            self._link.post_packed(pack_bundle(self._scope.signing_key, gathered))
            self.has_bundled = True
        else:
            for each in gathered:
                self._link.post_packed(pack_envelope(each.signed, each.body, each.at_ms))
