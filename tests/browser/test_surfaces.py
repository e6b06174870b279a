"""Plugins' own pages, and the editor's desk."""

from playwright.sync_api import expect

from tests.browser.accessibility import check_accessible
from tests.browser.steps import MARKUP, PHONE, connect, press, visit
from tests.end_to_end.processes import wait_until
from tests.node.automation.sandbox.servers import WebServer


def test_two_clicks_on_approve_approve_one_draft_and_typed_notes_are_never_lost(place):
    page, press_ = place.log_in("anna"), place(place.cluster.holon, "press")
    connect(place, press_)
    anna, desk = place.machine.node.holon("anna"), page.frame_locator("iframe")
    place(anna.plugin.add, "desk", grant=["attachment.read"])
    visit(page, "Inbox")
    press(page, "Grant")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    visit(page, "Editor's desk")
    expect(desk.get_by_text("The desk is clear")).to_be_visible()

    def offer(title, **given):
        file = place(press_.attachment.add, "draft.md", text=f"# {title}\n\n{MARKUP}")
        return place(press_.task.offer, "anna", title, domain="approval", files=[file], **given)

    first = offer("Rain")
    expect(desk.locator("article p")).to_have_text(MARKUP)
    notes, approve = desk.get_by_label("Notes for the writer"), desk.get_by_role("button", name="Approve")
    notes.fill("Lovely")
    second = offer("Beans", input={"round": "x", "team": [], "earlier_notes": [7]})
    desk.get_by_role("button", name="Beans").click()
    expect(desk.locator("article h2")).to_have_text("Beans")
    notes.fill("Longer")
    visit(page, "History")
    page.reload()
    visit(page, "Editor's desk")
    expect(notes).to_have_value("Longer")
    desk.get_by_role("button", name="Rain").click()
    expect(notes).to_have_value("Lovely")
    expect(approve).to_be_disabled()  # nobody has read a draft that has only just appeared
    expect(approve).to_be_enabled()
    box = approve.bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 20, box["y"] + 20)
        page.wait_for_timeout(450)
    expect(desk.locator("#decided")).to_contain_text("anna approved it: Lovely")
    expect(desk.get_by_text("Another draft waits")).to_be_visible()
    assert [place(press_.state, each) for each in (first, second)] == ["completed", "offered"]
    assert ((done := place(press_.task.show, first.id)).result, done.text) == (True, "Lovely")
    assert [each.source for each in place(anna.events, type="surface.acted").events] == ["person:anna"]
    desk.get_by_role("button", name="Beans").click()
    place(press_.task.cancel, second.id)
    expect(desk.get_by_role("status")).to_contain_text("Your notes were not sent: Longer")


def test_the_desk_shows_the_round_the_notes_the_team_and_what_came_of_a_decision(place, tmp_path):
    (tmp_path / "rain.md").write_text("Rain falls on roofs.")
    node, anna = place.machine.node, place(place.machine.holon, "anna", human=True, domains=["approval"])
    page = place.log_in("anna", **PHONE)
    (site := tmp_path.with_name(f"{tmp_path.name}-site")).mkdir()
    place(node.template.new, "press", "press", answers={"site": str(site)})
    place(node.template.new, "ada", "researcher", answers={"library": str(tmp_path)})
    place(node.template.new, "walt", "writer")
    for name in ("ada", "walt", "anna"):
        ticket = place(node.holon("press").invite, allow="task").ticket
        place(node.holon(name).join, ticket, allow="task")
    place(anna.task.offer, "press", "Rain", domain="articles")
    (role,) = wait_until(lambda: place(anna.task.list, domain="membership").tasks, "anna is recruited")
    place(anna.task.accept, role.id)
    place(anna.plugin.add, "desk", grant=["task:approval", "attachment.read"])
    visit(page, "Editor's desk")
    desk = page.frame_locator("iframe")
    for number, notes in ((1, MARKUP), (2, "Warmer, please")):
        expect(desk.locator("#round")).to_have_text(f"Draft {number} of 3")
        expect(desk.get_by_text("ends the article")).to_be_hidden()
        desk.get_by_label("Notes for the writer").fill(notes)
        desk.get_by_role("button", name="Send back", exact=True).click()
    expect(desk.get_by_text("Sending it back ends the article")).to_be_visible()
    expect(desk.locator("#earlier q")).to_have_text([MARKUP, "Warmer, please"])
    expect(desk.locator("#team")).to_have_text("Research: ada · Writer: walt")
    expect(desk.locator("#decided .pill")).to_have_text("Rewritten")
    expect(desk.get_by_role("button", name="Approve")).to_be_enabled()
    check_accessible(page.frames[1])
    desk.get_by_role("button", name="Approve").click()
    expect(desk.locator("#decided .pill")).to_have_text("Published")
    assert len(list(site.iterdir())) == 1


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
