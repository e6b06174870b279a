"""Bugs that the simulation must catch. Each is an edit to one function's source, made only in memory."""

import __future__

import inspect
import pkgutil
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass

from tests.simulation.plans import plan_of
from tests.simulation.seed_run import simulate


@dataclass(frozen=True)
class Bug:
    name: str
    invariant: str  # that it breaks
    function: str
    right: str
    wrong: str
    needs: str  # the work and faults without which it cannot show, or "pumps" for the waterworks
    seed: int  # that once caught it. The quick set tries it first, to save the search

    @contextmanager
    def planted(self):
        """The function's code is swapped, so the bug is there however the function was imported."""
        function = pkgutil.resolve_name(self.function)
        function = getattr(function, "fget", function)
        source = textwrap.dedent(inspect.getsource(function))
        if source.count(self.right) != 1:
            raise LookupError(f"{self.function} has changed. Plant {self.name!r} anew in {__file__}.")
        flags = __future__.annotations.compiler_flag
        module = compile(source.replace(self.right, self.wrong), f"<{self.name}>", "exec", flags)
        (code,) = [each for each in module.co_consts if inspect.iscode(each)]
        right, function.__code__ = function.__code__, code
        try:
            yield
        finally:
            function.__code__ = right

    def first_caught(self, seeds):
        """The first seed on which its invariant is seen to break, and how many were run. Or None."""
        pumps = self.needs == "pumps"
        likely = (seed for seed in seeds if pumps or plan_of(seed).has(self.needs.split()))
        with self.planted():
            for tries, seed in enumerate(likely, start=1):
                if any(
                    invariant == self.invariant for invariant, _ in simulate(seed, pumps=pumps).violations
                ):
                    return seed, tries
        return None


BUGS = (
    Bug(
        "a full disk goes unreported",
        "delivery",
        "holon_node.core.writer:Writer._fail",
        "for waiting in batch:",
        "for waiting in ():",
        needs="fill_disk send",
        seed=3,
    ),
    Bug(
        "a repeated command is done twice",
        "delivery",
        "holon_node.core.idempotency:once",
        "if key is None:",
        "if True:",
        needs="crash_at_commit send",
        seed=1,
    ),
    Bug(
        "a duplicate is taken again",
        "delivery",
        "holon_node.peering.channels.inbox:take",
        "if fit is not Fit.NEXT:",
        "if fit not in (Fit.NEXT, Fit.BEHIND):",
        needs="lie",
        seed=1,
    ),
    Bug(
        "a gap goes unreported",
        "delivery",
        "holon_node.peering.channels.inbox:resume",
        "history.record(step, Entry(GAP,",
        "(step, Entry(GAP,",
        needs="restore send",
        seed=30,
    ),
    Bug(
        "an envelope's age is not counted",
        "delivery",
        "holon_protocol.expiry:has_expired",
        "age_ms >= lifetime_ms",
        "False",
        needs="follow send partition",
        seed=29,
    ),
    Bug(
        "a signature is not checked",
        "delivery",
        "holon_protocol.signing:Unverified.verify",
        "if not is_signed_by(",
        "if False and not is_signed_by(",
        needs="lie",
        seed=21,
    ),
    Bug(
        "a refused offer stays open",
        "convergence",
        "holon_node.work.tasks.incoming:_refused",
        "record.course.offer == refused.envelope.hash",
        "False",
        needs="offer allow",
        seed=9,
    ),
    Bug(
        "a restored holon adopts no outcome",
        "convergence",
        "holon_node.work.tasks.peer_records:_takes_outcome",
        "return True",
        "return False",
        needs="restore offer",
        seed=7,
    ),
    Bug(
        "a revised verdict is counted on top",
        "credit",
        "holon_node.work.reputation.credit_accounts:post",
        ".plus(old, -1)",
        ".plus(old.changed(balance=0), -1)",
        needs="offer",
        seed=8,
    ),
    Bug(
        "a new seat signs the wrong head",
        "chains",
        "holon_node.core.history:_sign_head",
        "last.seq, last.hash)",
        "last.seq, last.hash if step.holon.seat.epoch == 1 else bytes(32))",
        needs="change_key",
        seed=29,
    ),
    Bug(
        "a restart forgets the day's usage",
        "reports",
        "holon_node.devices.outputs.guard:Guard.__init__",
        "Usage(now, kept)",
        "Usage(now, kept and kept.changed(spans=[(each[0], each[0]) for each in kept.spans]))",
        needs="switch kill",
        seed=25,
    ),
    Bug(
        "max_per_day is ignored",
        "limits",
        "holon_node.devices.outputs.limits:_check_limits",
        "if settings.day_ms and",
        "if False and",
        needs="switch",
        seed=12,
    ),
    Bug(
        "a renewal starts max_on afresh",
        "limits",
        "holon_node.devices.outputs.limits:_left_of_run_ms",
        "if guard.lease else 0",
        "if False else 0",
        needs="switch",
        seed=2,
    ),
    Bug(
        "a restart leaves a run on",
        "limits",
        "holon_node.devices.outputs.guard:Guard.start",
        "kept = self._kept",
        "return",
        needs="switch kill",
        seed=72,
    ),
    Bug(
        "an output needs no rest",
        "limits",
        "holon_node.devices.outputs.limits:_check_limits",
        "resting_ms(guard)",
        "0",
        needs="switch",
        seed=72,
    ),
    Bug(
        "an interlock is ignored",
        "limits",
        "holon_node.devices.outputs.limits:check_lease",
        "interlocked(station, guard)",
        "()",
        needs="switch",
        seed=1,
    ),
    Bug(
        "a presumed off is not repeated",
        "limits",
        "holon_node.devices.outputs.drives:HubDrive._presume",
        "self._insist_ms = self._clock.steady_ms() + _WIDENING_MS[0]",
        "pass",
        needs="switch trouble_device",
        seed=21,
    ),
    Bug(
        "one echo passes an interlock",
        "limits",
        "holon_node.devices.outputs.drives:HubDrive._weigh_silence",
        "is_enough = self._taken >= _UNCONTRADICTED_TRIES",
        "is_enough = True",
        needs="switch trouble_device",
        seed=237,
    ),
    Bug(
        "an echo counts as confirmation",
        "reports",
        "holon_node.devices.outputs.drives:HubDrive._hear_news",
        'self.evidence = "echoed"',
        "self._confirm()",
        needs="switch trouble_device",
        seed=21,
    ),
    Bug(
        "a presumed off is reported safe",
        "reports",
        "holon_node.devices.outputs.drives:Drive.is_confirmed_at",
        "self.reached",
        "self.is_done",
        needs="switch trouble_device",
        seed=21,
    ),
    Bug(
        "an overrun is not charged",
        "reports",
        "holon_node.devices.outputs.guard:Guard._arrive",
        "self.usage.end_at(min(now_ms, ran_until_ms))",
        "pass",
        needs="switch trouble_device",
        seed=72,
    ),
    Bug(
        "what a full disk dropped is not sent again",
        "settling",
        "holon_node.peering.channels.courier:Courier._time_out",
        "flow.resumed = False",
        "pass",
        needs="fill_disk",
        seed=3,
    ),
    Bug(
        "a false acknowledgement is believed",
        "settling",
        "holon_protocol.channels:proves_another_copy",
        "return ",
        "return True or ",
        needs="lie offer",
        seed=43,
    ),
    Bug(
        "a move on an unknown task raises",
        "no bugs",
        "holon_node.work.tasks.incoming:_moved",
        "if record is None:",
        "if False:",
        needs="offer",
        seed=88,
    ),
    Bug(
        "a once call is not recorded before it begins",
        "workflows",
        "holon_node.automation.workflows.journal:Journal.around_once",
        "await decide_with_retry(self._call, partial(self._begin, position, entry))",
        "pass",
        needs="wake",
        seed=171,
    ),
    Bug(
        "a restarted track forgets its calls",
        "workflows",
        "holon_node.automation.workflows.journal:Journal.__init__",
        "records.calls(call.scope(), execution.run, execution.track)",
        "[]",
        needs="wake",
        seed=23,
    ),
    Bug(
        "a track that was cut short is not taken up",
        "settling",
        "holon_node.automation.workflows.recovery:after_restart",
        "driver.open(name)",
        "pass",
        needs="wake",
        seed=104,
    ),
    Bug(
        "an offer is accepted in its commit with no claim",
        "settling",
        "holon_node.work.tasks.task_servers:_take_slot",
        "_accept(step, server, record)",
        "worker_operations.agree(step, record, anyway=True)",
        needs="order",
        seed=2,
    ),
    Bug(
        "an unfit offer is accepted in its commit",
        "serving",
        "holon_node.work.tasks.task_servers:_take_slot",
        "if is_sure and",
        "if",
        needs="order",
        seed=75,
    ),
    Bug(
        "a served task that was cut short is done again",
        "serving",
        "holon_node.work.tasks.task_servers:_serve",
        "random(8), idempotent,",
        "random(8), True,",
        needs="order",
        seed=13,
    ),
    Bug(
        "a deferred acknowledgement waits for ever",
        "settling",
        "holon_node.core.writer:Writer.decide_later",
        "trio.current_time() + LATER_S",
        "math.inf",
        needs="send",
        seed=1,
    ),
    Bug(
        "a lost parcel is not left again",
        "mail",
        "holon_node.peering.mailboxes.sender_side:Depositor._run",
        "deposit.again_at = trio.current_time() + deposit.again_s",
        "pass",
        needs="mail",
        seed=266,
    ),
    Bug(
        "mail is not acknowledged by mail",
        "mail",
        "holon_node.peering.mailboxes.parcel_intake:_note_what_is_owed",
        "bool(seats or asked)",
        "asked",
        needs="mail",
        seed=9,
    ),
    Bug(
        "a parcel's age is not counted",
        "delivery",
        "holon_node.peering.mailboxes.parcel_intake:unpack",
        "age_ms or 0",
        "0",
        needs="mail follow",
        seed=11,
    ),
    Bug(
        "only an answer's last event is stored",
        "streams",
        "holon_node.peering.streams.subscriber:_store",
        "for event in told.events or ():",
        "for event in (told.events or ())[-1:]:",
        needs="publish",
        seed=13,
    ),
    Bug(
        "readings collapse to the oldest",
        "streams",
        "holon_node.peering.streams.batches:Batch._add",
        "if (superseded := ",
        "if key in self._taken:\n        return\n    if (superseded := ",
        needs="publish",
        seed=42,
    ),
    Bug(
        "a restored publisher reports no gap",
        "streams",
        "holon_node.peering.streams.cursors:start_of",
        ', "restored")',
        ")",
        needs="publish restore",
        seed=120,
    ),
    Bug(
        "any peer may read a stream",
        "streams",
        "holon_node.peering.streams.publisher:asked",
        '(f"stream:{stream}",)',
        '(f"stream:{stream}", "stream:readings")',
        needs="publish",
        seed=18,
    ),
    Bug(
        "a bundle's messages are not tied to its last",
        "delivery",
        "holon_protocol.bundles:open_earlier",
        "hashes[-1] != last.header.prev",
        "False",
        needs="lie",
        seed=1,
    ),
    Bug(
        "a bundle's root is not verified",
        "chains",
        "holon_protocol.bundles:_check_root",
        "unverified.verify(seat.key, Purpose.BUNDLE)",
        "pass",
        needs="lie",
        seed=3,
    ),
    Bug(
        "an overlapping bundle is taken whole",
        "delivery",
        "holon_node.peering.channels.inbox:take",
        "[*new, verified]",
        "[*verified.earlier, verified]",
        needs="lie",
        seed=21,
    ),
    Bug(
        "a bundle with a refusal in it is skipped",
        "delivery",
        "holon_node.peering.channels.inbox:_take_bundled",
        "return False",
        "return True",
        needs="send_together",
        seed=19,
    ),
    Bug(
        "a peer's first hello is believed after its downgrade",
        "compatibility",
        "holon_node.peering.channels.link:Link._is_own",
        "frames.BUNDLES in extensions and",
        "frames.BUNDLES in vars(self._runtime).setdefault(self.node, extensions) and",
        needs="downgrade",
        seed=32,
    ),
    Bug(
        "a valve does not wait for its pump",
        "pump first",
        "holon_node.devices.outputs.guard:Guard.end",
        "self.now_ms + _HEAD_START_MS",
        "None",
        needs="pumps",
        seed=1,
    ),
    Bug(
        "a pump ignores silence",
        "pump stops",
        "holon_node.devices.outputs.ties.watcher:Watcher.trusted_until_ms",
        "self._heard_ms + SILENCE_MS",
        "math.inf",
        needs="pumps",
        seed=8,
    ),
    Bug(
        "an unconfirmed valve counts as open",
        "pump stops",
        "holon_node.devices.outputs.guard:Guard.open_until_ms",
        "drive, safe = self.drive, self.settings.safe_state",
        "return self.lease.until_ms if self.lease else 0",
        needs="pumps",
        seed=4,
    ),
    Bug(
        "a restart forgets a promise",
        "one valve",
        "holon_node.devices.outputs.guard:Guard.__init__",
        "in kept.kept_for",
        "in ()",
        needs="pumps",
        seed=38,
    ),
    Bug(
        "a promise ends with the link",
        "one valve",
        "holon_node.devices.outputs.ties.watched:Watched.use",
        "self._line, self._reminded_ms = line, -math.inf",
        "self._line, self._reminded_ms, self.told = line, -math.inf, {}",
        needs="pumps",
        seed=199,
    ),
    Bug(
        "a valve opens without a promise",
        "one valve",
        "holon_node.devices.outputs.ties.objections:interlock_objects",
        "if answer is None or",
        "if is_running or (answer and answer.state == SAFE):\n        return None\n    if answer is None or",
        needs="pumps",
        seed=1,
    ),
)
