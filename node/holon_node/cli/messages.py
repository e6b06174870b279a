"""`send`."""

import sys
from typing import Annotated, Any

import typer

from holon_node.cli import output
from holon_node.cli.attachments import Files, upload
from holon_node.cli.client import Client
from holon_node.cli.lines import batches
from holon_node.cli.options import As, Cause, Data, Json, Key, Peer, duration, examples, read_json
from holon_node.core import line_hash
from holon_node.core.errors import HolonError

app = typer.Typer()


@app.command(
    epilog=examples(
        "send tank 'How full are you?'",
        """send valve --data '{"open": true}' --expires 5m""",
        "send anna 'The draft' --file draft.md",
        "send tank --lines --key march < readings.txt",
    )
)
def send(
    context: typer.Context,
    peer: Peer,
    text: Annotated[str | None, typer.Argument(metavar="[TEXT]")] = None,
    lines: Annotated[bool, typer.Option("--lines", help="Send each line of stdin.")] = False,
    data: Data = None,
    files: Files = None,
    expires: Annotated[str | None, duration("Drop it if it has not arrived by then.")] = None,
    key: Key = None,
    cause: Cause = None,
    acting: As = None,
    as_json: Json = False,
) -> None:
    """Send a message. It returns once that is stored here, and the node delivers it exactly once."""
    if lines == (text is not None or data is not None or bool(files)) or (lines and cause is not None):
        raise typer.BadParameter(
            "give TEXT, --data or --file, or else --lines with none of those and no --cause"
        )
    client = Client(context, acting)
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
    output.show(sent, as_json, lambda _: output.say(words))
    if not sent["permitted"]:
        output.warn(f"{peer} does not allow this holon to send messages, so expect a message.refused event.")


class _OtherLines(Exception):
    pass


def _check_same(before: Any, running_hash: bytes) -> None:
    if running_hash.hex() != before["hash"]:
        raise _OtherLines


def _send_lines(client: Client, peer: str, expires: str | None, key: str | None) -> Any:
    # With no lines yet, so that a wrong peer is reported before a slow pipe speaks.
    sent = before = client.call("send_lines", peer=peer, lines=[], key=key)
    count, running_hash = 0, b""
    try:
        for batch in batches(sys.stdin.fileno()):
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
