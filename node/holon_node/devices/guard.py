"""One output's guard: its lease, its way back to the safe state, and the account of both.

Nothing here waits, least of all for the disk. A lease reaches `begin` only once it has been committed,
and everything that makes the output safe acts first and is recorded afterwards.
"""

import math
from dataclasses import dataclass

from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, OWNER, Cause
from holon_node.devices.drives import Drive, agree
from holon_node.devices.journal import Journal
from holon_node.devices.output_settings import OutputSettings
from holon_node.devices.telling import Teller
from holon_node.devices.usage import LEDGERS, Ledger, Span, Usage
from holon_node.devices.wording import length, state_in_words
from holon_protocol.devices import State
from holon_protocol.expiry import Stamp

STREAM = "outputs"

_PROMPT_MS = 1000  # a device is as slow to start as to stop, so an answer this quick costs nothing
_EARLY_MS = 2000  # a device's timer that fires this near the end has ended the lease on time
_WATCHFUL_MS = 60_000  # after a run, even if disarmed: a late "on" may still be on its way
_RESTAMP_MS = 3_600_000  # with no trusted clock, a reboot forgets the time since the last stamp


@dataclass(frozen=True)
class Lease:
    state: State
    started_ms: int
    until_ms: int
    by: str
    event: int = 0


@dataclass
class Return:
    """The safe state has been commanded, and is not yet confirmed."""

    since_ms: int
    after_run: bool = False  # then it is owed, through any restart, and the time until then may be charged
    timer_until_ms: int | None = None
    event: int | None = None
    is_overdue: bool = False


class Guard:
    def __init__(
        self,
        runtime: Runtime,
        holon: str,
        name: str,
        settings: OutputSettings,
        drive: Drive,
        kept: Ledger | None,
    ) -> None:
        self._runtime = runtime
        self._holon = holon
        self.name = name
        self.settings = settings
        self.drive = drive
        self.teller = Teller(runtime, holon, STREAM, {"output": name})
        now = runtime.clock.stamp()
        self.usage = Usage(now, kept)
        self._kept = kept = kept or Ledger(stamp=tuple(now))
        self.is_armed = kept.armed_at == runtime.node
        self.usage_is_unknown = kept.usage_is_unknown
        self.rest_from_ms = self._ours(kept.rest_from_ms)
        self.manual_until_ms = self._ours(kept.manual_until_ms)
        self.lease: Lease | None = None
        self.returning: Return | None = None
        self.endings = 0  # a lease that was decided before the latest of these must not begin
        self.last_ending = ""
        self.was_confirmed = False  # the lease that ended last
        self._watchful_until_ms = -math.inf
        self._stamped_ms = now.steady_ms
        drive.address, drive.confirms_timer = kept.address, kept.confirms_timer

    def _ours(self, ledger_ms: int | None) -> int | None:
        return None if ledger_ms is None else ledger_ms + self.usage.shift_ms

    @property
    def now_ms(self) -> int:
        return self._runtime.clock.steady_ms()

    @property
    def is_owed(self) -> bool:
        return self.returning is not None and self.returning.after_run

    @property
    def is_astray(self) -> bool:
        """It has no lease, and there is reason to think that it is not safe."""
        state = self.drive.state
        return self.is_owed or not (self.lease or state is None or agree(state, self.settings.safe_state))

    @property
    def is_confirmed_safe(self) -> bool:
        return self.lease is None and self.drive.reached and self.drive.goal == self.settings.safe_state

    @property
    def manual_ms(self) -> int:
        return 0 if self.manual_until_ms is None else max(0, self.manual_until_ms - self.now_ms)

    def start(self) -> None:
        """Makes safe whatever the last process may have left on."""
        kept = self._kept
        if kept.is_running or kept.is_owed:
            timer_until_ms = self._ours(kept.timer_until_ms)
            if timer_until_ms is None and Stamp(*kept.stamp).boot != self._runtime.clock.stamp().boot:
                # The machine was off, for a time that says nothing of how long the device stayed on.
                timer_until_ms = self.usage.spans[-1].end_ms
            self._return(Return(self.now_ms, True, timer_until_ms, kept.run_event))
        elif self.is_armed:
            self._return(Return(self.now_ms))
        elif kept.was_armed_at == self._runtime.node and self.settings.gpio is not None:
            # A restore may have forgotten a run, and no other copy can be in charge of this machine's line.
            self._return(Return(self.now_ms))
            self.save(at_once=False)
        if kept.is_running:
            text = f"The node stopped in the middle of a run of {self.name}, which is now being made safe."
            entry = self.teller.entry("output.interrupted", alert=True, text=text)
            self.teller.tell(entry, cause=Cause(event=kept.run_event))
            self.manual_until_ms = None
            self.save()

    def ledger(self, lease: Lease | None = None, spans: list[Span] | None = None) -> Ledger:
        """As things stand, or as they will with that lease."""
        lease, owed = lease or self.lease, self.returning if self.is_owed else None
        timer_until_ms = lease.until_ms if lease and self.drive.stops_itself else None
        return Ledger(
            stamp=tuple(self._runtime.clock.stamp()),
            armed_at=self._runtime.node if self.is_armed else None,
            spans=tuple(tuple(span) for span in spans or self.usage.spans),
            rest_from_ms=self.rest_from_ms,
            manual_until_ms=self.manual_until_ms,
            is_running=lease is not None,
            is_owed=owed is not None,
            timer_until_ms=owed.timer_until_ms if owed else timer_until_ms,
            run_event=lease.event if lease else owed.event if owed else None,
            usage_is_unknown=self.usage_is_unknown,
            confirms_timer=self.drive.confirms_timer,
            address=self.drive.address,
        )

    def save(self, *, at_once: bool = True) -> None:
        self._stamped_ms = self.now_ms
        self._runtime.part(Journal).keep(
            self._holon, LEDGERS, self.name.encode(), self.ledger, at_once=at_once
        )

    def begin(self, lease: Lease, spans: list[Span], endings: int) -> bool:
        """Takes up a lease that is now on disk, unless the output was made safe while it got there."""
        if endings != self.endings or self.now_ms >= lease.until_ms:
            if self.lease is None:
                entry = self.teller.entry("output.off", reason="overtaken", seconds=0)
                self.teller.tell(entry, cause=Cause(event=lease.event))
            self.save()
            return False
        self.lease, self.usage.spans, self.returning = lease, spans, None
        if lease.by == OWNER:
            self.manual_until_ms = lease.until_ms
        self.drive.aim(lease.state, lease.until_ms)
        return True

    def end(self, reason: str, *, source: str = NODE, cause: Cause | None = None) -> None:
        """Ends the lease, if there is one."""
        self.endings += 1
        self.last_ending = reason
        if (lease := self.lease) is None:
            return
        now_ms, self.lease, self.was_confirmed = self.now_ms, None, self.drive.reached
        is_timed = self.drive.stops_itself and (self.drive.timer_is_set or not self.drive.reached)
        timer_until_ms = self.usage.spans[-1].end_ms if is_timed else None
        # Waking late for the end is no more charged than the device's answer is.
        ended_ms = lease.until_ms if 0 <= now_ms - lease.until_ms <= _PROMPT_MS else now_ms
        self.usage.end_at(ended_ms)
        self._return(Return(now_ms, True, timer_until_ms, lease.event))
        if lease.by == OWNER:
            self.manual_until_ms = None
        entry = self.teller.entry("output.off", reason=reason, seconds=(ended_ms - lease.started_ms) / 1000)
        self.teller.tell(entry, source=source, cause=cause or Cause(event=lease.event))
        self.save()

    def make_safe(self, reason: str, *, source: str = NODE, cause: Cause | None = None) -> None:
        """Commands the safe state, whoever switched the device on."""
        is_running = self.lease is not None
        self.end(reason, source=source, cause=cause)
        if not is_running:
            self._return(self.returning or Return(self.now_ms))

    def _return(self, returning: Return) -> None:
        self.returning = returning
        self.drive.aim(self.settings.safe_state)

    def arm(self) -> None:
        self.is_armed, self.usage_is_unknown = True, False
        if self.lease is None:
            self.make_safe("armed")

    def disarm(self, reason: str, *, source: str = NODE) -> None:
        """What it switched on is made safe. It then only watches."""
        self.end(reason, source=source)
        self.manual_until_ms = None
        if self.is_armed:
            self.is_armed = False
            self.teller.tell(self.teller.entry("output.disarmed", reason=reason), source=source)
            self.save()

    def let_go(self) -> None:
        """Another copy of this holon may be in charge, so only what this one switched on is its business."""
        self.disarm("held")
        self.usage_is_unknown, self._watchful_until_ms = True, -math.inf
        self.stand_back()
        self.save()

    def stand_back(self) -> None:
        """It sends nothing more, unless a run of its own has yet to be confirmed over."""
        if not self.is_owed:
            self.returning = None
            self.drive.aim(None)

    def dismiss(self) -> None:
        """Its table is gone or names another device, and its ledger has been dealt with."""
        self.endings += 1
        self.is_armed = False
        self._runtime.part(Journal).drop(self._holon, LEDGERS, self.name.encode())

    def tick(self) -> float:
        """Returns when it next needs calling."""
        if self.lease is not None and self.now_ms >= self.lease.until_ms:
            self.end("time")
        due_ms = self.drive.pursue()
        if self.lease is not None:
            due_ms = min(due_ms, self._watch_lease(self.lease))
        if self.lease is None:
            self._notice_strays()
            due_ms = min(self._watch_return(), self.drive.pursue())
            if self.is_armed:
                due_ms = min(due_ms, self.drive.insist())
        return min(due_ms, self._keep_time())

    def _watch_lease(self, lease: Lease) -> float:
        drive, now_ms = self.drive, self.now_ms
        if drive.reached:
            # A vent passes through many positions. A relay that is off again has had its own reasons.
            if not self.settings.position and drive.state == self.settings.safe_state:
                self.end("time" if lease.until_ms - now_ms <= _EARLY_MS else "device")
            return lease.until_ms
        if now_ms < (due_ms := drive.aimed_ms + self.settings.patience_ms):
            return min(due_ms, lease.until_ms)
        text = (
            f"{self.name} did not confirm that it is {state_in_words(lease.state)}, so it is being made safe."
        )
        self.teller.warn("output.unconfirmed", text, state=lease.state, reason="lease")
        self.end("unconfirmed")
        return now_ms

    def _notice_strays(self) -> None:
        """Somebody pressed its button, or it came back from a power cut switched on."""
        state, safe, now_ms = self.drive.state, self.settings.safe_state, self.now_ms
        is_ours = self.is_armed or now_ms < self._watchful_until_ms
        if not is_ours or self.returning is not None or state is None or agree(state, safe):
            return
        self.usage.spans = self.usage.with_lease(now_ms, now_ms, renews=False)
        self._return(Return(now_ms, after_run=True, timer_until_ms=now_ms))
        text = f"{self.name} was {state_in_words(state)} with no lease, so it is being made safe."
        self.teller.warn("output.unexpected", text, state=state)
        self.save(at_once=False)

    def _watch_return(self) -> float:
        if (returning := self.returning) is None:
            return math.inf
        drive, now_ms, safe = self.drive, self.now_ms, self.settings.safe_state
        is_late = now_ms - returning.since_ms > _PROMPT_MS and not self.settings.position
        if returning.after_run and is_late and drive.state is not None and not agree(drive.state, safe):
            self.usage.end_at(max(self.usage.spans[-1].end_ms, drive.reported_ms or 0))
            if returning.timer_until_ms is not None and (drive.reported_ms or 0) > returning.timer_until_ms:
                returning.timer_until_ms = None  # so much for its timer
        if drive.reached:
            self._arrive(returning)
        elif not returning.is_overdue:
            if now_ms < (due_ms := returning.since_ms + self.settings.patience_ms):
                return due_ms
            self._raise_alarm(returning)
        return math.inf

    def _arrive(self, returning: Return) -> None:
        now_ms, self.returning = self.now_ms, None
        if returning.is_overdue:
            text = f"{self.name} has now confirmed that it is {state_in_words(self.settings.safe_state)}."
            self.teller.tell(self.teller.entry("output.confirmed", alert=True, text=text))
        if not returning.after_run:
            return
        end_ms = self.usage.spans[-1].end_ms
        grace_ms = self.settings.patience_ms if self.settings.position else _PROMPT_MS
        if end_ms > now_ms or now_ms - end_ms > grace_ms:
            ran_until_ms = (
                now_ms if returning.timer_until_ms is None else max(returning.timer_until_ms, end_ms)
            )
            self.usage.end_at(min(now_ms, ran_until_ms))
        self.rest_from_ms, self._watchful_until_ms = now_ms, now_ms + _WATCHFUL_MS
        # At once, or a crash would charge all the time until the restart.
        self.save(at_once=returning.event is not None)

    def _raise_alarm(self, returning: Return) -> None:
        safe, waited = state_in_words(self.settings.safe_state), length(self.now_ms - returning.since_ms)
        why = self.drive.obstacle or "its device does not answer"
        text = f"{self.name} has not confirmed for {waited} that it is {safe}: {why}. Go and look."
        entry = self.teller.entry("output.unconfirmed", alert=True, text=text, state=self.settings.safe_state)
        self.teller.tell(entry, cause=Cause(event=returning.event) if returning.event else None)
        returning.is_overdue = True

    def _keep_time(self) -> float:
        if not self.is_owed and (off_ms := self.usage.credit(self._runtime.clock.stamp())):
            if self.rest_from_ms is not None and self.rest_from_ms == self._ours(self._kept.rest_from_ms):
                self.rest_from_ms -= off_ms
            self.save(at_once=False)
        if self.now_ms - self._stamped_ms >= _RESTAMP_MS:
            self._stamped_ms = self.now_ms
            if self.usage.used_ms(self.now_ms - _RESTAMP_MS) or self.usage.used_ms(self.now_ms):
                self.save(at_once=False)
        return self._stamped_ms + _RESTAMP_MS
