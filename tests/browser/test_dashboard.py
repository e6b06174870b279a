"""The dashboard, as people use it."""

import re
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.end_to_end.processes import wait_until
from tests.kit.groups import group, wait
from tests.kit.models import task
from tests.kit.relays import Tasmota
from tests.node.automation.agents.holons import go, thinker
from tests.node.automation.sandbox.servers import WebServer
from tests.node.devices.setups import SOIL, report, valve

PHONE = {"viewport": {"width": 360, "height": 740}}
MARKUP = "<img src=x onerror=alert(1)><b>"
SOAK = '[groups.soak]\non = "output.on"\ntracks = [{ name = "wait", wait_for = { delay = "1h" } }]\n'


def press(page, name):
    (page.locator("dialog") if page.locator("dialog").count() else page).get_by_role(
        "button", name=name, exact=True
    ).click()


def submit(page, verb):
    page.locator("dialog").get_by_role("button", name=verb, exact=True).click()
    expect(page.locator("dialog")).to_have_count(0)


def visit(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", name=name, level=1)).to_be_visible()


def greenhouse(place):
    relay = place(place.cluster.plug, Tasmota("valve1"))
    bed = place(place.machine.holon, "bed", config=valve(more='max_on = "5m"') + SOIL + SOAK)
    wait_until(lambda: place(bed.outputs.status, "valve").confirmed == "off", "the valve is heard")
    place(bed.arm)
    place(report, place.cluster, "zigbee2mqtt/bed1", {"soil_moisture": 27})
    return bed, relay


def connect(place, peer, person="anna"):
    ticket = place(peer.invite, allow="message,task").ticket
    place(place.machine.node.holon(person).join, ticket, allow="message,task")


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


def test_a_person_waters_a_bed_follows_its_cause_and_stops_everything(place):
    bed, relay = greenhouse(place)
    page = place.log_in("ben", "operate", **PHONE)
    expect(page.get_by_role("group", name="bed soil")).to_contain_text("27")
    press(page, "Switch on…")
    page.get_by_label("2 min").check()
    submit(page, "Switch on")
    expect(page.get_by_role("timer")).to_contain_text("1:")
    expect(page.get_by_role("group", name="bed valve")).to_contain_text("Confirmed")
    assert relay.is_on
    visit(page, "Arrangement")
    expect(page.get_by_role("button", name="Run of soak")).to_be_visible()
    press(page, "Pause soak")
    expect(page.get_by_role("button", name="Resume soak")).to_be_visible()
    assert place(bed.group.list)[0].state == "paused"
    visit(page, "History")
    page.get_by_role("link", name="Valve switched on for 2 min").click()
    expect(page.locator(".trail").first).to_contain_text("ben asked to switch on valve")
    press(page, "Stop all")
    press(page, "Stop everything")
    expect(page.get_by_role("heading", name="Stopped")).to_be_visible()
    assert not relay.is_on and not place(bed.outputs.status, "valve").armed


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
    press(page, "Account of vera")
    press(page, "Log out")
    expect(page.get_by_role("heading", name="Log in with a link")).to_be_visible()
    assert place(place.machine.node.web.logins) == []


def test_an_owner_edits_the_configuration_with_validation_and_a_diff(place):
    bed = place(place.machine.holon, "bed", config=SOAK)
    page = place.log_in("anna")
    visit(page, "Arrangement")
    press(page, "Edit configuration…")
    page.get_by_label("holon.toml").fill(SOAK + 'rets = "5m"\n')
    press(page, "Check and compare")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("rets")
    page.get_by_label("holon.toml").fill(changed := SOAK.replace("1h", "2h"))
    press(page, "Check and compare")
    expect(page.locator("del")).to_contain_text("1h")
    expect(page.locator("ins")).to_contain_text("2h")
    assert place(bed.config).text == SOAK
    submit(page, "Apply")
    assert place(bed.config).text == changed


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


def test_the_editor_sends_one_draft_back_and_approves_the_next(place):
    page, press_ = place.log_in("anna", "own"), place(place.cluster.holon, "press")
    anna = place.machine.node.holon("anna")
    connect(place, press_)
    place(anna.plugin.add, "desk", grant=["attachment.read"])
    visit(page, "Inbox")
    press(page, "Grant")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    visit(page, "Editor's desk")
    desk = page.frame_locator("iframe")
    expect(desk.get_by_text("The desk is clear")).to_be_visible()
    ends = []
    for text, notes, verb in ((MARKUP, "Too short", "Send back"), ("Rain is free.", "", "Approve")):
        file = place(press_.attachment.add, "draft.md", text=f"# Rain\n\n{text}")
        task = place(press_.task.offer, "anna", "Publish?", domain="approval", files=[file])
        expect(desk.locator("article p")).to_have_text(text)
        desk.get_by_label("Notes for the writer").fill(notes)
        desk.get_by_role("button", name=verb).click()
        ends.append(place(press_.task.wait, task.id))
    assert [(each.result, each.text) for each in ends] == [(False, "Too short"), (True, "")]
    assert [each.source for each in place(anna.events, type="surface.acted").events] == ["person:anna"] * 2


CURIOUS = """
<iframe srcdoc="<script>parent.inner = true</script>"></iframe><img src="OUTSIDE/image"><pre></pre>
<script>
  const attempts = {
    "own storage": () => localStorage.login,
    "parent's storage": () => parent.localStorage.login,
    "parent's page": () => parent.document.title,
    cookies: () => document.cookie,
    node: () => fetch("/v1/view/me", { method: "POST", mode: "no-cors" }),
    outside: () => fetch("OUTSIDE/fetch", { mode: "no-cors" }),
    "top window": () => (top.location = "OUTSIDE/top"),
    "new window": () => open("OUTSIDE/window").name,
    webrtc: () => new RTCPeerConnection(),
    "inner frame": () => document.querySelector("iframe").name,
    markup: () => (document.createElement("iframe").srcdoc = "<p>"),
    operation: () => holon.call("../../secret/list"),
    "own function": () => holon.call("hello"),
  };
  (async () => {
    const worked = [];
    for (const [name, attempt] of Object.entries(attempts)) {
      try { await attempt(); worked.push(name); } catch {}
    }
    document.querySelector("pre").textContent = `worked: ${worked}.`;
  })();
</script>
"""


def test_a_surface_reaches_neither_the_login_nor_the_network(place):
    page = place.log_in("anna")
    with WebServer() as outside:
        source = 'from holon import *\n@function(effect="read")\ndef hello() -> int: return 1\n'
        source += f"surface('Curious', {CURIOUS.replace('OUTSIDE', outside.origin)!r}, [hello])"
        place(place.machine.node.holon("anna").plugin.add, "curious.py", source=source)
        visit(page, "Curious")
        expect(page.frame_locator("iframe").locator("pre")).to_have_text("worked: own function.")
        frame = page.frames[1]
        assert page.evaluate("localStorage.login") not in frame.content() + frame.url
        with page.expect_console_message(lambda message: "frame-src" in message.text):
            frame.evaluate("address => { location = address }", f"{outside.origin}/itself")
        assert outside.requests == []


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


def test_a_charts_label_has_the_true_low_and_high_and_not_those_of_the_means(place):
    place(place.machine.holon, "bed", config='[sensors.air]\ntopic = "air"\nunit = "°C"')
    wait_until(lambda: place(place.machine.node.holon("bed").sensors.list), "the sensor is set up")
    for value in (18, 18, -2, 18, 18, 18):
        place(report, place.cluster, "air", str(value))
    page = place.open(place(place.machine.node.web.link, "anna").url)
    expect(page.locator("figure.chart figcaption")).to_contain_text(re.compile("[-\u2212]2 to 18 °C"))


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
