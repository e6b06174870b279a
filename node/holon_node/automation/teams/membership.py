"""A member's side: answering the offer of a role, and then connecting with the team."""

from holon_node.automation.teams import availability, records, settings
from holon_node.automation.teams.records import MEMBERSHIPS, STREAM, Membership
from holon_node.automation.workflows import task_duties
from holon_node.core import history
from holon_node.core.errors import HolonError
from holon_node.core.events import Filter, newest
from holon_node.core.grants import permits
from holon_node.core.steps import Entry, Scope, Step
from holon_node.core.timers import defer
from holon_node.peering.channels import routes
from holon_node.peering.connections import disconnection, handshake, peers
from holon_node.peering.connections import operations as connection_operations
from holon_node.work.tasks import records as tasks
from holon_node.work.tasks import worker_operations
from holon_protocol import connections
from holon_protocol.errors import Invalid
from holon_protocol.packed import unpacked
from holon_protocol.tasks import OPEN, Side, State
from holon_protocol.teams import MEMBERSHIP, Admission, Invitation
from holon_protocol.tickets import Ticket, read_ticket

TIMER = "team.joining"


def evaluate(step: Step, task_id: str) -> None:
    if (record := tasks.get(step, task_id)) is None:
        return
    step = step.because_of(record.last_event or 0)
    if record.state not in OPEN:
        _withdraw(step, record)
    if record.state not in (State.OFFERED, State.ACCEPTED):
        return
    try:
        move = _answer if record.state is State.OFFERED else _join
        step.transaction.attempt(move, step, record, _invitation(step, record))
    except (Invalid, HolonError) as error:
        # Our own errors can name a score, which is not the peer's to know.
        task_duties.give_up(
            step, task_id, str(error) if isinstance(error, Invalid) else "this holon cannot join now"
        )


def _invitation(scope: Scope, record: tasks.Record) -> Invitation:
    """A team gets only permissions that its founder has here already, so joining confers nothing new."""
    work = scope.get(tasks.OFFERS, record.id.encode())
    invitation = Invitation.parse(work and unpacked(work.input))
    if not permits(peers.peer_or_new(scope, record.peer).allowed, "task", invitation.domain):
        raise Invalid("not-allowed", f"the sender does not have the permission task:{invitation.domain}")
    return invitation


def _answer(step: Step, record: tasks.Record, invitation: Invitation) -> None:
    terms, is_founder = settings.MEMBERSHIP.of(step), record.peer == step.holon.parent
    if terms.join == "ask" and not is_founder:
        text = (
            f"{peers.name_of(step, record.peer)} offers the role {invitation.role} in the team "
            f"{invitation.team}, which could then offer tasks in {invitation.domain}. "
            f"To join: holon-node task accept {record.id}"
        )
        data = {"team": invitation.team, "role": invitation.role, "offer": record.id, "text": text}
        history.record(step, Entry("team.invited", data, (STREAM, history.ALERTS)))
    elif reason := _reason_to_reject(step, record, invitation, terms):
        task_duties.give_up(step, record.id, reason)
    elif invitation.price < terms.price:
        asked = invitation.changed(price=terms.price).model_dump(mode="json")
        worker_operations.counter.within(
            step, {"id": record.id, "input": asked, "text": "That is my price for each task."}
        )
    else:
        worker_operations.agree(step, record)


def _reason_to_reject(
    step: Step, record: tasks.Record, invitation: Invitation, terms: settings.MembershipSettings
) -> str | None:
    if terms.join == "decline":
        return "this holon joins no teams"
    if invitation.domain not in step.holon.card.profile.charter.domains:
        return f"its charter does not name {invitation.domain}"
    if record.conditions.stake:
        return "it puts no stake on joining"
    return worker_operations.reason_to_reject(step, record)


def _ticket(scope: Scope, record: tasks.Record) -> Ticket | None:
    event = next(newest(scope, Filter(type="task.input", task=record.id)), None)
    return None if event is None else read_ticket(Admission.parse(unpacked(event.data.get("data"))).ticket)


def _join(step: Step, record: tasks.Record, invitation: Invitation) -> None:
    if (ticket := _ticket(step, record)) is None:
        return
    team, route = peers.peer_or_new(step, ticket.holon), routes.route_to(step, record.peer)
    key, needed = records.role_key(team.id, invitation.role), f"task:{invitation.domain}"
    # On the founder's node, which we reach already: so no peer has us dial an address of its choosing.
    if route is None or ticket.node != route.node or team.id == step.id:
        raise Invalid("malformed", "the ticket is not of a team on its founder's node")
    if any(each.founder != record.peer for each in records.memberships(step, team.id)):
        raise Invalid("malformed", "the ticket is of a team that another holon founded")
    if team.turned_away and settings.MEMBERSHIP.of(step).join == "accept":  # no rule undoes the owner's no
        raise Invalid("refused", "this holon has left that team")
    has_asked = (kept := step.get(MEMBERSHIPS, key)) is not None and kept.task == record.id
    terms = {"role": invitation.role, "domain": invitation.domain, "price": invitation.price}
    step.put(
        MEMBERSHIPS,
        key,
        Membership.parse({"team": team.id, "founder": record.peer, "task": record.id, **terms}),
    )
    if team.state is connections.State.CONNECTED:
        if team.card is None or team.card.profile.kind != records.KIND:
            raise Invalid("malformed", "the ticket is not of a team")
        connection_operations.allow.within(step, {"peer": team.id, "add": [needed]})
        worker_operations.complete.within(step, {"id": record.id, "result": {"joined": team.id}})
        history.record(step, Entry("team.joined", {"team": team.name, "id": team.id, **terms}, (STREAM,)))
    elif team.state is connections.State.BLOCKED or (has_asked and team.asking is None):
        raise Invalid("refused", "it could not connect with the team")
    elif not has_asked:
        handshake.check_room(step, team)
        # The permission follows once its card has shown that it is a team.
        handshake.ask(step, team, ticket.node, (), peers.Asking(allowed=(), secret=ticket.secret))


def _withdraw(step: Step, record: tasks.Record) -> None:
    """Undoes a half-finished joining, if its task ended without completing."""
    for each in records.memberships(step):
        if each.task == record.id and record.state is not State.COMPLETED:
            step.put(MEMBERSHIPS, records.role_key(each.team, each.role), None)
            if not (team := peers.peer_or_new(step, each.team)).allowed or team.asking:
                disconnection.turn_away(step, team, block=False)


def task_moved(step: Step, record: tasks.Record, entry: Entry) -> None:
    is_news = entry.type != "task.progress" and entry.type != "task.asked"
    if record.side is Side.WORKER and record.conditions.domain == MEMBERSHIP and is_news:
        defer(step, TIMER, record.id)


def connection_settled(step: Step, entry: Entry) -> None:
    for each in records.memberships(step, entry.data["peer"]):
        defer(step, TIMER, each.task)


def connection_ended(step: Step, entry: Entry) -> None:
    availability.forget(step, entry.data["peer"])
    for each in records.memberships(step, entry.data["peer"]):
        if task_duties.state_of(step, each.task) in OPEN:
            defer(step, TIMER, each.task)
        else:
            step.put(MEMBERSHIPS, records.role_key(each.team, each.role), None)
            data = {"team": entry.data["name"], "id": each.team, "role": each.role}
            history.record(step, Entry("team.left", data, (STREAM,)))
