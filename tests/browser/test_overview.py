"""The Overview in a browser: health, readings and outputs."""

from playwright.sync_api import expect

from tests.browser.steps import PHONE, greenhouse, press, submit, visit


def test_a_person_waters_a_bed_follows_its_cause_and_stops_everything(place):
    bed, relay = greenhouse(place)
    page = place.log_in("ben", "operate", **PHONE)
    expect(page.get_by_role("group", name="bed soil")).to_contain_text("27")
    press(page, "Switch on…")
    page.get_by_label("2 min").check()
    submit(page, "Switch on")
    expect(page.get_by_role("timer")).to_contain_text("1:")
    expect(page.get_by_role("group", name="bed valve")).to_contain_text("Confirmed")
    assert relay.is_on
    visit(page, "Arrangement")
    expect(page.get_by_role("button", name="Run of soak")).to_be_visible()
    press(page, "Pause soak")
    expect(page.get_by_role("button", name="Resume soak")).to_be_visible()
    assert place(bed.group.list)[0].state == "paused"
    visit(page, "History")
    page.get_by_role("link", name="Valve switched on for 2 min").click()
    expect(page.locator(".trail").first).to_contain_text("ben asked to switch on valve")
    press(page, "Stop all")
    press(page, "Stop everything")
    expect(page.get_by_role("heading", name="Stopped")).to_be_visible()
    assert not relay.is_on and not place(bed.outputs.status, "valve").armed
