"""The `runs` commands."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from holon_node.cli import console, transcripts
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import brief, local_time, say
from holon_node.cli.options import examples, read_json

app = Commands(
    epilog=examples("runs", "runs --state interrupted", "runs show 57", "runs resolve 57 not-happened")
)

RunId = Annotated[int, typer.Argument(min=1, metavar="RUN", help="A run's number.")]
Group = Annotated[str | None, typer.Option(metavar="NAME", help="Only this group's.")]
State = Annotated[
    str | None, typer.Option(help="running, queued, waiting, interrupted, completed, failed or cancelled.")
]
Open = Annotated[bool, typer.Option("--open", help="Only those that have not ended.")]
Limit = Annotated[
    int | None, typer.Option(min=1, max=10_000, help="The latest 50 if not given; with --json, 10,000.")
]

_CALL_STATES = {"begun": "in doubt", "done": "done", "failed": "failed"}


class Resolution(StrEnum):
    HAPPENED = "happened"
    NOT_HAPPENED = "not-happened"


@app.callback(invoke_without_command=True)
def runs(
    client: Client,
    context: typer.Context,
    group: Group = None,
    state: State = None,
    only_open: Open = False,
    limit: Limit = None,
) -> None:
    """List the runs of groups (workflows), or show, retry, resolve or cancel one."""
    if context.invoked_subcommand is None:
        list_runs(client, group, state, only_open, limit)


@app.command("list", epilog=examples("runs list --group water --open"))
def list_runs(
    client: Client, group: Group = None, state: State = None, only_open: Open = False, limit: Limit = None
) -> None:
    """List the latest runs, oldest first."""
    limit = limit or (10_000 if client.as_json else 50)
    found = client.call("run.list", group=group, state=state, open=only_open, limit=limit)
    client.show(found, _say_runs)
    if len(found) == limit:
        console.hint(f"These are the latest {limit:,}. See more with --limit, or fewer with --open.")


def _say_runs(found: Any) -> None:
    columns: console.Columns = {
        "RUN": "id",
        "GROUP": "group",
        "STATE": "state",
        "STARTED": lambda each: local_time(each["started"]),
        "EVENT": "event",
        "NOTE": lambda each: brief(each["note"], 90),
    }
    console.table_of(found, columns, "No run matches. `holon-node why SEQ` says why an event started no run.")


def _say_run(run: Any) -> None:
    say(f"Run {run['id']} of {run['group']} is {run['state']}.", console.BOLD)
    console.fields(
        [
            ("woken by", f"event {run['event']}"),
            ("task", run["task"]),
            ("started", local_time(run["started"])),
            ("ended", local_time(run["ended"])),
            ("note", run["note"] if run["note"] not in (each["error"] for each in run["tracks"]) else None),
            ("definition", "its group has been changed or removed since" if run["outdated"] else None),
        ]
    )
    for track in run["tracks"]:
        counts = [f", {key} {track[key]}" for key in ("round", "attempt") if track[key] > 1]
        say(f"{track['name']}: {track['state']}{''.join(counts)}", console.BOLD)
        value = None if track["value"] is None else brief(track["value"], 2000)
        rows = [("waits for", track["waiting_for"]), ("value", value), ("error", track["error"])]
        for call in track["calls"]:
            state = "under way" if (track["state"], call["state"]) == ("running", "begun") else None
            rows.append((state or _CALL_STATES[call["state"]], f"{call['name']} {call['arguments']}"))
        console.fields([*rows, ("output", track["output"].rstrip())])
    if step := _next_step(run):
        console.hint(step)


def _next_step(run: Any) -> str | None:
    calls = [call for track in run["tracks"] if track["state"] == "interrupted" for call in track["calls"]]
    if run["state"] == "interrupted" and any(each["state"] == "begun" for each in calls):
        return f"Check on that call, then: holon-node runs resolve {run['id']} happened|not-happened"
    if run["state"] == "interrupted":
        return f"`holon-node runs retry {run['id']} --afresh` repeats its calls, and `runs cancel` ends it."
    if run["state"] == "failed" and not run["task"]:
        return f"To go on from there: holon-node runs retry {run['id']}{' --latest' * run['outdated']}"
    return None


@app.command(
    epilog=examples("runs show 57", "runs show 57 --transcript", "runs show 57 --request 61 > sent.json")
)
def show(
    client: Client,
    run: RunId,
    transcript: Annotated[
        bool, typer.Option("--transcript", help="Print all that its models were sent, answered and ran.")
    ] = False,
    request: Annotated[
        int | None,
        typer.Option(min=1, metavar="SEQ", help="Print one request of the transcript as it was sent."),
    ] = None,
) -> None:
    """Print a run: each track's state, value, output and `once` calls (those with side effects)."""
    if request is not None:
        transcripts.show_request(client, run, request)
    elif transcript:
        transcripts.show_transcript(client, run)
    else:
        client.show(client.call("run.show", id=run), _say_run)


@app.command(epilog=examples("runs retry 57", "runs retry 57 --latest"))
def retry(
    client: Client,
    run: RunId,
    latest: Annotated[bool, typer.Option("--latest", help="Use the group's present definition.")] = False,
    afresh: Annotated[bool, typer.Option("--afresh", help="Repeat their `once` calls too.")] = False,
) -> None:
    """Run again the tracks that did not finish. `once` calls that succeeded are not repeated."""
    client.show(client.call("run.retry", id=run, latest=latest, afresh=afresh), _say_run)


@app.command(epilog=examples("runs resolve 57 not-happened", "runs resolve 57 happened --result 3"))
def resolve(
    client: Client,
    run: RunId,
    finding: Annotated[Resolution, typer.Argument(metavar="happened|not-happened")],
    result: Annotated[
        str | None, typer.Option(metavar="JSON", help="The call's result, if it happened.")
    ] = None,
) -> None:
    """Say whether a `once` call that was interrupted took effect. The run then continues."""
    happened = finding is Resolution.HAPPENED
    given = read_json(result, "--result")
    client.show(client.call("run.resolve", id=run, happened=happened, result=given), _say_run)


@app.command(epilog=examples("runs cancel 57"))
def cancel(client: Client, run: RunId) -> None:
    """Stop a run. The task that it was working on fails, and tasks that it offered are cancelled."""
    client.show(client.call("run.cancel", id=run), _say_run)
