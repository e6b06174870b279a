"""Logins, roles, and what each may see."""

import logging

import pytest
import trio

from holon_node import HolonError
from holon_node.core.features import features_of
from holon_node.core.hooks import Finding
from holon_node.core.operations import procedure
from holon_node.dashboard import logins
from holon_node.dashboard.feature import VIEWS
from tests.kit.cluster import settle
from tests.node.dashboard.visitors import Visitor, link, visitor
from tests.node.devices.setups import armed


def every_name(machine):
    return [*features_of(machine.runtime).operations, *(each.name for each in VIEWS)]


async def test_no_login_no_data(cluster):
    machine = (await cluster.holon("bed")).machine
    for token in ("none", await link(machine, "anna")):  # a link is no login either
        for name in every_name(machine):
            response = await Visitor(machine, token).post(name, "bed")
            assert response.status_code == 401 and "bed" not in response.text, name
    for path in ("/openapi.json", "/v1/events/feed", "/%2e%2e/files.py", "/pages"):
        assert (await Visitor(machine, "none").request("GET", path)).status_code == 401


async def test_a_link_works_once_and_not_after_its_time(cluster):
    machine = await cluster.machine()
    used, late = [Visitor(machine, await link(machine, "anna", expires="10m")) for _ in range(2)]
    statuses = []

    async def log_in():
        statuses.append((await used.request("POST", "/login")).status_code)

    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(log_in)
    assert sorted(statuses) == [200, 401, 401]
    await settle(601)
    assert "holon-node web" in (await late.request("POST", "/login")).json()["error"]["fix"]
    assert [each.link_expires for each in await machine.node.web.logins()] == [None]


async def test_a_login_survives_a_restart_and_no_token_is_kept_or_logged(cluster, caplog):
    caplog.set_level(logging.DEBUG)
    machine = await cluster.machine()
    token = await link(machine, "anna")
    anna = Visitor(machine, (await Visitor(machine, token).request("POST", "/login")).json()["token"])
    await machine.restart()
    assert (await anna.call("view.me"))["name"] == "anna"
    assert (await anna.request("POST", "/login")).status_code == 401  # a login breeds no others
    everything = repr(machine.store.contents()) + caplog.text
    assert "web.logged_in" in everything and token not in everything and anna.token not in everything


async def test_revoking_ends_the_live_feed_and_that_login_alone(cluster):
    machine = await cluster.machine()
    anna, ben = await visitor(machine, "anna", "own"), await visitor(machine, "ben", "own")
    statuses = []

    async def follow():
        statuses.append((await ben.post("events", type="never", wait="1h")).status_code)

    cluster.nursery.start_soon(follow)
    await settle()
    assert [each.person for each in await machine.node.web.revoke("ben")] == ["ben"] and not statuses
    await settle()
    assert statuses == [401] and (await ben.post("view.changes")).status_code == 401
    assert await anna.call("view.me")


async def test_whatever_declares_no_role_is_closed_to_all_but_owners(cluster):
    ran = []

    @procedure("added.later")
    async def added_later(call) -> None:
        ran.append(call.holon_id)

    machine = await cluster.machine()
    features_of(machine.runtime).operations["added.later"] = added_later
    every = (*features_of(machine.runtime).operations.values(), *VIEWS)
    owners_only = {each.name for each in every if each.role == "own"}
    assert "added.later" in owners_only
    for role in ("view", "operate"):
        person = await visitor(machine, role, role)
        for name in owners_only:
            assert (await person.post(name)).status_code == 403, name
    assert not ran
    await (await visitor(machine, "anna", "own")).call("added.later")
    assert ran


async def test_a_viewer_can_call_no_operation_at_all(cluster):
    machine = (await cluster.holon("bed")).machine
    viewer = await visitor(machine, "vera", "view")
    for name in features_of(machine.runtime).operations:
        assert [(await viewer.post(name, each)).status_code for each in ("vera", "bed")] == [403, 403], name


async def test_a_person_speaks_only_as_themselves_unless_they_own_the_node(cluster):
    bed, tank = await cluster.pair()
    ben, anna = await visitor(bed.machine, "ben", "operate"), await visitor(bed.machine, "anna", "own")
    equipment = {"outputs.on", "outputs.off", "outputs.set", "outputs.auto", "group.pause", "group.resume"}
    equipment |= {"settings", "set"}
    for name in set(features_of(bed.machine.runtime).operations) - {"stop_all"}:
        assert (await ben.post(name, "anna")).status_code == 403, name
        assert ((await ben.post(name, "alder")).status_code == 403) == (name not in equipment), name
    for name in ("inbox", "thread", "chat", "history", "story", "peer", "arrangement", "chart"):
        assert (await ben.post(f"view.{name}", "anna")).status_code == 403
    assert [each["name"] for each in (await ben.call("view.me"))["holons"]] == ["ben", "alder"]
    await anna.call("send", "alder", peer="birch", text="from the owner")
    await settle()
    assert await tank.texts() == ["from the owner"]


async def test_working_an_output_names_the_person_and_keeps_the_limits(cluster):
    bed, relay = await armed(cluster, more='max_on = "1m"')
    ben = await visitor(bed.machine, "ben", "operate")
    assert "max_on" in (await ben.post("outputs.on", "bed", name="valve", seconds=600)).text
    await ben.call("outputs.on", "bed", name="valve", seconds=30)
    cause, _ = await bed.why((await bed.history("output.on"))[0].seq)
    assert (cause.source, cause.data["operation"], relay.is_on) == ("person:ben", "outputs.on", True)


async def test_stopping_from_the_page_needs_no_disk(cluster):
    bed, relay = await armed(cluster)
    ben = await visitor(bed.machine, "ben", "operate")
    await ben.call("outputs.on", "bed", name="valve", seconds=300)
    bed.machine.store.full = True
    assert (await ben.post("outputs.on", "bed", name="valve", seconds=300)).status_code == 507
    assert (await ben.call("stop_all"))["ok"] and not relay.is_on


PRIVATE = """
agent.instructions = "HUSH instructions"
settings.password = "HUSH setting"

[groups.ask]
on = { type = "note.made", where = { "data.key" = "HUSH filter" } }
tracks = [{ name = "wait", wait_for = { delay = "1s" } }]
"""


@pytest.mark.parametrize("role", ["view", "operate"])
async def test_only_owners_see_instructions_secrets_messages_and_tickets(cluster, role):
    bed, peer = await cluster.pair()
    person, owner = await visitor(bed.machine, "vera", role), await visitor(bed.machine, "anna", "own")
    await bed.apply(PRIVATE)
    await owner.call("secret.set", "alder", name="TOPIC", value="HUSH secret")
    ticket = (await bed.invite()).ticket
    await peer.send("alder", "HUSH message")
    await bed.task.offer("birch", "HUSH goal", domain="work", input={"key": "HUSH input"})
    await bed.emit("note.made", {"text": f"Join with {ticket}", "key": "HUSH filter"}, streams=["alerts"])
    await bed.emit("note.made", {"key": "HUSH data"})
    await bed.machine.node.holon("anna").emit("diary.kept", {"text": "HUSH diary"}, streams=["alerts"])
    features_of(bed.machine.runtime).checks.append(lambda _: [Finding(level="problem", text="HUSH finding")])
    await settle(5)

    async def all_seen_by(who):
        seen = [
            await who.call(f"view.{each}", "alder") for each in ("me", "overview", "network", "arrangement")
        ]
        events = (await who.call("view.history", "alder"))["events"]
        seen += [await who.call("view.story", "alder", seq=each["seq"]) for each in events]
        return repr([seen, events, await who.call("view.peer", "alder", peer="birch")])

    owners, theirs = await all_seen_by(owner), await all_seen_by(person)
    for word in ("instructions", "setting", "message", "goal", "input", "filter", "data", "diary", "finding"):
        assert f"HUSH {word}" in owners
    assert ticket in owners and "HUSH secret" not in owners
    assert "HUSH" not in theirs and ticket[:40] not in theirs and "Join with [a ticket]" in theirs
    for words in ("HUSH", ticket[:20]):  # nor can they find out by searching
        assert (await person.call("view.history", "alder", words=words))["events"] == []


async def test_only_owners_see_a_move_ticket_a_token_or_a_login_link_that_was_pasted(cluster):
    bed = await cluster.holon("bed")
    ticket, token = (await bed.machine.node.move.here()).ticket, await link(bed.machine, "anna")
    programs = (await bed.token.new("app", ["send"])).token
    await bed.emit("note.made", {"text": (text := f"Use {ticket}, {programs} or /#login={token}.")})

    async def newest_text(name, role):
        person = await visitor(bed.machine, name, role)
        newest = (await person.call("view.history", "bed"))["events"][0]
        return (await person.call("view.story", "bed", seq=newest["seq"]))["causes"][-1]["data"]["text"]

    assert await newest_text("vera", "view") == "Use [a ticket], [a token] or /#login=[a token]."
    assert await newest_text("anna", "own") == text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),  # through a tunnel
        ({"host": "[::1]:7655"}, 200),
        ({"host": "pi.example.org", "origin": "https://pi.example.org"}, 200),
        ({"origin": "https://pi.example.org"}, 200),  # a proxy that rewrites Host
        ({"host": "other.example"}, 403),
        ({"host": "other.example", "origin": "http://other.example"}, 403),
        ({"host": "127.0.0.1.other.example"}, 403),
        ({"host": "other.example@localhost"}, 403),
        ({"host": "192.0.2.1:7655"}, 403),
        ({"host": "[oops"}, 403),
        ({"host": ""}, 403),
        ({"origin": "http://127.0.0.1:8123"}, 403),
        ({"origin": "null"}, 403),  # a surface's
    ],
)
async def test_host_and_origin_are_checked(cluster, headers, status):
    anna = await visitor(machine := await cluster.machine(), "anna", "own")
    await link(machine, "anna", url="HTTPS://pi.example.org:443/")
    for method, path in (("POST", "/v1/view/me"), ("GET", "/")):
        response = await anna.request(method, path, headers=headers)
        assert response.status_code == status
        assert "default-src 'none'" in response.headers["content-security-policy"]


async def test_a_link_is_for_a_person_and_a_guest_is_named(cluster, monkeypatch):
    machine = (await cluster.holon("bed")).machine
    with pytest.raises(HolonError, match="not a person's holon"):
        await link(machine, "bed")
    await link(machine, "anna")
    assert (await machine.node.web.link()).person == "anna"
    with pytest.raises(HolonError, match="Who is this link for"):
        await link(machine, None, role="view")
    with pytest.raises(HolonError, match="no path"):
        await link(machine, "anna", url="https://pi.example.org/holon")
    monkeypatch.setattr(logins, "LOGINS_ON_A_NODE", 2)
    with pytest.raises(HolonError, match="web revoke"):
        await link(machine, "anna")
    await settle(3600)
    await link(machine, "anna")  # links that have expired make room
