"""`press` and `submit` for steps that are not about double taps: they skip the wait after an action."""

from playwright.sync_api import expect

from tests.browser import steps

_END_THE_REST = """async (it) => {
    while (it.closest("[aria-busy]")) await new Promise((resolve) => setTimeout(resolve, 10));
    document.body.classList.remove("settling");
}"""


def tap(button):
    button.evaluate(_END_THE_REST)
    button.click()


def press(page, name):
    tap(steps.button(page, name))


def submit(page, verb):
    tap(page.locator("dialog").get_by_role("button", name=verb, exact=True))
    expect(page.locator("dialog")).to_have_count(0)
