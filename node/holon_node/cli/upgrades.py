"""What `template upgrade` shows and asks."""

import sys
from itertools import groupby
from typing import Any

import typer

from holon_node.cli import console
from holon_node.cli.client import Client
from holon_node.cli.compile_progress import progress_shown
from holon_node.cli.console import say
from holon_node.core.errors import HolonError

_STYLES = {"+": console.GREEN, "-": console.RED, "@": console.DIM}


def upgrade(client: Client, given: dict[str, Any], *, dry_run: bool, yes: bool) -> None:
    asking = sys.stdin.isatty() and not (yes or dry_run)
    found = client.call("template.upgrade", **given)
    while asking and found["conflicts"]:
        for each in found["conflicts"]:
            _say_conflict(each)
            given["keep" if typer.confirm("Keep yours?", True, err=True) else "take"].append(each["key"])
        found = client.call("template.upgrade", **given)
    if found["state"] == "current":
        client.show(found, f"It is at the newest version of {found['template']} already.")
        return
    _say_review(found)
    if dry_run:
        client.show(found, "Nothing was changed.")
        return
    if found["conflicts"]:
        keys = console.listed(each["key"] for each in found["conflicts"])
        fix = "Give each to --keep for your version, or to --take for the template's. Either can be `all`."
        raise HolonError(
            "refused", f"Nothing was changed, since you and the template both changed {keys}.", fix
        )
    if not (yes or (asking and typer.confirm("Upgrade it?", True, err=True))):
        raise HolonError("refused", "Nothing was changed.", "" if asking else "To upgrade, add --yes.")
    with progress_shown(client.home):
        done = client.call("template.upgrade", confirm=found["fingerprint"], **given)
    client.show(done, f"Upgraded to the newest version of {done['template']}.")
    if any(line.startswith("+") and "allow = " in line for line in done["difference"].split("\n")):
        console.hint(
            "What it allows its partners changed. To give them that, run `holon-node parts connect`."
        )


def _say_review(found: Any) -> None:
    """On stderr, as the review of `new --from` is."""
    for line in found["difference"].splitlines():
        say(line.expandtabs(), _STYLES.get(line[:1]), to=sys.stderr)
    lines = [
        f"{holder.replace(':', ' ')} may now also: {console.listed(each['grant'] for each in grants)}"
        for holder, grants in groupby(found["grants"], lambda each: each["holder"])
    ]
    lines += [f"It now sets {each}" for each in found["openings"]]
    for label, keys in {
        "Plugins that are added or replaced": found["plugins"],
        "Your edits that stay, besides your answers": found["kept"],
        "Your edits that are given up, and kept in the history": [each["key"] for each in found["dropped"]],
    }.items():
        lines += [f"{label}: {console.listed(keys)}"] if keys else []
    for line in ("", *lines):
        say(line, to=sys.stderr)
    for each in found["conflicts"]:
        _say_conflict(each)
    for warning in found["warnings"]:
        console.warn(warning)


def _say_conflict(conflict: Any) -> None:
    say(f"You and the template both changed {conflict['key']}:", console.YELLOW, to=sys.stderr)
    yours, theirs = (conflict[side] or "(not there)" for side in ("yours", "template"))
    if "\n" in yours and "\n" in theirs:
        import difflib

        for line in difflib.unified_diff(
            yours.split("\n"), theirs.split("\n"), "yours", "template", lineterm=""
        ):
            say(f"  {line.expandtabs()}", _STYLES.get(line[:1]), to=sys.stderr)
    else:
        say(f"  yours:     {console.brief(yours, 400)}", to=sys.stderr)
        say(f"  template:  {console.brief(theirs, 400)}", to=sys.stderr)
