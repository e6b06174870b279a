"""Shows that an inbox of 10,000 tasks loads about as fast as one of ten, in Chromium and from real nodes.

    uv run python -m scripts.benchmarks.dashboard_inbox

On each node, anna's tasks are completed and wait for her verdict, and ben's are open offers.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
import trio
from playwright.sync_api import Browser, Page, sync_playwright

from holon_node import Holon, Node, attach
from scripts.benchmarks.dashboard import log_in
from scripts.benchmarks.history import running
from scripts.benchmarks.support.embedded import on_loopback
from scripts.benchmarks.support.results import Row, interleaved, say_load

FEW = 10
TARGET = 2.0
AT_ONCE = 100
FROM_ONE_PEER = 1000  # the most that may be open
CALLS = 20
PEOPLE = {"anna": "ended, unrated", "ben": "open"}

_WHEN_DRAWN = """window.drawn = new Promise((resolve) => new MutationObserver(() => {
    if (document.querySelector(".item") && document.querySelector(".row .pill"))
        requestAnimationFrame(() => resolve(performance.now()));
}).observe(document, { childList: true, subtree: true }));"""


async def peer_of(node: Node, person: Holon, name: str) -> Holon:
    await node.new(name)
    await node.holon(name).join((await person.invite(allow="task")).ticket, allow="task")
    await person.vouch(name)
    return node.holon(name)


async def fill(home: Path, count: int) -> None:
    async def completed(worker: Holon, number: int) -> None:
        task = await anna.task.offer("tank", f"Water bed {number}", domain="water", anyway=True)
        await arrived.setdefault(task.id, trio.Event()).wait()
        await worker.task.accept(task.id, anyway=True)
        await worker.task.complete(task.id, "12 litres")
        await anna.task.wait(task.id)

    async def notice(worker: Holon) -> None:
        after = 0
        while True:
            page = await worker.events(type="task.offered", after=after, wait="1m")
            for each in page.events:
                arrived.setdefault(each.task or "", trio.Event()).set()
            after = page.cursor

    arrived: dict[str, trio.Event] = {}
    async with on_loopback(home) as node, trio.open_nursery() as background:
        for name in PEOPLE:
            await node.new(name, human=True)
        anna, ben = map(node.holon, PEOPLE)
        background.start_soon(notice, tank := await peer_of(node, anna, "tank"))
        for start in range(0, count, AT_ONCE):
            if start % FROM_ONE_PEER == 0:
                bed = await peer_of(node, ben, f"bed{start // FROM_ONE_PEER}")
            async with trio.open_nursery() as nursery:
                for number in range(start, min(count, start + AT_ONCE)):
                    nursery.start_soon(completed, tank, number)
                    offer = partial(bed.task.offer, domain="chores", anyway=True)
                    nursery.start_soon(offer, "ben", f"Weed row {number}")
        while any(each.undelivered for each in (await node.status()).holons):  # noqa: ASYNC110
            await trio.sleep(0.1)
        background.cancel_scope.cancel()


async def link_for(home: Path, person: str) -> str:
    async with attach(home) as node:
        return (await node.web.link(person, role="operate")).url


def until_counted(client: httpx.Client, count: int) -> float:
    """Also shows that the inbox holds what this benchmark says it does."""
    began = time.perf_counter()
    while not (inbox := client.post("/v1/view/inbox").json())["is_current"]:
        pass
    assert [each["count"] for each in inbox["waiting"]] == [count], inbox["waiting"]
    return 1000 * (time.perf_counter() - began)


def views_ms(client: httpx.Client) -> float:
    samples = []
    for _ in range(CALLS):
        began = time.perf_counter()
        for name in ("me", "inbox"):
            client.post(f"/v1/view/{name}").raise_for_status()
        samples.append(1000 * (time.perf_counter() - began))
    return statistics.median(samples)


def tab_of(browser: Browser, client: httpx.Client) -> Page:
    page, token = browser.new_page(), client.headers["authorization"].removeprefix("Bearer ")
    page.add_init_script(f"if (origin !== 'null') localStorage.login = '{token}'; {_WHEN_DRAWN}")
    return page


def page_ms(page: Page, client: httpx.Client) -> float:
    """From asking for the page to the frame that shows its cards and rows."""
    page.goto(str(client.base_url.join("/#/inbox")))
    drawn_ms: float = page.evaluate("drawn")
    page.goto("about:blank")
    return drawn_ms


def compare(what: str, sizes: list[int], samples: list[list[float]]) -> None:
    for size, each in zip(sizes, samples, strict=True):
        print(Row(f"  {what}, {size:,} tasks", each, "ms"))
    print(Row("    ratio", [many / few for few, many in zip(*samples, strict=True)], "", at_most=TARGET))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--homes", type=Path, help="a folder that keeps the filled homes for another run")
    arguments = parser.parse_args()
    sizes = [FEW, arguments.tasks]
    with ExitStack() as stack:
        folder = arguments.homes or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        homes = [folder / str(size) for size in sizes]
        for home, size in zip(homes, sizes, strict=True):
            if not home.exists():
                trio.run(fill, home, size)
            stack.enter_context(running(home))
        clients = {name: [log_in(trio.run(link_for, home, name)) for home in homes] for name in PEOPLE}
        for name, kind in PEOPLE.items():
            first_ms = [*map(until_counted, clients[name], sizes)][-1]
            print(Row(f"{kind}: first call after a start", [first_ms], "ms"))
        browser = stack.enter_context(sync_playwright()).chromium.launch(
            executable_path=shutil.which("chromium")
        )
        for name, kind in PEOPLE.items():
            print(kind)
            loads = [partial(page_ms, tab_of(browser, each), each) for each in clients[name]]
            compare("the page", sizes, [each[1:] for each in interleaved(arguments.rounds + 1, *loads)])
            compare(
                "its views",
                sizes,
                interleaved(arguments.rounds, *(partial(views_ms, e) for e in clients[name])),
            )
    say_load()


if __name__ == "__main__":
    main()
