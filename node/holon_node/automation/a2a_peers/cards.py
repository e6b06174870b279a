"""Fetches an agent's card, and makes a charter, skills and a way to reach it out of that."""

import re
from typing import Any, Literal

import httpx
import trio
from pydantic import ValidationError
from pydantic_core import from_json

from holon_node.automation import a2a_format as a2a
from holon_node.automation.a2a_peers import client, http
from holon_node.automation.a2a_peers.records import Agent, AgentSkill, Choices, Login
from holon_node.core.errors import HolonError, quoted
from holon_node.core.runtime import Runtime
from holon_protocol.charters import Charter
from holon_protocol.teams import MEMBERSHIP

CARD_BYTES = 1024 * 1024
CARD_VALUES = 20_000
CARD_S = 20.0
DOMAINS = 32
TEXT_CHARACTERS = 2000  # of a purpose, and of a skill's description
USUAL_DOMAIN = "general"  # for a card with no skills

_BINDINGS: dict[str, Literal["JSONRPC", "HTTP+JSON"]] = {"JSONRPC": "JSONRPC", "HTTP+JSON": "HTTP+JSON"}
# A card must not choose which site a request is for, or how it is framed.
_NOT_FOR_A_KEY = re.compile(
    r"(?i)host|content-.*|transfer-encoding|connection|upgrade|expect|accept.*|a2a-.*"
)


async def read(runtime: Runtime, host_id: str, choices: Choices) -> Agent:
    site = http.Site(runtime, host_id, choices, choices.address, Login())
    with trio.move_on_after(CARD_S):
        url, raw = await _fetch(site, httpx.URL(choices.address))
        # By where its card is, so that one agent is one peer, whichever of its URLs was typed.
        choices = choices.changed(address=http.typed_address(str(url)))
        return await trio.to_thread.run_sync(lambda: _agent(site, choices, url, _parse(url, raw)))
    raise HolonError("timeout", f"{site.origin} gave no card in {CARD_S:g} s.", "Is the agent running?")


async def _fetch(site: http.Site, address: httpx.URL) -> tuple[httpx.URL, bytes]:
    """The address may be the card's own, the agent's, or that of an endpoint on the agent's site."""
    below = address.copy_with(path=address.path.rstrip("/") + a2a.CARD_PATH)
    places = [address] if address.path.endswith(".json") else [below, address, address.join(a2a.CARD_PATH)]
    for url in dict.fromkeys(places if address.path != "/" else [below]):
        headers = {"a2a-version": a2a.VERSION, "accept": "application/json"}
        async with site.request("GET", url, headers, silence_s=CARD_S) as response:
            if response.is_success and "html" not in response.headers.get("content-type", ""):
                return url, await http.read_body(response, CARD_BYTES)
    fix = "Give the agent's address, or that of its card."
    raise HolonError("unknown", f"There is no agent card at {places[0]}.", fix)


def _parse(url: httpx.URL, raw: bytes) -> a2a.AgentCard:
    http.count_values(raw, CARD_VALUES)
    try:
        given = from_json(raw.removeprefix(b"\xef\xbb\xbf"))
        card = a2a.AgentCard.model_validate(given)
    except ValueError as error:
        why = quoted(client.first_problem(error)) if isinstance(error, ValidationError) else "it is not JSON"
        raise HolonError("invalid", f"{url} is not an agent card: {why}.", "Check the address.") from None
    if not card.supported_interfaces and "url" in given:
        fix = "This node speaks A2A 1.0, so the agent needs a newer SDK."
        raise HolonError("refused", "The card is of an A2A version before 1.0.", fix)
    return card


def _agent(site: http.Site, choices: Choices, card_url: httpx.URL, card: a2a.AgentCard) -> Agent:
    capabilities = card.capabilities or a2a.Capabilities()
    for extension in capabilities.extensions:
        if extension.get("required") is True:
            problem = f"The agent requires the extension {site.quote(str(extension.get('uri')))}."
            raise HolonError("refused", problem, "This node supports no extensions.")
    interface, url = _interface(site, card_url, card)
    skills = _skills(card)
    domains = [*dict.fromkeys((*choices.domains, *(each.domain for each in skills)))][:DOMAINS]
    modes = {*card.default_input_modes, *(mode for each in card.skills for mode in each.input_modes)}
    return Agent(
        choices=choices,
        name=_label(card.name) or _label(card_url.host) or "agent",
        charter=Charter(purpose=card.description[:TEXT_CHARACTERS], domains=tuple(domains or [USUAL_DOMAIN])),
        skills=tuple(each for each in skills if each.domain in domains),
        url=str(url),
        binding=_BINDINGS[interface.protocol_binding.upper()],
        tenant=interface.tenant[:500],
        streaming=capabilities.streaming,
        takes_data=not modes or any("json" in each or each in ("*/*", "data") for each in modes),
        login=_login(card, choices),
    )


def _interface(site: http.Site, card_url: httpx.URL, card: a2a.AgentCard) -> tuple[a2a.Interface, httpx.URL]:
    """The first that this node speaks, at an address that the owner named."""
    refusals = []
    for each in card.supported_interfaces:
        if each.protocol_binding.upper() in _BINDINGS and each.protocol_version.split(".")[:2] == ["1", "0"]:
            try:
                return each, site.locate(each.url, card_url, "The card")
            except HolonError as error:
                refusals.append(error)
    offered = ", ".join(f"{e.protocol_binding} {e.protocol_version}" for e in card.supported_interfaces)
    problem = f"The card offers no interface that this node speaks, only {quoted(offered or 'none')}."
    raise next(
        iter(refusals), HolonError("refused", problem, "It needs JSONRPC or HTTP+JSON, in version 1.0.")
    )


def _label(text: str) -> str:
    """Lower case and without spaces, so that it is a valid name or domain, and easy to type."""
    joined = "-".join(re.findall(r"[\w.]+", text[:500].lower())).strip(".")
    return joined.encode()[:48].decode(errors="ignore").strip("-")


def _skills(card: a2a.AgentCard) -> list[AgentSkill]:
    skills: dict[str, AgentSkill] = {}
    for each in card.skills:
        domain = _label(each.id) or _label(each.name)
        if domain and domain != MEMBERSHIP and len(skills) < DOMAINS:
            examples = "".join(f"\n\nExample: {example}" for example in each.examples[:5])
            description = ((each.description or each.name) + examples)[:TEXT_CHARACTERS]
            skills.setdefault(domain, AgentSkill(id=each.id[:500], domain=domain, description=description))
    return list(skills.values())


def _login(card: a2a.AgentCard, choices: Choices) -> Login:
    """The first required scheme that one secret can satisfy. A bearer token, if the card names none."""
    schemes = card.security_schemes or {}
    options = [each.get("schemes") or {} for each in card.security_requirements]
    if choices.secret is None:
        if options and all(options):
            raise HolonError("refused", "The agent's card says that it needs a login.", http.SECRET_FIX)
        return Login()
    required = [name for each in options if isinstance(each, dict) and len(each) == 1 for name in each]
    for name in required if any(options) else schemes:
        if (login := _login_by(schemes.get(name, {}))) is not None:
            return login
    if not schemes:
        return Login()
    fix = "It can send one secret: as a bearer token, an API key, or USER:PASSWORD."
    raise HolonError("refused", "The agent needs a kind of login that this node does not have.", fix)


def _login_by(scheme: dict[str, Any]) -> Login | None:
    match {key.replace("_", "").lower(): value for key, value in scheme.items()}:
        case {"httpauthsecurityscheme": {"scheme": str(kind)}} if kind.lower() in ("bearer", "basic"):
            return Login.model_validate({"place": kind.lower()})
        case {
            "apikeysecurityscheme": {"location": "header" | "query" | "cookie" as place, "name": str(name)}
        }:
            is_usable = re.fullmatch(r"[\w.-]{1,100}", name, re.ASCII) and not _NOT_FOR_A_KEY.fullmatch(name)
            return Login(place=place, name=name) if is_usable else None
        case {"oauth2securityscheme": _} | {"openidconnectsecurityscheme": _}:
            return Login()  # the secret is an access token that the owner got elsewhere
    return None
