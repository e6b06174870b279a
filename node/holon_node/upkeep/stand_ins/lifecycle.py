"""Finds, creates, changes and removes a host's stand-ins. A gateway names each by a key of its own."""

import tomllib
from collections.abc import Sequence

from holon_node.core import history, residence
from holon_node.core.config import config_of
from holon_node.core.config_text import FILE_NAME
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.holons import CHARTER_CHANGED, HOLONS, NAMES, Holon, name_key
from holon_node.core.steps import NODE, Entry, Scope, Step
from holon_node.core.tables import text_table
from holon_node.peering.channels import check_not_held
from holon_node.peering.connections import disconnection, handshake, peers
from holon_node.upkeep.holons import Parsed, configuration, creation, parse
from holon_node.upkeep.stand_ins import file_expiry
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import requester_operations, worker_operations
from holon_protocol import connections
from holon_protocol.cards import issue_card
from holon_protocol.charters import Charter
from holon_protocol.tasks import Side, State

KIND = "outside"
FOR_ONE_HOST = 200  # with those that were removed, which make room when it is needed

_HANDED_DOWN = ("attachments", "retention")  # the owner's limits also bind what a stand-in stores

IDS = text_table("stand_ins")  # the host's rows, by key. Those of removed stand-ins stay, for their return


def _holons(host: Scope, prefix: str = "") -> dict[str, Holon]:
    """By key, with those that were removed."""
    found = ((key, host.view.get(HOLONS, each.encode())) for key, each in host.scan(IDS, prefix.encode()))
    return {prefix + key.decode(): holon for key, holon in found if holon is not None}


def keys(host: Scope, prefix: str = "") -> dict[str, str]:
    """The id of each stand-in whose key starts so, by its key."""
    return {key: holon.id for key, holon in _holons(host, prefix).items() if not holon.retired}


def find(host: Scope, key: str) -> str | None:
    holon_id = host.get(IDS, key.encode())
    holon = None if holon_id is None else host.view.get(HOLONS, holon_id.encode())
    return None if holon is None or holon.retired else holon.id


def step_of(step: Step, holon_id: str) -> Step:
    return Step(step.runtime, step.transaction, holon_id, NODE)


def create(
    host: Step, key: str, name: str, charter: Charter, *, may: Sequence[str] = (), takes: Sequence[str] = ()
) -> Step:
    """Returns the stand-in's step. It `may` do some things at its host, and `takes` others from it.

    One that has the key already is updated and reconnected, so a party that returns keeps its reputation.
    """
    check_not_held(host)
    parsed = _configuration(host, charter)
    if (known := _holons(host).get(key)) is None:
        _make_room(host)
        made = _create(host, key, parsed)
    else:
        made = step_of(host, known.id)
        check_not_held(made)
        if peers.peer_or_new(host, made.id).state is connections.State.BLOCKED:
            raise HolonError("refused", f"{name} is blocked here.", "Run `holon-node unblock` first.")
        configuration.record_config(made, parsed)
    _name(made, name, charter)
    if peers.peer_or_new(host, made.id).state is not connections.State.CONNECTED:
        handshake.adopt(host, made.holon.card, may, takes)
        handshake.adopt(made, host.holon.card, takes, may)
    file_expiry.schedule(made)
    return made


def _configuration(host: Scope, charter: Charter) -> Parsed:
    import tomlkit

    config = config_of(host)
    written = tomllib.loads(config.text)
    tables = {name: written[name] for name in _HANDED_DOWN if name in written}
    tables["charter"] = charter.model_dump(mode="json")
    tables["connections"] = {"strangers": "decline", "introduced": "decline"}
    tables["membership"] = {"join": "accept"}
    return parse(tomlkit.dumps(tables), FILE_NAME, features_of(host.runtime).sections, None)


def _make_room(host: Step) -> None:
    if len(known := _holons(host)) < FOR_ONE_HOST:
        return
    removed = [(holon.prefix, key) for key, holon in known.items() if holon.retired]
    if not removed:
        problem = f"{host.holon.name} has {FOR_ONE_HOST} outside peers, which is the limit."
        raise HolonError("refused", problem, "Remove one first.")
    _, oldest = min(removed)
    _delete(step_of(host, known[oldest].id))
    host.put(IDS, oldest.encode(), None)


def _create(host: Step, key: str, parsed: Parsed) -> Step:
    made = creation.create_within(host, f"~{host.runtime.random(8).hex()}", KIND, parsed)
    made.save_holon(made.holon.changed(parent=host.id, stands_in=True))
    host.put(IDS, key.encode(), made.id)
    return made


def _name(made: Step, name: str, charter: Charter) -> None:
    """Its card has the plain name. On the node it has a suffix, which leaves that name free for a holon."""
    holon = made.holon
    profile = holon.card.profile.changed(name=name, charter=charter)
    card = issue_card(made.signing_key, holon.seat, profile, holon.card.revision + 1)
    is_news = card.profile != holon.card.profile
    made.transaction.put(NAMES, name_key(holon.name), None)
    holon = holon.changed(name=f"{name[:55]}~{peers.short_id(holon.id)}", retired=False)
    residence.enter(made.transaction, holon.changed(signed_card=card.signed) if is_news else holon)
    if is_news:
        data = {"charter": charter.model_dump(mode="json"), "published": False, "revision": card.revision}
        history.record(made, Entry(CHARTER_CHANGED, data, (configuration.STREAM,)))


def remove(host: Step, key: str, why: str) -> None:
    """Ends its tasks and its connections. The holon stays, so that its tasks can still be rated."""
    if (holon_id := find(host, key)) is None:
        return
    made = step_of(host, holon_id)
    for record in list(tasks.open_tasks(made)):
        ending = worker_operations.fail if record.state is State.ACCEPTED else worker_operations.reject
        move = ending.within if record.side is Side.WORKER else requester_operations.cancel.within
        made.if_possible(move, {"id": record.id, "text": why})  # unless it is being cancelled already
    _disconnect(made)
    made.save_holon(made.holon.changed(retired=True))


def _disconnect(made: Step) -> None:
    for peer in peers.all_peers(made):
        if made.view.get(HOLONS, peer.id.encode()) is None:
            disconnection.turn_away(made, peer, block=False)
        else:
            disconnection.close_silently(made, peer.id)
            if not (other := step_of(made, peer.id)).holon.is_sealed:
                disconnection.close_silently(other, made.id)


def _delete(made: Step) -> None:
    _disconnect(made)
    residence.remove(made)


def delete_all(host: Step) -> None:
    """For a host that is leaving this node for good."""
    for holon in _holons(host).values():
        _delete(step_of(host, holon.id))


def forget_left_behind(host: Step, entry: Entry) -> None:
    """After a move, the host's stand-ins are gone, and nothing may be queued for them."""
    for key, holon_id in list(host.scan(IDS)):
        if host.view.get(HOLONS, holon_id.encode()) is None:
            host.put(IDS, key, None)
            disconnection.close_silently(host, holon_id)


def busy(host: Scope) -> str | None:
    for holon_id in keys(host).values():
        if record := next(tasks.open_tasks(Scope(host.runtime, host.view, holon_id)), None):
            return f"task {record.id} is open with the outside peer {peers.name_of(host, holon_id)}"
    return None
