"""The `task` commands."""

import time
from typing import Annotated, Any

import typer

from holon_node.cli import console, wording
from holon_node.cli.attachments import Files, upload
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import brief, say
from holon_node.cli.options import (
    Cause,
    Data,
    Key,
    Peer,
    Reason,
    TaskId,
    Text,
    amount,
    duration,
    examples,
    read_json,
)
from holon_node.core.durations import duration_ms

app = Commands(
    help="Offer, negotiate, do and rate work.",
    epilog=examples(
        "task offer tank 'Water for bed 1' --domain water --deadline 10m",
        "task counter ID --deadline 1h",
        "task revise ID",
        "task accept ID",
        "task complete ID 'Delivered 40 litres'",
        "task rate ID good",
    ),
    no_args_is_help=True,
)

Goal = Annotated[str | None, typer.Option(metavar="TEXT", help="A different goal.")]
Deadline = Annotated[str | None, duration("When the result is due, from now.")]
Expires = Annotated[str | None, duration("How long the worker has to agree. By default 24h.")]
Input = Annotated[str | None, typer.Option("--input", metavar="JSON", help="What to work on, or @FILE.")]
Anyway = Annotated[
    bool, typer.Option("--anyway", help="Overrule the trust policy, credit limit and input check.")
]
Price = Annotated[int | None, amount("What the requester pays for the result.")]
Stake = Annotated[int | None, amount("What the worker forfeits if it fails.")]

_MOVES = {
    "task.accepted": "accepted",
    "task.countered": "suggests other terms",
    "task.progress": "reports",
    "task.asked": "asks",
    "task.input": "adds",
}


def _terms(
    deadline: str | None, goal: str | None, given: str | None, price: int | None, stake: int | None
) -> dict[str, Any]:
    parsed = read_json(given, "--input")
    return {"deadline": deadline, "goal": goal, "input": parsed, "price": price, "stake": stake}


def _say_state(task: Any) -> None:
    say(f"Task {task['id']} is {wording.task_state(task)}.")


@app.command(
    epilog=examples(
        "task offer tank 'Water for bed 1' --domain water",
        """task offer tank Water --domain water --input '{"litres": 40}' --deadline 10m""",
    )
)
def offer(
    client: Client,
    peer: Peer,
    goal: Annotated[str, typer.Argument(metavar="GOAL")],
    domain: Annotated[str, typer.Option(help="The kind of work.")],
    deadline: Deadline = None,
    expires: Expires = None,
    given: Input = None,
    files: Files = None,
    result_schema: Annotated[
        str | None, typer.Option(metavar="JSON", help="A JSON Schema to check the result with, or @FILE.")
    ] = None,
    price: Price = None,
    stake: Stake = None,
    follows: Annotated[str | None, typer.Option(metavar="ID", help="The task that this follows up.")] = None,
    part_of: Annotated[
        str | None, typer.Option(metavar="ID", help="A task of this holon's that this is part of.")
    ] = None,
    anyway: Anyway = False,
    key: Key = None,
    cause: Cause = None,
) -> None:
    """Offer a peer work."""
    task = client.call(
        "task.offer",
        peer=peer,
        goal=goal,
        domain=domain,
        deadline=deadline,
        expires=expires,
        input=read_json(given, "--input"),
        files=upload(client, files),
        result_schema=read_json(result_schema, "--result-schema"),
        price=price,
        stake=stake,
        follows=follows,
        part_of=part_of,
        anyway=anyway,
        key=key,
        cause=cause,
    )
    client.show(task, _say_state)
    if client.as_json:
        return
    if not (trust := client.call("trust", peer=task["peer"], domain=domain))["eligible"]:
        console.warn(f"{task['name']} scores only {trust['score']:.2f} there; `holon-node trust` says why.")


@app.command(epilog=examples("task counter ID --deadline 1h --text 'The pump is busy until then'"))
def counter(
    client: Client,
    task: TaskId,
    deadline: Deadline = None,
    goal: Goal = None,
    given: Input = None,
    price: Price = None,
    stake: Stake = None,
    text: Reason = None,
) -> None:
    """As the worker, suggest other terms."""
    terms = _terms(deadline, goal, given, price, stake)
    client.show(client.call("task.counter", id=task, text=text, **terms), _say_state)


@app.command(epilog=examples("task revise ID", "task revise ID --deadline 30m"))
def revise(
    client: Client,
    task: TaskId,
    deadline: Deadline = None,
    expires: Expires = None,
    goal: Goal = None,
    given: Input = None,
    price: Price = None,
    stake: Stake = None,
    text: Reason = None,
    anyway: Anyway = False,
) -> None:
    """As the requester, offer again, with the worker's suggested terms and any changes given here."""
    terms = _terms(deadline, goal, given, price, stake)
    revised = client.call("task.revise", id=task, expires=expires, text=text, anyway=anyway, **terms)
    client.show(revised, _say_state)


def _add_plain(name: str, help: str, example: str) -> None:
    @app.command(name, help=help, epilog=examples(f"task {name} ID {example}"))
    def plain(client: Client, task: TaskId, text: Text = None) -> None:
        client.show(client.call(f"task.{name}", id=task, text=text), _say_state)


def send_remark(client: Client, operation: str, id: str, text: Text, data: Data, files: Files) -> Any:
    if text is None and data is None and not files:
        raise typer.BadParameter("give TEXT, --data or --file")
    return client.call(
        operation, id=id, text=text, data=read_json(data, "--data"), files=upload(client, files)
    )


def _add_remark(name: str, help: str, example: str) -> None:
    @app.command(name, help=help, epilog=examples(f"task {name} ID {example}"))
    def remark(
        client: Client, task: TaskId, text: Text = None, data: Data = None, files: Files = None
    ) -> None:
        said = send_remark(client, f"task.{name}", task, text, data, files)
        client.show(said, f"Stored for {said['name']}, in task {said['id']}.")


@app.command(epilog=examples("task accept ID"))
def accept(client: Client, task: TaskId, text: Text = None, anyway: Anyway = False) -> None:
    """As the worker, agree to the latest offer."""
    client.show(client.call("task.accept", id=task, text=text, anyway=anyway), _say_state)


_add_plain("reject", "As the worker, turn the offer down.", "'The tank is empty'")
_add_plain("cancel", "As the requester, ask the worker to stop.", "'It is raining'")
_add_remark("progress", "As the worker, say how it is going.", "'Half done'")
_add_remark("ask", "As the worker, ask a question.", "'Which bed?'")
_add_remark("input", "As the requester, answer or add to the task.", "'Bed 1'")
_add_plain("fail", "As the worker, give up, and say why.", "'The pump broke'")


@app.command(
    epilog=examples("task complete ID 'Delivered'", """task complete ID --result '{"litres": 40}'""")
)
def complete(
    client: Client,
    task: TaskId,
    text: Text = None,
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="A structured result, or @FILE. TEXT is then a note.")
    ] = None,
    files: Files = None,
    cause: Cause = None,
) -> None:
    """As the worker, hand over the result."""
    ending = {"result": text} if result is None else {"result": read_json(result, "--result"), "text": text}
    completed = client.call("task.complete", id=task, cause=cause, files=upload(client, files), **ending)
    client.show(completed, _say_state)


@app.command(epilog=examples("task rate ID good", "task rate ID bad --why 'Only half arrived'"))
def rate(
    client: Client,
    task: TaskId,
    verdict: Annotated[str, typer.Argument(metavar="good|bad")],
    why: Annotated[str | None, typer.Option(metavar="TEXT", help="Only the other side reads it.")] = None,
) -> None:
    """Rate the other side of a task as good or bad, or change your rating."""
    if verdict.lower() not in ("good", "bad"):
        raise typer.BadParameter("the verdict is good or bad")
    rated = client.call("task.rate", id=task, verdict=verdict, why=why)
    client.show(rated, f"Rated {rated['name']} {verdict.lower()} for task {rated['id']}.")


@app.command(
    "answer-verdict", epilog=examples('task answer-verdict ID "The pipe was blocked, and is clear now"')
)
def answer_verdict(
    client: Client, task: TaskId, text: Annotated[str, typer.Argument(help="Up to 500 characters.")]
) -> None:
    """Answer the other side's verdict on you, once. Whoever holds the receipt can read the answer."""
    answered = client.call("task.answer_verdict", id=task, text=text)
    client.show(answered, f"Answered the verdict of {answered['name']} on task {answered['id']}.")


@app.command(epilog=examples("task show ID"))
def show(client: Client, task: TaskId) -> None:
    """Print a task and its whole thread."""
    shown = client.call("task.show", id=task)
    events = (event for page in client.pages("events", task=shown["id"]) for event in page["events"])
    shown["thread"] = [event for event in events if event["seq"] <= shown["last_event"]]
    client.show(shown, wording.say_task)


@app.command("list", epilog=examples("task list --open", "task list --peer tank --state failed"))
def list_tasks(
    client: Client,
    only_open: Annotated[bool, typer.Option("--open", help="Only those that have not ended.")] = False,
    state: Annotated[str | None, typer.Option(help="Only those in this state.")] = None,
    peer: Annotated[str | None, typer.Option(help="Only those with this peer.")] = None,
    domain: Annotated[str | None, typer.Option(help="Only those in this domain.")] = None,
) -> None:
    """List tasks, oldest first."""
    pages = client.pages("task.list", open=only_open, state=state, peer=peer, domain=domain)
    client.show([task for page in pages for task in page["tasks"]], _say_tasks)


def _say_tasks(tasks: Any) -> None:
    columns: console.Columns = {
        "ID": "id",
        "STATE": wording.task_state,
        "WITH": wording.other_side,
        "DOMAIN": "domain",
        "GOAL": lambda each: brief(each["goal"]),
    }
    console.table_of(tasks, columns, "No tasks.")


@app.command(epilog=examples("task wait ID --timeout 10m"))
def wait(
    client: Client,
    task: TaskId,
    timeout: Annotated[str | None, duration("Give up after this long.")] = None,
    turn: Annotated[
        bool, typer.Option("--turn", help="Also stop when it is your turn: at a question or a counter.")
    ] = False,
) -> None:
    """Wait until a task ends, and show its progress meanwhile. Exits 0 only if it completed."""
    if client.as_json:
        ended = client.call("task.wait", id=task, timeout=timeout, turn=turn or None)
    else:
        ended = _watch(client, task, timeout, turn)
    client.show(ended, wording.say_task)
    if ended["result_error"]:
        console.warn(f"The result does not fit the schema: {ended['result_error']}")
    raise typer.Exit(0 if ended["state"] == "completed" else 1)


def _watch(client: Client, reference: str, timeout: str | None, turn: bool) -> Any:
    """As `task.wait`. Meanwhile it prints the other side's moves on stderr, from its latest progress on."""
    began = time.monotonic()
    task = client.call("task.wait", id=reference, timeout=timeout, after=0)
    if task["turn"] is None:
        return task
    after = (
        min([task["last_event"], *(task[key]["seq"] for key in ("progress", "question") if task[key])]) - 1
    )
    while True:
        for page in client.pages("events", task=task["id"], after=after):
            for event in page["events"]:
                if event["seq"] <= task["last_event"] and event["source"] == task["peer"]:
                    _say_move(event, task)
        after = task["last_event"]
        if task["turn"] is None or (turn and task["turn"] == task["side"]):
            return task
        left_s = None if timeout is None else duration_ms(timeout) / 1000 - (time.monotonic() - began)
        if left_s is not None and left_s < 0.001:  # or steady progress would keep it waiting for ever
            return client.call("task.wait", id=task["id"], timeout=0.001)
        task = client.call("task.wait", id=task["id"], timeout=left_s, after=after)


def _say_move(event: Any, task: Any) -> None:
    if (verb := _MOVES.get(event["type"])) is None:
        return
    said = wording.remark(event["data"])
    console.hint(f"{task['name']} {verb}{f': {said}' if said else '.'}")
    if task["question"] and task["question"]["seq"] == event["seq"]:
        console.hint(f"Answer with `holon-node task input {console.short(task['id'])} TEXT`.")
    elif task["state"] == "countered" and event["type"] == "task.countered":
        console.hint(
            f"`holon-node task show {console.short(task['id'])}` has them, and `task revise` agrees."
        )


@app.command(epilog=examples("task holders ID"))
def holders(client: Client, task: TaskId) -> None:
    """Show who is working on a task and on each of its parts, through teams and children."""
    client.show(client.call("task.holders", id=task), say_holders)


def say_holders(found: Any) -> None:
    columns: console.Columns = {
        "HOLDER": lambda each: "  " * each["level"] + (each["name"] or "(nobody)"),
        "ROLE": "role",
        "STATE": "state",
        "TASK": lambda each: console.short(each["task"] or ""),
        "PART": lambda each: brief(each["goal"], 40),
        "NOTE": lambda each: brief(each["note"]),
    }
    console.table_of(found, columns)
