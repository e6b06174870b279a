"""What each role may ask for. Whatever is not listed here is for the role `own` alone."""

from dataclasses import dataclass
from typing import Literal

from holon_node.core.errors import HolonError
from holon_node.core.holons import Holon
from holon_node.dashboard.logins import Login, Role, is_person

# mine: the person's own holon. shared: that, and each that is no person's. any: the answer sees to it.
Whose = Literal["mine", "shared", "any"]


@dataclass(frozen=True)
class Rule:
    role: Role
    whose: Whose


def _all(role: Role, whose: Whose, names: str) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), Rule(role, whose))


RULES = {
    # A viewer gets views alone, and never an operation's own answer.
    **_all("view", "any", "view.me view.changes view.logout view.overview view.network view.surface"),
    **_all("view", "any", "view.surface_call"),
    **_all("view", "shared", "view.chart view.peer view.arrangement view.history view.story"),
    **_all("view", "mine", "view.inbox view.thread view.chat"),
    # Speaking, which a person does only as themselves.
    **_all("operate", "mine", "send approve decline allow role disconnect approval.answer attachment.read"),
    **_all("operate", "mine", "task.offer task.revise task.cancel task.input task.rate task.accept"),
    **_all("operate", "mine", "task.reject task.counter task.progress task.ask task.complete task.fail"),
    **_all("operate", "mine", "harm.forward harm.dismiss"),
    # Working the equipment, within the limits that the owner has set and armed.
    **_all("operate", "shared", "outputs.on outputs.off outputs.set outputs.auto group.pause group.resume"),
    **_all("operate", "shared", "stop_all"),
}


def is_shared_with(login: Login, holon: Holon) -> bool:
    return login.has("own") or holon.id == login.person or not is_person(holon)


def refusal(login: Login, name: str, holon: Holon) -> HolonError | None:
    if login.has("own"):
        return None
    rule = RULES.get(name, Rule("own", "any"))
    if not login.has(rule.role):
        problem = f"This needs the role {rule.role}, and your login has {login.role}."
        return HolonError("refused", problem, "Ask the node's owner.")
    if holon.id == login.person or rule.whose == "any" or (rule.whose == "shared" and not is_person(holon)):
        return None
    return HolonError("refused", f"That is for {holon.name} alone, or for the node's owner.")
