"""Tasks and events, in words."""

from typing import Any

from holon_node.cli import console
from holon_node.cli.console import as_text, brief, local_time, say

_OMITTED = ("peer", "name", "side", "by", "charter")
_LEADING = ("goal", "verdict", "result", "text")


def task_state(task: Any) -> str:
    flags = [flag for flag in ("overdue", "provisional", "cancelling", "disputed") if task[flag]]
    return f"{task['state']} ({', '.join(flags)})" if flags else str(task["state"])


def other_side(task: Any) -> str:
    return f"{'to' if task['side'] == 'requester' else 'from'} {task['name']}"


def say_task(task: Any) -> None:
    say(f"Task {task['id']}, {other_side(task)}, is {task_state(task)}.", console.BOLD)
    console.fields(
        [
            ("domain", task["domain"]),
            *_terms(task),
            ("files", files(task["files"])),
            ("result schema", task["result_schema"]),
            ("follows", task["follows"]),
            ("expires", local_time(task["expires"])),
            *_countered(task),
            *((key, remark(task[key])) for key in ("progress", "question") if task["turn"] and task[key]),
            ("result", task["result"]),
            ("result files", files(task["result_files"])),
            ("schema check", task["result_error"]),
            ("ended with", task["text"]),
            *(row for each in task["verdicts"] for row in _verdict(each)),
            ("you can", console.listed(task["can"], "")),
        ]
    )
    if task["pruned"]:
        say("Its input and its older events were pruned.", console.DIM)
    if "thread" in task:
        say()
        for event in task["thread"]:
            say_event(event, length=2000)


def remark(said: Any) -> str:
    """A question, a report of progress or an answer, on one line."""
    parts = (said.get("text"), said.get("data"), files(said.get("files", ())))
    return " ".join(brief(each, 2000) for each in parts if each not in (None, ""))


def files(attached: Any) -> str:
    return ", ".join(
        f"{each['name']} ({console.size(each['size'])}, {each['hash'][:12]})" for each in attached
    )


def _verdict(verdict: Any) -> list[tuple[str, object]]:
    subject = "worker" if verdict["by"] == "requester" else "requester"
    return [
        (f"{verdict['by']}'s verdict", f"{verdict['verdict']} {verdict['why']}".strip()),
        (f"{subject}'s answer", brief(verdict["answer"], 600) if verdict.get("answer") else None),
    ]


def _terms(terms: Any) -> list[tuple[str, object]]:
    return [
        ("goal", terms["goal"]),
        ("input", terms["input"]),
        ("deadline", local_time(terms["deadline"])),
        ("price", terms["price"] or None),
        ("stake", terms["stake"] or None),
    ]


def _countered(task: Any) -> list[tuple[str, object]]:
    if task["counter"] is None:
        return []
    pairs = zip(_terms(task["counter"]), _terms(task), strict=True)
    changed = [
        (f"counter's {new[0]}", "none" if new[1] is None else new[1]) for new, old in pairs if new != old
    ]
    return [*changed, ("counter's note", task["counter"]["text"])]


def say_event(event: Any, length: int = 200) -> None:
    data = event["data"]
    parts = []
    if "peer" in data and "name" in data:
        direction = (
            "from" if event["source"] == data["peer"] else "to" if event["type"] == "message.sent" else "with"
        )
        parts.append(f"{direction} {brief(data['name'])}")
        data = {key: value for key, value in data.items() if key not in _OMITTED and value not in (0, [])}
        if "files" in data and event["type"].startswith(("message.", "task.", "attachment.")):
            data["files"] = files(data["files"])
    elif event["type"].startswith("run.") and "text" in data and event["type"] != "run.answered":
        data = {key: data[key] for key in ("text", "track") if key in data}  # the text names the rest
    elif event["type"].startswith("agent."):
        data = {key: value for key, value in data.items() if key != "record"}  # a hash, for `verify`
    elif event["type"] == "config.changed":
        data = {"keys": console.listed(change["key"] for change in data["changes"])}
    parts += [brief(data[key], length) for key in _LEADING if data.get(key) not in (None, "")]
    parts += [
        f"{key}={local_time(value) if key == 'deadline' and event['task'] else brief(as_text(value), length)}"
        for key, value in data.items()
        if key not in _LEADING and value not in (None, "")
    ]
    say(f"{event['seq']:>5}  {local_time(event['time'])}  {event['type']:<22}  {'  '.join(parts)}".rstrip())
