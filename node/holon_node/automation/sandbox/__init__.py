"""Runs code that the node does not trust: a workflow's tracks, what an agent writes, and plugins.

`holon_plugins` provides the WebAssembly sandbox, and knows nothing of holons. Code inside it, the guest, can
only compute and call its host. This package is that host. `host.py` finds the function that a guest calls,
which is an operation of the node, a capability such as HTTP (`capabilities/`), or a plugin's function.
`policy.py` decides whether the call is allowed. It is denied unless a grant covers it, and only the owner
gives grants: `grant_syntax.py` says how they are written, `grants.py` stores those of plugins, and
`ceilings.py` bounds those of a holon that code created.

A piece of code gets a fresh instance for each run (`code_runner.py`). A plugin keeps one instance, which is
called its mount: it takes calls one at a time, is restarted when it fails (`mounted_plugin.py`), and can be
replaced while the node runs (`deployment.py`). An MCP server looks like a plugin too, through `bridges.py`.

Every function has an effect: `read`, `idempotent` or `once`. A workflow journals the `once` calls, so that a
track which runs again after a crash does not repeat them.
"""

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
from holon_node.automation.sandbox.bridges import Catalogue, Failed, ServerFunction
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
    Caller,
    Denied,
    RateLimit,
    call_operation,
    may_call,
    owners_grants,
    split_by_name,
)
from holon_node.automation.sandbox.records import PLUGINS_EACH, PluginName
from holon_node.automation.sandbox.reserved_addresses import check_grants
from holon_node.automation.sandbox.secret_insertion import SecretInserter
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
    "Caller",
    "Catalogue",
    "Ceiling",
    "Denied",
    "Engine",
    "Failed",
    "Grant",
    "Grants",
    "InnerPaths",
    "Package",
    "PluginName",
    "RateLimit",
    "SecretInserter",
    "ServerFunction",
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
