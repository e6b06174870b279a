"""What people do on a page, and a network that is slow or loses answers."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.end_to_end.processes import wait_until
from tests.kit.relays import Tasmota
from tests.node.devices.setups import SOIL, report, valve

PHONE = {"viewport": {"width": 360, "height": 740}}
PHONE_PX = 720  # the widest that gets a phone's layout
MARKUP = "<img src=x onerror=alert(1)><b>"
SOAK = '[groups.soak]\non = "output.on"\ntracks = [{ name = "wait", wait_for = { delay = "1h" } }]\n'


def button(page, name):
    """In the dialog, if one is open. Each try asks that afresh, since one may be opening or closing."""
    within = page.locator("dialog[open], body:not(:has(dialog[open]))")
    return within.get_by_role("button", name=name, exact=True)


def press(page, name):
    button(page, name).click()


def submit(page, verb):
    page.locator("dialog").get_by_role("button", name=verb, exact=True).click()
    expect(page.locator("dialog")).to_have_count(0)


def visit(page, name):
    menu = page.get_by_role("navigation", name="Pages")
    if page.viewport_size["width"] <= PHONE_PX and menu.locator(".under-more", has_text=name).count():
        menu.get_by_role("button", name="More").click()
        menu = page.locator("dialog")
    menu.get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", name=name, level=1)).to_be_visible()


def greenhouse(place):
    relay = place(place.cluster.plug, Tasmota("valve1"))
    bed = place(place.machine.holon, "bed", config=valve(more='max_on = "5m"') + SOIL + SOAK)
    wait_until(lambda: place(bed.outputs.status, "valve").confirmed == "off", "the valve is heard")
    place(bed.arm)
    place(report, place.cluster, "zigbee2mqtt/bed1", {"soil_moisture": 27})
    return bed, relay


def connect(place, peer, person="anna"):
    ticket = place(peer.invite, allow="message,task").ticket
    place(place.machine.node.holon(person).join, ticket, allow="message,task")


@contextmanager
def slow_answers(page, operation):
    """The node gets each call of `operation` at once, but the page gets the answers only after the block."""
    held = []
    page.route(url := _url_of(operation), lambda route: held.append((route, route.fetch())))

    def until_asked():
        wait_until(lambda: page.wait_for_timeout(10) or held, f"the page calls {operation}")

    yield until_asked
    until_asked()
    for route, response in held:
        route.fulfill(response=response)
    page.unroute(url)


def lose_answer(page, operation):
    """The node does the next call of `operation`, and the page never hears."""
    page.route(_url_of(operation), lambda route: (route.fetch(), route.abort()), times=1)


def _url_of(operation):
    return re.compile(rf"/v1/{operation.replace('.', '/')}(\?|$)")
