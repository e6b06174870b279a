"""The card, the choice of a skill, and what becomes of a bad request."""

import json

import pytest
import trio

from holon_node.gateways.a2a_server import routes
from tests.kit.cluster import settle

CARD = "/.well-known/agent-card.json"
LITRES = {"type": "object", "properties": {"litres": {"type": "integer"}}, "required": ["litres"]}


async def test_only_a_served_holon_has_a_card_and_it_names_only_what_a_token_opens(served):
    holon, crm = await served(may="a2a:water", domains=["water", "payroll"])
    await holon.skill.set("water", "Waters a bed", input_schema=LITRES)
    other = await holon.machine.holon("Bed 2/ü")
    del crm.headers["authorization"]
    response = await crm.http("GET", CARD)
    (skill,) = response.json()["skills"]
    assert response.json()["description"] == "Shares out water"
    assert skill["description"].startswith("Waters a bed") and json.dumps(LITRES) in skill["description"]
    assert (await crm.http("GET", f"/a2a/Tank{CARD}")).content == response.content
    assert (
        await crm.http("GET", CARD, headers={"if-none-match": response.headers["etag"]})
    ).status_code == 304
    hidden, absent = [await crm.http("GET", f"/a2a/{name}{CARD}") for name in (other.id, "nobody")]
    assert (hidden.status_code, hidden.text) == (404, absent.text)

    _, erp = await served("erp", holon=other)
    assert "several" in (await crm.http("GET", CARD)).text
    card = (await crm.http("GET", f"/a2a/{other.id}{CARD}")).json()
    assert [each["id"] for each in card["skills"]] == ["general"]
    request = {"jsonrpc": "2.0", "id": 1, "method": "ListTasks"}
    assert "result" in (await erp.http("POST", card["supportedInterfaces"][0]["url"], json=request)).json()


async def test_the_skill_is_the_named_one_or_the_first_that_fits(served):
    holon, crm = await served(domains=["advice", "water"])
    _, narrow = await served("narrow", may="a2a:water", holon=holon)
    await holon.skill.set("water", input_schema=LITRES)

    async def chosen(*parts, **fields):
        task = await crm.send(*parts, **fields)
        await settle()
        task = await holon.task.show(task["id"])
        return task.domain, task.input

    assert await chosen("When?") == ("advice", None)
    assert await chosen({"data": {"litres": 2}}) == ("water", {"litres": 2})
    assert await chosen(' {"litres": 2}') == ("water", {"litres": 2})
    assert await chosen('{"bed": 2}') == ("advice", None)
    assert await chosen({"data": {"litres": 2}}, metadata={"skillId": " Advice"}) == ("advice", {"litres": 2})
    assert "$.litres" in str(await narrow.refusal(narrow.send({"data": {"litres": "many"}})))
    assert "Choose from: water." in str(
        await narrow.refusal(narrow.send("Hi", metadata={"skillId": "advice"}))
    )


def sending(**message):
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}], **message}
    return {
        "method": "SendMessage",
        "params": {"message": message, "configuration": {"returnImmediately": True}},
    }


BAD = [
    (b"{", "PARSE_ERROR"),
    (b"\xff\xfe\xfd", "PARSE_ERROR"),
    (b"[" * 5000, "PARSE_ERROR"),
    (b"[]", "INVALID_REQUEST"),
    ({**sending(), "id": None}, "INVALID_REQUEST"),
    ({**sending(), "jsonrpc": "1.0"}, "INVALID_REQUEST"),
    ({"method": "message/send\ud800"}, "METHOD_NOT_FOUND"),
    ({"method": "SendMessage", "params": []}, "INVALID_PARAMS"),
    (sending(messageId=""), "INVALID_PARAMS"),
    (sending(role="ROLE_AGENT"), "INVALID_PARAMS"),
    (sending(role=[]), "INVALID_PARAMS"),
    (sending(contextId="ü" * 200), "INVALID_PARAMS"),
    (sending(parts=[]), "INVALID_PARAMS"),
    (sending(parts=[{}]), "INVALID_PARAMS"),
    (sending(parts=[{"text": "a", "url": "b"}]), "INVALID_PARAMS"),
    (sending(parts=[{"text": "\ud800"}]), "INVALID_PARAMS"),
    (sending(parts=[{"raw": "not base64!"}]), "INVALID_PARAMS"),
    (sending(parts=[{"raw": "AA=="}] * 33), "INVALID_PARAMS"),
    (sending(parts=[{"data": float("nan")}]), "INVALID_PARAMS"),
    (sending(parts=[{"data": {"\ud800": 2**70}}]), "INVALID_PARAMS"),
    (sending(parts=[{"data": json.loads("[" * 50 + "]" * 50)}]), "INVALID_PARAMS"),
    (sending(parts=[{"text": "x" * 2_200_000}]), "INVALID_PARAMS"),
    (sending(metadata={"skillId": {"\ud800": 1}}), "INVALID_PARAMS"),
    (sending(taskId="none"), "TASK_NOT_FOUND"),
    ({"method": "GetTask", "params": {"id": "x", "historyLength": -1}}, "INVALID_PARAMS"),
    ({"method": "ListTasks", "params": {"pageSize": 101}}, "INVALID_PARAMS"),
    ({"method": "ListTasks", "params": {"pageToken": "x"}}, "INVALID_PARAMS"),
    ({"method": "CreateTaskPushNotificationConfig"}, "PUSH_NOTIFICATION_NOT_SUPPORTED"),
    ({"method": "GetExtendedAgentCard"}, "UNSUPPORTED_OPERATION"),
]


async def test_a_bad_request_gets_its_error_and_records_nothing(served):
    holon, crm = await served()
    other = (await holon.token.new("metrics", may=["metrics"])).token
    await holon.machine.holon("pump")
    await crm.send("A first message, which makes it a peer")
    await settle()
    before = holon.machine.store.contents()
    good = {"jsonrpc": "2.0", "id": 1, **sending()}

    async def post(body=good, url=None, **headers):
        content = body if isinstance(body, bytes) else json.dumps({"jsonrpc": "2.0", "id": 1, **body})
        return await crm.http(
            "POST", url, content=content, headers={"content-type": "application/json", **headers}
        )

    async def reason(*arguments, **headers):
        return (await post(*arguments, **headers)).json()["error"]["data"][0]["reason"]

    assert [await reason(body) for body, _ in BAD] == [expected for _, expected in BAD]
    assert await reason(**{"content-type": "text/plain"}) == "CONTENT_TYPE_NOT_SUPPORTED"
    for version in ("", "0.3", "1.1"):
        assert await reason(**{"a2a-version": version}) == "VERSION_NOT_SUPPORTED"
    for wrong in ("", "Bearer ", crm.headers["authorization"][:-2]):
        refused = await post(authorization=wrong)
        assert (refused.status_code, refused.headers["www-authenticate"][:6]) == (401, "Bearer")
    assert (await post(authorization=f"Bearer {other}")).status_code == 403
    assert (await post(url="/a2a/pump")).status_code == 403
    assert (await post(b" " * (routes.REQUEST_BYTES + 1))).status_code == 413
    assert holon.machine.store.contents() == before
    assert "result" in (await post(**{"a2a-version": "1.0.1"})).json()


async def test_a_caller_that_asks_too_often_is_told_to_wait(served):
    _, crm = await served(rate=1)
    for _ in range(20):
        if (response := await crm.http("GET", "/a2a/tank/files/1/0")).status_code != 404:
            break
    assert response.status_code == 429
    await settle(int(response.headers["retry-after"]))
    assert (await crm.call("ListTasks"))["tasks"] == []


@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage"])
async def test_revoking_a_token_ends_its_waits(served, method):
    holon, crm = await served()

    async def revoke():
        await settle()
        await holon.token.revoke("crm")

    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": crm.message("Water")}}
    with trio.fail_after(5):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(revoke)
            assert "error" in (await crm.http("POST", json=request)).text
    assert (await crm.http("POST", json=request)).status_code == 401


@pytest.mark.parametrize("block", [False, True])
async def test_a_caller_that_the_owner_turned_away_cannot_come_back(served, block):
    holon, crm = await served()
    await crm.send("Water")
    await settle()
    await holon.disconnect("crm", block=block)
    await settle()
    assert (await crm.http("POST", json={"jsonrpc": "2.0", "id": 1, **sending()})).status_code == 403
    await holon.token.revoke("crm")
    _, again = await served(holon=holon)
    await again.send("Water")
