"""A real Home Assistant Core on loopback, onboarded, with its MQTT integration on a test's Mosquitto.

Opt-in: HOLON_TEST_HASS names its program, `hass`, in a virtual environment of its own.

    uv venv --python 3.14 ~/hass
    uv pip install --python ~/hass homeassistant==2026.12.3 paho-mqtt==2.1.0
    uv pip install --python ~/hass ifaddr==0.2.0 aiohasupervisor==0.11.0
    HOLON_TEST_HASS=~/hass/bin/hass uv run pytest tests/node/devices/dialects/test_real_home_assistant.py
"""

import json
import os
import socket
import subprocess
from pathlib import Path

import httpx
import pytest
import trio

from holon_node.adapters.system.websocket import connect
from tests.end_to_end.processes import PATIENCE_S, wait_until
from tests.kit.mosquitto import until

PROGRAM = os.environ.get("HOLON_TEST_HASS")
opt_in = pytest.mark.skipif(not PROGRAM, reason="opt-in: set HOLON_TEST_HASS to Home Assistant's `hass`")

_CONFIGURATION = """
homeassistant: {{unit_system: metric, time_zone: UTC, country: NL}}
http: {{server_host: 127.0.0.1, server_port: {port}}}
api:
websocket_api:
onboarding:
config:
"""


class HomeAssistant:
    """`more` is added to its configuration.yaml."""

    def __init__(self, folder, mosquitto, more=""):
        self._folder, self._mosquitto = folder, mosquitto
        self._process = None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.websocket_url = f"ws://127.0.0.1:{self.port}/api/websocket"
        self.table = f'[home_assistant]\nurl = "{self.url}"\ntoken = {{ secret = "HASS" }}\n'
        self._http = httpx.Client(base_url=self.url, trust_env=False, timeout=PATIENCE_S)
        folder.mkdir(exist_ok=True)
        (folder / "configuration.yaml").write_text(_CONFIGURATION.format(port=self.port) + more)

    def __enter__(self):
        try:
            self.start()
            self._onboard()
            plain = {"set_client_cert": False, "set_ca_cert": "off"}
            self.add_integration("mqtt", broker="127.0.0.1", port=self._mosquitto.port, other_settings=plain)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        self._http.close()

    def start(self):
        launcher = Path(__file__).with_name("home_assistant_launcher.py")
        command = [Path(PROGRAM).with_name("python"), "-I", launcher, "--skip-pip", "-c", self._folder]
        with (self._folder / "output").open("ab") as output:
            self._process = subprocess.Popen(command, stdout=output, stderr=output, env={})

        def answers():
            assert self._process.poll() is None, self.log
            try:
                return self._http.get("/api/onboarding").is_success
            except httpx.TransportError:
                return False

        wait_until(answers, "Home Assistant answers")

    def stop(self):
        """In good order, so that it saves the states that it restores at its next start."""
        self._process.terminate()
        self._process.wait(PATIENCE_S)

    @property
    def log(self):
        return (self._folder / "output").read_text()

    def _post(self, path, **body):
        answer = self._http.post(path, **body)
        assert answer.is_success, f"{answer.text}\n{self.log}"
        return answer.json()

    def _onboard(self):
        client = {"client_id": f"{self.url}/"}
        user = {"name": "Grower", "username": "grower", "password": "correct horse", "language": "en"}
        code = self._post("/api/onboarding/users", json=user | client)["auth_code"]
        grant = {"grant_type": "authorization_code", "code": code}
        self.token = self._post("/auth/token", data=grant | client)["access_token"]
        self.token = trio.run(self.new_token, "tests")
        self._http.headers["Authorization"] = f"Bearer {self.token}"
        # Unless somebody vouches for the address that it listens on, it drops it after five minutes.
        trio.run(self.ask, "http/config/promote")

    def add_integration(self, name, **answers):
        flow = self._post("/api/config/config_entries/flow", json={"handler": name})
        made = self._post(f"/api/config/config_entries/flow/{flow['flow_id']}", json=answers)
        assert made["type"] == "create_entry", made["errors"]

    async def ask(self, command, **arguments):
        """Returns the whole answer to one command of its WebSocket API."""
        async with connect(self.websocket_url, None) as websocket:
            await websocket.receive()
            await websocket.send(json.dumps({"type": "auth", "access_token": self.token}))
            assert json.loads(await websocket.receive())["type"] == "auth_ok"
            await websocket.send(json.dumps({"id": 1, "type": command, **arguments}))
            return json.loads(await websocket.receive())

    async def new_token(self, name):
        return (await self.ask("auth/long_lived_access_token", client_name=name, lifespan=1))["result"]

    async def revoke_token(self, name):
        tokens = (await self.ask("auth/refresh_tokens"))["result"]
        (found,) = (each["id"] for each in tokens if each["client_name"] == name)
        assert (await self.ask("auth/delete_refresh_token", refresh_token_id=found))["success"]

    def state(self, entity):
        answer = self._http.get(f"/api/states/{entity}")
        return answer.json() if answer.is_success else None

    async def shows(self, entity, wanted):
        """Waits for a state, or for one that a function accepts."""

        def look():
            found = self.state(entity)
            return found and (wanted(found["state"]) if callable(wanted) else found["state"] == wanted)

        await until(look, f"Home Assistant shows {entity} as {wanted}")

    def set_state(self, entity, state, **attributes):
        """As an integration would, for an entity that has none behind it."""
        self._post(f"/api/states/{entity}", json={"state": state, "attributes": attributes})

    def remove(self, entity):
        self._http.delete(f"/api/states/{entity}").raise_for_status()
