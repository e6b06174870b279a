"""Tasks: negotiated work between a requester and a worker, by the table in `holon_protocol.tasks`."""
