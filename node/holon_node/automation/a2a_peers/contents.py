"""Converts a move's text, data and files into a message for the agent, and its answers into a move's."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import trio
from pydantic_core import from_json, to_json

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_peers import http
from holon_node.automation.a2a_peers.client import ANSWER_S, Client
from holon_node.core.errors import HolonError
from holon_node.core.operations import Call
from holon_node.peering.attachments import Attached
from holon_node.peering.attachments import operations as attachments
from holon_protocol.attachments import FILES
from holon_protocol.packed import unpacked

FILES_BYTES = 16 * 1024 * 1024  # together, in one move
INLINE_BYTES = 512 * 1024  # longer text or data becomes a file, since a move holds 2 MiB

_FILES_WAIT = "10m"  # for files that the requester is itself still receiving


@dataclass(frozen=True)
class Said:
    """What the agent said, with its files stored."""

    text: str = ""
    data: Any = None
    files: Sequence[Attached] = ()


async def parts_for(
    call: Call, client: Client, text: str, data: Any, files: Sequence[Attached]
) -> tuple[a2a.Part, ...]:
    if sum(each.size for each in files) > FILES_BYTES:
        raise HolonError(
            "refused", f"An A2A agent can be sent at most {FILES_BYTES >> 20} MiB of files at once."
        )
    read = []
    for each in files:
        blob = await attachments.whole(call, each, _FILES_WAIT)
        read.append(a2a.File(each.name, attachments.content_of(call.scope(), blob, 0, blob.size)))
    data = unpacked(data)
    if data is not None and not client.agent.takes_data:  # it would pass over a data part
        written = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        text, data = f"{text}\n\n{written}".strip(), None
    return tuple(a2a.write_parts(text, data, read))


def parts_of(artifacts: Sequence[a2a.Artifact]) -> list[a2a.Part]:
    """An artifact is streamed in chunks, each a part of its own, so neighbours of one kind are joined."""
    parts = []
    for artifact in artifacts:
        runs: list[list[a2a.Part]] = []
        for part in artifact.parts:
            if runs and _continues(runs[-1][0], part):
                runs[-1].append(part)
            else:
                runs.append([part])
        for run in runs:
            first, name = run[0], run[0].filename or artifact.name
            if first.text is not None:
                parts.append(a2a.Part(text="".join(each.text or "" for each in run)))
            elif first.raw is not None:
                raw = b"".join(each.raw or b"" for each in run)
                parts.append(a2a.Part(raw=raw, filename=name, media_type=first.media_type))
            else:
                parts.append(first)
    return parts


def _continues(first: a2a.Part, part: a2a.Part) -> bool:
    if first.raw is not None and part.raw is not None:
        return bool(first.filename) and part.filename in (first.filename, "")
    return first.text is not None and part.text is not None


async def take_in(call: Call, client: Client, parts: Sequence[a2a.Part]) -> Said:
    """Fetches the files that are given by URL, and stores all. Raises HolonError if there is too much."""
    if sum(each.raw is not None or bool(each.url) for each in parts) > FILES:
        raise HolonError("refused", f"The agent sent more than {FILES} files at once.")
    room, fetched = FILES_BYTES - sum(len(each.raw or b"") for each in parts), []
    for part in parts:
        fetched.append(await _fetch(client, part, room) if part.url else part)
        room -= len(fetched[-1].raw or b"") if part.url else 0
    contents = a2a.read_parts(fetched)
    if len(text := contents.text.encode()) > INLINE_BYTES:
        files = [*contents.files, a2a.File("text.txt", text)]
        contents = replace(contents, text="The text is long, and is attached as text.txt.", files=files)
    if len(data := to_json(contents.data)) > INLINE_BYTES:
        text_with_note = f"{contents.text}\nThe data is large, and is attached as data.json.".strip()
        contents = a2a.Contents(text_with_note, None, [*contents.files, a2a.File("data.json", data)], [])
    if sum(len(each.content) for each in contents.files) > FILES_BYTES:
        raise HolonError("refused", f"The agent sent more than {FILES_BYTES >> 20} MiB of files at once.")
    kept = [
        await call.decide(partial(attachments.keep, name=each.name, content=each.content))
        for each in contents.files
    ]
    return Said(contents.text, contents.data, kept)


async def _fetch(client: Client, part: a2a.Part, most_bytes: int) -> a2a.Part:
    """A file that cannot be fetched stays a link in the text, so the rest of the result is not lost."""
    assert part.url is not None
    why = f"It did not arrive in {ANSWER_S:g} s."
    try:
        url = client.site.locate(part.url, client.agent.url, "Its link")
        with trio.move_on_after(ANSWER_S):
            async with client.site.request("GET", url, {}, silence_s=ANSWER_S) as response:
                why = f"The answer was HTTP {response.status_code}."
                if response.status_code == 200:
                    return a2a.Part(
                        raw=await http.read_body(response, max(0, most_bytes)),
                        filename=part.filename or unquote(url.path),
                        media_type=part.media_type or response.headers.get("content-type", ""),
                    )
    except http.AgentError as error:
        why = error.problem
    return a2a.Part(text=f"[A file was not fetched: {part.url[:2000]} {why}]")


def as_result(said: Said, *, has_schema: bool) -> tuple[Any, str]:
    """The result and its remark. Models write JSON as text, often in a code fence."""
    if said.data is not None:
        return said.data, said.text
    if has_schema:
        try:
            bare = said.text.strip().removeprefix("```json").strip("`")
            return from_json(bare, allow_inf_nan=False), ""
        except ValueError:
            pass  # the requester's check of the schema says so
    return said.text or None, ""
