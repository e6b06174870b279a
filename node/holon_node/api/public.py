"""Gathers what the top of the package exports."""

from holon_node.api.handles import Holon as Holon
from holon_node.api.handles import Node as Node
from holon_node.api.jobs import Job as Job
from holon_node.core.errors import HolonError as HolonError
from holon_node.core.events import Event as Event
