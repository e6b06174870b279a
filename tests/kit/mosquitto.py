"""A real Mosquitto on loopback, with a password, and TLS under an authority of its own."""

import json
import os
import pwd
import socket
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from holon_node.adapters.mqtt.session import connect
from holon_node.core.equipment import MqttLogin
from tests.end_to_end.processes import PATIENCE_S, wait_until
from tests.needs import need, need_program

USERNAME, PASSWORD = "grower", "correct horse"


def _free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


async def until(look, what):
    """On real time."""
    with trio.move_on_after(PATIENCE_S):
        while True:
            found = look()
            if found := await found if hasattr(found, "__await__") else found:
                return found
            await trio.sleep(0.02)
    raise AssertionError(f"waited in vain until {what}")


class Mosquitto:
    """`port` is open to all. `tls_port` wants the password. It can stand in for a cluster's `broker`.

    `ruled_port` refuses to publish to the filters in `unwritable`, by an ACL file, or else to subscribe
    to those in `unreadable`, which only the dynamic security plugin can do. `settings` are more lines
    for that listener.
    """

    def __init__(self, folder, unwritable=(), unreadable=(), settings=""):
        self._folder = folder
        self._process = None
        self.sessions = {}
        self.port, self.ruled_port, self.tls_port = _free_ports(3)
        self.ca = folder / "ca.crt"
        folder.mkdir(exist_ok=True)
        self._certify()
        self._command = self._configure(unwritable, unreadable, settings)

    def _configure(self, unwritable, unreadable, settings):
        program, folder = need_program("mosquitto"), self._folder
        self._run(need_program("mosquitto_passwd"), "-b", "-c", "passwords", USERNAME, PASSWORD)
        (folder / "mosquitto.conf").write_text(f"""
user {pwd.getpwuid(os.geteuid()).pw_name}
per_listener_settings true
set_tcp_nodelay true
listener {self.port} 127.0.0.1
allow_anonymous true
listener {self.ruled_port} 127.0.0.1
allow_anonymous true
{self._plugin(unreadable) if unreadable else self._acl(unwritable)}
{settings}
listener {self.tls_port} 127.0.0.1
password_file {folder}/passwords
certfile {folder}/broker.crt
keyfile {folder}/broker.key
""")
        return [program, "-c", folder / "mosquitto.conf"]

    def _acl(self, unwritable):
        denied = "".join(f"topic deny {each}\n" for each in unwritable)
        (self._folder / "acl").write_text(f"{denied}topic readwrite #\n")
        return f"acl_file {self._folder}/acl"

    def _plugin(self, unreadable):
        found = [*Path("/usr/lib").glob("*/mosquitto_dynamic_security.so")]
        need(found, "needs Mosquitto's dynamic security plugin")
        kinds = ("publishClientSend", "publishClientReceive", "subscribe", "unsubscribe")
        acls = [{"acltype": "subscribePattern", "topic": each, "allow": False} for each in unreadable]
        rules = {
            "defaultACLAccess": dict.fromkeys(kinds, True),
            "roles": [{"rolename": "ruled", "acls": acls}],
            "groups": [{"groupname": "all", "roles": [{"rolename": "ruled"}]}],
            "anonymousGroup": "all",
            "clients": [],
        }
        (self._folder / "rules.json").write_text(json.dumps(rules))
        return f"plugin {found[0]}\nplugin_opt_config_file {self._folder}/rules.json"

    def _run(self, *command):
        subprocess.run(command, cwd=self._folder, check=True, capture_output=True)

    def _certify(self):
        request = (need_program("openssl"), "req", "-x509", "-nodes", "-days", "2", "-newkey", "ec")
        request += ("-pkeyopt", "ec_paramgen_curve:prime256v1")
        self._run(*request, "-subj", "/CN=test authority", "-keyout", "ca.key", "-out", "ca.crt")
        self._run(
            *(*request, "-subj", "/CN=broker", "-keyout", "broker.key", "-out", "broker.crt"),
            *("-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"),
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(self._command, cwd=self._folder, stderr=log)

        def listens():
            assert self._process.poll() is None, self.log
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.tls_port)) == 0

        wait_until(listens, "Mosquitto listens", every_s=0.01)

    def stop(self):
        self._process.kill()
        self._process.wait()

    @property
    def log(self):
        return (self._folder / "log").read_text()

    @property
    def table(self):
        return f"[mqtt]\nport = {self.port}\n"

    @property
    def login(self):
        return {"host": "127.0.0.1", "port": self.port}

    @asynccontextmanager
    async def connect(self, login, owner=None):
        ports = (self.port, self.ruled_port, self.tls_port)
        assert login.port in ports, "a test may reach only its own broker"
        async with connect(login) as session:
            yield session

    async def plug(self, nursery, relay):
        return await nursery.start(relay.run, self.connect, self.login)

    async def publish(self, topic, text, retain=False):
        """Returns once the broker has it."""
        async with self.connect(MqttLogin(client=f"test-{os.urandom(4).hex()}", **self.login)) as session:
            await session.subscribe([topic])
            await session.publish(topic, text.encode(), retain)
            while (await session.receive()).retained:
                pass
