"""A backlog of small messages gets through the smallest mailbox that a keeper may set."""

from tests.node.peering.mailboxes.test_mail import apart, look_in, online


async def test_a_backlog_is_packed_in_parcels_that_fit_the_least_quota(cluster):
    a, b, _ = await apart(cluster, '[mailbox]\nquota = "64KiB"\n')
    texts = [f"number {n}" for n in range(150)]
    async with online(a):
        await a.send_many("birch", [{"text": text} for text in texts])
    await look_in(b, a, b, a)
    async with online(b):
        assert await b.texts() == texts
