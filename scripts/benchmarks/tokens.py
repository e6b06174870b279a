"""Counts the tokens that a search, filter and fetch job sends to a model: through RunCode, and call by call.

    uv run --with 'tokenizers<1' python -m scripts.benchmarks.tokens PATH/tokenizer.json

The library is this Python's standard modules. The job: find those that mention a word, keep those above a
size, fetch each, and say from its abstract what it is for. The model is scripted, and makes no mistake in any
of the three ways. The RunCode way runs on a real node, whose requests are counted as they are. The other two
call the same plugin, and are laid out as a usual harness would: with just its two functions as tools.
"""

import argparse
import ast
import json
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import trio
from tokenizers import Tokenizer

from holon_node.automation.agents.prompts import as_json
from holon_node.core.models import ChatMessage, ModelRequest, Tool
from tests.kit.cluster import Cluster
from tests.kit.models import MODEL, call, result_of, run_code

JOBS = ((3, 1), (20, 5), (50, 12))  # hits, and how many of them pass the filter
WORD = "the"

LIBRARY = '''"""A library of modules."""
from holon import function, saved

@function(effect="read")
def search(word: str, limit: int) -> list[dict]:
    """The modules that mention a word, each with its name, title and lines."""
    found = (each for each in saved.values() if word in each["text"])
    return [{key: each[key] for key in ("name", "title", "lines")} for each in found][:limit]

@function(effect="read")
def fetch(name: str) -> dict:
    """A module's name, title, lines, abstract and text."""
    return saved[name]

@function(effect="idempotent")
def stock(modules: list[dict]) -> None:
    saved.update({each["name"]: each for each in modules})
'''
CONFIG = f"""{MODEL}
[groups.research]
on = "question"
may = ["plugins.library.search", "plugins.library.fetch"]
tracks = [{{ name = "read", agent = "Answer from the library." }}]
"""
PROGRAM = """\
hits = plugins.library.search({word!r}, {limit})
large = [plugins.library.fetch(each["name"]) for each in hits if each["lines"] >= {lines}]
{{each["name"]: each["abstract"] for each in large}}"""


def modules() -> list[dict[str, Any]]:
    found = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py")):
        source = path.read_text()
        if text := ast.get_docstring(ast.parse(source)):
            about = {"title": text.split("\n")[0], "abstract": "\n\n".join(text.split("\n\n")[:2])[:500]}
            found.append({"name": path.stem, "lines": source.count("\n"), **about, "text": text})
    return found


def text_of(request: ModelRequest) -> str:
    calls = (f"{call.name} {call.arguments}" for each in request.messages for call in each.calls)
    tools = (as_json(each.model_dump()) for each in request.tools)
    return "\n".join([request.system, *tools, *(each.text for each in request.messages), *calls])


async def through_run_code(holon: Any, limit: int, lines: int) -> tuple[list[ModelRequest], Any]:
    program = PROGRAM.format(word=WORD, limit=limit, lines=lines)
    script = holon.machine.models.script(run_code("help(plugins)"), run_code(program), "An answer.")
    question = (
        f"What are the modules of {lines} lines or more for, among the first {limit} that say {WORD!r}?"
    )
    asked = await holon.emit("question", {"text": question})
    await holon.events(type="run.completed", after=asked.seq, wait="5m")
    return script.requests, result_of(script.requests[-1])["value"]


async def call_by_call(
    holon: Any, first: ModelRequest, limit: int, lines: int, batched: bool
) -> tuple[list[ModelRequest], Any]:
    functions = (await holon.plugin.show("library")).functions[:2]
    tools = tuple(
        Tool(name=each.name, description=each.doc, parameters=each.parameters) for each in functions
    )
    requests = [first.model_copy(update={"tools": tools})]

    async def turn(function: str, each_call: list[dict[str, Any]]) -> list[Any]:
        values = [(await holon.plugin.call("library", function, each)).value for each in each_call]
        said = ChatMessage(role="assistant", calls=tuple(call(function, **each) for each in each_call))
        results = (ChatMessage(role="tool", text=as_json(each)) for each in values)
        requests.append(
            requests[-1].model_copy(update={"messages": (*requests[-1].messages, said, *results)})
        )
        return values

    (hits,) = await turn("search", [{"word": WORD, "limit": limit}])
    wanted = [{"name": each["name"]} for each in hits if each["lines"] >= lines]
    batches = [wanted] if batched else [[each] for each in wanted]
    fetched = [each for batch in batches for each in await turn("fetch", batch)]
    return requests, {each["name"]: each["abstract"] for each in fetched}


async def measure(count: Callable[[str], int]) -> None:
    async with trio.open_nursery() as nursery:
        holon = await Cluster(nursery).holon("reader", config=CONFIG)
        await holon.plugin.add("library.py", source=LIBRARY)
        assert (await holon.plugin.call("library", "stock", {"modules": modules()})).error is None
        print("| hits | fetched | RunCode | one call at a time | all fetches in one turn |")
        print("|---" * 5 + "|")
        for limit, kept in JOBS:
            hits = (await holon.plugin.call("library", "search", {"word": WORD, "limit": limit})).value
            lines = sorted(each["lines"] for each in hits)[-kept]
            requests, abstracts = await through_run_code(holon, limit, lines)
            ours = sum(count(text_of(each)) for each in requests)
            cells = [len(hits), len(abstracts), f"{ours:,} in {len(requests)} turns"]
            for batched in (False, True):
                others, same = await call_by_call(holon, requests[0], limit, lines, batched)
                assert same == abstracts, json.dumps([same, abstracts])
                theirs = sum(count(text_of(each)) for each in others)
                cells.append(f"{theirs:,} in {len(others)} turns ({theirs / ours:.1f} times)")
            print("|", " | ".join(map(str, cells)), "|")
        nursery.cancel_scope.cancel()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tokenizer", help="a tokenizer.json, such as that of SmolLM2-135M-Instruct")
    tokenizer = Tokenizer.from_file(parser.parse_args().tokenizer)
    trio.run(measure, lambda text: len(tokenizer.encode(text).ids))


if __name__ == "__main__":
    main()
