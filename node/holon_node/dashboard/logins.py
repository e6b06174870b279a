"""One-time links, and the logins that they turn into. Only a token's hash is ever stored."""

from base64 import urlsafe_b64encode
from collections.abc import Iterator
from functools import partial
from hashlib import sha256

from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.holons import HOLONS, Holon
from holon_node.core.operations import Role
from holon_node.core.runtime import Runtime
from holon_node.core.steps import OWNER, Entry, Step
from holon_node.core.tables import View, of_node, table_of
from holon_node.core.transaction import Transaction
from holon_protocol.values import Value

ROLES: tuple[Role, ...] = ("view", "operate", "own")  # each may do all that those before it may

LOGINS_ON_A_NODE = 200  # unused links included
STREAM = "web"

_TOKEN_BYTES = 24


class Login(Value):
    id: str  # names it in lists and events, and is not a secret
    person: str
    role: Role
    made_ms: int
    link_expires_ms: int | None = None  # None once the link has been used
    device: str = ""

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def has_expired(self, time_ms: int) -> bool:
        """A clock that is set back does not lengthen a link's life."""
        return self.link_expires_ms is not None and not self.made_ms <= time_ms < self.link_expires_ms


LOGINS = of_node(table_of("web_logins", Login))  # by the token's hash


def is_person(holon: Holon) -> bool:
    return holon.card.profile.kind == "human"


def person_of(view: View, login: Login) -> Holon | None:
    return view.get(HOLONS, login.person.encode())


def _key(token: str) -> bytes:
    return sha256(token.encode(errors="replace")).digest()


def _store(runtime: Runtime, transaction: Transaction, login: Login) -> str:
    token = urlsafe_b64encode(runtime.random(_TOKEN_BYTES)).decode()
    transaction.put(LOGINS, _key(token), login)
    return token


def active(runtime: Runtime, view: View) -> Iterator[tuple[bytes, Login]]:
    now_ms = runtime.clock.time_ms()
    return (
        (key, each)
        for key, each in view.scan(LOGINS)
        if person_of(view, each) and not each.has_expired(now_ms)
    )


def issue(step: Step, role: Role, lifetime_ms: int) -> tuple[str, Login]:
    kept = dict(active(step.runtime, step.view))
    if len(kept) >= LOGINS_ON_A_NODE:
        fix = "End some with `holon-node web revoke`."
        raise HolonError("refused", f"A node keeps at most {LOGINS_ON_A_NODE} logins and links.", fix)
    for key in [key for key, _ in step.view.scan(LOGINS) if key not in kept]:
        step.transaction.put(LOGINS, key, None)
    login = Login(
        id=step.runtime.random(4).hex(),
        person=step.id,
        role=role,
        made_ms=step.time_ms,
        link_expires_ms=step.time_ms + lifetime_ms,
    )
    _record(step.runtime, step.transaction, login, "invited")
    step.signal(LOGINS)
    return _store(step.runtime, step.transaction, login), login


async def redeem(runtime: Runtime, token: str, device: str) -> str:
    """Trades a link's token for a login's, so the link is worth nothing in a browser's history."""

    def unused(view: View) -> Login:
        link = view.get(LOGINS, _key(token))
        is_link = link is not None and link.link_expires_ms is not None
        if (
            link is None
            or not is_link
            or link.has_expired(runtime.clock.time_ms())
            or not person_of(view, link)
        ):
            fix = "Run `holon-node web` on the node for a new one."
            raise HolonError("refused", "This link has been used, or has expired.", fix)
        return link

    def decide(transaction: Transaction) -> str:
        login = unused(transaction).changed(link_expires_ms=None, device=device)
        transaction.put(LOGINS, _key(token), None)
        _record(runtime, transaction, login, "logged_in")
        return _store(runtime, transaction, login)

    unused(runtime.view)  # checked first, so that a bad token never waits in the writer's queue
    return await runtime.writer.decide(decide)


def find(runtime: Runtime, token: str) -> Login | None:
    login = runtime.view.get(LOGINS, _key(token))
    is_login = login is not None and login.link_expires_ms is None and person_of(runtime.view, login)
    return login if is_login else None


async def until_revoked(runtime: Runtime, token: str) -> None:
    while find(runtime, token) is not None:
        await runtime.signals.wait(LOGINS)


def end(runtime: Runtime, transaction: Transaction, key: bytes, login: Login) -> None:
    transaction.put(LOGINS, key, None)
    _record(runtime, transaction, login, "revoked")
    transaction.after_commit(LOGINS, partial(runtime.signals.fire, LOGINS))


def _record(runtime: Runtime, transaction: Transaction, login: Login, what: str) -> None:
    if (person := person_of(transaction, login)) and not person.is_sealed:
        data = {"login": login.id, "role": login.role, "device": login.device}
        history.record(Step(runtime, transaction, person.id, OWNER), Entry(f"web.{what}", data, (STREAM,)))
