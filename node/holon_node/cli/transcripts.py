"""Prints the transcript of a run, for `runs show`."""

import json
import sys
from contextlib import suppress
from typing import Any

from holon_node.cli import console
from holon_node.cli.client import Client

_SPEAKERS = {"user": "told", "assistant": "it said", "tool": "result"}


def show_transcript(client: Client, run: int) -> None:
    pages = list(client.pages("run.transcript", id=run))
    steps, unreadable = [step for page in pages for step in page["steps"]], pages[-1]["unreadable"]
    client.show({"run": run, "steps": steps, "unreadable": unreadable}, lambda _: _say_steps(run, steps))
    if unreadable:
        console.warn(
            f"{unreadable:,} of its entries cannot be read: they are being pruned, or are damaged. "
            "`holon-node verify` says if they are damaged."
        )


def show_request(client: Client, run: int, seq: int) -> None:
    recorded = client.call("run.request", id=run, seq=seq)
    if client.as_json or sys.stdout.isatty():
        client.show(recorded, recorded["request"])
    else:
        sys.stdout.buffer.write(recorded["request"].encode())
    if not recorded["is_exact"]:
        console.warn("This differs from what was sent: a secret was taken out, or an image was removed.")


def _say_steps(run: int, steps: list[Any]) -> None:
    if not steps:
        console.say(f"Run {run} has no transcript: it called no model, or its transcript is no longer kept.")
    for step in steps:
        what = {
            "request": f"request to {step['model']}",
            "reply": f"reply from {step['model']}",
            "failure": f"no reply from {step['model']}",
            "result": "tool call",
        }[step["kind"]]
        purpose = {"summary": ", for a summary", "code": ", by code"}.get(step["purpose"], "")
        note = f" ({step['note']})" if step["note"] else ""
        where = f"{console.local_time(step['time'])}  {step['track']}"
        console.say(f"{step['seq']}  {where}  {what}{purpose}{note}", console.BOLD)
        console.fields(_rows(step))
    if steps and steps[-1]["kind"] == "request":
        console.hint("No reply to that has come. The model is still at work, or the run was stopped.")


def _rows(step: Any) -> list[tuple[str, object]]:
    if step["kind"] == "result":  # the reply above shows its arguments
        return [("tool", step["calls"][0]["name"]), ("result", step["text"])]
    rows: list[tuple[str, object]] = [("system", step["system"])]
    rows += [("tool", each) for each in step["tools"] or ()]
    rows.append(("as above", f"messages: {step['repeated']:,}" if step["repeated"] else None))
    for message in step["messages"]:
        rows.append((_SPEAKERS.get(message["role"], message["role"]), message["text"]))
        rows += [*_calls(message), *(("image", each[:12]) for each in message["images"])]
    said = "error" if step["kind"] == "failure" else "said"
    return [*rows, ("reasoning", step["reasoning"]), (said, step["text"]), *_calls(step)]


def _calls(said: Any) -> list[tuple[str, object]]:
    """A program is shown on its own lines, and not as a string in JSON."""
    rows: list[tuple[str, object]] = []
    for call in said["calls"]:
        text = call["arguments"]
        with suppress(ValueError, RecursionError):
            if isinstance(given := json.loads(text), dict) and list(given) == ["code"]:
                text = console.as_text(given["code"]).expandtabs(4)
        rows += [("calls", call["name"]), ("with", text)]
    return rows
