"""A sensor that is computed from others. `devices/derived/` has the formulas."""

from holon_node.devices.derived.settings import DerivedSettings
from holon_node.devices.dialects.dialect import Dialect

DIALECTS = (Dialect("derived", sensor=DerivedSettings),)
