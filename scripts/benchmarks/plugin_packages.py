"""Measures what the bundled plugins' packages cost in the sandbox, as CPU time of the guest's thread.

    uv run python -m scripts.benchmarks.plugin_packages [PDF...]

Bytecode is cached before anything is measured, as it is after a plugin's first load on a machine.
"""

import sys
from base64 import b64encode
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import trio

from holon.testing._catalogue import OFFERED
from holon_plugins import Failure, Host, Limits, PluginFile, Sandbox, Usage, bundled
from holon_plugins.cache import cache_folder
from holon_plugins.empty_host import empty_host

PATIENT = Limits(time_s=600)  # the default CPU and memory, on a machine that may be busy
PAST, COMING, SERIES = 7000, 200, 30


def large_feed() -> bytes:
    """Ten years of a busy calendar."""
    days = [(date.today() - timedelta(days=3 + each // 2), "") for each in range(PAST)]
    days += [(date.today() + timedelta(days=each // 3), "") for each in range(COMING)]
    days += [(date.today() - timedelta(days=100 * each), "RRULE:FREQ=WEEKLY\n") for each in range(SERIES)]
    events = (
        f"BEGIN:VEVENT\nUID:{number}\nSUMMARY:Meeting {number}\nDESCRIPTION:{'words ' * 60}\n{rule}"
        f"DTSTART;TZID=Europe/Berlin:{day:%Y%m%d}T100000\nDTEND;TZID=Europe/Berlin:{day:%Y%m%d}T110000\n"
        "END:VEVENT\n"
        for number, (day, rule) in enumerate(days)
    )
    return f"BEGIN:VCALENDAR\n{''.join(events)}END:VCALENDAR\n".replace("\n", "\r\n").encode()


def serving(body: bytes) -> Host:
    saved: dict[str, Any] = {}

    async def host(name: str, arguments: dict[str, Any]) -> Any:
        if name == "http.request":
            return {"url": arguments["url"], "status": 200, "headers": {}, "body": b64encode(body).decode()}
        if name == "saved.change":
            return saved.update(arguments["values"])
        if name == "saved.get":
            return [saved[arguments["key"]]] if arguments["key"] in saved else []
        return {} if name == "emit" else await empty_host(name, arguments)

    return host


async def measure(file: PluginFile, function: str, body: bytes, about: str) -> None:
    sandbox, host, fits = Sandbox(cache_folder(), offered=OFFERED), serving(body), "does not fit in 64 MiB"
    for memory_mib in (64, 64, 56, 48, 40, 32):
        allowed, loading, calling = Limits(PATIENT.cpu_s, PATIENT.time_s, memory_mib), Usage(), Usage()
        try:
            plugin = await sandbox.load(file, host, allowed, loading)
            try:
                await plugin.call(function, {"url": "https://example.org/"}, host, allowed, calling)
            finally:
                plugin.close()
        except Failure as failure:
            fits += f"; with {memory_mib}, {failure.kind}"
            break
        fits = f"load {loading.cpu_s:.2f} s, {function} {calling.cpu_s:.2f} s, fits in {memory_mib} MiB"
    print(f"{file.name} ({len(file.content) >> 10} KiB), {about} of {len(body) >> 10:,} KiB: {fits}")


async def main(documents: dict[str, bytes]) -> None:
    await measure(bundled()["calendar"], "follow", b"BEGIN:VCALENDAR\nEND:VCALENDAR", "an empty feed")
    await measure(bundled()["calendar"], "follow", large_feed(), "a feed")
    await measure(bundled()["fetcher"], "fetch", b"words", "a text")
    for name, content in documents.items():
        await measure(bundled()["fetcher"], "fetch", content, name)


if __name__ == "__main__":
    trio.run(main, {Path(each).name: Path(each).read_bytes() for each in sys.argv[1:]})
