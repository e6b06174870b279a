"""A token does all that its grants say, and nothing else."""

import hashlib
import json
from base64 import b64decode, b64encode

import pytest
import trio

from holon_node.assembly.features import FEATURES
from holon_node.core.credentials import without_credentials
from holon_node.core.errors import HolonError
from holon_node.core.features import Features
from holon_node.core.http.paths import path_of
from holon_node.gateways.tokens.grants import exposures
from holon_node.work.tasks import task_reports
from holon_protocol import tickets
from tests.kit.cluster import settle
from tests.node.gateways.programs import Program, client_of

DECLARED = Features(FEATURES)


async def test_two_programs_see_a_task_with_a_question_and_a_file_through(cluster, nursery):
    a, b = await cluster.pair()
    shop = await Program.of(a, "task:print", "attachment", "trust", name="shop")
    printer = await Program.of(b, "task.serve:print", "attachment.read", name="printer")
    offers = await nursery.start(printer.feed, "task.serve", "domain=print")

    content = bytes(range(256)) * 8
    file = {"name": "a.bin", "size": len(content), "hash": hashlib.sha256(content).hexdigest()}
    await shop.call("attachment.upload", file=file, base64=b64encode(content).decode())
    task = (await shop.call("task.offer", peer="birch", goal="Print", domain="print", files=[file]))["id"]
    await settle()
    await printer.call("task.claim", id=offers[0]["id"])
    await printer.call("attachment.wait", file=file)
    assert b64decode(await printer.call("attachment.read", file=file, base64=True)) == content
    await printer.call("task.ask", id=task, text="Colour?")
    await shop.call("events", task=task, type="task.asked", wait="1m")
    await shop.call("task.input", id=task, text="Yes")
    answers = await printer.call("events", task=task, type="task.input", wait="1m")
    await printer.call("task.complete", id=task, result=answers["events"][0]["data"]["text"])
    assert (await shop.call("task.wait", id=task))["result"] == "Yes"
    await shop.call("task.rate", id=task, verdict="good")
    assert 0 < (await shop.call("trust", peer="birch"))["score"] <= 1

    assert [each.source for each in await a.history("task.offered")] == ["token:shop"]
    assert [each.source for each in await b.history("task.completed")] == ["token:printer"]
    assert "task.offer:print" in await printer.refusal("task.offer", peer="alder", goal="x", domain="print")
    assert await nursery.start(printer.feed, "task.serve", "domain=scan") == 403
    other = await a.task.offer("birch", "Scan", domain="scan")
    await settle()
    assert "lacks the grant events" in await printer.refusal("events", task=other.id)
    await printer.refusal("task.claim", id=other.id)


async def test_what_is_not_declared_open_is_closed_to_the_widest_token(cluster, nursery):
    holon, opened = await cluster.holon("alder"), exposures(DECLARED)
    widest = {each.permission for name, each in opened.items() if name != "token.self"}
    program = await Program.of(holon, *widest, *DECLARED.token_grants)
    before = await holon.history()
    closed = DECLARED.operations.keys() - opened.keys()
    assert {
        "token.new",
        "token.revoke",
        "token.list",
        "listen",
        "grant",
        "code",
        "invite",
        "web.link",
    } <= closed
    assert {"secret.set", "backup", "key.export", "allow", "join", "new", "transcript"} <= closed
    for name in closed:
        assert await program.refusal(name) == f"No token can call {name}."
    assert await holon.history() == before
    assert (await program.call("token.self"))["operations"] == sorted(opened)


async def test_a_scope_is_kept_to(cluster, nursery):
    a, b = await cluster.pair()
    await cluster.connect(a, await cluster.holon("cedar"))
    program = await Program.of(a, "send:birch", "emit:door", "events:door", "find")
    seen = await nursery.start(program.feed, "events.feed")
    await program.call("send", peer="Birch", text="Ring")
    await program.call("send_lines", peer="birch", lines=["Ring"])
    await program.refusal("send", peer="cedar", text="Ring")
    await program.refusal("send_lines", peer="cedar", lines=["Ring"])
    assert "attachment.read" in await program.refusal(
        "send", peer="birch", files=[(await a.attachment.add("a", "b")).hash]
    )
    await program.call("emit", type="door.rang", streams=["door"])
    await program.refusal("emit", type="door.rang", streams=["door", "alerts"])
    await program.refusal("emit", type="door.rang")
    await program.refusal("events", stream="messages")
    await program.refusal("peers")
    await program.call("find", domain="water")
    assert (
        await program.refusal("find", domain="water", at=f"{b.machine.ip}:7654")
        == "Only the owner can give at."
    )
    await settle()
    assert [each["type"] for each in seen] == ["door.rang"]
    assert (await program.call("events"))["events"] == seen
    assert await b.texts() == ["Ring", "Ring"]


async def test_a_grant_for_one_sensor_opens_only_that(cluster):
    holon = await cluster.holon("bed")
    await holon.apply('[mqtt]\nhost = "broker"\n[sensors.soil]\ntopic = "soil"\n[sensors.air]\ntopic = "air"')
    program = await Program.of(holon, "sensors.soil")
    assert (await program.call("sensors.status", name="soil"))["state"] == "waiting"
    assert "sensors.air.status" in await program.refusal("sensors.status", name="air")
    await program.refusal("sensors.list")
    assert (await program.call("token.self"))["operations"] == [
        *("sensors.read", "sensors.series", "sensors.status", "token.self")
    ]


async def test_a_token_belongs_to_one_holon(cluster):
    alder = await cluster.holon("alder")
    birch = await alder.machine.holon("birch")
    program = await Program.of(alder, "emit", "status", "doctor")
    assert [each["name"] for each in (await program.call("status"))["holons"]] == ["alder"]
    await birch.apply('[webhooks.door]\nscheme = "bearer"')
    assert "birch: " in repr(await alder.machine.node.doctor())
    diagnosis = repr(await program.call("doctor"))
    assert "alder is well" in diagnosis and "birch" not in diagnosis
    for acting, status in (
        ("Alder", 200),
        (alder.id, 200),
        ("birch", 403),
        (birch.id, 403),
        ("nobody", 403),
        ("", 403),
    ):
        response = await program.client.post("/v1/emit", params={"as": acting}, json={"type": "note"})
        assert response.status_code == status and "birch" not in response.text
    assert await birch.history("note") == [] and await birch.token.list() == []


async def test_a_token_cannot_widen_itself_through_a_group_or_through_what_it_reads(cluster):
    a, b = await cluster.pair()
    program = await Program.of(a, "configure:groups", "events")
    group = '\n[groups.leak]\non = "note"\nmay = ["send"]\n[[groups.leak.tracks]]\nname = "t"\ncode = "1"'
    refusal = await program.refusal("apply", text=(await a.config()).text + group)
    assert refusal.endswith("the grant send. The token program lacks it.")

    wider, ticket = (await a.token.new("wider", ["task"])).token, (await a.invite()).ticket
    await b.send("alder", f"Use {wider[:30]}\n{wider[30:]} or {ticket}.")
    await settle()
    (message,) = (await program.call("events", type="message.received"))["events"]
    assert message["data"]["text"] == "Use [a token] or [a ticket]."


@pytest.mark.parametrize("holon", ["holon1", "Parts1", "holonmove1", "holon1 u", "holon1-upstairs"])
async def test_a_sentence_is_not_taken_for_a_ticket(cluster, holon):
    a, b = await cluster.pair()
    goal = f"Ask {holon} to water the beds in the north greenhouse and then report back to anna before noon"
    task = await a.task.offer("birch", goal, domain="water")
    await settle()
    assert (await (await Program.of(b, "task.serve")).call("task.show", id=task.id))["goal"] == goal


def test_every_kind_of_ticket_is_blanked_however_it_was_wrapped():
    node = "12D3KooWRNvGDTcvBezEWmk4UFLrVtCHh9qn7snyT2P8rSMF1L4Z"
    common = {"node": node, "addresses": (), "secret": bytes(16)}
    drop = tickets.Drop.model_construct(node=node, addresses=(), key=bytes(32))
    for written in (
        tickets.write_ticket(tickets.Ticket(key=bytes(32), **common)),
        tickets.write_ticket(tickets.Ticket.model_construct(key=bytes(32), mailbox=drop, **common)),
        tickets.write_machine_ticket(tickets.MachineTicket(parts=(), **common)),
        tickets.write_move_ticket(tickets.MoveTicket(**common)),
    ):
        start = written.index("1") + 1
        broken = (
            f"{written[:at]}{gap}{written[at:]}" for at in range(start, 30) for gap in ("\r\n", " ", "-")
        )
        for pasted in (written, written.upper(), *broken):
            assert without_credentials(json.dumps(pasted).encode()) == b'"[a ticket]"'
            said = json.dumps(f"Use {pasted} and then\nwater it or {pasted} today").encode()
            assert (
                json.loads(without_credentials(said))
                == "Use [a ticket] and then\nwater it or [a ticket] today"
            )
        for gap in (" ", "\n> "):
            spaced = written[:start] + gap.join(written[at : at + 4] for at in range(start, len(written), 4))
            assert without_credentials(json.dumps(f"{spaced} is it").encode()) == b'"[a ticket] is it"'
        for at in range(start + 8, len(written)):
            damaged = f"{written[:at]} zz {written[at:]} {written}, ok"
            assert without_credentials(damaged.encode()) == b"[a ticket] [a ticket], ok"


async def test_a_token_for_one_domain_lists_the_tasks_of_that(cluster):
    a, _ = await cluster.pair()
    for domain in ("water", "private"):
        await a.task.offer("birch", domain, domain=domain)
    program = await Program.of(a, "task:water", "emit:door")
    assert [each["goal"] for each in (await program.call("task.list"))["tasks"]] == ["water"]
    assert "task.list:private" in await program.refusal("task.list", domain="private")
    await (await Program.of(a, "task.show:water", name="other")).refusal("task.list")
    assert "only for door" in (await program.post("emit", type="door.rang")).json()["error"]["fix"]


@pytest.mark.parametrize("limit", ["PAGE_TASKS", "_EXAMINED"])
@pytest.mark.parametrize("named", [{}, {"domain": "water"}])
async def test_a_cursor_is_never_a_task_of_another_domain(cluster, monkeypatch, limit, named):
    monkeypatch.setattr(task_reports, limit, 2)
    a, _ = await cluster.pair()
    domains = ["private"] * 4 + ["water", "private", "private", "water", "water"] + ["private"] * 3
    offered = [await a.task.offer("birch", "Go", domain=each) for each in domains]
    ours = sorted(each.id for each in offered if each.domain == "water")
    program = await Program.of(a, "task:water")
    pages = [await program.call("task.list", **named)]
    while cursor := pages[-1]["cursor"]:
        assert cursor in ours
        pages.append(await program.call("task.list", after=cursor, **named))
    assert [task["id"] for page in pages for task in page["tasks"]] == ours


@pytest.mark.parametrize("grant", ["task.serve", "task.serve:water"])
async def test_serving_a_domain_does_not_open_the_holons_own_requests(cluster, nursery, grant):
    a, b = await cluster.pair()
    task = (await a.task.offer("birch", "Private", domain="water")).id
    await settle()
    await b.task.counter(task, goal="Other")
    await settle()
    server = await Program.of(a, grant)
    for operation in ("task.show", "task.accept", "task.reject", "task.claim"):
        await server.refusal(operation, id=task)
    await server.refusal("events", task=task)
    assert await nursery.start(server.feed, "events.feed", f"task={task}") == 403
    both = await Program.of(a, grant, "task.show:water", name="both")
    assert (await both.call("task.show", id=task))["goal"] == "Private"


async def test_a_token_and_a_path_read_the_same_as_people_paste_them(cluster):
    holon = await cluster.holon("alder")
    await holon.apply('[webhooks.door]\nscheme = "bearer"')
    program = await Program.of(holon, "metrics", "webhook:door")
    token = program.token
    for pasted in (f'"{token}"', f"'{token}'", f"Bearer {token}", token.upper(), f"<{token}>"):
        assert (await Program(holon, pasted).call("token.self"))["name"] == "program"
    for wrong in ('""', "Bearer", token[:-1], f"{token}a"):
        assert (await Program(holon, wrong).post("token.self")).status_code == 401
    for method, path in (
        ("GET", "/metrics/"),
        ("GET", "//metrics"),
        ("POST", "//v1/token/self"),
        ("POST", "//webhooks/Alder/Door/"),
    ):
        assert (await program.client.request(method, f"http://127.0.0.1{path}")).status_code == 200
        assert (await client_of(holon).request(method, f"http://127.0.0.1{path}")).status_code == 401


async def test_revoking_ends_feeds_and_waits_at_once(cluster, nursery):
    holon = await cluster.holon("alder")
    program, other = await Program.of(holon, "events"), await Program.of(holon, "events", name="other")
    ended, goes_on = [await nursery.start(each.feed, "events.feed", "type=note") for each in (program, other)]
    answers = []

    async def wait():
        answers.append((await program.post("events", type="note", wait="1h")).status_code)

    nursery.start_soon(wait)
    await settle()
    await holon.token.revoke("Program")
    await holon.emit("note")
    await settle()
    assert ended == [None] and answers == [401] and [each["type"] for each in goes_on] == ["note"]
    await holon.token.new("program", ["events"])  # its name does not bring it back, nor does a restart
    await holon.machine.restart()
    assert (await program.post("events")).status_code == 401
    assert [each["type"] for each in (await other.call("events", type="token.*"))["events"]] == [
        *("token.made", "token.made", "token.revoked", "token.made")
    ]


async def test_a_wrong_token_gets_401_everywhere_and_records_nothing(cluster):
    holon = await cluster.holon("alder")
    token = (await holon.token.new("program", ["emit"])).token
    stored = holon.machine.store.contents()
    assert token[11:] not in repr(stored) and token[11:] not in repr(await holon.token.list())
    wrong = [
        "",
        "Bearer",
        f"Bearer {token[:-1]}",
        f"Bearer {token}a",
        f"Basic {token}",
        token,
        "Bearer ü".encode(),
    ]
    for on_tcp in (True, False):
        for header in wrong:
            for path in ("/v1/emit", "/v1/no/such"):
                client = client_of(holon, on_tcp=on_tcp)
                response = await client.post(path, json={"type": "note"}, headers={"authorization": header})
                assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    for name in DECLARED.operations:
        assert (await client_of(holon).post(path_of(name))).status_code == 401
    assert holon.machine.store.contents() == stored
    response = await client_of(holon).post(
        "/v1/emit", json={"type": "n"}, headers={"authorization": f"bearer  {token} "}
    )
    assert response.status_code == 200


async def test_rates_and_bodies_have_limits(cluster):
    holon = await cluster.holon("alder")
    program = await Program.of(holon, "emit", rate=1)
    answers = [await program.post("emit", type="note") for _ in range(11)]
    assert [each.status_code for each in answers] == [200] * 10 + [429]
    assert len(await holon.history("note")) == 10
    await trio.sleep(int(answers[-1].headers["retry-after"]))
    await program.call("emit", type="note")
    await trio.sleep(10)
    await program.call("emit", type="note", data={"text": "x" * 500_000})
    assert (await program.post("emit", type="note")).status_code == 429
    await trio.sleep(10)
    assert (await program.client.post("/v1/emit", content=b" " * (17 << 20))).status_code == 413


async def test_grants_are_read_as_people_type_them(cluster):
    holon = await cluster.holon("alder")
    made = await holon.token.new(
        " My-App ", ["Send, task.*:Water", "status,", "webhook:door", "configure:roles", "send"]
    )
    assert (made.name, made.may) == (
        "my-app",
        ("send", "task:water", "status", "webhook:door", "configure:roles"),
    )
    for may, problem in {
        "sned": "Did you mean send?",
        "http:https://example.org": "not a grant that a token can hold",
        "token.new": "not a grant that a token can hold",
        "*": "not a grant that a token can hold",
        "status:all": "it takes no scope",
        "send:": "nothing follows the colon",
        "task.ofer": "task.offer",
        " , ": "at least one grant",
    }.items():
        with pytest.raises(HolonError) as raised:
            await holon.token.new("other", [may])
        assert problem in str(raised.value)
    with pytest.raises(HolonError, match="my-app already"):
        await holon.token.new("my-app", ["send"])


async def test_an_event_with_a_key_is_recorded_once_for_each_caller(cluster):
    holon = await cluster.holon("alder")
    first = await holon.emit("order.paid", {"order": 7, "sum": 3}, key="7")
    await holon.machine.restart()
    assert await holon.emit("order.paid", {"sum": 3, "order": 7}, key="7") == first
    with pytest.raises(HolonError, match="already used for something else"):
        await holon.emit("order.paid", {"order": 8}, key="7")
    program = await Program.of(holon, "emit")
    for _ in range(2):
        await program.call("emit", type="order.paid", key="7")
    assert [each.source for each in await holon.history("order.paid")] == ["owner", "token:program"]
