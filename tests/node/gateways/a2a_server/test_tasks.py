"""A caller's messages are ordinary tasks, and the caller sees all that becomes of them."""

from base64 import b64decode, b64encode

import pytest
import trio

from holon_node.gateways.a2a_server import methods, records, task_views
from tests.kit.cluster import Resident, settle


def state(item):
    return item["status"]["state"].removeprefix("TASK_STATE_")


def words(message):
    return "".join(part.get("text", "") for part in message["parts"])


def told(stream):
    """Each item in short: a status as its state and words, and an artifact as its parts."""
    short = []
    for item in stream:
        if "artifactUpdate" in item:
            short.append(item["artifactUpdate"]["artifact"]["parts"])
        else:
            update = item.get("task") or item["statusUpdate"]
            short.append(f"{state(update)} {words(update['status'].get('message', {'parts': []}))}".strip())
    return short


async def offered(holon):
    await settle()
    return (await holon.task.list()).tasks[-1]


async def beside(call, work):
    """Makes a call that waits, while the holon works."""
    async with trio.open_nursery() as nursery:
        nursery.start_soon(work)
        return await call


async def test_a_stream_has_every_update_in_order_and_stops_at_a_question(served):
    holon, crm = await served()

    async def ask():
        task = await offered(holon)
        assert (task.goal, task.input, task.domain, task.name) == ("Water", {"litres": 3}, "water", "crm")
        await holon.task.accept(task.id)
        for step in range(30):
            await holon.task.progress(task.id, f"step {step}")
        await settle(10)  # long enough for keep-alive comments
        await holon.task.ask(task.id, "Which bed?")

    message = crm.message("Water", {"data": {"litres": 3.0}})
    stream = await beside(crm.call("SendStreamingMessage", message=message), ask)
    steps = [f"WORKING step {step}" for step in range(30)]
    assert told(stream) == ["SUBMITTED", "WORKING", *steps, "INPUT_REQUIRED Which bed?"]
    task = stream[0]["task"]

    async def finish():
        await settle()
        assert [each.data["text"] for each in await holon.history("task.input")] == ["The north one"]
        await holon.task.complete(task["id"], {"litres": 3, "note": None}, text="Done")

    answer = crm.message("The north one", taskId=task["id"])
    stream = await beside(crm.call("SendStreamingMessage", message=answer), finish)
    result = [{"data": {"litres": 3, "note": None}, "mediaType": "application/json"}]
    assert told(stream) == ["WORKING", result, "COMPLETED Done"]

    history = (await crm.get(task))["history"]
    ours = [(each["messageId"], words(each)) for each in history if each["role"] == "ROLE_USER"]
    assert ours == [(message["messageId"], "Water"), (answer["messageId"], "The north one")]
    assert [words(each) for each in (await crm.get(task, historyLength=2))["history"]] == [
        "The north one",
        "Done",
    ]
    assert "history" not in await crm.get(task, historyLength=0)
    received = await holon.history("a2a.received", task=task["id"])
    assert [(each.source, each.data["message_id"]) for each in received] == [
        ("token:crm", id) for id, _ in ours
    ]


async def test_a_group_does_a_callers_task(served):
    holon, crm = await served()
    await holon.apply(
        """
        [charter]
        domains = ["water"]
        [groups.pour]
        serves = "water"
        [[groups.pour.tracks]]
        name = "pour"
        code = 'offer.goal.upper()'
        """
    )
    task = (await crm.call("SendMessage", message=crm.message("pour")))["task"]
    assert (state(task), task["artifacts"][0]["parts"]) == ("COMPLETED", [{"text": "POUR"}])


async def test_a_team_passes_a_callers_task_to_a_person(cluster, served):
    founder, anna = await cluster.holon("founder"), await cluster.holon("anna", human=True)
    await cluster.connect(founder, anna)
    made = await founder.team.new("desk", purpose="Edit")
    (vacancy,) = (await founder.team.add("desk", "anna", role="editing")).vacancies
    await settle()
    await anna.task.accept(vacancy.task)
    await founder.team.wait("desk")
    _, crm = await served(holon=Resident(founder.machine, "desk", made.id))

    async def edit():
        await settle(5)
        (part,) = (await anna.task.list(open=True)).tasks
        await anna.task.accept(part.id)
        await anna.task.complete(part.id, (await anna.attachment.read(part.files[0])).replace("eh", "he"))

    message = crm.message("Fix it", {"raw": b64encode(b"Teh").decode(), "filename": "draft.md"})
    task = (await beside(crm.call("SendMessage", message=message), edit))["task"]
    assert task["artifacts"][0]["parts"] == [{"text": "The"}]


async def test_a_subscriber_misses_nothing_across_a_crash(served):
    holon, crm = await served()
    task = await crm.send("Water")
    await holon.task.accept((await offered(holon)).id)
    await holon.task.progress(task["id"], "before")
    await holon.machine.restart()
    await holon.task.ask(task["id"], "Still there?")
    await settle()

    async def finish():
        await settle()
        await crm.send("Yes", taskId=task["id"])
        await settle()
        await holon.task.complete(task["id"], "Watered")

    stream = await beside(crm.call("SubscribeToTask", id=task["id"]), finish)
    assert [words(each) for each in stream[0]["task"]["history"]] == ["Water", "before", "Still there?"]
    assert told(stream) == ["INPUT_REQUIRED Still there?", "WORKING", [{"text": "Watered"}], "COMPLETED"]
    assert (await crm.refusal(crm.call("SubscribeToTask", id=task["id"]))).reason == "UNSUPPORTED_OPERATION"


async def test_a_repeated_message_id_makes_no_second_move(served):
    holon, crm, erp = await served("crm", "erp")
    sent = []

    async def send():
        sent.append(await crm.send("Water", {"data": {"a": 1, "b": 2}}, messageId="same"))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(send)
        nursery.start_soon(send)
    await holon.machine.restart()
    sent.append(await crm.send("Water", {"data": {"b": 2, "a": 1}}, messageId="same"))
    assert len({(each["id"], each["contextId"]) for each in sent}) == 1
    assert "Give each its own" in str(await crm.refusal(crm.send("Drain", messageId="same")))

    await holon.task.accept((await offered(holon)).id)
    await settle()
    for _ in range(2):
        await crm.send("More", taskId=sent[0]["id"], messageId="more")
    assert (await erp.send("Water", messageId="same"))["id"] != sent[0]["id"]
    await settle()
    assert (len(await holon.history("task.offered")), len(await holon.history("task.input"))) == (2, 1)


async def test_a_caller_never_sees_anothers_tasks(served):
    holon, crm, erp = await served("crm", "erp")
    task = await crm.send("Secret", {"raw": "c2VjcmV0", "filename": "plan.txt"}, contextId="shared")
    url = task["history"][0]["parts"][1]["url"]
    await holon.task.accept((await offered(holon)).id)
    assert (await crm.http("GET", url)).content == b"secret"

    async def is_shut_out(other):
        for method in ("GetTask", "CancelTask", "SubscribeToTask"):
            assert (await other.refusal(other.call(method, id=task["id"]))).reason == "TASK_NOT_FOUND"
        assert (await other.refusal(other.send("Hello", taskId=task["id"]))).reason == "TASK_NOT_FOUND"
        assert task["id"] not in str(await other.call("ListTasks", contextId="shared"))
        assert (await other.http("GET", url)).status_code == 404

    await is_shut_out(erp)
    await erp.send("Mine", contextId="shared", referenceTaskIds=[task["id"]])
    assert (await offered(holon)).follows is None
    await is_shut_out(erp)

    await holon.token.revoke("crm")
    await settle()
    assert (await holon.task.show(task["id"])).state == "cancelled"
    _, namesake = await served("crm", holon=holon)
    await namesake.send("Mine")
    await is_shut_out(namesake)


async def test_files_go_both_ways_and_large_ones_by_url(served, monkeypatch):
    monkeypatch.setattr(task_views, "INLINE_BYTES", 1000)
    holon, crm = await served()
    picture, film = bytes(range(256)), bytes(range(251)) * 1200
    link = {"url": "http://127.0.0.1:9/plan.pdf", "filename": "plan.pdf"}
    task = await crm.send("Look", {"raw": b64encode(picture).decode(), "filename": "../../bed.png"}, link)
    theirs = await offered(holon)
    assert theirs.goal == "Look\nplan.pdf, not fetched: http://127.0.0.1:9/plan.pdf"
    assert [each.name for each in theirs.files] == ["bed.png"]
    assert b64decode(await holon.attachment.read(theirs.files[0], base64=True)) == picture

    await holon.task.accept(theirs.id)
    large = await holon.attachment.add("film ü.mp4", base64=b64encode(film))
    await holon.task.complete(theirs.id, files=[large, await holon.attachment.add("notes.txt", "Dry")])
    await settle()
    (by_url,), (inline,) = (each["parts"] for each in (await crm.get(task))["artifacts"])
    assert inline == {"raw": "RHJ5", "filename": "notes.txt", "mediaType": "text/plain"}
    fetched = await crm.http("GET", by_url["url"])
    assert (fetched.content, fetched.headers["content-type"]) == (film, "video/mp4")

    unsent = await holon.attachment.add("private.txt", "Not for callers")
    assert (await crm.http("GET", by_url["url"].replace(large.hash, unsent.hash))).status_code == 404
    await holon.attachment.remove(large)
    assert (await crm.http("GET", by_url["url"])).status_code == 410


async def test_a_cancel_ends_an_open_task_and_no_other(served):
    holon, crm = await served()
    waiting, working, done = [await crm.send(goal) for goal in ("One", "Two", "Three")]
    await settle()
    for task in (working, done):
        await holon.task.accept(task["id"])
    await holon.task.complete(done["id"], "Done")  # the cancel below may cross this
    assert (await crm.refusal(crm.call("CancelTask", id=done["id"]))).reason == "TASK_NOT_CANCELABLE"
    for task in (waiting, working, working):
        assert state(await crm.call("CancelTask", id=task["id"])) == "CANCELED"
    assert [each.state for each in (await holon.task.list()).tasks].count("cancelled") == 1
    assert (await crm.refusal(crm.send("More", taskId=working["id"]))).reason == "UNSUPPORTED_OPERATION"


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("reject", "REJECTED No"), ("fail", "FAILED No"), (None, "REJECTED Nobody accepted the task in time.")],
)
async def test_a_caller_learns_why_there_is_no_result(served, ending, expected):
    holon, crm = await served()
    task = await crm.send("Water")
    await settle()
    if ending == "fail":
        await holon.task.accept(task["id"])
    if ending:
        await getattr(holon.task, ending)(task["id"], "No")
    trio.lowlevel.current_clock().jump(0 if ending else 86_400)
    await settle()
    assert told([{"task": await crm.get(task)}]) == [expected]


async def test_last_words_with_no_result_answer_as_a_message(served):
    holon, crm = await served()

    async def reply():
        await holon.task.accept(task_id := (await offered(holon)).id)
        await holon.task.complete(task_id, text="Good morning")

    message = (await beside(crm.call("SendMessage", message=crm.message("Hello")), reply))["message"]
    assert (words(message), message["role"]) == ("Good morning", "ROLE_AGENT")
    await crm.send("And now?", contextId=message["contextId"])
    assert (await offered(holon)).follows == message["taskId"]


async def test_a_counter_is_a_question_and_no_reply_agrees_to_a_price(served):
    holon, crm = await served()
    task = await crm.send("Water all beds")
    assert "not been accepted" in str(await crm.refusal(crm.send("Hurry", taskId=task["id"])))
    await holon.task.counter((await offered(holon)).id, goal="Water one bed", price=5)
    await settle()
    (asked,) = told([{"task": await crm.get(task)}])
    assert asked.startswith("INPUT_REQUIRED") and "Water one bed" in asked and "cannot be paid" in asked
    assert state(await crm.send("Fine", taskId=task["id"])) == "SUBMITTED"
    revised = await offered(holon)
    assert (revised.state, revised.goal, revised.price) == ("offered", "Water one bed", 0)


async def test_tasks_are_listed_by_their_latest_change_in_pages(served, monkeypatch):
    holon, crm = await served()
    assert await crm.call("ListTasks") == {"tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0}
    ids = [(await crm.send(f"Task {n}", contextId=f"c{n % 2}"))["id"] for n in range(5)]
    await settle()
    await holon.task.accept(ids[0])
    await holon.task.complete(ids[0], "Done")
    await settle()

    async def listed(**params):
        found, token = [], None
        while token != "":
            page = await crm.call("ListTasks", pageToken=token, **params)
            found, token = found + page["tasks"], page["nextPageToken"]
        assert page["totalSize"] == len(found)
        return found

    everything = await listed(pageSize=2)
    assert [ids.index(each["id"]) for each in everything] == [0, 4, 3, 2, 1]
    assert not any("artifacts" in each for each in everything)
    assert [ids.index(each["id"]) for each in await listed(contextId="c1")] == [3, 1]
    (done,) = await listed(status="TASK_STATE_COMPLETED", includeArtifacts=True)
    assert done["artifacts"][0]["parts"] == [{"text": "Done"}]
    assert await listed(statusTimestampAfter=done["status"]["timestamp"]) == everything[:1]
    monkeypatch.setattr(methods, "PAGE_BYTES", 1)
    assert await listed() == everything


async def test_pruning_leaves_a_result_readable_and_no_rows_of_a_forgotten_task(served):
    holon, crm = await served()
    await holon.apply('[charter]\ndomains = ["water"]\n[retention]\nage = "2d"')
    done, rejected = await crm.send("One"), await crm.send("Two", messageId="rejected-message")
    await settle()
    await holon.task.reject(rejected["id"])
    await holon.task.accept(done["id"])
    await holon.task.complete(done["id"], "Done")
    for _ in range(5):
        await settle()
        trio.lowlevel.current_clock().jump(86_400)
    await settle()
    assert (await crm.refusal(crm.get(rejected))).reason == "TASK_NOT_FOUND"
    kept = await crm.get(done)
    assert (kept["contextId"], kept["artifacts"][0]["parts"]) == (done["contextId"], [{"text": "Done"}])
    rows = str(holon.machine.store.contents()[records.IDS.name])
    assert not any(each in rows for each in (rejected["id"], rejected["contextId"], "rejected-message"))
