"""A web address, which browsers show, and people copy, without its scheme."""

import ipaddress
import re
from urllib.parse import urlsplit

_HOST_FIRST = re.compile(r"(?P<host>[\w.-]+|\[[0-9a-fA-F:]+\])(?::(?P<port>\d{1,5}))?(?:[/?#]\S*)?")
_LOCAL_ENDINGS = (".local", ".lan", ".home", ".home.arpa", ".internal", ".localhost", ".fritz.box")


def with_scheme(typed: str) -> str:
    """Strips the brackets or quotes around an address, and adds the scheme if it plainly starts with a host.

    That is https, except on this machine and the local network, where few servers have a certificate.
    Anything else comes back for the caller to refuse: a lone word may be a topic, not a host.
    """
    text = typed.strip().strip("<>\"'\u201c\u201d\u200b\ufeff")
    if scheme := re.match(r"(?i)https?://", text):
        return scheme[0].lower() + text[scheme.end() :]
    found = _HOST_FIRST.fullmatch(text)
    if found is None:
        return text
    host = found["host"].strip("[]").lower()
    try:
        is_local = not ipaddress.ip_address(host).is_global
    except ValueError:
        if not (re.search(r"\w\.[^\W\d]{2,}$", host) or host == "localhost" or found["port"]):
            return text
        is_local = "." not in host or host.endswith(_LOCAL_ENDINGS)
    return f"{'http' if is_local and found['port'] not in ('443', '8443') else 'https'}://{text}"


def read_url(typed: str, like: str = "https://HOST/PATH") -> str:
    """An http or https address. Its errors never quote the address, which may be a secret."""
    text = with_scheme(typed)
    try:
        url = urlsplit(text)
        is_whole = url.scheme in ("http", "https") and url.hostname and text.isprintable() and " " not in text
    except ValueError:
        is_whole = False
    if not is_whole:
        raise ValueError(f"give the whole address, like {like}")
    try:
        if url.port != 0:
            return text
    except ValueError:
        pass
    raise ValueError("give a port from 1 to 65535")


def split_host(typed: str) -> tuple[str, str, int | None]:
    """The scheme, host and port of `host`, `host:1883` or `mqtt://host:1883/`. The caller checks the host."""
    scheme, _, rest = typed.strip().rpartition("://")
    host, colon, port = rest.removesuffix("/").rpartition(":")
    if colon and re.fullmatch("[0-9]{1,5}", port) and (":" not in host or host.endswith("]")):
        return scheme.lower(), host, int(port)
    return scheme.lower(), host + colon + port, None
