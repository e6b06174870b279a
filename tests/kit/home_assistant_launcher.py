"""Starts Home Assistant Core, under its own Python, with only the integrations that its configuration names.

By itself it would also load its web pages, analytics and dozens more, and install what they need.
"""

import ipaddress
import sys


def _keep_to_loopback(event, arguments):
    if event == "socket.bind" and arguments[1] == ("", 0):  # as its MQTT client does before it connects
        return
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event == "socket.getaddrinfo":
        host = arguments[0]
    else:
        return
    try:
        if ipaddress.ip_address(host).is_loopback:
            return
    except ValueError:
        pass
    raise PermissionError(f"this Home Assistant may use only loopback, and not {host!r}")


if __name__ == "__main__":
    sys.addaudithook(_keep_to_loopback)

    from homeassistant import __main__, bootstrap

    bootstrap.DEFAULT_INTEGRATIONS.clear()
    bootstrap.DEFAULT_INTEGRATIONS_RECOVERY_MODE.clear()
    bootstrap.CRITICAL_INTEGRATIONS.clear()
    sys.exit(__main__.main())
