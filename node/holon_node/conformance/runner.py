"""Runs the checks against the holon of one ticket, on_prune up, and adds up the report."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import trio

from holon_node.conformance import task_steps
from holon_node.conformance.checks import CHECKS
from holon_node.conformance.cues import Cues
from holon_node.conformance.findings import Broken, Check, Finding, Report, Ruling, Silence, Untested
from holon_node.conformance.links import BYTES, FRAMES, Flooded, Place
from holon_node.conformance.personas import NAME, Random
from holon_node.conformance.rules import CORE
from holon_node.conformance.visits import Visit
from holon_node.core.errors import HolonError, quoted
from holon_protocol.connections import ANSWER
from holon_protocol.errors import Invalid
from holon_protocol.tickets import Ticket, read_ticket

PATIENCE_S = 5.0

_PROVOCATIONS = 24  # on one link, and so well below the 64 at which `holon-node` ends it


def ticket_in(text: str) -> Ticket:
    try:
        return read_ticket(text)
    except Invalid as error:
        raise HolonError(
            "invalid", f"That is not a valid ticket: {error}.", "Copy it again, whole."
        ) from None


def rules_for(labels: Collection[str]) -> set[str]:
    """No label means all. A label's first word, such as TASK, stands for all that have it."""
    rules: set[str] = set()
    for label in labels:
        found = {rule for rule in CORE if label.upper() in (rule, rule.split("-")[0])}
        if not found:
            fix = "Give a label from specs/, such as CHAN-FIT, or its first word."
            raise HolonError("invalid", f"No rule of the core is called {quoted(label)}.", fix)
        rules |= found
    return rules or set(CORE)


def checks_for(labels: Collection[str]) -> list[Check]:
    rules = rules_for(labels)
    return with_needs([each for each in CHECKS if each.rule in rules])


def with_needs(checks: Collection[Check]) -> list[Check]:
    wanted = set(checks)
    for each in reversed(CHECKS):
        if each.vital or each.run is None or each in wanted:
            wanted |= {each, *each.after}
    return [each for each in CHECKS if each in wanted]


async def conform(
    ticket: Ticket,
    checks: Sequence[Check],
    places: tuple[Place, Place],
    random: Random,
    *,
    tell: Callable[[dict[str, Any]], None] | None = None,
    patience_s: float = PATIENCE_S,
    asked: Collection[str] = CORE,
) -> Report:
    """The report has the rules that were `asked` about, and any other that failed."""
    async with trio.open_nursery() as nursery:
        visit = Visit(ticket, places, random, nursery, patience_s, Cues(tell))
        finished = False
        try:
            findings, finished = await _run_all(visit, checks)
        finally:
            with trio.CancelScope(deadline=trio.current_time() + 2 * patience_s, shield=True):
                await _tidy(visit, is_lost=not finished)
            for link in visit.links.all:
                await link.close()
    unseen = "The target sent nothing that this applies to."
    watched = {each: _untested(each, unseen) for each in checks if each.run is None}
    return _report(visit, findings | watched | visit.links.watcher.findings, asked, finished)


async def _run_all(visit: Visit, checks: Sequence[Check]) -> tuple[dict[Check, Finding], bool]:
    findings: dict[Check, Finding] = {}
    stopped: str | None = None
    for each in (each for each in checks if each.run is not None):
        unmet = next((other for other in each.after if findings[other].outcome != "pass"), None)
        if stopped is not None:
            findings[each] = _untested(each, stopped)
        elif unmet is not None:
            findings[each] = _untested(
                each, findings[unmet].reason or f"It leans on {unmet.rule}, which failed."
            )
        else:
            try:
                findings[each], is_lost = await _run(visit, each)
                if each.vital and findings[each].outcome != "pass":
                    stopped = (
                        findings[each].reason or f"The run cannot go on without {each.rule}, which failed."
                    )
                elif not each.vital and not await _recover(visit, is_lost):
                    stopped = f"The target stopped answering after the check of {each.rule}."
            except Flooded:
                stopped = f"The target sent more than {FRAMES:,} frames or {BYTES >> 20} MiB."
                findings[each] = _untested(each, stopped)
    return findings, stopped is None


async def _run(visit: Visit, check: Check) -> tuple[Finding, bool]:
    """Also says whether the link can no longer be trusted."""
    assert check.run is not None
    unreadable = visit.links.watcher.unreadable
    before = len(unreadable)
    try:
        await check.run(visit)
    except Untested as why:
        return _untested(check, str(why)), False
    except Broken as came:
        if len(unreadable) > before:
            return _untested(check, f"What the target sent broke {unreadable[before].rule}."), True
        return visit.links.trail.failure(check, str(came)), isinstance(came, Silence)
    return Finding(check.name, check.demand, "pass"), False


async def _recover(visit: Visit, is_lost: bool) -> bool:
    """Leaves the next check one good link, on which both channels flow."""
    is_stalled = not (visit.taking and visit.resuming and visit.link.ponging)
    visit.taking = visit.resuming = True
    for link in visit.links.all:
        if link is not visit.link and not link.closed:
            await link.close()
    if is_lost or is_stalled or visit.link.closed or visit.link.provocations >= _PROVOCATIONS:
        try:
            await visit.relink()
            await visit.settle()
        except (Broken, Untested):
            return False
    return True


async def _tidy(visit: Visit, *, is_lost: bool) -> None:
    with suppress(Broken, Untested, Flooded):
        if (visit.connected or visit.ledger.open_tasks()) and await _recover(visit, is_lost):
            for task in visit.ledger.open_tasks():
                await task_steps.end(visit, task)
            if visit.connected:
                await visit.part()
        if visit.asking is not None:
            declined = {"round": visit.asking.fields["round"], "outcome": "declined", "reason": "declined"}
            await visit.links.say(visit.link, visit.unnumbered(ANSWER, declined))
        if visit.taken:
            await visit.resumed()  # the last acknowledgement has then been read


def _untested(check: Check, reason: str) -> Finding:
    return Finding(check.name, check.demand, "not tested", reason)


def _ruling(rule: str, findings: dict[Check, Finding]) -> Ruling:
    """A rule passes only if every one of its checks did."""
    own = [each for each in CHECKS if each.rule == rule]
    found = tuple(findings.get(each) or _untested(each, "It was not asked for.") for each in own)
    if any(each.outcome == "fail" for each in found):
        return Ruling(rule, "fail", None, found)
    reason = CORE[rule] or next((each.reason for each in found if each.reason), None)
    return Ruling(rule, "pass" if reason is None else "not tested", reason, found)


def _report(visit: Visit, findings: dict[Check, Finding], asked: Collection[str], finished: bool) -> Report:
    rulings = (_ruling(rule, findings) for rule in CORE)
    rules = tuple(each for each in rulings if each.rule in asked or each.outcome == "fail")
    passed, failed, rest = (
        sum(each.outcome == to for each in rules) for to in ("pass", "fail", "not tested")
    )
    ticket = visit.ticket
    return Report(ticket.holon, ticket.node, finished, passed, failed, rest, rules, tuple(_left(visit)))


def _left(visit: Visit) -> list[str]:
    if not any(each.to == visit.me.id for each in visit.links.heard):
        return ["perhaps a used ticket"]
    state = "still connected" if visit.connected else "disconnected"
    left = ["a used ticket", f"the peer '{NAME}' ({visit.me.id}), {state}, with its messages and events"]
    if tasks := visit.ledger.tasks:
        left.append(f"{len(tasks)} tasks, of which {len(visit.ledger.open_tasks()) or 'none'} open")
    return left + visit.strays
