"""Holds what a node records to what its features declare, which the node itself does not check."""

import inspect

import pytest

from holon_node.core import history
from holon_node.core.features import features_of
from tests.needs import REPOSITORY


def misfits(features, entry):
    """How an event of one of the node's own families differs from its declaration."""
    if features.declaration_of(entry.type) is None:
        return []
    if (declared := features.event_types.get(entry.type)) is None:
        return [f"{entry.type} is not declared"]
    streams = {declared.stream, *[history.ALERTS] * declared.alert}
    return [
        *(f"{entry.type} declares no field {each}" for each in entry.data if each not in declared.fields),
        *(f"{entry.type} declares no stream {each}" for each in entry.streams if each not in streams),
    ]


@pytest.fixture(autouse=True)
def declared_events(monkeypatch):
    """Fails the test at its end, since a node survives exceptions. A test itself may record anything."""
    found, stored = set(), history._stored

    def checked(step, seq, entry, envelope):
        if wrong := misfits(features_of(step.runtime), entry):
            recorder = inspect.currentframe().f_back.f_back.f_code.co_filename
            if not recorder.startswith(str(REPOSITORY / "tests")):
                found.update(wrong)
        return stored(step, seq, entry, envelope)

    monkeypatch.setattr(history, "_stored", checked)
    yield found
    assert not found, f"Declare it in the feature's events.py: {'; '.join(sorted(found))}"
