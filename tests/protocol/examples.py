"""Holons with fixed keys."""

from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, settings

from holon_protocol.encoding import digest
from holon_protocol.envelopes import Body, seal
from holon_protocol.errors import Invalid
from holon_protocol.identity import Key, node_id_of
from holon_protocol.seats import take_seat

SEEDED = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


class Holon:
    def __init__(self, name, epoch=1, node="node"):
        self.identity = Key(digest(name.encode()))
        self.key = Key(digest(f"{name} {epoch}".encode()))
        self.seat = take_seat(self.identity, epoch, self.key.public, node_id_of(digest(node.encode())))
        self.id = self.seat.holon

    def seal(self, to, content=None, salt=bytes(16), **header):
        body = Body(salt=salt, content=content or {})
        return seal(self.key, self.seat, kind="message", to=to.id, time_ms=1000, body=body, **header)


ADA, BEN = Holon("ada"), Holon("ben")


@contextmanager
def invalid(*reasons):
    with pytest.raises(Invalid) as caught:
        yield
    assert not reasons or caught.value.reason in reasons


def each_byte_changed(data):
    for index in range(len(data)):
        yield data[:index] + bytes([data[index] ^ 1]) + data[index + 1 :]
