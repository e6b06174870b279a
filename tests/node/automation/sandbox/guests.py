"""Short ways to run code and add plugins."""

import textwrap
from base64 import b64encode

import trio

from holon_plugins import Folder, bundled
from holon_plugins.folders import OWN, zipped

TALLY = '''"""Counts things."""
from holon import function, saved

@function(effect="once")
def add(amount: int) -> int:
    """Adds to the total, and returns it."""
    saved["total"] = saved.get("total", 0) + amount
    return saved["total"]
'''


async def value(holon, source, **options):
    outcome = await holon.code(textwrap.dedent(source), **options)
    assert outcome.error is None, outcome.error.traceback or outcome.error.message
    return outcome.value


async def error(holon, source, **options):
    outcome = await holon.code(textwrap.dedent(source), **options)
    assert outcome.error is not None, outcome.value
    return outcome.error.message


async def add(holon, name, body, **options):
    return await holon.plugin.add(
        f"{name}.py", source=f"from holon import *\n{textwrap.dedent(body)}", **options
    )


async def add_folder(holon, name, files, **options):
    encoded = {path: each.encode() if isinstance(each, str) else each for path, each in files.items()}
    return await holon.plugin.add(f"{name}.zip", base64=b64encode(zipped(encoded)).decode(), **options)


async def add_changed(holon, name, changes, **options):
    """A bundled folder, with some of its text replaced."""
    folder = Folder(bundled()[name].content)
    files = {path.removeprefix(OWN): folder.source(path) for path in folder.files}
    for old, new in dict(changes).items():
        assert any(old in each for each in files.values())
        files = {path: each.replace(old, new) for path, each in files.items()}
    return await add_folder(holon, name, files, **options)


async def data_of(holon, event_type):
    return [each.data for each in await holon.history(event_type)]


async def until(look):
    with trio.fail_after(120):
        while not (found := await look()):
            await trio.sleep(0.01)
    return found


async def recorded(holon, event_type, times=1, **fields):
    """Waits for that many events with these fields, and gives the last one's data."""

    async def look():
        found = [each for each in await data_of(holon, event_type) if fields.items() <= each.items()]
        return found[times - 1 :]

    return (await until(look))[0]
