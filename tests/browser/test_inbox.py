"""Tasks, questions and conversations in a browser."""

from playwright.sync_api import expect

from tests.browser.steps import MARKUP, PHONE, connect, press, submit, visit
from tests.end_to_end.processes import wait_until
from tests.kit.groups import group, wait


def test_a_person_negotiates_completes_and_rates_a_task(place):
    page, tank = place.log_in("anna", "operate", **PHONE), place(place.cluster.holon, "tank")
    connect(place, tank)
    task = place(tank.task.offer, "anna", "Clear the gutter and the roof", domain="chores")
    expect(page.get_by_label("1 waiting")).to_be_visible()
    visit(page, "Inbox")
    page.get_by_role("link", name="Open").click()
    press(page, "Counter…")
    page.get_by_label("What is to be done").fill("Clear the gutter")
    page.get_by_label("Due in").fill("soonish")
    press(page, "Counter")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("soonish")
    page.get_by_label("Due in").fill("2 days")
    submit(page, "Counter")
    assert place(tank.task.wait, task.id, until="countered").counter.goal == "Clear the gutter"
    place(tank.task.revise, task.id)
    press(page, "Accept")
    press(page, "Complete…")
    page.get_by_label("The result").fill("Two buckets of leaves")
    submit(page, "Complete")
    press(page, "Rate…")
    submit(page, "Rate")
    done = wait_until(lambda: (seen := place(tank.task.show, task.id)).verdicts and seen, "it is rated")
    assert (done.name, done.result, done.verdicts[0].verdict) == ("anna", "Two buckets of leaves", "good")
    place(tank.task.rate, task.id, "bad", why="The roof was left")
    press(page, "Answer the verdict…")
    page.get_by_label("Your answer").fill("We agreed on the gutter")
    submit(page, "Answer")
    expect(page.locator(".facts").first).to_contain_text("We agreed on the gutter")
    place(tank.task.answer_verdict, task.id, MARKUP)
    visit(page, "Network")
    expect(page.locator(".trust")).to_contain_text("It gets work. This holon's one verdict on it is good")
    expect(page.locator(".trust")).to_contain_text(f"Its own answer: “{MARKUP}”")


def test_markup_in_a_name_charter_or_message_stays_text_and_fits_a_phone(place):
    page = place.log_in("anna", **PHONE)
    peer = place(place.cluster.holon, MARKUP, purpose=MARKUP + "w" * 200)
    anna, where = place.machine.node.holon("anna"), place(place.machine.node.status)
    place(peer.connect, where.holons[0].id, at=where.addresses[0], note=MARKUP, allow="message")

    def check(selector):
        expect(page.locator(selector).first).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    visit(page, "Inbox")
    check(".item blockquote")
    press(page, "Approve…")
    submit(page, "Connect")
    wait_until(lambda: place(peer.peers), "they are connected")
    page.get_by_role("link", name=MARKUP).click()
    page.get_by_role("textbox").fill("half a thought")
    place(peer.send, "anna", MARKUP + "w" * 200)
    check(".bubble")
    page.get_by_role("textbox").press("Enter")  # the message that arrived has not cost what was typed
    assert wait_until(lambda: place(peer.texts), "the answer arrives") == ["half a thought"]
    visit(page, "Network")
    check(".purpose")
    visit(page, "History")
    page.get_by_role("link", name="wrote", exact=False).filter(has_text="www").click()
    check(".facts .said")
    assert len(place(anna.peers)) == 1


def test_a_long_question_is_shown_whole_above_its_files_and_answers(place):
    page = place.log_in("anna", "own")
    anna = place.machine.node.holon("anna")
    ask = wait(approval="owner", question="{event.data.text}", files="event.data.file")
    place(anna.apply, group("ask", ask, on="go"))
    file = place(anna.attachment.add, "draft.md", text="Rain is free.")
    place(anna.emit, "go", {"text": "A long draft. " * 400 + MARKUP, "file": file.model_dump()})
    visit(page, "Inbox")
    question = page.locator(".item .purpose")
    expect(question).to_contain_text(MARKUP)
    assert question.evaluate("shown => shown.scrollHeight <= shown.clientHeight + 1")
    with page.expect_download() as saved:
        page.get_by_role("button", name="draft.md").click()
    assert saved.value.path().read_text() == "Rain is free."


def test_a_peers_skill_shapes_the_offer_form(place):
    page, tank = place.log_in("anna", "operate", **PHONE), place(place.cluster.holon, "tank")
    properties = {
        "litres": {"type": "integer", "maximum": 100, "description": MARKUP},
        "slowly": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "beds": {"type": "array"},
        "note": {"type": "string"},
    }
    place(tank.skill.set, "water", MARKUP, input_schema={"properties": properties, "required": ["litres"]})
    connect(place, tank)
    wait_until(lambda: place(place.machine.node.holon("anna").skill.list, "tank"), "the skill arrives")
    visit(page, "Inbox")
    press(page, "Offer a task…")
    expect(page.locator("dialog blockquote")).to_have_text(MARKUP)
    page.get_by_label("What is to be done").fill("Water")
    page.get_by_label("litres").fill("400")
    page.get_by_label("Yes").check()
    page.get_by_label("beds").fill("[1, 2]")
    press(page, "Offer")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("$.litres")
    page.get_by_label("litres").fill("4,5")
    press(page, "Offer")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("a whole number, not 4.5")
    page.get_by_label("litres").fill("40")
    submit(page, "Offer")
    (task,) = wait_until(lambda: place(tank.task.list).tasks, "the offer arrives")
    assert (task.domain, task.input) == ("water", {"litres": 40, "slowly": True, "beds": [1, 2]})
