"""The features' declarations of their event types."""

import re

from holon_node.assembly.features import FEATURES
from holon_node.core.event_types import EVERY_FIELD, Family
from holon_node.core.features import Feature, Features, features_of
from holon_node.core.steps import Entry
from holon_node.dashboard.sentences import FORMATS
from tests.kit.event_types import misfits

DECLARED = Features(FEATURES)


def test_a_type_is_declared_in_the_family_of_its_first_word():
    for family in (each for feature in FEATURES for each in feature.events):
        assert {each.name.partition(".")[0] for each in family.types} == {family.name}


def test_features_react_only_to_declared_types():
    assert set(DECLARED.reactions) <= set(DECLARED.event_types)


def test_only_an_alert_can_be_settled():
    assert set(DECLARED.settled) <= {name for name, each in DECLARED.event_types.items() if each.alert}


def test_a_sentence_names_only_its_own_fields_and_formats_that_the_dashboard_has():
    for each in DECLARED.event_types.values():
        for field, form in re.findall(
            r"\{(\w+):?(\w*)\}", f"{each.sentence}{each.from_peer}{each.says}{each.cases}"
        ):
            assert field in each.fields and form in {*FORMATS, "verb"}, each.name
        assert all(case.field in each.fields for case in each.cases), each.name


def test_a_type_that_another_version_stored_follows_its_family():
    family = Family("tide", "sea", shown=EVERY_FIELD, lasting=True)
    features = Features([Feature(events=(family, Family("wind", "air")))])
    assert features.is_lasting("tide.turned") and features.declaration_of("tide.turned").shown is None
    assert not features.is_lasting("wind.rose") and features.declaration_of("wind.rose").shown == set()
    assert features.declaration_of("rain.fell") is None


def test_the_suite_notices_an_undeclared_type_field_or_stream():
    assert misfits(DECLARED, Entry("note.made", {"any": 1}, ("any",))) == []
    assert misfits(DECLARED, Entry("task.hummed", {}, ("tasks",))) == ["task.hummed is not declared"]
    assert misfits(DECLARED, Entry("group.paused", {"group": "a", "why": ""}, ("runs", "alerts"))) == [
        "group.paused declares no field why",
        "group.paused declares no stream alerts",
    ]


async def test_the_suite_checks_what_a_node_records(cluster, declared_events):
    machine = await cluster.machine()
    del features_of(machine.runtime).event_types["holon.created"]
    await machine.node.new("bed")
    assert declared_events == {"holon.created is not declared"}
    declared_events.clear()
