"""Runs the checks against the holon of one ticket, tidies up, and makes the report."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import trio

from holon_node.conformance import task_steps
from holon_node.conformance.checks import CHECKS
from holon_node.conformance.cues import Cues
from holon_node.conformance.links import BYTES, FRAMES, Flooded, LocalNode
from holon_node.conformance.personas import NAME, Random
from holon_node.conformance.results import (
    Check,
    CheckResult,
    Report,
    RuleBroken,
    RuleResult,
    Silence,
    Untested,
)
from holon_node.conformance.rules import RULES
from holon_node.conformance.tester import Tester
from holon_node.core.errors import HolonError, quoted
from holon_node.core.typed import tickets as pasted
from holon_protocol.connections import ANSWER
from holon_protocol.tickets import Ticket, read_ticket

PATIENCE_S = 5.0

_BAD_FRAMES = 24  # on one link, and so well below the 64 at which `holon-node` ends it


def ticket_in(text: str) -> Ticket:
    return pasted.read_pasted(text, pasted.HOLON, read_ticket, "a valid ticket", "Copy it again, whole.")


def rules_for(labels: Collection[str]) -> set[str]:
    """No label means all. A label's first word, such as TASK, stands for all that have it."""
    rules: set[str] = set()
    for label in labels:
        found = {rule for rule in RULES if label.upper() in (rule, rule.split("-")[0])}
        if not found:
            fix = "Give a label from specs/, such as CHAN-FIT, or its first word."
            raise HolonError("invalid", f"No rule that is tested here is called {quoted(label)}.", fix)
        rules |= found
    return rules or set(RULES)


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
    nodes: tuple[LocalNode, LocalNode],
    random: Random,
    *,
    tell: Callable[[dict[str, Any]], None] | None = None,
    patience_s: float = PATIENCE_S,
    asked: Collection[str] = RULES,
) -> Report:
    """The report has the rules that were `asked` about, and any other that failed."""
    async with trio.open_nursery() as nursery:
        tester = Tester(ticket, nodes, random, nursery, patience_s, Cues(tell))
        finished = False
        try:
            results, finished = await _run_all(tester, checks)
        finally:
            with trio.CancelScope(deadline=trio.current_time() + 2 * patience_s, shield=True):
                await _tidy(tester, is_lost=not finished)
            for link in tester.links.all:
                await link.close()
    unseen = "The target sent nothing that this applies to."
    watched = {each: _untested(each, unseen) for each in checks if each.run is None}
    return _report(tester, results | watched | tester.links.monitor.results, asked, finished)


async def _run_all(tester: Tester, checks: Sequence[Check]) -> tuple[dict[Check, CheckResult], bool]:
    results: dict[Check, CheckResult] = {}
    stopped: str | None = None
    for each in (each for each in checks if each.run is not None):
        unmet = next((other for other in each.after if results[other].outcome != "pass"), None)
        if stopped is not None:
            results[each] = _untested(each, stopped)
        elif unmet is not None:
            results[each] = _untested(
                each, results[unmet].reason or f"It depends on {unmet.rule}, which failed."
            )
        else:
            try:
                results[each], is_lost = await _run(tester, each)
                if each.vital and results[each].outcome != "pass":
                    stopped = (
                        results[each].reason or f"The run cannot go on without {each.rule}, which failed."
                    )
                elif not each.vital and not await _recover(tester, is_lost):
                    stopped = f"The target stopped answering after the check of {each.rule}."
            except Flooded:
                stopped = f"The target sent more than {FRAMES:,} frames or {BYTES >> 20} MiB."
                results[each] = _untested(each, stopped)
    return results, stopped is None


async def _run(tester: Tester, check: Check) -> tuple[CheckResult, bool]:
    """Also returns whether the link must be replaced."""
    assert check.run is not None
    unreadable = tester.links.monitor.unreadable
    before = len(unreadable)
    try:
        await check.run(tester)
    except Untested as why:
        return _untested(check, str(why)), False
    except RuleBroken as came:
        if len(unreadable) > before:
            return _untested(check, f"What the target sent broke {unreadable[before].rule}."), True
        return tester.links.last_sent.failure(check, str(came)), isinstance(came, Silence)
    return CheckResult(check.name, check.demand, "pass"), False


async def _recover(tester: Tester, is_lost: bool) -> bool:
    """Leaves the next check one good link, on which both channels flow."""
    is_stalled = not (tester.taking and tester.resuming and tester.link.ponging)
    tester.taking = tester.resuming = True
    for link in tester.links.all:
        if link is not tester.link and not link.closed:
            await link.close()
    if is_lost or is_stalled or tester.link.closed or tester.link.bad_frames >= _BAD_FRAMES:
        try:
            await tester.relink()
            await tester.settle()
        except (RuleBroken, Untested):
            return False
    return True


async def _tidy(tester: Tester, *, is_lost: bool) -> None:
    with suppress(RuleBroken, Untested, Flooded):
        if (tester.connected or tester.tracker.open_tasks()) and await _recover(tester, is_lost):
            for task in tester.tracker.open_tasks():
                await task_steps.end(tester, task)
            if tester.connected:
                await tester.part()
        if tester.asking is not None:
            declined = {"round": tester.asking.fields["round"], "outcome": "declined", "reason": "declined"}
            await tester.links.say(tester.link, tester.unnumbered(ANSWER, declined))
        if tester.taken:
            await tester.resumed()  # the last acknowledgement has then been read


def _untested(check: Check, reason: str) -> CheckResult:
    return CheckResult(check.name, check.demand, "not tested", reason)


def _rule_result(rule: str, results: dict[Check, CheckResult]) -> RuleResult:
    """A rule passes only if every one of its checks did."""
    own = [each for each in CHECKS if each.rule == rule]
    found = tuple(results.get(each) or _untested(each, "It was not asked for.") for each in own)
    if any(each.outcome == "fail" for each in found):
        return RuleResult(rule, "fail", None, found)
    reason = RULES[rule] or next((each.reason for each in found if each.reason), None)
    return RuleResult(rule, "pass" if reason is None else "not tested", reason, found)


def _report(
    tester: Tester, results: dict[Check, CheckResult], asked: Collection[str], finished: bool
) -> Report:
    every_rule = (_rule_result(rule, results) for rule in RULES)
    rules = tuple(each for each in every_rule if each.rule in asked or each.outcome == "fail")
    passed, failed, rest = (
        sum(each.outcome == to for each in rules) for to in ("pass", "fail", "not tested")
    )
    ticket = tester.ticket
    return Report(ticket.holon, ticket.node, finished, passed, failed, rest, rules, tuple(_left(tester)))


def _left(tester: Tester) -> list[str]:
    if not any(each.to == tester.me.id for each in tester.links.heard):
        return ["perhaps a used ticket"]
    state = "still connected" if tester.connected else "disconnected"
    left = ["a used ticket", f"the peer '{NAME}' ({tester.me.id}), {state}, with its messages and events"]
    if tasks := tester.tracker.tasks:
        left.append(f"{len(tasks)} tasks, of which {len(tester.tracker.open_tasks()) or 'none'} open")
    return left + tester.leftovers
