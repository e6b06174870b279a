"""What surrounds every page: logins, drafts, and actions that are done once."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.browser.steps import connect, greenhouse, lose_answer, press, submit, visit


def test_a_link_logs_one_browser_in_until_it_is_revoked_and_a_lost_node_is_obvious(place):
    link = place(place.machine.node.web.link, "anna")
    page = place.open(link.url)
    expect(page.get_by_role("heading", name="All fine")).to_be_visible()
    assert "login" not in page.url
    expect(place.open(link.url).get_by_role("heading", name="This link has been used")).to_be_visible()
    place(place.unplug)
    expect(page.get_by_role("alert")).to_contain_text("This page has lost the node")
    expect(page.get_by_role("heading", name="Not known to be fine")).to_be_visible()
    place(place.cluster.nursery.start, place.serve, urlsplit(link.url).netloc)
    page.reload()
    expect(page.get_by_role("heading", name="All fine")).to_be_visible()
    place(place.machine.node.web.revoke, link.id)
    expect(page.get_by_role("heading", name="This login has ended")).to_be_visible()
    assert "anna" not in page.inner_text("body")


def test_a_viewer_sees_and_cannot_act(place):
    _, relay = greenhouse(place)
    page = place.log_in("vera", "view")
    expect(page.get_by_role("group", name="bed valve")).to_contain_text("Off")
    for name in ("", "Inbox", "Network", "Arrangement"):
        if name:
            visit(page, name)
        assert page.locator("main button, .stop").count() == 0
    attempt = """async () => {
        const { call } = await import("/node.js");
        return call("outputs.on", "bed", { name: "valve", seconds: 60 }).catch((error) => error.status);
    }"""
    assert page.evaluate(attempt) == 403 and not relay.is_on
    press(page, "Account of vera can look")
    press(page, "Log out")
    expect(page.get_by_role("heading", name="Log in with a link")).to_be_visible()
    assert place(place.machine.node.web.logins) == []


def test_what_was_typed_in_a_form_outlasts_escape_another_page_and_a_reload(place):
    page, tank = place.log_in("anna", "operate"), place(place.cluster.holon, "tank")
    connect(place, tank)
    visit(page, "Inbox")
    press(page, "Offer a task…")
    page.get_by_label("What is to be done").fill("Clear the gutter")
    page.keyboard.press("Escape")
    visit(page, "History")
    page.reload()
    visit(page, "Inbox")
    press(page, "Offer a task…")
    expect(page.get_by_label("What is to be done")).to_have_value("Clear the gutter")
    submit(page, "Offer")
    visit(page, "Inbox")
    press(page, "Offer a task…")
    expect(page.get_by_label("What is to be done")).to_have_value("")


def test_an_action_whose_answer_was_lost_is_not_done_again_by_a_retry(place):
    bed, _ = greenhouse(place)
    page = place.log_in("ben", "operate")
    press(page, "Switch on…")
    lose_answer(page, "outputs.on")
    press(page, "Switch on")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("may have been done")
    submit(page, "Switch on")
    expect(page.get_by_text("had been done already")).to_be_visible()
    assert len(place(bed.events, type="web.acted").events) == 1
