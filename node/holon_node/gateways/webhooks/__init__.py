"""Turns a webhook's POST into one event, however often it is delivered.

`holon.toml` names each webhook, with its scheme and its secret (`settings.py`). `receiver.py` answers
`POST /webhooks/HOLON/NAME`: it checks who sent it (`schemes.py`), and answers once the event is on disk. The
delivery's id is stored in the same commit, so a repeat records nothing, even after a crash.
"""

from holon_node.gateways.webhooks.feature import WEBHOOKS as WEBHOOKS
