"""The Overview in a browser: health, readings and outputs, and stopping them all."""

from playwright.sync_api import expect

from holon_node.dashboard import last_seen
from tests.browser.accessibility import check_accessible
from tests.browser.steps import PHONE, greenhouse, press, submit, visit
from tests.end_to_end.processes import wait_until
from tests.kit.relays import Tasmota
from tests.node.devices.setups import SOIL, report, valve


def test_a_person_waters_a_bed_follows_its_cause_and_stops_everything(place):
    bed, relay = greenhouse(place)
    page = place.log_in("ben", "operate", **PHONE)
    expect(page.get_by_role("group", name="bed soil")).to_contain_text("27")
    press(page, "Switch on…")
    page.get_by_label("2 min").check()
    submit(page, "Switch on")
    expect(page.get_by_role("timer")).to_contain_text("1:")
    expect(page.get_by_role("group", name="bed valve")).to_contain_text("Confirmed")
    expect(page.get_by_role("group", name="bed valve")).to_contain_text("Started by ben")
    assert relay.is_on
    check_accessible(page)
    visit(page, "Arrangement")
    expect(page.get_by_role("button", name="Run of soak")).to_be_visible()
    press(page, "Pause soak")
    expect(page.get_by_role("button", name="Resume soak")).to_be_visible()
    assert place(bed.group.list)[0].state == "paused"
    visit(page, "History")
    page.get_by_role("link", name="Valve switched on for 2 min by ben").click()
    expect(page.locator(".trail").first).to_contain_text("ben asked to switch on valve")
    press(page, "Stop all")
    press(page, "Stop everything")
    expect(page.get_by_role("heading", name="Stopped", exact=True)).to_be_visible()
    assert not relay.is_on and not place(bed.outputs.status, "valve").armed


def test_a_stop_says_plainly_by_whom_and_an_owner_arms_only_what_was_armed(place):
    bed, _ = greenhouse(place)
    place(bed.apply, place(bed.config).text + '[outputs.spare]\ntasmota = "spare"\n')
    place(place.cluster.plug, Tasmota("spare"))
    for name, allow in (("tank", "observe"), ("judge", "observe,stop"), ("cleo", "message")):
        place(bed.join, place(place(place.cluster.holon, name).invite, allow=allow).ticket)
    page = place.log_in("ben", "operate", **PHONE)
    expect(page.get_by_role("heading", name="All fine")).to_be_visible()
    press(page, "Stop all")
    press(page, "Stop everything")
    outcome = page.get_by_role("dialog", name="Stopped", exact=True)
    expect(outcome).to_contain_text("No outputs to stop: judge and tank.")
    expect(outcome.locator(".pill")).to_have_text(["Confirmed safe"])
    check_accessible(page)
    press(page, "Close")
    expect(page.get_by_role("heading", level=1)).to_have_text("Everything is stopped, by ben")
    expect(page.get_by_role("button", name="Arm again…")).to_have_count(0)
    page = place.log_in("anna")
    press(page, "Arm again…")
    submit(page, "Arm")
    expect(page.get_by_role("heading", name="All fine")).to_be_visible()
    assert {each.name: each.armed for each in place(bed.outputs.list)} == {"valve": True, "spare": False}


def test_a_typed_time_reads_as_meant_and_the_last_choice_wins(place):
    bed, _ = greenhouse(place)
    page = place.log_in("ben", "operate", **PHONE)
    other = page.get_by_label("Or another time")

    def runs_for():
        submit(page, "Switch on")
        press(page, "Switch off now")
        press(page, "Switch on…")
        return place(bed.history, "output.on")[-1].data["seconds"]

    press(page, "Switch on…")
    other.fill("4")
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    assert runs_for() == 240
    other.fill("soon")
    press(page, "Switch on")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("'soon' is not a duration")
    check_accessible(page)
    page.get_by_label("30 s").check()
    expect(other).to_have_value("")
    assert runs_for() == 30
    other.fill(" 4,5 ")
    page.get_by_label("Unit").select_option("seconds")
    page.keyboard.press("Escape")
    press(page, "Switch on…")
    assert runs_for() == 4.5


def test_a_part_whose_node_dies_keeps_its_last_state_and_a_lost_page_claims_nothing(place, monkeypatch):
    monkeypatch.setattr(last_seen, "_SETTLE_S", 0.05)
    monkeypatch.setattr(last_seen, "ASK_EVERY_S", 0.5)
    place(place.cluster.plug, Tasmota("valve2"))
    wiring = valve(more='max_on = "5m"').replace("valve1", "valve2") + SOIL.replace("bed1", "bed2")
    far = place(place.cluster.holon, "far", config=wiring)
    bed, _ = greenhouse(place)
    place(far.arm)
    place(report, place.cluster, "zigbee2mqtt/bed2", {"soil_moisture": 18})
    place(far.outputs.on, "valve", 300)
    place(bed.join, place(far.invite, allow="observe").ticket)
    link = place(place.machine.node.web.link, "anna").url

    async def is_stored():
        return next(place.machine.runtime.view.scan(last_seen.SEEN), None)

    wait_until(lambda: place(is_stored), "the node has asked its part, with no page open")
    place(far.machine.crash)
    page = place.open(link, **PHONE)
    expect(page.get_by_role("heading", level=1)).to_have_text("far: it is out of reach.")
    expect(page.locator(".verdict")).to_contain_text("Since ")
    page.reload()
    expect(page.get_by_role("group", name="far soil")).to_contain_text("Last known18%Read ")
    expect(page.get_by_role("group", name="far valve")).to_contain_text("Last knownOnAs of ")
    text = page.inner_text("main")
    assert text.count("out of reach") == 1 and "/ip4/" not in text and not page.get_by_role("timer").count()
    check_accessible(page)
    press(page, "Acknowledge")
    expect(page.locator(".verdict")).to_contain_text("Acknowledged.")
    place(place.machine.node.stop_all, timeout=0.2)
    expect(page.get_by_role("heading", level=1)).to_have_text(
        "Stopped by the owner, but perhaps not everything"
    )
    expect(page.get_by_text("Not known to be stopped: far.")).to_be_visible()
    place(bed.arm)
    place(bed.outputs.on, "valve", 300)
    expect(page.get_by_role("timer")).to_be_visible()
    place(place.unplug)
    page.evaluate("import('/route.js').then(({ reload }) => void reload())")  # sooner than it would by itself
    expect(page.get_by_role("heading", level=1)).to_have_text("Not known to be fine")
    expect(page.get_by_role("group", name="bed valve")).to_contain_text("Last known")
    assert "Confirmed" not in page.inner_text("main") and not page.get_by_role("timer").count()
