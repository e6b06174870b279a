"""Peers and trust in a browser."""

from playwright.sync_api import expect

from tests.browser.steps import MARKUP, PHONE, visit
from tests.node.devices.setups import SOIL, report


def test_a_peers_accountabilities_stand_beside_its_charter_as_its_own_claims(place):
    check = f'[accountabilities.moist]\nsays = "{MARKUP}"\nsensor = "soil"\nabove = 20\n'
    page, bed = place.log_in("anna", "view", **PHONE), place(place.cluster.holon, "bed", config=SOIL + check)
    place(bed.join, place(place.machine.node.holon("anna").invite).ticket, allow="observe")
    place(report, place.cluster, "zigbee2mqtt/bed1", {"soil_moisture": 6})
    visit(page, "Network")
    card = page.locator("section.card", has_text="What it says of itself")
    for words in ("Its own claims", MARKUP, "Broken", "soil is at 6 %"):
        expect(card).to_contain_text(words)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
