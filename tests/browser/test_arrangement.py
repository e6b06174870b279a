"""Groups and their runs in a browser."""

from playwright.sync_api import expect

from tests.browser.accessibility import check_accessible
from tests.browser.steps import MARKUP, PHONE, SOAK, visit
from tests.browser.taps import press, submit, tap
from tests.end_to_end.processes import wait_until
from tests.kit.groups import TALLY, code, group
from tests.kit.models import task
from tests.node.automation.agents.holons import go, thinker
from tests.node.devices.setups import SOIL


def test_an_owner_reads_a_runs_transcript_as_text_and_an_operator_is_not_offered_it(place):
    helper = place(place.machine.holon, "helper", config=thinker())
    place.machine.models.script([MARKUP, task("dance")], "Done.")
    place(go, helper)
    for role in ("operate", "own"):
        page = place.log_in("anna", role)
        visit(page, "Arrangement")
        tap(page.locator("button.target"))
        expect(page.locator("dialog")).to_contain_text("Completed")
        expect(page.get_by_role("button", name="Transcript…")).to_have_count(int(role == "own"))
    press(page, "Transcript…")
    steps = page.locator(".transcript > li")
    expect(steps).to_have_count(5)
    expect(steps.nth(1)).to_contain_text(MARKUP)
    expect(steps.locator("img, b")).to_have_count(0)


def test_an_owner_adds_changes_and_removes_a_group_in_a_form(place):
    before = f"{SOIL}\n# It soaks.\n{SOAK}"
    bed = place(place.machine.holon, "bed", config=before)
    page = place.log_in("anna", **PHONE)
    visit(page, "Arrangement")
    press(page, "Add group…")
    page.get_by_label("Name of the group").fill("note")
    page.get_by_label("Type of event").fill("sensor.reading")
    for number, (path, test, value) in enumerate((("sensor", "is", "soil"), ("value", "below", "27,5 %")), 1):
        tap(page.get_by_role("button", name="Add condition").first)
        page.keyboard.type(path)
        page.get_by_label(f"Test of condition {number}").select_option(test)
        page.get_by_label(f"Value of condition {number}").fill(value)
    page.get_by_label("Rest after a run").fill("45 min")
    page.get_by_label("Name", exact=True).fill("say")
    expect(page.locator(".box > summary")).to_have_text(
        ["sensor.readingsensor is soil, value is below 27,5 %", "1. sayRuns code"]
    )
    page.get_by_label("Code", exact=True).fill(source := 'x = 1\nemit("bed.dry", streams=["notes"])')
    press(page, "Add track")
    page.keyboard.type("pause")
    page.get_by_label("What it does").last.select_option("Waits a while")
    page.get_by_label("For", exact=True).fill("soon")
    tap(page.get_by_role("button", name="Move up").last)

    page.reload()
    press(page, "Add group…")
    press(page, "Check and compare")
    expect(page.get_by_label("For", exact=True)).to_be_focused()
    expect(page.get_by_label("For", exact=True)).to_have_attribute("aria-invalid", "true")
    page.get_by_label("For", exact=True).fill("1s")
    press(page, "Check and compare")
    expect(page.locator(".copy .bad")).to_have_text(source.split("\n")[1])
    check_accessible(page)
    page.get_by_label("Streams that it writes").fill("notes")
    page.keyboard.press("Enter")
    expect(page.locator(".comparison")).to_be_focused()
    submit(page, "Apply")
    note = place(bed.config).values["groups"]["note"]
    assert note["on"][0]["where"] == {"sensor": "soil", "value": {"below": 27.5}}
    assert [each["name"] for each in note["tracks"]] == ["pause", "say"] and note["tracks"][1][
        "code"
    ] == source

    tap(page.get_by_role("button", name="Change Note"))
    page.get_by_label("Rest after a run").fill("1h")
    place(bed.apply, place(bed.config).text.replace("27.5", "25"))
    press(page, "Check and compare")
    expect(page.locator(".conflict")).to_be_visible()
    page.get_by_label("Rest after a run").fill("2h")  # after the notice, and kept too
    press(page, "Reload and keep my edits")
    expect(page.locator(".conflict")).to_have_count(0)
    press(page, "Check and compare")
    expect(page.locator("ins")).to_have_text('+ rest = "2h"')
    submit(page, "Apply")
    assert "below = 25" in place(bed.config).text

    tap(page.get_by_role("button", name="Change Note"))
    press(page, "Remove group…")
    expect(page.locator("del").first).to_be_visible()
    submit(page, "Remove group")
    assert place(bed.config).text == before


def test_every_run_can_be_reached_by_finger_and_keyboard_and_an_owner_retries_or_cancels_it(place):
    bed = place(
        place.machine.holon,
        "bed",
        config=group("count", code("1 / 0"), on="go") + SOAK.replace("output.on", "go"),
    )
    for _ in range(3):
        place(bed.emit, "go")
    wait_until(lambda: len(place(bed.run.list, state="failed")) == 3, "three runs fail")
    page = place.log_in("anna", **PHONE)
    visit(page, "Arrangement")
    expect(page.get_by_role("region", name="count").locator(".target")).to_have_count(1)
    check_accessible(page)
    page.get_by_role("button", name="3 runs of soak").press("Enter")
    tap(page.locator("dialog .run-row").first)
    press(page, "Cancel run…")
    submit(page, "Cancel the run")
    assert [each.state for each in place(bed.run.list, group="soak")] == ["waiting", "waiting", "cancelled"]

    place(bed.apply, place(bed.config).text.replace("1 / 0", "1 / 1").replace("1h", "2h"))
    tap(page.get_by_role("button", name="3 runs of count"))
    tap(page.locator("dialog .run-row").first)
    expect(page.get_by_role("button", name="Retry…")).to_be_visible()
    check_accessible(page)
    press(page, "Retry…")
    submit(page, "Retry")
    wait_until(lambda: place(bed.run.list, group="count")[-1].state == "completed", "it runs as it is now")


def test_an_owner_says_whether_an_interrupted_call_happened(place):
    bed = place(place.machine.holon, "bed")
    place(bed.plugin.add, "tally.py", source=TALLY)
    place(bed.apply, group("g", code("plugins.tally.add(seconds=25)"), on="go", may="plugins.tally"))
    place(bed.emit, "go")
    (run,) = wait_until(lambda: place(bed.run.list), "it runs")
    wait_until(lambda: place(bed.run.show, run.id).tracks[0].calls, "it makes the call")
    place(bed.run.cancel, run.id)
    place(bed.run.retry, run.id)
    page = place.log_in("anna")
    visit(page, "Arrangement")
    tap(page.locator(".run-row"))
    tap(page.get_by_role("button", name="Say whether it happened…"))
    page.get_by_label("It happened: go on").check()
    page.get_by_label("what it returned").fill("7")
    submit(page, "Go on")
    wait_until(lambda: place(bed.run.show, run.id).tracks[0].value == 7, "it goes on with that result")
