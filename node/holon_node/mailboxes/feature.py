"""What mailboxes add to the node."""

from holon_node.core.features import Feature
from holon_node.core.holons import MAILBOX_CHANGED
from holon_node.core.residence import HELD, LEAVING, RECOVERED, SETTLED
from holon_node.core.steps import Entry, Step
from holon_node.mailboxes import (
    asking,
    boxes,
    checks,
    choosing,
    collecting,
    commands,
    keeping,
    leaving,
    packing,
)
from holon_protocol.frames import MailAnswer, MailCollect, MailDeposit, MailOpen, MailWaiting


def _parted(step: Step, entry: Entry) -> None:
    keeping.reconsider(step, entry)
    choosing.forget_keeper(step, entry)


MAILBOXES = Feature(
    operations=(commands.use, commands.off, commands.show),
    frames={
        MailOpen.type: keeping.open_box,
        MailDeposit.type: keeping.deposit,
        MailCollect.type: keeping.collect,
        MailAnswer.type: asking.hear,
        MailWaiting.type: collecting.hear_of_mail,
    },
    tables=(boxes.BOXES, boxes.LABELS, boxes.CONTENTS, boxes.NUMBERS, choosing.KEEPERS, packing.OWED),
    sections=(boxes.KEEPER,),
    event_families=("mailbox",),
    reactions={
        **dict.fromkeys((MAILBOX_CHANGED, HELD, LEAVING, RECOVERED, SETTLED), collecting.notice),
        "connection.established": packing.note_acceptance,
        "connection.allowed": keeping.reconsider,
        "connection.closed": _parted,
        "connection.blocked": _parted,
    },
    lasting=(MAILBOX_CHANGED,),
    services=(collecting.run_collector, leaving.run_errands, keeping.run_sweeping),
    checks=(checks.check_mail,),
)
