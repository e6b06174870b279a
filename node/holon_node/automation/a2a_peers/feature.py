"""What A2A peers add to the node."""

from collections.abc import Callable, Iterator

from holon_node.automation.a2a_peers import events, operations, records
from holon_node.core.concerns import Concern, Watch
from holon_node.core.features import Feature, operations_in, tables_in
from holon_node.core.hooks import Expired
from holon_node.core.operations import Call
from holon_node.core.residence import SETTLED
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.timers import add_job
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import worker_operations
from holon_protocol.tasks import State
from holon_protocol.teams import MEMBERSHIP


def _offered(step: Step, entry: Entry) -> None:
    """The stand-in itself answers the offer of a place in a team."""
    if (
        step.holon.stands_in
        and entry.task
        and entry.data["domain"] != MEMBERSHIP
        and step.get(records.AGENTS)
    ):
        add_job(step, records.RELAY, entry.task)


async def _relay(call: Call, task_id: str) -> Callable[[Step], None]:
    await operations.load_client()
    from holon_node.automation.a2a_peers.task_relay import TaskRelay

    await TaskRelay(call, task_id).run()
    return lambda step: None


def _accept_late(step: Step, task_id: str) -> None:
    """Some agents say nothing until they have the result. The offer must not expire while they work."""
    record, relayed = tasks.get(step, task_id), records.relayed(step, task_id)
    is_sent = bool(relayed.task_id or relayed.unconfirmed)
    if is_sent and record is not None and record.state is State.OFFERED:
        worker_operations.agree(step, record, anyway=True)


def _forget_task(step: Step, event: Expired) -> None:
    if event.type == "task.offered" and event.task and step.get(records.RELAYED, event.task.encode()):
        step.put(records.RELAYED, event.task.encode(), None)


def _failing_agents(scope: Scope) -> Iterator[Concern]:
    for each in operations.reports(scope):
        if each.problem is not None:
            text = f"the latest request to the A2A agent {each.name} failed."
            fix = "Check the agent and its secret. Only a task shows that it works again."
            yield Concern(f"a2a:{each.name}", "warning", text, fix, each.problem, has_own_alert=True)


A2A_PEERS = Feature(
    operations=operations_in(operations),
    tables=tables_in(records),
    events=(events.A2A,),
    timers={records.ACCEPT: _accept_late},
    jobs={records.RELAY: _relay},
    reactions={"task.offered": _offered, SETTLED: operations.add_again_after_move},
    on_prune=(_forget_task,),
    concerns=(Watch(_failing_agents),),
)
