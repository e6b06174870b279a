"""Every feature. A new one adds its line here."""

from holon_node.automation.agents.feature import AGENTS
from holon_node.automation.agents.track import agent_track
from holon_node.automation.mcp.feature import MCP
from holon_node.automation.sandbox.feature import SANDBOX
from holon_node.automation.teams.feature import TASK_ACTIONS, TEAMS, TRACKS
from holon_node.automation.templates.feature import TEMPLATES
from holon_node.automation.workflows.feature import workflows
from holon_node.core.feature import CORE
from holon_node.dashboard.feature import DASHBOARD
from holon_node.devices.feature import DEVICES
from holon_node.peering.attachments.feature import ATTACHMENTS
from holon_node.peering.channels.feature import CHANNELS
from holon_node.peering.connections.feature import CONNECTIONS
from holon_node.peering.mailboxes.feature import MAILBOXES
from holon_node.peering.reach.feature import REACH
from holon_node.upkeep.alerts.feature import ALERTS
from holon_node.upkeep.audit.feature import AUDIT
from holon_node.upkeep.health.feature import HEALTH
from holon_node.upkeep.holons.feature import HOLONS
from holon_node.upkeep.moving.feature import MOVING
from holon_node.upkeep.retention.feature import RETENTION
from holon_node.work.messages.feature import MESSAGES
from holon_node.work.reputation.feature import REPUTATION
from holon_node.work.tasks.feature import TASKS

FEATURES = (
    CORE,
    HOLONS,
    CHANNELS,
    CONNECTIONS,
    ATTACHMENTS,
    MESSAGES,
    TASKS,
    REPUTATION,
    SANDBOX,
    workflows(agent_track(*TASK_ACTIONS), *TRACKS),
    AGENTS,
    MCP,
    TEAMS,
    TEMPLATES,
    DEVICES,
    MOVING,
    AUDIT,
    RETENTION,
    HEALTH,
    REACH,
    MAILBOXES,
    ALERTS,
    DASHBOARD,
)
