"""Turns events into spans, in the words of OpenTelemetry's conventions for generative AI.

A span holds names, counts and times, and never a prompt, a reply, a message or an error's text.

A chain of runs is a trace. A span's id is a hash of a holon and an event's number, which is just what an
envelope tells its receiver of its cause. So the sender has a span for each envelope, and a run that the
envelope starts elsewhere is that span's child.
"""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Literal
from urllib.parse import urlsplit

from holon_node.core.events import Filter, causes_of, kept_event, newest, signed_header_at
from holon_node.core.steps import Event, Scope

_LOOKED_BACK = 16


@dataclass(frozen=True, kw_only=True)
class Span:
    trace: bytes
    id: bytes
    parent: bytes  # empty for the first of a trace
    name: str
    kind: Literal["INTERNAL", "CLIENT", "PRODUCER"] = "INTERNAL"
    start: datetime
    end: datetime
    attributes: dict[str, Any] = field(default_factory=dict)  # None is left out


def span_of(scope: Scope, event: Event) -> Span | None:
    """The span that ends with this event, if one does."""
    if event.type in ("run.completed", "run.failed", "run.cancelled"):
        return _run(scope, event)
    if event.type in ("agent.replied", "agent.unanswered"):
        return _model_call(scope, event)
    if event.type == "agent.acted":
        return _tool_call(scope, event)
    is_ours = event.cause is not None and event.cause.chain and not event.cause.envelope
    if is_ours and signed_header_at(scope, event.seq) is not None:
        attributes = {"holon.peer": event.data.get("peer"), "holon.task": event.task}
        return _span(scope, event, event.type, attributes, kind="PRODUCER")
    return None


def _id(holon_id: str, seq: int) -> bytes:
    return hashlib.sha256(f"{holon_id} {seq}".encode()).digest()[:8]


def _chain(event: Event) -> str | None:
    return None if event.cause is None else event.cause.chain


def _span(scope: Scope, event: Event, name: str, attributes: dict[str, Any], **given: Any) -> Span:
    chain = _chain(event) or f"{scope.id} {event.seq}"  # a call outside any run is a trace of its own
    if "parent" not in given:
        given["parent"] = _parent(scope, event.seq, _chain(event))
    return Span(
        trace=hashlib.sha256(chain.encode()).digest()[:16],
        name=name,
        end=event.time,
        attributes={"holon.event": event.seq, **attributes},
        **{"id": _id(scope.id, event.seq), "start": event.time, **given},
    )


def _parent(scope: Scope, seq: int, chain: str | None) -> bytes:
    """The nearest run or peer's envelope among an event's causes, or the event itself, in the same chain."""
    for event in islice(causes_of(scope, seq), _LOOKED_BACK) if chain else ():
        if event.cause is None or event.cause.chain != chain:
            continue
        if event.type.startswith(("run.", "agent.")) and event.data.get("run"):
            return _id(scope.id, event.data["run"])
        if event.cause.holon and event.cause.their_event:
            return _id(event.cause.holon, event.cause.their_event)
    return b""


def _run(scope: Scope, ended: Event) -> Span | None:
    """A run that is retried ends again. Each retry is a child of the run's first span."""
    run, group = ended.data["run"], ended.data["group"]
    if (started := kept_event(scope, run)) is None or started.cause is None:
        return None
    attributes = {
        "gen_ai.operation.name": "invoke_workflow",
        "gen_ai.workflow.name": group,
        "holon.run": run,
        "holon.run.state": ended.type.removeprefix("run."),
        "error.type": ended.data.get("kind", "_OTHER") if ended.type == "run.failed" else None,
    }
    name = f"invoke_workflow {group}"
    for retried in newest(scope, Filter("run.retried")):
        if retried.seq < run:
            break
        if retried.data["run"] == run and retried.seq < ended.seq:
            return _span(scope, ended, name, attributes, start=retried.time)
    parent = _parent(scope, started.cause.event, _chain(started)) if started.cause.event else b""
    return _span(scope, ended, name, attributes, id=_id(scope.id, run), parent=parent, start=started.time)


def _of_agent(event: Event, operation: str) -> dict[str, Any]:
    run, track = event.data.get("run"), event.data.get("track")
    return {"gen_ai.operation.name": operation, "gen_ai.agent.name": track or None, "holon.run": run}


def _model_call(scope: Scope, event: Event) -> Span | None:
    data = event.data
    if "asked" not in data or (asked := kept_event(scope, data["asked"])) is None:
        return None
    url, model = urlsplit(asked.data["url"]), asked.data["name"]
    finish = {"cut_off": "length", "declined": "content_filter", "done": "stop"}.get(data.get("stop", ""))
    attributes = _of_agent(event, "chat") | {
        "gen_ai.provider.name": asked.data["provider"],
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": data.get("input"),
        "gen_ai.usage.output_tokens": data.get("output"),
        "gen_ai.response.finish_reasons": finish
        and ["tool_call" if finish == "stop" and data["calls"] else finish],
        "server.address": url.hostname,
        "server.port": url.port or (443 if url.scheme == "https" else 80),
        "error.type": data.get("kind"),
        "holon.purpose": data["purpose"],
        "holon.money": data.get("money"),
    }
    return _span(scope, event, f"chat {model}", attributes, kind="CLIENT", start=asked.time)


def _tool_call(scope: Scope, event: Event) -> Span:
    tool, start = event.data["tool"], event.time - timedelta(seconds=event.data.get("seconds", 0))
    attributes = _of_agent(event, "execute_tool") | {
        "gen_ai.tool.name": tool,
        "gen_ai.tool.type": "function",
        "error.type": "tool_error" if event.data["failed"] else None,
    }
    return _span(scope, event, f"execute_tool {tool}", attributes, start=start)
