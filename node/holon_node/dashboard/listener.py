"""Where the dashboard listens: the owner's settings, and the interface of the server that applies them."""

from typing import Protocol

from holon_node.core.errors import HolonError
from holon_node.core.runtime import Runtime
from holon_node.core.tables import View, of_node, table_of
from holon_protocol.values import Value


class ListenerSettings(Value):
    lan: bool = False
    port: int | None = None  # a browser stores its login by port, so the node reuses the last one
    url: str | None = None  # of a reverse proxy


SETTINGS = of_node(table_of("web_opening", ListenerSettings))


def settings_of(view: View) -> ListenerSettings:
    return view.get(SETTINGS, b"node") or ListenerSettings()


class Server(Protocol):
    async def open(self, settings: ListenerSettings) -> tuple[int, list[str]]:
        """Listens as chosen. Returns the port, and the origins that lead to it, the best first."""


class ServerSlot:
    """Holds the running server, so that the operations need not import it, and with it Hypercorn."""

    def __init__(self, runtime: Runtime) -> None:
        self.server: Server | None = None


def server_of(runtime: Runtime) -> Server:
    if (server := runtime.part(ServerSlot).server) is None:
        raise HolonError("refused", "This node runs with --web off.", "Start it again without that.")
    return server
