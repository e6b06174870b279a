"""Does a page's action once, however often the page or its browser sends the request.

Each action has a key, which a retry repeats. The action runs apart from its request, because a request ends
when its connection does, and nobody could then tell whether it had been done.
"""

from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field

import trio

from holon_node.core.errors import HolonError

REMEMBERED = 1000
REMEMBERED_S = 3600.0
ANSWER_BYTES = 16 * 1024  # a longer answer is not kept
RUNNING = 32  # for each login


@dataclass
class _Action:
    login: str
    began: float
    done: trio.Event = field(default_factory=trio.Event)
    outcome: bytes | Exception = b""
    is_too_long: bool = False


class Answers:
    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._actions: dict[Hashable, _Action] = {}

    async def once(
        self, login: str, request: Hashable, do: Callable[[], Awaitable[bytes]]
    ) -> tuple[bytes, bool]:
        """Returns the answer, and whether it is that of an earlier request. A refusal is not remembered."""
        self._forget_old()
        earlier = self._actions.get((login, request))
        if earlier is not None and earlier.is_too_long:
            raise HolonError("refused", "That had been done already, so it was not done again.")
        action = earlier or self._begin(login, request, do)
        await action.done.wait()
        if isinstance(action.outcome, Exception):
            raise action.outcome
        return action.outcome, earlier is not None

    def _begin(self, login: str, request: Hashable, do: Callable[[], Awaitable[bytes]]) -> _Action:
        if sum(each.login == login and not each.done.is_set() for each in self._actions.values()) >= RUNNING:
            raise HolonError("refused", f"{RUNNING} of your actions are still under way.", "Wait for them.")
        action = self._actions[login, request] = _Action(login, trio.current_time())

        async def run() -> None:
            try:
                action.outcome = await do()
                if len(action.outcome) > ANSWER_BYTES:
                    self._actions[login, request] = _Action(
                        login, action.began, action.done, is_too_long=True
                    )
            except Exception as error:
                action.outcome = error
                del self._actions[login, request]
            action.done.set()

        self._nursery.start_soon(run)
        return action

    def _forget_old(self) -> None:
        ended = [(key, each) for key, each in self._actions.items() if each.done.is_set()]
        for place, (key, action) in enumerate(ended):
            if place > len(ended) - REMEMBERED and trio.current_time() - action.began < REMEMBERED_S:
                break
            del self._actions[key]
