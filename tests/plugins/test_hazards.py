"""wasmtime-py's hazards. Without its workaround, each of these crashes, hangs or misdirects an error."""

import sys
import threading
from pathlib import Path

import pytest
import trio
import trio.testing
from wasmtime.component import _enter

from holon_plugins import Failure
from tests.needs import need


async def test_cancellation_during_a_host_call_stops_the_guest_and_spares_the_process(bench):
    calls = []

    async def host(name, arguments):
        calls.append(arguments["n"])
        scope.cancel()
        await trio.sleep_forever()

    for _ in range(20):
        with trio.CancelScope() as scope:
            await bench.run("try: ask(n=1)\nfinally: ask(n=2)", host)
        assert scope.cancelled_caught
    assert calls == [1] * 20
    assert await bench.run("1 + 1") == 2


async def test_a_base_exception_inside_a_host_function_reaches_the_caller(bench, monkeypatch):
    class Interrupt(BaseException):
        pass

    def interrupt(*arguments):
        raise Interrupt

    monkeypatch.setattr("holon_plugins.jobs.Job.ask", interrupt)
    with pytest.raises(Interrupt):
        await bench.run("ask()")


async def test_each_guest_gets_its_own_error(bench, monkeypatch):
    def fail(job, name, text):
        raise LookupError(name)

    async def run(number):
        with pytest.raises(LookupError, match=rf"^ask\.n{number}$"):
            await bench.run(f"ask.n{number}()")

    parked = []
    monkeypatch.setattr("holon_plugins.jobs.Job.ask", fail)
    monkeypatch.setattr(_enter, "maybe_raise_last_exn", lambda: parked.append(_enter.LAST_EXCEPTION))
    async with trio.open_nursery() as nursery:
        for number in range(32):
            nursery.start_soon(run, number)
    assert parked == [None] * 32


async def test_cancelling_one_spinning_guest_leaves_another_running(bench):
    spinning, stopped = trio.Event(), []

    async def host(name, arguments):
        spinning.set()
        return bool(stopped)

    async def spin_until_cancelled():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(bench.run, "ask()\nwhile True: pass", host)
            await spinning.wait()
            nursery.cancel_scope.cancel()
        stopped.append(True)

    async def quiet(name, arguments):
        return bool(stopped)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(spin_until_cancelled)
        assert await bench.run("while not ask(): sum(range(10000))\n'done'", quiet) == "done"


async def test_a_wait_inside_wasi_is_refused(bench):
    with pytest.raises(Failure, match="wait through WASI"):
        await bench.run("import select\nselect.select([], [], [], 3600)")


async def test_waiting_for_the_host_uses_neither_cpu_nor_the_ticker(bench):
    async def host(name, arguments):
        await trio.sleep(1.1)
        while any(each.name == "epochs" for each in threading.enumerate()):
            await trio.sleep(0.01)

    assert await bench.run("ask()\nsum(range(1000))", host, cpu_s=1) == 499_500


async def test_an_instance_reserves_far_less_than_four_gigabytes(bench):
    need(sys.platform == "linux", "needs /proc")

    def reserved_mib():
        return int(Path("/proc/self/statm").read_text().split()[0]) * 4096 >> 20

    source = "from holon import *\n@on_start\ndef start(): pass"
    plugins = [await bench.load(source)]
    before = reserved_mib()
    plugins += [await bench.load(source) for _ in range(8)]
    assert (reserved_mib() - before) / 8 < 512
    for each in plugins:
        each.close()
