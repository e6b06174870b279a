"""The `attachment` commands, and the `--file` option of `send` and `task`."""

import hashlib
import os
import stat
import sys
from base64 import b64decode, b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.commands import Commands
from holon_node.cli.options import duration, examples
from holon_node.core.errors import HolonError, os_error_as, quoted

_PART_BYTES = 4 * 1024 * 1024

app = Commands(
    help="List, save and remove the files attached to messages and tasks.",
    epilog=examples("send anna 'The draft' --file draft.md", "attachment list", "attachment save draft.md"),
    no_args_is_help=True,
)

Files = Annotated[
    list[Path] | None, typer.Option("--file", metavar="PATH", help="A file to attach. Repeat for more.")
]
File = Annotated[str, typer.Argument(metavar="FILE", help="Its name, its hash, or a prefix of its hash.")]


def upload(client: Client, paths: list[Path] | None) -> list[Any] | None:
    """Uploads each file to the node. An interrupted upload is resumed."""
    return [_upload(client, path.expanduser()) for path in paths] if paths else None


def _upload(client: Client, path: Path) -> dict[str, Any]:
    with os_error_as("invalid", quoted(str(path)), "Check the path."):
        if not stat.S_ISREG(path.stat().st_mode):
            raise HolonError("invalid", f"{quoted(str(path))} is not a plain file.", "Zip a folder first.")
        with path.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()
            file: dict[str, Any] = {"name": path.name, "size": opened.tell(), "hash": digest}
            offset = client.call("attachment.upload", file=file)
            while offset < file["size"]:
                if not (part := os.pread(opened.fileno(), min(_PART_BYTES, file["size"] - offset), offset)):
                    raise HolonError(
                        "refused", f"{quoted(str(path))} changed while it was read.", "Try again."
                    )
                offset = client.call(
                    "attachment.upload", file=file, offset=offset, base64=b64encode(part).decode()
                )
    client.call("attachment.wait", file=file)
    return file


@app.command("list", epilog=examples("attachment list"))
def list_files(client: Client) -> None:
    """List the files, oldest first."""
    pages = list(client.pages("attachment.list"))
    files = sorted((file for page in pages for file in page["files"]), key=lambda file: file["time"])
    client.show(files, _say_files)
    if files and not client.as_json:
        used, limit = (console.size(pages[-1][key]) for key in ("used_bytes", "limit_bytes"))
        console.hint(f"They take {used} of {limit}.")


def _say_files(files: Any) -> None:
    rows = (
        (each["hash"][:12], each["name"], console.size(each["size"]), each["sender"] or "", _state(each))
        for each in files
    )
    console.table(("HASH", "NAME", "SIZE", "FROM", "STATE"), rows, "No files.")


def _state(file: Any) -> str:
    if file["state"] == "coming":
        return f"coming, {100 * file['received'] // max(file['size'], 1)} %"
    return f"missing: {file['problem']}" if file["problem"] else str(file["state"])


@app.command(epilog=examples("attachment save draft.md", "attachment save 9f86d081 --to - | less"))
def save(
    client: Client,
    file: File,
    to: Annotated[Path, typer.Option(metavar="PATH", help="A file, a folder, or - for stdout.")] = Path(),
    force: Annotated[bool, typer.Option("--force", help="Overwrite an existing file.")] = False,
    timeout: Annotated[str | None, duration("How long to wait for a file that is on its way.")] = None,
) -> None:
    """Save an attached file to disk. If it is still being transferred, wait for it."""
    found = client.call("attachment.wait", file=file, timeout=timeout)
    if str(to) == "-":
        if client.as_json or sys.stdout.isatty():
            raise typer.BadParameter("--to - writes raw bytes, so it needs a pipe and no --json")
        sys.stdout.buffer.writelines(_parts(client, found))
        return
    path = to.expanduser() / found["name"] if to.expanduser().is_dir() else to.expanduser()
    if os.path.lexists(path) and not force:
        raise HolonError("refused", f"{quoted(str(path))} exists.", "Give --to another path, or --force.")
    draft = path.with_name(f".{found['hash'][:16]}.{os.getpid()}.part")
    try:
        with draft.open("xb") as opened:
            opened.writelines(_parts(client, found))
        draft.replace(path)
    except OSError as error:
        raise HolonError("refused", f"{quoted(str(path))}: {error.strerror}.", "Check --to.") from None
    finally:
        draft.unlink(missing_ok=True)
    client.show({**found, "path": str(path)}, f"Saved {path}, {console.size(found['size'])}.")


def _parts(client: Client, file: Any) -> Iterator[bytes]:
    running = hashlib.sha256()
    for offset in range(0, file["size"], _PART_BYTES):
        read = client.call(
            "attachment.read", file=file["hash"], base64=True, offset=offset, length=_PART_BYTES
        )
        running.update(part := b64decode(read))
        yield part
    if running.hexdigest() != file["hash"]:
        raise HolonError("storage", "The stored file is damaged.", "Remove it, and then fetch it again.")


@app.command(epilog=examples("attachment fetch draft.md"))
def fetch(client: Client, file: File) -> None:
    """Ask the sender of a missing file to send it again."""
    found = client.call("attachment.fetch", file=file)
    client.show(found, f"{found['name']} is {_state(found)}.")


@app.command(epilog=examples("attachment remove draft.md"))
def remove(client: Client, file: File) -> None:
    """Delete an attached file's content from this node."""
    found = client.call("attachment.remove", file=file)
    client.show(found, f"Removed {found['name']}.")
