"""The History in a browser: its lines, its search, and what a login must never be shown."""

from playwright.sync_api import expect

from holon_node.core.operations import Call
from holon_node.dashboard.views import history
from holon_node.upkeep.health import reported
from holon_protocol.tickets import BackupTicket, write_backup_ticket
from tests.browser.accessibility import check_accessible
from tests.browser.steps import MARKUP, PHONE, connect, greenhouse, press, visit

DAY_MS = 86_400_000


def find(page, words):
    page.get_by_label("Find words").fill(words)
    page.get_by_label("Find words").press("Enter")


def test_the_history_finds_what_it_shows_however_far_back_and_jumps_to_a_date(place, monkeypatch):
    monkeypatch.setattr(history, "EXAMINED", 20)
    bed, _ = greenhouse(place)
    place(bed.outputs.on, "valve", 5)
    place(bed.outputs.off, "valve")
    first_day = place(bed.history, "output.on")[0].time.date().isoformat()

    async def two_days_later():
        place.machine.clock.set(place.machine.clock.time_ms() + 2 * DAY_MS)
        for number in range(70):
            await bed.emit("bed.noted", {"text": f"Note {number} {MARKUP}"})

    place(two_days_later)
    page = place.log_in("vera", "view", timezone_id="UTC", **PHONE)
    visit(page, "History")
    lines = page.locator("a.event")
    expect(lines).to_have_count(history.SHOWN)
    expect(lines.first).to_contain_text(f"Note 69 {MARKUP}")
    place(bed.emit, "bed.noted", {"text": "The newest"})
    expect(lines.first).to_contain_text("The newest")
    page.get_by_role("link", name="Earlier").click()
    expect(lines.first).to_contain_text("Note 20 ")
    find(page, "switched on")
    expect(lines).to_have_count(1)
    expect(lines).to_contain_text("Valve switched on for 5 s")
    expect(page.get_by_text("Nothing earlier matches.")).to_be_visible()
    check_accessible(page)
    find(page, "frost")
    expect(page.get_by_role("heading", name="Nothing matches")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Find words")).to_have_value("switched on")
    page.get_by_label("On or before").fill(first_day)
    find(page, "")
    expect(lines.first).to_contain_text("Valve returned to rest")
    press(page, "Later")
    expect(lines.first).to_contain_text("Note 49 ")
    expect(lines.last).to_contain_text("Note 0 ")


def test_lines_read_well_and_lead_to_their_task_and_chat(place):
    page, tank = place.log_in("anna", "operate", **PHONE), place(place.cluster.holon, "tank")
    connect(place, tank)
    place(tank.task.offer, "anna", "Clear the `north` gutter\n\n" + "It is full. " * 99, domain="work")
    place(tank.send, "anna", "Thank you")
    visit(page, "History")
    expect(page.locator("a.event", has_text="tank offered a task")).to_contain_text(
        "Clear the north gutter …"
    )
    page.get_by_role("link", name="Chat", exact=True).click()
    expect(page.locator("main")).to_contain_text("Thank you")
    assert "chat=" in page.url
    page.go_back()
    page.get_by_role("link", name="tank offered a task").click()
    expect(page.get_by_role("heading", name="Why it happened")).to_be_visible()
    check_accessible(page)
    page.get_by_role("link", name="Open the task").click()
    expect(page.get_by_role("button", name="Accept", exact=False)).to_be_visible()


def test_a_viewer_is_shown_no_ticket_token_or_link_anywhere(place):
    bed, node = place(place.machine.holon, "bed"), place.machine.node
    place(place.machine.holon, "anna", human=True)
    backup = BackupTicket(node=place.machine.runtime.node, addresses=(), secret=bytes(range(16)))
    secrets = [
        place(bed.invite).ticket,
        place(node.parts.invite).ticket,
        place(node.move.here).ticket,
        write_backup_ticket(backup),
        place(bed.token.new, "app", ["send"]).token,
        place(node.web.link, "anna").url,
    ]
    for number, secret in enumerate(secrets):
        place(bed.emit, "note.made", {"text": f"Use {secret}, please"}, streams=["alerts"])
        concern = {"name": str(number), "text": f"use {secret}"[:300], "fix": f"Use {secret}"[:300]}
        place(reported.open_concern.run, Call(place.machine.runtime, bed.id), concern)
    page, answers = place.log_in("vera", "view"), []
    page.on("requestfinished", lambda it: "/v1/" in it.url and answers.append(it.response().text()))
    page.get_by_text(f"{len(secrets) - 1} more concerns").click()
    expect(page.locator(".verdict")).to_contain_text("Use [a ticket]")
    seen = [page.inner_text("body")]
    page.get_by_role("link", name="Note made").first.click()
    expect(page.locator(".trail")).to_contain_text("#login=[a token], please")
    seen.append(page.inner_text("body"))
    page.goto(page.url.partition("?")[0] + f"?as={bed.id}&kind=Alerts&words=please")
    expect(page.locator("a.event")).to_have_count(len(secrets))
    seen.append(page.inner_text("body"))
    everything = "".join((*seen, *answers))
    assert answers and not [each for each in secrets if each[-24:] in everything or each[30:50] in everything]
