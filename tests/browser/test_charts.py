"""Charts in a browser."""

import re

from playwright.sync_api import expect

from tests.end_to_end.processes import wait_until
from tests.node.devices.setups import report


def test_a_charts_label_has_the_true_low_and_high_and_not_those_of_the_means(place):
    place(place.machine.holon, "bed", config='[sensors.air]\ntopic = "air"\nunit = "°C"')
    wait_until(lambda: place(place.machine.node.holon("bed").sensors.list), "the sensor is set up")
    for value in (18, 18, -2, 18, 18, 18):
        place(report, place.cluster, "air", str(value))
    page = place.open(place(place.machine.node.web.link, "anna").url)
    expect(page.locator("figure.chart figcaption")).to_contain_text(re.compile("[-\u2212]2 to 18 °C"))
