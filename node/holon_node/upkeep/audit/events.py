"""The event in which a history admits what a repair could not save."""

from holon_node.core import damage
from holon_node.core.event_types import Family
from holon_node.core.residence import STREAM

STORE = Family("store", STREAM, is_open=True)
REPAIRED = STORE.add(
    damage.REPAIRED,
    "`repair` rebuilt the store, and some of this holon's data was lost.",
    "lost_events gaps tables text",
    "The store was repaired, and some data was lost",
    alert=True,
    lasting=True,
)
