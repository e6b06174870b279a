"""The job that passes one task on to an agent, and follows it there until it has ended on both sides.

The job starts afresh after a crash, so all that it needs is in the task's `Relayed` row. A2A does not promise
that a repeated message is ignored. So a message that may have arrived is never sent again: the job looks for
it at the agent, and if it is not there, the requester decides.
"""

import json
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_peers import contents, events, http, records, updates
from holon_node.automation.a2a_peers.client import Client
from holon_node.automation.a2a_peers.http import AgentError
from holon_node.automation.a2a_peers.records import Relayed
from holon_node.automation.a2a_peers.updates import Updates
from holon_node.core import history
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.events import Filter, read_page
from holon_node.core.holons import HOLONS
from holon_node.core.operations import Call
from holon_node.core.runtime import Runtime
from holon_node.core.signals import cut_short_by
from holon_node.core.steps import Entry, Event, Step
from holon_node.core.timers import defer
from holon_node.peering.attachments import Attached, references
from holon_node.peering.connections import peers
from holon_node.upkeep.stand_ins import lifecycle as stand_ins
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import worker_operations
from holon_protocol.packed import unpacked
from holon_protocol.tasks import State

AT_ONCE = 32  # tasks at one agent. Further offers wait their turn
FIRST_WAIT_S = 0.1  # between two requests. It grows while there is no news
RETRY_S = 1.0  # the shortest, after a failure
LONGEST_WAIT_S = 10.0
WAIT_FOR_A_PERSON_S = 60.0  # the longest, while the agent waits for an answer
PATIENCE_S = 3600.0  # with an agent that has the task and cannot be asked about it
CANCEL_S = 60.0  # for an agent to stop, once it has taken the cancel
ACCEPT_AFTER_MS = 5000
SEARCH_PAGES = 10
SEARCH_WAITS_S = (0.0, 1.0, 4.0)  # an agent may take a moment to list a new task

_IN_DOUBT = (
    "the agent may have got the task, but its answer was lost and it does not list the task. "
    "It was not sent again, so that the work is not done twice"
)


def _turns(runtime: Runtime) -> dict[str, trio.Semaphore]:
    return {}


class TaskRelay:
    def __init__(self, call: Call, task_id: str) -> None:
        self._call = call  # as the stand-in
        self._id = task_id
        self._wait_s = FIRST_WAIT_S

    async def run(self) -> None:
        turns = self._call.runtime.part(_turns).setdefault(self._call.holon_id, trio.Semaphore(AT_ONCE))
        if self._is_sent:
            await self._follow()
        else:
            async with turns:
                await self._follow()
        if self._is_sent and not self._relayed.is_over and (problem := await self._cancel()):
            await self._call.decide(partial(self._alert, problem))

    @property
    def _relayed(self) -> Relayed:
        return records.relayed(self._call.scope(), self._id)

    @property
    def _is_sent(self) -> bool:
        return bool(self._relayed.task_id or self._relayed.unconfirmed)

    def _has_ended(self) -> bool:
        return not updates.is_open(self._call.scope(), self._id)

    def _next_input(self) -> Event | None:
        wanted = Filter(type="task.input", task=self._id)
        return next(iter(read_page(self._call.scope(), wanted, self._relayed.sent_through, 1).events), None)

    def _has_our_turn_come(self) -> bool:
        return self._has_ended() or self._next_input() is not None

    def _client(self) -> Client:
        """A new one for each request, since the owner may have changed the secret or refreshed the card."""
        scope = self._call.scope()
        agent, host_id = scope.get(records.AGENTS), scope.holon.parent
        assert agent is not None and host_id is not None
        return Client(scope.runtime, host_id, agent)

    async def _follow(self) -> None:
        failing_since = None
        while not self._has_ended():
            before = self._relayed
            try:
                await self._advance(self._client())
                failing_since = None
            except AgentError as error:
                failing_since = failing_since or trio.current_time()
                await self._note_contact(str(error))
                await self._give_up_if_hopeless(error, trio.current_time() - failing_since)
            except HolonError as error:
                if error.code == "storage":
                    raise  # the job is retried
                await self._give_up(f"it could not be passed on: {error.problem}", has_begun=self._is_sent)
            now = self._relayed
            longest_s = WAIT_FOR_A_PERSON_S if now.state in a2a.INTERRUPTED else LONGEST_WAIT_S
            is_news = now != before and failing_since is None
            shortest_s = FIRST_WAIT_S if failing_since is None else RETRY_S
            self._wait_s = max(shortest_s, 0 if is_news else min(1.5 * self._wait_s, longest_s))
            with trio.move_on_after(self._wait_s):
                await self._until(self._has_our_turn_come if failing_since is None else self._has_ended)

    async def _advance(self, client: Client) -> None:
        relayed = self._relayed
        if not self._is_sent:
            await self._start(client)
        elif not relayed.task_id:
            if not await self._find_lost_task(client):
                await self._give_up(_IN_DOUBT, is_over=True)
        elif relayed.unconfirmed:
            await self._check_lost_input(client)
        elif (event := self._next_input()) is not None:
            await self._send_input(client, event)
        else:
            await self._unless(self._has_our_turn_come, partial(self._watch, client))

    async def _give_up_if_hopeless(self, error: AgentError, failing_s: float) -> None:
        """An offer that is not yet accepted waits until it expires, as with any peer that is offline."""
        if self._relayed.task_id and error.reason == a2a.ErrorCode.TASK_NOT_FOUND.name:
            await self._give_up(
                "the agent no longer knows the task. It may have been restarted", is_over=True
            )
        elif error.reason == http.UNUSABLE:
            await self._give_up(error.problem, is_over=not self._relayed.task_id)
        elif failing_s >= PATIENCE_S and tasks.find(self._call.scope(), self._id).state is State.ACCEPTED:
            await self._give_up(f"there was no contact with the agent for an hour. {error.problem}")

    async def _give_up(self, text: str, *, has_begun: bool = True, is_over: bool = False) -> None:
        await self._call.decide(
            partial(updates.give_up, self._id, text, has_begun=has_begun, is_over=is_over)
        )

    async def _note_contact(self, problem: str | None) -> None:
        if self._call.scope().get(peers.SILENT) != problem:
            await self._call.decide(lambda step: step.put(peers.SILENT, b"", problem))

    async def _start(self, client: Client) -> None:
        scope = self._call.scope()
        record, work = tasks.find(scope, self._id), scope.get(tasks.OFFERS, self._id.encode())
        assert work is not None
        reason = await self._call.decide(lambda step: worker_operations.reason_to_reject(step, record))
        if reason or record.conditions.stake:
            await self._give_up(
                reason or "an outside agent signs nothing, so it can stake nothing", has_begun=False
            )
            return
        text = f"{work.goal}\n\n{work.text}".strip()
        if work.result_schema is not None:
            text += f"\n\nAnswer with JSON that fits this schema: {json.dumps(unpacked(work.result_schema))}"
        earlier = records.relayed(scope, work.follows or "-")
        skill = next(
            (each.id for each in client.agent.skills if each.domain == record.conditions.domain), None
        )
        fields = {
            "message_id": self._id,
            "role": a2a.Role.USER,
            "parts": await contents.parts_for(
                self._call, client, text, work.input, references.shown(work.files)
            ),
            "context_id": earlier.context_id or None,
            "reference_task_ids": (earlier.task_id,) if earlier.task_id else None,
            "metadata": {"skillId": skill} if skill else None,
        }
        if (refusal := await self._send(client, a2a.Message.model_validate(fields), 0)) is not None:
            has_crashed = refusal.reason == a2a.ErrorCode.INTERNAL_ERROR.name
            await self._give_up(str(refusal), has_begun=has_crashed, is_over=True)
            if not refusal.reason:  # it is not about this task, so the owner should know
                raise refusal

    async def _send_input(self, client: Client, event: Event) -> None:
        relayed, said = self._relayed, event.data
        files = [Attached.model_validate(each) for each in said.get("files", ())]
        try:
            message = a2a.Message(
                message_id=f"{self._id}-{event.seq}",
                task_id=relayed.task_id,
                context_id=relayed.context_id,
                role=a2a.Role.USER,
                parts=await contents.parts_for(
                    self._call, client, said.get("text", ""), said.get("data"), files
                ),
            )
        except HolonError as error:
            refusal: HolonError | None = error
        else:
            refusal = await self._send(client, message, event.seq)
        if refusal is not None:
            text = f"The agent did not get that input. {refusal}"
            await self._call.decide(partial(self._ask_again, text, event.seq))

    def _ask_again(self, text: str, seq: int, step: Step) -> None:
        """Forgets the agent's status, so that a question that is still open is put once more."""
        records.note(step, self._id, unconfirmed="", sent_through=seq, state="", message_id="")
        updates.remark(self._id, text, step)

    async def _send(self, client: Client, message: a2a.Message, seq: int) -> AgentError | None:
        """Follows the answer while it streams. Returns the error if the agent refused the message."""
        sent_before = self._relayed.sent_through
        answer = Updates(self._call, self._id, client, confirms=True)

        def mark(step: Step) -> None:
            if not updates.is_open(step, self._id):
                raise AgentError("refused", "The task has ended.", reason="ENDED")
            records.note(step, self._id, unconfirmed=message.message_id, sent_through=seq)
            defer(step, records.ACCEPT, self._id, ACCEPT_AFTER_MS)

        def unmark(step: Step) -> None:
            records.note(step, self._id, unconfirmed="", sent_through=sent_before)

        async def take(update: a2a.Update) -> None:
            await answer.take(update)
            await self._note_contact(None)
            self._call.runtime.signals.fire(tasks.topic(self._call.holon_id, self._id))

        try:
            # Without its answer we could not cancel the task, so nothing interrupts the wait for that.
            await self._unless(
                lambda: answer.count > 0 and self._has_our_turn_come(),
                partial(client.send, message, take, partial(self._call.decide, mark)),
            )
        except AgentError as error:
            if answer.count:
                return None  # only the stream broke, and the task is asked for next
            if error.outcome != "unknown":
                await self._call.decide(unmark)
            if error.outcome != "refused":
                raise
            return error
        return None

    async def _watch(self, client: Client) -> None:
        """Asks for the task, and then listens to an agent that streams, until it stops or falls silent."""
        task = await client.get(self._relayed.task_id)
        await Updates(self._call, self._id, client).take(a2a.Update(task=task))
        await self._note_contact(None)
        if client.agent.streaming and task.status.state not in {*a2a.ENDED, a2a.State.INPUT_REQUIRED}:
            try:
                await client.subscribe(task.id, Updates(self._call, self._id, client).take)
            except AgentError:
                return  # the task may just have ended. If the trouble is real, the next request meets it

    async def _find_lost_task(self, client: Client) -> bool:
        """Looks among the agent's newest tasks for the one that our unanswered message began."""
        for wait_s in SEARCH_WAITS_S:
            await trio.sleep(wait_s)
            token = ""
            for _ in range(SEARCH_PAGES):
                try:
                    page = await client.list_tasks(token)
                except AgentError as error:
                    if error.outcome == "refused" or error.reason == http.UNUSABLE:
                        return False
                    raise
                for task in page.tasks:
                    if 0 < len(task.id) <= updates.ID_CHARACTERS and self._has_our_message(task):
                        await self._call.decide(partial(self._found, task.id))
                        return True
                if not (token := page.next_page_token[: updates.ID_CHARACTERS]):
                    break
        return False

    def _found(self, agents_id: str, step: Step) -> None:
        records.note(step, self._id, task_id=agents_id, unconfirmed="")

    def _has_our_message(self, task: a2a.Task) -> bool:
        wanted = self._relayed.unconfirmed
        return any(each.message_id == wanted for each in task.history)

    async def _check_lost_input(self, client: Client) -> None:
        task = await client.get((relayed := self._relayed).task_id, with_history=True)
        if self._has_our_message(task) or task.status.state in a2a.ENDED:
            await self._call.decide(partial(self._found, relayed.task_id))
        else:
            text = "The agent may not have got the last input, and it was not sent again."
            await self._call.decide(partial(self._ask_again, text, relayed.sent_through))

    async def _cancel(self) -> str | None:
        """Tells the agent to stop. Returns why that is not confirmed, if it is not."""
        problem, is_told, wait_s = "", False, FIRST_WAIT_S
        with trio.move_on_after(PATIENCE_S) as limit:
            while True:
                client = self._client()
                try:
                    if not self._relayed.task_id and not await self._find_lost_task(client):
                        return "Its answer to the task was lost, and it does not list the task."
                    task = await (client.get if is_told else client.cancel)(self._relayed.task_id)
                except AgentError as error:
                    if error.reason == a2a.ErrorCode.TASK_NOT_FOUND.name:
                        return None
                    problem = error.problem
                    is_heard = bool(error.reason)
                else:
                    if task.status.state in a2a.ENDED:
                        is_done = task.status.state is a2a.State.COMPLETED
                        return "It had finished the work already." if is_done else None
                    problem, is_heard = problem if is_told else "It is still at work.", True
                if is_heard and not is_told:
                    is_told, limit.deadline = True, trio.current_time() + CANCEL_S
                await trio.sleep(wait_s := min(2 * wait_s, LONGEST_WAIT_S))
        return problem or "It did not answer."

    def _alert(self, problem: str, step: Step) -> None:
        host_id = step.holon.parent
        if host_id is not None and step.view.get(HOLONS, host_id.encode()) is not None:
            name = peers.name_of(host := stand_ins.step_of(step, host_id), step.id)
            text = (
                f"The task {self._id} has ended here, but {name} did not confirm that it stopped. {problem}"
            )
            data = {"peer": step.id, "name": name, "task": self._id, "text": text}
            history.record(host, Entry(events.CANCEL_UNCONFIRMED, data, (events.STREAM, history.ALERTS)))

    async def _until(self, is_so: Callable[[], bool]) -> None:
        while not is_so():
            await self._call.runtime.signals.wait(tasks.topic(self._call.holon_id, self._id))

    async def _unless(self, is_so: Callable[[], bool], work: Callable[[], Awaitable[None]]) -> None:
        """Does the work, and abandons it as soon as the condition holds."""
        with unwrapped():
            async with cut_short_by(self._until, is_so):
                await work()
