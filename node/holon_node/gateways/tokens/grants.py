"""The grants that a token can hold: those of code that open an operation, and some words for tokens alone."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from holon_node.automation.sandbox import covers, parse_grant, scopes
from holon_node.core.errors import HolonError, as_invalid, quoted
from holon_node.core.features import Features
from holon_node.core.operations import Exposure, GrantScope

ALWAYS = "token.self"

# A program that may serve a domain must be able to see its tasks through.
_SERVE = "task.serve"
_WORKERS_MOVES = ("accept", "reject", "counter", "progress", "ask", "complete", "fail", "show")


def exposures(features: Features) -> dict[str, Exposure]:
    """Of the operations and feeds that are open to tokens, by name."""
    every = (*features.operations.values(), *features.feeds.values())
    return {each.name: each.token for each in every if each.token is not None}


def with_implied(may: Collection[str]) -> list[str]:
    served = [""] if _SERVE in may else [f":{domain}" for domain in scopes(may, _SERVE)]
    return [*may, ALWAYS, *(f"task.{move}{domain}" for domain in served for move in _WORKERS_MOVES)]


def without_serving(may: Collection[str]) -> list[str]:
    return [each for each in may if each.partition(":")[0] != _SERVE]


def parse_grants(features: Features, typed: Collection[str]) -> tuple[str, ...]:
    """Commas may separate several in one text, as they do in `--allow`."""
    words = [word.strip() for each in typed for word in each.split(",") if word.strip()]
    if not words:
        raise HolonError("invalid", "A token needs at least one grant.", "Give some, like --may send.")
    return tuple(dict.fromkeys(_parse(features, word) for word in words))


def _parse(features: Features, typed: str) -> str:
    permission, colon, scope = (part.strip() for part in typed.partition(":"))
    permission = permission.lower().removesuffix(".*")
    known = dict(_permissions(features))
    with as_invalid():
        if any(covers((permission,), each) or covers((each,), permission) for each in known):
            return _spelling(permission, scope if colon else None, known)
    near = "".join(f" Did you mean {each}?" for each in get_close_matches(permission, known, 1))
    families = ", ".join(sorted({each.partition(".")[0] for each in known}))
    problem = f"{quoted(typed)} is not a grant that a token can hold.{near}"
    raise HolonError("invalid", problem, f"They start with {families}.")


def _spelling(permission: str, scope: str | None, known: dict[str, GrantScope | None]) -> str:
    if permission in known and scope is None:
        return permission
    if scope and (syntax := known.get(permission)) is not None:
        return f"{permission}:{syntax.parse(scope)}"
    typed = permission if scope is None else f"{permission}:{scope}"
    if permission in known and permission != "configure":
        why = "it takes no scope" if scope else "nothing follows the colon"
        raise ValueError(f"{quoted(typed)} is not a grant: {why}")
    return parse_grant(typed)


def _permissions(features: Features) -> Iterator[tuple[str, GrantScope | None]]:
    """Those with a scope come last, since not every operation that a permission opens needs one."""
    every = [each for name, each in exposures(features).items() if name != ALWAYS]
    yield from ((each.permission, None) for each in every)
    yield from ((each.permission, each.scope) for each in every if each.scope)
    yield from features.token_grants.items()
