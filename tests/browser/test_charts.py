"""Charts in a browser."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import check_accessible
from tests.browser.season import DAY_MS, greenhouse_with_a_season
from tests.browser.steps import MARKUP, PHONE, press, visit
from tests.end_to_end.processes import wait_until
from tests.node.devices.setups import report

# In an upright strip of the chart, the share of pixels that have nearly the colour of a CSS variable.
PAINTED = """([tone, from, until]) => {
    const canvas = document.querySelector("canvas"), probe = document.body.appendChild(new Image());
    probe.style.color = `var(--${tone})`;
    const wanted = getComputedStyle(probe).color.match(/\\d+/g);
    probe.remove();
    const width = Math.ceil((until - from) * canvas.width);
    const { data } = canvas.getContext("2d").getImageData(from * canvas.width, 0, width, canvas.height);
    let count = 0;
    for (let at = 0; at < data.length; at += 4)
        count += data[at + 3] > 200 && wanted.every((each, n) => Math.abs(data[at + n] - each) < 8);
    return count / (data.length / 4);
}"""


def painted(page, tone, start=0, end=1):
    return page.evaluate(PAINTED, [tone, start, end])


def fact(page, label):
    return page.locator("dt", has_text=label).locator("+ dd")


def test_a_chart_has_the_true_low_and_high_and_a_reload_in_the_first_minutes_keeps_the_curve(place):
    place(place.machine.holon, "bed", config='[sensors.air]\ntopic = "air"\nunit = "°C"')
    wait_until(lambda: place(place.machine.node.holon("bed").sensors.list), "the sensor is set up")
    for value in (18, 18, -2, 18, 18, 18):
        place(report, place.cluster, "air", str(value))
    page = place.log_in("anna", timezone_id="America/Chicago")
    expect(page.locator("figure.chart figcaption")).to_contain_text(re.compile(r"-2 to 18\s°C"))

    async def later():
        place.machine.clock.slept_ms += 5000

    for value in (11, 15, 12, 14):
        place(later)
        place(report, place.cluster, "air", str(value))
        page.evaluate("import('/route.js').then(({ reload }) => reload())")
        expect(page.get_by_role("group", name="bed air").locator(".value")).to_contain_text(str(value))
    page.reload()
    line = page.locator("figure.chart path.line")
    expect(line).to_have_attribute("d", re.compile(r"^M[^L]+(L[^L]+){3,}$"))
    assert page.evaluate("typeof uPlot") == "undefined"
    visit(page, "Charts")
    for span, zone in (("Season", "UTC, and not in this device's"), ("Day", "America/Chicago.")):
        page.get_by_role("link", name=span, exact=True).click()
        expect(page.locator(".chart-shown:not(.outdated)")).to_contain_text(f"Times and days are in {zone}")
        expect(fact(page, "Lowest")).to_contain_text("-2 °C")
        expect(fact(page, "Highest")).to_contain_text("18 °C")
        assert painted(page, "good")
    expect(page.get_by_role("button", name="Earlier day")).to_be_disabled()


def test_a_tap_on_a_reading_opens_its_chart_and_a_finger_reads_it_or_scrolls(place):
    greenhouse_with_a_season(place, length_days=3)
    page = place.log_in("ben", "operate", has_touch=True, is_mobile=True, **PHONE)
    tile = page.get_by_role("group", name="bed1 soil")
    tile.tap(position={"x": 30, "y": 50})
    slider, readout = page.get_by_role("slider", name="Chart of bed1: soil"), page.locator(".chart-readout")
    expect(slider.locator("canvas")).to_be_visible()
    expect(page.locator(".setpoints")).to_contain_text("Water when the soil is below30 %")
    expect(fact(page, "Water")).to_contain_text("estimated")
    assert painted(page, "good") and painted(page, "water")
    check_accessible(page)

    touch, box = page.context.new_cdp_session(page), slider.bounding_box()

    def finger(kind, *at):
        points = [{"x": at[0], "y": box["y"] + at[1]}] if at else []
        touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})

    finger("Start", 100, 100)
    expect(readout).to_contain_text(re.compile(r"\d:\d\d.* to .*bed1: soil\d\d"))
    first, asked = readout.inner_text(), []
    for x in (130, 180, 250):
        finger("Move", x, 100)
    expect(readout).not_to_have_text(first, use_inner_text=True)
    assert slider.bounding_box() == box

    # The chart is due to be fetched anew, and the page reloads, but not under the finger.
    canvas = slider.locator("canvas").element_handle()
    page.on("request", lambda request: "sensor_chart" in request.url and asked.append(request))
    page.evaluate("() => { const now = Date.now; Date.now = () => now() + 120_000; }")
    page.evaluate("import('/route.js').then(({ reload }) => reload())")
    assert not asked and canvas.evaluate("(it) => it.isConnected")
    finger("End")

    finger("Start", 200, 150)
    for y in (120, 70, 20):
        finger("Move", 200, y)
    finger("End")
    wait_until(lambda: page.evaluate("scrollY") > 0, "the page scrolls")
    expect(readout).to_contain_text("Touch or point")
    page.evaluate("import('/route.js').then(({ reload }) => reload())")
    wait_until(lambda: not canvas.evaluate("(it) => it.isConnected"), "the chart is drawn anew")
    assert len(asked) == 1


@pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
def test_a_season_is_read_by_keyboard_with_its_gap_and_setpoint_and_is_compared(place):
    greenhouse_with_a_season(place, length_days=75)
    page = place.log_in("anna")
    page.evaluate("location.hash = '#/charts?as=bed1&sensor=soil&span=season'")
    slider = page.get_by_role("slider")
    expect(fact(page, "No readings")).to_contain_text(re.compile("for [23] days"))
    expect(page.locator(".setpoints")).to_contain_text("26, then 30 %")
    for key in ("End", *["PageDown"] * 6, "ArrowLeft", "ArrowLeft"):
        slider.press(key)
    expect(slider).to_have_attribute(
        "aria-valuetext", re.compile(r"soil: no reading.*did not run.*below: 26\s%")
    )
    box, gap = slider.bounding_box(), page.locator(".chart-cursor").bounding_box()
    x = (gap["x"] - box["x"]) / box["width"]
    assert not painted(page, "good", x, x + 0.001) and painted(page, "good", x + 0.03, x + 0.031)

    page.get_by_label("Compare with").select_option(label="vents: air")
    expect(fact(page, "Lowest").last).to_contain_text(re.compile(r"^-[\d.]+\s°C"))
    assert painted(page, "warn")
    page.get_by_text("As a table").click()
    expect(page.get_by_role("columnheader", name="Low, vents: air (°C)")).to_be_visible()
    check_accessible(page)

    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    wait_until(lambda: painted(page, "good"), "the chart has the other theme's colours")
    page.set_viewport_size(PHONE["viewport"])
    wait_until(lambda: page.evaluate("document.querySelector('canvas').clientWidth") < 360, "it is narrower")

    page.get_by_role("link", name="Week", exact=True).click()
    page.get_by_label("Compare with").select_option(label="The week before")
    expect(page.get_by_role("heading", name="The week before")).to_be_visible()
    before = fact(page, "Mean").last.inner_text()
    page.get_by_role("button", name="Earlier week").press("Enter")
    expect(fact(page, "Mean").first).to_have_text(before)
    expect(page.get_by_role("button", name="Earlier week")).to_be_focused()
    page.go_back()
    page.go_back()
    expect(page.get_by_label("Compare with").locator(":checked")).to_have_text("vents: air")


def test_each_beds_water_is_shown_and_saved_and_a_peer_out_of_reach_says_so(place):
    house = greenhouse_with_a_season(place, length_days=8)
    place(place.machine.holon, f"={MARKUP}", config='[outputs.tap]\ntasmota = "tap"')
    page = place.log_in("vera", "view", color_scheme="dark", timezone_id="UTC", **PHONE)
    visit(page, "Charts")
    page.get_by_role("link", name="Water and run time of all parts").click()
    expect(page.get_by_role("heading", name=f"={MARKUP}: tap")).to_be_visible()
    with page.expect_download() as download:
        press(page, "Save as CSV")
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    for name, flow in (("bed1", 4), ("bed2", 6)):
        used = place(getattr(house, name).usage, 6 * DAY_MS / 1000).totals[0]
        card = page.get_by_role("region", name=f"{name}: valve")
        expect(card).to_contain_text(f"in {used.runs} runs")
        expect(card).to_contain_text(f"about {used.total * flow / 60:.0f} L, estimated")
        assert sum(float(each["seconds_on"]) for each in rows if each["holon"] == name) == used.total
    check_accessible(page)

    page.get_by_label("Show").select_option(label="bed2: soil")
    expect(fact(page, "Lowest")).to_be_visible()
    place(house.shed.crash)
    page.evaluate("() => { const now = Date.now; Date.now = () => now() + 120_000; }")
    page.evaluate("import('/route.js').then(({ reload }) => void reload())")  # sooner than it would by itself
    expect(page.get_by_text(re.compile("bed2 is out of reach.*This is from"))).to_be_visible()
    expect(fact(page, "Lowest")).to_be_visible()
    page.get_by_role("link", name="Season").click()
    expect(page.get_by_role("region", name="bed2: soil")).to_have_text(re.compile("^bed2 is out of reach"))
