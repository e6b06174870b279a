"""The list of peers, and trust as the Network page is told it."""

import pytest

from holon_node import HolonError
from holon_node.core.operations import Call
from holon_node.dashboard.views import network, trust
from holon_node.peering.connections import peers
from holon_protocol.connections import State
from tests.kit.cluster import settle
from tests.node.dashboard.visitors import visitor


async def rated(requester, worker, domain, verdict, why="A private reason"):
    task = await requester.task.offer(worker.id, "A private goal", domain=domain, anyway=True)
    await settle()
    await worker.task.accept(task.id, anyway=True)
    await worker.task.complete(task.id, "A private result")
    await settle()
    await requester.task.rate(task.id, verdict, why=why)
    await settle()
    return task.id


async def goes_through(requester, worker, domain):
    try:
        task = await requester.task.offer(worker.id, "A trial", domain=domain)
    except HolonError:
        return False
    await settle()
    is_offered = (await requester.task.show(task.id)).state == "offered"
    if is_offered:
        await requester.task.cancel(task.id)
        await settle()
    return is_offered


async def test_each_domains_row_says_what_becomes_of_a_real_offer_in_each_direction(cluster):
    a, b = await cluster.pair()
    anna = await visitor(a.machine, "anna", "own")
    for domain, verdict in (("water", "good"), ("art", "bad"), ("music", "bad"), ("music", "bad")):
        await rated(a, b, domain, verdict)

    async def refusals():
        rows = (await anna.call("view.trust", "alder", peer=b.id))["domains"]
        found = {each["trust"]["domain"]: (each["ours_refused"], each["theirs_refused"]) for each in rows}
        for domain, (ours, theirs) in found.items():
            assert (await goes_through(a, b, domain), await goes_through(b, a, domain)) == (
                not ours,
                not theirs,
            )
        return found, [each["trust"]["domain"] for each in rows if each["is_picked"]]

    assert await refusals() == (
        {"water": (None, None), "art": (None, None), "music": ("trust", "trust")},
        ["water"],
    )
    await a.apply("[trust.domains]\nart = 0.45")
    await b.allow("alder", ["task:art"])
    await settle()
    assert await refusals() == (
        {"water": ("not-allowed", None)} | dict.fromkeys(("art", "music"), ("trust",) * 2),
        [],
    )
    await a.disconnect("birch")
    await settle()
    assert set((await refusals())[0].values()) == {("not-connected",) * 2}


async def test_every_domain_and_verdict_is_reached_and_only_an_owner_reads_a_verdicts_reason(
    cluster, monkeypatch
):
    monkeypatch.setattr(trust, "VERDICTS", 3)
    a, b = await cluster.pair()
    domains = [f"d{number}" for number in range(18)]
    tasks = [await rated(a, b, each, "good") for each in (*domains, *["d0"] * 4)]
    await b.task.answer_verdict(tasks[-1], "Thank you")
    await settle()
    anna, ben = await visitor(a.machine, "anna", "own"), await visitor(a.machine, "ben", "operate")
    pages = [await anna.call("view.trust", "alder", peer="birch", skip=each) for each in (0, trust.DOMAINS)]
    assert {each["trust"]["domain"] for page in pages for each in page["domains"]} == set(domains)
    assert set((await a.trust("birch")).domains) == set(domains)
    pages = [
        await anna.call("view.verdicts", "alder", peer="birch", domain="d0", skip=each) for each in (0, 3)
    ]
    verdicts = [each for page in pages for each in page["verdicts"]]
    assert [each["task"] for each in verdicts] == [*tasks[:17:-1], tasks[0]]
    assert (verdicts[0]["why"], verdicts[0]["answer"]) == ("A private reason", "Thank you")
    for name, more in (("trust", {}), ("verdicts", {"domain": "d0"})):
        seen = await ben.post(f"view.{name}", "alder", peer="birch", **more)
        assert "Thank you" in seen.text and "private" not in seen.text and tasks[-1] not in seen.text
        assert (await ben.post(f"view.{name}", "anna", peer="birch", **more)).status_code == 403


async def test_the_list_reaches_every_peer_once_and_none_of_another_persons(cluster, monkeypatch):
    monkeypatch.setattr(network, "EXAMINED", 70)
    machine = await cluster.machine()
    for name in ("bed", "tank"):
        await machine.holon(name)
    vera, _ = await visitor(machine, "vera", "view"), await visitor(machine, "anna", "own")

    def meet(step):
        for number in range(130):
            state = State.CONNECTED if number < 125 else State.BLOCKED
            peers.save(
                step, peers.PeerRecord(id=f"did:key:{number:09}", name=f"Peer {number // 2}", state=state)
            )

    for name in ("bed", "tank", "anna"):
        await Call(machine.runtime, name).decide(meet)

    async def listed(**wanted):
        pages = [await vera.call("view.peer_list", **wanted)]
        while pages[-1]["after"]:
            pages.append(await vera.call("view.peer_list", **wanted, after=pages[-1]["after"]))
        return [(each["holon"], each["id"]) for page in pages for each in page["peers"]]

    assert len(every := await listed()) == len(set(every)) == 2 * 125
    assert len(await listed(former=True)) == 2 * 5
    assert len(await listed(words=" EER 61")) == 2 * 2 and len(await listed(words="00000077")) == 2
    assert (await vera.post("view.peer_list", after="bed zz")).status_code == 400


async def test_what_the_page_says_follows_a_block_does_follow(cluster):
    bed = await cluster.holon("bed")
    machine = await cluster.machine()
    ben = await visitor(machine, "ben", "operate")
    own = machine.node.holon("ben")
    await own.join((await bed.invite(allow="message,task")).ticket, allow="message,task")
    accepted, waiting = [await bed.task.offer("ben", "Weed", domain="weeding") for _ in range(2)]
    await settle()
    await own.task.accept(accepted.id)
    await settle()
    await bed.machine.crash()
    await own.send("bed", "Goodbye")
    known = await ben.call("view.peer", peer="bed")
    assert (known["our_tasks"], known["their_tasks"], known["peer"]["undelivered"]) == (0, 2, 1)
    await ben.call("disconnect", peer=bed.id, block=True)
    await bed.machine.start()
    await own.task.complete(accepted.id, "Done")
    await settle(120)
    assert [each.data["text"] for each in await bed.history("message.received")] == ["Goodbye"]
    assert (await bed.task.show(accepted.id)).state == "completed"
    with pytest.raises(HolonError, match="may no longer offer"):
        await own.task.accept(waiting.id)
    assert (await ben.call("unblock", peer=bed.id))["state"] == "disconnected"


async def test_trust_never_says_that_a_blocked_peer_gets_work(cluster):
    a, b = await cluster.pair()
    await rated(a, b, "water", "good")
    before = await a.trust(b.id, domain="water")
    await a.disconnect(b.id, block=True)
    for domain in (None, "water"):
        after = await a.trust(b.id, domain=domain)
        assert (after.status, after.eligible, after.open_tasks) == ("refused", False, 0)
        assert "blocked" in after.remedy
    assert before.status == "accepted" and after.score == pytest.approx(before.score, abs=0.01)
