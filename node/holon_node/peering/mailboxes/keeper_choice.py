"""Which peer keeps a holon's mail. Its card tells the others where that is."""

from holon_node.core import history
from holon_node.core.addresses import dialable
from holon_node.core.errors import HolonError
from holon_node.core.holons import MAILBOX_CHANGED
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.tables import text_table
from holon_node.peering.channels import Links, outbox, routes
from holon_node.peering.connections import peers
from holon_protocol.cards import Mailbox, issue_card
from holon_protocol.errors import NotAllowed

KEEPERS = text_table("mail_keepers")


def keeper_of(scope: Scope) -> str | None:
    return scope.get(KEEPERS)


def choose(step: Step, keeper: str | None) -> None:
    outbox.check_not_held(step)
    mailbox, holon = None if keeper is None else _mailbox_at(step, keeper), step.holon
    if (keeper, mailbox) == (keeper_of(step), holon.card.profile.mailbox):
        return
    try:
        profile = holon.card.profile.changed(mailbox=mailbox)
        card = issue_card(step.signing_key, holon.seat, profile, holon.card.revision + 1)
    except NotAllowed as error:
        raise HolonError("refused", f"There is no room for it: {error}.", "Shorten the charter.") from None
    step.put(KEEPERS, b"", keeper)
    step.save_holon(holon.changed(signed_card=card.signed))
    data = {
        "keeper": keeper,
        "name": keeper and peers.name_of(step, keeper),
        "addresses": list(mailbox.addresses) if mailbox else [],
    }
    history.record(step, Entry(MAILBOX_CHANGED, data, (peers.STREAM,)))


def follow_keeper(step: Step) -> None:
    """Tells the peers when the keeper has moved, or has an address that the card lacks."""
    keeper, told = keeper_of(step), step.holon.card.profile.mailbox
    if keeper is not None and told is not None:
        now = _mailbox_at(step, keeper)
        if now.node != told.node or not set(now.addresses) <= set(told.addresses):
            choose(step, keeper)


def forget_keeper(step: Step, entry: Entry) -> None:
    if entry.data["peer"] == keeper_of(step) and step.holon.hold is None:
        choose(step, None)


def _mailbox_at(scope: Scope, keeper: str) -> Mailbox:
    route = routes.route_to(scope, keeper)
    assert route is not None
    line = scope.runtime.part(Links).up.get(route.node)
    known = scope.runtime.part(Links).addresses_of(scope.view, route.node)
    return Mailbox(node=route.node, addresses=dialable(known, told_by=line.link.ip if line else ""))
