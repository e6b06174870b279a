"""Cards and answers that are wrong, too large, or lead somewhere else."""

import json
import subprocess
import sys

import pytest

from holon_node import HolonError
from holon_node.automation.a2a_format import CARD_PATH
from holon_node.automation.a2a_peers import cards, client, http, task_relay, updates
from tests.node.automation.a2a_peers.conftest import offer, outcome, said, until

STREAM = {"content-type": "text/event-stream"}


def card(url, version="1.0", **more):
    interface = {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version}
    return json.dumps({"name": "garden-helper", "supportedInterfaces": [interface], **more}).encode()


def result(**fields):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "result": fields}).encode()


def status(state, text=None):
    return {
        "state": f"TASK_STATE_{state}",
        "message": text and {"messageId": text, "parts": [{"text": text}]},
    }


async def scripted(holon, web, streaming=False, **answers):
    """An agent that gives the same answer to each call of a method."""
    web.serve(CARD_PATH, card("/rpc", capabilities={"streaming": streaming}))
    web.pages["/rpc"] = lambda request: answers.get(json.loads(request.body)["method"], (404, {}, b""))
    await holon.a2a.add(web.origin)


def methods(web):
    return [json.loads(each.body)["method"] for each in web.requests if each.body]


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        (" HTTPS://Example.org:443/ ", "https://example.org"),
        ("<example.org/agents/a/>", "https://example.org/agents/a"),
        ("localhost:9999", "http://localhost:9999"),
        ("[::1]:80/.well-known/agent-card.json#top", "http://[::1]"),
    ],
)
def test_an_address_reads_as_people_type_it(typed, address):
    assert http.typed_address(typed) == address


@pytest.mark.parametrize(
    "typed", ["file:///card.json", "http://", "a b", "http://me:pw@host", "http://host:99999"]
)
def test_what_is_no_address_is_refused(typed):
    with pytest.raises(HolonError, match="not an agent's address"):
        http.typed_address(typed)


async def test_a_bad_card_is_refused_with_its_cause_and_leaves_nothing(holon, web):
    needs_extension = {"extensions": [{"uri": "urn:pay", "required": True}]}
    sets_host = {"k": {"apiKeySecurityScheme": {"location": "header", "name": "Host"}}}
    await holon.secret.set("KEY", "hunter2")
    with pytest.raises(HolonError, match="no agent card at"):
        await holon.a2a.add(web.origin)
    for body, problem in (
        (b"Welcome", "not JSON"),
        (b"[" * 10_000, "not JSON"),
        (card("/", skills=[{}] * 20_000), "too many JSON values"),
        (b'{"name": 3}', "name: Input should be"),
        (b" " * (cards.CARD_BYTES + 1), "larger than 1 MiB"),
        (b'{"name": "old", "url": "/", "protocolVersion": "0.3.0"}', "before 1.0"),
        (card("/", "2.0"), "only 'JSONRPC 2.0'"),
        (card("file:///rpc"), "no usable URL"),
        (card("/", capabilities=needs_extension), "requires the extension 'urn:pay'"),
        (card("/", securitySchemes=sets_host), "kind of login"),
    ):
        web.serve(CARD_PATH, body)
        with pytest.raises(HolonError, match=problem):
            await holon.a2a.add(web.origin, secret="KEY")
    with pytest.raises(HolonError, match="no secret called NONE"):
        await holon.a2a.add(web.origin, secret="NONE")
    assert not await holon.peers(all=True)


async def test_any_words_in_a_card_make_a_valid_peer_but_never_take_anothers_name(holon, web, other_web):
    skills = [
        {"id": each, "description": "😀" * 1000}
        for each in ("membership", "--", "A, b", *map(str, range(50)))
    ]
    web.serve("/a" + CARD_PATH, card("/", name="-\x1b[2J did:Ada\n", description="😀" * 9000, skills=skills))
    added = await holon.a2a.add(f"{web.origin}/a")
    assert (added.name, added.domains[:2], len(added.domains)) == ("2j-did-ada", ("a-b", "0"), 32)
    other_web.serve(CARD_PATH, card("/", name="2J did Ada"))
    with pytest.raises(HolonError, match=r"already has a peer called.*--name"):
        await holon.a2a.add(other_web.origin)
    assert (await holon.a2a.add(f"{other_web.origin}/rpc", name="Ben", domains=["Sums"])).domains == ("sums",)


async def test_nothing_leads_to_an_address_that_the_owner_did_not_name(holon, web, other_web):
    await holon.secret.set("KEY", "hunter2")
    elsewhere = rf"leads to {other_web.origin}.*--also"
    web.serve(CARD_PATH, card(other_web.origin))
    with pytest.raises(HolonError, match=f"The card {elsewhere}"):
        await holon.a2a.add(web.origin)
    web.serve(CARD_PATH, status=302, location=other_web.origin)
    with pytest.raises(HolonError, match=f"A redirect {elsewhere}"):
        await holon.a2a.add(web.origin)
    web.serve(CARD_PATH, status=302, location=CARD_PATH)
    with pytest.raises(HolonError, match="more than 3 times"):
        await holon.a2a.add(web.origin)
    web.serve(CARD_PATH, card("/rpc"))
    await holon.a2a.add(web.origin, secret="KEY")
    target = other_web.serve("/rpc", result(message={"parts": [{"text": "Hello"}]}))
    web.serve("/rpc", status=307, location=target)
    assert "not named" in (await outcome(holon, "water")).text
    web.serve(CARD_PATH, card(target))
    with pytest.raises(HolonError, match=elsewhere):
        await holon.a2a.refresh("garden-helper")
    assert not other_web.requests

    web.serve(CARD_PATH, card("/rpc"))
    await holon.a2a.add(web.origin, secret="KEY", also=[other_web.origin])
    assert (await outcome(holon, "water")).result == "Hello"
    assert [each.requests[-1].headers["authorization"] for each in (web, other_web)] == [
        "Bearer hunter2",
        None,
    ]


async def test_a_card_that_names_its_own_machine_means_the_host_that_was_typed(holon, web):
    web.serve(CARD_PATH, card(f"http://localhost:{web.server_port}/rpc"))
    web.serve("/rpc", result(message={"parts": [{"text": "Hello"}]}))
    await holon.a2a.add(web.origin)
    assert (await outcome(holon, "water")).result == "Hello"
    assert web.requests[-1].headers["host"] == f"127.0.0.1:{web.server_port}"


async def test_a_request_has_the_login_tenant_and_form_of_input_that_the_card_asks_for(holon, web):
    await holon.secret.set("KEY", "me:pw")
    web.serve("/api/north/message:send", b'{"message": {"parts": [{"text": "Hello"}]}}')
    interface = {"url": "/api/", "protocolBinding": "HTTP+JSON", "protocolVersion": "1.0", "tenant": "north"}
    for scheme, expected in (
        ({"httpAuthSecurityScheme": {"scheme": "Basic"}}, "authorization: Basic bWU6cHc="),
        ({"oauth2SecurityScheme": {}}, "authorization: Bearer me:pw"),
        ({"apiKeySecurityScheme": {"location": "cookie", "name": "k"}}, "cookie: k=me:pw"),
        ({"apiKeySecurityScheme": {"location": "query", "name": "k"}}, ":send?k=me%3Apw"),
    ):
        more = {"securitySchemes": {"a": scheme}, "defaultInputModes": ["text/plain"]}
        web.serve(CARD_PATH, card("", supportedInterfaces=[interface], **more))
        await holon.a2a.add(web.origin, secret="KEY")
        assert (await outcome(holon, "water", input={"bed": "é"})).result == "Hello"
        request = web.requests[-1]
        assert expected in f"{request.path} {request.headers}" and request.headers["a2a-version"] == "1.0"
        assert json.loads(request.body)["message"]["parts"] == [{"text": 'water\n\n{"bed": "é"}'}]


async def test_offers_wait_their_turn_and_one_that_the_agent_sits_on_is_accepted(holon, web, monkeypatch):
    monkeypatch.setattr(task_relay, "AT_ONCE", 1)
    monkeypatch.setattr(task_relay, "ACCEPT_AFTER_MS", 300)
    queued, stopped = ({"id": "1", "status": status(each)} for each in ("SUBMITTED", "CANCELED"))
    answers = {
        "SendMessage": result(task=queued),
        "GetTask": result(**queued),
        "CancelTask": result(**stopped),
    }
    await scripted(holon, web, **{method: (200, {}, body) for method, body in answers.items()})
    first = await offer(holon, "one")
    await until(lambda: methods(web))  # of two that come together, either may get the turn
    second = await offer(holon, "two")
    await until(lambda: said(holon, first, "accepted"))
    assert (await holon.state(second), methods(web).count("SendMessage")) == ("offered", 1)
    await holon.task.cancel(first.id)
    await until(lambda: said(holon, second, "accepted"))


async def test_an_answer_that_cannot_be_used_ends_the_task_with_the_cause(holon, web, monkeypatch):
    monkeypatch.setattr(task_relay, "SEARCH_WAITS_S", (0,))
    error = json.dumps({"error": {"code": -32005, "message": "No\ntext"}}).encode()
    deep = json.loads("[" * 50 + "]" * 50)
    for answer, state, text in (
        ((200, {}, error), "rejected", r"error: 'No\ntext'"),
        ((200, {}, b"<html>"), "failed", "not a JSON object"),
        ((200, {}, result(task={"id": "1", "status": status("NEW")})), "failed", "status.state"),
        ((200, {}, result()), "failed", "no task, message or update"),
        ((200, {}, b" " * (http.ANSWER_BYTES + 1)), "failed", "larger than 24 MiB"),
        ((200, {}, result(message={"parts": [{"raw": "AA"}] * 33})), "failed", "more than 32 files"),
        ((200, {}, result(message={"parts": [{"data": deep}]})), "failed", "nest at most"),
        ((200, {}, result(message={"parts": [{}] * 200_000})), "failed", "too many JSON values"),
        ((200, {}, result(message={"parts": [{"text": '",' * 250_000}]})), "completed", ""),
        ((504, {}, b""), "failed", "not sent again"),
    ):
        web.requests.clear()
        await scripted(holon, web, SendMessage=answer)
        task = await outcome(holon, "water", anyway=True)
        assert (task.state, methods(web).count("SendMessage")) == (state, 1) and text in task.text


async def test_a_task_that_the_agent_has_forgotten_fails(holon, web):
    gone = json.dumps({"error": {"code": -32001, "message": "?"}}).encode()
    begun = result(task={"id": "1", "status": status("WORKING")})
    await scripted(holon, web, SendMessage=(200, {}, begun), GetTask=(200, {}, gone))
    assert "no longer knows" in (await outcome(holon, "water")).text


async def test_an_answer_that_may_be_lost_is_not_repeated_and_the_question_is_put_again(holon, web):
    asking = {"id": "1", "status": status("INPUT_REQUIRED", "Which?")}
    await scripted(holon, web, SendMessage=(200, {}, result(task=asking)))
    task = await offer(holon, "water")
    await until(lambda: said(holon, task, "asked"))
    await scripted(holon, web, SendMessage=(502, {}, b""), GetTask=(200, {}, result(**asking)))
    await holon.task.input(task.id, "North")

    async def is_asked_again():
        return await said(holon, task, "asked") == ["Which?"] * 2

    await until(is_asked_again)
    assert "may not have got" in (await said(holon, task, "progress"))[0]
    assert methods(web).count("SendMessage") == 2


async def test_a_stream_that_floods_or_breaks_off_still_ends_in_the_result(holon, web, monkeypatch):
    monkeypatch.setattr(updates, "REPORTS", 5)
    items = [result(statusUpdate={"taskId": "1", "status": status("WORKING", f"{n}")}) for n in range(200)]
    stream = b": hello\r\r" + b"".join(
        b"event: x\r\ndata:%s\r\ndata:%s\r\n\r\n" % (e[:1], e[1:]) for e in items
    )
    done = result(id="1", status=status("COMPLETED"), artifacts=[{"parts": [{"text": "Done"}]}])
    await scripted(
        holon, web, True, SendStreamingMessage=(200, STREAM, stream + b"data: {"), GetTask=(200, {}, done)
    )
    task = await outcome(holon, "water")
    assert (task.result, await said(holon, task, "progress")) == ("Done", [*"01234"])


async def test_an_agent_that_never_answers_is_given_up(holon, web, monkeypatch):
    monkeypatch.setattr(client, "FIRST_ANSWER_S", 0.5)
    monkeypatch.setattr(task_relay, "SEARCH_WAITS_S", (0,))
    await scripted(holon, web)
    web.pages["/rpc"] = lambda request: (
        request.rfile.read() if b"SendMessage" in request.body else 0,
        (404, {}, b""),
    )[1]
    assert "not sent again" in (await outcome(holon, "water")).text


def test_a_node_with_no_agent_loads_neither_the_client_nor_the_format():
    code = "import sys, holon_node.assembly.machine; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {each.rpartition(".")[2] for each in loaded if ".automation.a2a_" in each}
    assert ours == {"a2a_peers", "events", "feature", "operations", "records"}
