"""The events that record other nodes that fall silent."""

from holon_node.core.event_types import Family

NODE = Family("node", "alerts", "node text")
NODE.add("node.silent", "A watched node has not answered for too long.", alert=True)
NODE.add("node.back", "A node that was silent answers again.", alert=True)
