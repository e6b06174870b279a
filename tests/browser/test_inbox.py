"""Tasks, questions and conversations in a browser."""

import random
import re
from datetime import timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from tests.browser.accessibility import check_accessible
from tests.browser.steps import MARKUP, PHONE, connect, lose_answer, press, slow_answers, submit, visit
from tests.end_to_end.processes import wait_until
from tests.kit.groups import group, wait

# Taps are ignored for 0.6 s after each action and each move of a card. One test is about that, and the others
# need not wait for it.
UNGUARDED = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("body.settling button, [data-steady] { pointer-events: auto !important }");
    document.adoptedStyleSheets = [sheet];
}"""


def anna_and_tank(place, role="operate", *, is_guarded=False, **options):
    page, tank = place.log_in("anna", role, **PHONE, **options), place(place.cluster.holon, "tank")
    if not is_guarded:
        page.add_init_script(UNGUARDED)
        page.evaluate(UNGUARDED)
    connect(place, tank)
    return page, place.machine.node.holon("anna"), tank


def open_inbox(page, **where):
    page.goto(page.url.partition("#")[0] + "#/inbox?" + "&".join(f"{k}={v}" for k, v in where.items()))


def agreed(place, requester, worker, name, goal, **terms):
    task = place(requester.task.offer, name, goal, domain="chores", **terms)
    wait_until(lambda: task.id in [each.id for each in place(worker.task.list).tasks], "the offer arrives")
    place(worker.task.accept, task.id)
    return task.id


def attach(within, name, content):
    within.get_by_label("Attach files").set_input_files({"name": name, "mimeType": "", "buffer": content})


def test_a_person_negotiates_completes_and_rates_a_task(place):
    page, anna, tank = anna_and_tank(place)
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
    place(anna.task.counter, task.id, price=1)  # from another device, while this form is open
    place(tank.task.wait, task.id, until="countered")
    place(tank.task.revise, task.id, price=0)
    place(anna.task.wait, task.id, until="offered")
    press(page, "Counter")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("changed since you read it")
    expect(page.locator(".moves > li")).to_have_count(3)
    press(page, "Cancel")
    press(page, "Counter…")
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
    expect(page.get_by_label("Trust in chores")).to_contain_text("Go through.")
    expect(page.get_by_label("Trust in chores")).to_contain_text(f"Its answer: {MARKUP}")


def test_other_peoples_words_stay_text_fit_a_phone_and_a_question_is_shown_whole(place):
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


def test_a_peers_skill_shapes_the_offer_form_and_its_draft_keeps_its_peer(place):
    page, anna, tank = anna_and_tank(place)
    properties = {
        "litres": {"type": "integer", "maximum": 100, "description": MARKUP},
        "slowly": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "beds": {"type": "array"},
        "note": {"type": "string"},
    }
    place(tank.skill.set, "water", MARKUP, input_schema={"properties": properties, "required": ["litres"]})
    wait_until(lambda: place(anna.skill.list, "tank"), "the skill arrives")
    visit(page, "Inbox")
    press(page, "Offer a task…")
    expect(page.locator("dialog blockquote")).to_have_text(MARKUP)
    page.get_by_label("What is to be done").fill("Water")
    page.get_by_label("litres").fill("400")
    page.get_by_label("Yes").check()
    page.get_by_label("beds").fill("[1, 2]")
    press(page, "Cancel")
    connect(place, place(place.cluster.holon, "ada"))  # who is first in the list now
    open_inbox(page, **{"as": place(place.machine.node.status).holons[0].id})
    press(page, "Offer a task…")
    press(page, "Offer")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("$.litres")
    page.get_by_label("litres").fill("4,5")
    press(page, "Offer")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("a whole number, not 4.5")
    page.get_by_label("litres").fill("40")
    submit(page, "Offer")
    (task,) = wait_until(lambda: place(tank.task.list).tasks, "the offer arrives")
    assert (task.domain, task.input) == ("water", {"litres": 40, "slowly": True, "beds": [1, 2]})


def test_nothing_typed_in_a_chat_is_lost_or_sent_twice(place):
    page, anna, tank = anna_and_tank(place)
    open_inbox(page, chat=tank.id)
    field = page.get_by_role("textbox")
    with slow_answers(page, "send") as until_asked:
        field.press_sequentially("It costs\nWait\nNo, really\n15")
        until_asked()
        field.press_sequentially("0")
    field.press_sequentially("0 euros\n")
    texts = ["It costs", "Wait", "No, really", "1500 euros"]
    wait_until(lambda: page.wait_for_timeout(10) or place(tank.texts) == texts, "they arrive in order")
    expect(page.locator(".unsent")).to_have_count(0)

    # The node takes it, and the page hears nothing: neither the answer, nor the chat.
    page.route(chat := re.compile("/v1/view/chat"), lambda route: route.abort())
    lose_answer(page, "send")
    field.press_sequentially("Once\nHalf a tho")
    expect(page.locator(".unsent")).to_contain_text("Perhaps not sent")
    place(place.unplug)
    place(place.machine.restart)
    place(place.cluster.nursery.start, place.serve, page.url.split("/")[2])
    with page.expect_response(re.compile("/v1/send")):
        press(page, "Send again")
    page.unroute(chat)

    page.route(send := re.compile("/v1/send"), lambda route: route.abort())
    field.press_sequentially("ught\nAnd more\nDraft")
    expect(page.locator(".unsent").last).to_contain_text("Waits for the message above")
    warnings = []
    page.on("dialog", lambda dialog: (warnings.append(dialog.type), dialog.accept()))
    page.reload()
    page.unroute(send)
    expect(field).to_have_value("Draft")
    check_accessible(page)
    press(page, "Send again")
    texts += ["Once", "Half a thought", "And more"]
    expect(page.locator(".bubble:not(.unsent) p")).to_have_text(texts)
    expect(page.locator(".unsent")).to_have_count(0)
    assert [each.data["text"] for each in place(anna.events, type="message.sent").events] == texts

    field.fill("For anna's eyes")
    page.goto(place(place.machine.node.web.link, "olga", role="own").url)
    expect(page.get_by_role("button", name="Account of olga")).to_be_visible()
    assert "anna's eyes" not in page.evaluate("JSON.stringify(sessionStorage)")
    assert warnings == ["beforeunload"]  # only while messages were unsent


def test_what_waits_is_on_top_and_everything_else_can_be_reached(place):
    page, anna, tank = anna_and_tank(place, "own")
    connect(place, quiet := place(place.cluster.holon, "quiet"))
    place(quiet.send, "anna", "The key is under the pot")
    oldest = agreed(place, anna, tank, "tank", "Order seed")
    for number in range(35):
        place(anna.task.offer, "tank", f"Chore {number}", domain="chores", anyway=True)
    place(tank.send_many, "anna", [{"text": f"line {number}"} for number in range(120)])
    place(tank.task.ask, oldest, "Which variety?")
    expect(page.get_by_label("3 waiting")).to_be_visible()
    visit(page, "Inbox")
    titles = ["tank asks you a question", "120 new messages from tank", "1 new message from quiet"]
    expect(page.locator(".item h3")).to_have_text(titles)
    assert page.locator(".item").first.bounding_box()["y"] < PHONE["viewport"]["height"] / 4
    check_accessible(page)
    page.get_by_role("link", name="Open", exact=True).click()
    press(page, "Reply…")
    page.get_by_label("What they should know").fill("Brandywine")
    submit(page, "Reply")
    place(tank.task.complete, oldest, "Ordered")
    visit(page, "Inbox")
    expect(page.locator(".item").last).to_contain_text("tank completed your task")
    press(page, "Leave unrated")
    expect(page.get_by_label("2 waiting")).to_be_visible()
    page.get_by_role("link", name="All tasks").click()
    page.get_by_role("link", name="Older").click()
    expect(page.locator(".row").last).to_contain_text("Order seed")

    visit(page, "Inbox")
    page.get_by_role("link", name="Search").click()
    page.get_by_role("searchbox").press_sequentially("brandywine\n")
    expect(page.locator(".row")).to_contain_text(["Order seed"])
    expect(page.get_by_text("Looked through all 121 messages")).to_be_visible()
    check_accessible(page)
    page.get_by_role("searchbox").fill("line 17")
    page.get_by_text("Between dates").click()
    page.get_by_label("Until").fill("2001-01-01")
    press(page, "Search")
    expect(page.get_by_text("Nothing matches")).to_have_count(2)
    page.get_by_label("Until").fill("2099-01-01")
    press(page, "Search")
    page.get_by_role("link", name="line 17 From").click()
    expect(page.locator(".bubble[aria-current]")).to_be_in_viewport()
    page.get_by_role("link", name="Later messages").click()
    page.get_by_role("link", name="Later messages").click()
    expect(page.locator(".bubble").last).to_contain_text("line 119")
    expect(page.get_by_label("1 waiting")).to_be_visible()
    place(anna.disconnect, "quiet")
    visit(page, "Inbox")
    page.get_by_role("link", name="Read").click()
    expect(page.locator(".conversation")).to_contain_text("The key is under the pot")
    for each in place(tank.task.list, open=True).tasks[:5]:
        place(tank.task.reject, each.id)
    visit(page, "Inbox")
    expect(page.get_by_text("5 items need no answer")).to_be_visible()
    press(page, "Mark all news as seen…")
    submit(page, "Mark as seen")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()


def test_an_operator_attaches_files_to_a_message_an_offer_and_a_result(place):
    page, anna, tank = anna_and_tank(place)
    content = random.Random(1).randbytes(1_200_056)  # three parts, and its hash needs a block of padding

    def arrives(name, expected):
        wait_until(lambda: name in [each.name for each in place(tank.attachment.list).files], f"{name} comes")
        assert place(tank.attachment.wait, name).size == len(expected)

    open_inbox(page, chat=tank.id)
    lose_answer(page, "attachment.upload")
    attach(page, "beds.jpg", content)
    expect(page.locator(".upload")).to_contain_text("did not answer")
    press(page, "Send")
    expect(page.locator(".bubble:not(.unsent)")).to_contain_text("beds.jpg")
    arrives("beds.jpg", content)

    visit(page, "Inbox")
    press(page, "Offer a task…")
    page.get_by_label("What is to be done").fill("Read this")
    page.get_by_label("Due in").fill("never")
    attach(page, "empty.txt", b"")
    press(page, "Offer")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("never")
    check_accessible(page)
    page.reload()
    press(page, "Offer a task…")
    page.get_by_label("Due in").fill("tomorrow")
    lose_answer(page, "task.offer")
    press(page, "Offer")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("did not answer")
    submit(page, "Offer")
    arrives("empty.txt", b"")
    assert len(place(anna.task.list).tasks) == 1

    schema = {"properties": {"litres": {"type": "number"}}}
    open_inbox(page, task=(task := agreed(place, tank, anna, "anna", "Write it up", result_schema=schema)))
    press(page, "Complete…")
    page.get_by_label("litres").fill("4,5")
    attach(page, "report.md", b"Dry.")
    submit(page, "Complete")
    arrives("report.md", b"Dry.")
    assert place(tank.task.show, task).result == {"litres": 4.5}

    place(anna.apply, "[attachments]\nlargest_mib = 1")
    place(tank.send, "anna", files=[place(tank.attachment.add, "film.mp4", content[1:])])
    open_inbox(page, chat=tank.id)
    expect(page.locator(".absent")).to_contain_text("Not here: it is larger than 1 MiB")
    attach(page, "large.jpg", content[2:])
    expect(page.locator(".upload")).to_contain_text("It cannot be sent: it is larger than 1 MiB")


def test_what_goes_to_a_stopped_node_says_that_it_waits(place):
    page, anna, tank = anna_and_tank(place)
    task = agreed(place, anna, tank, "tank", "Fill")
    place(anna.task.wait, task, until="accepted")
    place(tank.machine.stop)
    place(anna.send, "tank", "Are you there?")
    place(anna.task.offer, "tank", "Drain", domain="chores")
    open_inbox(page, task=task)
    press(page, "Cancel task…")
    submit(page, "Cancel task")
    expect(page.locator(".moves > li").last).to_contain_text("Not delivered yet: it waits for their node")
    visit(page, "Inbox")
    expect(page.locator(".row .pill")).to_have_text(["Offer not delivered", "Cancel not delivered"])
    page.get_by_role("link", name="Are you there?").click()
    expect(page.locator(".bubble")).to_contain_text("Not delivered yet")
    place(tank.machine.start)
    expect(page.locator(".bubble")).to_contain_text("· Delivered")
    place(tank.allow, "anna", "message")
    open_inbox(page, task=place(anna.task.offer, "tank", "More", domain="chores").id)
    expect(page.locator(".moves > li").last).to_contain_text("tank's node refused the offer")
    expect(page.locator(".facts").first).to_contain_text("You do not have its permission")
    expect(page.locator("main")).not_to_contain_text(re.compile("turned", re.IGNORECASE))


def test_a_thread_shows_the_terms_of_each_step_and_rate_remembers(place):
    page, anna, tank = anna_and_tank(place, timezone_id="Asia/Tokyo", locale="en-GB")
    task = place(anna.task.offer, "tank", "Fill it", domain="water", price=2, deadline="1h").id
    wait_until(lambda: place(tank.task.list).tasks, "the offer arrives")
    place(tank.task.counter, task, goal="Fill half", price=7, stake=1)
    open_inbox(page, task=task)
    press(page, "Offer others…")
    now = place(anna.events).events[-1].time.astimezone(ZoneInfo("Asia/Tokyo"))
    due = (now + timedelta(9)).replace(hour=17, minute=0, second=0, microsecond=0)
    page.get_by_label("Due in").fill(f"{due.day} {due:%b} 5 pm")
    expect(page.locator("dialog")).to_contain_text(re.compile(rf"Due: .*{due.day} .*17:00"))
    page.get_by_label("Price").fill(" 4 ")
    submit(page, "Offer again")
    seen = place(tank.task.wait, task, until="offered")
    assert abs(seen.deadline - due) < timedelta(seconds=30)
    place(tank.task.accept, task)
    place(tank.task.progress, task, "Pumping", data={"litres": 12})
    place(tank.task.complete, task, "x" * 20_005)
    steps = page.locator(".moves > li")
    terms = ["Fill it.*Price2Stake0", "Fill half.*Price7Stake1", "17:00Price4Stake1", "Pumping.*Litres12"]
    expect(steps).to_contain_text([re.compile(each) for each in terms])
    expect(page.locator(".cut")).to_contain_text("5 more characters")
    press(page, "Rate…")
    page.get_by_label("Bad").check()
    page.get_by_label("Why").fill("Too slow")
    submit(page, "Rate")
    expect(steps.last).to_contain_text("You gave a bad verdict")
    check_accessible(page)
    press(page, "Rate…")
    expect(page.get_by_label("Bad")).to_be_checked()
    expect(page.get_by_label("Why")).to_have_value("Too slow")


def test_a_tap_never_answers_an_item_that_has_just_come_under_it(place):
    page, anna, tank = anna_and_tank(place, is_guarded=True)
    first, second = (place(tank.task.offer, "anna", f"Open {each}?", domain="approval").id for each in "AB")
    visit(page, "Inbox")
    expect(page.locator(".item")).to_have_count(2)
    approve = page.get_by_role("button", name="Approve").first
    approve.click(trial=True)
    box = approve.bounding_box()
    # A real finger does not wait until a button is ready, and the page can tell us the very moment.
    page.evaluate(
        """([x, y]) => {
            window.hit = new Promise((resolve) => new MutationObserver(() => {
                if (document.querySelectorAll(".item").length === 1)
                    requestAnimationFrame(() => resolve(document.elementFromPoint(x, y).tagName));
            }).observe(document.querySelector(".items"), { childList: true }));
        }""",
        [box["x"] + 20, box["y"] + 20],
    )
    place(tank.task.cancel, first)
    assert page.evaluate("hit") != "BUTTON"
    expect(page.locator(".item")).to_contain_text("Open B?")
    third = place(tank.task.offer, "anna", "Open C?", domain="approval").id
    expect(page.locator(".item")).to_have_count(2)
    approve.dblclick(delay=150)
    expect(page.locator(".item")).to_contain_text(["Open C?"])
    assert [place(anna.task.show, each).state for each in (second, third)] == ["completed", "offered"]
