"""A backlog of small messages gets through the smallest mailbox that a keeper may set."""

from tests.kit.cluster import settle
from tests.node.peering.mailboxes.test_mail import apart, look_in, online


async def test_a_backlog_is_packed_in_parcels_that_fit_the_least_quota(cluster):
    a, b, _ = await apart(cluster, '[mailbox]\nquota = "64KiB"\n')
    texts = [f"number {n}" for n in range(150)]
    async with online(a):
        await a.send_many("birch", [{"text": text} for text in texts])
    await look_in(b, a, b, a)
    async with online(b):
        assert await b.texts() == texts


async def test_parcels_that_a_full_mailbox_lost_are_left_again_within_minutes(cluster):
    a, b, keeper = await apart(cluster, '[mailbox]\nquota = "256 KiB"')
    texts = [f"{n} " + "x" * 40_000 for n in range(4)]
    async with online(a):
        await a.send_many("birch", [{"text": text} for text in texts])
        await settle(5)
        assert (await a.mailbox.show()).outgoing[0].problem == "the mailbox is full"
        for table in ("parcels", "parcel_contents"):
            keeper.machine.store.tables[table].clear()
        await settle(150)
    async with online(b):
        assert await b.texts() == texts[:3]
