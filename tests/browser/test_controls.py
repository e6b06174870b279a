"""The Controls page: changing values, the preview, and making a part."""

from playwright.sync_api import expect

from holon_node.dashboard import replay_process
from tests.browser.accessibility import check_accessible
from tests.browser.steps import MARKUP, PHONE, lose_answer, slow_answers, visit
from tests.browser.taps import press, submit, tap
from tests.end_to_end.processes import wait_until
from tests.kit.mosquitto import Mosquitto
from tests.kit.relays import Tasmota
from tests.node.dashboard import test_controls, test_preview
from tests.node.devices.setups import data, report


def values(place, holon):
    return {each.name: list(each.steps) or each.value for each in place(holon.settings)}


def test_an_operator_changes_controls_and_loses_neither_their_typing_nor_somebody_elses_change(place):
    config = test_controls.BED.replace("beds = {", f'beds = {{ label = "{MARKUP}",')
    bed = place(place.machine.holon, "bed", config=config)
    page = place.log_in("ben", "operate", **PHONE)
    visit(page, "Controls")
    dry, row = page.get_by_label("Water below", exact=True), page.locator("#control-dry-row")
    dry.fill("400")
    page.get_by_label(MARKUP, exact=True).fill("3")
    press(page, "Save")
    expect(row.locator(".bad-text")).to_contain_text("100")
    expect(dry).to_be_focused()
    dry.fill("32,5 %")
    expect(row).to_contain_text("Saving makes it 32.5\xa0%")
    page.get_by_label("Outdoors", exact=True).select_option("Yes")
    page.get_by_label("Tue").check()
    page.get_by_label("Names").fill("a, b\nc")
    page.get_by_label("Heat, step 1: Reached over").fill("1h30")
    page.locator("#control-heat-row").get_by_role("button", name="Add a step").click()
    page.keyboard.type("noon")
    page.keyboard.press("Tab")
    page.keyboard.type("72 F")
    place(bed.set, "dry", 35)
    visit(page, "History")
    page.reload()
    visit(page, "Controls")
    expect(dry).to_have_value("32,5 %")
    expect(row).to_contain_text("While you were editing, the owner changed this to 35\xa0%")
    check_accessible(page)
    press(page, "Save")
    expect(dry).to_be_focused()
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    assert values(place, bed)["dry"] == 35
    press(page, "Keep mine")
    with slow_answers(page, "view.save_controls") as until_asked:
        dry.press("Enter")
        until_asked()
        page.get_by_label(MARKUP, exact=True).fill("4")
        page.get_by_label("Outdoors", exact=True).select_option("No")  # as it was before
    expect(row).to_contain_text("Changed by ben")
    expect(dry).to_have_value("32.5")
    expect(page.get_by_label(MARKUP, exact=True)).to_have_value("4")
    expect(page.locator("#control-outdoors-row")).to_contain_text("It is yes.")
    saved = values(place, bed)
    assert [saved[each] for each in ("dry", "beds", "outdoors", "names")] == [32.5, 3, True, ["a", "b", "c"]]
    assert saved["days"] == ["Mon", "Tue"]
    assert [each["from"] for each in saved["heat"]] == ["06:00", "12:00", "20:00"]
    assert (saved["heat"][0]["ramp"], round(saved["heat"][1]["value"])) == ("1h30m", 22)
    press(page, "Discard")
    place(bed.set, "beds", 7)
    expect(page.get_by_label(MARKUP, exact=True)).to_have_value("7")
    page.get_by_label("Opens", exact=True).fill("09:00")
    press(page, "Save")
    expect(page.locator("#control-opens-row .bad-text")).to_contain_text("Two steps")
    page.get_by_label("Closes", exact=True).fill("06:00")
    expect(page.locator(".control .bad-text")).to_have_count(0)

    viewer = place.log_in("vera", "view")
    visit(viewer, "Controls")
    expect(viewer.locator("#control-dry-row")).to_contain_text("32.5\xa0%")
    expect(viewer.locator("main").locator("input, select, textarea, button")).to_have_count(0)


def test_a_preview_says_what_a_change_would_have_done_and_how_little_it_rests_on(place, monkeypatch):
    monkeypatch.setattr(replay_process, "NICENESS", 1)
    place(place.cluster.plug, Tasmota("valve1"))
    bed = place(place.machine.holon, "bed", config=test_preview.BED)
    wait_until(lambda: place(bed.outputs.status, "valve").confirmed == "off", "the broker is reached")
    for soil in (40, 28, 33, 34, 41):
        place(report, place.cluster, "zigbee2mqtt/bed1", {"soil_moisture": soil})
        wait_until(lambda soil=soil: soil in place(data, bed, "sensor.reading", "value"), "it is recorded")
        place.machine.clock.offset_ms += 6 * 3_600_000
    page = place.log_in("ben", "operate", **PHONE)
    visit(page, "Controls")
    page.get_by_label("Water below", exact=True).fill("35")
    press(page, "Preview…")
    dialog = page.locator("dialog")
    expect(dialog).to_contain_text("In the last 30 hours this would have watered 3 times, not 1.")
    for words in ("not the whole week", "only 5 readings", "do not respond to the outputs"):
        expect(dialog).to_contain_text(words)
    check_accessible(page)
    with page.expect_request("**/view/preview?*") as longer:
        dialog.get_by_label("30 days").check()
    with page.expect_event("requestfailed", lambda request: request is longer.value):  # it is abandoned
        submit(page, "Save")
    expect(page.get_by_text("Saved. Water below: 35\xa0%")).to_be_visible()
    assert values(place, bed)["dry"] == 35


def test_an_owner_makes_a_part_from_scanned_devices_and_connects_it(place, tmp_path):
    with Mosquitto(tmp_path / "mosquitto") as broker:
        place.machine.equipment.broker = broker
        relay = place(broker.plug, place.cluster.nursery, Tasmota("valve2"))
        place(broker.publish, "zigbee2mqtt/Bed 2", '{"soil_moisture": 41}', retain=True)
        place(place.machine.node.template.new, "house", "greenhouse")
        page = place.log_in("anna", **PHONE)
        visit(page, "Controls")
        press(page, "New part…")
        expect(page.get_by_role("button", name="Irrigation")).to_be_visible()
        check_accessible(page)
        tap(page.get_by_role("button", name="Irrigation"))
        page.get_by_label("Its name").fill("bed2")
        page.get_by_label("Its port").fill(str(broker.tls_port))
        press(page, "Look for devices")
        expect(page.locator(".scan")).to_contain_text("out of reach")
        expect(page.locator(".scan")).not_to_contain_text("battery")
        page.get_by_label("Its port").fill(str(broker.port))
        page.get_by_label("Your username").fill("grower")
        page.get_by_label("Its password").fill("HUSH horse")
        press(page, "Look for devices")
        page.get_by_label("Pick from the scan: The soil").select_option(
            label="zigbee2mqtt: Bed 2, soil_moisture · was 41"
        )
        page.get_by_label("Pick from the scan: The valve").select_option("tasmota=valve2")
        page.get_by_label("Water when the soil").fill("300")
        press(page, "Review")
        expect(page.locator(".question:has([aria-invalid=true])")).to_contain_text("99")
        check_accessible(page)
        assert "HUSH" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
        page.keyboard.press("Escape")
        page.evaluate("location.hash += '?as=house'")  # the draft does not depend on the address
        press(page, "New part…")
        tap(page.get_by_role("button", name="Irrigation"))
        page.get_by_label("Its password").fill("HUSH horse")
        page.get_by_label("Water when the soil").fill("25 %")
        press(page, "Review")
        expect(page.locator("dialog")).to_contain_text("read soil, switch valve")
        check_accessible(page)
        lose_answer(page, "template.new")
        press(page, "Create")
        expect(page.locator(".complaint")).to_contain_text("did not answer")
        submit(page, "Create")
        expect(page.locator(".next")).to_contain_text("It is not connected with anna, house yet.")
        press(page, "Connect…")
        expect(page.locator("dialog")).to_contain_text(
            "house may then see present and past readings, stop outputs."
        )
        check_accessible(page)
        submit(page, "Connect")
        expect(page.locator(".next")).to_contain_text("It is connected with anna, house.")
        bed = place.machine.node.holon("bed2")
        assert values(place, bed)["dry_below"] == 25 and "HUSH" not in place(bed.config).text
        assert place(bed.secret.list) == ["MQTT"]
        wait_until(lambda: place(bed.outputs.status, "valve").confirmed == "off", "the valve is heard")
        place(bed.arm)
        place(broker.publish, "zigbee2mqtt/Bed 2", '{"soil_moisture": 20}')
        wait_until(lambda: relay.is_on, "the new part waters")
        place(place.machine.node.stop_all)
