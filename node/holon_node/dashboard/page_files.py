"""The page's own files, and the policies that a browser holds them to."""

from functools import cache
from hashlib import sha256
from pathlib import Path

from starlette.responses import Response

FRAME = "frame.html"

_FOLDER = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

# Trusted Types with no policy: no string can become markup or script, whatever a later change does.
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
# `sandbox` makes its origin opaque, even if somebody opens it outside the dashboard's frame.
_FRAME_POLICY = (
    "sandbox allow-scripts allow-forms; default-src 'none'; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; img-src data: blob:; media-src data: blob:; font-src data:; "
    "worker-src 'none'; frame-ancestors 'self'; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'; trusted-types frame"
)


def headers_for(path: str) -> list[tuple[bytes, bytes]]:
    headers = {
        "content-security-policy": _FRAME_POLICY if path == f"/{FRAME}" else _PAGE_POLICY,
        "cache-control": "no-cache" if find(path) else "no-store",
        "cross-origin-resource-policy": "same-origin",
        "referrer-policy": "same-origin",
        "x-content-type-options": "nosniff",
        "x-dns-prefetch-control": "off",
    }
    return [(name.encode(), value.encode()) for name, value in headers.items()]


@cache
def _files() -> dict[str, Path]:
    found = (each for each in _FOLDER.rglob("*") if each.suffix in _TYPES)
    return {"/": _FOLDER / "index.html"} | {
        f"/{each.relative_to(_FOLDER).as_posix()}": each for each in found
    }


def find(path: str) -> Path | None:
    """Looks the path up in a fixed list, so that a request can never name another file."""
    return _files().get(path)


def response(file: Path, known_tag: str | None) -> Response:
    content = file.read_bytes()
    tag = f'"{sha256(content).hexdigest()[:16]}"'
    if tag == known_tag:
        return Response(status_code=304, headers={"etag": tag})
    return Response(content, media_type=_TYPES[file.suffix], headers={"etag": tag})
