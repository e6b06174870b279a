"""Turns what an agent says about one task into its stand-in's moves."""

from functools import partial

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_peers import contents, http, records
from holon_node.automation.a2a_peers.client import Client
from holon_node.automation.a2a_peers.contents import Said
from holon_node.automation.a2a_peers.records import Relayed
from holon_node.core.operations import Call
from holon_node.core.steps import Scope, Step
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import worker_operations
from holon_protocol.tasks import OPEN, State

REPORTS = 1000  # of progress, for one task. An agent may send one for each word that it writes
ID_CHARACTERS = 1000

_WITHOUT_WORDS = {
    a2a.State.INPUT_REQUIRED: "The agent needs more input, and did not say what.",
    a2a.State.FAILED: "the agent failed, and did not say why",
    a2a.State.REJECTED: "the agent rejected the task, and did not say why",
}
_PREFACES = {
    a2a.State.AUTH_REQUIRED: "The agent needs an authorization before it goes on.",
    a2a.State.CANCELED: "The task was cancelled at the agent.",
}


def is_open(scope: Scope, task_id: str) -> bool:
    return (record := tasks.get(scope, task_id)) is not None and record.state in OPEN


def give_up(task_id: str, text: str, step: Step, *, has_begun: bool, is_over: bool) -> None:
    """Fails the task, or rejects it if the agent is known not to have begun."""
    if is_over:
        records.note(step, task_id, is_over=True)
    if is_open(step, task_id):
        if has_begun:
            _accept(step, task_id)
        is_accepted = tasks.find(step, task_id).state is State.ACCEPTED
        move = worker_operations.fail if is_accepted else worker_operations.reject
        move.within(step, {"id": task_id, "text": text})


def remark(task_id: str, text: str, step: Step) -> None:
    """Tells the requester something in the node's own words."""
    if is_open(step, task_id):
        _accept(step, task_id)
        worker_operations.progress.within(step, {"id": task_id, "text": text})


def _accept(step: Step, task_id: str) -> None:
    if (record := tasks.find(step, task_id)).state is State.OFFERED:
        worker_operations.agree(step, record, anyway=True)  # the policy was asked before the work was sent


class Updates:
    """Takes in the updates of one answer or stream, which starts with the whole task."""

    def __init__(self, call: Call, task_id: str, client: Client, *, confirms: bool = False) -> None:
        self.count = 0
        self._call = call
        self._id = task_id
        self._client = client
        self._confirms = confirms  # the first update is the answer to a message of ours
        self._has_all_artifacts = not records.relayed(call.scope(), task_id).task_id
        self._artifacts: dict[str, tuple[a2a.Artifact, list[a2a.Part]]] = {}

    async def take(self, update: a2a.Update) -> None:
        if (task := update.task) is not None:
            await self._identify(task.id, task.context_id)
            self._artifacts = {
                e.artifact_id or f" {n}": (e, list(e.parts)) for n, e in enumerate(task.artifacts)
            }
            self._has_all_artifacts = True
            last = task.history[-1] if task.history and task.history[-1].role is a2a.Role.AGENT else None
            await self._status(task.status, last)
        elif (changed := update.status_update) is not None:
            await self._identify(changed.task_id, changed.context_id)
            await self._status(changed.status)
        elif (added := update.artifact_update) is not None:
            await self._identify(added.task_id, added.context_id)
            if added.append and added.artifact.artifact_id in self._artifacts:
                self._artifacts[added.artifact.artifact_id][1].extend(added.artifact.parts)
            else:
                self._artifacts[added.artifact.artifact_id] = added.artifact, list(added.artifact.parts)
        elif (message := update.message) is not None:
            # With no task, the message is the agent's whole answer.
            await self._identify(self._relayed.task_id, message.context_id, is_whole=True)
            state = a2a.State.WORKING if self._relayed.task_id else a2a.State.COMPLETED
            await self._status(a2a.TaskStatus(state=state, message=message))
        else:
            raise http.not_a2a("it has no task, message or update")
        self.count += 1

    @property
    def _relayed(self) -> Relayed:
        return records.relayed(self._call.scope(), self._id)

    async def _identify(self, task_id: str, context_id: str, *, is_whole: bool = False) -> None:
        known = self._relayed
        if max(len(task_id), len(context_id)) > ID_CHARACTERS or not (task_id or is_whole):
            raise http.not_a2a("its task has no usable id")
        if known.task_id not in ("", task_id):
            raise http.not_a2a("it is about another task")
        changes = {"task_id": task_id, "context_id": known.context_id or context_id}
        if self._confirms and task_id:  # a whole answer confirms only in the commit that ends the task
            changes["unconfirmed"] = ""
        if known.changed(**changes) != known:
            await self._call.decide(lambda step: records.note(step, self._id, **changes))

    async def _status(self, status: a2a.TaskStatus, last_said: a2a.Message | None = None) -> None:
        state, known = status.state, self._relayed
        if not _is_news(status, known) or (state is a2a.State.COMPLETED and not self._has_all_artifacts):
            return  # the whole task is asked for next
        parts = list(status.message.parts) if status.message else []
        if not is_open(self._call.scope(), self._id):
            parts = []
        elif state is a2a.State.COMPLETED:
            whole = [first.model_copy(update={"parts": chunks}) for first, chunks in self._artifacts.values()]
            result = contents.parts_of(whole)
            if any(each.text or each.data is not None for each in result):
                note = await contents.take_in(self._call, self._client, parts)
                said = await contents.take_in(self._call, self._client, result)
                await self._call.decide(partial(self._move, status, said, note))
                return
            parts = [*(parts or (last_said.parts if last_said and not result else ())), *result]
        elif state not in a2a.ENDED | a2a.INTERRUPTED and known.reports >= REPORTS:
            if state == known.state:
                return
            parts = []
        said = await contents.take_in(self._call, self._client, parts)
        await self._call.decide(partial(self._move, status, said, Said()))

    def _move(self, status: a2a.TaskStatus, said: Said, note: Said, step: Step) -> None:
        """`note` is the message that came beside a result."""
        state, known, task_id = status.state, records.relayed(step, self._id), self._id
        if not _is_news(status, known):
            return
        records.note(
            step,
            task_id,
            state=state.value,
            message_id=_message_id(status) or known.message_id,
            timestamp=status.timestamp[:100],
            reports=known.reports + 1,
            is_over=state in a2a.ENDED,
        )
        if not is_open(step, task_id):
            return
        text = f"{_PREFACES.get(state, '')} {said.text}" if state in _PREFACES else said.text
        is_empty = not text and said.data is None and not said.files
        words = {"id": task_id, "text": text.strip(), "data": said.data, "files": said.files}
        if state is a2a.State.COMPLETED:
            _accept(step, task_id)
            work = step.get(tasks.OFFERS, task_id.encode())
            result, text = contents.as_result(said, has_schema=bool(work and work.result_schema is not None))
            text, files = f"{text}\n{note.text}".strip(), [*said.files, *note.files]
            worker_operations.complete.within(
                step, {"id": task_id, "result": result, "text": text, "files": files}
            )
        elif state in a2a.ENDED:
            text = text.strip() or _WITHOUT_WORDS[state]
            give_up(task_id, text, step, has_begun=state is not a2a.State.REJECTED, is_over=True)
        elif state in a2a.INTERRUPTED:
            _accept(step, task_id)
            worker_operations.ask.within(
                step, {**words, "text": _WITHOUT_WORDS[state]} if is_empty else words
            )
        elif state is a2a.State.WORKING or not is_empty:
            _accept(step, task_id)
            if not is_empty:
                worker_operations.progress.within(step, words)


def _message_id(status: a2a.TaskStatus) -> str:
    if status.message is None:
        return ""
    return (status.message.message_id or a2a.read_parts(status.message.parts).text)[:ID_CHARACTERS]


def _is_news(status: a2a.TaskStatus, known: Relayed) -> bool:
    """An agent that has just got its answer may still show the old question, with or without its words."""
    if status.state != known.state or _message_id(status) not in ("", known.message_id):
        return True
    is_asked_again = status.state in a2a.INTERRUPTED and status.timestamp[:100] != known.timestamp
    return is_asked_again and (status.message is not None or not known.message_id)
