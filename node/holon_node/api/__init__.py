"""The doors that programs use: HTTP on a Unix socket, and Python."""
