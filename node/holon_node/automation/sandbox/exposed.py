"""The node's operations that code may call. One line here adds one, with its own name and signature."""

from dataclasses import dataclass

from holon_plugins import Effect


@dataclass(frozen=True)
class Exposure:
    effect: Effect
    permission: str | None = None  # the operation's name, if None
    scope: str | None = None  # of that permission. With "*" any will do, and a guard may ask for more
    by_name: bool = False  # see capabilities/named.py


_TASK_MOVES = "offer revise cancel input rate accept reject counter progress ask complete fail"

EXPOSED = {
    "events": Exposure("read"),
    "why": Exposure("read", "events"),
    "emit": Exposure("once"),
    "send": Exposure("once"),
    "peers": Exposure("read"),
    "requests": Exposure("read"),
    "approve": Exposure("once"),
    "decline": Exposure("once"),
    "trust": Exposure("read"),
    "choose": Exposure("read"),
    "balances": Exposure("read"),
    "harm.list": Exposure("read"),
    "harm.trace": Exposure("read"),
    "attachment.add": Exposure("idempotent"),
    "attachment.read": Exposure("read"),
    "attachment.list": Exposure("read"),
    "attachment.remove": Exposure("idempotent"),
    "notes.list": Exposure("read"),
    "notes.add": Exposure("idempotent"),
    "notes.remove": Exposure("once"),
    "config": Exposure("read", "configure", "*"),
    "apply": Exposure("once", "configure", "*"),
    "role": Exposure("idempotent", "configure", "roles"),
    "connect": Exposure("once", "configure", "connections"),
    "disconnect": Exposure("once", "configure", "connections"),
    "plugin.add": Exposure("idempotent", "configure", "plugins"),
    "plugin.rollback": Exposure("once", "configure", "plugins"),
    "plugin.remove": Exposure("once", "configure", "plugins"),
    "observe": Exposure("read"),
    "sensors.list": Exposure("read"),
    **{f"sensors.{each}": Exposure("read", "sensors", by_name=True) for each in ("read", "status", "series")},
    "outputs.list": Exposure("read"),
    "outputs.status": Exposure("read", "outputs", by_name=True),
    **{f"outputs.{each}": Exposure("once", "outputs", by_name=True) for each in ("on", "off", "set")},
    **{f"child.{name}": Exposure("read") for name in ("status", "output", "wait", "list", "changes")},
    **{f"child.{name}": Exposure("once") for name in ("input", "stop")},
    **{f"team.{name}": Exposure("read") for name in ("show", "list", "wait")},
    **{f"team.{name}": Exposure("once") for name in ("add", "remove", "dissolve")},
    **dict.fromkeys(("child.spawn", "child.apply", "team.new"), Exposure("once")),
    "task.holders": Exposure("read"),
    "task.show": Exposure("read"),
    "task.list": Exposure("read"),
    "task.wait": Exposure("read"),
    **{f"task.{move}": Exposure("once") for move in _TASK_MOVES.split()},
}
