"""Real node processes whose card fails while a valve is open."""

import os

import pytest

from tests.end_to_end.processes import Node
from tests.end_to_end.test_devices import aside, mosquitto  # noqa: F401
from tests.kit.mosquitto import until
from tests.kit.relays import EspHome

PAGE_BYTES = os.sysconf("SC_PAGESIZE")

# The relay has no timer of its own, so only the node can close it.
VALVE = """
[outputs.valve]
esphome = "{}/relay"
max_on = "10m"
max_per_day = "2h"

[groups.watch]
on = {{ type = "bed.*", where = {{ is_dry = true }} }}
tracks = [{{ name = "rest", wait_for = {{ delay = "1s" }} }}]
"""


def zero_pages_with(node, needle):
    """Every copy, since a page that LMDB has freed looks like one in use."""
    with (node.home / "store" / "data.mdb").open("r+b") as file:
        data = file.read()
        pages = {at: data[at : at + PAGE_BYTES] for at in range(0, len(data), PAGE_BYTES)}
        # Only a page's rows count: the free space before them can hold scraps of another page.
        places = [at for at, page in pages.items() if needle in page[int.from_bytes(page[14:16], "little") :]]
        for place in places:
            file.seek(place)
            file.write(bytes(PAGE_BYTES))
    assert places


@pytest.mark.slow
async def test_after_a_page_of_old_events_is_zeroed_only_reading_it_fails_and_every_off_works(
    tmp_path,
    mosquitto,  # noqa: F811
    nursery,
):
    near, far = [await mosquitto.plug(nursery, EspHome(name)) for name in ("bed", "tank")]
    with Node(tmp_path / "bed") as bed, Node(tmp_path / "tank") as tank:
        for node in (bed, tank):
            node.start(wait=False)
        for node in (bed, tank):
            name = node.home.name
            await aside(node.ready)
            await aside(node.call, "new", name=name, config=mosquitto.table + VALVE.format(name))
            await aside(node.run, "arm")
        await aside(bed.join, tank, "stop")
        seqs = []
        for number in range(60):  # the last is too large for the log, and takes all into the data file
            data = {"note": f"needle {number}.", "more": "x" * (300_000 if number == 59 else 300)}
            seqs.append((await aside(bed.call, "emit", type="bed.seen", data=data))["seq"])
        for node in (bed, tank):
            await aside(node.call, "outputs.on", name="valve", seconds=600)
        assert near.is_on and far.is_on

        zero_pages_with(bed, b"needle 30.")
        for command in (("events", "--after", "1"), ("why", seqs[30]), ("verify",)):
            assert "is damaged" in (await aside(bed.run, *command, status=1)).stderr
        assert (await aside(bed.call, "events", after=seqs[-2]))["events"]

        await aside(bed.call, "outputs.off", name="valve")
        await until(lambda: not near.is_on, "it is switched off")
        await aside(bed.call, "outputs.on", name="valve", seconds=1)
        await until(lambda: len(near.runs) == 2 and not near.is_on, "the lease ends")

        await aside(bed.stop)
        await aside(bed.start)  # its group now reads the history from before the page
        await aside(bed.call, "emit", type="bed.seen", data={"is_dry": True})

        async def has_run():
            return await aside(bed.call, "run.list")

        async def is_linked():
            return await aside(bed.online)

        await until(has_run, "the group has got past the page")
        await until(is_linked, "the tank is in reach")
        await aside(bed.call, "outputs.on", name="valve", seconds=600)
        assert near.is_on and far.is_on
        await aside(bed.run, "stop-all", "--timeout", "60s")
        assert not near.is_on and not far.is_on
        assert await aside(bed.stop) == 0
        assert "is damaged: page" in bed.log() and "Traceback" not in bed.log()
