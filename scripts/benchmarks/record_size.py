"""The space that a run's record takes, beside the requests that a server on loopback received.

python -m scripts.benchmarks.record_size
"""

import inspect
import textwrap

import trio

from tests.kit.model_server import ModelServer
from tests.kit.models import run_code
from tests.node.automation.agents.holons import go, thinker, with_sdks
from tests.node.automation.agents.test_record import noise, stored_bytes

SOURCE = inspect.getsource(textwrap)
PROGRAMS = {
    "one short line": lambda turn: f"{turn} * 7",
    "2,000 characters of Python": lambda turn: repr(SOURCE[2000 * turn : 2000 * (turn + 1)]),
    "6,000 random characters": lambda turn: f"'{noise(turn, 6000)}'[::-1]",
}


async def main() -> None:
    print("| each turn's program | API | all requests | the last | the record | record / last |")
    async with trio.open_nursery() as nursery:
        for name, program in PROGRAMS.items():
            for provider in ("openai", "anthropic"):
                with ModelServer() as server:
                    table = server.table(provider, more="context = 200000")
                    holon = await with_sdks(nursery, thinker(models=table))
                    server.script(*(run_code(program(turn)) for turn in range(9)), "Done.")
                    assert (await go(holon)).state == "completed"
                sent, kept = [len(each.raw) for each in server.received], stored_bytes(holon)
                sizes = " | ".join(f"{each:,}" for each in (sum(sent), sent[-1], kept))
                print(f"| {name} | {provider} | {sizes} | {kept / sent[-1]:.2f} |")
        nursery.cancel_scope.cancel()


if __name__ == "__main__":
    trio.run(main)
