"""`token new`, `list`, `revoke` and `self`."""

import re
from datetime import datetime
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, Field

from holon_node.automation.sandbox import GRANTS, may_use
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.operations import Call, Exposure, command, procedure, query
from holon_node.core.reports import Report, as_time, clean_lower
from holon_node.core.steps import TOKEN_SOURCE, Entry, Scope, Step
from holon_node.gateways.tokens import access, events, grants, records
from holon_node.gateways.tokens.records import TOKENS, Token

TOKENS_EACH = 100  # for one holon
USUAL_RATE = 100


def _check_name(typed: str) -> str:
    if not re.fullmatch(r"[^\W_][\w.-]{0,39}", name := str(clean_lower(typed))):
        raise ValueError("use up to 40 letters, digits and . _ -, like billing-app")
    return name


TokenName = Annotated[str, AfterValidator(_check_name)]


class ListedToken(Report):
    name: str
    holon: str
    may: tuple[str, ...]
    rate: int  # requests a second
    made: datetime


class NewToken(ListedToken):
    token: str  # shown only this once


class OwnAccess(Report):
    name: str | None  # None for the owner
    holon: str
    holon_id: str
    may: tuple[str, ...]
    operations: tuple[str, ...]  # and feeds, that it may call in at least one scope


def _listed(scope: Scope, token: Token) -> ListedToken:
    return ListedToken(
        name=token.name, holon=scope.holon.name, may=token.may, rate=token.rate, made=as_time(token.made_ms)
    )


def _record(step: Step, event_type: str, token: Token) -> None:
    history.record(step, Entry(event_type, {"name": token.name, "may": list(token.may)}, ("config",)))


@command("token.new", offline=True)
def new(
    step: Step,
    name: TokenName,
    may: Annotated[list[Annotated[str, Field(max_length=300)]], Field(max_length=GRANTS)],
    *,
    rate: Annotated[int, Field(ge=1, le=100_000)] = USUAL_RATE,
) -> NewToken:
    """Makes a token with which a program acts as this holon, within the grants in `may`.

    `rate` is how many requests it may make in a second.
    """
    granted, existing = grants.parse_grants(features_of(step.runtime), may), records.of_holon(step)
    if name in existing:
        fix = f"Choose another name, or first run `holon-node token revoke {name}`."
        raise HolonError("refused", f"There is a token called {name} already.", fix)
    if len(existing) >= TOKENS_EACH:
        raise HolonError("refused", f"A holon may have {TOKENS_EACH} tokens.", "Revoke one first.")
    if len(granted) > GRANTS:
        raise HolonError("invalid", f"A token may hold {GRANTS} grants.", "Give wider ones, like task.")
    secret = records.new_secret(step.runtime)
    token = Token(
        hash=records.hash_of(secret), name=name, holon=step.id, may=granted, rate=rate, made_ms=step.time_ms
    )
    step.transaction.put(TOKENS, token.hash, token)
    _record(step, events.MADE, token)
    return NewToken(**dict(_listed(step, token)), token=secret)


@query("token.list", offline=True)
def list_tokens(scope: Scope) -> list[ListedToken]:
    """The holon's tokens, oldest first. Nothing gives a token itself back."""
    return [_listed(scope, token) for token in records.of_holon(scope).values()]


@command("token.revoke", offline=True)
def revoke(step: Step, name: TokenName) -> ListedToken:
    """Ends a token at once, with its open feeds and waits."""
    if (token := records.of_holon(step).get(name)) is None:
        raise HolonError(
            "unknown", f"There is no token called {name}.", "`holon-node token list` lists them."
        )
    step.transaction.put(TOKENS, token.hash, None)
    if not step.holon.is_sealed:  # its history cannot change while it moves, but its tokens must
        _record(step, events.REVOKED, token)
    step.signal(TOKENS)
    step.transaction.after_commit(token.hash, partial(access.forget_rate, step.runtime, token))
    return _listed(step, token)


@procedure(grants.ALWAYS, token=Exposure("read"))
async def own_access(call: Call) -> OwnAccess:
    """Who the caller is, and what it may call. Any token may ask."""
    scope, features = call.scope(), features_of(call.runtime)
    token, names = None, [*features.operations, *features.feeds]
    if call.source.startswith(TOKEN_SOURCE):
        if (token := records.of_holon(scope).get(call.source.removeprefix(TOKEN_SOURCE))) is None:
            raise access.revoked()
        held = access.caller_for(call.runtime, token).grants()
        names = [name for name, each in grants.exposures(features).items() if may_use(held, name, each)]
    return OwnAccess(
        name=token.name if token else None,
        holon=scope.holon.name,
        holon_id=scope.id,
        may=token.may if token else (),
        operations=tuple(sorted(names)),
    )
