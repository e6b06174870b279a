"""Shows that a season's chart loads in at most twice the time of a day's.

    uv run python -m scripts.benchmarks.dashboard_charts

A real node runs in a process of its own, on LMDB, and Chromium opens its dashboard. The node has a bed and a
vent from the shipped templates, with a year of readings and runs, and a setpoint that was changed each week.
"""

import argparse
import math
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import httpx
import trio
from playwright.sync_api import Page, sync_playwright

from holon_node import attach
from holon_node.api.direct import Direct
from holon_node.api.handles import Node
from holon_node.assembly.machine import open_node
from holon_node.core.home import Home
from holon_node.core.operations import Call
from scripts.benchmarks.dashboard import log_in
from scripts.benchmarks.history import running
from scripts.benchmarks.support.results import Row, interleaved, say_load
from tests.browser.season import DAY_MS, HOUR_MS, store_past
from tests.kit.ports import Clock

MOST_RATIO = 2
DAYS = 365
SPANS = ("day", "season")
# By holon: its template, sensor, unit and output, and the setting that is changed.
PARTS = {
    "bed": ("irrigation", "soil", "%", "valve", "dry_below"),
    "vents": ("ventilation", "air", "°C", "vent", "day"),
}

# Resolves with the time at which a new chart has been painted, counted from the page's own navigation.
UNTIL_DRAWN = """window.untilDrawn = () => new Promise((resolve) => {
    const old = document.querySelector("canvas");
    new MutationObserver((_, observer) => {
        if ([old, null].includes(document.querySelector("canvas"))) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
    }).observe(document, { childList: true, subtree: true });
});
window.firstDrawn = untilDrawn();"""
FROM_ANOTHER_PAGE = """async (hash) => {
    location.hash = "#/overview";
    while (!document.querySelector(".verdict")) await new Promise((resolve) => setTimeout(resolve, 20));
    const [began, drawn] = [performance.now(), untilDrawn()];
    location.hash = hash;
    return (await drawn) - began;
}"""


async def fill(home: Path, broker_port: int) -> None:
    clock, now_ms = Clock(), round(time.time() * 1000)
    start_ms, week_ms = now_ms - DAYS * DAY_MS, now_ms - 7 * DAY_MS
    times = [*range(start_ms, week_ms, HOUR_MS // 2), *range(week_ms, now_ms, HOUR_MS // 12)]
    readings = [(each, 25 + 8 * math.sin(each / DAY_MS * math.tau) + each % 7) for each in times]
    spans = [(each, 180_000) for each in range(start_ms, now_ms - HOUR_MS, 6 * HOUR_MS)]
    clock.set(start_ms)
    async with open_node(Home.at(home), None, clock=clock) as runtime:
        node = Node(Direct(runtime), None)
        for name, (template, sensor, unit, output, setting) in PARTS.items():
            answers = {sensor: f"topic={sensor}", output: f"tasmota={output}", "port": broker_port}
            answers |= {"timezone": "Europe/Berlin"} if template == "ventilation" else {}
            clock.set(start_ms)
            created = await node.template.new(name, template, answers=answers)
            for week, time_ms in enumerate(range(start_ms, now_ms, 7 * DAY_MS)):
                clock.set(time_ms)
                await node.holon(name).set(setting, 24 + week % 5)
            clock.set(now_ms)
            await Call(runtime, created.id).decide(
                partial(store_past, {(sensor, unit): readings}, {output: spans})
            )


async def link(home: Path) -> str:
    async with attach(home) as node:
        return (await node.web.link("anna")).url


def view_ms(client: httpx.Client, holon: str, span: str) -> float:
    began = time.perf_counter()
    answer = client.post(f"/v1/view/sensor_chart?as={holon}", json={"sensor": PARTS[holon][1], "span": span})
    took_ms = 1000 * (time.perf_counter() - began)
    chart = answer.json()
    assert len(chart["curves"][0]["points"]) >= 182 and chart["setpoints"] and chart["runs"]["usage"]
    return took_ms


def route(holon: str, span: str) -> str:
    return f"#/charts?as={holon}&sensor={PARTS[holon][1]}&span={span}"


def opened_ms(page: Page, origin: str, holon: str, span: str) -> float:
    page.goto("about:blank")
    page.goto(f"{origin}/{route(holon, span)}")
    return float(page.evaluate("firstDrawn"))


def tapped_ms(page: Page, holon: str, span: str) -> float:
    return float(page.evaluate(FROM_ANOTHER_PAGE, route(holon, span)))


def compared(what: str, rounds: int, measure: Callable[[str], float]) -> list[Row]:
    day, season = interleaved(rounds, *(partial(measure, span) for span in SPANS))
    ratios = [longer / shorter for shorter, longer in zip(day, season, strict=True)]
    return [
        Row(f"{what}, a day", day, "ms"),
        Row(f"{what}, a season", season, "ms"),
        Row(f"{what}, season / day", ratios, "times", at_most=MOST_RATIO),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=9, help="the view alone gets five times as many")
    rounds, rows = parser.parse_args().rounds, []
    say_load()
    with tempfile.TemporaryDirectory() as folder, socket.socket() as no_broker:
        no_broker.bind(("127.0.0.1", 0))
        trio.run(fill, home := Path(folder, "home"), no_broker.getsockname()[1])
        with running(home):
            client, url = log_in(trio.run(link, home)), trio.run(link, home)
            for holon in PARTS:
                # The node then still has to work out the earlier setpoints, once for each configuration.
                firsts = [view_ms(client, holon, span) for span in SPANS]
                rows.append(Row(f"{holon}: the view, the first season", firsts[1:], "ms"))
                rows += compared(f"{holon}: the view", 5 * rounds, partial(view_ms, client, holon))
            with (
                sync_playwright() as playwright,
                playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
            ):
                page = browser.new_page()
                page.add_init_script(UNTIL_DRAWN)
                page.goto(url)
                page.locator(".verdict").wait_for()
                origin = url.partition("/#")[0]
                rows += compared("vents: a new page", rounds, partial(opened_ms, page, origin, "vents"))
                rows += compared("vents: from the Overview", rounds, partial(tapped_ms, page, "vents"))
    print(*rows, sep="\n")
    sys.exit(0 if all(row.median <= row.at_most for row in rows if row.at_most) else "A target was missed.")


if __name__ == "__main__":
    main()
