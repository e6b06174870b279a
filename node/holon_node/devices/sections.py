"""The `[sensors]` and `[outputs]` tables, in which one key of each entry chooses its dialect."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
    create_model,
    model_validator,
)

from holon_node.core.config import CONFIGS, Section, Settings
from holon_node.core.errors import quoted
from holon_node.core.problems import Problem
from holon_node.core.steps import Scope
from holon_node.core.strict_settings import NamedTables, Strict, refuse, suggest
from holon_node.devices.derived.settings import input_problems
from holon_node.devices.dialects import all_dialects
from holon_node.devices.hubs.broker import MQTT
from holon_node.devices.hubs.fields import name_problems
from holon_node.devices.hubs.interface import Tables
from holon_node.devices.outputs.settings import OutputSettings
from holon_node.devices.sensors.settings import SensorSettings
from holon_protocol import devices

SENSOR_KINDS = {each.key: each.sensor for each in all_dialects() if each.sensor}
OUTPUT_KINDS = {each.key: each.output for each in all_dialects() if each.output}


def _with_topic_read(
    given: dict[str, Any], source: str, kind: type[Strict], document: Mapping[str, Any]
) -> dict[str, Any]:
    dialect = next(each for each in all_dialects() if each.key == source)
    if not isinstance(topic := given[source], str) or "full_topic" in given:
        return given
    said = dialect.whole_topic(topic.strip()[:300], document)
    said = {key: value for key, value in said.items() if key in kind.model_fields}
    refuse(
        Problem((key,), f"the topic in `{source}` says {value}; make the two agree, or leave this out")
        for key, value in said.items()
        if key != source and given.get(key, value) != value
    )
    return given | said


def _entry(base: type[Strict], kinds: Mapping[str, type[Strict]]) -> Any:
    every_key: dict[str, Any] = {
        key: (field.annotation, None) for kind in kinds.values() for key, field in kind.model_fields.items()
    }

    def foreign_keys(given: Mapping[str, Any], source: str | None) -> Iterator[Problem]:
        """Reports keys of other dialects. Ignoring one would mislead whoever wrote it."""
        for key in given:
            owners = [name for name, kind in kinds.items() if key in kind.model_fields]
            if not owners:
                known = kinds[source].model_fields if source else every_key
                yield Problem((key,), f"unknown key. {suggest(key, known, 'keys here')}")
            elif source and source not in owners:
                yield Problem((key,), f"this goes only with {' or '.join(owners)}, not with {source}")

    def validate(given: Any, info: ValidationInfo) -> Strict:
        if not isinstance(given, dict):
            raise ValueError("this must be a table of keys and values")
        sources = [key for key in kinds if key in given]
        refuse(foreign_keys(given, sources[0] if len(sources) == 1 else None))
        if len(sources) != 1:
            found = f", not {' and '.join(sources)}" if sources else ""
            raise ValueError(f"give exactly one of {', '.join(kinds)}{found}")
        if info.context is not None:  # a stored table stays as it is, so that no output starts to move
            given = _with_topic_read(given, sources[0], kinds[sources[0]], info.context["document"])
        return kinds[sources[0]].model_validate(given, context=info.context)

    def serialize(entry: Strict, info: SerializationInfo) -> dict[str, Any]:
        """People read this, so the keys that name the device come first."""
        dumped = entry.model_dump(mode=info.mode, exclude_unset=info.exclude_unset)
        return dict(
            sorted(dumped.items(), key=lambda each: (each[0] not in kinds, each[0] in base.model_fields))
        )

    described = create_model(base.__name__, __base__=Settings, **every_key)
    return Annotated[
        base, PlainValidator(validate, json_schema_input_type=described), PlainSerializer(serialize)
    ]


if TYPE_CHECKING:
    AnySensor = SensorSettings
    AnyOutput = OutputSettings
else:
    AnySensor, AnyOutput = _entry(SensorSettings, SENSOR_KINDS), _entry(OutputSettings, OUTPUT_KINDS)


class Sensors(NamedTables[AnySensor]):
    def _problems(self) -> Iterable[Problem]:
        return list(name_problems(self.named, devices.SENSORS)) or input_problems(self.named)


class Outputs(NamedTables[AnyOutput]):
    @model_validator(mode="after")
    def _fit_the_sensors(self, info: ValidationInfo) -> Self:
        if info.context is not None:  # what is read back from the store has been through this
            sensors = info.context["document"].get("sensors")
            named = sensors if isinstance(sensors, dict) else {}
            refuse([*name_problems(self.named, devices.OUTPUTS), *self._output_problems(named)])
        return self

    def _output_problems(self, sensors: Collection[str]) -> Iterator[Problem]:
        seen: dict[object, str] = {}
        for name, output in self.named.items():
            if (first := seen.setdefault((type(output), output.device), name)) != name:
                yield Problem(
                    (name,), f"{first} is the same device; keep one, so that it has one set of limits"
                )
            others = [each for each in self.named if each != name]
            yield from self._tie_problems(name, output)
            for key, known, what in (
                ("interlock", others, "other outputs"),
                ("while_open", others, "other outputs"),
                ("needs", sensors, "sensors"),
                ("only_while", sensors, "sensors"),
            ):
                for missing in (each for each in getattr(output, key) if each not in known):
                    if known is not others or "." not in missing:  # a peer's is looked up while it runs
                        hint = suggest(missing, known, what)
                        more = " For another holon's, write HOLON.OUTPUT." if known is others else ""
                        yield Problem((name, key), f"there is no {missing[:40]}. {hint}{more}")
        if sum(len(each.ties) for each in self.named.values()) > devices.TIES:
            text = f"`while_open` and `interlock` may have {devices.TIES} entries in all"
            yield Problem((), f"{text}; move some outputs to another holon")

    def _tie_problems(self, name: str, output: OutputSettings) -> Iterator[Problem]:
        if "while_open" in output.model_fields_set and not output.while_open:
            yield Problem((name, "while_open"), "name at least one valve; for no such guard, leave this out")
        for rule, written in output.ties:
            if "." in written and not re.fullmatch(r".+\.[a-z][a-z0-9_]{0,39}", written):
                yield Problem((name, rule), f'{quoted(written)} is not HOLON.OUTPUT, like "bed2.valve"')
            elif (valve := self.named.get(written)) and not valve.is_safe_when_off:
                yield Problem((name, rule), f"{written} is not safe when off, so no lease holds it open")


def _naming_a_hub(sensors: Sensors) -> list[str]:
    return [name for name, sensor in sensors.named.items() if sensor.names_its_hub]


SENSORS = Section("sensors", Sensors, outward_keys=_naming_a_hub)
OUTPUTS = Section("outputs", Outputs)
SECTIONS: tuple[Section[Any], ...] = (
    *(MQTT, SENSORS, OUTPUTS),
    *(each.section for each in all_dialects() if each.section),
)


def tables_of(scope: Scope) -> Tables:
    """Those of the holon's tables that concern devices."""
    values = config.values if (config := scope.get(CONFIGS)) else {}
    return Tables({each.name: values[each.name] for each in SECTIONS if each.name in values})
