"""What makes a call to the outside the same call, when its track runs again."""

import trio

from tests.kit.groups import code, group


async def ended(holon):
    with trio.fail_after(120):
        while {each.state for each in await holon.run.list()} - {"failed", "interrupted"}:
            await trio.sleep(0.05)
    return {each.group: each.state for each in await holon.run.list()}


async def test_a_call_with_other_content_is_not_taken_for_the_recorded_one(live, web, tmp_path):
    url, folder = web.serve("/orders"), tmp_path / "notes"
    folder.mkdir()
    calls = {
        "same": f"http.post({url!r}, json='same', headers=dict(token=run.time))",
        "body": f"http.post({url!r}, json=run.time)",
        "params": f"http.request('POST', {url!r}, params=dict(at=run.time))",
        "text": "files.write('log', run.time, append=True)",
        "input": "commands.run(['cat'], input=run.time)",
    }
    may = [web.grant, f"files.write:{folder}", "command:cat"]
    await live.apply("".join(group(k, code(f"{v}\n1 / 0"), on="go", may=may) for k, v in calls.items()))
    seq = (await live.emit("go")).seq
    await live.events(type="run.failed", after=seq, wait="2m")
    assert await ended(live) == dict.fromkeys(calls, "failed")
    for run in await live.run.list():
        await live.run.retry(run.id)
    assert await ended(live) == {**dict.fromkeys(calls, "interrupted"), "same": "failed"}
    assert len(web.requests) == 3
