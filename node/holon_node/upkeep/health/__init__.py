"""How the node is doing: `status` at a glance, and `doctor` with what to do about it."""
