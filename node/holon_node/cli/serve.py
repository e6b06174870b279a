"""The `serve` command."""

import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import NodeUrl, amount, duration, examples
from holon_node.cli.skills import Domain, InputSchema, ResultSchema, read_schemas
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted, unwrapped

app = Commands()

_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".r", ".jar", ".awk")


@app.command(
    epilog=examples(
        "serve count -- wc -w",
        "serve review --description 'Reviews the patch in ./in' --min-price 2 -- python review.py",
    )
)
def serve(
    client: Client,
    domain: Domain,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What to run for each task.")],
    description: Annotated[str, typer.Option(metavar="TEXT", help="What peers are told that it does.")] = "",
    input_schema: InputSchema = None,
    result_schema: ResultSchema = None,
    min_price: Annotated[int, amount("Counter a lower price.")] = 0,
    max_stake: Annotated[int, amount("Counter a higher stake.")] = 0,
    min_time: Annotated[str | None, duration("Reject a task whose deadline is nearer.")] = None,
    timeout: Annotated[str, duration("Stop a command that takes longer.")] = "1h",
    concurrency: Annotated[int, typer.Option(min=1, max=256, metavar="N", help="Tasks at once.")] = 1,
    idempotent: Annotated[
        bool, typer.Option("--idempotent", help="Run it again for a task that a restart cut short.")
    ] = False,
    url: NodeUrl = None,
) -> None:
    """Have a program do a domain's tasks, until you stop this.

    It gets the goal in HOLON_GOAL, and the input as JSON on stdin. Lines on stderr are progress, and stdout
    is the result. It runs in a new folder, where the task's files are in ./in and those in ./out go back.
    """
    skill = read_schemas(input_schema, result_schema)
    argv = _from_anywhere(command)
    import trio

    import holon_node
    from holon_node.cli.served_command import Command, Terms

    def tell(task: Any, what: str) -> None:
        client.show({"id": task.id, "peer": task.peer, "command": what}, f"{task.id} for {task.name} {what}")
        sys.stdout.flush()

    home = None if url else client.home.path.absolute()
    work = Command(argv, home, _seconds(timeout), skill["result_schema"], tell)
    terms = Terms(min_price, max_stake, None if min_time is None else _seconds(min_time))

    async def keep_serving(task_status: Any) -> None:
        async with holon_node.attach(url or home) as node:
            await node.holon(client.acting).serve(
                domain,
                work,
                judge=terms.judge,
                description=description,
                input_schema={} if input_schema is None else skill["input_schema"],
                result_schema=skill["result_schema"],
                concurrency=concurrency,
                idempotent=idempotent,
                reconnect=True,
                task_status=task_status,
            )

    async def until_stopped() -> None:
        # One that is ignored stays so, as under nohup.
        stops = (signal.SIGINT, signal.SIGHUP)
        heeded = [each for each in stops if signal.getsignal(each) is not signal.SIG_IGN]
        with trio.open_signal_receiver(signal.SIGTERM, *heeded) as signals, unwrapped():
            async with trio.open_nursery() as nursery:
                await nursery.start(keep_serving)
                console.hint(f"Serving {domain}. Peers need the permission task, or task:{domain}.")
                await anext(signals)
                nursery.cancel_scope.cancel()

    trio.run(until_stopped)


def _seconds(text: str) -> float:
    return duration_ms(text) / 1000


def _from_anywhere(command: list[str]) -> list[str]:
    """Each task has a folder of its own, where a relative path to the program or a script would not hold."""
    if (program := shutil.which(command[0])) is None:
        fix = "Check its name, and that it is executable. For a pipeline, write: -- sh -c '...'"
        raise HolonError("invalid", f"There is no program {quoted(command[0])}.", fix)
    return [
        str(Path(program).absolute()),
        *(str(Path(each).absolute()) if _is_ours(each) else each for each in command[1:]),
    ]


def _is_ours(word: str) -> bool:
    looks_so = word.startswith(("./", "../")) or word.lower().endswith(_SCRIPTS)
    with suppress(OSError):  # such as a whole script, which is too long for a file's name
        return looks_so and Path(word).is_file() and Path(word).parts[0] not in ("in", "out")
    return False
