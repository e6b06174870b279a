"""What waits for a person: requests, questions, tasks and messages."""

from itertools import islice

from holon_node.automation.sandbox import grants
from holon_node.automation.workflows import operations
from holon_node.core import approvals
from holon_node.core.errors import as_invalid, quoted
from holon_node.core.events import Filter, newest
from holon_node.core.reports import Reference, Report
from holon_node.core.steps import Event, Scope
from holon_node.core.typed.amounts import read_number, read_whole
from holon_node.dashboard import logins
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.peering.connections import operations as connection_operations
from holon_node.peering.connections import peer_list, peers
from holon_node.work.reputation import harm
from holon_node.work.reputation import operations as reputation_operations
from holon_node.work.tasks import Record, TaskReference, records, task_reports
from holon_protocol.tasks import OPEN, Side, State

OPEN_TASKS = 100
ENDED_TASKS = 20
MESSAGES = 500  # the newest that are searched, over all peers
LINES = 100

_BULKY = {"input": None, "result": None, "result_schema": None, "question": None, "progress": None}


class Chat(Report):
    peer: peer_list.Peer
    last: Event | None


class Inbox(Report):
    requests: tuple[peer_list.Request, ...]
    grants: tuple[grants.Standing, ...]
    questions: tuple[operations.OpenApproval, ...]
    notices: tuple[harm.HarmNotice, ...]
    tasks: tuple[task_reports.Task, ...]
    chats: tuple[Chat, ...]


class Thread(Report):
    task: task_reports.Task
    events: tuple[Event, ...]


def _is_our_move(record: Record) -> bool:
    return record.state is (State.OFFERED if record.side is Side.WORKER else State.COUNTERED)


def count_waiting(scope: Scope) -> int:
    """Approvals, and for a person also the offers to answer. Other holons answer offers by themselves."""
    tasks = islice(records.open_tasks(scope), OPEN_TASKS) if logins.is_person(scope.holon) else ()
    return sum(1 for _ in scope.scan(approvals.APPROVALS)) + sum(map(_is_our_move, tasks))


def last_message(scope: Scope) -> int:
    return next((each.seq for each in newest(scope, Filter("message.received"))), 0)


def _messages(scope: Scope) -> list[Event]:
    return list(islice(newest(scope, Filter(stream="messages")), MESSAGES))


@view("inbox", role="view")
async def inbox(call: PageCall) -> Inbox:
    requests, standings = (
        await connection_operations.list_requests.run(call, {}),
        await grants.list_grants.run(call, {}),
    )
    questions, notices = (
        await operations.list_questions.run(call, {}),
        await reputation_operations.list_notices.run(call, {}),
    )
    connected, scope = await connection_operations.list_peers.run(call, {}), call.scope()
    latest = (each for _, each in islice(scope.scan(records.TASKS, reverse=True), OPEN_TASKS + ENDED_TASKS))
    ended = islice((each for each in latest if each.state not in OPEN), ENDED_TASKS)
    shown = [*islice(records.open_tasks(scope), OPEN_TASKS), *ended]
    last = {each.data.get("peer"): each for each in reversed(_messages(scope))}
    chats = [Chat(peer=each, last=last.get(each.id)) for each in connected]
    return Inbox(
        requests=tuple(requests),
        grants=tuple(each for each in standings if each.requested),
        questions=tuple(questions),
        notices=tuple(each for each in notices if approvals.is_waiting(scope, harm.APPROVAL, str(each.seq))),
        tasks=tuple(task_reports.packed_report(scope, each).model_copy(update=_BULKY) for each in shown),
        chats=tuple(sorted(chats, key=lambda each: -each.last.seq if each.last else 0)),
    )


@view("number", role="view")
async def number(call: PageCall, name: str, text: str, whole: bool) -> int | float:
    """Reads what was typed into a form's field, as every other number is read."""
    with as_invalid(quoted(name)):
        return read_whole(text) if whole else read_number(text)


@view("thread", role="view")
async def thread(call: PageCall, id: TaskReference) -> Thread:
    task = task_reports.packed_report(scope := call.scope(), records.find(scope, id))
    return Thread(task=task, events=tuple(islice(newest(scope, Filter(task=task.id)), LINES))[::-1])


@view("chat", role="view")
async def chat(call: PageCall, peer: Reference) -> list[Event]:
    wanted = peers.find_peer(scope := call.scope(), peer).id
    return [each for each in _messages(scope) if each.data.get("peer") == wanted][:LINES][::-1]
