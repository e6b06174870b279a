"""Peers and trust in a browser."""

from playwright.sync_api import expect

from holon_node.core.operations import Call
from holon_node.peering.connections import peers
from holon_protocol.connections import State
from holon_protocol.identity import Key, id_of
from tests.browser.accessibility import check_accessible
from tests.browser.steps import MARKUP, PHONE, connect, visit
from tests.browser.taps import press, submit
from tests.end_to_end.processes import wait_until
from tests.node.devices.setups import SOIL, report


def test_a_peers_accountabilities_stand_beside_its_charter_as_its_own_claims(place):
    check = f'[accountabilities.moist]\nsays = "{MARKUP}"\nsensor = "soil"\nabove = 20\n'
    page, bed = place.log_in("anna", "view", **PHONE), place(place.cluster.holon, "bed", config=SOIL + check)
    place(bed.join, place(place.machine.node.holon("anna").invite).ticket, allow="observe")
    place(report, place.cluster, "zigbee2mqtt/bed1", {"soil_moisture": 6})
    visit(page, "Network")
    card = page.locator("section.card", has_text="What it says of itself")
    for words in ("Its own claims", MARKUP, "Broken", "soil is at 6 %"):
        expect(card).to_contain_text(words)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.evaluate(
        """() => {
            document.querySelector(".unit-mark").style.left = "0";
            dispatchEvent(new Event("resize"));
            return document.querySelector(".unit-mark").style.left === "50%";
        }"""
    ), "the picture is not laid out anew at once"


def rated(place, requester, worker, domain, verdict, why):
    task = place(requester.task.offer, worker.id, f"Some {domain}", domain=domain).id
    wait_until(lambda: task in [each.id for each in place(worker.task.list).tasks], "the offer arrives")
    place(worker.task.accept, task)
    place(worker.task.complete, task, "Done")
    place(requester.task.wait, task)
    place(requester.task.rate, task, verdict, why=why)
    return task


def test_trust_reads_true_for_each_domain_and_a_peer_is_disconnected_blocked_and_found_again(place):
    page, tank = place.log_in("anna", "operate", **PHONE), place(place.cluster.holon, "tank")
    anna = place.machine.node.holon("anna")
    connect(place, tank)
    rated(place, anna, tank, "water", "good", "Prompt")
    task = rated(place, anna, tank, "dosing", "bad", MARKUP)
    visit(page, "Network")
    water, dosing = (page.get_by_role("region", name=f"Trust in {each}") for each in ("water", "dosing"))
    expect(water).to_contain_text("Prompt")
    for words in ("Go through. But it is not picked automatically.", "Are let in.", MARKUP):
        expect(dosing).to_contain_text(words)
    place(anna.task.offer, "tank", "It does go through", domain="dosing")
    assert task in dosing.get_by_role("link", name="Task").get_attribute("href")
    check_accessible(page)

    press(page, "Change…")
    page.locator("dialog input[value=observe]").check()
    place(anna.allow, "tank", remove=["message"])
    submit(page, "Save")
    press(page, "Edit role…")
    page.get_by_label("Purpose").fill("Mine")
    place(anna.role, "tank", purpose="Theirs", domains=["water"])
    press(page, "Save")
    expect(page.locator(".complaint")).to_contain_text("Theirs")
    submit(page, "Save")
    (peer,) = place(anna.peers)
    assert (set(peer.allowed), peer.role.purpose, list(peer.role.domains)) == (
        {"task", "observe"},
        "Mine",
        ["water"],
    )

    press(page, "Disconnect…")
    expect(page.locator("dialog")).to_contain_text("1 task between them is open")
    check_accessible(page)
    submit(page, "Disconnect")
    expect(dosing).to_contain_text("not connected")
    press(page, "Block…")
    submit(page, "Block")
    assert [each.state for each in place(anna.peers, all=True)] == ["blocked"]

    def meet(step):
        for number in range(120):
            peers.save(
                step,
                peers.PeerRecord(
                    id=id_of(Key(bytes([number]) * 32).public), name=f"p{number:03}", state=State.CONNECTED
                ),
            )

    place(Call(place.machine.runtime, "anna").decide, meet)
    page.get_by_role("link", name="List", exact=True).click()
    for first in ("p050", "p100"):
        page.get_by_role("link", name="Further names").click()
        expect(page.locator("a.row").first).to_contain_text(first)
    check_accessible(page)
    page.get_by_label("Part of a name").fill("119")
    page.keyboard.press("Enter")
    expect(page.locator("a.row")).to_have_count(1)
    page.locator("a.row").click()
    expect(page.get_by_role("heading", name="p119")).to_be_visible()
    page.get_by_role("link", name="The list").click()
    page.get_by_role("link", name="Former and blocked").click()
    page.get_by_role("link", name="tank").click()
    press(page, "Unblock…")
    submit(page, "Unblock")
    expect(page.locator(".heading.second")).to_contain_text("Disconnected")
