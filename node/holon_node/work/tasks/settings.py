"""The `[tasks]` table."""

from holon_node.core.config import Section, Settings, WrittenDuration


class TaskSettings(Settings):
    offer_expires: WrittenDuration = "24h"


SETTINGS = Section("tasks", TaskSettings)
