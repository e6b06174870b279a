import json
from itertools import count

import pytest

from tests.node.gateways.programs import client_of

_ids = count(1)


class Refusal(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.reason = error["data"][0]["reason"]


class Client:
    """An A2A caller of a node in memory. A stream is returned whole, once it has closed."""

    def __init__(self, holon, token):
        self.holon = holon
        self.headers = {"authorization": f"Bearer {token}", "a2a-version": "1.0"}

    async def http(self, method, url=None, **options):
        async with client_of(self.holon) as client:
            client.headers.update(self.headers)
            return await client.request(method, url or f"/a2a/{self.holon.name}", **options)

    async def call(self, method, **params):
        response = await self.http(
            "POST", json={"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        )
        assert response.status_code == 200, response.text
        if response.headers["content-type"] == "text/event-stream":
            lines = response.text.split("\n")
            return [json.loads(each[5:])["result"] for each in lines if each.startswith("data:")]
        if "error" in (answer := response.json()):
            raise Refusal(answer["error"])
        assert answer["id"] == 7
        return answer["result"]

    @staticmethod
    def message(*parts, **fields):
        parts = [{"text": each} if isinstance(each, str) else each for each in parts]
        return {"messageId": f"m{next(_ids)}", "role": "ROLE_USER", "parts": parts, **fields}

    async def send(self, *parts, **fields):
        """Returns the task at once."""
        message = self.message(*parts, **fields)
        return (await self.call("SendMessage", message=message, configuration={"returnImmediately": True}))[
            "task"
        ]

    async def get(self, task, **params):
        return await self.call("GetTask", id=task["id"], **params)

    async def refusal(self, call):
        with pytest.raises(Refusal) as raised:
            await call
        return raised.value


@pytest.fixture
def served(cluster):
    """`holon, crm = await served()` makes a holon, and a caller for each name."""

    async def serve(*names, may="a2a", holon=None, domains=("water",), **options):
        holon = holon or await cluster.holon("tank", purpose="Shares out water", domains=list(domains))
        tokens = [await holon.token.new(name, may=[may], **options) for name in names or ["crm"]]
        return holon, *(Client(holon, each.token) for each in tokens)

    return serve
