"""`new`: a holon's keys, first seat, card and configuration."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

from pydantic import Field

from holon_node.core import history, residence
from holon_node.core.config_text import FILE_NAME
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.holons import SEATS, Holon
from holon_node.core.operations import Call, procedure
from holon_node.core.reports import Report, TypedDomain, TypedName
from holon_node.core.steps import NODE, Entry, Step
from holon_node.core.transaction import Transaction
from holon_node.upkeep.holons.config_parser import ConfigFiles, ConfigText, Parsed, parse
from holon_node.upkeep.holons.configuration import STREAM, card_for, record_config
from holon_protocol.charters import Purpose
from holon_protocol.identity import Key, id_of
from holon_protocol.seats import take_seat
from holon_protocol.values import Text

_STARTER = """\
[charter]
purpose = {purpose}
domains = [{domains}]
accountabilities = []
publish = {publish}  # true lets anyone who can reach this node find the charter

[connections]
strangers = "ask"  # or "accept", or "decline"
introduced = "ask"
allow = ["message"]  # what a peer that is let in may do here
"""


class Created(Report):
    name: str
    id: str


@procedure("new", on_node=True, offline=True, creates_home=True)
async def new(
    call: Call,
    name: TypedName,
    *,
    purpose: Purpose = "",
    domains: Annotated[Sequence[TypedDomain], Field(max_length=32)] = (),
    human: bool = False,
    publish: bool = False,
    config: ConfigText | None = None,
    file: Text = FILE_NAME,
    files: ConfigFiles | None = None,
) -> Created:
    """Creates a holon, from a purpose and domains or from the text of a holon.toml."""
    runtime = call.runtime
    if config is None:
        config = _STARTER.format(
            purpose=_toml(purpose), domains=", ".join(map(_toml, domains)), publish=json.dumps(publish)
        )
    elif purpose or domains or publish:
        raise HolonError(
            "invalid", f"{file} already holds the charter.", "Set purpose, domains and publish there."
        )
    parsed = parse(config, file, features_of(runtime).sections, files)
    return await create(call, name, "human" if human else "software", parsed)


async def create(
    call: Call,
    name: str,
    kind: str,
    parsed: Parsed,
    then: Callable[[Step], object] = lambda step: None,
    secrets: Mapping[str, str] | None = None,
) -> Created:
    """`then` gets the new holon's step, in the transaction that makes it."""
    runtime = call.runtime
    residence.check_room(runtime.view, name)
    identity, signing_key = Key(runtime.random(32)), Key(runtime.random(32))
    # Keys first: a crash then leaves two unused files, never a holon that cannot sign.
    await runtime.keys.save(identity)
    await runtime.keys.save(signing_key)
    holon_id = id_of(identity.public)
    if secrets:
        await runtime.keys.save_secrets(holon_id, dict(secrets))

    def decide(transaction: Transaction) -> Created:
        created = _create(call, name, kind, parsed, identity, signing_key, transaction)
        then(Step(runtime, transaction, holon_id, call.source))
        return created

    try:
        return await runtime.writer.decide(decide)
    except HolonError:
        if secrets:
            await runtime.keys.save_secrets(holon_id, {})
        raise


def create_within(step: Step, name: str, kind: str, parsed: Parsed) -> Step:
    """For a holon that another makes as part of a decision of its own. It returns the new one's step."""
    runtime, transaction = step.runtime, step.transaction
    residence.check_room(transaction, name)
    keys = Key(runtime.random(32)), Key(runtime.random(32))
    for key in keys:
        transaction.before_store(runtime.keys.stage(key))
    created = _create(Call(runtime, source=step.id), name, kind, parsed, *keys, transaction)
    return Step(runtime, transaction, created.id, NODE)


def _create(
    call: Call,
    name: str,
    kind: str,
    parsed: Parsed,
    identity: Key,
    signing_key: Key,
    transaction: Transaction,
) -> Created:
    residence.check_room(transaction, name)
    prefix = residence.new_prefix(transaction)
    seat = take_seat(identity, 1, signing_key.public, call.runtime.node)
    card = card_for(signing_key, seat, name, kind, parsed, 1)
    holon = Holon(prefix=prefix, id=seat.holon, name=name, signed_seat=seat.signed, signed_card=card.signed)
    residence.enter(transaction, holon)
    transaction.put(SEATS, seat.hash, seat.signed)
    step = Step(call.runtime, transaction, holon.id, call.source)
    seq = history.record(
        step, Entry("holon.created", {"name": name, "id": holon.id, "kind": kind}, (STREAM,))
    )
    record_config(step.because_of(seq, call.source), parsed)
    return Created(name=name, id=holon.id)


def _toml(text: str) -> str:
    """JSON's escapes are TOML's too, but JSON leaves DEL bare."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
