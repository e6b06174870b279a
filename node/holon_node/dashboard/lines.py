"""An event as the page shows it: redacted, in a sentence, and with who acted.

The sentences are made here and not in the page, so that the History can search the very words that it shows.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from holon_node.core.config import config_of
from holon_node.core.damage import Damaged
from holon_node.core.event_types import Case, EventType
from holon_node.core.events import kept_event
from holon_node.core.features import features_of
from holon_node.core.steps import OWNER, PERSON_SOURCE, Event
from holon_node.dashboard import advice, logins, sentences
from holon_node.dashboard.page_calls import PageCall
from holon_node.dashboard.redaction import redacted, without_credentials
from holon_protocol.packed import Packed

SAID_CHARACTERS = 300

_FACTS = 4  # of an emitted event or a result that has no text
_UPKEEP = ("holon.", "web.")  # done to a person's holon, and not in their name


class Line(Event):
    headline: str
    said: str  # the beginning of what was said in it, on one line
    author: str | None  # the person on the dashboard who did it, if that is known
    acted: str  # "by ben", "as anna" for what was done in the name of a person's holon, or nothing


def line_of(call: PageCall, event: Event) -> Line:
    """`event` is from the history of the holon that `call` acts as."""
    event = redacted(call, event)
    data, declared = blanked(call, fields_of(event)), features_of(call.runtime).event_types.get(event.type)
    if declared is None:
        headline, said = sentences.capital(sentences.words(event.type)), _said(data) or _facts(data)
    else:
        headline, said = _declared(call, declared, event, data)
    headline, said = _one_line(headline), _one_line(said)
    author = _author(call, declared, event)
    return Line.model_construct(
        **vars(event),
        headline=headline,
        said="" if said == headline else said,
        author=author,
        acted=_acted(call, event, author),
    )


def brief(line: Line) -> Line:
    """Without its data, which may be megabytes, for a list that shows only the sentences."""
    peer = fields_of(line).get("peer")
    return line.model_copy(update={"data": {"peer": peer} if isinstance(peer, str) else {}})


def is_routine(call: PageCall, event: Event) -> bool:
    if (declared := features_of(call.runtime).event_types.get(event.type)) is None:
        return False
    case = _case_of(declared, fields_of(event))
    return (declared.routine or (case is not None and case.routine)) and "alerts" not in event.streams


def fields_of(event: Event) -> dict[str, Any]:
    """Its data without the large parts, which would take long to unpack."""
    if isinstance(event.data, Packed):
        return {"text": event.data.get("text")}
    return {key: value for key, value in event.data.items() if not isinstance(value, Packed)}


def blanked(call: PageCall, data: dict[str, Any]) -> dict[str, Any]:
    """Before any text is cut or reworded, since the gate would not know a ticket by what is left of it."""
    if call.login.has("own"):
        return data
    written = json.dumps(data, ensure_ascii=False, default=lambda _: None).encode()
    return data if (safe := without_credentials(call, written)) == written else dict(json.loads(safe))


def _case_of(declared: EventType, data: Mapping[str, Any]) -> Case | None:
    cases = (each for each in declared.cases if each.field in data)
    return next((each for each in cases if bool(data[each.field]) == each.is_set), None)


def _declared(call: PageCall, declared: EventType, event: Event, data: dict[str, Any]) -> tuple[str, str]:
    def verb(name: str) -> str:
        operation = features_of(call.runtime).operations.get(name)
        return (operation and operation.verb) or sentences.words(" ".join(reversed(name.split("."))))

    formats = {**sentences.FORMATS, "verb": verb}
    sentence, says = declared.sentence, declared.says
    if case := _case_of(declared, data):
        sentence, says = case.sentence, says if case.says is None else case.says
    elif event.source == data.get("peer"):
        sentence = declared.from_peer or sentence
    if declared.alert and isinstance(text := data.get("text"), str) and "`holon-node " in text:
        data = {**data, "text": advice.for_the_page(text[: 10 * SAID_CHARACTERS], call.login)}
    if event.type == "config.set" and call.login.has("operate"):
        data = {**data, "text": _labelled(call, data["setting"], data["text"])}
    headline = sentences.fill(sentence, data, formats) or declared.meaning.partition(". ")[0].rstrip(".")
    return headline, _said(data) if says is None else sentences.fill(says, data, formats) or ""


def _labelled(call: PageCall, setting: str, text: str) -> str:
    """A setting goes by its control's label. That is part of the configuration, so a viewer gets the name."""
    label = config_of(call.scope()).settings.controls.get(setting, {}).get("label")
    return f"“{label}”{text.removeprefix(setting)}" if label and text.startswith(setting) else text


def _said(data: Mapping[str, Any]) -> str:
    result, files = data.get("result"), data.get("files")
    if isinstance(result, dict):
        result = result.get("text") or _facts(result)
    texts = [data.get("goal"), data.get("text"), result]
    texts += [each.get("name") for each in files if isinstance(each, dict)] if isinstance(files, list) else ()
    return " · ".join(_one_line(each) for each in texts if each and isinstance(each, str))


def _facts(data: Mapping[str, Any]) -> str:
    plain = [(key, value) for key, value in data.items() if isinstance(value, str | int | float)]
    return " · ".join(f"{sentences.words(key)}: {_one_line(str(value))}" for key, value in plain[:_FACTS])


def _one_line(text: str) -> str:
    """The first paragraph stands for a document."""
    first, more, _ = text.strip()[: 2 * SAID_CHARACTERS].partition("\n\n")
    line = " ".join((first.lstrip("# ") if more else first).split())
    if len(line) > SAID_CHARACTERS:
        return line[:SAID_CHARACTERS].rstrip() + "…"
    return f"{line} …" if more else line


def _author(call: PageCall, declared: EventType | None, event: Event) -> str | None:
    """An act with the owner's rights has `web.acted` as its cause, or else names the person in its data.

    The latter is for what makes an output safe, which cannot wait until a cause has been stored.
    """
    source = event.source
    if source == OWNER and declared and "person" in declared.fields and "person" in event.data:
        return str(event.data["person"])
    if source == OWNER and event.cause and event.cause.event is not None:
        with suppress(Damaged):  # the line is of use without the name
            cause = kept_event(call.scope(), event.cause.event)
            source = cause.source if cause and cause.type == "web.acted" else source
    return source.removeprefix(PERSON_SOURCE) if source.startswith(PERSON_SOURCE) else None


def _acted(call: PageCall, event: Event, author: str | None) -> str:
    """Any other login is recorded, so "as anna" is her own login, or the node's command line or a program."""
    if author:
        return f"by {author}"
    holon = call.scope().holon
    is_theirs = event.source == OWNER and logins.is_person(holon) and not event.type.startswith(_UPKEEP)
    return f"as {holon.name}" if is_theirs else ""
