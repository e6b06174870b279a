"""HTTP by origin, and secrets on their way out."""

import gzip
import threading

import trio

from tests.node.automation.sandbox.guests import error, value

SECRET = "s3cr3t/+ value"


async def test_a_request_reaches_only_a_granted_origin(live, web):
    web.pages["/echo"] = lambda request: (201, {"content-encoding": "gzip"}, gzip.compress(request.body))
    source = f"r = http.post('{web.origin}/echo?a=1', params={{'b': 2}}, json={{'é': 1}})\nr.status, r.json()"
    assert f"lacks the grant {web.grant}" in await error(live, source)
    assert web.requests == []
    assert await value(live, source, may=[web.grant]) == [201, {"é": 1}]
    assert web.requests[0].path == "/echo?a=1&b=2"


async def test_a_redirect_to_an_ungranted_origin_is_never_followed(live, web, other_web):
    web.serve("/first", status=301, location="/second")
    web.serve("/second", status=307, location=other_web.serve("/there", b"arrived"))
    await live.secret.set("KEY", SECRET)
    source = f"http.get('{web.origin}/first', headers={{'x-key': secret('KEY')}}).text"
    may = [web.grant, f"secret:KEY@{web.origin}"]
    assert f"redirected to {other_web.origin}, and this code lacks" in await error(live, source, may=may)
    assert other_web.requests == []
    assert await value(live, source, may=[*may, other_web.grant]) == "arrived"
    assert web.requests[-1].headers["x-key"] == SECRET
    assert "x-key" not in other_web.requests[0].headers


async def test_a_bad_request_or_answer_is_named(live, web):
    circle = web.serve("/circle", status=302, location="/circle")
    bomb = web.serve("/bomb", gzip.compress(bytes(20 << 20)), content_encoding="gzip")
    for source, words in {
        f"http.get({circle!r})": "more than 5 times",
        f"http.get({bomb!r})": "larger than 4 MiB",
        f"http.get({web.serve('/cut', b'a', content_length=9)!r})": "failed",
        f"http.get({web.serve('/file', status=302, location='file:///note')!r})": "must start with https://",
        f"http.get({circle!r}, headers={{'Host': 'other'}})": "sets the header host",
        f"http.get({circle!r}, headers={{'a': 'b\\r\\nc: d'}})": "does not allow",
        f"http.get({circle.replace('//', '//me:pw@')!r})": "a login goes in a header",
        f"http.get('{web.origin}/none').raise_for_status()": "status 404",
    }.items():
        assert words in await error(live, source, may=[web.grant])


async def test_cancellation_ends_a_request_that_hangs(live, web):
    released = threading.Event()
    web.pages["/hang"] = lambda request: released.wait() and (200, {}, b"")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(
            lambda: live.code(f"http.get('{web.origin}/hang')\nemit('after')", may=[web.grant])
        )
        while not web.requests:
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    released.set()
    assert await value(live, "len(events(type='after').events)") == 0


async def test_a_secret_goes_only_where_it_may_and_the_guest_and_the_store_never_see_it(
    live, web, other_web, caplog
):
    caplog.set_level("DEBUG", "httpx")
    web.pages["/echo"] = lambda r: (
        200,
        {"x-seen": r.headers.get("authorization", "")},
        f"{r.path} {SECRET}".encode(),
    )
    may = [web.grant, other_web.grant, f"secret:KEY@{web.origin}"]
    options = "headers={'authorization': 'Bearer ' + secret('KEY')}, params={'k': secret('KEY')}"
    source = f"""
    r = http.get("{web.origin}/echo", {options})
    emit("got", dict(text=r.text))
    r.text, r.headers["x-seen"], r.url
    """
    assert "holon-node secret set KEY" in await error(live, source, may=may)
    assert await live.secret.set("KEY", SECRET) == await live.secret.list() == ["KEY"]
    seen = await value(live, source, may=may)
    assert seen == ["/echo?k=[secret] [secret]", "Bearer [secret]", f"{web.origin}/echo?k=[secret]"]
    assert web.requests[0].headers["authorization"] == f"Bearer {SECRET}"
    assert await value(live, f"http.get('{web.origin}/echo').text", may=may) == "/echo [secret]"
    assert "lacks the grant secret:KEY@" in await error(
        live, f"http.get('{other_web.origin}', {options})", may=may
    )
    assert other_web.requests == []
    assert "join it with +" in await error(live, "f\"{secret('KEY')}\"")
    assert await live.secret.remove("KEY") == []
    assert "s3cr3t" not in repr(live.machine.store.contents()) + caplog.text
