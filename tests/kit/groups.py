"""Groups in a line: `await holon.apply(group("g", code("1 + 1"), on="go"))`."""

import json

from tests.kit.cluster import settle

TALLY = '''"""Counts, and takes its time over it."""
from holon import function, saved, sleep

@function(effect="once")
def add(name: str = "total", seconds: float = 0) -> int:
    saved[name] = saved.get(name, 0) + 1
    sleep(seconds)
    return saved[name]

@function(effect="once")
def jam() -> None:
    saved["jams"] = saved.get("jams", 0) + 1
    raise OSError("jammed")

@function(effect="read")
def counts() -> dict[str, int]:
    return dict(saved.items())
'''


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items()) + " }"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list | tuple) else json.dumps(value)


def group(name, *tracks, **keys):
    return f"[groups.{name}]\n" + "".join(f"{k} = {toml(v)}\n" for k, v in {**keys, "tracks": tracks}.items())


def code(source, name="work", **keys):
    return {"name": name, "code": source, **keys}


def wait(name="wait", *, keys=None, **wait_for):
    return {"name": name, "wait_for": wait_for, **(keys or {})}


async def emit(holon, type="go", seconds=1, **data):
    """And lets the groups take it."""
    seq = (await holon.emit(type, data)).seq
    await settle(seconds)
    return seq


async def states(holon, name=None):
    return [each.state for each in await holon.run.list(group=name)]


async def last_run(holon, name=None):
    return await holon.run.show((await holon.run.list(group=name))[-1].id)


async def tracks(holon, name=None):
    return {each.name: each.state for each in (await last_run(holon, name)).tracks}


async def values(holon, name=None):
    """Of the runs that completed, in the order in which they did."""
    ended = await holon.history("run.completed")
    return [each.data.get("value") for each in ended if name in (None, each.data["group"])]


async def alerts(holon):
    return [each.data["text"] for each in await holon.history(stream="alerts")]


async def counts(holon):
    return (await holon.plugin.call("tally", "counts")).value
