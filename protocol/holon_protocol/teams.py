"""What teams add to the wire: asking whether a holon has room for work. All the rest is tasks."""

from typing import Annotated

from pydantic import Field

from holon_protocol.charters import Accountabilities, Domain, Name, Purpose
from holon_protocol.terms import TaskId
from holon_protocol.values import Count, Items, Text, Value, Word

ASK = "availability.ask"
TELL = "availability.tell"

MEMBERSHIP = "membership"  # the domain of the task that offers a role

PARTS = 200  # in one report, at all levels together
PART_LEVELS = 8


class Asking(Value):
    domain: Domain


class Telling(Asking):
    free: Count  # how many more tasks it would take now


class Invitation(Value):
    """The input of a `membership` offer."""

    team: Name
    purpose: Purpose = ""
    role: Name
    domain: Domain
    accountabilities: Accountabilities = ()
    price: Count = 0  # for each task that the team gives


class Admission(Value):
    """The data of the input that follows the acceptance, once the team exists."""

    ticket: Annotated[Text, Field(max_length=4096)]


class Share(Value):
    """One part of a task, and who holds it. A report lists each before the parts of it."""

    level: Annotated[int, Field(ge=0, lt=PART_LEVELS)] = 0
    task: TaskId | None = None  # None while nobody holds it
    holder: Annotated[Text, Field(max_length=100)] | None = None
    name: Name | None = None
    kind: Word | None = None
    role: Name
    goal: Annotated[Text, Field(max_length=200)]
    state: Word
    note: Annotated[Text, Field(max_length=200)] = ""


class Holders(Value):
    """The data of a team's `task.progress`."""

    holders: Annotated[Items[Share], Field(max_length=PARTS)]
