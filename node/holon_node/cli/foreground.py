"""`run`: the node as a process, with its log and its signals."""

import logging
import signal
import threading
from collections.abc import Sequence

import trio

from holon_node.api.direct import Direct
from holon_node.api.hosting import hosted
from holon_node.automation.sandbox import Engine
from holon_node.cli import safety, systemd
from holon_node.cli.console import LogFormat, listed
from holon_node.core.errors import HolonError, unwrapped
from holon_node.core.home import Home

log = logging.getLogger(__name__)


def run_node(home: Home, listen: Sequence[str], *, mdns: bool, web: str | None, verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormat())
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.getLogger("holon_node").setLevel(logging.DEBUG if verbose else logging.INFO)
    logging.getLogger("holon_plugins").setLevel(logging.INFO)
    try:
        with unwrapped():
            trio.run(_run, home, listen, mdns, web)
    except HolonError as error:
        if error.code == "storage":  # the power may have gone in the middle of a run
            for each in safety.from_file(home):
                said = listed(each["safe"]), listed(each["unconfirmed"])
                log.warning("Made %s safe without the store. Confirmed: %s. Not: %s.", each["holon"], *said)
        raise


async def _run(home: Home, listen: Sequence[str], mdns: bool, web: str | None) -> None:
    ready = threading.Event()
    threading.Thread(target=systemd.extend_start_while_working, args=(ready,), daemon=True).start()
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with hosted(home, listen, mdns, web) as runtime:
            status = await Direct(runtime).call("status", None, {})
            log.info("Home: %s", home.path)
            for address in status.addresses:
                log.info("Listening on %s", address)
            for holon in status.holons:
                log.info("Holon %s (%s) is %s", holon.name, holon.id, holon.health)
            if not status.holons:
                log.info("There is no holon yet. In another terminal, run `holon-node new NAME`.")
            log.info("Ready. Ctrl-C stops the node.")
            ready.set()
            systemd.notify("READY=1")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_feed_watchdog)
                nursery.start_soon(runtime.part(Engine).compile_ahead)
                await anext(signals)
                nursery.cancel_scope.cancel()
            systemd.notify("STOPPING=1")
    log.info("Stopped.")


async def _feed_watchdog() -> None:
    """From the trio thread, which is also the one that switches outputs off on time."""
    while (patience_s := systemd.watchdog_s()) is not None:
        systemd.notify("WATCHDOG=1")
        await trio.sleep(patience_s / 3)
