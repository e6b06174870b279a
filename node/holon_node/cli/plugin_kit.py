"""`plugin new`, `pin` and `test`, and the packing of a folder. An author runs these with no node.

This is the one part of the CLI that uses `holon_plugins`, which each function imports when it needs it.
"""

import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.console import say
from holon_node.cli.options import As, Json
from holon_node.core.errors import HolonError, as_invalid, os_error_as
from holon_node.core.plugin_names import plugin_name

_PLUGIN = '''\
"""Say here what NAME is for. People and agents read this first."""

from holon import function, persists, saved

# To reach further, ask the owner, and import http, files, sockets, commands, emit or send:
#     needs("http:https://example.org", why="to read the forecast")
persists("How often each visitor was greeted.")


@function(effect="once")
def greet(visitor: str) -> str:
    """Greets a visitor, and counts the visit."""
    saved[visitor] = saved.get(visitor, 0) + 1
    return f"Hello, {visitor}!"


@function(effect="read")
def visits() -> dict[str, int]:
    """How often each visitor was greeted."""
    return dict(saved)
'''
_TEST = '''\
"""`holon-node plugin test` runs these in the sandbox. pytest runs them too."""

from holon.testing import FakeHolon

from MODULE import greet, visits


def test_each_visit_is_counted() -> None:
    with FakeHolon() as fake:
        fake.saved["Ada"] = 1
        assert greet("Ada") == "Hello, Ada!"
        assert visits() == {"Ada": 2}
'''
_MARKS = {
    "passed": ("ok  ", console.GREEN),
    "skipped": ("skip", console.YELLOW),
    "failed": ("FAIL", console.RED),
}


@contextmanager
def _explained(subject: Path) -> Iterator[None]:
    from holon_plugins.errors import Failure

    try:
        yield
    except Failure as failure:
        is_named = failure.message.startswith(str(subject))
        raise HolonError(
            "invalid", failure.message if is_named else f"{subject}: {failure.message}"
        ) from None


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A name, or the path to write.")],
    folder: Annotated[
        bool, typer.Option("--folder", help="Write a folder, which can carry packages.")
    ] = False,
    acting: As = None,
    as_json: Json = False,
) -> None:
    """Write NAME.py and its test, a small working plugin to start from. It needs no node."""
    stem = Path(name.removesuffix(".py")).expanduser()
    with as_invalid():
        name = plugin_name(stem.name)
    if folder:
        target, file, test = stem, stem / "__init__.py", stem / f"test_{name}.py"
    else:
        target = file = stem.with_name(f"{stem.name}.py")
        test = file.with_name(f"test_{file.name}")
    text = _TEST.replace("MODULE", "." if folder else stem.name)
    if not (folder or stem.name.isidentifier()):  # an import statement cannot name it
        found = (
            f"plugin = importlib.import_module({stem.name!r})\ngreet, visits = plugin.greet, plugin.visits"
        )
        text = text.replace(f"from {stem.name} import greet, visits", found)
        text = text.replace("from holon", "import importlib\n\nfrom holon")
    with os_error_as("refused", target, "Choose another name or folder."):
        if folder:
            stem.mkdir()
        with file.open("x", encoding="utf-8") as opened:
            opened.write(_PLUGIN.replace("NAME", name))
        if is_new := not test.exists():
            test.write_text(text, encoding="utf-8")
    written = {"name": name, "file": str(file), "test": str(test)}
    console.show(written, as_json, f"Wrote {file} and {test}." if is_new else f"Wrote {file}.")
    # A bare name would be taken for a bundled plugin's, if there is one.
    path = shlex.quote(f"{target}/" if folder else str(target))
    console.hint(f"Next: holon-node plugin test {path}")
    console.hint(f"Then: holon-node plugin add {path}")
    console.hint(f"""Then: holon-node code 'plugins.{name}.greet("Ada")'""")


def pin(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A plugin's folder.")],
    packages: Annotated[
        list[str] | None, typer.Argument(metavar="[PACKAGE]...", help="Like markdown, or markdown==3.7.")
    ] = None,
    acting: As = None,
    as_json: Json = False,
) -> None:
    """Fetch pure-Python packages into a plugin's folder, and pin them by hash. It needs no node."""
    from holon_plugins import pinning

    if not ((folder := folder.expanduser()) / "__init__.py").is_file():
        fix = "Move NAME.py to NAME/__init__.py, or start with `holon-node plugin new NAME --folder`."
        raise HolonError("invalid", f"{folder} is not a folder with an __init__.py.", fix)
    with _explained(folder):
        pins = pinning.pin(folder, packages or [])
    rows = [(each.name, each.version, each.sha256[:12]) for each in pins]
    console.show(
        [asdict(each) for each in pins],
        as_json,
        lambda _: console.table(("PINNED", "VERSION", "SHA-256"), rows, "It carries no packages."),
    )


def test(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A plugin's or a track's file, or a folder.")],
    cpu: Annotated[float, typer.Option(min=0.1, max=3600, help="Seconds of CPU for each test.")] = 5,
    memory: Annotated[int, typer.Option(min=32, max=2048, help="The sandbox's memory, in MiB.")] = 64,
    acting: As = None,
    as_json: Json = False,
) -> None:
    """Run the tests of a plugin or a track in the real sandbox. It needs no node."""
    import trio

    from holon_plugins import Limits, trials

    with _explained(path):
        subject = trials.subject_at(path.expanduser())
    results: list[dict[str, Any]] = []

    async def run() -> None:
        allowed = Limits(cpu, max(Limits.time_s, 2 * cpu), memory)
        async for trial in trials.run_trials(subject, allowed):
            results.append(asdict(trial))
            if not as_json:
                _say_trial(results[-1])

    logging.basicConfig(level=logging.INFO, format="%(message)s")  # says why a first run takes long
    trio.run(run)
    counts = {each: sum(result["outcome"] == each for result in results) for each in _MARKS}
    summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items() if count)
    if not counts["failed"] and not any("::" in each["name"] for each in results):
        fix = "Write functions named test_... in test_NAME.py, beside the file or in the folder."
        raise HolonError("invalid", f"{path} has no tests.", fix)
    console.show({**counts, "tests": results}, as_json, f"{summary}.")
    if counts["failed"]:
        raise typer.Exit(1)


def _say_trial(trial: dict[str, Any]) -> None:
    mark, style = _MARKS[trial["outcome"]]
    say(f"{mark} {trial['name']} ({trial['cpu_s']:.2f} s of CPU)", style)
    console.fields([("problem", trial["problem"]), ("printed", trial["output"].rstrip())], indent="     ")


def is_folder_plugin(typed: str) -> bool:
    """A bare word that names a bundled plugin means that one, whatever the current folder holds."""
    if not Path(typed).expanduser().is_dir():
        return False
    from holon_plugins.bundling import bundled

    return typed not in bundled()


def packed(folder: Path) -> bytes:
    from holon_plugins.folders import pack

    with _explained(folder):
        return pack(folder)
