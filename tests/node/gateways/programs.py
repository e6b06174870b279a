"""A program that reaches an in-memory node as it would over the TCP listener."""

import json

import httpx
import trio

from holon_node.api.routes import application


def client_of(holon, token=None, *, on_tcp=True):
    """It follows the machine through a restart."""
    applications = {}

    async def current(*request):
        runtime = holon.machine.runtime
        await applications.setdefault(runtime, application(runtime, on_tcp=on_tcp))(*request)

    headers = {} if token is None else {"authorization": f"Bearer {token}"}
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(current), base_url="http://127.0.0.1", headers=headers
    )


class Program:
    def __init__(self, holon, token):
        self.holon, self.token, self.client = holon, token, client_of(holon, token)

    @classmethod
    async def of(cls, holon, *may, name="program", **options):
        return cls(holon, (await holon.token.new(name, list(may), **options)).token)

    async def post(self, operation, /, **arguments):
        return await self.client.post("/v1/" + operation.replace(".", "/"), json=arguments)

    async def call(self, operation, /, **arguments):
        response = await self.post(operation, **arguments)
        assert response.status_code == 200, response.text
        return response.json()

    async def refusal(self, operation, /, **arguments):
        response = await self.post(operation, **arguments)
        assert response.status_code == 403, response.text
        return response.json()["error"]["problem"]

    async def feed(self, name, query="", task_status=trio.TASK_STATUS_IGNORED):
        """Starts with the list that its items go to. That ends in None once the feed has closed."""
        items = []

        async def send(message):
            if message["type"] == "http.response.start":
                task_status.started(items if message["status"] == 200 else message["status"])
            elif b"data: " in message["body"]:
                items.append(json.loads(message["body"].partition(b"data: ")[2]))

        bodies = [{"type": "http.request"}]

        async def receive():
            return bodies.pop() if bodies else await trio.sleep_forever()

        headers = [(b"host", b"localhost"), (b"authorization", f"Bearer {self.token}".encode())]
        path = "/v1/" + name.replace(".", "/")
        scope = {
            "type": "http",
            "method": "GET",
            "path": path,
            "query_string": query.encode(),
            "headers": headers,
        }
        await application(self.holon.machine.runtime, on_tcp=True)(scope, receive, send)
        items.append(None)
