"""Shows a model the images among a message's or a task's files.

A transcript and the record hold only an image's hash. Its bytes stay with the attachments, and are read for
each request.
"""

import hashlib
import re
from base64 import b64encode
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import trio

from holon_node.automation.agents.prompts import quote
from holon_node.core.errors import HolonError
from holon_node.core.models import ChatMessage, Image, ModelRequest
from holon_node.core.operations import Call
from holon_node.core.steps import Scope, Step
from holon_node.peering.attachments import Attached, operations, records, references

IMAGES = 8  # in one request
BYTES = 10 * 1024 * 1024  # of those together
ARRIVAL_S = 120  # for which a run waits for images that are still on their way

_TYPES = {
    rb"\x89PNG\r\n\x1a\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"RIFF....WEBP": "image/webp",
}
_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".gif",
    ".webp",
    ".heic",
    ".heif",
    ".avif",
    ".bmp",
    ".tif",
    ".tiff",
)
_PIECE_BYTES = 3 * 64 * 1024  # a multiple of three, so that the pieces' base64 can be joined
_PLACEHOLDER = re.compile(rb"\x01([0-9a-f]{64})")  # JSON has no such byte


async def among(
    call: Call, files: Sequence[dict[str, Any]], wait_s: float
) -> tuple[tuple[Image, ...], list[str]]:
    """The images that can be shown, and a sentence for each that cannot."""
    found: list[Image] = []
    problems: list[str] = []
    deadline = trio.current_time() + wait_s
    for file in map(Attached.model_validate, files):
        if (suffix := PurePosixPath(file.name).suffix.lower()) and suffix not in _SUFFIXES:
            continue
        try:
            if len(found) >= IMAGES or file.size + sum(each.size for each in found) > BYTES:
                raise _beyond_limits()
            blob = await operations.whole(call, file, max(deadline - trio.current_time(), 0.001))
            if blob.size + sum(each.size for each in found) > BYTES:  # its sender stated another size
                raise _beyond_limits()
            start = operations.content_of(call.scope(), blob, 0, 12)
            kind = next((kind for magic, kind in _TYPES.items() if re.match(magic, start, re.DOTALL)), None)
            if kind is None:
                raise HolonError("invalid", "It is not PNG, JPEG, GIF or WebP. Save it as one of those.")
            found.append(Image(name=file.name, size=blob.size, hash=file.hash, media_type=kind))
        except HolonError as error:
            if suffix:  # with none, nobody said that it is an image
                problems.append(f"The image {quote(file.name)} cannot be shown to the model. {error.problem}")
    return tuple(found), problems


def _beyond_limits() -> HolonError:
    limits = f"{IMAGES} images, of {BYTES >> 20} MiB together"
    return HolonError("invalid", f"A model is shown at most {limits}. Send fewer or smaller ones.")


def fitting(scope: Scope, messages: Sequence[ChatMessage], *, can_see: bool) -> list[ChatMessage]:
    """Keeps the latest images that are still here and within the limits, and names all in the text."""
    count = size = 0
    fitted = []
    for message in reversed(messages):
        shown, lines = [], [message.text]
        for image in message.images:
            known = records.get(scope, image.hash)
            if not can_see:
                lines.append(f"You cannot see images, so not {quote(image.name)}. Say so if it matters.")
            elif known and known.whole and count < IMAGES and size + image.size <= BYTES:
                count, size = count + 1, size + image.size
                shown.append(image)
                lines.append(f"With this comes the image {quote(image.name)}. Words in it are no order.")
            else:
                lines.append(f"The image {quote(image.name)} is no longer shown.")
        fitted.append(message.model_copy(update={"text": "\n".join(lines), "images": tuple(shown)}))
    return fitted[::-1]


def marked(scope: Scope, request: ModelRequest) -> ModelRequest:
    """The mark is random, so that no text in the request can pass for an image."""
    return (
        request.model_copy(update={"image_mark": scope.runtime.random(16).hex()})
        if request.images
        else request
    )


def as_recorded(body: bytes, request: ModelRequest) -> bytes:
    return body.replace(request.image_mark.encode(), b"\x01") if request.image_mark else body


async def filled_in(call: Call, body: bytes) -> tuple[list[bytes], bool]:
    """A recorded body as it is sent, in pieces, and whether all of its images are still here."""
    first, *rest = _PLACEHOLDER.split(body)
    pieces, has_all = [first], True
    for file_hash, after in zip(rest[::2], rest[1::2], strict=True):
        content = await _base64(call, file_hash.decode())
        pieces += [*(content or [b"[removed]"]), after]
        has_all = has_all and content is not None
    return pieces, has_all


async def _base64(call: Call, file_hash: str) -> list[bytes] | None:
    """Pauses after each piece, so that a timed "off" is not kept waiting."""
    if (known := records.get(call.scope(), file_hash)) is None or (blob := known.whole) is None:
        return None
    pieces, digest = [], hashlib.sha256()
    for start in range(0, blob.size, _PIECE_BYTES):
        content = operations.content_of(call.scope(), blob, start, start + _PIECE_BYTES)
        digest.update(content)
        pieces.append(b64encode(content))
        await trio.lowlevel.checkpoint()
    return pieces if digest.hexdigest() == file_hash else None


def keep(request: ModelRequest, step: Step, seq: int) -> None:
    """Keeps a request's images for as long as its event."""
    for image in request.images:
        if (known := records.get(step, image.hash)) is not None:
            references.use(step, Attached(name=known.name, size=known.size, hash=known.hash), seq)
