"""What the table of concerns, `health`, `status` and `doctor` add to the node."""

from holon_node.core import residence
from holon_node.core.concerns import Watch
from holon_node.core.features import Feature, operations_in
from holon_node.core.steps import Entry, Step
from holon_node.upkeep.health import (
    checks,
    events,
    operations,
    own_concerns,
    parts,
    ping,
    recording,
    records,
    reported,
    summary,
)

_RESIDENCE = (residence.HELD, residence.RECOVERED, residence.LEAVING, residence.SETTLED)
_PEERS = tuple(f"connection.{each}" for each in ("established", "granted", "renamed", "closed", "blocked"))


def _reconfigure(step: Step, entry: Entry) -> None:
    summary.reschedule(step)
    reported.forget_removed_groups(step)
    ping.reconfigure(step, entry)


HEALTH = Feature(
    operations=operations_in(operations, reported),
    tables=(records.ROWS, summary.DUE, reported.REPORTED),
    events=(events.CONCERN,),
    timers={summary.TIMER: summary.on_timer},
    reactions={
        "config.changed": _reconfigure,
        **dict.fromkeys(("secret.set", *_RESIDENCE), ping.reconfigure),
        **dict.fromkeys(_PEERS, parts.on_peers_changed),
    },
    services=(recording.record_concerns, parts.follow_parts, ping.run_pingers),
    concerns=(
        Watch(own_concerns.of_holon, after=_RESIDENCE),
        Watch(parts.too_many_parts, after=_PEERS),
        Watch(ping.failing_ping),
        Watch(reported.reported_concerns),
    ),
    machine_concerns=(own_concerns.of_machine,),
    # `doctor` lists the concerns themselves, while they last.
    settled=dict.fromkeys((events.OPENED, events.CLOSED, events.SUMMARY), lambda scope, alert: True),
    checks=(checks.check_machine, checks.check_network, checks.check_holons),
)
