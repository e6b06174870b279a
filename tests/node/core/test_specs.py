"""The lists in specs/ are the node's own: its kinds, frames, reasons and the plugin ABI."""

import re
from typing import get_args

from holon_node.assembly.features import FEATURES
from holon_node.automation.sandbox.host import CAPABILITIES
from holon_node.core.errors import Code
from holon_node.core.features import Features
from holon_plugins import manifests
from holon_protocol import frames
from holon_protocol.signing import Purpose
from tests.needs import REPOSITORY
from tests.protocol.test_specs import KINDS, SPECS, page

ENVELOPES = Features(FEATURES).envelopes


def table(name, heading):
    """The cells of each row of the table whose first line starts so."""
    lines = page(name).partition(f"| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    assert lines
    return [[cell.strip() for cell in line.strip().strip("|").split("|")] for line in lines]


def words(cell):
    return re.findall(r"`([^`]+)`", cell)


def first_column(name, heading):
    return {word for row in table(name, heading) for word in words(row[0])}


def test_the_table_of_kinds_has_each_kind_and_says_whether_it_is_numbered():
    printed = {
        word: row[1] == "yes" for row in table("README.md", "kind | numbered") for word in words(row[0])
    }
    assert printed.keys() - KINDS.keys() == {"task."}
    for kind in KINDS:
        numbered = kind in ENVELOPES and ENVELOPES[kind].numbered
        assert printed[kind if kind in printed else kind.partition(".")[0] + "."] == numbered, kind


def test_the_vectors_are_read_with_the_shapes_that_the_node_uses():
    assert KINDS.keys() - ENVELOPES.keys() == {"channel.resume", "channel.ack", "channel.superseded"}
    for name, kind in ENVELOPES.items():
        assert (kind.fields, kind.content) == KINDS[name]


def test_each_frame_and_purpose_is_in_a_table():
    printed = set().union(
        *(first_column(name, "frame `t`") for name in ("wire.md", "mail.md", "moving.md", "backups.md"))
    )
    assert printed - {"mail.", "move.", "backup."} == set(frames._BY_TYPE)
    assert {words(row[1])[0].encode() for row in table("wire.md", "payload | purpose")} == {
        each.value for each in Purpose
    }


def test_each_key_of_each_kind_is_named_in_the_prose():
    prose = set(re.findall(r"`(\w+)`", "".join(path.read_text() for path in SPECS.glob("*.md"))))
    shapes = [*frames._BY_TYPE.values(), *(shape for pair in KINDS.values() for shape in pair)]
    assert {key for shape in shapes for key in shape.model_fields} <= prose


def test_each_reason_that_the_node_refuses_with_is_in_the_table():
    source = "".join(path.read_text() for path in (REPOSITORY / "node").rglob("*.py"))
    used = set(re.findall(r'(?:Refuse|Objection)\(\s*"([a-z-]+)"', source))
    assert used | {"malformed"} == first_column("channels.md", "`reason`")


def test_the_host_calls_are_the_nodes_with_their_arguments_in_order():
    printed = {words(row[0])[0]: row for row in table("plugins.md", "name | arguments")}
    assert printed.keys() - CAPABILITIES.keys() == {"print", "sleep", "plugins.NAME.FUNCTION"}
    for name, capability in CAPABILITIES.items():
        _, arguments, _, effect = printed[name]
        assert words(re.sub(r"\(.*?\)", "", arguments)) == [
            each.name + "?" * (each.default is not each.empty)
            for each in capability.parameters.parameters.values()
        ]
        assert effect.split()[-1] == capability.effect, name


def test_the_manifest_and_the_error_codes_are_the_nodes():
    assert first_column("plugins.md", "key | holds") == set(manifests.Manifest.model_fields)
    assert first_column("plugins.md", "`on`") == set(get_args(manifests.Trigger))
    own = {"denied", "limit", "cancelled", "plugin"}
    assert first_column("plugins.md", "`code` of an error") == own | set(get_args(Code)) - {"stopped"}
