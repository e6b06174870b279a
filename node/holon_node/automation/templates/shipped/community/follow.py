"""Keeps track of who comes and goes, and answers whoever addresses the bot."""

import zlib
from datetime import datetime

SHELVES, PEOPLE_EACH = 256, 40  # a full shelf forgets whom it saw longest ago
NOTES, NOTE_CHARACTERS = 3, 200  # that wait for one person
REPLIES, REPLIES_S = 10, 300  # to one nick, which also ends a quarrel with another bot
FACTS_EACH = 100
FRESH_S, BACKLOG = 600, 20
HELP = "Try: next | seen NICK | tell NICK TEXT | remember X is Y | what is X | forget X | forget me"

data, now = event.data, datetime.fromisoformat(event.time).timestamp()
# Late, or with much still unsaid as when a crowd joins, it only takes note.
may_speak = (
    datetime.fromisoformat(run.time).timestamp() - now < FRESH_S and plugins.irc.status()["waiting"] < BACKLOG
)


def key_of(nick):
    return nick.lower().translate(str.maketrans("[]\\~", "{}|^"))


def shelf_of(nick):
    return f"people:{zlib.crc32(key_of(nick).encode()) % SHELVES}"


def person(nick):
    return saved.get(shelf_of(nick), {}).get(key_of(nick))


def note_down(nicks, **changes):
    shelves = {name: saved.get(name, {}) for name in set(map(shelf_of, nicks))}
    for nick in nicks:
        shelf = shelves[shelf_of(nick)]
        shelf[key_of(nick)] = {"seen": now, "notes": [], **shelf.get(key_of(nick), {}), **changes}
        if len(shelf) > PEOPLE_EACH:
            del shelf[min(shelf, key=lambda each: shelf[each]["seen"])]
    saved.update(shelves)


def ago(then):
    for unit, seconds in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int((now - then) // seconds)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "a moment ago"


def say(to, text):
    # It starts with the nick, so that nobody can make it give another bot a command.
    plugins.irc.say(to, f"{data.nick}: {text}"[:1000])


def arrive(channel=None):
    known = person(data.nick)
    if may_speak and known is None and channel and settings.get("welcome"):
        say(channel, settings.welcome)
    waiting = known["notes"] if known else []
    for note in waiting if may_speak else ():
        say(note["channel"] or data.nick, f"{note['by']} said {ago(note['at'])}: {note['text']}")
    note_down([data.nick], seen=now, notes=[] if may_speak else waiting)


def is_here(nick):
    return any(key_of(nick) in map(key_of, each) for each in plugins.irc.status()["channels"].values())


def seen(nick):
    if is_here(nick):
        return f"{nick} is here."
    return (
        f"I last saw {nick} {ago(known['seen'])}." if (known := person(nick)) else f"I have not seen {nick}."
    )


def tell(nick, text):
    if is_here(nick) or (known := person(nick)) is None:
        return seen(nick)
    if len(known["notes"]) >= NOTES or len(text) > NOTE_CHARACTERS:
        return f"I keep {NOTES} notes for a person, of {NOTE_CHARACTERS} characters each."
    note = {"by": data.nick, "at": now, "text": text, "channel": data.channel}
    note_down([nick], notes=[*known["notes"], note])
    return f"I will tell {nick} when they are back."


def coming():
    def shown(entry):
        start = datetime.fromisoformat(entry["start"])
        return f"{start:%a %d %b}{'' if entry['all_day'] else f' {start:%H:%M}'} {entry['title']}"

    return "; ".join(map(shown, plugins.calendar.upcoming(limit=3)))


def about(topic):
    return plugins.memory.search(subject=topic)


def told(facts):
    return "; ".join(f"{each['text']} (from {each['source']})" for each in facts)


def remember(topic, text):
    mine = [each for each in person(data.nick).get("facts", []) if each != topic.casefold()]
    if len(topic) > 60 or len(mine) >= FACTS_EACH:
        return f"A topic may have 60 characters, and one person {FACTS_EACH} topics."
    before = about(topic)
    try:
        plugins.memory.remember(f"{topic} is {text}", data.nick, subject=topic)
    except PluginError:
        return "My memory is full. Have me forget something first."
    for each in before:
        plugins.memory.forget(each["id"])
    note_down([data.nick], facts=[*mine, topic.casefold()])
    return f"Noted, in place of: {told(before)}" if before else "Noted."


def forget(topic):
    facts = about(topic)
    for each in facts:
        plugins.memory.forget(each["id"])
    note_down([data.nick], facts=[e for e in person(data.nick).get("facts", []) if e != topic.casefold()])
    return f"I forgot: {told(facts)}" if facts else f"I know nothing about {topic}."


def forget_me():
    shelf = saved[shelf_of(data.nick)]
    for topic in shelf.pop(key_of(data.nick)).get("facts", []):
        for each in about(topic):
            if key_of(each["source"]) == key_of(data.nick):
                plugins.memory.forget(each["id"])
    saved[shelf_of(data.nick)] = shelf
    return "I forgot what you taught me, and when I saw you. The channel's log stays."


def answer(asked):
    words = asked.split()
    lower = asked.lower().rstrip("?!. ").split()
    match lower:
        case [] | ["help"]:
            return HELP
        case ["next" | "events"]:
            return coming() or "I know of nothing that is coming."
        case ["seen", _]:
            return seen(words[1].rstrip("?!."))
        case ["tell", to, _, *_] if to != "me":
            return tell(words[1].rstrip(":,"), " ".join(words[2:]))
        case ["remember", _, *rest] if "is" in rest[:-1]:
            at = rest.index("is") + 2
            return remember(" ".join(words[1:at]), " ".join(words[at + 1 :]))
        case ["forget", "me"]:
            return forget_me()
        case ["forget", _, *_]:
            return forget(" ".join(lower[1:]))
        case ["what", "is", *topic] | [*topic] if facts := about(" ".join(topic) or "?"):
            return told(facts)
    # Short words match too much to be a reason for an answer.
    facts = plugins.memory.search(" ".join(each for each in lower if len(each) > 3) or "?", limit=3)
    if settings.get("model"):
        known = {"told": told(facts), "coming": coming(), "now": run.time}
        question = {"to": data.channel or data.nick, "nick": data.nick, "question": asked}
        emit("community.asked", question | known, streams=["community"])
        return None
    if facts:
        return f"Perhaps this helps: {told(facts)}"
    return f"I do not know. With a model, which my owner can give me, I could say more. {HELP}"


if event.type == "irc.joined":
    note_down(data.members, seen=now)
elif event.type == "irc.arrived":
    arrive(data.channel)
elif event.type == "irc.left":
    if person(data.nick):
        note_down([data.nick], seen=now)
elif event.type == "irc.renamed":
    note_down([data.was], seen=now)
    arrive()
elif may_speak:
    arrive()
    recent = [each for each in person(data.nick).get("replies", []) if abs(now - each) < REPLIES_S]
    if len(recent) < REPLIES:
        note_down([data.nick], replies=[*recent, now])
        if reply := answer(data.asked):
            say(data.channel or data.nick, reply)
