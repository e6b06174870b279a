"""Decides what a link writes next, so that an urgent frame never waits long, however slow the path is.

What has been written can no longer be overtaken, and a modem, a relay or the kernel may buffer minutes of
it. So only about as much is under way as the peer has lately read in a round trip, and the rest waits here.
The peer answers each ping when it reads it, so a ping between the frames measures its progress. That needs
nothing new of the peer. One that also takes fragments gets a large frame in parts, with room between them.
"""

from collections import deque

from holon_protocol import frames, limits

# This much may always be under way. It is a second at 32 kbit/s.
LEAST_BYTES = 4096
# Besides that, what the peer reads in a round trip and this long. It lets a fast link reach its full speed.
_SPARE_MS = 500
_LEAST_FRAGMENT_BYTES = 1024


class SendQueue:
    def __init__(self, *, is_paced: bool) -> None:
        self.is_paced = is_paced
        self.cuts_frames = False
        self.queued_bytes = 0
        self.posted_bytes = 0  # of ordinary frames, ever
        self._urgent: list[bytes] = []
        self._ordinary: deque[bytes] = deque()
        self._cut_bytes = 0  # how much of the first ordinary frame has gone
        self._taken_bytes = 0  # of `posted_bytes`
        self._written_bytes = 0
        self._pinged_bytes = 0
        self._read_bytes = 0  # of `_written_bytes`, as far as the peer's pongs show
        self._delivered_bytes = 0  # the same, of `posted_bytes`
        self._pings: deque[tuple[int, int, int]] = deque()  # each one's clock, and the two counts before it
        self._reads: deque[tuple[int, int]] = deque()  # when a pong came, and what it adds to the window
        self._credit_bytes = 0  # their sum
        self._answered_ms = 0
        self._horizon_ms = _SPARE_MS
        self._is_ping_due = False

    def __bool__(self) -> bool:
        return self.queued_bytes > 0

    def add(self, packed: bytes, *, urgent: bool) -> None:
        self.queued_bytes += len(packed)
        if urgent:
            self._urgent.append(packed)
        else:
            self._ordinary.append(packed)
            self.posted_bytes += len(packed)

    def ping(self) -> None:
        self._is_ping_due = True

    def is_behind(self, posted_bytes: int) -> bool:
        """Whether the peer has yet to read much of what had been posted when the count stood there."""
        return self.is_paced and posted_bytes - self._delivered_bytes > LEAST_BYTES

    def whole_frame_bytes(self, clock_ms: int) -> int:
        """What the peer reads in about a round trip, and a quarter of what a new frame waits for anyway."""
        return self._window_bytes(clock_ms) + self.queued_bytes // 4 if self.is_paced else limits.FRAME_BYTES

    def take(self, clock_ms: int) -> bytes:
        """The next write. Empty if there is nothing, or the peer must read more first."""
        parts, self._urgent = self._urgent, []
        self.queued_bytes -= (size := sum(map(len, parts)))
        window_bytes = self._window_bytes(clock_ms)
        room_bytes = window_bytes - (self._written_bytes - self._read_bytes)
        while self._ordinary and (size < room_bytes or not self.is_paced):
            parts.append(part := self._next(room_bytes - size))
            size += len(part)
        self._written_bytes += size
        unpinged_bytes = self._written_bytes - self._pinged_bytes
        # While frames wait for room, a pong must be on its way, or nothing would make any.
        is_stuck = bool(self._ordinary) and not self._pings
        if self._is_ping_due or is_stuck or (self.is_paced and unpinged_bytes >= window_bytes // 2):
            parts.append(frames.pack(frames.Ping(clock=clock_ms)))
            self._pings.append((clock_ms, self._written_bytes, self._taken_bytes))
            self._pinged_bytes, self._is_ping_due = self._written_bytes, False
        return b"".join(parts)

    def _window_bytes(self, clock_ms: int) -> int:
        while self._reads and self._reads[0][0] < clock_ms - self._horizon_ms:
            self._credit_bytes -= self._reads.popleft()[1]
        return LEAST_BYTES + self._credit_bytes

    def _next(self, room_bytes: int) -> bytes:
        packed, start = self._ordinary[0], self._cut_bytes
        end = start + max(room_bytes, _LEAST_FRAGMENT_BYTES)
        if not (self.is_paced and self.cuts_frames) or len(packed) < end + _LEAST_FRAGMENT_BYTES:
            end = len(packed)
        self.queued_bytes -= end - start
        self._taken_bytes += end - start
        self._cut_bytes = end % len(packed)
        if not self._cut_bytes:
            self._ordinary.popleft()
        return packed if end - start == len(packed) else frames.pack_fragment(packed, start, end)

    def answered(self, echo_ms: int, clock_ms: int, waited_ms: int) -> None:
        """Takes a pong. Its ping had waited that long behind what was written before it."""
        before = self._read_bytes
        while self._pings and self._pings[0][0] <= echo_ms:
            sent_ms, self._read_bytes, self._delivered_bytes = self._pings.popleft()
            if sent_ms == echo_ms:  # the next may have the same clock, and gets a pong of its own
                break
        self._horizon_ms = max(0, clock_ms - echo_ms - waited_ms) + _SPARE_MS
        # Bytes that took longer than the horizon count only for their share of it.
        took_ms, self._answered_ms = clock_ms - max(echo_ms, self._answered_ms), clock_ms
        if credit := (self._read_bytes - before) * self._horizon_ms // max(took_ms, self._horizon_ms):
            self._reads.append((clock_ms, credit))
            self._credit_bytes += credit
