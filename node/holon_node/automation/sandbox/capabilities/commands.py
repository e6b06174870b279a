"""Programs, by argv. They run as the node's user, outside the sandbox, so the grant is the whole guard."""

import os
import shlex
import signal
import subprocess
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any

import trio
from pydantic import Base64Bytes, Field

from holon_node.automation.sandbox.capabilities import capability
from holon_node.automation.sandbox.capabilities.files import TypedPath, locate, workspace_of
from holon_node.automation.sandbox.policy import Caller, hashed
from holon_node.automation.sandbox.secret_insertion import Parts, SecretInserter
from holon_node.core.atomic_files import scratch_folder
from holon_node.core.errors import HolonError, quoted, unwrapped

OUTPUT_BYTES = 1024 * 1024  # of stdout, and of stderr

_INHERITED = ("PATH", "HOME", "LANG", "TZ")
# Otherwise git could take files that code wrote for a bare repository, whose config names programs to run.
_FOR_GIT = {
    "GIT_CONFIG_COUNT": "1",
    "GIT_CONFIG_KEY_0": "safe.bareRepository",
    "GIT_CONFIG_VALUE_0": "explicit",
}

Argument = Annotated[str, Field(max_length=32_768, pattern=r"^[^\x00]*$")]


def matches(pattern: list[str], argv: list[str]) -> bool:
    """`*` is one argument and `...` any further ones. Neither is an option, which could change everything."""
    if pattern[-1] == "...":
        pattern = pattern[:-1] + ["*"] * (len(argv) - len(pattern) + 1)
    return len(pattern) == len(argv) and all(
        not given.startswith("-") if wanted == "*" else given == wanted
        for wanted, given in zip(pattern, argv, strict=True)
    )


@capability("command.run", "once")
async def run(
    caller: Caller,
    argv: Annotated[list[Argument], Field(min_length=1, max_length=256)],
    input: Base64Bytes = b"",
    env: Annotated[dict[str, Parts], Field(max_length=16)] | None = None,
    folder: TypedPath | None = None,
) -> Any:
    if not any(matches(shlex.split(each), argv) for each in caller.scopes("command")):
        raise caller.lacking(f"command:{shlex.join(argv)}")
    inserter = SecretInserter(argv[0])
    inserter.watch_for_all(caller)
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    for name, parts in (env or {}).items():
        # A variable of the guest's own choosing, such as LD_PRELOAD, would let it run anything.
        if [getattr(each, "secret", None) for each in parts] != [name]:
            fix = 'Pass a secret under its own name: env={"TOKEN": secret("TOKEN")}.'
            raise HolonError(
                "invalid", f"The environment takes only secrets, and {quoted(name)} is none.", fix
            )
        environment[name] = inserter.fill(caller, parts).decode()
    if PurePath(argv[0]).name == "git":
        environment |= _FOR_GIT
    place = (
        workspace_of(caller) if folder is None else locate(caller, "files.read", folder, is_folder=True).path
    )

    async def act() -> Any:
        async with scratch_folder("holon-command-") as empty:
            status, stdout, stderr = await _execute(argv, input, environment, str(place or empty))
        out, err = (inserter.hide(each).decode(errors="replace") for each in (stdout, stderr))
        return {"status": status, "stdout": out, "stderr": err}

    about = {"argv": argv, **({"folder": folder} if folder else {}), **hashed(input=input)}
    return await caller.perform("command.run", about, "once", act)


async def _execute(
    argv: list[str], given: bytes, environment: dict[str, str], folder: str
) -> tuple[int, bytes, bytes]:
    process = None
    stdout, stderr = bytearray(), bytearray()
    try:
        # Shielded, or a cancel could leave it started and unknown to us.
        with trio.CancelScope(shield=True):
            pipes: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = await trio.lowlevel.open_process(
                argv, env=environment, cwd=folder, start_new_session=True, **pipes
            )
        assert process is not None
        with unwrapped():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_feed, process.stdin, given)
                nursery.start_soon(_collect, process.stdout, stdout, process)
                nursery.start_soon(_collect, process.stderr, stderr, process)
                status = await process.wait()
                _end(process)  # a child that it left behind would hold the pipes open
    except (OSError, ValueError) as error:
        why = getattr(error, "strerror", error)
        raise HolonError("refused", f"{quoted(argv[0])} cannot be run: {why}.", "Is it installed?") from None
    finally:
        if process is not None and process.returncode is None:
            _end(process)
            with trio.CancelScope(shield=True):
                await process.wait()
    if max(len(stdout), len(stderr)) > OUTPUT_BYTES:
        problem = f"{quoted(argv[0])} was stopped after printing {OUTPUT_BYTES >> 20} MiB."
        raise HolonError("refused", problem, "Ask it for less.")
    return status, bytes(stdout), bytes(stderr)


def _end(process: trio.Process) -> None:
    """The group is its own, so this reaches what it started and nothing else."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


async def _feed(pipe: Any, given: bytes) -> None:
    async with pipe:
        with suppress(trio.BrokenResourceError):
            await pipe.send_all(given)


async def _collect(pipe: Any, into: bytearray, process: trio.Process) -> None:
    async with pipe:
        async for chunk in pipe:
            into += chunk
            if len(into) > OUTPUT_BYTES:
                return _end(process)
    return None


CAPABILITIES = (run,)
