"""A real browser, and real nodes on a thread beside it. Their LAN, disks and devices are the kit's."""

import threading
from concurrent.futures import Future
from functools import partial

import pytest
import trio
from playwright.sync_api import expect, sync_playwright

from holon_node.assembly.machine import lan_addresses
from holon_node.core.home import Home
from holon_node.dashboard.server import serving_dashboard
from tests.end_to_end.processes import PATIENCE_S
from tests.kit.cluster import Cluster
from tests.needs import need_program

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")

expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture(scope="module")  # Playwright's event loop must be gone before any other test runs
def browser(request):
    """Chromium, unless the test is parametrised with "firefox"."""
    with sync_playwright() as playwright:
        if getattr(request, "param", "chromium") == "firefox":
            # Debian's own build, over WebDriver BiDi. With no DNS it reaches only the test's addresses.
            launch = partial(
                playwright.firefox.launch,
                channel="moz-firefox",
                executable_path=need_program("firefox-esr"),
                firefox_user_prefs={"network.dns.disabled": True},
            )
        else:
            flags = ["--no-first-run", *(f"--disable-{each}" for each in QUIET)]
            launch = partial(playwright.chromium.launch, executable_path=need_program("chromium"), args=flags)
        with launch() as launched:
            yield launched


class Place:
    """`place(holon.send, "bed", "hello")` runs that on the nodes' thread."""

    def __init__(self, browser, cluster, machine):
        self._browser = browser
        self._token = trio.lowlevel.current_trio_token()
        self.cluster = cluster
        self.machine = machine
        self.contexts = []
        self.errors = []

    def __call__(self, function, *arguments, **named):
        return trio.from_thread.run(partial(function, *arguments, **named), trio_token=self._token)

    async def serve(self, address="127.0.0.1:0", task_status=trio.TASK_STATUS_IGNORED):
        with trio.CancelScope() as self._serving:
            async with serving_dashboard(self.machine.runtime, address, lan_addresses):
                task_status.started()
                await trio.sleep_forever()

    async def unplug(self):
        self._serving.cancel()

    def open(self, url, **options):
        self.contexts.append(self._browser.new_context(**options))
        page = self.contexts[-1].new_page()
        page.set_default_timeout(1000 * PATIENCE_S)
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.goto(url)
        return page

    def log_in(self, person, role="own", **options):
        page = self.open(self(self.machine.node.web.link, person, role=role).url, **options)
        expect(page.locator(".verdict")).to_be_visible()
        return page


@pytest.fixture
def place(browser, tmp_path):
    made = Future()

    async def run():
        async with trio.open_nursery() as nursery:
            cluster = Cluster(nursery)
            place = Place(browser, cluster, await cluster.machine())
            place.machine.runtime.home = Home(tmp_path / "home")
            await nursery.start(place.serve)
            made.set_result(place)

    async def stop():
        place.cluster.nursery.cancel_scope.cancel()

    thread = threading.Thread(target=trio.run, args=(run,), daemon=True)
    thread.start()
    place = made.result(PATIENCE_S)
    yield place
    for context in place.contexts:
        context.close()
    place(stop)
    thread.join(PATIENCE_S)
    assert not thread.is_alive() and not place.errors
