"""What the form for a new part needs: the templates, a scan's devices, and the plan or each answer's fault.

The page then creates the holon with `template.new`, as the command does.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from holon_node.automation.templates import Answers, blanks, manifests, plans
from holon_node.core import residence, template_files
from holon_node.core.config import config_of
from holon_node.core.errors import HolonError
from holon_node.core.features import features_of
from holon_node.core.reports import Reference, Report, TypedName
from holon_node.core.typed.devices import as_answer
from holon_node.core.typed.urls import split_host
from holon_node.dashboard import advice
from holon_node.dashboard.page_calls import PageCall, view
from holon_node.dashboard.views.controls import sentence
from holon_node.dashboard.worker_thread import off_the_loop
from holon_protocol.values import Text

# Code makes these, as children or teams, and they do nothing when they stand alone.
_NOT_BY_ITSELF = ("A child ", "For `team new`")
_NAME = "(name)"  # the form's field for the holon's name. No question can be called that
_FAULT = re.compile(r"(?:\S*holon\.toml(?::\d+)?: )?(?P<key>[\w.\[\]]+): (?P<text>.*)")
_BROKER_ADVICE = re.compile(r"Name it with --broker.*")
_BRANCHES = ("else", "end")  # they look like blanks


class Offered(manifests.Described):
    is_part: bool  # of a greenhouse: it names partners


class Templates(Report):
    templates: tuple[Offered, ...]
    suggested: dict[str, Any]  # answers, from the broker that a holon here already uses


class Device(Report):
    table: str
    name: str
    answer: str
    value: float | str | None
    unit: str
    is_live: bool
    used_by: str | None


class Devices(Report):
    devices: tuple[Device, ...]
    problems: tuple[str, ...]


class Made(Report):
    plan: plans.Plan
    purpose: str
    sensors: dict[str, str]  # each with the keys of its device
    outputs: dict[str, str]
    limits: dict[str, dict[str, str]]  # by output


class Planned(Report):
    made: Made | None
    problems: dict[str, str]  # by question. Those under "" concern no single one


def _shipped() -> list[manifests.Template]:
    return [manifests.open_template(each, None) for each in template_files.shipped()]


@view("templates")
async def templates(call: PageCall) -> Templates:
    opened = await off_the_loop(call, _shipped)
    brokers = (config_of(each).values.get("mqtt") for each in call.scopes())
    broker: dict[str, Any] = next(filter(None, brokers), {})
    host = f"mqtts://{broker.get('host', '127.0.0.1')}" if broker.get("tls") else broker.get("host")
    suggested = {"broker": host, "port": broker.get("port"), "username": broker.get("username")}
    return Templates(
        templates=tuple(
            Offered(**dict(each.described), is_part="\n[partners]" in each.config)
            for each in opened
            if not each.manifest.summary.startswith(_NOT_BY_ITSELF)
        ),
        suggested={key: value for key, value in suggested.items() if value},
    )


@view("scan")
async def scan(
    call: PageCall,
    broker: Text,
    port: Text = "",
    username: Text = "",
    password: Text = "",
    seconds: Annotated[int, Field(ge=1, le=60)] = 5,
) -> Devices:
    scheme, host, own_port = split_host(broker)
    login = {
        "host": host,
        "port": own_port or port.strip(),
        "username": username.strip(),
        "password": password,
    }
    given = {key: value for key, value in login.items() if value} | {"tls": scheme in ("mqtts", "ssl")}
    scanning = features_of(call.runtime).operations["sensors.scan"]
    found = await scanning.run(call, {"host": "127.0.0.1", **given, "listen": seconds})
    in_use = list(_devices_in_use(call))
    problems = (_BROKER_ADVICE.sub("Check its address and your login.", each) for each in found.problems)
    return Devices(
        devices=tuple(_device(each, in_use) for each in found.finds),
        problems=tuple(advice.for_the_page(each, call.login) for each in problems),
    )


def _devices_in_use(call: PageCall) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    for scope in call.scopes():
        for table in ("sensors", "outputs"):
            for keys in config_of(scope).values.get(table, {}).values():
                yield scope.holon.name, table, keys


def _device(find: Any, in_use: list[tuple[str, str, Mapping[str, Any]]]) -> Device:
    wanted = {key: value for key, value in find.keys.items() if key != "unit"}
    users = (name for name, table, keys in in_use if table == find.table and wanted.items() <= keys.items())
    return Device(
        table=find.table,
        name=find.name,
        answer=as_answer(find.keys),
        value=find.value,
        unit=find.keys.get("unit", ""),
        is_live=find.live,
        used_by=next(users, None),
    )


@view("plan_part")
async def plan(call: PageCall, name: Text, template: Reference, answers: Answers) -> Planned:
    opened = await off_the_loop(call, manifests.open_template, template, None)
    problems, sections = _name_problems(call, name), features_of(call.runtime).sections
    try:
        drafted = await off_the_loop(call, plans.draft_of, opened, answers, sections)
    except HolonError as error:
        return Planned(made=None, problems=problems | _by_question(opened, error.problem))
    if problems:
        return Planned(made=None, problems=problems)
    values, questions = drafted.parsed.values, opened.manifest.questions
    places = {
        path: key for path, key in _places(opened.config) if questions[key].type in ("sensor", "output")
    }

    def devices(table: str) -> dict[str, str]:
        keys = {name: places.get(f"{table}.{name}") for name in values.get(table, {})}
        return {name: as_answer(drafted.origin.answers.get(key or "") or {}) for name, key in keys.items()}

    made = Made(
        plan=drafted.plan,
        purpose=drafted.parsed.charter.purpose,
        sensors=devices("sensors"),
        outputs=devices("outputs"),
        limits={
            name: {key: each[key] for key in ("max_on", "max_per_day") if each.get(key)}
            for name, each in values.get("outputs", {}).items()
        },
    )
    return Planned(made=made, problems={})


def _name_problems(call: PageCall, name: str) -> dict[str, str]:
    try:
        residence.check_room(call.runtime.view, TypeAdapter(TypedName).validate_python(name))
    except ValidationError as error:
        return {_NAME: sentence(error.errors()[0]["msg"].removeprefix("Value error, "))}
    except HolonError as error:
        return {_NAME: str(error)}
    return {}


def _places(config: str) -> Iterator[tuple[str, str]]:
    """Each key or table of a template's holon.toml that is an answer, with its question."""
    table = ""
    for line in config.split("\n"):
        if header := re.match(r"\[+([\w.]+)\]", line):
            table = header[1]
        blank = re.match(rf"(?:(\w+) *= *)?{blanks.BLANK.pattern}", line)
        if blank and blank[2] not in _BRANCHES:
            yield ".".join(filter(None, (table, blank[1]))), blank[2]


def _by_question(template: manifests.Template, problem: str) -> dict[str, str]:
    """An error names a question, or else the key of holon.toml in which an answer does not fit."""
    places = dict(_places(template.config)) | {key: key for key in template.manifest.questions}
    found: dict[str, list[str]] = {}
    for line in problem.split("\n"):
        fault = _FAULT.fullmatch(line)
        path = fault["key"] if fault else ""
        place = max((each for each in places if re.match(rf"{re.escape(each)}\b", path)), key=len, default="")
        inside = path.removeprefix(place).lstrip(".")
        text = line if not fault else f"“{inside}”: {fault['text']}" if inside else fault["text"]
        found.setdefault(places.get(place, ""), []).append(sentence(text))
    return {key: " ".join(texts) for key, texts in found.items()}
