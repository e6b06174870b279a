"""Makes a holon's keys, first seat, card and configuration."""

from collections.abc import Callable, Mapping

from holon_node.core import history, residence
from holon_node.core.errors import HolonError
from holon_node.core.holons import SEATS, Holon
from holon_node.core.operations import Call
from holon_node.core.reports import Report
from holon_node.core.steps import NODE, Entry, Step
from holon_node.core.transaction import Transaction
from holon_node.upkeep.holons.config_parser import Parsed
from holon_node.upkeep.holons.configuration import STREAM, card_for, record_config
from holon_protocol.identity import Key, id_of
from holon_protocol.seats import take_seat


class Created(Report):
    name: str
    id: str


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
    """Creates a holon inside another holon's decision, and returns the new one's step."""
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
    data = {"name": name, "id": holon.id, "kind": kind} | ({"person": call.person} if call.person else {})
    seq = history.record(step, Entry("holon.created", data, (STREAM,)))
    record_config(step.because_of(seq, call.source), parsed)
    return Created(name=name, id=holon.id)
