"""HTTP, files, sockets, commands and secrets. The host does the work, and checks a grant each time."""

import json as json_module
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.message import Message
from os import PathLike, fspath
from typing import Any, Self

from holon._host import HolonError, call, encode

_Path = str | PathLike[str]


class Secret:
    """Text with a secret in it, which the host fills in on the way out. Join it to other text with +."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts

    def __add__(self, other: "str | Secret") -> "Secret":
        return Secret(self.parts + _parts(other))

    def __radd__(self, other: str) -> "Secret":
        return Secret(_parts(other) + self.parts)

    def base64(self) -> "Secret":
        """The whole text in Base64, as HTTP's Basic and SASL's PLAIN want a login."""
        return Secret([{"base64_of": self.parts}])

    def __str__(self) -> str:
        raise TypeError('a secret cannot become text here; join it with +, as in "Bearer " + secret("KEY")')

    def __repr__(self) -> str:
        return "<secret>"


def secret(name: str) -> Secret:
    """Stands for a secret in an HTTP header or query, a command's environment, or what a socket sends."""
    return Secret([{"secret": name}])


def _parts(text: object) -> list[Any]:
    return text.parts if isinstance(text, Secret) else [str(text)]


def _each_parts(values: Mapping[str, object] | None) -> dict[str, list[Any]]:
    return {name: _parts(value) for name, value in (values or {}).items()}


def _packed(data: str | bytes) -> str:
    return b64encode(data.encode() if isinstance(data, str) else data).decode()


@dataclass(frozen=True)
class Response:
    url: str  # after any redirects
    status: int
    headers: dict[str, str]  # names are in lower case
    content: bytes

    @property
    def text(self) -> str:
        header = Message()
        header["content-type"] = self.headers.get("content-type", "")
        try:
            return self.content.decode(header.get_content_charset("utf-8"), "replace")
        except LookupError:
            return self.content.decode(errors="replace")

    def json(self) -> Any:
        return json_module.loads(self.content)

    def raise_for_status(self) -> Self:
        if self.status >= 400:
            raise HolonError(f"{self.url} answered with status {self.status}.")
        return self


class Http:
    def request(
        self,
        method: str,
        url: str,
        *,
        params: Mapping[str, object] | None = None,
        headers: Mapping[str, str | Secret] | None = None,
        body: str | bytes = b"",
        json: Any = None,
    ) -> Response:
        """Needs the grant http:ORIGIN, also for each origin that it is redirected to."""
        if json is not None:
            body, headers = encode(json), {"content-type": "application/json", **(headers or {})}
        request = {"method": method.upper(), "url": url, "body": _packed(body)}
        answer = call(
            "http.request", {**request, "params": _each_parts(params), "headers": _each_parts(headers)}
        )
        return Response(answer["url"], answer["status"], answer["headers"], b64decode(answer["body"]))

    def get(self, url: str, **options: Any) -> Response:
        """`request` with GET."""
        return self.request("GET", url, **options)

    def post(self, url: str, **options: Any) -> Response:
        """`request` with POST."""
        return self.request("POST", url, **options)


class Files:
    """A relative path starts in the granted folder, if there is just one."""

    def read_bytes(self, path: _Path, *, offset: int = 0, length: int | None = None) -> bytes:
        """Needs the grant files.read:FOLDER."""
        return b64decode(call("files.read", {"path": fspath(path), "offset": offset, "length": length}))

    def read(self, path: _Path, encoding: str = "utf-8-sig") -> str:
        """A whole file as text."""
        return self.read_bytes(path).decode(encoding)

    def write(self, path: _Path, content: str | bytes, *, append: bool = False) -> None:
        """Replaces the file in one step, and makes its folders. Needs the grant files.write:FOLDER."""
        call("files.write", {"path": fspath(path), "content": _packed(content), "append": append})

    def remove(self, path: _Path) -> None:
        """Removes a file, if it is there."""
        call("files.remove", {"path": fspath(path)})

    def list(self, path: _Path = ".") -> Any:
        """The `name`, `kind`, `size` and `modified` of each entry of a folder."""
        return call("files.list", {"path": fspath(path)}, records=True)


@dataclass(frozen=True)
class Socket:
    id: int

    def send(self, data: str | bytes | Secret) -> None:
        parts = [{"base64": _packed(data)}] if isinstance(data, bytes) else _parts(data)
        call("socket.send", {"socket": self.id, "data": parts})

    def receive(self, timeout: float = 10) -> bytes:
        """What has arrived, or b"" once the other side has closed."""
        return b64decode(call("socket.receive", {"socket": self.id, "timeout": timeout}))

    def close(self) -> None:
        call("socket.close", {"socket": self.id})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Sockets:
    def connect(
        self,
        host: str,
        port: int,
        *,
        udp: bool = False,
        watch: bool = False,
        tls: bool = False,
        ca: str | None = None,
    ) -> Socket:
        """Needs the grant socket:HOST:PORT. With `watch`, what arrives goes to the @on_data handler.

        `tls` checks the certificate and the name, against the public authorities or the PEM text in `ca`.
        """
        how = {"udp": udp, "watch": watch, "tls": tls, "ca": ca}
        return Socket(call("socket.connect", {"host": host, "port": port, **how}))

    def listen(self, host: str, port: int, *, watch: bool = False) -> Socket:
        """Receives UDP datagrams, one at a time. Needs the grant listen:HOST:PORT."""
        return Socket(call("socket.listen", {"host": host, "port": port, "watch": watch}))


class Commands:
    def run(
        self,
        argv: Sequence[str],
        *,
        input: str | bytes = b"",
        env: Mapping[str, str | Secret] | None = None,
        folder: _Path | None = None,
        check: bool = True,
    ) -> Any:
        """Runs a program with no shell, and gives its `status`, `stdout` and `stderr`.

        Needs a grant like `command:git log *`. With `check`, a status other than 0 raises.
        """
        given = {"argv": argv, "input": _packed(input), "env": _each_parts(env)}
        done = call("command.run", {**given, "folder": folder and fspath(folder)}, records=True)
        if check and done.status != 0:
            raise HolonError(f"{argv[0]} ended with status {done.status}: {done.stderr[-500:].strip()}")
        return done


http, files, sockets, commands = Http(), Files(), Sockets(), Commands()
