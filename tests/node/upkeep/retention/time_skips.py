"""Lets weeks pass without living through each heartbeat in them."""

from tests.kit.cluster import settle

DAY_MS = 86_400_000
WEEK = '[retention]\nage = "7d"\n'


async def days_pass(days, *holons):
    """As for machines that sleep that long. They run a round before, which dates what is there, and after."""
    for slept_ms in (3_600_000, round(days * DAY_MS)):
        for clock in {holon.machine.clock for holon in holons}:
            clock.slept_ms += slept_ms
        await settle(130)


async def numbers(holon, *type, **wanted):
    return [event.seq for event in await holon.history(*type, **wanted)]


async def warnings(holon):
    findings = (await holon.machine.node.doctor()).findings
    return [each.text for each in findings if "size" in each.text or "pruned" in each.text]


def rows(holon, table):
    return holon.machine.store.tables[table]


def key_of(holon, seq):
    return next(key for key in rows(holon, "events") if int.from_bytes(key[-8:]) == seq)


def flipped(stored, place):
    return stored[:place] + bytes([stored[place] ^ 1]) + stored[place + 1 :]
