"""The `[attachments]` table."""

from typing import Annotated

from pydantic import Field

from holon_node.core.config import Section, Settings

Mebibytes = Annotated[int, Field(ge=0, le=1024 * 1024, strict=True)]


class AttachmentSettings(Settings):
    largest_mib: Annotated[int, Field(ge=0, le=4096, strict=True)] = 256
    from_one_peer_mib: Mebibytes = 512
    total_mib: Mebibytes = 1024


SETTINGS = Section("attachments", AttachmentSettings)
