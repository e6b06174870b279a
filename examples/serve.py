"""Serves the domain `water` for the node that is running. Try it: python examples/serve.py [HOME]"""

import sys

import trio

import holon_node


async def water(bed: int, litres: float, job: holon_node.Job) -> dict[str, float]:
    if litres > 100:
        raise ValueError("the tank holds only 100 litres")
    await job.progress(f"Watering bed {bed}")
    return {"litres": litres}


async def main(home: str | None = None) -> None:
    async with holon_node.attach(home) as node:
        await node.holon().serve("water", water)


trio.run(main, *sys.argv[1:])
