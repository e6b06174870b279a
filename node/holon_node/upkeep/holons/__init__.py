"""Creating holons, and configuring them.

A holon's configuration is the text of a holon.toml, kept in the store. Each feature declares the sections
that it reads, and `config_parser.py` validates the whole file against them before anything changes.
`configuration.py` then stores it and records the difference as an event, to which features react in the same
commit. `creation.py` makes a new holon's keys, seat and card.

A number stands once, under `[settings]`. A *control* declares its type and range (`controls.py`), and the
parser puts its value wherever the file refers to it (`setting_references.py`). `set` rewrites that one value
in the stored text and applies the result, so a feature sees no difference between `set` and `apply`.
"""

from holon_node.upkeep.holons import configuration as configuration
from holon_node.upkeep.holons import creation as creation
from holon_node.upkeep.holons import operations as operations
from holon_node.upkeep.holons import past_configs as past_configs
from holon_node.upkeep.holons import setting_operations as setting_operations
from holon_node.upkeep.holons.config_parser import ConfigFiles as ConfigFiles
from holon_node.upkeep.holons.config_parser import ConfigText as ConfigText
from holon_node.upkeep.holons.config_parser import InvalidConfig as InvalidConfig
from holon_node.upkeep.holons.config_parser import Parsed as Parsed
from holon_node.upkeep.holons.config_parser import parse as parse
from holon_node.upkeep.holons.config_places import Places as Places
from holon_node.upkeep.holons.controls import CONTROLS as CONTROLS
from holon_node.upkeep.holons.controls import Control as Control
from holon_node.upkeep.holons.feature import HOLONS as HOLONS
from holon_node.upkeep.holons.operations import apply as apply
from holon_node.upkeep.holons.operations import new as new
from holon_node.upkeep.holons.setting_reader import STEPS as STEPS
from holon_node.upkeep.holons.setting_reader import read_start as read_start
