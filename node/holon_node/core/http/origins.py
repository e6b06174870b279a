"""Keeps web pages away from a listener: a browser lets any site send requests to any address."""

import socket
from urllib.parse import urlsplit

from starlette.requests import Request

from holon_node.core.addresses import as_ip
from holon_node.core.http.errors import HttpError


def check_origin(request: Request, proxy: str | None, server: str, command: str) -> None:
    """Refuses an unknown Host, against DNS rebinding, and a request from another site's page.

    `proxy` is the URL that the owner gave with `command`, and `server` is what the error calls the listener.
    """
    host, own = request.headers.get("host", "").lower(), socket.gethostname().lower()
    names = {"localhost", own, f"{own.partition('.')[0]}.local", urlsplit(proxy or "").hostname} - {None}
    try:
        name = urlsplit(f"//{host}").hostname or ""
    except ValueError:
        name = ""
    ip = as_ip(name)
    if "@" in host or not (name in names or (ip and (ip.is_loopback or name == request.scope["server"][0]))):
        fix = f"Use the machine's address, or name this one with `holon-node {command} --url`."
        raise HttpError(403, f"{server} does not answer to that name.", fix)
    if request.headers.get("origin", f"http://{host}") not in (f"http://{host}", proxy):
        raise HttpError(403, "That request came from another site.")
