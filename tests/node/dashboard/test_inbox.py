"""What the Inbox is told: what waits, how to reach the rest, and what has been delivered."""

import hashlib
from base64 import b64encode
from datetime import timedelta

import pytest

from holon_node.core.damage import damaged
from holon_node.core.reports import as_time
from holon_node.dashboard.inbox import indexes, rows, searches, task_order
from holon_node.work.tasks import requester_operations
from tests.kit.cluster import Resident, settle
from tests.node.automation.teams.test_teams import doublers, form, hire, worker
from tests.node.dashboard.visitors import visitor
from tests.node.peering.mailboxes.test_mail import apart, online
from tests.node.upkeep.retention.time_skips import WEEK, days_pass


async def person(machine, name="anna", role="operate"):
    """Their login, and their holon."""
    page = await visitor(machine, name, role)
    return page, Resident(machine, name, (await page.call("view.me"))["id"])


async def anna_and_tank(cluster, role="operate"):
    page, anna = await person(await cluster.machine(), role=role)
    tank = await cluster.holon("tank")
    await cluster.connect(anna, tank)
    return page, anna, tank


async def waiting(page):
    """The goals that wait, by kind. The badge must agree with the page."""
    await settle()
    inbox, me = await page.call("view.inbox"), await page.call("view.me")
    counted = sum(each["count"] for each in inbox["waiting"]) + inbox["unread_chats"]
    assert me["holons"][0]["waiting"] == counted and inbox["is_current"]
    return {each["kind"]: [task["goal"] for task in each["tasks"]] for each in inbox["waiting"]}


async def agreed(requester, worker, goal, **terms):
    task = await requester.task.offer(worker.name, goal, domain="chores", **terms)
    await settle()
    await worker.task.accept(task.id)
    await settle()
    return task.id


async def see(page, task, **more):
    row = (await page.call("view.thread", id=task))["row"]
    return await page.call("view.mark_seen", id=task, through=row["last_event"], **more)


async def everything(page, name, **arguments):
    """What all the steps of a list find, and how much each looked at."""
    found, steps, before = [], [], None
    while not steps or before:
        step = await page.call(name, **arguments, before=before)
        found, steps, before = found + step["items"], [*steps, step["examined"]], step["before"]
    return found, steps


@pytest.fixture
def small_slices(monkeypatch):
    monkeypatch.setattr(rows, "SLICE_ROWS", 4)
    monkeypatch.setattr(searches, "EXAMINED", 25)


async def test_a_requester_is_shown_each_thing_until_they_have_dealt_with_it(cluster):
    page, anna, tank = await anna_and_tank(cluster)
    task = (await anna.task.offer("tank", "Fill", domain="chores", deadline="10s")).id
    assert await waiting(page) == {}
    await tank.task.counter(task, price=0, deadline="20s")
    assert await waiting(page) == {"counter": ["Fill"]}
    await anna.task.revise(task)
    await settle()
    await tank.task.accept(task)
    await tank.task.ask(task, "How much?")
    assert await waiting(page) == {"question": ["Fill"]} and await see(page, task) == 1
    await anna.task.input(task, "All")
    await settle(30)
    assert await waiting(page) == {"overdue": ["Fill"]} and await see(page, task) == 0
    await tank.task.complete(task, "Full")
    assert await waiting(page) == {"result": ["Fill"]} and await see(page, task) == 1
    assert await see(page, task, unrated=True) == 0
    await tank.task.rate(task, "good")
    assert await waiting(page) == {}
    await tank.task.rate(task, "bad", why="Rude")
    failed, rated = await agreed(anna, tank, "Mend"), await agreed(anna, tank, "Sweep")
    await tank.task.fail(failed, "No parts")
    await tank.task.complete(rated)
    expected = {"failure": ["Mend"], "verdict": ["Fill"], "result": ["Sweep"]}
    assert await waiting(page) == expected
    await anna.machine.restart()
    assert await waiting(page) == expected
    await anna.task.rate(rated, "good")
    assert [await see(page, each) for each in (failed, task)] == [1, 0]


async def test_a_worker_is_shown_offers_replies_and_cancels(cluster):
    page, anna, tank = await anna_and_tank(cluster)
    task = (await tank.task.offer("anna", "Weed", domain="chores")).id
    assert await waiting(page) == {"offer": ["Weed"]}
    await anna.task.accept(task)
    await anna.task.ask(task, "Which bed?")
    assert await waiting(page) == {}
    await tank.task.input(task, "The first")
    assert await waiting(page) == {"answer": ["Weed"]}
    stale = (await page.call("view.thread", id=task))["row"]
    await tank.task.input(task, "No, the second")
    await settle()
    assert await page.call("view.mark_seen", id=task, through=stale["last_event"]) == 1
    assert (await page.call("view.thread", id=task))["row"]["news"] == "No, the second"
    assert await see(page, task) == 0
    await tank.task.cancel(task)
    assert await waiting(page) == {"failure": ["Weed"]}


async def test_an_old_task_comes_to_the_top_and_every_task_can_be_found(cluster, small_slices):
    page, anna, tank = await anna_and_tank(cluster)
    oldest = await agreed(anna, tank, "Order seed")
    await tank.task.progress(oldest, "Asking in München")
    for number in range(40):
        await tank.task.complete(await agreed(anna, tank, f"Chore {number}"), f"result {number}")
    await settle()
    since = as_time(anna.machine.clock.time_ms()).isoformat()
    await anna.task.offer("tank", "Newest", domain="chores")
    await tank.task.complete(oldest, {"supplier": "Bingenheim"})
    await settle()
    await anna.machine.restart()
    assert (await waiting(page))["result"] == ["Order seed", "Chore 39", "Chore 38", "Chore 37"]

    async def goals(listing="all", **wanted):
        found, steps = await everything(page, "view.tasks", listing=listing, wanted=wanted)
        assert max(steps) <= 30
        return [each["goal"] for each in found]

    chores = [f"Chore {number}" for number in reversed(range(40))]
    assert await goals() == ["Newest", *chores, "Order seed"]
    assert await goals("result") == ["Order seed", *chores]
    assert await goals("open") == await goals(since=since) == ["Newest"]
    assert await goals(words="bingenheim TANK") == await goals(words=" munchen ") == ["Order seed"]
    assert await goals(words="result 37", until=since) == ["Chore 37"]
    assert await goals(words="Newest", until=since) == []
    assert await goals(words=oldest[-6:]) == ["Order seed"]
    assert (await everything(page, "view.tasks", wanted={"words": "nowhere"})) == ([], [25, 17])
    second = (await page.call("view.tasks", listing="result"))["items"][1]
    assert await page.call("view.mark_all", kind="result", through=second["last_event"]) == 1
    await anna.machine.restart()
    assert await waiting(page) == {"result": ["Order seed"]}


async def test_a_quiet_chat_a_long_one_and_a_former_peers_stay_whole(cluster, small_slices):
    page, anna, tank = await anna_and_tank(cluster)
    quiet = await cluster.holon("quiet")
    await cluster.connect(anna, quiet)
    await quiet.send("anna", "The key is under the pot")
    await settle()
    await anna.disconnect("quiet")
    texts = [f"line {number}" for number in range(130)]
    await tank.send_many("anna", [{"text": each} for each in texts[:120]])
    await settle()
    await anna.machine.restart()
    await tank.send_many("anna", [{"text": each} for each in texts[120:]])
    await settle(30)
    chats = (await page.call("view.inbox"))["chats"]["chats"]
    assert [(each["name"], each["unread"], each["is_connected"]) for each in chats] == [
        ("tank", 130, True),
        ("quiet", 1, False),
    ]

    async def chat(peer=tank, **where):
        seen = await page.call("view.chat", peer=peer.id, **where)
        return seen, [each["event"]["data"]["text"] for each in seen["lines"]]

    assert (await chat(quiet))[1] == ["The key is under the pot"]
    newest, last = await chat()
    middle, before_that = await chat(before=newest["earlier"])
    oldest, first = await chat(before=middle["earlier"])
    assert first + before_that + last == texts and (oldest["earlier"], newest["later"]) == (None, None)
    assert (await chat(before=oldest["later"]))[1] == before_that and middle["later"] == 0
    (hit,), steps = await everything(page, "view.messages", wanted={"words": "POT"})
    assert (hit["name"], sum(steps), max(steps)) == ("quiet", 131, 25)
    (hit,), _ = await everything(page, "view.messages", peer=tank.id, wanted={"words": "line 42"})
    assert (await chat(at=hit["seq"]))[1][-11] == "line 42"
    assert await page.call("view.mark_read", peer=tank.id, through=2**40) == 1
    await tank.send("anna", "One more")
    await settle()
    assert (await chat())[0]["unread"] == 1


async def test_tasks_are_listed_by_time_whatever_their_ids(cluster, monkeypatch):
    page, anna, tank = await anna_and_tank(cluster)
    monkeypatch.setattr(searches, "FOUND", 2)
    for number, id in enumerate(["z" * 64, None, "0" * 16, None, "y" * 16, "1" * 16, None]):
        with monkeypatch.context() as patch:
            if id:
                patch.setattr(requester_operations, "_new_id", lambda _, id=id: id)
            await tank.task.offer("anna", str(number), domain="chores")
        await settle()
    await anna.task.reject("y" * 16)

    async def goals(listing):
        return "".join(each["goal"] for each in (await everything(page, "view.tasks", listing=listing))[0])

    assert (await goals("all"), await goals("open")) == ("6543210", "653210")
    monkeypatch.setattr(task_order, "MISPLACED", 3)
    await anna.machine.restart()
    assert await goals("all") == "0654321"  # the oldest is back at its id, and none is lost


async def test_nobody_agrees_to_terms_that_changed_after_they_were_read(cluster):
    page, anna, tank = await anna_and_tank(cluster)

    async def read(task):
        await settle()
        return {"id": task, "through": (await page.call("view.thread", id=task))["task"]["last_event"]}

    for domain, move, given, state in (
        ("chores", "task.accept", {"anyway": True}, "accepted"),
        ("approval", "approval.answer", {"approved": True}, "completed"),
    ):
        stale = await read(task := (await tank.task.offer("anna", "Weed", domain=domain)).id)
        await anna.task.counter(task, goal="Weed a row")  # from another device
        await settle()
        await tank.task.revise(task, goal="Weed the field")
        fresh = await read(task)
        refused = await page.post("view.agree", move=move, given=given, **stale)
        assert "changed since you read it" in refused.text and (await anna.task.show(task)).state == "offered"
        await page.call("view.agree", move=move, given=given, **fresh)
        assert (await anna.task.show(task)).state == state
    bed = await anna.machine.holon("bed")
    await cluster.connect(bed, tank)
    task = (await tank.task.offer("bed", "Drain", domain="chores")).id
    await settle()
    accept = {
        "move": "task.accept",
        "id": task,
        "through": (await bed.task.show(task)).last_event,
        "given": {},
    }
    assert (await page.post("view.agree", "bed", **accept)).status_code == 403
    await (await visitor(anna.machine, "olga", "own")).call("view.agree", "bed", **accept)
    assert [each.data["operation"] for each in (await bed.events(type="web.acted")).events] == ["task.accept"]


async def test_all_news_is_cleared_at_once_but_not_what_needs_an_answer_or_came_since(cluster):
    page, anna, tank = await anna_and_tank(cluster)
    await cluster.connect(anna, quiet := await cluster.holon("quiet"))
    await tank.task.complete(done := await agreed(anna, tank, "Fill"))
    late = await agreed(anna, tank, "Sweep", deadline="10s")
    await settle(20)
    await tank.task.fail(await agreed(anna, tank, "Mend"))
    await tank.task.offer("anna", "Weed", domain="chores")
    for each in (tank, quiet):
        await each.send("anna", "Old")
    await settle()
    shown = await page.call("view.inbox")
    await quiet.send("anna", "New")
    await tank.task.progress(late, "While she decides")
    await settle()
    assert shown["clearable"] == 5 and await page.call("view.mark_all", through=shown["last_event"]) == 2
    await anna.machine.restart()
    assert await waiting(page) == {"offer": ["Weed"]}
    assert [each["unread"] for each in (await page.call("view.chats"))["chats"]] == [1, 0]
    await tank.task.rate(done, "good")
    await tank.task.progress(late, "Soon")
    assert await waiting(page) == {"offer": ["Weed"]}  # neither is news
    await tank.task.complete(late)
    assert await waiting(page) == {"offer": ["Weed"], "result": ["Sweep"]}


async def test_a_page_for_a_task_that_is_gone_reads_no_other_task(cluster):
    page, anna, tank = await anna_and_tank(cluster)
    task = await agreed(anna, tank, "Fill")
    assert "has no such task" in (await page.post("view.thread", id=task[-8:])).text


async def test_an_unknown_peer_is_explained_without_commands(cluster):
    for role, step in (
        ("operate", "Ask the node's owner."),
        ("own", "To add one, use Connect in the Inbox."),
    ):
        page, _ = await person(await cluster.machine(), role=role)
        error = (await page.post("view.chat", peer="nobody")).json()["error"]
        assert error["fix"] == f"The Network page lists them. {step}"


async def test_a_long_thread_is_paged(cluster):
    page, anna, tank = await anna_and_tank(cluster)
    task = await agreed(anna, tank, "Count")
    for number in range(60):
        await tank.task.progress(task, str(number))
    await settle()
    latest = await page.call("view.thread", id=task)
    first = await page.call("view.thread", id=task, before=latest["earlier"])
    said = [each["event"]["data"].get("text") for each in first["steps"] + latest["steps"]]
    assert said == [None, None, *map(str, range(60))] and first["earlier"] is None


async def deliveries(page, name="view.chat", **which):
    await settle()
    seen = await page.call(name, **which)
    sent = [each["delivery"] for each in seen.get("lines") or seen["steps"] if each["delivery"]]
    return [f"{each['state']} {each['reason']}".strip() for each in sent]


async def test_each_message_and_move_says_whether_it_was_delivered(cluster):
    page, anna, tank = await anna_and_tank(cluster)
    task = await agreed(anna, tank, "Fill")
    await anna.send("tank", "first")
    await settle()
    await tank.machine.stop()
    await anna.send("tank", "second")
    await anna.send("tank", "third", expires="1m")
    await anna.task.cancel(task)
    assert await deliveries(page, peer="tank") == ["delivered", "waiting", "waiting"]
    assert await deliveries(page, "view.thread", id=task) == ["delivered", "waiting"]
    (row,) = (await page.call("view.inbox"))["tasks"]["items"]
    assert row["undelivered"]["type"] == "task.cancel_requested"
    await settle(120)
    await tank.machine.start()
    await settle(120)
    await tank.allow("anna", "introduce")
    await anna.send("tank", "fourth")
    refused = await anna.task.offer("tank", "More", domain="chores")
    expected = ["delivered", "delivered", "expired expired", "refused not-allowed"]
    assert await deliveries(page, peer="tank") == expected
    assert await deliveries(page, "view.thread", id=refused.id) == ["refused not-allowed"]
    listed = (await page.call("view.inbox"))["tasks"]["items"]
    assert [(each["refusal"], each["undelivered"]) for each in listed] == [
        ("not-allowed", None),
        (None, None),
    ]
    await anna.machine.restart()
    assert await deliveries(page, peer="tank") == expected
    assert (await page.call("view.inbox"))["chats"]["chats"][0]["has_failure"]
    assert await see(page, refused.id) == 1
    through = (await page.call("view.chat", peer="tank"))["news_through"]
    assert await page.call("view.mark_read", peer="tank", through=through) == 0


async def test_a_burst_of_messages_and_a_new_seat_leave_each_delivery_known(cluster):
    page, anna, tank = await anna_and_tank(cluster)
    await anna.send_many("tank", [{"text": "early"}] * 20)
    await settle()
    await tank.machine.stop()
    await anna.send_many("tank", [{"text": "late"}] * 20)
    await anna.key.change()
    await anna.send("tank", "from the new seat")
    assert await deliveries(page, peer="tank") == ["delivered"] * 20 + ["waiting"] * 21
    await tank.machine.start()
    await settle(120)
    assert await deliveries(page, peer="tank") == ["delivered"] * 41


async def test_what_is_left_with_a_mailbox_is_not_delivered(cluster):
    a, b, _ = await apart(cluster)
    async with online(a):
        page = await visitor(a.machine, "olga", "own")
        await a.send("birch", "Hello")
        await settle(60)
        assert (await page.call("view.chat", "alder", peer="birch"))["lines"][0]["delivery"][
            "state"
        ] == "mailbox"
    async with online(b):
        pass
    async with online(a):
        (line,) = (await page.call("view.chat", "alder", peer="birch"))["lines"]
        assert line["delivery"]["state"] == "delivered"


async def test_an_operator_attaches_as_themselves_and_a_file_that_is_not_here_says_so(cluster):
    page, anna, tank = await anna_and_tank(cluster)
    file = {"name": "a.txt", "size": 5, "hash": hashlib.sha256(b"hello").hexdigest()}
    await anna.machine.holon("bed")
    assert (await page.post("attachment.upload", "bed", file=file)).status_code == 403
    assert "256 MiB" in await page.call("view.room", size=2**30) and not await page.call("view.room", size=5)
    await page.call("attachment.upload", file=file, base64=b64encode(b"hello").decode())
    await page.call("send", peer="tank", files=[file], key="k1")
    await settle()
    assert await tank.attachment.read("a.txt") == "hello"
    await anna.apply("[attachments]\nlargest_mib = 0")
    theirs = await tank.attachment.add("b.txt", text="too much")
    await tank.send("anna", files=[theirs])
    await settle()
    seen = await page.call("view.chat", peer="tank", keys=["k1", "k2"])
    assert seen["stored"] == ["k1"] and seen["files"][file["hash"]]["state"] == "here"
    assert "larger than" in seen["files"][theirs.hash]["problem"]


async def test_a_teams_parts_are_shown_to_those_who_can_know_them(cluster):
    page, anna = await person(await cluster.machine())
    await hire(cluster, anna, "ada", worker(delay="1h"))
    await form(anna, sources=doublers(1))
    outside, ben = await person(await cluster.machine(), "ben")
    await ben.join((await anna.machine.node.holon("crew").invite(allow="task")).ticket)
    ours, theirs = [await each.task.offer("crew", "Do", domain="lists", input=[7]) for each in (anna, ben)]
    await settle(10)
    owner = await visitor(anna.machine, "anna", "own")
    for login, goal in ((page, ""), (owner, "Double 7")):
        parts = (await login.call("view.thread", id=ours.id))["parts"]
        assert [(each["name"], each["goal"]) for each in parts["holders"]] == [("ada", goal)]
    assert (await outside.call("view.thread", id=theirs.id))["parts"] == {"source": "untold", "holders": []}
    assert await waiting(page) == {}  # the offer of the role is no result to rate


async def test_nobody_sees_or_clears_what_is_not_theirs(cluster):
    viewer, anna, tank = await anna_and_tank(cluster, "view")
    ticket = (await tank.invite()).ticket
    await tank.send("anna", f"Use {ticket[:50]}\n{ticket[50:]} soon")
    await tank.task.complete(task := await agreed(anna, tank, "Fill"))
    await anna.machine.holon("bed")
    ben, owner = await visitor(anna.machine, "ben", "operate"), await visitor(anna.machine, "olga", "own")
    for name in ("inbox", "tasks", "thread", "chats", "chat", "messages", "workers", "mark_read", "mark_all"):
        assert [(await ben.post(f"view.{name}", each)).status_code for each in ("anna", "bed")] == [403, 403]
    await settle()
    for login, words, found in ((viewer, ticket[60:70], 0), (viewer, "soon", 1), (owner, ticket[60:70], 1)):
        assert len((await login.call("view.messages", "anna", wanted={"words": words}))["items"]) == found
    assert ticket[60:70] not in (await viewer.post("view.inbox")).text
    assert (await owner.post("view.mark_read", "anna", peer="tank", through=99)).status_code == 409
    assert (await viewer.post("view.mark_seen", id=task, through=1, unrated=True)).status_code == 409
    assert (await viewer.call("view.me"))["holons"][0]["waiting"] == 2


async def test_what_is_pruned_stops_waiting_and_leaves_no_row(cluster):
    page, anna, tank = await anna_and_tank(cluster)
    await anna.apply(WEEK)
    seen, unseen = [await anna.task.offer("tank", each, domain="chores") for each in ("Seen", "Unseen")]
    await settle()
    await tank.task.reject(seen.id)
    await tank.task.reject(unseen.id)
    await tank.send("anna", "Old news")
    await settle()
    assert await see(page, seen.id) == 2
    await anna.emit("last")
    await days_pass(10, anna)
    assert await waiting(page) == {} and (await page.call("view.me"))["holons"][0]["waiting"] == 0
    assert not anna.machine.store.tables["inbox_marks"]


async def test_the_inbox_says_when_it_has_not_read_everything(cluster, small_slices, monkeypatch):
    a, b = await cluster.pair()
    await b.send_many("alder", [{"text": "Hello"}] * 20)
    await settle()
    page = await visitor(a.machine, "olga", "own")
    await page.call("view.me")
    assert a.id not in a.machine.runtime.part(indexes.Indexes).by_holon  # until somebody looks
    monkeypatch.setattr(indexes, "SLICES_IN_A_CALL", 3)
    assert [(await page.call("view.inbox", "alder"))["is_current"] for _ in range(2)] == [False, True]

    def unreadable(*_):
        raise damaged("A page is damaged.")

    monkeypatch.setattr(rows, "seqs_after", unreadable)
    assert await page.call("view.me") and (await page.call("view.inbox"))["is_damaged"]


async def test_a_deadline_is_a_length_of_time_or_a_date_in_the_browsers_zone(cluster):
    page, anna, _ = await anna_and_tank(cluster)

    async def read(text, zone="Asia/Tokyo"):
        return (await page.post("view.deadline", text=text, zone=zone, offset_minutes=60)).json()

    day = f"{as_time(anna.machine.clock.time_ms()) + timedelta(9):%F}"
    assert (await read("in 1,5 h"))["seconds"] == 5400
    assert (await read(f"{day} 17:00"))["time"] == f"{day}T08:00:00Z"
    assert (await read(f"{day} 17:00", "../nowhere"))["time"] == f"{day}T16:00:00Z"
    for typed, complaint in {
        "soonish": "2 hours",
        "1.1.2001": "has passed",
        "9999-01-01": "10 years",
    }.items():
        assert complaint in (await read(typed))["error"]["problem"]
