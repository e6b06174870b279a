"""No node is sent what its `hello` did not offer to take, whatever it offered before it restarted."""

import cbor2

from tests.simulation.trace import header_of, split

# What the first release lacks, with the kinds of envelope that go with it. All but the last two are
# extensions in a `hello`.
KINDS = {
    "bundles": (),
    "fragments": (),
    "backups": (),
    "streams": ("stream.ask", "stream.tell", "sensors.ask", "sensors.tell"),
    "ties": ("devices.watch", "devices.watched"),
    "skills": ("skills.ask", "skills.tell"),
    "answers": ("evidence.answer",),
}

# The extension that each type of frame, or kind of envelope, needs at its receiver.
_NEEDS = {
    "bundle": "bundles",
    "fragment": "fragments",
    "stream.ask": "streams",
    "sensors.ask": "streams",
    "devices.watch": "ties",
}


def check_write(world, wire, data):
    if not wire.remote.lacks or wire.owner.lacks is None:  # the liar may send anything
        return
    world.trace.counts["writes to an older node"] += 1
    for frame in map(cbor2.loads, split(data)):
        sent = header_of(frame)["kind"] if frame["t"] == "envelope" else frame["t"]
        if _NEEDS.get(sent) in wire.remote.lacks:
            world.violate("compatibility", f"{world.lan.names[wire.remote_ip]} cannot take the {sent} it got")
