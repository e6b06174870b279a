"""What mailboxes add to the node."""

from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.core.holons import MAILBOX_CHANGED
from holon_node.core.residence import HELD, LEAVING, RECOVERED, SETTLED
from holon_node.core.steps import Entry, Step
from holon_node.peering.channels import queries
from holon_node.peering.mailboxes import (
    checks,
    events,
    keeper_choice,
    keeper_side,
    operations,
    parcel_contents,
    recipient_side,
    records,
    sender_side,
    settings,
)
from holon_protocol.frames import MailAnswer, MailCollect, MailDeposit, MailOpen, MailWaiting


def _parted(step: Step, entry: Entry) -> None:
    keeper_side.reconsider(step, entry)
    keeper_choice.forget_keeper(step, entry)


MAILBOXES = Feature(
    operations=operations_in(operations),
    frames={
        MailOpen.type: keeper_side.open_box,
        MailDeposit.type: keeper_side.deposit,
        MailCollect.type: keeper_side.collect,
        MailAnswer.type: queries.answered,
        MailWaiting.type: recipient_side.hear_of_mail,
    },
    tables=tables_in(records, keeper_choice, parcel_contents),
    sections=(settings.KEEPER,),
    events=(events.MAILBOX,),
    reactions={
        **dict.fromkeys((MAILBOX_CHANGED, HELD, LEAVING, RECOVERED, SETTLED), recipient_side.notice),
        "connection.established": parcel_contents.note_acceptance,
        "connection.allowed": keeper_side.reconsider,
        "connection.closed": _parted,
        "connection.blocked": _parted,
    },
    services=(recipient_side.run_collector, sender_side.run_depositor, keeper_side.run_sweeping),
    checks=(checks.check_mail,),
)
