from types import SimpleNamespace

import pytest
import trio

from holon_node.assembly import heap


@pytest.mark.parametrize(("share", "gives_back"), [(0.001, False), (0.05, True), (0.5, True)])
async def test_a_node_that_works_gives_memory_back_even_if_it_is_never_quiet(
    autojump_clock, monkeypatch, share, gives_back
):
    trims = []
    libc = SimpleNamespace(malloc_trim=trims.append)
    monkeypatch.setattr(heap, "ctypes", SimpleNamespace(CDLL=lambda _: libc))
    monkeypatch.setattr(heap, "time", SimpleNamespace(process_time=lambda: share * trio.current_time()))
    with trio.move_on_after(60):
        await heap.trim_after_bursts()
    assert bool(trims) == gives_back
