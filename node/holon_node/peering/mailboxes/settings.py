"""The `[mailbox]` table: what a keeper holds for each peer."""

from holon_node.core.config import Section, Settings, WrittenDuration
from holon_node.core.setting_types import WrittenSize


class KeeperSettings(Settings):
    quota: WrittenSize = "64MiB"
    keep: WrittenDuration = "30d"


KEEPER = Section("mailbox", KeeperSettings)
