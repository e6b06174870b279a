"""RunCode and plugins: what a guest may ask of its holon, and who keeps it running."""

from holon_node.automation.sandbox import (
    bridges,
    call_errors,
    ceilings,
    code_runner,
    deployment,
    grants,
    packages,
    records,
    workspaces,
)
from holon_node.automation.sandbox.bridges import Catalogue, Failed, Offered
from holon_node.automation.sandbox.capabilities import saved
from holon_node.automation.sandbox.ceilings import CEILINGS, Ceiling, under_ceiling
from holon_node.automation.sandbox.code_runner import run_code
from holon_node.automation.sandbox.engine import Engine
from holon_node.automation.sandbox.feature import SANDBOX
from holon_node.automation.sandbox.grant_syntax import (
    GRANTS,
    Grant,
    Grants,
    covers,
    parse_grant,
    scopes,
)
from holon_node.automation.sandbox.mounted_plugin import State
from holon_node.automation.sandbox.packages import Package
from holon_node.automation.sandbox.policy import (
    Act,
    Allowance,
    Caller,
    Denied,
    call_operation,
    may_call,
    owners_grants,
    split_by_name,
)
from holon_node.automation.sandbox.records import PLUGINS_EACH, PluginName
from holon_node.automation.sandbox.reserved_addresses import check_grants
from holon_node.automation.sandbox.secret_insertion import Inserter
from holon_node.automation.sandbox.settings import LONGEST_S, at_most_an_hour, limits_of
from holon_node.automation.sandbox.workspaces import WORKSPACES, InnerPaths, Workspace

__all__ = [
    "CEILINGS",
    "GRANTS",
    "LONGEST_S",
    "PLUGINS_EACH",
    "SANDBOX",
    "WORKSPACES",
    "Act",
    "Allowance",
    "Caller",
    "Catalogue",
    "Ceiling",
    "Denied",
    "Engine",
    "Failed",
    "Grant",
    "Grants",
    "InnerPaths",
    "Inserter",
    "Offered",
    "Package",
    "PluginName",
    "State",
    "Workspace",
    "at_most_an_hour",
    "bridges",
    "call_errors",
    "call_operation",
    "ceilings",
    "check_grants",
    "code_runner",
    "covers",
    "deployment",
    "grants",
    "limits_of",
    "may_call",
    "owners_grants",
    "packages",
    "parse_grant",
    "records",
    "run_code",
    "saved",
    "scopes",
    "split_by_name",
    "under_ceiling",
    "workspaces",
]
