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

from holon_node.automation.sandbox import bridges as bridges
from holon_node.automation.sandbox import call_errors as call_errors
from holon_node.automation.sandbox import ceilings as ceilings
from holon_node.automation.sandbox import code_runner as code_runner
from holon_node.automation.sandbox import deployment as deployment
from holon_node.automation.sandbox import grants as grants
from holon_node.automation.sandbox import mounts as mounts
from holon_node.automation.sandbox import packages as packages
from holon_node.automation.sandbox import records as records
from holon_node.automation.sandbox import workspaces as workspaces
from holon_node.automation.sandbox.bridges import Failed as Failed
from holon_node.automation.sandbox.bridges import ServerFunction as ServerFunction
from holon_node.automation.sandbox.capabilities import saved as saved
from holon_node.automation.sandbox.ceilings import Ceiling as Ceiling
from holon_node.automation.sandbox.code_runner import run_code as run_code
from holon_node.automation.sandbox.engine import Engine as Engine
from holon_node.automation.sandbox.feature import SANDBOX as SANDBOX
from holon_node.automation.sandbox.grant_syntax import GRANTS as GRANTS
from holon_node.automation.sandbox.grant_syntax import Grant as Grant
from holon_node.automation.sandbox.grant_syntax import Grants as Grants
from holon_node.automation.sandbox.grant_syntax import covers as covers
from holon_node.automation.sandbox.grant_syntax import parse_grant as parse_grant
from holon_node.automation.sandbox.grant_syntax import scopes as scopes
from holon_node.automation.sandbox.mounted_plugin import State as State
from holon_node.automation.sandbox.packages import Package as Package
from holon_node.automation.sandbox.policy import EVENT_BYTES as EVENT_BYTES
from holon_node.automation.sandbox.policy import Act as Act
from holon_node.automation.sandbox.policy import Caller as Caller
from holon_node.automation.sandbox.policy import Denied as Denied
from holon_node.automation.sandbox.policy import RateLimit as RateLimit
from holon_node.automation.sandbox.policy import call_operation as call_operation
from holon_node.automation.sandbox.policy import guarded as guarded
from holon_node.automation.sandbox.policy import may_call as may_call
from holon_node.automation.sandbox.policy import may_use as may_use
from holon_node.automation.sandbox.policy import owners_grants as owners_grants
from holon_node.automation.sandbox.policy import permit as permit
from holon_node.automation.sandbox.policy import split_by_name as split_by_name
from holon_node.automation.sandbox.records import PLUGINS_EACH as PLUGINS_EACH
from holon_node.automation.sandbox.records import PluginName as PluginName
from holon_node.automation.sandbox.reserved_addresses import check_grants as check_grants
from holon_node.automation.sandbox.secret_insertion import SecretInserter as SecretInserter
from holon_node.automation.sandbox.secrets import set_secret as set_secret
from holon_node.automation.sandbox.settings import LONGEST_S as LONGEST_S
from holon_node.automation.sandbox.settings import at_most_an_hour as at_most_an_hour
from holon_node.automation.sandbox.settings import limits_of as limits_of
from holon_node.automation.sandbox.workspaces import InnerPaths as InnerPaths
from holon_node.automation.sandbox.workspaces import Workspace as Workspace
