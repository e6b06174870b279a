"""The agent card, made from a holon's charter and skills."""

import json
from collections.abc import Collection

from holon_node.automation import a2a_format as a2a
from holon_node.core.grants import permits
from holon_node.core.steps import Scope
from holon_node.gateways.a2a_server.callers import permissions_in, url_of
from holon_node.gateways.tokens import of_holon
from holon_node.work.tasks import skills
from holon_protocol.skills import Skill

GENERAL = "general"  # the domain of a holon that names none

_TEXT, _JSON, _FILES = "text/plain", "application/json", "*/*"


def open_skills(host: Scope, permissions: Collection[str]) -> list[Skill]:
    """One for each domain that those permissions open, with the charter's domains first."""
    described = {each.domain: each for each in skills.own(host)}
    granted = [each.partition(":")[2] for each in permissions if ":" in each]
    domains = dict.fromkeys([*host.holon.card.profile.charter.domains, *described, *granted]) or [GENERAL]
    return [
        described.get(domain) or Skill(domain=domain)
        for domain in domains
        if permits(permissions, "task", domain)
    ]


def card_of(host: Scope) -> a2a.AgentCard | None:
    """None unless the holon is served. Anyone may read it, so it names only what some token opens."""
    permissions = permissions_in(grant for token in of_holon(host).values() for grant in token.may)
    if not permissions:
        return None
    card = host.holon.card
    charter = card.profile.charter
    lines = [charter.purpose or f"The holon {host.holon.name}.", *charter.accountabilities]
    return a2a.AgentCard(
        name=host.holon.name,
        description="\n".join(lines),
        version=str(card.revision),
        supported_interfaces=(
            a2a.Interface(url=url_of(host), protocol_binding="JSONRPC", protocol_version=a2a.VERSION),
        ),
        capabilities=a2a.Capabilities(streaming=True, push_notifications=False, extended_agent_card=False),
        security_schemes={"token": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        security_requirements=({"schemes": {"token": {"list": []}}},),
        default_input_modes=(_TEXT, _JSON, _FILES),
        default_output_modes=(_TEXT, _JSON, _FILES),
        skills=tuple(map(_described, open_skills(host, permissions))),
    )


def _described(skill: Skill) -> a2a.Skill:
    """A2A has no field for a schema, so the schemas stand in the description, where a model reads them."""
    lines = [skill.description or f"Tasks in the domain {skill.domain}."]
    if skill.input_schema is not None:
        lines.append(f"It takes a data part with this JSON Schema: {json.dumps(skill.input_schema)}")
    if skill.result_schema is not None:
        lines.append(f"Its result has this JSON Schema: {json.dumps(skill.result_schema)}")
    return a2a.Skill(id=skill.domain, name=skill.domain, description="\n".join(lines), tags=(skill.domain,))
