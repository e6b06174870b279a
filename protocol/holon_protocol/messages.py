"""A message: text, structured data or both, with no reply owed."""

from holon_protocol.attachments import Files
from holon_protocol.values import Data, Text, Value

MESSAGE = "message"


class MessageContent(Value):
    data: Data = None
    text: Text = ""
    files: Files | None = None
