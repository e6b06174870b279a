"""People at the dashboard's gate, with no socket between, so that mock time can run."""

from functools import cache, partial

import httpx

from holon_node.core.http import paths
from holon_node.dashboard.gate import Gate
from holon_node.dashboard.listener import ServerSlot

ORIGIN = "http://127.0.0.1:7655"


class _NoSocket:
    async def open(self, settings):
        return 7655, [settings.url or ORIGIN]


async def link(machine, person, **options):
    """The token of a new link."""
    machine.runtime.part(ServerSlot).server = _NoSocket()
    return (await machine.node.web.link(person, **options)).url.partition("#login=")[2]


def _gate_of(machine):
    return machine.runtime.part(_GateSlot).gate(machine._cluster.nursery)


class _GateSlot:
    def __init__(self, runtime):
        self.gate = cache(partial(Gate, runtime))


class Visitor:
    def __init__(self, machine, token=""):
        self.machine = machine
        self.token = token

    async def request(self, method, path, **options):
        headers = {"authorization": f"Bearer {self.token}", **options.pop("headers", {})}
        request = httpx.Request(method, ORIGIN + path, headers=headers, **options)
        response = await httpx.ASGITransport(_gate_of(self.machine)).handle_async_request(request)
        await response.aread()
        return response

    async def post(self, operation, acting=None, /, **arguments):
        return await self.request("POST", paths.target(operation, acting), json=arguments)

    async def call(self, operation, acting=None, /, **arguments):
        response = await self.post(operation, acting, **arguments)
        assert response.status_code == 200, response.text
        return response.json()


async def visitor(machine, person, role):
    response = await Visitor(machine, await link(machine, person, role=role)).request("POST", "/login")
    return Visitor(machine, response.json()["token"])
