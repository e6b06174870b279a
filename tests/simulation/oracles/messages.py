"""A message that was acknowledged arrives once, in order and in time, or its sender is told why not."""

from collections import Counter
from itertools import permutations

from tests.simulation.world import ACKNOWLEDGED, REFUSED

_NAME = "delivery"


def _by_text(events, *types):
    return {event.data["text"]: event for event in events if event.type in types}


def check(world, views):
    for member, view in views.items():
        yield from _once_each(world, member, view)
    for sender, receiver in permutations(views, 2):
        yield from _channel(world, views, sender, receiver)


def _once_each(world, member, view):
    for kinds in (["message.sent"], ["message.received"], ["message.refused", "message.expired"]):
        for text, times in Counter(event.data["text"] for event in view.of_type(*kinds)).items():
            if times > 1:
                yield _NAME, f"{member.name} has {kinds[0]} {times} times for {text!r}"
    meant = {
        (each.by.id, text)
        for each in world.asked("send")
        if each.details["to"] is member and each.outcome != REFUSED
        for text in each.details["texts"]
    }
    numbers = []
    for event in view.of_type("message.received"):
        peer, text = event.data["peer"], event.data["text"]
        if world.liar and peer == world.liar.id and text in world.liar.signed:
            numbers.append(world.liar.signed[text])
        elif (peer, text) not in meant:
            yield _NAME, f"{member.name} received {text!r}, which was never sent to it"
    if numbers != sorted(set(numbers)):
        yield _NAME, f"{member.name} took the liar's messages out of order, or two under one number"


def _channel(world, views, sender, receiver):
    ours, theirs = views[sender], views[receiver]
    sent = _by_text(ours.events, "message.sent")
    told = _by_text(ours.events, "message.refused", "message.expired")
    received = _by_text([e for e in theirs.events if e.source == sender.id], "message.received")
    order = [sent[text].seq for text in received if text in sent]
    if order != sorted(order) and not receiver.restored_s:
        yield _NAME, f"{receiver.name} received {sender.name}'s messages out of order"
    for command in world.asked("send"):
        if command.by is not sender or command.details["to"] is not receiver:
            continue
        stored = [text in sent for text in command.details["texts"]]
        if any(stored) and (command.outcome == REFUSED or not all(stored)):
            yield _NAME, f"{sender.name} stored {stored} of a send that was {command.outcome}"
        places = [sent[text].seq for text in command.details["texts"] if text in sent]
        if places != sorted(places):
            yield _NAME, f"{sender.name} stored a batch out of order"
        for text in command.details["texts"]:
            if command.outcome != ACKNOWLEDGED and text not in sent:
                continue
            fate = _fate(world, views, command, text, sent.get(text), received.get(text), told.get(text))
            world.trace.counts[f"message: {fate}"] += 1
            if fate.isupper():
                yield _NAME, f"{text!r} from {sender.name} to {receiver.name} was {fate.lower()}"


def _fate(world, views, command, text, sent, received, told):
    """In capitals if it is not allowed."""
    sender, receiver = command.by, command.details["to"]
    was_reset = sender.was_reset_since(command.began_s) or receiver.was_reset_since(command.began_s)
    if sent is None:
        return "forgotten by its sender" if text in _by_text(sender.forgotten, "message.sent") else "LOST"
    if received and told and not receiver.was_reset_since(command.began_s):
        return "BOTH RECEIVED AND REFUSED"
    if received:
        return "TAKEN AFTER IT EXPIRED" if _is_late(world, command, text) else "received"
    if told:
        if not _can_be_refused(world, command):
            return "REFUSED FOR NO REASON"
        return told.type.removeprefix("message.")
    if _is_abandoned(views[sender], sent):
        return "abandoned by recover"
    if text in _by_text(receiver.forgotten, "message.received"):
        return "forgotten by its receiver" if _is_gap_told(views, sender, receiver, sent) else "LOST SILENTLY"
    if was_reset and _can_be_refused(world, command):
        return "refused, and the refusal forgotten"
    return "LOST"


def _is_late(world, command, text):
    seen_s, lifetime_s = command.details["to"].seen_live_s.get(text), command.details["expires"]
    # It is judged as it comes, and then waits for at most two commits.
    return lifetime_s and seen_s and seen_s > command.ended_s + lifetime_s + 2 * world.plan.flush_s + 0.01


def _can_be_refused(world, command):
    pair = {command.by, command.details["to"]}
    changes = [each for each in world.asked("disconnect", "allow") if {each.by, each.details["to"]} == pair]
    return command.details["expires"] or changes or any(each.restored_s for each in pair)


def _is_abandoned(view, sent):
    lists = [each for event in view.of_type("holon.recovered") for each in event.data["abandoned"]]
    return any(sent.seq in each["events"] for each in lists)


def _is_gap_told(views, sender, receiver, sent):
    """A sender that has taken a new seat no longer speaks of the old one's channel."""
    is_reseated = any(event.seq > sent.seq for event in views[sender].of_type("holon.seated"))
    gaps = [event for event in views[receiver].of_type("channel.gap") if event.data["peer"] == sender.id]
    return bool(gaps) or is_reseated or sender.restored_s
