"""Creating holons, and configuring them."""

from holon_node.upkeep.holons import configuration, creation
from holon_node.upkeep.holons.config_parser import Parsed, check_timezone, parse
from holon_node.upkeep.holons.configuration import apply
from holon_node.upkeep.holons.creation import Created, new
from holon_node.upkeep.holons.feature import HOLONS

__all__ = [
    "HOLONS",
    "Created",
    "Parsed",
    "apply",
    "check_timezone",
    "configuration",
    "creation",
    "new",
    "parse",
]
