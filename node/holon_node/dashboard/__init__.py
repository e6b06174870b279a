"""People in the node: their logins and roles, what their pages show, and plugins' surfaces."""
