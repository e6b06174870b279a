"""A signed POST becomes one event. The signer of Standard Webhooks is its official library."""

import hmac
import json
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
import trio
from standardwebhooks import Webhook

from holon_node.core.errors import HolonError
from holon_protocol.identity import Key
from tests.kit.cluster import settle
from tests.needs import REPOSITORY
from tests.node.gateways.programs import Program, client_of

SECRET = "It's a Secret to Everybody"  # of the test vector in GitHub's documentation
STANDARD_SECRET = "whsec_" + b64encode(b"an odd length, so it is padded!").decode()
CONFIG = """
[webhooks]
github = { scheme = "github", secret = { secret = "GITHUB_WEBHOOK" } }
shop = { scheme = "standard", secret = { secret = "SHOP" } }
door = { scheme = "bearer" }
"""


@pytest.fixture
async def holon(cluster):
    holon = await cluster.holon("alder")
    await holon.secret.set("GITHUB_WEBHOOK", SECRET)
    await holon.secret.set("SHOP", STANDARD_SECRET)
    await holon.apply(CONFIG)
    holon.client = client_of(holon)
    return holon


def from_github(holon, body, delivery="d1", event="issues", secret=SECRET, **more):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {
        "X-Hub-Signature-256": "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest(),
        "X-GitHub-Delivery": delivery,
        "X-GitHub-Event": event,
        "Content-Type": "application/json",
    }
    headers |= {name.replace("_", "-"): value for name, value in more.items()}
    return holon.client.post("/webhooks/alder/github", content=body, headers=headers)


def standard_headers(holon, body, delivery="msg_1", age_s=0, secret=STANDARD_SECRET):
    at = holon.machine.clock.time_ms() // 1000 - age_s
    signature = Webhook(secret).sign(delivery, datetime.fromtimestamp(at, UTC), body)
    return {"webhook-id": delivery, "webhook-timestamp": str(at), "webhook-signature": signature}


async def from_shop(holon, body, headers):
    return (await holon.client.post("/webhooks/alder/shop", content=body, headers=headers)).status_code


async def received(holon):
    return [each.data for each in await holon.history("webhook.received")]


async def test_the_example_wakes_its_group_once_however_often_it_is_delivered(holon):
    await holon.apply((REPOSITORY / "examples/github_webhook.toml").read_text())
    issue = {"action": "opened", "issue": {"number": 7, "title": "Crash on start ☃"}}
    assert (await from_github(holon, {"zen": "Less."}, "d0", "ping")).status_code == 200
    async with trio.open_nursery() as nursery:
        for _ in range(3):
            nursery.start_soon(from_github, holon, issue)
    await settle()
    await holon.machine.restart()
    (event,) = await holon.history("webhook.received")
    assert (await from_github(holon, issue)).json() == {"seq": event.seq, "repeat": True}
    await from_github(holon, {**issue, "action": "closed"}, "d2")
    await settle()
    assert event.source == "webhook:github"
    assert event.data == {"name": "github", "event": "issues", "delivery": "d1", "body": issue}
    assert [each.data for each in await holon.history("issue.triaged")] == [{"number": 7, "urgent": True}]
    assert len(await holon.history("webhook.pinged")) == 1 and len(await received(holon)) == 2


async def test_githubs_own_vector_and_its_form_encoding(holon):
    headers = {
        "X-Hub-Signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    }
    await holon.client.post("/webhooks/alder/github", content="Hello, World!", headers=headers)
    payload = {"title": "a+b & c=d, 100% é"}
    form = urlencode({"payload": json.dumps(payload, ensure_ascii=False)}).encode()
    await from_github(holon, form, Content_Type="application/x-www-form-urlencoded")
    vector, decoded = await received(holon)
    assert vector["text"] == "Hello, World!" and decoded["body"] == payload


async def test_a_wrong_signature_gets_401_and_records_nothing(holon):
    stored, body = holon.machine.store.contents(), '{"type": "order.paid"}'
    assert (await from_github(holon, {}, secret="wrong")).status_code == 401
    for signature in (
        "",
        "sha256=",
        "sha1=" + hmac.new(SECRET.encode(), b"{}", "sha1").hexdigest(),
        "é".encode(),
    ):
        assert (await from_github(holon, {}, X_Hub_Signature_256=signature)).status_code == 401
    right = standard_headers(holon, body)
    for headers in (
        {},
        standard_headers(holon, body + " "),
        standard_headers(holon, body, secret="whsec_d3Jvbmc="),
        standard_headers(holon, body, age_s=310),
        standard_headers(holon, body, age_s=-310),
        right | {"webhook-id": "msg_2"},
        right | {"webhook-timestamp": str(int(right["webhook-timestamp"]) + 1)},
        right | {"webhook-signature": right["webhook-signature"].replace("v1,", "v2,")},
        right | {"webhook-signature": b"v1, v1,\xe9 v1,A"},
    ):
        assert await from_shop(holon, body, headers) == 401
    for token in (None, "holontoken1" + "a" * 52):
        assert (await client_of(holon, token).post("/webhooks/alder/door")).status_code == 401
    for path in ("alder/none", "nobody/github", "github", ""):
        response = await holon.client.post(f"/webhooks/{path}")
        assert response.status_code == 404 and "alder" not in response.text
    assert holon.machine.store.contents() == stored


async def test_a_standard_webhook_is_retried_with_new_timestamps_and_rotated_keys(holon):
    body = '{"type": "order.paid", "data": {"to": "Zoë"}}'
    headers = standard_headers(holon, body, age_s=290)
    old = standard_headers(holon, body, age_s=290, secret="whsec_b2xk")["webhook-signature"]
    assert (
        await from_shop(
            holon, body, headers | {"webhook-signature": f"v1a,AA== {old} {headers['webhook-signature']}"}
        )
        == 200
    )
    await trio.sleep(3600)
    assert await from_shop(holon, body, standard_headers(holon, body)) == 200
    svix = {
        name.replace("webhook", "svix"): value
        for name, value in standard_headers(holon, body, "msg_2").items()
    }
    assert await from_shop(holon, body, svix) == 200

    key, headers = Key(bytes(32)), standard_headers(holon, body, "msg_3")
    await holon.secret.set("SHOP", "whpk_" + b64encode(key.public).decode())
    # Anyone may know a public key, so it must not work as a shared secret.
    assert (
        await from_shop(holon, body, standard_headers(holon, body, secret=b64encode(key.public).decode()))
        == 401
    )
    signature = b64encode(key.sign(f"msg_3.{headers['webhook-timestamp']}.{body}".encode())).decode()
    assert await from_shop(holon, body, headers | {"webhook-signature": f"v1a,{signature}"}) == 200
    assert [(each["event"], each["delivery"]) for each in await received(holon)] == [
        ("order.paid", f"msg_{number}") for number in (1, 2, 3)
    ]


async def test_a_bearer_needs_its_grant_and_a_body_without_an_id_repeats_only_for_a_while(holon):
    bell = (await Program.of(holon, "webhook:door", name="bell")).client
    neighbour = await holon.machine.holon("birch")
    for other in (await Program.of(holon, "webhook:shop", "emit"), await Program.of(neighbour, "webhook")):
        assert (await other.client.post("/webhooks/alder/door")).status_code == 403
    assert (await bell.post("/webhooks/alder/github")).status_code == 401

    async def is_repeat(**headers):
        return (await bell.post("/webhooks/alder/door", data={"at": "front"}, headers=headers)).json()[
            "repeat"
        ]

    keyed = {"Idempotency-Key": "1"}
    assert [await is_repeat(), await is_repeat(), await is_repeat(**keyed)] == [False, True, False]
    await trio.sleep(601)
    assert [await is_repeat(), await is_repeat(**keyed)] == [False, True]
    events = await holon.history("webhook.received")
    assert [(each.source, each.data["body"]) for each in events] == [("token:bell", {"at": "front"})] * 3


async def test_it_is_answered_only_once_it_is_stored(holon):
    holon.machine.store.full = True
    assert (await from_github(holon, {})).status_code == 507
    holon.machine.store.full = False
    assert (await from_github(holon, {})).json()["repeat"] is False
    await holon.machine.restart()
    assert len(await received(holon)) == 1


async def test_any_body_is_kept_up_to_the_limits(holon):
    odd = [
        b'{"a": NaN}',
        b'{"a": "\\ud800"}',
        b"[" * 50 + b"]" * 50,
        b"[" * 100_000,
        b"9" * 5000,
        b"null",
        b"\xff\x00",
    ]
    large = {"commits": [{"id": number} for number in range(20_000)]}
    for number, body in enumerate([*odd, large]):
        assert (await from_github(holon, body, f"d{number}")).status_code == 200
    *texts, last = await received(holon)
    assert [each["text"] for each in texts] == [each.decode(errors="replace") for each in odd]
    assert last["body"] == large and (await holon.verify()).ok
    too_large = await from_github(holon, b" " * (2**20 + 1))
    assert too_large.status_code == 413 and "Send a smaller body" in too_large.text

    async def never_ends():
        yield b"{"
        await trio.sleep_forever()

    assert (await holon.client.post("/webhooks/alder/github", content=never_ends())).status_code == 408
    statuses = [(await from_github(holon, b" " * 2**20, "same")).status_code for _ in range(16)]
    assert statuses[0] == 200 and statuses[-1] == 429


async def test_the_owner_learns_what_is_missing(holon):
    await holon.secret.remove("GITHUB_WEBHOOK")
    await holon.secret.set("SHOP", "not base64!")
    assert (await from_github(holon, {}, secret="")).status_code == 401
    findings = [f"{each.text} {each.fix}" for each in (await holon.machine.node.doctor()).findings]
    for wanted in ("secret set GITHUB_WEBHOOK", "SHOP is not a key in base64", "holon-node listen"):
        assert any("webhook" in each and wanted in each for each in findings)
    for table in ('scheme = "github"', 'scheme = "github"\nsecret = "hunter2"'):
        with pytest.raises(HolonError, match="holon-node secret set"):
            await holon.apply(f"[webhooks.github]\n{table}")
    with pytest.raises(HolonError, match="Only the node"):
        await holon.emit("webhook.received")
