"""Gathers what the top of the package exports."""

from holon_node.api.entry_points import attach as attach
from holon_node.api.entry_points import attach_sync as attach_sync
from holon_node.api.entry_points import embed as embed
from holon_node.api.handles import BlockingHolon as BlockingHolon
from holon_node.api.handles import BlockingNode as BlockingNode
from holon_node.api.handles import Holon as Holon
from holon_node.api.handles import Node as Node
from holon_node.api.jobs import Job as Job
from holon_node.api.results import Event as Event
from holon_node.api.results import Message as Message
from holon_node.api.results import Peer as Peer
from holon_node.api.results import Task as Task
from holon_node.api.served_function import TaskFile as TaskFile
from holon_node.core.errors import HolonError as HolonError
