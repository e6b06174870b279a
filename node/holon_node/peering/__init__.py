"""How holons reach each other.

`channels` delivers signed envelopes once and in order. `connections` decides whom a holon has channels with.
`attachments` carries files, `reach` finds a way through NATs, and `mailboxes` holds mail for an absent peer.
"""
