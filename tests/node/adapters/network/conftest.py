import pytest
import trio.testing

from holon_node.adapters.network import (
    address_probe,
    circuits,
    dht,
    hole_punch,
    host,
    overlay,
    relay,
    repairs,
    streams,
)

# Longer than a test's patience, so that no time limit can do the work of the defence under test.
LONG_S = 1000.0


@pytest.fixture(autouse=True)
def time_limits_that_load_cannot_reach(monkeypatch):
    monkeypatch.setattr(host, "DIAL_S", LONG_S)
    monkeypatch.setattr(host, "_NEGOTIATE_S", LONG_S)
    monkeypatch.setattr(repairs, "STALL_S", LONG_S)
    monkeypatch.setattr(circuits, "SILENCE_S", LONG_S)
    monkeypatch.setattr(dht, "DIAL_S", LONG_S)
    monkeypatch.setattr(address_probe, "DIAL_BACK_S", LONG_S)
    for module in (circuits, dht, address_probe, overlay, hole_punch, relay, streams):
        monkeypatch.setattr(module, "EXCHANGE_S", LONG_S)


@pytest.fixture
def clock():
    """Runs as usual, as real sockets need, and can jump."""
    return trio.testing.MockClock(rate=1)
