"""The methods of `Holon` and `Node`, made from the operations. Type checkers read `methods.pyi` instead."""

from holon_node.api.binding import methods_class
from holon_node.assembly.features import FEATURES

_OPERATIONS = [each for feature in FEATURES for each in feature.operations]

HolonMethods = methods_class("Holon", (each for each in _OPERATIONS if not each.on_node))
NodeMethods = methods_class("Node", (each for each in _OPERATIONS if each.on_node))
