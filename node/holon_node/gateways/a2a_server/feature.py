"""What the A2A server adds to the node."""

from starlette.types import ASGIApp

from holon_node.core.features import Feature, tables_in
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Entry, Step
from holon_node.gateways.a2a_server import records
from holon_node.gateways.tokens import REVOKED
from holon_node.upkeep.stand_ins import lifecycle as stand_ins
from holon_node.work.tasks import BY_TASK


def _application(runtime: Runtime) -> ASGIApp:
    from holon_node.gateways.a2a_server.routes import Application

    return Application(runtime)


def _dismiss(step: Step, revoked: Entry) -> None:
    for key in stand_ins.keys(step, records.key_prefix(revoked.data["name"])):
        stand_ins.remove(step, key, "its token was revoked")


A2A_SERVER = Feature(
    routes={"/a2a/": _application, "/.well-known/agent-card.json": _application},
    token_grants={records.GRANT: BY_TASK},
    tables=tables_in(records),
    reactions={REVOKED: _dismiss},
    on_prune=(records.forget,),
)
