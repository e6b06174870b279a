"""Programs, by argv."""

import os
import shlex

import pytest
import trio

from holon_node.automation.sandbox.capabilities.commands import matches
from tests.node.automation.sandbox.guests import add, error, until, value


@pytest.mark.parametrize(
    ("pattern", "argv", "allowed"),
    [
        ("git log *", "git log main", True),
        ("git log *", "git log", False),
        ("git log *", "git log a b", False),
        ("git log *", "git log --output=x", False),
        ("git log ...", "git log", True),
        ("git log ...", "git log a b", True),
        ("git log ...", "git log a -p", False),
        ("git log ...", "git", False),
        ("git log", "/tmp/git log", False),
    ],
)
def test_a_wildcard_never_stands_for_an_option(pattern, argv, allowed):
    assert matches(pattern.split(), argv.split()) is allowed


def shell(script, **options):
    """A fixed script, granted word for word."""
    argv = ["sh", "-c", script]
    more = "".join(f", {name}={text}" for name, text in options.items())
    return f"commands.run({argv!r}{more})", [f"command:{shlex.join(argv)}"]


async def test_an_existing_program_becomes_a_typed_plugin(live):
    body = """
    needs("command:wc -w")
    @function(effect="read")
    def words(text: str) -> int:
        return int(commands.run(["wc", "-w"], input=text).stdout)
    """
    await add(live, "wc", body)
    assert "holon-node grant wc 'command:wc -w'" in await error(live, "plugins.wc.words('a b')")
    await live.grant("wc", ["command:wc -w"])
    assert await value(live, "plugins.wc.words('a b; $(c) ' * 100_000)") == 300_000


async def test_a_program_gets_no_shell_and_only_its_own_secrets(live, monkeypatch, tmp_path):
    monkeypatch.setenv("NODES_OWN", "private")
    assert (
        await value(live, "commands.run(['echo', '$HOME; x']).stdout", may=["command:echo *"]) == "$HOME; x\n"
    )
    await live.secret.set("TOKEN", "s3cr3t")
    source, may = shell('echo "$NODES_OWN|$TOKEN|${#TOKEN}"', env="{'TOKEN': secret('TOKEN')}")
    assert "lacks the grant secret:TOKEN@sh" in await error(live, source, may=may)
    assert (await value(live, source, may=[*may, "secret:TOKEN@sh"]))["stdout"] == "|[secret]|6\n"
    source, may = shell("true", env="{'LD_PRELOAD': 'x'}")
    assert "takes only secrets" in await error(live, source, may=may)
    source, may = shell("pwd", folder=repr(str(tmp_path)))
    assert "lacks the grant files.read" in await error(live, source, may=may)
    assert (await value(live, source, may=[*may, f"files.read:{tmp_path}"]))[
        "stdout"
    ] == f"{tmp_path.resolve()}\n"


async def test_a_program_that_fails_floods_or_is_missing_is_named(live):
    for (source, may), words in [
        (shell("echo broken >&2; exit 3"), "status 3: broken"),
        (shell("yes"), "stopped after printing 1 MiB"),
        (("commands.run(['no-such-program'])", ["command:no-such-program"]), "Is it installed?"),
    ]:
        assert words in await error(live, source, may=may)


async def test_cancellation_ends_the_program_and_its_children(live, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    source, may = shell(f"(echo up; exec sleep 600) > {pipe} & wait")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)

    async def read():
        try:
            return os.read(reader, 10)
        except BlockingIOError:
            return None

    async def closed():
        return await read() == b""

    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: live.code(source, may=may))
        assert await until(read) == b"up\n"
        nursery.cancel_scope.cancel()
    assert await until(closed)
    os.close(reader)
