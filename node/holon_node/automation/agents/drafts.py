"""An answer while the model is still writing it. It is only in memory, and only for the owner who asked."""

import re

from holon_node.automation.agents import reasoning
from holon_node.core.runtime import Runtime

DRAFTS = 16  # that a node holds. An older question's answer then comes whole

_HALF_A_MARK = re.compile(r"[<\[◁][\w/|:]{0,24}$")


class Draft:
    def __init__(self, runtime: Runtime) -> None:
        self._signals = runtime.signals
        self._pieces: list[str] = []
        self.start = ""  # what a reply that was cut off had said
        self.version = 0

    def restart(self) -> None:
        self._pieces = []

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        self.version += 1
        self._signals.fire(self)

    @property
    def text(self) -> str:
        # A server may split a surrogate pair between two pieces.
        written = "".join(self._pieces).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
        return reasoning.answer_in(_HALF_A_MARK.sub("", reasoning.continued(self.start, written)))


class Drafts:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.by_question: dict[tuple[str, int], Draft] = {}

    def open(self, holon_id: str, question: int) -> None:
        self.by_question[holon_id, question] = Draft(self._runtime)
        if len(self.by_question) > DRAFTS:
            del self.by_question[next(iter(self.by_question))]
