"""A founder fills a team's places: it asks who has room, offers the best the role, and hands it a ticket."""

from holon_node.automation.teams import availability, lifecycle, parts, records, strangers
from holon_node.automation.teams.children import created_holons
from holon_node.automation.teams.records import RECRUITING, Founded, Place
from holon_node.automation.workflows import Countdown, is_over, task_duties
from holon_node.core.errors import HolonError
from holon_node.core.grants import permits
from holon_node.core.steps import Scope, Step
from holon_node.core.timers import defer
from holon_node.peering.connections import operations as connection_operations
from holon_node.peering.connections import peers
from holon_node.work.reputation import policy
from holon_node.work.tasks import Task, requester_operations, task_reports
from holon_node.work.tasks import records as tasks
from holon_protocol import connections
from holon_protocol.errors import Invalid
from holon_protocol.tasks import OPEN, State
from holon_protocol.teams import MEMBERSHIP, Invitation

ASKED = 16  # candidates at a time, the most trusted first
ASKING_MS = 10_000
BY_HAND_S = 7 * 86_400


def evaluate(step: Step, name: str) -> None:
    if (team := records.get(step, name)) is not None and (team.places or team.asked):
        _Recruiter(step.because_of(team.last_event), team).run()


def task_moved(step: Step, record: tasks.Record) -> None:
    for team in records.founded(step) if record.conditions.domain == MEMBERSHIP else ():
        if any(each.task == record.id for each in team.places):
            defer(step, RECRUITING, team.key)


def obstacle(scope: Scope, peer: peers.PeerRecord, domain: str) -> str | None:
    lacking = [f"task:{each}" for each in (MEMBERSHIP, domain) if not permits(peer.granted, "task", each)]
    if lacking:
        return f"its owner has yet to run `holon-node allow {scope.holon.name} --add {','.join(lacking)}`"
    return None


def distrust(step: Step, peer_id: str, domain: str) -> str | None:
    if policy.obstacle_to_picking(step, peer_id, domain) is None:
        return None
    return f"it is not trusted enough ({policy.standing_of(step, peer_id, domain).assessment.score:.2f})"


class _Unfilled(Exception):
    pass


class _Recruiter:
    def __init__(self, step: Step, team: Founded) -> None:
        self._step = step
        self._team = team
        self._places: list[Place | None] = list(team.places)

    def run(self) -> None:
        step = self._step
        for index, place in enumerate(self._team.places):
            try:
                self._places[index] = self._advance(place)
            except _Unfilled as unfilled:
                self._places[index] = None
                if self._give_up(place, str(unfilled)):
                    return
        left = tuple(filter(None, self._places))
        team = self._team.changed(places=left)
        team = records.save(step, team if left else strangers.withdraw(step, team))
        if team.id is None and all(each.state == "agreed" for each in left):
            try:
                step.transaction.attempt(lifecycle.found, step, team)
            except HolonError as error:
                lifecycle.end(step, team, "failed", str(error))
            defer(step, RECRUITING, team.key)
        elif team.state == "forming" and not left:
            records.announce(step, team.changed(state="active"), "formed")
        for limit in (each.limit for each in left if each.limit):
            defer(step, RECRUITING, team.key, limit.left_ms(step))

    def _give_up(self, place: Place, why: str) -> bool:
        """Whether that is the end of the team."""
        step, team = self._step, self._team.changed(places=tuple(filter(None, self._places)))
        text = f"Nobody was found as {place.invitation.role} for {team.name}: {why}."
        if team.state == "forming":
            lifecycle.end(step, team, "failed", text)
            return True
        data = {"role": place.invitation.role, "text": text}
        self._team = records.announce(step, team.changed(text=text), "unfilled", alert=True, **data)
        if (own := created_holons.step_of(step, team.id)) is not None:
            parts.reevaluate_all(own)
        return False

    def _advance(self, place: Place) -> Place | None:
        """None once it is filled."""
        if place.task is None:
            return self._seek(place)
        task = task_reports.report(self._step, tasks.find(self._step, place.task))
        if task.state is State.COMPLETED:
            return self._enrol(place, task)
        if task.state not in OPEN:
            return self._pass_over(place, task.text[:200] or f"the offer was {task.state}")
        if task.state is State.COUNTERED:
            return self._answer_counter(place, task)
        if task.state is State.OFFERED:
            return place
        if place.state == "joining":
            return (
                self._pass_over(place, "it did not connect in time")
                if is_over(self._step, place.limit)
                else place
            )
        return self._admit(place)

    def _pass_over(self, place: Place, why: str) -> Place:
        assert place.peer is not None
        if place.task is not None:
            task_duties.cancel(self._step, place.task, why)
        passed_over = (*place.passed_over, (place.peer, why))
        blank = {"state": "seeking", "peer": None, "task": None, "limit": None, "haggled": False}
        return self._seek(place.changed(passed_over=passed_over, **blank))

    def _candidates(self, place: Place) -> tuple[list[str], list[str]]:
        """Those who may be asked, the most trusted first, and in words why each of the others may not."""
        step, role, domain = self._step, place.invitation.role, place.invitation.domain
        own = created_holons.scope_of(step, self._team.id)
        taken = {self._team.id, *(each.id for each in (records.members(own, role) if own else ()))}
        taken |= {each.team for each in (records.memberships(own) if own else ())}  # or work would go round
        taken |= {each.peer for each in self._places if each and each.invitation.role == role}
        reasons = {each[0]: each[1] for each in place.passed_over}
        assessed = {}
        for peer in peers.all_peers(step) if place.chosen is None else ():
            serves = peer.card is not None and domain in peer.card.profile.charter.domains
            if peer.state is not connections.State.CONNECTED or not serves or peer.id in taken | set(reasons):
                continue
            if why := obstacle(step, peer, domain) or distrust(step, peer.id, domain):
                reasons[peer.id] = why
            else:
                # Of equals, a team comes last: it would only pass the work on.
                is_team = peer.card is not None and peer.card.profile.kind == records.KIND
                assessed[peer.id] = policy.standing_of(step, peer.id, domain).order, is_team
        told = [f"{peers.name_of(step, peer_id)}: {why}" for peer_id, why in list(reasons.items())[:10]]
        return sorted(assessed, key=lambda each: assessed[each]), told

    def _seek(self, place: Place) -> Place:
        step, domain = self._step, place.invitation.domain
        if place.chosen is not None and not place.passed_over:
            return self._offer(place, place.chosen)
        candidates, reasons = self._candidates(place)
        if not (candidates := candidates[:ASKED]):
            if (widened := strangers.advance(step, self._team, place)) is not None:
                self._team, place = widened
                return place
            reasons = reasons or [f"no other peer names {domain} in its charter"]
            raise _Unfilled("; ".join([*reasons, *strangers.reasons(step, self._team, place)]))
        if place.state == "seeking":
            for each in candidates:
                availability.ask(step, each, domain, (RECRUITING, self._team.key))
            return place.changed(state="asking", limit=Countdown.start(step, ASKING_MS))
        passed_over = list(place.passed_over)
        for each in candidates:
            known = availability.of(step, each, domain)
            if known.unanswered is None and known.free:
                return self._offer(place.changed(passed_over=tuple(passed_over)), each)
            if known.unanswered is not None and not is_over(step, place.limit):
                return place  # a more trusted one is worth the wait
            passed_over.append(
                (each, "it has no room for work" if known.unanswered is None else "it did not answer")
            )
        return self._seek(place.changed(state="seeking", passed_over=tuple(passed_over)))

    def _offer(self, place: Place, peer_id: str) -> Place:
        step, invitation = self._step, place.invitation
        terms = {
            "peer": peer_id,
            "goal": f"Join the team {invitation.team} as {invitation.role}",
            "domain": MEMBERSHIP,
            "input": invitation.model_dump(mode="json"),
            "expires": self._patience_s(place),
            "anyway": True,  # trust was judged in the role's own domain
        }
        try:
            task = step.transaction.attempt(requester_operations.offer.within, step, terms)
        except HolonError as error:
            return self._pass_over(place.changed(peer=peer_id), error.problem.rstrip("."))
        return place.changed(state="offered", peer=peer_id, task=task.id, limit=None)

    def _patience_s(self, place: Place) -> float:
        return BY_HAND_S if place.chosen else self._team.answer_within_ms / 1000

    def _answer_counter(self, place: Place, task: Task) -> Place:
        """Only the price is open. A person may well name it as the counter's own."""
        assert task.counter is not None
        try:
            asked = Invitation.parse(task.counter.input)
        except Invalid:
            asked = None
        price = max(task.counter.price, asked.price if asked else 0)
        is_same = asked is not None and asked.changed(price=place.invitation.price) == place.invitation
        if is_same and not place.haggled and price <= max(place.most_price, place.invitation.price):
            agreed = place.invitation.changed(price=price).model_dump(mode="json")
            terms = {"input": agreed, "goal": task.goal, "price": 0, "stake": 0, "anyway": True}
            requester_operations.revise.within(
                self._step, {"id": task.id, "expires": self._patience_s(place), **terms}
            )
            return place.changed(haggled=True)
        if place.chosen is not None:  # the owner, who began this, can `task revise` or `task cancel`
            return place
        return self._pass_over(
            place, f"it asks {price} for each task" if price else "it asks for other terms"
        )

    def _admit(self, place: Place) -> Place:
        step = self._step
        if (own := created_holons.step_of(step, self._team.id)) is None:
            return place.changed(state="agreed")
        ticket = connection_operations.invite.within(
            own, {"allow": ["message"], "expires": self._patience_s(place)}
        ).ticket
        requester_operations.send_input.within(step, {"id": place.task, "data": {"ticket": ticket}})
        return place.changed(
            state="joining", limit=Countdown.start(step, round(self._patience_s(place) * 1000))
        )

    def _enrol(self, place: Place, task: Task) -> Place | None:
        own = created_holons.step_of(self._step, self._team.id)
        if own is None or peers.peer_or_new(own, task.peer).state is not connections.State.CONNECTED:
            return self._pass_over(place, "it did not connect with the team")
        price = task.input.get("price") if isinstance(task.input, dict) else None
        lifecycle.enrol(
            own, task.peer, place.invitation.changed(price=max(0, price) if type(price) is int else 0)
        )
        if place.instead_of is not None:
            lifecycle.dismiss(own, place.instead_of, place.invitation.role, f"it was replaced by {task.name}")
        self._team = self._team.changed(text="")
        return None
