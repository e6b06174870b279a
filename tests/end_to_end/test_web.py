"""`web` and `run --web`, on real processes and sockets."""

import json
import socket
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import httpx
import pytest
import segno

from holon_node.core.http.listener import CONNECTIONS_FROM_ONE_ADDRESS
from tests.end_to_end.namespaces import Lan
from tests.end_to_end.processes import LOOPBACK, PATIENCE_S, Node, wait_until
from tests.needs import need_program, need_root

# Posts a token to an address, and prints the answer.
POST = """
import json, sys, urllib.request as web
request = web.Request(sys.argv[1], method="POST", headers={"authorization": "Bearer " + sys.argv[2]})
try:
    print(web.build_opener(web.ProxyHandler({})).open(request).read().decode())
except OSError as error:
    print(json.dumps({"error": str(error)}))
"""


def post(url, token):
    return httpx.post(url, headers={"authorization": f"Bearer {token}"}, timeout=PATIENCE_S, trust_env=False)


def test_the_printed_link_and_its_code_log_in_and_nobody_can_hog_the_node(tmp_path):
    with Node(tmp_path / "pi") as pi, ExitStack() as stack:
        pi.start(*LOOPBACK, "--web", "127.0.0.1:0")
        *code, url = pi.run("web", "--as", "anna", "--role", "operate").stdout.splitlines()
        origin, _, link = url.partition("/#login=")
        rows = [[int(each in half) for each in line] for line in code for half in (" ▄", " ▀")]
        assert [row[3:-3] for row in rows[3:-4]] == [
            list(row) for row in segno.make_qr(url, error="l").matrix
        ]
        token = post(f"{origin}/login", link).json()["token"]
        assert post(f"{origin}/v1/view/me", token).json()["role"] == "operate"
        assert "on loopback" in pi.run("web", "--lan", status=1).stderr

        address = ("127.0.0.1", urlsplit(origin).port)
        for _ in range(CONNECTIONS_FROM_ONE_ADDRESS + 1):
            last = stack.enter_context(socket.create_connection(address, PATIENCE_S))
        assert last.recv(1) == b""
        assert pi.stop() == 0 and link not in pi.log() and token not in pi.log()
        pi.run("web", "revoke", "anna")
        assert pi.json("web", "logins") == []


def test_web_off_and_a_bad_address_say_what_to_do(tmp_path):
    with Node(tmp_path / "pi") as pi, socket.create_server(("127.0.0.1", 0)) as taken:
        busy = f"127.0.0.1:{taken.getsockname()[1]}"
        assert "the port is in use" in pi.run("run", *LOOPBACK, "--web", busy, status=1).stderr
        assert "or off" in pi.run("run", *LOOPBACK, "--web", "8080", status=1).stderr
        pi.start(*LOOPBACK, "--web", "off")
        assert "--web off" in pi.run("web", status=1).stderr and pi.call("status")["holons"] == []


@pytest.fixture
def lan():
    need_root()
    need_program("ip")
    with Lan() as made:
        yield made


def test_lan_opens_a_running_node_to_a_phone_and_lasts(lan, tmp_path):
    host, phone = lan.host(), lan.host()

    def from_phone(path, token):
        return json.loads(phone.run(sys.executable, "-c", POST, f"http://{host.ip}:7655{path}", token))

    with Node(tmp_path / "pi", namespace=host) as pi, Node(tmp_path / "other", namespace=host) as other:
        pi.start(*LOOPBACK, wait=False)
        other.start(*LOOPBACK)
        pi.ready()
        assert ":7655" not in host.run("ss", "-ltn")  # nobody has asked for it
        assert pi.call("web.link", person="anna")["url"].startswith("http://127.0.0.1:7655/")
        assert ":7655/" not in other.call("web.link")["url"]
        assert "refused" in from_phone("/login", "none")["error"]

        told = pi.run("web", "--lan")
        origin, _, link = told.stdout.splitlines()[-1].partition("/#login=")
        assert origin == f"http://{host.ip}:7655" and "plain HTTP" in told.stderr
        token = from_phone("/login", link)["token"]
        pi.kill()
        pi.start(*LOOPBACK)
        assert from_phone("/v1/view/me", token)["name"] == "anna"
        pi.run("web", "--no-lan")
        wait_until(lambda: "refused" in from_phone("/v1/view/me", token).get("error", ""), "it is closed")
