"""After `repair`: a configuration that is lost comes back from the event that recorded its text."""

from collections.abc import Set

from holon_node.core.config import CONFIGS
from holon_node.core.errors import HolonError
from holon_node.core.events import Filter, newest
from holon_node.core.features import features_of
from holon_node.core.steps import OWNER, Step
from holon_node.upkeep.holons.config_parser import parse
from holon_node.upkeep.holons.configuration import record_config


def repair(step: Step, lost: Set[str]) -> None:
    if step.get(CONFIGS) is not None:
        return
    sections, latest = features_of(step.runtime).sections, next(newest(step, Filter("config.changed")), None)
    try:
        parsed = parse(latest.data["text"] if latest else "", "holon.toml", sections)
    except HolonError:  # it names files, which the event does not hold
        parsed = parse("", "holon.toml", sections)
    # Only the owner may declare devices, and this text was in force.
    record_config(step.because_of(latest.seq, OWNER) if latest else step, parsed)
