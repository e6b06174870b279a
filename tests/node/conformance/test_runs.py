"""Whole runs against our own node: what passes, what is left, and how a run ends."""

import re
from contextlib import suppress

import pytest
import trio

from holon_node.conformance import links
from holon_node.conformance.checks import CHECKS
from holon_node.conformance.rules import RULES
from holon_node.conformance.runner import checks_for
from holon_node.core.errors import HolonError, unwrapped
from holon_protocol.tickets import read_ticket, write_ticket
from tests.kit.cluster import settle
from tests.needs import REPOSITORY
from tests.node.conformance.tampering import is_strict, loses, sends
from tests.node.conformance.trials import findings, tampered, trial

PAGES = ("identity", "wire", "channels", "connections", "messages", "tasks", "README", "bundles")


def outcomes(report):
    return {each.rule: each.outcome for each in report.rules}


def test_the_list_of_rules_is_that_of_the_specification():
    pages = [(REPOSITORY / "specs" / f"{page}.md").read_text() for page in PAGES]
    assert list(RULES) == [
        label for page in pages for label in re.findall(r"^- \*\*([A-Z-]+)\*\*", page, re.M)
    ]


def test_each_rule_has_either_checks_or_a_reason():
    assert {each.rule for each in CHECKS} == {rule for rule, reason in RULES.items() if reason is None}


def test_a_check_comes_after_those_that_it_leans_on():
    assert all(CHECKS.index(other) < CHECKS.index(each) for each in CHECKS for other in each.after)


def test_the_manual_counts_the_rules_rightly():
    counted = f"{len(CHECKS)} checks cover {len({each.rule for each in CHECKS})} of those {len(RULES)} rules"
    assert counted in " ".join((REPOSITORY / "docs/reference/conformance.md").read_text().split())


async def test_our_node_passes_every_check_and_is_left_tidy(cluster):
    target = await cluster.holon("tank")
    report = await trial(cluster, target)
    assert (findings(report, "fail"), findings(report, "not tested")) == ({}, {})
    assert report.finished and report.not_tested == sum(reason is not None for reason in RULES.values())

    await settle(60)
    standing = await target.standing()
    assert (standing.health, standing.undelivered) == ("ok", 0)
    assert (await target.task.list(open=True)).tasks == ()
    assert (await target.peers(), await target.requests()) == ([], [])
    assert {address for _, address, _ in cluster.lan.dialled} == set(target.machine.network.addresses())


async def test_with_no_cues_and_no_task_what_needs_them_is_not_tested(cluster):
    target = await cluster.holon("tank")
    only = checks_for(["task", "MSG-SEND", "AGE-WITHHOLD"])
    report = await trial(cluster, target, only, allow="message", cues=False)
    rules = {each.rule: each for each in report.rules}
    assert {each.outcome for rule, each in rules.items() if rule.startswith("TASK-")} == {"not tested"}
    assert rules["TASK-OFFER"].reason == "The ticket does not allow `task`."
    assert rules["AGE-WITHHOLD"].reason == "The target must act, which needs --cues."
    assert (rules["MSG-DATA"].outcome, rules["MSG-SEND"].outcome) == ("not tested", "pass")
    assert await target.peers() == []


async def test_a_target_without_bundles_is_not_failed_for_it(cluster):
    target = await cluster.holon("tank")
    target.machine.lacks = {"bundles"}
    await target.machine.restart()
    report = await trial(cluster, target, checks_for(["BUNDLE"]))
    assert report.finished and not report.failed
    assert "optional" in findings(report, "not tested")["asks_for_them_singly"].reason
    assert "sent no bundle" in findings(report, "not tested")["sends_true_bundles"].reason


async def test_a_rule_passes_only_if_all_its_checks_ran(cluster):
    report = await trial(cluster, await cluster.holon("tank"), checks_for(["TASK-CANCEL"]), cues=False)
    [ruling] = (each for each in report.rules if each.rule == "TASK-CANCEL")
    assert [each.outcome for each in (ruling, *ruling.checks)] == ["not tested", "pass", "not tested"]


async def test_after_a_cue_that_nobody_follows_it_gives_no_more(cluster):
    told = []
    report = await trial(cluster, await cluster.holon("tank"), checks_for(["TASK-AGREE"]), tell=told.append)
    assert [each["text"] for each in told] == [f"Accept the task {told[0]['task']}."]
    assert outcomes(report)["TASK-AGREE"] == "not tested" and report.finished and not report.failed


async def test_a_target_may_postpone_and_may_end_a_link_over_bad_frames(cluster):
    def inward(wire, frame):
        if sum(not is_strict(each.map.get("body", b"\xa0")) for each in wire.sent) >= 3:
            wire.close()
        is_new = all(each.hash != frame.hash for each in wire.tamperer.seen)
        return [] if frame.n and frame.n % 3 == 0 and is_new else [frame]

    labels = ["WIRE-CBOR", "CHAN-FIT", "CHAN-ACK", "MSG-DATA", "TASK-RECEIVE"]
    report = await tampered(cluster, checks_for(labels), inward)
    assert findings(report, "fail") == {}
    assert [outcomes(report)[each] for each in ("WIRE-CBOR", "MSG-DATA")] == ["pass", "pass"]


@pytest.mark.parametrize("move", ["accept", "reject", "counter"])
async def test_a_worker_may_answer_each_offer_by_itself(cluster, move):
    target = await cluster.holon("tank")

    async def work():
        while True:
            await trio.sleep(0.003)
            for task in (await target.task.list(open=True)).tasks:
                if task.state == "offered":
                    with suppress(HolonError):
                        await getattr(target.task, move)(task.id, **{"price": 1} if move == "counter" else {})

    async with trio.open_nursery() as nursery:
        nursery.start_soon(work)
        report = await trial(cluster, target, checks_for(["TASK"]), cues=False)
        nursery.cancel_scope.cancel()
    assert findings(report, "fail") == {} and report.finished
    assert any("moved by itself" in each.reason for each in findings(report, "not tested").values())


async def test_a_target_that_takes_no_offer_fails_one_rule(cluster):
    fault = loses(lambda frame, wire: frame.kind == "task.offer")
    report = await tampered(cluster, checks_for(["TASK"]), cues=False, **fault)
    assert [each.rule for each in report.rules if each.outcome == "fail"] == ["TASK-OFFER"]


async def test_a_target_that_falls_silent_cuts_the_run_short(cluster):
    report = await tampered(cluster, **loses(lambda frame, wire: len(wire.tamperer.seen) > 30))
    assert (report.finished, report.failed) == (False, 1)
    assert "stopped answering" in findings(report, "not tested")["says_goodbye"].reason
    assert "still connected" in report.left[1]


async def test_a_target_that_floods_cuts_the_run_short(cluster, monkeypatch):
    monkeypatch.setattr(links, "FRAMES", 100)
    report = await tampered(cluster, **sends(lambda frame, wire: frame.n, lambda frame, wire: [frame] * 100))
    assert not report.finished
    assert "sent more than" in findings(report, "not tested")["says_goodbye"].reason


async def test_an_interrupted_run_still_tidies_up(cluster):
    target = await cluster.holon("tank")
    with trio.CancelScope() as scope:
        await trial(cluster, target, checks_for(["TASK-AGREE"]), tell=lambda cue: scope.cancel())
    assert [each.state for each in (await target.task.list()).tasks] == ["withdrawn"]
    assert await target.peers() == []


async def test_a_ticket_that_will_not_do_gets_a_quick_error(cluster):
    target = await cluster.holon("tank")
    used, expired = (await target.invite()).ticket, (await target.invite(expires="1m")).ticket
    await (await cluster.holon("guest")).join(used)
    await settle(61)
    read = read_ticket(used)
    for ticket, words in (
        (used[:-3], "not a valid ticket"),
        (used, "already been used"),
        (expired, "has expired"),
        (write_ticket(read.changed(secret=bytes(16))), "does not know"),
        (write_ticket(read.changed(addresses=())), "gives no address"),
        (write_ticket(read.changed(addresses=(f"/ip4/{cluster.lan.new_ip()}/tcp/1",))), "port is closed"),
    ):
        with trio.fail_after(1), pytest.raises(HolonError, match=words), unwrapped():
            await trial(cluster, target, ticket=ticket)


def test_an_unknown_rule_gets_an_error():
    with pytest.raises(HolonError, match="No rule that is tested here is called 'CHAN-FITS'"):
        checks_for(["CHAN-FITS"])
