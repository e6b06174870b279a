"""Editing a configuration in a browser."""

import pytest
from playwright.sync_api import expect

from tests.browser.accessibility import check_accessible
from tests.browser.steps import PHONE, SOAK, visit
from tests.browser.taps import press, submit

LONG = "# " + "a long remark that a phone has to wrap, " * 5
FILED = '[groups.look]\non = "bed.checked"\ntracks = [{ name = "look", file = "look.py" }]\n'


def editor_of(place, text, files=None, **options):
    bed = place(place.machine.holon, "bed")
    place(bed.apply, text, files=files)
    page = place.log_in("anna", **options)
    visit(page, "Arrangement")
    press(page, "Edit configuration…")
    return bed, page, page.locator(".editor textarea")


@pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
def test_the_editor_wraps_numbers_and_marks_its_lines_and_keeps_edits_through_escape_and_a_reload(place):
    text = f"{LONG}\n" * 20 + SOAK + FILED
    bed, page, area = editor_of(place, text, {"look.py": "1\n"}, **PHONE)
    area.fill(typed := text.replace('on = "output.on"', 'on = "output.on"\nrets = "5m"') + "typo = 1")
    findings = page.locator(".findings button")
    expect(findings).to_contain_text(["Error in line 23", "Error in line 28"])
    # The numbers stand at their lines only if the text and its copy wrap alike.
    heights = area.evaluate(
        """(area) => {
            area.style.height = area.style.minHeight = 0;
            const heights = [area.scrollHeight - 8, area.previousSibling.offsetHeight];
            area.style.height = area.style.minHeight = "";
            return [...heights, area.scrollWidth - area.clientWidth];
        }"""
    )
    assert heights[0] == heights[1] > 20 * 100 and heights[2] == 0
    findings.first.click()
    expect(page.locator(".editor .note")).to_contain_text("Did you mean rest?")
    expect(page.locator(".copy .bad").first).to_be_in_viewport()
    assert area.evaluate("(area) => area.value.substr(area.selectionStart, 4)") == "rets"
    check_accessible(page)

    page.keyboard.press("Escape")
    page.get_by_role("link", name="6 h").click()
    page.reload()
    press(page, "Edit configuration…")
    expect(area).to_have_value(typed)
    press(page, "Start afresh")
    expect(area).to_have_value(text)

    page.get_by_label("File").select_option("look.py")
    area.fill("1\nreturn 2\n")
    press(page, "Check and compare")
    expect(findings).to_contain_text(["Error in look.py, line 2"])
    area.fill("2\n")
    press(page, "Check and compare")
    expect(page.locator("ins")).to_have_text("+ 2")
    check_accessible(page)
    submit(page, "Apply")
    assert (place(bed.config).text, place(bed.config).files) == (text, {"look.py": "2\n"})


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)  # so it is launched once for both tests
def test_a_double_enter_or_click_only_checks_and_a_conflict_keeps_both_peoples_changes(place):
    settings = "[settings]\nlow = 1\nhigh = 2\nother = 3\n"
    bed, page, area = editor_of(place, settings + SOAK)
    area.fill(settings.replace("1", "10").replace("3", "30") + SOAK)
    verb = page.locator("dialog .primary")
    verb.press("Enter")
    expect(verb).to_have_text("Apply")
    page.keyboard.press("Enter")
    press(page, "Back to editing")
    verb.click()
    expect(verb).to_have_text("Apply")
    verb.click(force=True)
    press(page, "Back to editing")
    assert place(bed.config).text == settings + SOAK

    press(page, "Check and compare")
    expect(verb).to_have_text("Apply")
    place(bed.apply, theirs := settings.replace("2", "20") + SOAK)
    press(page, "Apply")
    expect(page.locator(".conflict")).to_contain_text("changed since you began")
    page.keyboard.press("Escape")

    # The kept draft is of the older file, and meanwhile one of its own lines changes too.
    place(bed.apply, theirs := theirs.replace("3", "4"))
    press(page, "Edit configuration…")
    press(page, "Check and compare")
    expect(page.get_by_role("button", name="Reload and keep my edits")).to_be_focused()
    assert place(bed.config).text == theirs
    press(page, "Reload and keep my edits")
    expect(page.locator(".conflict .changes")).to_have_text(["other = 30", "other = 4"])
    check_accessible(page)
    press(page, "Take theirs")
    press(page, "Check and compare")
    expect(page.locator("del")).to_have_text("- low = 1")
    submit(page, "Apply")
    assert place(bed.config).text == "[settings]\nlow = 10\nhigh = 20\nother = 4\n" + SOAK

    for base, mine, theirs, merged in (
        ("a b c", "a X b c", "a b", "a X b"),
        ("a b c", "a X c", "a X c d", "a X c d"),
        ("a b c", "a X b c", "a Y c", "a X Y c"),
        ("a b", "a b X", "a b Y", "a b X|Y"),
        ("a b c d", "a d", "a b Y d", "a |b,Y d"),
    ):
        assert merged == page.evaluate(
            """async (texts) => (await import("/pages/merging.js"))
                .merge(...texts.map((each) => each.replaceAll(" ", "\\n")))
                .flatMap((each) => (each.mine ? `${each.mine}|${each.theirs}` : each)).join(" ")""",
            [base, mine, theirs],
        )
