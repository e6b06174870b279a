"""The fixed tools. Each calls one operation, with only the arguments that are listed here.

The node validates the values. Arguments that overrule the owner's policy or name an address are left out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from holon_node.api.mcp_server import views
from holon_node.api.mcp_server.views import Json
from holon_node.core.marks import from_peer

# Many clients give up on a call after 60 s, and they do it by cancelling, which would cancel the task.
WAIT_S = 45
LONGEST_WAIT_S = 3600


@dataclass(frozen=True)
class Tool:
    name: str
    operation: str
    description: str
    view: Callable[..., Any]
    arguments: Mapping[str, Json] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    fixed: Mapping[str, Any] = field(default_factory=dict)  # arguments that the model does not choose
    # After a lost answer, a "read" can be repeated, and so can a "keyed" call, which takes effect once.
    effect: Literal["read", "keyed", "once"] = "read"
    follows: bool = False  # its result is a task, which it then waits on
    also_needs: tuple[str, ...] = ()  # further operations, without which it is of no use
    pages: bool = False  # `offset` is for its view, and not for the operation

    @property
    def schema(self) -> Json:
        required = {"required": list(self.required)} if self.required else {}
        return {
            "type": "object",
            "properties": dict(self.arguments),
            **required,
            "additionalProperties": False,
        }


def _text(description: str) -> Json:
    return {"type": "string", "description": description}


def _count(description: str) -> Json:
    return {"type": "integer", "minimum": 0, "description": description}


def _any(description: str) -> Json:
    """Some models' APIs refuse a schema with no type."""
    kinds = [{"type": kind} for kind in ("string", "number", "boolean", "object")]
    return {"anyOf": [*kinds, {"type": "array", "items": {}}], "description": description}


_PEER = {"peer": _text("A peer's name or id")}
_DOMAIN = {"domain": _text("A kind of work, as in a peer's charter or skills")}
_ID = {"id": _text("The task's id")}
_TEXT = {"text": _text("Words for the peer")}
_DATA = {"data": _any("Any JSON value")}
_OFFSET = {"offset": _count("To read on in a value that was cut: its cut.to")}
_SENSOR = {"name": _text("The sensor's name")}
_TERMS = {
    "goal": _text("What is wanted, in words"),
    "input": _any("Any JSON value that the worker needs"),
    "deadline": _text("How long the worker has, such as 10m or 2h"),
    "price": _count("Credit that the requester pays"),
    "stake": _count("Credit that the worker forfeits if it fails"),
}
_WAIT = {
    "wait": {
        "type": "number",
        "minimum": 0,
        "maximum": LONGEST_WAIT_S,
        "description": f"Seconds to wait, {WAIT_S} by default. The task goes on afterwards",
    }
}


def _move(verb: str, description: str, arguments: Mapping[str, Json], *required: str) -> Tool:
    return Tool(
        f"task_{verb}",
        f"task.{verb}",
        description,
        views.task,
        {**_ID, **arguments},
        ("id", *required),
        effect="once",
        follows="wait" in arguments,
    )


WHOAMI = Tool(
    "whoami",
    "token.self",
    "The holon that you act as, and the grants that decide your tools. Call it if a tool is missing.",
    lambda token: {
        "holon": token["holon"],
        "id": token["holon_id"],
        "token": token["name"],
        "may": token["may"],
    },
)
OFFER = Tool(
    "task_offer",
    "task.offer",
    "Offers a peer a task, and waits until it ends, or the peer asks a question or makes a counter-offer. "
    "Cancelling this call cancels the task.",
    views.task,
    {**_PEER, **_DOMAIN, **_TERMS, **_WAIT},
    ("peer", "domain", "goal"),
    effect="keyed",
    follows=True,
)
TOOLS = (
    WHOAMI,
    Tool(
        "peers",
        "peers",
        "The peers: whether each is online, its charter, and what this holon may do there (granted).",
        views.peers,
    ),
    Tool(
        "find",
        "find",
        "Searches for holons, the most trusted first. Only the owner can connect to a new one.",
        views.peers,
        _DOMAIN,
    ),
    Tool(
        "skills",
        "skill.list",
        "What one peer can do: for each domain, a description and the schemas of its input and result.",
        views.skills,
        _PEER,
        ("peer",),
    ),
    Tool(
        "trust",
        "trust",
        "How far a peer is trusted: a score and a confidence, each from 0 to 1, with the evidence.",
        views.report,
        {**_PEER, **_DOMAIN},
        ("peer",),
    ),
    Tool(
        "send",
        "send",
        "Sends a peer a message. It is stored, and delivered even if the peer is offline now.",
        views.sent,
        {**_PEER, **_TEXT, **_DATA},
        ("peer", "text"),
        effect="keyed",
    ),
    Tool(
        "events",
        "events",
        "This holon's history, oldest first. For peers' messages, give the stream `messages`. "
        "For a task's whole thread, give its id.",
        views.events,
        {
            "stream": _text("Such as messages or tasks"),
            "type": _text("Such as message.received, or task.*"),
            "task": _ID["id"],
            "after": _count("The `after` of the last page, or the seq of a message that you sent"),
            "wait": _text("If there is no such event yet, how long to wait for one, such as 30s"),
        },
        fixed={"limit": 100},
    ),
    OFFER,
    Tool(
        "task_wait",
        "task.show",
        "Waits until a task ends or needs an answer. If you offered it, cancelling this call cancels it.",
        views.task,
        {**_ID, **_WAIT},
        ("id",),
        follows=True,
        also_needs=("task.wait",),
    ),
    Tool(
        "task_show",
        "task.show",
        "One task, as it is now.",
        views.task,
        {**_ID, **_OFFSET},
        ("id",),
        pages=True,
    ),
    Tool(
        "task_list",
        "task.list",
        "Tasks, oldest first, including those that peers have offered this holon.",
        views.tasks,
        {
            "open": {"type": "boolean", "description": "Only those that have not ended"},
            **_PEER,
            **_DOMAIN,
            "after": _text("The `after` of the last page"),
        },
    ),
    _move(
        "input", "Answers the worker's question or tells it more, then waits.", {**_TEXT, **_DATA, **_WAIT}
    ),
    _move(
        "revise",
        "Takes the worker's counter-offer, then waits. Any terms that you give replace the countered ones.",
        {**_TERMS, **_TEXT, **_WAIT},
    ),
    _move("cancel", "Cancels a task that this holon offered, or refuses its counter-offer.", _TEXT),
    _move(
        "rate",
        "Signs a verdict on the other side of a task that has ended. It counts for that peer's reputation.",
        {"verdict": {"type": "string", "enum": ["good", "bad"]}, "why": _text("The reason")},
        "verdict",
    ),
    _move("accept", "Accepts a peer's offer. This holon is then bound to do the work.", _TEXT),
    _move("reject", "Turns a peer's offer down.", _TEXT),
    _move("counter", "Suggests other terms for a peer's offer.", {**_TERMS, **_TEXT}),
    _move("progress", "Tells the requester how an accepted task is going.", _TEXT, "text"),
    _move(
        "ask",
        "Asks the requester a question, then waits. Read the answer with events.",
        _TEXT | _WAIT,
        "text",
    ),
    _move(
        "complete",
        "Ends an accepted task with its result.",
        {"result": _any("Text, or any JSON value")},
        "result",
    ),
    _move("fail", "Gives up an accepted task, and says why.", _TEXT, "text"),
    Tool(
        "file_read",
        "attachment.read",
        "Reads a text file that came with a task or a message.",
        from_peer,
        {"file": _text("The file's hash"), **_OFFSET},
        ("file",),
        pages=True,
    ),
    Tool("status", "status", "The holon's health, and how much it has yet to deliver.", views.status),
    Tool("doctor", "doctor", "What is wrong, the worst first, and what to do about it.", views.diagnosis),
    Tool(
        "sensors",
        "sensors.list",
        "This holon's sensors: each one's state, its value while that is ok, and the value's age in seconds.",
        views.sensors,
    ),
    Tool(
        "sensor_read",
        "sensors.read",
        "One sensor's latest value. It fails if that is stale.",
        dict,
        _SENSOR,
        ("name",),
    ),
    Tool(
        "sensor_series",
        "sensors.series",
        "One sensor's mean, low and high for each five minutes, or over a long span each hour or day.",
        views.series,
        {**_SENSOR, "over": _text("How far back, such as 6h or 90d: 24h by default")},
        ("name",),
    ),
    Tool(
        "observe",
        "observe",
        "A peer's own account of its sensors, outputs and health.",
        views.sight,
        _PEER,
        ("peer",),
    ),
)
