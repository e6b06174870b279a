"""Where a client finds a node: at its home's socket, or at the URL on which it listens."""

import os
import ssl
from urllib.parse import urlsplit

import anyio
from anyio.abc import ByteStream

from holon_node.core.errors import HolonError, quoted
from holon_node.core.home import Home

_CONNECT_S = 10.0


class HomeSocket:
    host = "node"
    prefix = ""

    def __init__(self, home: Home) -> None:
        self._home = home

    async def connect(self) -> ByteStream:
        while True:
            try:
                with self._home.socket_address() as address:
                    return await anyio.connect_unix(address)
            except BlockingIOError:  # a burst of calls has filled the socket's backlog
                await anyio.sleep(0.01)
            except PermissionError:
                problem = f"{self._home.path} belongs to another user."
                raise HolonError(
                    "refused", problem, "Run as that user, or attach by URL with a token."
                ) from None
            except OSError:
                raise self._home.stopped() from None


class Url:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._is_tls = parts.scheme == "https"
            self._name, self._port = parts.hostname or "", parts.port or (443 if self._is_tls else 80)
            self.host, self.prefix = parts.netloc, parts.path.rstrip("/")
            is_plain = url.isascii() and url.isprintable() and not set(url) & set(" @?#")
            if parts.scheme not in ("http", "https") or not self._name or not is_plain:
                raise ValueError
        except ValueError:
            fix = "Write it like http://127.0.0.1:7656. `holon-node listen` prints it."
            raise HolonError("invalid", f"{quoted(url)} is not a node's URL.", fix) from None

    async def connect(self) -> ByteStream:
        try:
            with anyio.fail_after(_CONNECT_S):
                if self._is_tls:
                    return await anyio.connect_tcp(
                        self._name, self._port, tls=True, tls_standard_compatible=False
                    )
                return await anyio.connect_tcp(self._name, self._port)
        except ssl.SSLError as error:
            raise HolonError("refused", f"TLS to {self.host} failed: {error}.", "Check the URL.") from None
        except (OSError, anyio.BrokenResourceError, anyio.EndOfStream):
            fix = "Start the node, and see `holon-node listen` on its machine."
            raise HolonError("stopped", f"No node answers at {self.host}.", fix) from None


Address = HomeSocket | Url


def address_of(place: str | os.PathLike[str] | None) -> Address:
    return Url(place.strip()) if isinstance(place, str) and "://" in place else HomeSocket(Home.at(place))
