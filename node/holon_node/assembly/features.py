"""Every feature. A new one adds its line here."""

from holon_node.agents.feature import AGENTS
from holon_node.agents.track import agent_track
from holon_node.alerts.feature import ALERTS
from holon_node.attachments.feature import ATTACHMENTS
from holon_node.audit.feature import AUDIT
from holon_node.channels.feature import CHANNELS
from holon_node.connections.feature import CONNECTIONS
from holon_node.core.feature import CORE
from holon_node.dashboard.feature import DASHBOARD
from holon_node.devices.feature import DEVICES
from holon_node.health.feature import HEALTH
from holon_node.holons.feature import HOLONS
from holon_node.mailboxes.feature import MAILBOXES
from holon_node.mcp.feature import MCP
from holon_node.messages.feature import MESSAGES
from holon_node.moving.feature import MOVING
from holon_node.reach.feature import REACH
from holon_node.reputation.feature import REPUTATION
from holon_node.retention.feature import RETENTION
from holon_node.sandbox.feature import SANDBOX
from holon_node.tasks.feature import TASKS
from holon_node.teams.feature import TASK_ACTIONS, TEAMS, TRACKS
from holon_node.templates.feature import TEMPLATES
from holon_node.workflows.feature import workflows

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
