"""What the Inbox page knows: which tasks wait for a person, who said what, and what has been delivered.

The page must load as fast with 10,000 tasks as with ten, and a holon that nobody looks at must not pay for
that. So nothing here runs when an event is recorded. Two indexes are derived from the store, in slices, and
kept only in memory: `waiting.py` has the tasks that need a person, and `conversations.py` the messages with
each peer. `indexes.py` keeps them current. The only rows of its own are `marks.py`, which say what a person
has seen.

`task_list.py`, `threads.py` and `chats.py` make the reports that `views/inbox.py` returns. They search with
`searches.py`, sort with `task_order.py`, and ask `delivery.py` what became of each envelope. `agreements.py`
makes sure that a person agrees only to the terms that they read.
"""
