"""`web`: making login links, listing logins and ending them."""

import getpass
from contextlib import suppress
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from holon_node.core.addresses import check_proxy_url
from holon_node.core.durations import duration_ms
from holon_node.core.errors import HolonError, quoted
from holon_node.core.holons import HOLONS, NAMES, all_holons, name_key
from holon_node.core.operations import Call, Role, procedure
from holon_node.core.reports import Duration, Reference, Report, as_time
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Step
from holon_node.core.transaction import Transaction
from holon_node.dashboard import listener, logins
from holon_node.upkeep.holons import new

LINK_MS = 7 * 86_400_000


class Link(Report):
    url: str
    also: tuple[str, ...]  # the same link, by this machine's other addresses
    id: str
    person: str
    is_new_person: bool
    role: Role
    expires: datetime
    lan: bool


class Login(Report):
    id: str
    person: str
    role: Role
    device: str
    made: datetime
    link_expires: datetime | None  # while its link is unused


@procedure("web.link", on_node=True)
async def link(
    call: Call,
    person: Reference | None = None,
    *,
    role: Role = "own",
    expires: Duration = "15m",
    lan: bool | None = None,
    url: Annotated[str, Field(max_length=300), AfterValidator(check_proxy_url)] | None = None,
) -> Link:
    """Makes a one-time login link for a person, whose holon is made if need be.

    `lan` opens the dashboard to the network, and `url` names a proxy in front of it. Both are remembered.
    """
    runtime, lifetime_ms = call.runtime, duration_ms(expires)
    if not 0 < lifetime_ms <= LINK_MS:
        raise HolonError("invalid", "A link lasts for up to 7 days.", "The login that it gives lasts.")
    server, before = listener.server_of(runtime), listener.settings_of(runtime.view)
    name, holon_id = _person(runtime, person, role)
    is_new = holon_id is None
    settings = before.changed(
        lan=before.lan if lan is None else lan, url=before.url if url is None else url or None
    )
    port, origins = await server.open(settings)

    def decide(step: Step) -> tuple[str, logins.Login]:
        step.transaction.put(listener.SETTINGS, b"node", settings.changed(port=port))
        return logins.issue(step, role, lifetime_ms)

    try:
        holon_id = holon_id or (await new.run(call, {"name": name, "human": True})).id
        token, login = await Call(runtime, holon_id, call.source).decide(decide)
    except HolonError:
        await server.open(before)  # a command that failed must not leave the network open
        raise
    first, *others = (f"{origin}/#login={token}" for origin in origins)
    return Link(
        url=first,
        also=tuple(others),
        id=login.id,
        person=name,
        is_new_person=is_new,
        role=role,
        expires=as_time(login.made_ms + lifetime_ms),
        lan=settings.lan,
    )


def _person(runtime: Runtime, reference: str | None, role: Role) -> tuple[str, str | None]:
    """The person's name, and their holon's id if it exists."""
    if reference is None:
        people = [each for each in all_holons(runtime.view) if logins.is_person(each)]
        if len(people) > 1 or role != "own":  # a guest must not land in the owner's inbox by default
            known = f" Here already: {', '.join(each.name for each in people[:10])}." if people else ""
            raise HolonError("ambiguous", "Who is this link for?", f"Say with --as NAME.{known}")
        reference = people[0].id if people else _usual_name(runtime)
    holon_id = runtime.view.get(NAMES, name_key(reference)[:400]) or reference
    if (holon := runtime.view.get(HOLONS, holon_id.encode(errors="replace")[:400])) is None:
        return reference, None
    if not logins.is_person(holon):
        fix = "Give your own name with --as. The dashboard then shows every holon of this node."
        raise HolonError("refused", f"{holon.name} is not a person's holon.", fix)
    return holon.name, holon.id


def _usual_name(runtime: Runtime) -> str:
    with suppress(OSError, KeyError):
        if (user := getpass.getuser()) != "root" and runtime.view.get(NAMES, name_key(user)) is None:
            return user
    return "keeper"


def _report(runtime: Runtime, login: logins.Login) -> Login:
    person = logins.person_of(runtime.view, login)
    return Login(
        **login.model_dump(include={"id", "role", "device"}),
        person=person.name if person else login.person,
        made=as_time(login.made_ms),
        link_expires=None if login.link_expires_ms is None else as_time(login.link_expires_ms),
    )


@procedure("web.logins", on_node=True, offline=True)
async def list_logins(call: Call) -> list[Login]:
    """The dashboard's logins and unused links, oldest first."""
    found = (_report(call.runtime, each) for _, each in logins.active(call.runtime, call.runtime.view))
    return sorted(found, key=lambda each: each.made)


@procedure("web.revoke", on_node=True, offline=True)
async def revoke(call: Call, login: Reference) -> list[Login]:
    """Ends a login by its id, or all of a person's by their name. Their open pages stop at once."""
    runtime = call.runtime

    def decide(transaction: Transaction) -> list[Login]:
        person = transaction.get(NAMES, name_key(login)[:400])
        every = list(logins.active(runtime, transaction))
        found = [
            (key, each) for key, each in every if login in (each.id, each.person) or each.person == person
        ]
        if not found:
            fix = "`holon-node web logins` lists them."
            raise HolonError("unknown", f"No login goes by {quoted(login)}.", fix)
        for key, each in found:
            logins.end(runtime, transaction, key, each)
        return [_report(runtime, each) for _, each in found]

    return await runtime.writer.decide(decide)
