"""`status`, `doctor`, `health`, and listing and acknowledging concerns."""

from functools import partial
from typing import Literal

from holon_node.core import approvals
from holon_node.core.concerns import look_again
from holon_node.core.damage import Damaged
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import Holon, all_holons
from holon_node.core.hooks import Finding
from holon_node.core.operations import Call, Exposure, procedure
from holon_node.core.reports import Reference, Report
from holon_node.core.runtime import Runtime
from holon_node.core.steps import OWNER, TOKEN_SOURCE, Scope
from holon_node.peering.channels import Links, outbox
from holon_node.upkeep.audit import glance
from holon_node.upkeep.health import checks, parts, recording, reports, table
from holon_node.upkeep.health.records import Listed
from holon_node.upkeep.health.reports import HealthReport, OpenConcern

Health = Literal["ok", "held", "moving", "cannot-store"]
_WELL_BY_NAME = 20


class HolonStatus(Report):
    name: str
    id: str
    health: Health
    undelivered: int
    requests: int  # that wait for the owner


class LinkStatus(Report):
    node: str
    ip: str  # empty if it is relayed
    relay: str | None
    round_trip_ms: int
    skew_ms: int  # its wall clock less ours


class Status(Report):
    node: str
    addresses: tuple[str, ...]
    holons: tuple[HolonStatus, ...]
    links: tuple[LinkStatus, ...]
    refused: dict[str, int]  # frames and envelopes since the start, by reason
    commits: int


@procedure("status", on_node=True, token=Exposure("read"))
async def status(call: Call) -> Status:
    """The node's addresses, holons and links. A token sees only its own holon, and no links."""
    runtime, is_token = call.runtime, call.source.startswith(TOKEN_SOURCE)
    links = runtime.part(Links)
    return Status(
        node=runtime.node,
        addresses=tuple(
            f"{address}/p2p/{runtime.node}"
            for address in dict.fromkeys((*links.network.addresses(), *links.addresses()))
        ),
        holons=tuple(
            _of_holon(runtime, holon)
            for holon in all_holons(runtime.view, sealed_too=True)
            if holon.is_listed and (not is_token or holon.id == call.holon_id)
        ),
        links=tuple(
            LinkStatus(
                node=node,
                ip=line.link.ip,
                relay=line.link.relay,
                round_trip_ms=seen.round_trip_ms,
                skew_ms=seen.skew_ms,
            )
            for node, line in links.up.items()
            if not is_token and node != runtime.node and (seen := line.link.sighting)
        ),
        refused=dict(runtime.refused),
        commits=runtime.writer.commits,
    )


def _of_holon(runtime: Runtime, holon: Holon) -> HolonStatus:
    scope = Scope(runtime, runtime.view, holon.id)
    return HolonStatus(
        name=holon.name,
        id=holon.id,
        health=_health(runtime, holon),
        undelivered=sum(channel.undelivered for _, channel in scope.scan(outbox.SENDING)),
        requests=sum(1 for _ in scope.scan(approvals.APPROVALS)),
    )


def _health(runtime: Runtime, holon: Holon) -> Health:
    if holon.hold is not None:
        return "moving" if holon.hold.why == "moving" else "held"
    return "cannot-store" if runtime.writer.failure else "ok"


class Diagnosis(Report):
    ok: bool
    findings: tuple[Finding, ...]


@procedure("doctor", on_node=True, offline=True, token=Exposure("read"))
async def doctor(call: Call) -> Diagnosis:
    """What is wrong, and what to do about it. A token learns only of its own holon and of the machine."""
    tables: dict[str, list[Listed]] = {}
    damage: list[Finding] = []
    await glance(call.runtime)
    try:
        await parts.ask_afresh(call.runtime, _holons_seen_by(call))
        tables = await table.of_each_holon(call.runtime)
    except Damaged as error:
        damage.append(Finding(level="problem", text=error.problem, fix=error.fix))
    checked = await checks.run_checks(call.runtime)
    checked += [(checks.check_machine, each) for each in damage if all(each != said for _, said in checked)]
    if call.source.startswith(TOKEN_SOURCE):
        name, tables = call.scope().holon.name, {call.holon_id: tables.get(call.holon_id, [])}
        checked = [
            (check, each) for check, each in checked if check is checks.check_machine or _is_about(name, each)
        ]
    # `check_machine` gives the machine's concerns, also on a node that has no holon.
    concerns = [each for each in table.merged(tables) if each.via or not each.key.startswith(table.MACHINE)]
    findings = (*map(checks.finding_of, concerns), *(finding for _, finding in checked))
    # Each check knows only its own part, and no holon is well while anything is said against it.
    unwell = {f"{each.text.partition(': ')[0]} is well." for each in findings if each.level != "ok"}
    unwell |= {
        f"{Call(call.runtime, id).scope().holon.name} is well." for id, found in tables.items() if found
    }
    findings = tuple(each for each in findings if each.text not in unwell)
    if len(well := set(filter(_says_well, findings))) > _WELL_BY_NAME:  # or they would bury the rest
        summary = Finding(level="ok", text=f"{len(well):,} holons are well.")
        findings = (summary, *(each for each in findings if each not in well))
    return Diagnosis(ok=all(each.level != "problem" for each in findings), findings=findings)


def _holons_seen_by(call: Call) -> list[str]:
    if call.source.startswith(TOKEN_SOURCE):
        return [call.holon_id]
    return [each.id for each in all_holons(call.runtime.view) if each.is_listed]


def _is_about(name: str, finding: Finding) -> bool:
    return finding.text.startswith(f"{name}: ") or finding.text == f"{name} is well."


def _says_well(finding: Finding) -> bool:
    return finding.level == "ok" and finding.text.endswith(" is well.")


@procedure("health", on_node=True, token=Exposure("read"))
async def health(call: Call) -> HealthReport:
    """The concerns of this node's holons and of the parts that they observe. A token gets its own holon's."""
    runtime = call.runtime
    if call.source.startswith(TOKEN_SOURCE):
        return await _of_one_holon(call)
    await parts.ask_afresh(runtime, _holons_seen_by(call))
    return reports.report(runtime, await table.of_each_holon(runtime), with_details=True)


@procedure("concerns.list", code=Exposure("read"))
async def list_concerns(call: Call) -> HealthReport:
    """The concerns of this holon and of the parts that it observes, the worst first."""
    return await _of_one_holon(call)


async def _of_one_holon(call: Call) -> HealthReport:
    await parts.ask_afresh(call.runtime, [call.holon_id])
    tables = {call.holon_id: table.of_holon(call.scope())}
    return reports.report(call.runtime, tables, with_details=call.source == OWNER)


@procedure("concerns.acknowledge", on_node=True, method="acknowledge")
async def acknowledge(call: Call, id: Reference) -> OpenConcern:
    """Marks a concern as seen, by its `id` in `health`, until it closes or gets worse."""
    runtime, wanted = call.runtime, id.strip("[]").lower()
    tables = await table.of_each_holon(runtime)
    named = next(
        (each for each in table.merged(tables) if each.id == wanted and each.level != "notice"), None
    )
    if named is None:
        raise HolonError("unknown", f"No open concern has the id {quoted(id)}.", "See `holon-node health`.")
    is_shared = not named.via and named.key.startswith(table.MACHINE)
    for holon_id, concerns in tables.items():
        for each in concerns:
            if each.slot == named.slot or (is_shared and not each.via and each.key == named.key):
                note = partial(recording.acknowledge, each, call.person)
                await Call(runtime, holon_id, call.source).decide(note)
                look_again(runtime, holon_id)
    return reports.open_concern(named.changed(is_acknowledged=True), with_details=True)
