"""The `groups`, `approvals` and `schedule` commands."""

from datetime import UTC, datetime
from typing import Annotated, Any

import typer

from holon_node.cli import console, wording
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.console import local_time, say
from holon_node.cli.options import Group, Json, examples

app = Commands()
groups = Commands(epilog=examples("groups", "groups pause water", "groups resume water"))
approvals = Commands(
    epilog=examples("approvals", "approvals yes 57.ask", "approvals no 57.ask 'Not in this heat'")
)

QuestionId = Annotated[str, typer.Argument(metavar="ID", help="As `approvals` lists it.")]
Remark = Annotated[str, typer.Argument(metavar="[TEXT]", help="The run can read it.")]


@groups.callback(invoke_without_command=True)
def list_groups(client: Client, context: typer.Context) -> None:
    """List the groups (workflows), or pause or resume one."""
    if context.invoked_subcommand is None:
        client.show(client.call("group.list"), _say_groups)


def _say_groups(found: Any) -> None:
    columns = ("name", "state", "backlog", "open_runs", "skipped")
    console.table(
        ("GROUP", "STATE", "BACKLOG", "OPEN RUNS", "SKIPPED", "NEXT TIME"),
        ((*(each[key] for key in columns), local_time(each["next_time"]) or "-") for each in found),
        "There are no groups. Add a [groups.NAME] table with `holon-node edit`.",
    )


@groups.command(epilog=examples("groups pause water"))
def pause(client: Client, name: Group) -> None:
    """Start no new runs of a group. Its events queue up, and runs that have begun continue."""
    group = client.call("group.pause", name=name)
    client.show(group, f"{name} is paused. Its events wait until you resume it.")


@groups.command(epilog=examples("groups resume water", "groups resume water --skip"))
def resume(
    client: Client,
    name: Group,
    skip: Annotated[bool, typer.Option("--skip", help="Skip the events that waited.")] = False,
) -> None:
    """Resume a paused group, and handle its queued events in order."""
    group = client.call("group.resume", name=name, skip=skip)
    text = f"{name} is resumed. Events that it will {'skip' if skip else 'take up'}: {group['backlog']}."
    client.show(group, text)


@approvals.callback(invoke_without_command=True)
def list_approvals(client: Client, context: typer.Context) -> None:
    """List the approvals that runs are waiting for, or answer one."""
    if context.invoked_subcommand is None:
        client.show(client.call("approval.list"), _say_questions)


def _say_questions(questions: Any) -> None:
    for each in questions:
        say(f"{each['id']}, from {each['asker']} at {local_time(each['time'])}", console.BOLD)
        console.fields([("asks", each["question"]), ("files", wording.files(each.get("files", ())))])
    if any(each.get("files") for each in questions):
        console.hint("Read a file with: holon-node attachment save FILE")
    if questions:
        console.hint("Answer with: holon-node approvals yes ID, or holon-node approvals no ID")
    else:
        say("No question is waiting.")


def _answer(client: Client, **arguments: Any) -> None:
    question = client.call("approval.answer", **arguments)
    word = "Approved" if arguments["approved"] else "Declined"
    client.show(question, f"{word}: {console.brief(question['question'], 200)}")


@approvals.command(epilog=examples("approvals yes 57.ask"))
def yes(client: Client, id: QuestionId, text: Remark = "") -> None:
    """Approve, so that the run continues."""
    _answer(client, id=id, approved=True, text=text)


@approvals.command(epilog=examples("approvals no 57.ask 'Not in this heat'"))
def no(client: Client, id: QuestionId, text: Remark = "") -> None:
    """Decline. The track fails, and its failure path runs."""
    _answer(client, id=id, approved=False, text=text)


@app.command(epilog=examples("schedule '30 6 * * mon-fri' --timezone Europe/Berlin --count 3"))
def schedule(
    cron: Annotated[
        str, typer.Argument(metavar="CRON", help="Minute, hour, day, month and weekday, in quotes.")
    ],
    timezone: Annotated[str, typer.Option(metavar="TZ", help="Such as Europe/Berlin.")] = "UTC",
    start: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="TIME", help="By default now. In --timezone, unless it has an offset."
        ),
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=1000, help="How many times to print.")] = 5,
    as_json: Json = False,
) -> None:
    """Print the next times of a cron expression. It needs no node."""
    from holon_node.api.offline import preview_schedule

    times = preview_schedule(cron, timezone, start or datetime.now(UTC).isoformat(), count)
    console.show(times, as_json, _say_times)


def _say_times(times: Any) -> None:
    for each in times:
        say(f"{each}  {datetime.fromisoformat(each):%A}")
