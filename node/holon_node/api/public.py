"""Gathers what the top of the package exports."""

from holon_node.api.entry_points import attach as attach
from holon_node.api.entry_points import embed as embed
from holon_node.api.handles import Holon as Holon
from holon_node.api.handles import Node as Node
from holon_node.api.jobs import Job as Job
from holon_node.core.errors import HolonError as HolonError
from holon_node.core.steps import Event as Event
from holon_node.peering.connections import peer_list
from holon_node.work.messages import Message as Message
from holon_node.work.tasks import Task as Task

Peer = peer_list.Peer
