"""What derives from the declarations of operations: the Python client and the table of permissions."""

import json
import re
import subprocess
import sys
from functools import partial

import pytest
from pydantic import TypeAdapter
from typer.testing import CliRunner

from holon_node.api.permissions import permission_table
from holon_node.api.results import RETURNS
from holon_node.assembly.features import FEATURES
from holon_node.cli.app import app
from holon_node.core.features import Features
from holon_node.core.operations import EXPOSED, Operation, command
from scripts import generate
from tests.needs import REPOSITORY

REGENERATE = "Run `uv run python -m scripts.generate`, and review what changes."

PROGRAM = """\
from pathlib import Path
from typing import assert_type

import holon_node
from holon_node import Event, Message, Peer, Task


async def main() -> None:
    async with holon_node.attach() as node:
        holon = node.holon("bed")
        task = await holon.task.offer("tank", "Water", domain="water", deadline="1h")
        assert_type(task, Task)
        assert_type(await holon.peers(), list[Peer])
        assert_type((await holon.group.list())[0].name, str)
        assert_type(await node.compiling(), dict[str, float])
        await holon.send_many("tank", [Message(text="hello")])
        async for event in holon.follow(stream="tasks"):
            assert_type(event, Event)
        await holon.task.offer("tank", "Water")  # call-arg
        await holon.send("tank", 5)  # arg-type
        await holon.send("tank", "hello", {})  # too-many
        await node.web.link("anna", role="admin")  # arg-type
        await holon.task.ofer()  # attr-defined
        await node.send("tank", "hello")  # attr-defined
        print(task.sate)  # attr-defined
        await holon.send("tank", files=[Path("a.png"), ("b.png", b""), *task.files, "c.png"])
        await holon.send("tank", files=[b""])  # list-item
        assert_type(await holon.attachment.save(task.files[0], "."), Path)
        holon.peers()  # unused-coroutine


def script() -> None:
    with holon_node.attach_sync() as node:
        holon = node.holon("bed")
        assert_type(holon.task.offer("tank", "Water", domain="water"), Task)
        assert_type(holon.attachment.read_bytes("a.png"), bytes)
        assert_type(next(holon.task.follow("1")), Event)
        holon.serve("water", print, reconnect=True)
        holon.task.offer("tank", "Water")  # call-arg
        holon.follow(after="3")  # arg-type
"""


def test_the_generated_sources_are_current():
    for path, text in generate.sources().items():
        assert (REPOSITORY / path).read_text() == text, REGENERATE


@pytest.mark.slow
def test_a_program_has_precise_types_and_its_wrong_calls_are_rejected(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    mypy = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", program]
    report = subprocess.run(mypy, cwd=REPOSITORY, capture_output=True, text=True).stdout
    found = re.findall(r"program.py:(\d+): error: (Too many positional)?.*\[([a-z-]+)\]$", report, re.M)
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = [(number, line.partition("  # ")[2]) for number, line in lines if "  # " in line]
    assert [(int(number), "too-many" if many else code) for number, many, code in found] == expected, report


def shape(schema, definitions, seen=()):
    """A schema's types, fields and defaults, without its names and constraints."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return "itself" if name in seen else shape(definitions[name], definitions, (*seen, name))
    below = partial(shape, definitions=definitions, seen=seen)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return sorted({json.dumps(below(each)) for each in options})
    inner = [
        *schema.get("prefixItems", ()),
        schema.get("items"),
        *schema.get("patternProperties", {}).values(),
    ]
    inner.append(schema.get("additionalProperties"))
    return [
        schema.get("type"),
        sorted(schema.get("enum", ())),
        [
            (key, each.get("default") or None, below(each))
            for key, each in schema.get("properties", {}).items()
        ],
        [below(each) for each in inner if each and isinstance(each, dict)],
    ]


def test_the_clients_results_have_the_shapes_of_the_nodes():
    def of(hint):
        schema = TypeAdapter(hint).json_schema(mode="serialization")
        return shape(schema, schema.get("$defs"))

    for name, operation in Features(FEATURES).operations.items():
        assert of(RETURNS[name]) == of(operation.hints["return"]), name


def test_no_permission_changes_unseen():
    printed = CliRunner().invoke(app, ["permissions"]).stdout
    assert printed == (REPOSITORY / "tests/permissions.txt").read_text(), REGENERATE


def test_permissions_come_as_json_too():
    rows = json.loads(CliRunner().invoke(app, ["permissions", "--json"]).stdout)
    by_name = {row.pop("operation"): row for row in rows}
    assert by_name["outputs.on"] == {
        "role": "operate",
        "holons": "shared",
        "grant": "outputs.NAME.on",
        "effect": "once",
        "guarded": False,
        "offline": False,
        "token": "outputs.NAME.on",
    }
    assert by_name["backup"] == {
        "role": "own",
        "holons": "any",
        "grant": None,
        "effect": None,
        "guarded": False,
        "offline": True,
        "token": None,
    }
    assert set(by_name) > set(Features(FEATURES).operations)


def test_an_operation_that_declares_nothing_is_for_the_owner_of_a_running_node():
    @command("added.later")
    def added(step) -> None: ...

    assert (added.role, added.code, added.token, added.offline) == ("own", None, None, False)
    assert added.name not in EXPOSED


def test_every_declared_operation_is_listed_by_its_feature():
    modules = [each for name, each in sys.modules.items() if name.startswith("holon_node.")]
    declared = {each.name for module in modules for each in vars(module).values() if type(each) is Operation}
    assert declared == {row["operation"] for row in permission_table()}
