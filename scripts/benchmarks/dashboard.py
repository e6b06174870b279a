"""Shows that the dashboard's overview takes no longer on a long history than on a short one.

    uv run python -m scripts.benchmarks.dashboard

It needs 1 GB in the temporary folder.
"""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import httpx
import trio

from holon_node import attach
from scripts.benchmarks.history import compared, fill, running
from scripts.benchmarks.support.results import interleaved

LOADS = 30
SENSORS = ("soil", "air", "level")


async def prepare(home: Path) -> str:
    async with attach(home) as node:
        garden = node.holon("garden")
        await garden.apply("".join(f"sensors.{each}.manual = true\n" for each in SENSORS))
        for each in SENSORS:
            await garden.sensors.add(each, 20)
        return (await node.web.link("anna")).url


def log_in(link: str) -> httpx.Client:
    origin, _, token = link.partition("/#login=")
    client = httpx.Client(base_url=origin, timeout=60, trust_env=False)
    login = client.post("/login", headers={"authorization": f"Bearer {token}"}).json()["token"]
    client.headers["authorization"] = f"Bearer {login}"
    return client


def overview_ms(client: httpx.Client) -> float:
    """All the data that the page asks for when it opens."""
    samples = []
    for _ in range(LOADS):
        began = time.perf_counter()
        client.post("/v1/view/me").raise_for_status()
        (garden,) = client.post("/v1/view/overview").json()["parts"]
        for each in garden["sensors"]:
            assert client.post("/v1/view/chart?as=garden", json={"sensor": each["name"]}).json()
        samples.append(1000 * (time.perf_counter() - began))
    return statistics.median(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000, help="the short history has a tenth")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    sizes = [arguments.events // 10, arguments.events]
    with tempfile.TemporaryDirectory() as folder:
        homes = [Path(folder, str(size)) for size in sizes]
        for home, size in zip(homes, sizes, strict=True):
            trio.run(fill, home, size)
        with running(homes[0]), running(homes[1]):
            loads = [partial(overview_ms, log_in(trio.run(prepare, home))) for home in homes]
            for row in compared("the overview", "ms", sizes, interleaved(arguments.rounds, *loads)):
                print(row, flush=True)
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[1]:.1f} over five minutes")


if __name__ == "__main__":
    main()
