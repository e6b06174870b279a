"""Each main page in both browsers, with a season's data: by keyboard, to axe-core, and on a phone."""

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import check_accessible
from tests.browser.season import greenhouse_with_a_season
from tests.browser.steps import PHONE, connect

# By the page's link: something that shows once it has been drawn.
PAGES = {
    "Charts": "canvas",
    "Controls": "main form input",
    "Inbox": "text=Clear the gutter",
    "Network": "main >> text=bed1",
    "Arrangement": "main >> text=Edit configuration",
    "History": "main li a",
    "Overview": ".verdict",
}
MOST_TABS = 30


def tab_to(page, target, key="Tab"):
    for _ in range(MOST_TABS):
        if target.evaluate("it => it === document.activeElement"):
            return
        page.keyboard.press(key)
    pytest.fail(f"{key} does not reach {target}")


@pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
def test_each_page_opens_by_keyboard_and_is_accessible_and_the_house_can_be_stopped(place, browser):
    house = greenhouse_with_a_season(place)
    page, ben = place.log_in("anna"), place(place.cluster.holon, "ben")
    page.locator("main").focus()
    connect(place, ben)
    place(ben.task.offer, "anna", "Clear the gutter", domain="chores")
    laptop = page.viewport_size
    for name, drawn in PAGES.items():
        tab_to(page, page.get_by_role("navigation", name="Pages").get_by_role("link", name=name), "Shift+Tab")
        page.keyboard.press("Enter")
        expect(page.locator(drawn).first).to_be_visible()
        expect(page.locator("main")).to_be_focused()
        for size, theme in ((PHONE["viewport"], "dark"), (laptop, "light")):
            page.set_viewport_size(size)
            page.evaluate("theme => document.documentElement.dataset.theme = theme", theme)
            page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
            check_accessible(page)
    tab_to(page, page.get_by_role("button", name="Stop all"), "Shift+Tab")
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("button", name="Stop everything"))
    page.keyboard.press("Enter")
    expect(page.locator(".verdict")).to_contain_text("anna")
    assert not place(house.bed1.outputs.status, "valve").armed
