"""The events that record other nodes that fall silent."""

from holon_node.core.event_types import Family

NODE = Family("node", "alerts", "node text", shown="text")
NODE.add("node.silent", "A watched node has not answered for too long.", alert=True, sentence="{text}")
NODE.add("node.back", "A node that was silent answers again.", alert=True, sentence="{text}")
