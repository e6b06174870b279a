"""The stored tokens. They belong to the node, so a holon that moves leaves them behind."""

from base64 import b32encode
from hashlib import sha256

from holon_node.core.credentials import TOKEN_PREFIX
from holon_node.core.holons import HOLONS
from holon_node.core.runtime import Runtime
from holon_node.core.steps import TOKEN_SOURCE, Scope
from holon_node.core.tables import View, of_node, often_read, table_of
from holon_protocol.values import Items, Value

_RANDOM_BYTES = 32


class Token(Value):
    hash: bytes  # a token is too random to guess, so a fast hash is enough
    name: str
    holon: str
    may: Items[str]
    rate: int  # requests a second
    made_ms: int

    @property
    def source(self) -> str:
        return TOKEN_SOURCE + self.name


TOKENS = of_node(often_read(table_of("tokens", Token)))  # by hash


def new_secret(runtime: Runtime) -> str:
    return TOKEN_PREFIX + b32encode(runtime.random(_RANDOM_BYTES)).decode().rstrip("=").lower()


def hash_of(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()


def valid(view: View, token_hash: bytes) -> Token | None:
    token = view.get(TOKENS, token_hash)
    return token if token is not None and view.get(HOLONS, token.holon.encode()) is not None else None


def of_holon(scope: Scope) -> dict[str, Token]:
    """By name, oldest first."""
    found = (token for _, token in scope.view.scan(TOKENS) if token.holon == scope.id)
    return {token.name: token for token in sorted(found, key=lambda token: (token.made_ms, token.name))}
