"""Messages: text, structured data and files from one holon to another, with no reply owed.

Sending puts an envelope in the outbox and records `message.sent` in one commit, and the channel does the
rest. So a send succeeds while the peer is offline, and a refusal or an expiry comes later, as an event.
`operations.py` sends, and `feature.py` receives.
"""

from holon_node.work.messages import operations as operations
from holon_node.work.messages.feature import MESSAGES as MESSAGES
