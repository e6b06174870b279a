"""The text of a PDF, read page by page and only as far as it is asked for."""

import hashlib
import io
import logging
import time
from dataclasses import dataclass
from typing import Any

MEDIA_TYPE = "application/pdf"
WORK_S = 1.5  # it begins no page after this long, so that a call stays within the CPU limit


@dataclass
class _Progress:
    sha256: bytes
    reader: Any
    title: str
    pages: int
    pages_read: int = 0
    text: str = ""
    is_whole: bool = True


class _Latest:
    """A caller reads a long document in many calls, and each goes on where the last one stopped."""

    progress: _Progress | None = None


def read(content: bytes, end: int) -> tuple[str, str, bool, bool]:
    """The title, the text so far, whether all its pages could be read, and whether more pages follow.

    It tries to reach the character `end`, and stops earlier when its time is up.
    """
    sha256 = hashlib.sha256(content).digest()
    if _Latest.progress is None or _Latest.progress.sha256 != sha256:
        _Latest.progress = None  # frees its memory first
        _Latest.progress = _open(content, sha256)
    done, deadline = _Latest.progress, time.monotonic() + WORK_S
    while done.pages_read < done.pages and len(done.text) <= end and time.monotonic() < deadline:
        try:
            text = done.reader.pages[done.pages_read].extract_text().strip()
        except Exception:  # a damaged page raises nearly anything, and must cost no other page
            text, done.is_whole = "", False
        done.text += f"\n\n{text}" if done.text and text else text
        done.pages_read += 1
    if done.pages_read == done.pages and not done.text:
        raise ValueError("this PDF has no text that can be read; it may be a scan")
    return done.title, done.text, done.is_whole, done.pages_read < done.pages


def _open(content: bytes, sha256: bytes) -> _Progress:
    import pypdf  # here, because it takes time and memory that most fetches do not need

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # its warnings could flood the output
    try:
        reader = pypdf.PdfReader(io.BytesIO(content))
        title = reader.metadata.title if reader.metadata else None
        return _Progress(sha256, reader, str(title or ""), len(reader.pages))
    except (pypdf.errors.FileNotDecryptedError, pypdf.errors.DependencyError):
        raise ValueError("this PDF is encrypted, and cannot be read") from None
    except Exception as error:
        raise ValueError(f"this PDF is damaged: {str(error)[:200]}") from None
