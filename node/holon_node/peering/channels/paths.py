"""What the gate and the inbox need to know of the way that envelopes came: a link, or a mailbox."""

from collections.abc import Callable, Hashable
from typing import Protocol

from holon_protocol.envelopes import Envelope
from holon_protocol.errors import Invalid
from holon_protocol.expiry import Sighting


class Path(Hashable, Protocol):
    node: str
    ip: str
    sighting: Sighting | None

    @property
    def addresses(self) -> tuple[str, ...]: ...

    @property
    def clock_ms(self) -> int: ...

    def refuse(self, error: Invalid) -> None: ...

    def post_unnumbered(self, envelope: Envelope, *, with_seat: bool = True) -> None: ...

    def post_soon(self, name: Hashable, post: Callable[[], None]) -> None: ...
