"""A message: text, structured data or both, with no reply owed."""

from collections.abc import Sequence
from typing import Any

from holon_protocol.attachments import File, Files
from holon_protocol.values import Content, Payload, Text

MESSAGE = "message"


class MessageContent(Content):
    data: Payload = None
    text: Text = ""
    files: Files | None = None


def plain_content(text: str, data: Any, files: Sequence[File] | None) -> dict[str, Any]:
    """What a MessageContent's `plain` gives, for parts that have been checked. It copies no data."""
    content: dict[str, Any] = {"text": text} if data is None else {"data": data, "text": text}
    if files:
        content["files"] = [each.plain() for each in files]
    return content
