"""What `doctor` says of mailboxes."""

from collections.abc import Iterator

from holon_node.core.errors import quoted
from holon_node.core.hooks import Finding
from holon_node.core.runtime import Runtime
from holon_node.core.steps import Scope, all_scopes
from holon_node.peering.mailboxes.operations import report
from holon_node.peering.mailboxes.recipient_side import Collector


def check_mail(runtime: Runtime) -> Iterator[Finding]:
    for scope in all_scopes(runtime) if runtime.network else ():
        for finding in _of_holon(scope):
            yield finding.model_copy(update={"text": f"{scope.holon.name}: {finding.text}"})


def _of_holon(scope: Scope) -> Iterator[Finding]:
    mail = report(scope)
    if (own := mail.own) and own.state in ("open", "opening"):
        yield Finding(level="ok", text=f"while it is away, {quoted(own.name)} holds its mail.")
    elif own:
        why = own.problem or "that node is out of reach"
        text = f"its mail at {quoted(own.name)} cannot be collected: {why}."
        fix = "Run `holon-node doctor` there, or name another peer with `holon-node mailbox use`."
        yield Finding(level="warning", text=text, fix=fix)
    if (latest := scope.runtime.part(Collector).collections.get(scope.id)) and latest.undated:
        text = (
            "mail came whose age the clocks disagree on, so any offer or expiring message in it has expired."
        )
        fix = "Turn on NTP here and at the sender, with `timedatectl set-ntp true`."
        yield Finding(level="warning", text=text, fix=fix)
    for each in mail.outgoing:
        if each.problem is None:
            text = f"{each.left} of {each.undelivered} envelopes for {quoted(each.name)} are in its mailbox."
            yield Finding(level="ok", text=text)
        else:
            fix = "It stays here until there is room or the peer is in reach."
            yield Finding(
                level="warning",
                text=f"mail for {quoted(each.name)} cannot be left: {each.problem}.",
                fix=fix if own else f"{fix} A holon with a mailbox of its own may use any peer's.",
            )
    for box in mail.kept:
        if 2 * box.size_bytes >= 0.9 * box.quota_bytes:
            text = f"the mailbox of {quoted(box.name)} holds {box.size_bytes >> 10:,} KiB, near a limit."
            yield Finding(level="warning", text=text, fix="Start its node, or raise `quota` under [mailbox].")
