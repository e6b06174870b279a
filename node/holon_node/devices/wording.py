"""Times and states, as the guard's messages give them."""

from holon_node.core.durations import clean_duration
from holon_protocol.devices import WORDS, State


def length(duration_ms: float) -> str:
    """A duration as holon.toml writes it, so that it can be typed back."""
    seconds = int(duration_ms // 1000) if duration_ms >= 10_000 else round(duration_ms / 1000, 1)
    return clean_duration(seconds) if seconds > 0 else "0s"


def state_in_words(state: State) -> str:
    return state if isinstance(state, str) else f"at {state} %"


def clipped(text: str | None) -> str | None:
    return None if text is None else text[:WORDS]
