"""One output's guard: its lease, its way back to the safe state, and the account of both.

Nothing here waits, least of all for the disk. A lease reaches `begin` only once it has been committed,
and everything that makes the output safe acts first and is recorded afterwards.
"""

import math
from dataclasses import dataclass
from functools import partial

from holon_node.core.runtime import Runtime
from holon_node.core.steps import NODE, OWNER, Cause
from holon_node.devices.journal import Journal, Recorder
from holon_node.devices.outputs.drives import Drive, agree
from holon_node.devices.outputs.settings import OutputSettings
from holon_node.devices.outputs.usage import LEDGERS, Ledger, Span, Usage
from holon_node.devices.statistics import runs
from holon_node.devices.wording import length, state_in_words
from holon_protocol.devices import State
from holon_protocol.expiry import Stamp

STREAM = "outputs"
PAUSE_MS = 500  # between two interlocked outputs, so that a motor stands before it turns the other way

_HEAD_START_MS = 500  # the longest that a valve which is closed early stays open for its pump to stop
_PROMPT_MS = 1000  # a device is as slow to start as to stop, so an answer this quick costs nothing
_AT_ONCE_MS = 100  # but a command that had to wait for longer, or to be repeated, is charged for
_EARLY_MS = 2000  # a device's timer that fires this near the end has ended the lease on time
_WATCHFUL_MS = 60_000  # for so long after a run, a late "on" is switched off again, even if disarmed
_INSISTENT_MS = 600_000  # for so long after it was commanded, a presumed "off" is repeated even if disarmed
_RESTAMP_MS = 3_600_000  # with no trusted clock, a reboot forgets the time since the last stamp


@dataclass(frozen=True)
class Lease:
    state: State
    started_ms: int
    until_ms: int
    by: str
    event: int = 0
    earlier_until_ms: int = 0  # the furthest end that it had before it was renewed

    @property
    def timer_until_ms(self) -> int:
        """A renewal that shortens the run may never reach the device's timer."""
        return max(self.until_ms, self.earlier_until_ms)


@dataclass
class Return:
    """The safe state has been commanded, and is not yet confirmed."""

    since_ms: int
    after_run: bool = False  # then it is repeated even after a restart, and the delay may be charged
    timer_until_ms: int | None = None
    event: int | None = None
    is_overdue: bool = False


@dataclass(eq=False)
class Promise:
    """To keep an output safe while another holon's may be on. That holon is told once it is stored."""

    is_stored: bool = False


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
        self.recorder = Recorder(runtime, holon, STREAM, {"output": name})
        now = runtime.clock.stamp()
        self.usage = Usage(now, kept)
        self._kept = kept = kept or Ledger(stamp=tuple(now))
        self.is_armed = kept.armed_at == runtime.node
        self.usage_is_unknown = kept.usage_is_unknown
        self.rest_from_ms = self._ours(kept.rest_from_ms)
        self._run_is_confirmed = False  # under any of its leases
        self.held_until_ms = self._ours(kept.manual_until_ms)  # the end of the owner's override
        self._is_by_hand = False  # the lease is the owner's, which overrides code too
        self.lease: Lease | None = None
        self.returning: Return | None = None
        self.endings = 0  # counts the endings, so that a lease decided before the latest one never begins
        self.last_ending = ""
        self.safe_commands = 0
        self.last_shortfall: str | None = None  # why the lease that ended last may never have begun
        self._watchful_until_ms = -math.inf
        self._stamped_ms = now.steady_ms
        self._was_seen_running = False
        self._confirmed_ms = 0  # for so long of this run, the device's own word was that it is on
        self._seen_on_ms: int | None = None  # when that was last looked at, if it was so then
        self._run_is_counted = kept.run_is_counted
        self.requests = 0  # for a lease, that are under way
        self.kept_for = {(holon, output): Promise(is_stored=True) for holon, output in kept.kept_for}
        self.released_ms = -math.inf  # when the latest of those promises ended
        self.pump_runs_until_ms = -math.inf  # until then a pump is believed to rely on this valve
        self._closes_ms: int | None = None  # the end of that pump's head start
        self._stands_until_ms = 0  # the end of the latest lease that the device is known to have taken
        drive.address, drive.confirms_timer = kept.address, kept.confirms_timer
        drive.has_shown_life = kept.has_shown_life
        self._end_is_presumed = drive.in_doubt = kept.end_is_presumed

    def _ours(self, ledger_ms: int | None) -> int | None:
        return None if ledger_ms is None else ledger_ms + self.usage.shift_ms

    @property
    def now_ms(self) -> int:
        return self._runtime.clock.steady_ms()

    @property
    def is_owed(self) -> bool:
        """A run has ended, and the device has yet to confirm that it is off."""
        return self.returning is not None and self.returning.after_run

    @property
    def _has_just_run(self) -> bool:
        return self.rest_from_ms is not None and self.now_ms < self.rest_from_ms + _INSISTENT_MS

    @property
    def may_be_unsafe(self) -> bool:
        """It has no lease, and there is reason to think that it is not safe."""
        state = self.drive.state
        return self.is_owed or not (self.lease or state is None or agree(state, self.settings.safe_state))

    @property
    def is_confirmed_safe(self) -> bool:
        return self.lease is None and self.drive.is_confirmed_at(self.settings.safe_state)

    @property
    def counts_as_safe(self) -> bool:
        """For an interlock: its device says so, or cannot, and has been told so a few times."""
        drive, safe = self.drive, self.settings.safe_state
        if self.lease or self.is_owed:
            return False
        if drive.is_blind and drive.goal is None:  # it only watches, and there is nothing to see
            return True
        if drive.is_presumed and drive.state is None:
            return drive.obstacle is None
        return agree(drive.state, safe)

    @property
    def open_until_ms(self) -> int:
        """For a pump: the lease's end, if the device says it is on, or cannot and was told a few times."""
        drive, safe = self.drive, self.settings.safe_state
        is_on = not drive.can_confirm if drive.state is None else not agree(drive.state, safe)
        if self.lease is None or agree(self.lease.state, safe) or not is_on or drive.obstacle or drive.fault:
            return 0
        return min(self.lease.until_ms, self._stands_until_ms)

    @property
    def manual_ms(self) -> int:
        ends_ms = (self.held_until_ms, self.lease.until_ms if self.lease and self._is_by_hand else None)
        return max([0, *(each - self.now_ms for each in ends_ms if each is not None)])

    def hold(self, hold_ms: int, *, person: str | None = None) -> None:
        """Sets the owner's override: code may not switch the output for that long. 0 ends it at once."""
        self.held_until_ms, self._is_by_hand = self.now_ms + hold_ms if hold_ms else None, False
        entry = self.recorder.entry("output.overridden", seconds=hold_ms / 1000, person=person)
        self.recorder.note(entry, source=OWNER)
        self.save()

    def start(self) -> None:
        """Makes safe whatever the last process may have left on."""
        kept = self._kept
        if kept.is_running or kept.is_owed:
            timer_until_ms = self._ours(kept.timer_until_ms)
            if timer_until_ms is None and self.usage.spans[-1].end_ms <= (now_ms := self.now_ms):
                if Stamp(*kept.stamp).boot == self._runtime.clock.stamp().boot:
                    self.usage.end_at(now_ms)
                else:  # the time that the machine was off says nothing of how long the device stayed on
                    self._count_run(goes_on=True)
                    self.usage.spans = self.usage.with_lease(now_ms, now_ms, renews=False)
            self.drive.in_doubt = not kept.was_seen_running
            self._was_seen_running = kept.was_seen_running
            self._return(Return(self.now_ms, True, timer_until_ms, kept.run_event))
            self.save()
        elif self.is_armed or (kept.end_is_presumed and self._has_just_run):
            self._return(Return(self.now_ms))
        elif kept.was_armed_at == self._runtime.node and self.drive.connection is None:
            # A restore may have forgotten a run, and no other copy can be in charge of this machine's line.
            self._return(Return(self.now_ms))
            self.save(at_once=False)
        if kept.is_running:
            text = f"The node stopped in the middle of a run of {self.name}, which is now being made safe."
            entry = self.recorder.entry("output.interrupted", alert=True, text=text)
            self.recorder.note(entry, cause=Cause(event=kept.run_event))
            if kept.manual_until_ms == kept.spans[-1][1]:
                self.held_until_ms = None  # older stores have a run by hand as a hold

    def ledger(self, lease: Lease | None = None, spans: list[Span] | None = None) -> Ledger:
        """The row to store: for the present state, or for the state once `lease` has begun."""
        was_seen_running = self._was_seen_running and lease is None
        lease, owed = lease or self.lease, self.returning if self.is_owed else None
        timer_until_ms = lease.timer_until_ms if lease and self.drive.stops_itself else None
        return Ledger(
            stamp=tuple(self._runtime.clock.stamp()),
            armed_at=self._runtime.node if self.is_armed else None,
            spans=tuple(tuple(span) for span in spans or self.usage.spans),
            rest_from_ms=self.rest_from_ms,
            manual_until_ms=self.held_until_ms,
            is_running=lease is not None,
            is_owed=owed is not None,
            timer_until_ms=owed.timer_until_ms if owed else timer_until_ms,
            run_event=lease.event if lease else owed.event if owed else None,
            usage_is_unknown=self.usage_is_unknown,
            confirms_timer=self.drive.confirms_timer,
            has_shown_life=self.drive.has_shown_life,
            was_seen_running=was_seen_running,
            run_is_counted=self._run_is_counted,
            address=self.drive.address,
            end_is_presumed=self._end_is_presumed,
            kept_for=tuple(self.kept_for),
        )

    def save(self, *, at_once: bool = True) -> None:
        self._stamped_ms = self.now_ms
        self._runtime.part(Journal).keep(
            self._holon, LEDGERS, self.name.encode(), self.ledger, at_once=at_once
        )

    def begin(self, lease: Lease, spans: list[Span], endings: int) -> bool:
        """Starts a lease that has been committed, unless the output was made safe during the commit."""
        if endings != self.endings or self.now_ms >= lease.until_ms:
            if self.lease is None:
                entry = self.recorder.entry("output.off", reason="overtaken", seconds=0)
                self.recorder.note(entry, cause=Cause(event=lease.event))
            self.save()
            return False
        self.lease, self.usage.spans, self.returning = lease, spans, None
        self._is_by_hand, self._was_seen_running = lease.by == OWNER, False
        self.drive.aim(lease.state, lease.until_ms)
        return True

    def end(
        self, reason: str, *, source: str = NODE, cause: Cause | None = None, person: str | None = None
    ) -> None:
        """Ends the lease, if there is one."""
        self.endings += 1
        self.last_ending = reason
        if (lease := self.lease) is None:
            return
        self._weigh_evidence(lease)
        if self.now_ms < min(self.open_until_ms, self.pump_runs_until_ms):
            self._closes_ms = self.now_ms + _HEAD_START_MS
        now_ms, self.lease, self._seen_on_ms, self._stands_until_ms = self.now_ms, None, None, 0
        drive, self._run_is_confirmed = self.drive, False
        self.last_shortfall = None if drive.is_done else drive.shortfall
        is_timed = drive.timer_is_set or not (drive.is_done or drive.was_sent_untimed)
        timer_until_ms = lease.timer_until_ms if drive.stops_itself and is_timed else None
        # Waking late for the end is no more charged than the device's answer is.
        ended_ms = lease.until_ms if 0 <= now_ms - lease.until_ms <= _PROMPT_MS else now_ms
        self.usage.end_at(ended_ms)
        self._return(Return(now_ms, True, timer_until_ms, lease.event))
        seconds = (ended_ms - lease.started_ms) / 1000
        entry = self.recorder.entry("output.off", reason=reason, seconds=seconds, person=person)
        self.recorder.note(entry, source=source, cause=cause or Cause(event=lease.event))
        self.save()

    def make_safe(
        self, reason: str, *, source: str = NODE, cause: Cause | None = None, person: str | None = None
    ) -> None:
        """Commands the safe state, whoever switched the device on."""
        is_running = self.lease is not None
        self.safe_commands += 1
        self.end(reason, source=source, cause=cause, person=person)
        if not is_running:
            self._return(self.returning or Return(self.now_ms))

    def _return(self, returning: Return) -> None:
        self.returning = returning
        self.drive.aim(self.settings.safe_state if self._closes_ms is None else None)

    def _close_after_pump(self, *, at_once: bool = False) -> float:
        """Commands the safe state once the pump has stopped, or its head start is over."""
        if self._closes_ms is None:
            return math.inf
        if not at_once and self.now_ms < (due_ms := min(self._closes_ms, self.pump_runs_until_ms)):
            return due_ms
        self._closes_ms = None
        self.drive.aim(self.settings.safe_state)
        return math.inf

    def arm(self) -> None:
        self.is_armed, self.usage_is_unknown = True, False
        if self.lease is None:
            self.make_safe("armed")

    def disarm(self, reason: str, *, source: str = NODE, person: str | None = None) -> None:
        """Ends any lease. From then on the guard sends nothing, and only reports the state."""
        self.end(reason, source=source, person=person)
        self.held_until_ms = None
        if self.is_armed:
            self.is_armed = False
            entry = self.recorder.entry("output.disarmed", reason=reason, person=person)
            self.recorder.note(entry, source=source)
            self.save()

    def let_go(self) -> None:
        """Disarms, and ends only this node's own run, since another copy of the holon may be in charge."""
        self.disarm("held")
        self.usage_is_unknown, self._watchful_until_ms = True, -math.inf
        self.stand_back()
        self.save()

    def stand_back(self) -> None:
        """Stops sending commands, unless the end of this node's own run is still unconfirmed."""
        if not self.is_owed:
            self.returning = None
            self.drive.aim(None)

    def dismiss(self) -> None:
        """Retires the guard, because its table in holon.toml is gone or names another device."""
        self.endings += 1
        self.is_armed = False
        self._close_after_pump(at_once=True)
        if self.is_owed:
            self._count_run()
        self._runtime.part(Journal).drop(self._holon, LEDGERS, self.name.encode())

    def tick(self) -> float:
        """Ends a lease that is over, and repeats what is unconfirmed. Returns when it next needs calling."""
        if self.lease is not None and self.now_ms >= self.lease.until_ms:
            self.end("time")
        due_ms = self.drive.pursue()
        if self.lease is not None:
            due_ms = min(due_ms, self._watch_lease(self.lease))
        if self.lease is None:
            self._notice_unleased_run()
            due_ms = min(self._close_after_pump(), self._watch_return(), self.drive.pursue())
            if self.is_armed or self.now_ms < self.drive.aimed_ms + _INSISTENT_MS:
                due_ms = min(due_ms, self.drive.insist())
            if self._end_is_presumed and self.drive.reached:
                self._end_is_presumed = False
                self.save()
        self._announce_readiness()
        return min(due_ms, self._keep_time())

    def _watch_lease(self, lease: Lease) -> float:
        drive, now_ms, wanted = self.drive, self.now_ms, state_in_words(lease.state)
        self._weigh_evidence(lease)
        if drive.has_taken_command:
            self._stands_until_ms = lease.until_ms
        elif drive.was_interrupted:
            self._stands_until_ms = 0
        self._run_is_confirmed = self._run_is_confirmed or drive.reached
        # A vent passes through many positions. A relay that is off again has had its own reasons.
        is_off = not self.settings.position and drive.state == self.settings.safe_state
        if is_off and (drive.is_done or self._run_is_confirmed):  # repeating a renewal would restart it
            self.end("time" if lease.until_ms - now_ms <= _EARLY_MS else "device")
            return lease.until_ms
        if drive.is_done:
            if drive.reached and drive.may_be_silent and not self._was_seen_running:
                self._was_seen_running = True
                self.save()
            return lease.until_ms
        if drive.refusal is None and now_ms < (due_ms := drive.aimed_ms + self.settings.patience_ms):
            return min(due_ms, lease.until_ms)
        stands = drive.refusal is None and drive.presume_without_life()
        outcome = "The run goes on, in case it cannot report" if stands else "It is being made safe"
        text = f"{self.name} did not confirm that it is {wanted}: {drive.shortfall}. {outcome}."
        self.recorder.warn("output.unconfirmed", text, state=lease.state, reason="lease")
        if not stands:
            self.end("unconfirmed")
        return now_ms

    def _weigh_evidence(self, lease: Lease) -> None:
        """Adds up how much of the run the device has confirmed. Its first word covers the wait for it."""
        now_ms, state = self.now_ms, self.drive.state
        is_on = state is not None and not agree(state, self.settings.safe_state)
        if self._seen_on_ms is not None:
            self._confirmed_ms += now_ms - self._seen_on_ms
        elif is_on and not self._confirmed_ms:
            self._confirmed_ms = now_ms - lease.started_ms
        self._seen_on_ms = now_ms if is_on else None

    @property
    def run_under_way(self) -> runs.Run | None:
        """The run so far, which the statistics get only when it is over."""
        if self.lease is None and not self.is_owed:
            return None
        timer_until_ms = self.returning.timer_until_ms if self.returning else None
        return self._run(
            self.now_ms if timer_until_ms is None else max(timer_until_ms, self.usage.spans[-1].end_ms)
        )

    def _run(self, end_ms: int) -> runs.Run:
        now_ms, start_ms = self.now_ms, self.usage.spans[-1].start_ms
        confirmed_ms = self._confirmed_ms + (0 if self._seen_on_ms is None else now_ms - self._seen_on_ms)
        return runs.Run(
            now_ms - start_ms, min(now_ms, end_ms) - start_ms, confirmed_ms, not self._run_is_counted
        )

    def _count_run(self, *, goes_on: bool = False) -> None:
        """The ledger that says that the run is over goes into the same commit, so it is counted once."""
        if (run := self._run(self.usage.spans[-1].end_ms)).length_ms > 0:
            self._runtime.part(Journal).count(self._holon, partial(runs.count, self.name, run))
        self._confirmed_ms, self._run_is_counted = 0, goes_on

    def _announce_readiness(self) -> None:
        """Records `output.ready`, so that a rule which was refused during an outage can try again at once."""
        drive = self.drive
        if not drive.was_away or self.returning or drive.obstacle or not self.is_armed:
            return
        if drive.state is not None or drive.is_presumed:
            drive.was_away = False
            self.recorder.note(self.recorder.entry("output.ready"), at_once=False)

    def _notice_unleased_run(self) -> None:
        """Handles a device that is on with no lease: somebody pressed its button, or its power returned."""
        state, safe, now_ms = self.drive.state, self.settings.safe_state, self.now_ms
        is_ours = self.is_armed or now_ms < self._watchful_until_ms
        if not is_ours or self.returning is not None or state is None or agree(state, safe):
            return
        is_travelling = self.settings.position and now_ms < self.drive.aimed_ms + self.settings.patience_ms
        if is_travelling and self.drive.is_presumed:  # it was never said to have arrived
            return
        self.usage.spans = self.usage.with_lease(now_ms, now_ms, renews=False)
        self._return(Return(now_ms, after_run=True, timer_until_ms=now_ms))
        text = f"{self.name} was {state_in_words(state)} with no lease, so it is being made safe."
        self.recorder.warn("output.unexpected", text, state=state)
        self.save(at_once=False)

    def _watch_return(self) -> float:
        if (returning := self.returning) is None:
            return math.inf
        drive, now_ms, safe = self.drive, self.now_ms, self.settings.safe_state
        is_late = now_ms - returning.since_ms > _PROMPT_MS and not self.settings.position
        if returning.after_run and is_late and drive.state is not None and not agree(drive.state, safe):
            self.usage.end_at(max(self.usage.spans[-1].end_ms, drive.reported_ms or 0))
            if returning.timer_until_ms is not None and (drive.reported_ms or 0) > returning.timer_until_ms:
                returning.timer_until_ms = None  # it is still on, so its timer did not work
        if drive.is_done and drive.refusal is None:
            self._arrive(returning)
        elif not returning.is_overdue:
            if now_ms < (due_ms := returning.since_ms + self.settings.patience_ms):
                return due_ms
            self._raise_alarm(returning)
        return math.inf

    def _arrive(self, returning: Return) -> None:
        now_ms, self.returning = self.now_ms, None
        if returning.is_overdue:
            safe, evidence = state_in_words(self.settings.safe_state), self.drive.evidence
            if self.drive.reached:
                event_type, text = "output.confirmed", f"{self.name} has now confirmed that it is {safe}."
            else:
                event_type, text = "output.sent", f"{self.name} has now been told to be {safe}, unconfirmed."
            self.recorder.note(self.recorder.entry(event_type, alert=True, text=text, evidence=evidence))
        if not returning.after_run:
            return
        end_ms = self.usage.spans[-1].end_ms
        grace_ms = self.settings.patience_ms if self.settings.position else _PROMPT_MS
        was_delayed = self.drive.sent_ms > returning.since_ms + _AT_ONCE_MS and not self.settings.position
        if end_ms > now_ms or now_ms - end_ms > grace_ms or was_delayed:
            ran_until_ms = (
                now_ms if returning.timer_until_ms is None else max(returning.timer_until_ms, end_ms)
            )
            self.usage.end_at(min(now_ms, ran_until_ms))
        self._count_run()
        self.rest_from_ms, self._watchful_until_ms = now_ms, now_ms + _WATCHFUL_MS
        self._end_is_presumed = not self.drive.reached
        # At once, or a crash would charge all the time until the restart.
        self.save(at_once=returning.event is not None)

    def _raise_alarm(self, returning: Return) -> None:
        safe, waited = state_in_words(self.settings.safe_state), length(self.now_ms - returning.since_ms)
        why = self.drive.shortfall
        text = f"{self.name} has not confirmed for {waited} that it is {safe}: {why}. Go and look."
        entry = self.recorder.entry(
            "output.unconfirmed", alert=True, text=text, state=self.settings.safe_state
        )
        self.recorder.note(entry, cause=Cause(event=returning.event) if returning.event else None)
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
