"""A plugin as one typed Python file: what is read from it, and what is checked."""

import re
from pathlib import Path

import jsonschema
import pytest

import holon_plugins
from holon_plugins import Failure
from holon_plugins.shapes import Mismatch, Shape, check
from tests.needs import REPOSITORY

TYPED = '''"""Plans beds."""
from __future__ import annotations
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict
from holon import function, needs, persists

needs("http:https://example.org", why="for the forecast")
persists("The plan.")

@dataclass
class Bed:
    name: str
    size: tuple[float, float] = (1, 1)

class Plan(TypedDict):
    litres: float
    note: NotRequired[str]

@function(effect="read")
def plan(beds: list[Bed], mode: Literal["dry", "wet"] = "dry", extra: Bed | None = None) -> Plan:
    """Litres for some beds."""
    return {"litres": sum(bed.size[0] * bed.size[1] for bed in [*beds, *filter(None, [extra])])}

@function(effect="once")
def lie() -> int:
    return "seven"
'''


async def test_the_manifest_is_read_from_the_file(bench):
    manifest = (await bench.load(TYPED)).manifest
    assert (manifest.doc, manifest.persists) == ("Plans beds.", "The plan.")
    assert [(each.grant, each.why) for each in manifest.needs] == [
        ("http:https://example.org", "for the forecast")
    ]
    plan = manifest.function("plan")
    assert (plan.effect, plan.doc) == ("read", "Litres for some beds.")
    bed = "{name: str, size?: tuple[float, float]}"
    assert plan.signature == (
        f"plan(beds: list[{bed}], mode: 'dry' | 'wet' = 'dry', extra: {bed} | None = None)"
        " -> {litres: float, note?: str}"
    )
    jsonschema.Draft202012Validator.check_schema(plan.parameters[0].type.model_dump(exclude_none=True))


async def test_arguments_arrive_as_the_types_that_were_declared(bench):
    arguments = {"*": [[{"name": "a", "size": [2, 3]}]], "extra": {"name": "b"}}
    assert await bench.call(await bench.load(TYPED), "plan", arguments) == {"litres": 7}


@pytest.mark.parametrize(
    ("function", "arguments", "words"),
    [
        ("plan", {}, "beds must be given"),
        ("plan", {"beds": [], "mod": "dry"}, "did you mean mode?"),
        ("plan", {"beds": [], "mode": "damp"}, "mode must be 'dry' | 'wet', not \"damp\""),
        ("plan", {"beds": [{"name": 1}]}, "beds[0].name must be str, not 1"),
        ("plan", {"beds": [], "extra": {"nme": "a"}}, "extra lacks the key 'name'"),
        ("plan", {"*": [[]], "beds": []}, "given twice"),
        ("plan", {"*": [1, 2, 3, 4]}, "at most 3 positional"),
        ("plna", {}, "did you mean plan?"),
        ("lie", {}, 'its result must be int, not "seven"'),
    ],
)
async def test_arguments_and_results_are_checked(bench, function, arguments, words):
    plugin = await bench.load(TYPED)
    with pytest.raises(Failure, match=re.escape(words)):
        await bench.call(plugin, function, arguments)
    assert plugin.alive


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("", "offers nothing"),
        ("@function\ndef f() -> int: ...", "say what it does"),
        ("@function(effect='write')\ndef f() -> int: ...", "say what it does"),
        ("@function(effect='read')\ndef f(x) -> int: ...", "f (line 2) needs a type annotation on x"),
        ("@function(effect='read')\ndef f(): ...", "annotation on its result"),
        ("@function(effect='read')\ndef f(x: bytes) -> int: ...", "bytes cannot cross as JSON"),
        ("@function(effect='read')\ndef f(*x: int) -> int: ...", "name each parameter"),
        ("@function(effect='read')\nasync def f() -> int: ...", "plain def"),
        ("@function(effect='read')\ndef _f() -> int: ...", "choose another name"),
        ("@on_timer\ndef f(): ...", "must take (name)"),
        ("@every(seconds=0)\ndef f(): ...", "0.1"),
    ],
)
async def test_a_wrong_declaration_says_how_to_mend_it(bench, body, words):
    with pytest.raises(Failure, match=re.escape(words)):
        await bench.load(f"from holon import *\n{body}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it(encoding):
    assert holon_plugins.PluginFile("a", "python", "'é'\r\n".encode(encoding)).source() == "'é'\r\n"
    with pytest.raises(Failure, match="Save it as UTF-8"):
        holon_plugins.PluginFile("a", "python", "'é'".encode("latin-1")).source()


def test_a_plugins_own_schema_cannot_make_a_check_endless():
    shape = Shape.model_validate({"items": {"anyOf": [{"type": "null"}] * 1000 + [{}]}})
    with pytest.raises(Mismatch, match="too many parts"):
        check(shape, [1] * 100_000, "x")


def test_the_spec_quotes_the_wit_that_is_built():
    wit = Path(holon_plugins.__file__).with_name("plugin.wit").read_text()
    assert f"```wit\n{wit}```" in (REPOSITORY / "specs" / "plugins.md").read_text()
