"""The keys of a derived sensor's table, and the order in which such sensors depend on each other."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from holon_node.core.config import WrittenDuration
from holon_node.core.durations import duration_ms
from holon_node.core.problems import Problem
from holon_node.core.strict_settings import OneOrMany, suggest
from holon_node.core.typed import units
from holon_node.devices.derived import climate, combinations
from holon_node.devices.derived.formula import Context, Formula, Input
from holon_node.devices.derived.integral import DailyIntegral
from holon_node.devices.derived.rate import Rate
from holon_node.devices.hubs.fields import Named
from holon_node.devices.hubs.interface import Reader, Site, Tables
from holon_node.devices.hubs.payloads import Fault
from holon_node.devices.sensors.settings import SensorSettings

FORMULAS: dict[str, type[Formula]] = {
    "vpd": climate.VapourPressureDeficit,
    "dew_point": climate.DewPoint,
    "daily_integral": DailyIntegral,
    "rate": Rate,
    "mean": combinations.Mean,
    "lowest": combinations.Lowest,
    "highest": combinations.Highest,
}
_OTHER_NAMES = {
    "dewpoint": "dew_point",
    **dict.fromkeys(("integral", "dli", "daily_light_integral"), "daily_integral"),
    **dict.fromkeys(("average", "avg"), "mean"),
    **dict.fromkeys(("min", "minimum"), "lowest"),
    **dict.fromkeys(("max", "maximum"), "highest"),
}
_WINDOW = "10m"


def _formula_name(typed: Any) -> Any:
    word = re.sub(r"[\s-]+", "_", str(typed).strip().lower())
    if (name := _OTHER_NAMES.get(word, word)) not in FORMULAS:
        raise ValueError(f"no such formula. {suggest(word, FORMULAS, 'formulas')}")
    return name


FormulaName = Annotated[
    Literal["vpd", "dew_point", "daily_integral", "rate", "mean", "lowest", "highest"],
    BeforeValidator(_formula_name),
]

if TYPE_CHECKING:
    _WithInputs = SensorSettings
else:  # `from` is a keyword, so no class statement can declare it
    _INPUTS = Annotated[tuple[Named, ...], Field(max_length=32), OneOrMany], ()
    _WithInputs = create_model("_WithInputs", __base__=SensorSettings, **{"from": _INPUTS})


class DerivedSettings(_WithInputs):
    fix = "See its inputs in `holon-node sensors`."

    derived: FormulaName
    over: WrittenDuration | None = None

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        formula = FORMULAS[self.derived]
        if not formula.inputs[0] <= len(self.inputs) <= formula.inputs[1]:
            yield Problem(("from",), f"{self.derived} takes {formula.takes}; list their names in `from`")
        elif len(set(self.inputs)) < len(self.inputs):
            yield Problem(("from",), "name each sensor once")
        if self.over and formula is not Rate:
            yield Problem(("over",), 'this goes only with derived = "rate"')
        for key in sorted(self.model_fields_set & {"device_unit", "binary", "meter"}):
            yield Problem((key,), "this is for a sensor that is measured; give it to the input")

    @property
    def inputs(self) -> tuple[str, ...]:
        names: tuple[str, ...] = getattr(self, "from")
        return names

    @property
    def is_meter(self) -> bool:
        return FORMULAS[self.derived] is DailyIntegral

    @cached_property
    def stale_ms(self) -> int | None:
        """By default its inputs' own limits decide."""
        return duration_ms(self.stale_after) if self.stale_after else None

    @cached_property
    def is_ds18b20(self) -> bool:
        return False

    def formula(self, context: Context, memory: str | None = None) -> Formula:
        context = context._replace(wanted=self.unit, over_ms=duration_ms(self.over or _WINDOW))
        return FORMULAS[self.derived](context, memory)

    def check_unit(self, computed: str) -> None:
        """Raises Fault. A device's unknown `unit` is a label, but here that would mislabel a known amount."""
        if computed and self.unit and not self.is_calibrated and not units.conversion(computed, self.unit):
            raise Fault("unit", f"is computed in {computed}, which cannot be converted to {self.unit}")

    def hub(self, tables: Tables) -> None:
        return None

    def reader(self, site: Site) -> Reader:
        return Reader()


def in_order(tables: Mapping[str, SensorSettings]) -> list[str]:
    """Each sensor after its inputs. Raises CycleError."""
    graph = {name: each.inputs if isinstance(each, DerivedSettings) else () for name, each in tables.items()}
    return list(TopologicalSorter(graph).static_order())


def input_problems(tables: Mapping[str, SensorSettings]) -> Iterator[Problem]:
    """Inputs that do not exist, that go in a circle, or whose declared units do not suit."""
    derived = {name: each for name, each in tables.items() if isinstance(each, DerivedSettings)}
    missing = [(name, each) for name in derived for each in derived[name].inputs if each not in tables]
    for name, each in missing:
        others = [other for other in tables if other != name]
        yield Problem((name, "from"), f"there is no sensor {each[:40]}. {suggest(each, others, 'sensors')}")
    try:
        order = [] if missing else in_order(tables)
    except CycleError as error:
        circle = error.args[1][::-1]
        yield Problem((circle[0], "from"), f"a sensor cannot be derived from itself: {' from '.join(circle)}")
        return
    known: dict[str, str] = {}  # the units that do not wait for a device to name them
    for name in order:
        settings = tables[name]
        known[name] = settings.unit or settings.device_unit or settings.usual_unit
        if name not in derived:
            continue
        inputs = [Input(each, known[each]) for each in derived[name].inputs]
        try:
            computed = derived[name].formula(Context()).unit(inputs)
            if all(each.unit for each in inputs):
                derived[name].check_unit(computed)
                known[name] = known[name] or computed
        except Fault as fault:
            if any(each.unit for each in inputs):
                yield Problem((name,), f"it {fault.text}")
