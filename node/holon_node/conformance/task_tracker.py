"""Follows the state of each task of a run, and checks the target's moves against the table of states."""

from dataclasses import dataclass, field

from holon_node.conformance.frame_monitor import FrameMonitor, Heard
from holon_node.conformance.personas import Draft
from holon_node.conformance.results import Check, Untested
from holon_protocol.tasks import OPEN, TABLE, Move, Side, State

MOVES = Check("TASK-TABLE", "moves_by_the_table", "As worker it makes only the moves that the table has.")


@dataclass
class Task:
    id: str
    side: Side  # the tester's
    state: State = State.OFFERED
    crossed: bool = False  # our revised offer may have crossed their counter, and then it is the one in force
    ours: dict[str, Draft] = field(default_factory=dict)  # the latest that was taken, of each kind
    theirs: dict[str, Heard] = field(default_factory=dict)

    def hash_of(self, move: Move) -> bytes:
        made = self.ours.get(move) or self.theirs.get(move)
        return b"" if made is None else made.hash

    def still(self, state: State) -> None:
        """A worker may move whenever it likes, and a check that counted on the state is then void."""
        if self.state is not state:
            raise Untested(f"The target moved by itself, so the task was {self.state} and not {state}.")


class TaskTracker:
    def __init__(self, monitor: FrameMonitor) -> None:
        self._monitor = monitor
        self.tasks: dict[str, Task] = {}

    def open_tasks(self) -> list[Task]:
        return [task for task in self.tasks.values() if task.state in OPEN]

    def hear(self, heard: Heard) -> None:
        if heard.kind not in set(Move):
            return
        move, task_id = Move(heard.kind), heard.fields["task"]
        if move is Move.OFFER:
            self.tasks.setdefault(task_id, Task(task_id, Side.WORKER))
        if (task := self.tasks.get(task_id)) is None:
            return
        task.theirs[move] = heard
        if task.side is Side.REQUESTER and move is not Move.VERDICT:
            is_reopened = task.crossed and task.state is State.COUNTERED
            row = TABLE[Side.WORKER].get(State.OFFERED if is_reopened else task.state, {})
            if self._monitor.hold(MOVES, move in row, f"{heard}, when the task was {task.state}"):
                task.state = row[move]
