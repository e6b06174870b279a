"""The compiler's subprocess, its memory, and the files that it leaves."""

import platform
import subprocess
import sys

import pytest
import trio

from holon_plugins import Failure, Sandbox, sandbox
from tests.needs import need
from tests.plugins.components import mirror
from tests.plugins.conftest import Bench

FILL_THE_HEAP = """
import pathlib, sys, time
from holon_plugins.engine.paged_heap import page_heap_to

def megabytes(field):
    return int(pathlib.Path("/proc/self/status").read_text().split(field)[1].split()[0]) // 1000

page_heap_to(pathlib.Path(sys.argv[1]))
blocks = [bytes([number % 251]) * 100_000 for number in range(2000)]
assert megabytes("RssAnon:") < 40
while megabytes("VmRSS:") > 100:
    time.sleep(0.01)
assert all(block.count(number % 251) == 100_000 for number, block in enumerate(blocks))
"""


def test_a_paged_heap_holds_200_mb_that_the_kernel_may_evict_and_leaves_no_file(tmp_path):
    need(platform.libc_ver()[0] == "glibc", "needs glibc")
    subprocess.run([sys.executable, "-c", FILL_THE_HEAP, tmp_path], check=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("free", [0, 200 << 20])
def test_a_paged_heap_takes_no_more_disk_than_is_free(tmp_path, free):
    script = f"""
import pathlib, shutil, types
from holon_plugins.engine.paged_heap import page_heap_to
shutil.disk_usage = lambda folder: types.SimpleNamespace(free={free})
page_heap_to(pathlib.Path({str(tmp_path)!r}))
spans = [line.split()[0].split("-") for line in open("/proc/self/maps") if {str(tmp_path)!r} in line]
assert sum(int(end, 16) - int(start, 16) for start, end in spans) <= {free} // 2
assert len(b"x" * (100 << 20)) == 100 << 20
"""
    need(sys.platform == "linux", "needs /proc")
    subprocess.run([sys.executable, "-c", script], check=True)


async def test_native_code_with_a_flipped_bit_is_compiled_again_and_never_run(tmp_path):
    async def works():
        bench = Bench()
        bench.sandbox = Sandbox(tmp_path)
        return await bench.call(await bench.load(mirror("u8")), "act", {"items": [7]}) == [7]

    assert await works()
    (path,) = tmp_path.glob("*.cwasm")
    good = path.read_bytes()
    damaged = bytearray(good)
    damaged[len(good) // 2] ^= 1
    path.unlink()
    path.write_bytes(damaged)
    assert await works()
    assert path.read_bytes() == good


async def test_compiling_ahead_happens_once_however_many_ask(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    (tmp_path / "small.wasm").write_text("(component)")
    monkeypatch.setattr(sandbox, "PYTHON", tmp_path / "small.wasm")
    first = Sandbox(tmp_path / "cache")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(first.compile_python)
        nursery.start_soon(first._instance_of_python)
    await Sandbox(tmp_path / "cache").compile_python()
    assert caplog.text.count("Compiling Python") == 1

    (tmp_path / "small.wasm").write_text("(component (core module))")  # an upgrade
    await Sandbox(tmp_path / "cache").compile_python()
    await Sandbox(tmp_path / "cache")._instance_of_python()
    assert caplog.text.count("Compiling Python") == 2


async def test_a_missing_interpreter_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(sandbox, "PYTHON", tmp_path / "python.wasm")
    with pytest.raises(Failure, match="Install the package again"):
        await Sandbox(tmp_path).compile_python()
