"""What each plugin has been granted and what it waits for: `grants`, `grant` and `revoke`."""

from collections.abc import Collection, Iterable
from datetime import datetime

from holon_node.automation.sandbox import records
from holon_node.automation.sandbox.grant_syntax import GRANTS, Grants, covers
from holon_node.automation.sandbox.records import STREAMS, HolderName
from holon_node.automation.sandbox.reserved_addresses import check_grants
from holon_node.core import approvals, history
from holon_node.core.errors import HolonError, quoted
from holon_node.core.operations import command, query
from holon_node.core.plugin_names import INSTALLER
from holon_node.core.reports import Report, as_time
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import table_of
from holon_protocol.values import Items, Value


class _Grants(Value):
    granted: Items[str] = ()
    declined: Items[str] = ()  # so that the owner is not asked for these again


HELD = table_of("sandbox_grants", _Grants)


class Requested(Report):
    grant: str
    why: str
    time: datetime


class Standing(Report):
    name: str
    granted: tuple[str, ...]
    requested: tuple[Requested, ...]


def _grants_of(scope: Scope, holder: str) -> _Grants:
    return scope.get(HELD, holder.encode()) or _Grants()


def _kind(holder: str) -> str:
    """Each holder has its own kind of request, so that one plugin's requests cannot crowd out others."""
    return f"grant:{holder}"


def topic(holon_id: str, holder: str) -> tuple[str, str, str]:
    return "grants", holon_id, holder


def granted_to(scope: Scope, holder: str) -> tuple[str, ...]:
    return _grants_of(scope, holder).granted


def standing(scope: Scope, holder: str) -> Standing:
    waiting = approvals.waiting(scope, _kind(holder))
    requested = (Requested(grant=each.subject, why=each.note, time=as_time(each.time_ms)) for each in waiting)
    return Standing(name=holder, granted=granted_to(scope, holder), requested=tuple(requested))


def _included(granted: Collection[str], grant: str) -> bool:
    permission, _, within = grant.partition(":")
    return covers(granted, permission, within or None)


def is_declined(scope: Scope, holder: str, grant: str) -> bool:
    return grant in _grants_of(scope, holder).declined


def is_new_request(scope: Scope, holder: str, grant: str) -> bool:
    held = _grants_of(scope, holder)
    answered = grant in held.declined or _included(held.granted, grant)
    return not answered and not approvals.is_waiting(scope, _kind(holder), grant)


def request(step: Step, holder: str, grant: str, why: str = "") -> None:
    if is_new_request(step, holder, grant) and approvals.ask_owner(step, _kind(holder), grant, why):
        data = {"holder": holder, "grant": grant, "why": why}
        history.record(step, Entry("grant.requested", data, STREAMS))


def give(step: Step, holder: str, grants: Iterable[str], *, unless_declined: bool = False) -> None:
    held = _grants_of(step, holder)
    skipped = held.granted + (held.declined if unless_declined else ())
    new = tuple(each for each in dict.fromkeys(grants) if each not in skipped)
    if not new:
        return
    check_grants(step, new)
    if len(granted := held.granted + new) > GRANTS:
        raise HolonError("refused", f"{holder} may hold {GRANTS} grants.", "Revoke some first.")
    declined = tuple(each for each in held.declined if each not in new)
    _change(step, holder, _Grants(granted=granted, declined=declined), "grant.given", new)


def _change(step: Step, holder: str, held: _Grants, event_type: str, grants: Collection[str]) -> None:
    step.put(HELD, holder.encode(), held)
    for each in approvals.waiting(step, _kind(holder)):
        if each.subject in grants or _included(held.granted, each.subject):
            approvals.settle(step, _kind(holder), each.subject)
    history.record(step, Entry(event_type, {"holder": holder, "grants": list(grants)}, STREAMS))
    step.signal(topic(step.id, holder))


def forget(step: Step, holder: str) -> None:
    """A later plugin of the same name starts with nothing."""
    step.put(HELD, holder.encode(), None)
    for each in approvals.waiting(step, _kind(holder)):
        approvals.settle(step, _kind(holder), each.subject)


def _known(scope: Scope, holder: str) -> Standing:
    if holder != INSTALLER:
        records.find(scope, holder)
    return standing(scope, holder)


@query("grants")
def list_grants(scope: Scope, plugin: HolderName | None = None) -> list[Standing]:
    """What each plugin has been granted, and what it has asked for."""
    if plugin is not None:
        return [_known(scope, plugin)]
    installer = standing(scope, INSTALLER)
    found = [standing(scope, each.name) for each in records.installed(scope)]
    return [*found, installer] if installer.granted or installer.requested else found


@command("grant")
def grant(step: Step, plugin: HolderName, grants: Grants) -> Standing:
    """Gives a plugin grants, from its next call to the host on."""
    _known(step, plugin)
    give(step, plugin, grants)
    return standing(step, plugin)


@command("revoke")
def revoke(step: Step, plugin: HolderName, grants: Grants) -> Standing:
    """Takes grants away, or declines requests. The plugin does not ask for these again."""
    before, held = _known(step, plugin), _grants_of(step, plugin)
    kept = tuple(each for each in held.granted if each not in grants)
    for each in grants:
        if wider := [other for other in kept if _included((other,), each)]:
            fix = f"Revoke {wider[0]} too, and grant what it should keep."
            raise HolonError("refused", f"{plugin} would still have {each} through {wider[0]}.", fix)
        if each not in (*held.granted, *held.declined, *(asked.grant for asked in before.requested)):
            fix = f"`holon-node grants {plugin}` lists what it has."
            raise HolonError("unknown", f"{plugin} neither has nor asks for {quoted(each)}.", fix)
    declined = tuple(dict.fromkeys((*held.declined, *grants)))[-GRANTS:]
    _change(step, plugin, _Grants(granted=kept, declined=declined), "grant.revoked", grants)
    return standing(step, plugin)
