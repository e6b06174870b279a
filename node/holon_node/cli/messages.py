"""`send`: one message, or each line of stdin as a message."""

import codecs
import os
import select
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.attachments import Files, upload
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import Cause, Data, Key, Peer, duration, examples, read_json
from holon_node.core import line_hash
from holon_node.core.errors import HolonError

app = Commands()

BATCH_LINES = 500
BATCH_CHARACTERS = 256 * 1024
LINE_CHARACTERS = 2 * 1024 * 1024
_READ_BYTES = 1024 * 1024


@app.command(
    epilog=examples(
        "send tank 'How full are you?'",
        """send valve --data '{"open": true}' --expires 5m""",
        "send anna 'The draft' --file draft.md",
        "send tank --lines --key march < readings.txt",
    )
)
def send(
    client: Client,
    peer: Peer,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]")] = None,
    lines: Annotated[bool, typer.Option("--lines", help="Send each line of stdin as a message.")] = False,
    data: Data = None,
    files: Files = None,
    expires: Annotated[str | None, duration("Drop it if it has not arrived by then.")] = None,
    key: Key = None,
    cause: Cause = None,
) -> None:
    """Send a message. The command returns once it is stored, and the node then delivers it exactly once."""
    if lines == (text is not None or data is not None or bool(files)) or (lines and cause is not None):
        raise typer.BadParameter(
            "give TEXT, --data or --file, or else --lines with none of those and no --cause"
        )
    if lines:
        sent = _send_lines(client, peer, expires, key)
        earlier = sent["total"] - sent["count"]
        words = (
            f"Lines stored for {peer}: {sent['count']:,}{f', after {earlier:,} earlier' if earlier else ''}."
        )
    else:
        given = read_json(data, "--data")
        sent = client.call(
            "send",
            peer=peer,
            text=text,
            data=given,
            files=upload(client, files),
            expires=expires,
            key=key,
            cause=cause,
        )
        words = f"Stored for {peer}, as event {sent['seq']}."
    client.show(sent, words)
    if not sent["permitted"]:
        console.warn(f"{peer} does not allow this holon to send messages, so expect a message.refused event.")


class _OtherLines(Exception):
    pass


def _check_same(before: Any, running_hash: bytes) -> None:
    if running_hash.hex() != before["hash"]:
        raise _OtherLines


def _send_lines(client: Client, peer: str, expires: str | None, key: str | None) -> Any:
    # With no lines yet, so that a wrong peer is reported without waiting for a slow pipe.
    sent = before = client.call("send_lines", peer=peer, lines=[], key=key)
    count, running_hash = 0, b""
    try:
        for batch in _batches(sys.stdin.fileno()):
            repeated = batch[: max(0, before["total"] - count)]
            for line in repeated:
                running_hash = line_hash.extend(running_hash, before["peer"], line)
            count += len(repeated)
            if fresh := batch[len(repeated) :]:
                _check_same(before, running_hash)
                sent = client.call(
                    "send_lines", peer=before["peer"], lines=fresh, expires=expires, key=key, start=count
                )
                count += len(fresh)
        _check_same(before, running_hash)
    except _OtherLines:
        problem = f"{before['total']:,} other lines were already sent under that key, so none of these was."
        raise HolonError("refused", problem, "Use a new key.") from None
    except HolonError as error:
        stored = (
            f"{'At least the' if error.code == 'interrupted' else 'The'} first {count:,} lines are stored."
        )
        raise HolonError(error.code, f"{error.problem}\n{stored}", error.fix) from None
    return {**sent, "count": count - before["total"], "total": count}


def _batches(descriptor: int) -> Iterator[list[str]]:
    """Batches as many lines as have come, so that a line from a slow pipe is sent at once.

    Every line before a bad one is yielded first, so that the count of those sent is exact.
    """
    batch: list[str] = []
    characters = 0
    try:
        for line in _lines(descriptor):
            size = 0 if line is None else len(line)
            if batch and (line is None or len(batch) >= BATCH_LINES or characters + size > BATCH_CHARACTERS):
                yield batch
                batch, characters = [], 0
            if line is not None:
                batch.append(line)
                characters += size
    except HolonError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def _lines(descriptor: int) -> Iterator[str | None]:
    """None means that the next line has not come yet."""
    data = os.read(descriptor, _READ_BYTES)
    # PowerShell redirects as UTF-16.
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16" if utf16 else "utf-8-sig")("surrogateescape")
    rest, number = "", 0
    while True:
        try:
            *lines, rest = (rest + decoder.decode(data, final=not data)).split("\n")
        except UnicodeError:
            raise _bad_line(number + 1, "is not valid UTF-16") from None
        if rest and (not data or len(rest) > LINE_CHARACTERS):
            lines.append(rest)
        for line in lines:
            number += 1
            yield _checked(line.removesuffix("\r"), number)
        if not data:
            return
        if not select.select([descriptor], [], [], 0)[0]:
            yield None
        data = os.read(descriptor, _READ_BYTES)


def _checked(line: str, number: int) -> str:
    if len(line) > LINE_CHARACTERS:
        raise _bad_line(number, f"is longer than {LINE_CHARACTERS >> 20} MiB")
    try:
        line.encode()
    except UnicodeEncodeError:
        raise _bad_line(number, "is not UTF-8 text") from None
    return line


def _bad_line(number: int, problem: str) -> HolonError:
    return HolonError("invalid", f"Line {number} {problem}.", "Correct it, and send from that line on.")
