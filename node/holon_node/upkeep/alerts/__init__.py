"""Tells the owner what needs their attention, by ntfy or a webhook.

Any feature raises an alert by recording an event in the stream `alerts`. `senders.py` follows that stream
from a stored cursor, so each alert is sent at least once, even across a crash, and it batches and rate-limits
them. `delivery.py` makes the HTTP request. A node that has died cannot say so, and so its peers do
(`silent_nodes.py`).
"""

from holon_node.upkeep.alerts.delivery import HttpRequest as HttpRequest
from holon_node.upkeep.alerts.delivery import Post as Post
from holon_node.upkeep.alerts.delivery import StatusError as StatusError
from holon_node.upkeep.alerts.delivery import ping_request as ping_request
from holon_node.upkeep.alerts.feature import ALERTS as ALERTS
from holon_node.upkeep.alerts.senders import is_sending as is_sending
from holon_node.upkeep.alerts.settings import SECTION as SECTION
