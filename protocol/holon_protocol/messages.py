"""A message: text, structured data or both, with no reply owed."""

from holon_protocol.attachments import Files
from holon_protocol.values import Content, Payload, Text

MESSAGE = "message"


class MessageContent(Content):
    data: Payload = None
    text: Text = ""
    files: Files | None = None
