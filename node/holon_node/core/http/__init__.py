"""An operation as an HTTP request: what the control socket, the dashboard and their clients share."""
