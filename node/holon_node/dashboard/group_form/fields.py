"""The fields of a group, of an event that wakes it, and of each kind of track."""

from typing import Literal

from holon_node.core.reports import Report

# A word may be `settings.NAME`, which refers to that setting. A name is taken as it is.
Type = Literal["word", "name", "words", "grants", "whole", "yes-no", "prose", "code", "conditions"]


class Field(Report):
    key: str  # with dots, for a key of a table inside
    label: str
    type: Type
    hint: str
    is_rare: bool  # the page folds it away


class Kind(Report):
    """One of several ways to fill a table, of which it takes exactly one."""

    key: str  # the table is of this kind if it has this key
    label: str
    fields: tuple[Field, ...]


class Layout(Report):
    fields: tuple[Field, ...]
    kinds: tuple[Kind, ...] = ()

    def fields_of(self, kind: str) -> tuple[Field, ...]:
        return (*self.fields, *(field for each in self.kinds if each.key == kind for field in each.fields))


def _field(key: str, label: str, hint: str = "", type: Type = "word", *, rare: bool = False) -> Field:
    return Field(key=key, label=label, type=type, hint=hint, is_rare=rare)


def _kind(key: str, label: str, *fields: Field) -> Kind:
    return Kind(key=key, label=label, fields=fields)


_DURATION = "Like 90s, 45 min or 2 hours."
_CRON = "Minute, hour, day, month and weekday, like 30 6 * * mon-fri."
_TIME = "Like 2027-03-01 06:30."
_EVENT_TYPE = "Like sensor.reading, or output.* for all that begin so."
_VALUE = "A track's name, or a path like look.moisture."
_MISSED = _field("schedule.missed", "Times that were missed", "once, or skip.", rare=True)

GROUP = Layout(
    fields=(
        _field("serves", "Tasks that it does for peers", "Their domains, with commas between.", "words"),
        _field("rest", "Rest after a run", f"Events are skipped meanwhile. {_DURATION}"),
        _field("may", "Grants", "One on each line, like outputs.valve or send:anna.", "grants"),
        _field("reads", "Streams that it reads", "With commas between.", "words"),
        _field("writes", "Streams that it writes", "With commas between.", "words"),
        _field("max_age", "Skip an event that is older than", rare=True),
        _field("timeout", "The longest that a run may take", rare=True),
        _field("concurrency", "Runs that work at once", type="whole", rare=True),
        _field("judge", "The track that answers offers", rare=True),
        _field("on_failure", "The track for a run that fails", rare=True),
        _field("recovery", "The track that decides after a crash", rare=True),
    ),
    kinds=(
        _kind("schedule.every", "At an interval", _field("schedule.every", "Every", _DURATION), _MISSED),
        _kind(
            "schedule.daily",
            "Each day",
            _field("schedule.daily", "At these times", "Like 06:30, sunset-1h.", "words"),
            _MISSED,
        ),
        _kind("schedule.cron", "By a cron rule", _field("schedule.cron", "Rule", _CRON), _MISSED),
        _kind("schedule.at", "Once", _field("schedule.at", "Date and time", _TIME), _MISSED),
    ),
)

TRIGGER = Layout(
    fields=(
        _field("type", "Type of event", _EVENT_TYPE, "name"),
        _field("where", "Only if", type="conditions"),
        _field("stream", "In the stream", rare=True),
        _field("source", "From", "A peer's name, owner or node.", rare=True),
        _field("rest", "At most once in", _DURATION, rare=True),
    )
)

TRACK = Layout(
    fields=(
        _field("name", "Name"),
        _field("when", "Only if", type="conditions"),
        _field(
            "after", "After the tracks", "If empty, the one above. [] starts a branch.", "words", rare=True
        ),
        _field("timeout", "The longest that an attempt may take", rare=True),
        _field("retries", "Further attempts", type="whole", rare=True),
        _field("retry_after", "The pause before the first of those", rare=True),
        _field("on_failure", "The track that runs if this one fails", rare=True),
        _field("repeat.times", "Rounds of a loop, at most", type="whole", rare=True),
        _field("repeat.back_to", "The loop goes back to the track", rare=True),
        _field("repeat.until", "The loop ends when", type="conditions", rare=True),
    ),
    kinds=(
        _kind(
            "code", "Runs code", _field("code", "Code", "Python. Its last expression is its value.", "code")
        ),
        _kind(
            "file",
            "Runs code from a file",
            _field("file", "File", "Like water.py.", "name"),
            _field("code", "Code", "Every track that names the file runs this.", "code"),
        ),
        _kind("wait_for.delay", "Waits a while", _field("wait_for.delay", "For", _DURATION)),
        _kind("wait_for.at", "Waits until a date", _field("wait_for.at", "Date and time", _TIME)),
        _kind("wait_for.cron", "Waits for a cron rule", _field("wait_for.cron", "Rule", _CRON)),
        _kind(
            "wait_for.event",
            "Waits for an event",
            _field("wait_for.event.type", "Type of event", _EVENT_TYPE, "name"),
            _field("wait_for.event.where", "In which", type="conditions"),
        ),
        _kind(
            "wait_for.task",
            "Waits for a task",
            _field("wait_for.task", "The track that offered it"),
            _field("wait_for.until", "Until it is", "If empty, completed.", "words"),
        ),
        _kind(
            "wait_for.approval",
            "Waits for a person's yes",
            _field("wait_for.approval", "Whom to ask", "A peer's name, or owner."),
            _field("wait_for.question", "Question", "It may hold values, like {event.data.litres}.", "prose"),
            _field("wait_for.files", "Files to show", _VALUE, rare=True),
        ),
        _kind(
            "agent",
            "Asks a model",
            _field("agent.role", "What the model is to do", type="prose"),
            _field("agent.reply", "It replies to the message that woke the group", type="yes-no"),
            _field("agent.model", "Model", "If empty, the default one.", rare=True),
        ),
        _kind(
            "delegate",
            "Gives work to a team's member",
            _field("delegate.role", "Role"),
            _field("delegate.goal", "Goal", "If empty, that of the task which the group serves.", "prose"),
            _field("delegate.input", "Input", _VALUE),
            _field("delegate.each", "One part for each item of", _VALUE, rare=True),
            _field("delegate.deadline", "Deadline", _DURATION, rare=True),
        ),
        _kind(
            "form",
            "Forms a team",
            _field("form.name", "The team's name"),
            _field("form.template", "Template"),
            _field("form.purpose", "Purpose", type="prose"),
        ),
        _kind(
            "children",
            "Waits for children",
            _field("children.of", "The track that spawned them"),
            _field("children.until", "Until", "all, or any. If empty, all.", rare=True),
        ),
    ),
)
