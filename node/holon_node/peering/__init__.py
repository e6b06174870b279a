"""How holons reach each other, from the link between two nodes up to relationships.

`channels` delivers signed envelopes once and in order. `connections` decides whom a holon has channels with,
and what each peer may do. The other three build on those: `attachments` carries files, `reach` finds a way
through NATs, and `mailboxes` holds mail for a peer that is offline. Read `channels` first.
"""
