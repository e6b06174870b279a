"""Every feature. A new one adds its line here."""

from holon_node.accountabilities import ACCOUNTABILITIES
from holon_node.automation.a2a_peers import A2A_PEERS
from holon_node.automation.agents import AGENTS, agent_track
from holon_node.automation.mcp import MCP
from holon_node.automation.sandbox import SANDBOX
from holon_node.automation.teams import TASK_ACTIONS, TEAMS, TRACKS
from holon_node.automation.templates import TEMPLATES
from holon_node.automation.workflows import workflows
from holon_node.core.builtin_feature import CORE
from holon_node.dashboard import DASHBOARD
from holon_node.devices import DEVICES
from holon_node.gateways.a2a_server import A2A_SERVER
from holon_node.gateways.metrics import METRICS
from holon_node.gateways.telemetry import TELEMETRY
from holon_node.gateways.tokens import TOKENS
from holon_node.gateways.webhooks import WEBHOOKS
from holon_node.peering.attachments import ATTACHMENTS
from holon_node.peering.channels import CHANNELS
from holon_node.peering.connections import CONNECTIONS
from holon_node.peering.mailboxes import MAILBOXES
from holon_node.peering.reach import REACH
from holon_node.peering.streams import STREAMS
from holon_node.removal import REMOVAL
from holon_node.upkeep.alerts import ALERTS
from holon_node.upkeep.audit import AUDIT
from holon_node.upkeep.backups import BACKUPS
from holon_node.upkeep.health import HEALTH
from holon_node.upkeep.holons import HOLONS
from holon_node.upkeep.moving import MOVING
from holon_node.upkeep.retention import RETENTION
from holon_node.upkeep.stand_ins import STAND_INS
from holon_node.upkeep.statistics import STATISTICS
from holon_node.work.messages import MESSAGES
from holon_node.work.reputation import REPUTATION
from holon_node.work.tasks import TASKS

FEATURES = (
    CORE,
    HOLONS,
    CHANNELS,
    STAND_INS,  # first, so that a holon that has moved sends its new card to no stand-in that is gone
    CONNECTIONS,
    ATTACHMENTS,
    STREAMS,
    MESSAGES,
    TASKS,
    REPUTATION,
    SANDBOX,
    workflows(agent_track(*TASK_ACTIONS), *TRACKS),
    AGENTS,
    MCP,
    A2A_PEERS,
    TEAMS,
    TEMPLATES,
    DEVICES,
    ACCOUNTABILITIES,
    MOVING,
    BACKUPS,
    AUDIT,
    RETENTION,
    STATISTICS,
    HEALTH,
    REACH,
    MAILBOXES,
    ALERTS,
    DASHBOARD,
    TOKENS,
    WEBHOOKS,
    METRICS,
    TELEMETRY,
    A2A_SERVER,
    REMOVAL,
)
