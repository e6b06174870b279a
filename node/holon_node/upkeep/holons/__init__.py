"""Creating holons, and configuring them.

A holon's configuration is the text of a holon.toml, kept in the store. Each feature declares the sections
that it reads, and `config_parser.py` validates the whole file against them before anything changes.
`configuration.py` then stores it and records the difference as an event, to which features react in the same
commit. `creation.py` makes a new holon's keys, seat and card.
"""

from holon_node.upkeep.holons import creation, operations
from holon_node.upkeep.holons.config_parser import Parsed, check_timezone, parse
from holon_node.upkeep.holons.creation import Created
from holon_node.upkeep.holons.feature import HOLONS
from holon_node.upkeep.holons.operations import apply, new

__all__ = ["HOLONS", "Created", "Parsed", "apply", "check_timezone", "creation", "new", "operations", "parse"]
