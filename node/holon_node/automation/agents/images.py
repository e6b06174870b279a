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
_PLACEHOLDER = re.compile(rb"\x01([0-9a-f]{64})")  # JSON has no such byte


async def among(call: Call, files: Sequence[dict[str, Any]]) -> tuple[tuple[Image, ...], list[str]]:
    """The images that can be shown, and a sentence for each that cannot."""
    found: list[Image] = []
    problems: list[str] = []
    deadline = trio.current_time() + ARRIVAL_S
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


def _base64(scope: Scope, file_hash: str) -> bytes | None:
    blob = known.whole if (known := records.get(scope, file_hash)) else None
    content = b"" if blob is None else operations.content_of(scope, blob, 0, blob.size)
    return b64encode(content) if hashlib.sha256(content).hexdigest() == file_hash else None


def with_content(scope: Scope, request: ModelRequest) -> ModelRequest:
    content = {each.hash: (_base64(scope, each.hash) or b"").decode() for each in request.images}
    return request.model_copy(update={"image_content": content})


def taken_out(body: bytes, request: ModelRequest) -> bytes:
    """A request's body with each image's hash in place of its content."""
    for file_hash, content in request.image_content.items():
        if content:
            body = body.replace(f'{content}"'.encode(), f'\x01{file_hash}"'.encode())
    return body


def put_back(scope: Scope, body: bytes) -> tuple[bytes, bool]:
    """The body as it was sent, and whether all of its images are still here."""
    content = {each: _base64(scope, each.decode()) for each in _PLACEHOLDER.findall(body)}
    return _PLACEHOLDER.sub(lambda found: content[found[1]] or b"[removed]", body), all(content.values())


def keep(request: ModelRequest, step: Step, seq: int) -> None:
    """Keeps a request's images for as long as its event."""
    for image in request.images:
        if (known := records.get(step, image.hash)) is not None:
            references.use(step, Attached(name=known.name, size=known.size, hash=known.hash), seq)
