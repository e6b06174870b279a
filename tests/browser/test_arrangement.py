"""Groups and their runs in a browser."""

from playwright.sync_api import expect

from tests.browser.steps import MARKUP, press, visit
from tests.kit.models import task
from tests.node.automation.agents.holons import go, thinker


def test_an_owner_reads_a_runs_transcript_as_text_and_an_operator_is_not_offered_it(place):
    helper = place(place.machine.holon, "helper", config=thinker())
    place.machine.models.script([MARKUP, task("dance")], "Done.")
    place(go, helper)
    for role in ("operate", "own"):
        page = place.log_in("anna", role)
        visit(page, "Arrangement")
        page.locator("button.clip.whole").click()
        expect(page.locator("dialog")).to_contain_text("Completed")
        expect(page.get_by_role("button", name="Transcript…")).to_have_count(int(role == "own"))
    press(page, "Transcript…")
    steps = page.locator(".transcript > li")
    expect(steps).to_have_count(5)
    expect(steps.nth(1)).to_contain_text(MARKUP)
    expect(steps.locator("img, b")).to_have_count(0)
