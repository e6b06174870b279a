"""A peer-to-peer runtime for long-lived agents and the people who work with them.

The names here are the whole public API. Every submodule is private.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from holon_node.api.public import *  # noqa: F403

__all__ = [  # noqa: F405
    "BlockingHolon",
    "BlockingNode",
    "Event",
    "Holon",
    "HolonError",
    "Job",
    "Message",
    "Node",
    "Peer",
    "Task",
    "TaskFile",
    "attach",
    "attach_sync",
    "embed",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # Loaded on first use, because the CLI imports this package and must start fast.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from holon_node.api import public

        return getattr(public, name)

    def __dir__() -> list[str]:
        return __all__
