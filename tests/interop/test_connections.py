"""Meeting and parting, between the two implementations."""

from collections.abc import Callable

from tests.interop.parties import Node, Peer, hear, heard, join


def test_the_nodes_ticket_admits_one_guest(node: Node, start_peer: Callable[..., Peer]) -> None:
    first, second = start_peer("--name", "Zoë"), start_peer()
    ticket = node.do("invite", "--allow", "message,task:water")["ticket"]
    first.do("join", ticket=f"<{ticket[:40].upper()}\n{ticket[40:]}>")
    node.events.wait(type="connection.established", data={"peer": first.id, "name": "Zoë", "how": "ticket"})
    first.wait(event="connection", state="connected", name="tank")
    assert first.do("status")["peers"][0]["allowed"] == ["message", "task:water"]

    second.do("join", ticket=ticket)
    assert second.wait(event="answered", outcome="declined")["reason"] == "ticket-used"


def test_the_node_joins_by_the_peers_ticket(node: Node, peer: Peer) -> None:
    joined = node.do("join", peer.do("invite", allow=["message", "task"])["ticket"])
    assert (joined["id"], joined["state"], joined["granted"]) == (peer.id, "connected", ["message", "task"])
    peer.do("send", peer=node.id, text="welcome")
    node.do("send", peer.id, "thanks")
    hear(node, peer, "welcome")
    assert peer.wait(event="message")["text"] == "thanks"


def test_a_request_with_no_ticket_waits_for_the_nodes_owner(node: Node, peer: Peer) -> None:
    peer.do("connect", peer=node.id, node=node.node, addresses=[node.address], note="from next door")
    peer.wait(event="answered", outcome="pending")
    node.events.wait(type="connection.requested", data={"peer": peer.id, "note": "from next door"})
    node.do("approve", peer.id)
    peer.wait(event="connection", state="connected")


def test_a_withdrawn_request_that_is_accepted_late_still_ends(node: Node, peer: Peer) -> None:
    peer.do("connect", peer=node.id, node=node.node, addresses=[node.address])
    peer.wait(event="answered", outcome="pending")
    peer.do("disconnect", peer=node.id)
    node.do("approve", peer.id)
    node.events.wait(type="connection.closed", source=peer.id)
    assert not peer.all(event="connection", state="connected")


def test_after_parting_nothing_is_allowed_until_the_owner_agrees_again(node: Node, guest: Peer) -> None:
    guest.do("disconnect", peer=node.id)
    guest.do("send", peer=node.id, text="too late")
    assert guest.wait(event="refusal")["reason"] == "not-connected"

    node.do("connect", guest.id)
    guest.wait(event="connection", state="pending")
    guest.do("approve", peer=node.id, allow=["message"])
    node.events.wait(2, type="connection.established", data={"peer": guest.id})
    guest.do("send", peer=node.id, text="again")
    hear(node, guest, "again")
    assert heard(node, guest) == ["again"]
    assert guest.do("status")["peers"][0]["allowed"] == ["message"]


def test_the_node_hears_no_from_a_peer_that_has_blocked_it(node: Node, guest: Peer) -> None:
    guest.do("block", peer=node.id)
    node.events.wait(type="connection.closed", source=guest.id)
    joining = node.ask("join", guest.do("invite")["ticket"])
    assert joining.returncode == 1
    assert "declined" in joining.stderr
    assert guest.wait(event="declined")["reason"] == "declined"


def test_each_side_enforces_the_permissions_that_it_announces(node: Node, guest: Peer) -> None:
    node.do("allow", guest.id, "task:seed")
    guest.wait(event="allowed", allowed=["task:seed"])
    task = guest.do("offer", peer=node.id, domain="water", goal="Water bed 1")["task"]
    guest.wait(event="task", task=task, state="rejected", reason="not-allowed")

    guest.do("allow", peer=node.id, allow=[])
    node.do("send", guest.id, "unwanted")
    guest.wait(event="refused", kind="message", reason="not-allowed")
    node.events.wait(source=guest.id, data={"reason": "not-allowed"})
    assert not guest.all(event="message")


def test_a_changed_card_reaches_the_node(node: Node, guest: Peer) -> None:
    guest.do("card", charter={"purpose": "Pull weeds", "domains": ["weeding"]})
    node.events.wait(source=guest.id, data={"charter": {"purpose": "Pull weeds", "domains": ["weeding"]}})


def test_two_peers_that_the_node_introduces_connect(node: Node, start_peer: Callable[..., Peer]) -> None:
    first, second = start_peer(), start_peer()
    for peer in (first, second):
        peer.do("policy", introduced="accept")
        join(peer, node, "introduce")
    node.do("introduce", first.id, second.id)
    first.wait(event="connection", peer=second.id, state="connected")
    second.wait(event="connection", peer=first.id, state="connected")
    first.do("send", peer=second.id, text="well met")
    assert second.wait(event="message")["text"] == "well met"


def test_the_node_takes_up_the_peers_introduction(node: Node, start_peer: Callable[..., Peer]) -> None:
    host, other = start_peer(), start_peer()
    join(host, node, "introduce")
    other.do("join", ticket=host.do("invite")["ticket"], allow=["introduce"])
    other.wait(event="connection", state="connected")
    host.do("introduce", peer=node.id, other=other.id, note="You two should talk")
    other.wait(event="introduction", subject=node.id)
    node.events.wait(source=host.id, data={"note": "You two should talk"})
    node.do("approve", other.id)
    other.wait(event="connection", peer=node.id, state="pending")
    other.do("approve", peer=node.id)
    node.events.wait(type="connection.established", data={"peer": other.id})
