"""Plugins' own pages, and the editor's desk."""

from playwright.sync_api import expect

from tests.browser.steps import MARKUP, connect, press, visit
from tests.node.automation.sandbox.servers import WebServer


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
