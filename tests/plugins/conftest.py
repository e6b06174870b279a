import pytest

from holon_plugins import Limits, PluginFile, Sandbox, Usage
from holon_plugins.cache import cache_folder


async def echo(name, arguments):
    return {"name": name, **arguments}


class Bench:
    """A sandbox on real threads and real time, with a host that echoes."""

    def __init__(self):
        self.sandbox = Sandbox(cache_folder(), offered=["ask"])
        self.usage = Usage()

    async def run(self, source, host=echo, variables=None, **limits):
        self.usage = Usage()
        return await self.sandbox.run(source, host, self.limits(**limits), self.usage, variables=variables)

    async def load(self, content, host=echo, **limits):
        kind, content = ("python", content.encode()) if isinstance(content, str) else ("wasm", bytes(content))
        return await self.sandbox.load(
            PluginFile("sample", kind, content), host, self.limits(**limits), Usage()
        )

    async def call(self, plugin, name, arguments=None, host=echo, **limits):
        return await plugin.call(name, arguments or {}, host, self.limits(**limits), Usage())

    def limits(self, **limits):
        return Limits(**{"cpu_s": 60, "time_s": 200, **limits})


@pytest.fixture(scope="session")
def bench():
    return Bench()
