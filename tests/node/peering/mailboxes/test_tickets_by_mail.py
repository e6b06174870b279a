"""A peer joins again by mail, with a ticket from the other side of a change of key."""

import pytest

from tests.node.peering.mailboxes.test_mail import apart, look_in, online


@pytest.mark.parametrize(("changes_before", "changes_after"), [(0, 1), (1, 0), (1, 1)])
async def test_a_ticket_with_another_key_does_not_stop_a_peers_mail(cluster, changes_before, changes_after):
    a, b, _ = await apart(cluster)
    async with online(b):
        for _ in range(changes_before):
            await b.key.change()
        ticket = (await b.invite(allow="message,task")).ticket
        for _ in range(changes_after):
            await b.key.change()
    async with online(a):
        assert (await a.join(ticket)).by_mail
        await a.send("birch", "hello")
    async with online(b):
        assert await b.texts() == ["hello"]
        assert "task" in (await b.peer(a)).allowed
    await look_in(a, b)
    async with online(a):
        assert (await a.standing()).undelivered == 0
