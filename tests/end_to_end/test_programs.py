"""Tokens, the listener and webhooks, on a real process and real sockets."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime

import httpx
import pytest
from standardwebhooks import Webhook

from holon_node.core.http.listener import CONNECTIONS_FROM_ONE_ADDRESS
from tests.end_to_end.processes import PATIENCE_S, Node, environment

pytestmark = pytest.mark.slow

SECRET = "whsec_c2VjcmV0IG9mIHRoZSBzaG9w"


def client_of(url, **headers):
    return httpx.Client(base_url=url, headers=headers, timeout=PATIENCE_S, trust_env=False, verify=False)


def deliver(url, body):
    now = datetime.now(UTC)
    headers = {"webhook-id": "msg_1", "webhook-timestamp": str(int(now.timestamp()))}
    with client_of(url, **headers, **{"webhook-signature": Webhook(SECRET).sign("msg_1", now, body)}) as shop:
        return shop.post("/webhooks/pi/shop", content=body).json()


def test_the_listener_opens_when_asked_and_lets_in_only_tokens_and_signatures(tmp_path, monkeypatch):
    with Node(tmp_path / "pi") as pi, socket.create_server(("127.0.0.1", 0)) as taken:
        pi.start()
        pi.call("new", name="pi")
        assert pi.call("listen") == {"address": None, "url": None, "problem": None}
        token = pi.run("token", "new", "app", "--may", "emit", "events", "--may", "status").stdout.strip()
        url = "http://" + pi.json("listen", "0", "--url", "https://Hooks.example.org/")["address"]
        assert url.startswith("http://127.0.0.1:")
        assert "the port is in use" in pi.run("listen", taken.getsockname()[1], status=1).stderr
        pi.call("secret.set", name="SHOP", value=SECRET)
        pi.call("apply", text='[webhooks.shop]\nscheme = "standard"\nsecret = { secret = "SHOP" }')

        first = deliver(url, '{"type": "order.paid"}')
        pi.kill()
        pi.start()
        assert deliver(url, '{"type": "order.paid"}') == {"seq": first["seq"], "repeat": True}

        with client_of(url, authorization=f"Bearer {token}") as app, client_of(url) as stranger:
            assert stranger.post("/v1/status").status_code == 401
            assert app.post("/v1/status", headers={"host": "hooks.example.org"}).status_code == 200
            for header in (
                {"host": "rebound.example"},
                {"origin": "https://other.example"},
                {"origin": "null"},
            ):
                assert app.post("/v1/status", headers=header).status_code == 403
            with monkeypatch.context() as patched:
                patched.setenv("HOLON_TOKEN", token)
                assert pi.json("emit", "note", "--key", "a") == pi.json("emit", "note", "--key", "a")
                assert (
                    "No token can call token.new"
                    in pi.run("token", "new", "x", "--may", "send", status=1).stderr
                )
            with app.stream("GET", "/v1/events/feed?type=note") as feed:
                lines = feed.iter_lines()
                event = json.loads(next(line for line in lines if line.startswith("data: "))[6:])
                assert event["source"] == "token:app"
                pi.run("token", "revoke", "app")
                with pytest.raises(httpx.TransportError):
                    list(lines)
            assert app.post("/v1/status").status_code == 401

            # A refused request whose body is never read must give its connection back.
            for _ in range(CONNECTIONS_FROM_ONE_ADDRESS + 1):
                assert stranger.post("/v1/emit", content=bytes(2**20)).status_code == 401
            with ExitStack() as stack:
                for _ in range(CONNECTIONS_FROM_ONE_ADDRESS + 1):
                    last = stack.enter_context(
                        socket.create_connection(("127.0.0.1", app.base_url.port), PATIENCE_S)
                    )
                assert last.recv(1) == b""
            pi.run("listen", "off")
            with pytest.raises(httpx.ConnectError):
                stranger.post("/v1/status")
        assert pi.stop() == 0 and token not in pi.log() and "Traceback" not in pi.log()
        assert not any(token.encode() in each.read_bytes() for each in pi.home.rglob("*") if each.is_file())


def test_a_node_whose_port_is_taken_runs_and_says_so(tmp_path):
    with Node(tmp_path / "pi") as pi, socket.create_server(("127.0.0.1", 0)) as taken:
        pi.run("new", "pi")
        assert "will listen" in pi.run("listen", f"localhost:{taken.getsockname()[1]}").stdout
        pi.start()
        pi.call("secret.set", name="DOOR", value="knock twice")
        pi.call("apply", text='[webhooks.door]\nscheme = "github"\nsecret = { secret = "DOOR" }')
        said = pi.run("doctor", status=1).stdout
        assert "the port is in use" in said and "door is at" not in said
        taken.close()
        with client_of(pi.json("listen")["url"]) as stranger:
            assert stranger.get("/metrics").status_code == 401
        assert "the port is in use" not in repr(pi.call("doctor"))
        assert "door is at" in repr(pi.call("doctor"))


def test_a_gateways_server_is_not_imported_with_the_node():
    script = "import sys, holon_node.api.hosting; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], env=environment(), text=True).split()
    assert "holon_node.gateways.webhooks" in loaded
    assert not {"holon_node.gateways.webhooks.receiver", "holon_node.gateways.metrics.exporter"} & set(loaded)
    of_a2a = {each.rpartition(".")[2] for each in loaded if ".gateways.a2a_server" in each}
    assert of_a2a == {"a2a_server", "feature", "records"}
