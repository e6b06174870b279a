"""Editing a configuration in a browser."""

from playwright.sync_api import expect

from tests.browser.steps import SOAK, press, submit, visit


def test_an_owner_edits_the_configuration_with_validation_and_a_diff(place):
    bed = place(place.machine.holon, "bed", config=SOAK)
    page = place.log_in("anna")
    visit(page, "Arrangement")
    press(page, "Edit configuration…")
    page.get_by_label("holon.toml").fill(SOAK + 'rets = "5m"\n')
    press(page, "Check and compare")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("rets")
    page.get_by_label("holon.toml").fill(changed := SOAK.replace("1h", "2h"))
    press(page, "Check and compare")
    expect(page.locator("del")).to_contain_text("1h")
    expect(page.locator("ins")).to_contain_text("2h")
    assert place(bed.config).text == SOAK
    submit(page, "Apply")
    assert place(bed.config).text == changed
