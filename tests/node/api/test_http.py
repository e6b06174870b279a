"""The control API, through its real socket."""

import json

import httpx
import pytest
import trio
from openapi_spec_validator import validate

from holon_node.assembly.features import FEATURES
from holon_node.core.features import Features
from holon_node.core.home import Home
from holon_node.core.http import paths


@pytest.fixture
async def client(node, home):
    with Home(home).socket_address() as address:
        transport = httpx.AsyncHTTPTransport(uds=address, verify=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://node", timeout=60) as opened:
            yield opened


async def test_openapi_is_valid_and_describes_every_route(client):
    description = (await client.get("/openapi.json")).json()
    validate(description)
    features = Features(FEATURES)
    assert set(description["paths"]) == set(map(paths.path_of, [*features.operations, *features.feeds]))
    assert all(route["summary"] for path in description["paths"].values() for route in path.values())
    assert [name for name in description["components"]["schemas"] if not name.isalnum()] == []
    assert description["components"]["schemas"]["TaskOfferArguments"]["required"] == [
        "peer",
        "goal",
        "domain",
    ]


async def read_feed(client, count, emit=None, **options):
    seen = []
    async with client.stream("GET", "/v1/events/feed?type=note", **options) as response:
        assert response.headers["content-type"] == "text/event-stream"
        if emit:
            await emit()
        async for line in response.aiter_lines():
            if line.startswith("id: "):
                last_id = line.removeprefix("id: ")
            elif line.startswith("data: "):
                seen.append(json.loads(line.removeprefix("data: "))["data"]["n"])
                if len(seen) == count:
                    break
    return seen, last_id


@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_the_feed_resumes_where_it_was_left_and_then_goes_live(client, node):
    for number in range(3):
        await node.holon().emit("note", {"n": number})
    seen, last_id = await read_feed(client, 2)
    assert seen == [0, 1]
    live = lambda: node.holon().emit("note", {"n": 3})  # noqa: E731
    assert (await read_feed(client, 2, live, headers={"Last-Event-ID": last_id}))[0] == [2, 3]


async def test_a_caller_that_goes_away_leaves_no_waiter_behind(client, node):
    waiting = node._transport._direct._runtime.signals._waiting
    before = set(waiting)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: client.post("/v1/events", json={"after": 99, "wait": "1h"}))
        while set(waiting) == before:
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    with trio.fail_after(60):
        while set(waiting) - before:
            await trio.sleep(0.01)


@pytest.mark.parametrize(
    ("route", "body", "status", "words"),
    [
        ("POST /v1/send", b"{", 400, "not JSON"),
        ("POST /v1/send", b"\xff\xfe\xfd", 400, "not JSON"),
        ("POST /v1/send", b"[" * 100_000, 400, "not JSON"),
        ("POST /v1/send", b"[]", 400, "not a JSON object"),
        ("POST /v1/send", b'{"peer": "x", "txet": ""}', 400, "Did you mean text?"),
        ("POST /v1/send", b'{"peer": "x", "data": NaN}', 400, "finite"),
        ("POST /v1/send", b'{"peer": "\\ud800"}', 400, "Unicode"),
        ("POST /v1/send", b'{"peer": "x", "\\ud800": 1}', 400, ""),
        ("POST /v1/send", b'{"peer": "x"}', 404, "no peer called 'x'"),
        ("POST /v1/send", b" " * (paths.REQUEST_BYTES + 1), 400, "16 MiB"),
        ("POST /v1/send?peer=x", b"", 400, "JSON body"),
        ("POST /v1/peers?as=nobody", b"", 404, "no holon called"),
        ("POST /v1/task/show", b'{"id": " "}', 404, "no task"),
        ("POST /v1/why", b'{"seq": 99999999999999999999}', 400, "seq"),
        ("GET /v1/events/feed?after=soon", b"", 400, "after"),
        ("GET /v1/status", b"", 405, "take POST"),
        ("GET /", b"", 404, "openapi.json"),
    ],
    ids=range(17),
)
async def test_a_bad_request_gets_a_clear_error(client, route, body, status, words):
    response = await client.request(*route.split(), content=body)
    error = response.json()["error"]
    assert response.status_code == status
    assert words in f"{error['problem']} {error['fix']}"
