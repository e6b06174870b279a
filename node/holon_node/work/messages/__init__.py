"""Messages: text and structured data from one holon to another."""

from holon_node.work.messages import feature
from holon_node.work.messages.feature import MESSAGES, Message

__all__ = ["MESSAGES", "Message", "feature"]
