"""Home Assistant's entities as sensors and outputs, over its WebSocket API.

`api.py` speaks that API, and `session.py` makes a hub's session of it, with a few topics for each entity.
`sensors.py` and `outputs.py` decide what an entity's state is worth. Home Assistant keeps a state when its
device has gone, restores some at its start, and assumes others from its own commands.
"""

from holon_node.devices.dialects.dialect import Dialect
from holon_node.devices.dialects.home_assistant.hub import HOME_ASSISTANT
from holon_node.devices.dialects.home_assistant.outputs import HomeAssistantOutput
from holon_node.devices.dialects.home_assistant.scan import EntityScanner
from holon_node.devices.dialects.home_assistant.sensors import HomeAssistantSensor

DIALECTS = (
    Dialect("home_assistant", HomeAssistantSensor, HomeAssistantOutput, EntityScanner, HOME_ASSISTANT),
)
