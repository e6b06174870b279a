"""A greenhouse from the shipped templates, with a season of statistics behind it.

    house = greenhouse_with_a_season(place)  # before anybody logs in, since it moves the node's clock
    page = place.log_in("anna")

The `place` fixture's node gets `house.greenhouse`, `house.tank`, `house.bed1` and `house.vents`.
`house.bed2` lives on a second node, `house.shed`, which `place(house.shed.crash)` takes out of reach. All are
connected and armed, each sensor has a present reading, and `house.relays` has the devices, by name.

The statistics are written straight into the store, so the histories hold no old readings or runs. They have
two nights of frost, three days on which bed1's probe said nothing, and bed1's `dry_below` going from 26 to
30 % a month ago. `grow` is the same for any cluster, on trio's thread or on mock time.
"""

import math
import random
from collections import defaultdict
from functools import partial
from itertools import pairwise
from types import SimpleNamespace

import trio

from holon_node.core.config import zone_of
from holon_node.core.operations import Call
from holon_node.core.tables import number_key
from holon_node.devices.statistics import intake, recent, runs, sensor_series
from holon_node.upkeep.statistics import days, periods, series, tables
from holon_node.upkeep.statistics.tallies import merged_cells
from tests.kit.cluster import Resident
from tests.kit.relays import Tasmota

ZONE = "Europe/Berlin"
HOUR_MS = periods.HOUR_MS
DAY_MS = 24 * HOUR_MS
CHANGED_DAYS_AGO = 30
SILENT_DAYS_AGO = range(43, 46)
FROST_DAYS_AGO = (3, 71)

_PARTS = {
    "greenhouse": ("greenhouse", {}),
    "tank": ("water-tank", {"level": "topic=tank/level", "capacity": 1000}),
    "bed1": ("irrigation", {"soil": "topic=bed1/soil", "valve": "tasmota=valve1", "dry_below": 26}),
    "vents": ("ventilation", {"air": "topic=house/air", "vent": "tasmota=fan", "timezone": ZONE}),
    "bed2": ("irrigation", {"soil": "topic=bed2/soil", "valve": "tasmota=valve2", "flow": 6}),
}


def greenhouse_with_a_season(place, length_days=180):
    return place(grow, place.cluster, place.machine, length_days)


async def grow(cluster, machine, length_days=180):
    house = SimpleNamespace(shed=await cluster.machine())
    house.relays = {name: await cluster.plug(Tasmota(name)) for name in ("valve1", "valve2", "fan")}
    now_ms = machine.clock.time_ms()

    def go_to(days_ago):
        for each in (machine, house.shed):
            each.clock.set(now_ms - days_ago * DAY_MS)

    go_to(length_days)
    for name, (template, answers) in _PARTS.items():
        home = house.shed if name == "bed2" else machine
        created = await home.node.template.new(name, template, answers=answers)
        setattr(house, name, Resident(home, name, created.id))
    go_to(min(length_days, CHANGED_DAYS_AGO))
    await house.bed1.set("dry_below", 30)
    go_to(0)

    times = _sample_times(now_ms, length_days)
    pasts = {
        "bed1": ("soil", "%", "valve", "bed1/soil", _soil(times, now_ms, seed=1)),
        "bed2": ("soil", "%", "valve", "bed2/soil", _soil(times, now_ms, seed=2)),
        "vents": ("air", "°C", "vent", "house/air", _air(times, now_ms)),
        "tank": ("level", "%", None, "tank/level", _level(times)),
    }
    for name, (sensor, unit, output, _, (readings, spans)) in pasts.items():
        await fill(getattr(house, name), {(sensor, unit): readings}, {output: spans} if output else {})

    await machine.node.parts.connect([])
    await house.shed.node.parts.connect([(await machine.node.parts.invite()).ticket])
    for name, (sensor, _, output, topic, (readings, _)) in pasts.items():
        holon = getattr(house, name)
        # Neither dry nor hot, so that no workflow waters or airs unless a test asks for it.
        value = min(readings[-1][1], 19.5) if sensor == "air" else max(readings[-1][1], 33)
        while (await holon.sensors.status(sensor)).value is None:
            cluster.broker.publish(topic, str(value))
            await trio.sleep(0.01)
        while output and (await holon.outputs.status(output)).confirmed != "off":
            await trio.sleep(0.01)
        if output:
            await holon.arm()
    return house


async def fill(holon, readings, spans):
    """Stores a past: `{(sensor, unit): [(time_ms, value)]}`, and `{output: [(start_ms, length_ms)]}`."""
    await Call(holon.machine.runtime, holon.id).decide(partial(store_past, readings, spans))


def store_past(readings, spans, step):
    """Writes each row once, which is a hundred times quicker than counting each reading as the node does."""
    zone, hours, buckets = zone_of(step), defaultdict(dict), defaultdict(dict)
    intake.begin(step)

    def add(name, tallies):
        if not tallies:
            return
        series.add(step, name, *tallies[0])  # which gives the series its number
        number = step.get(tables.NUMBERS, name.encode())
        for time_ms, tally in tallies[1:]:
            cells = hours[periods.hour_and_day(time_ms, zone)[0]]
            cells[number] = tally.merged(cells.get(number))

    for (sensor, unit), values in readings.items():
        add(sensor_series.name_of(sensor, unit), [(at, sensor_series.tally_of(x)) for at, x in values])
        for time_ms, value in values:
            if (bucket := time_ms // recent.BUCKET_MS) > step.time_ms // recent.BUCKET_MS - recent.BUCKETS:
                count, total, low, high = buckets[bucket].get(f"{sensor} {unit}", (0, 0, value, value))
                buckets[bucket][f"{sensor} {unit}"] = [
                    count + 1,
                    total + value,
                    min(low, value),
                    max(high, value),
                ]
    for output, each in spans.items():
        ran = [runs.Run(step.time_ms - start_ms, length_ms, length_ms) for start_ms, length_ms in each]
        add(
            runs.PREFIX + output, [tally for run in ran for tally in runs.tallies_of(run, step.time_ms, zone)]
        )

    by_day = defaultdict(list)
    for hour_ms, cells in hours.items():
        by_day[periods.day_of(hour_ms, zone)].append(cells)
    summary = days.summary_of(step)
    for day, rows in by_day.items():
        cells = merged_cells([days.cells_of(step, day, summary), *rows])
        step.put(tables.DAYS, number_key(day.toordinal()), tables.Day(summary.edition, cells))
    for hour_ms, cells in hours.items():
        stored = step.get(tables.HOURS, number_key(hour_ms))
        cells = merged_cells([stored.cells, cells]) if stored else cells
        step.put(tables.HOURS, number_key(hour_ms), tables.Hour(cells))
    for bucket, sensors in buckets.items():
        stored = step.get(recent.RECENT, key := number_key(bucket % recent.BUCKETS))
        earlier = stored.sensors if stored and stored.bucket == bucket else {}
        step.put(recent.RECENT, key, recent.Row(bucket, earlier | sensors))


def _sample_times(now_ms, length_days):
    """Each five minutes in the last week, and each hour before."""
    start_ms, week_ms = now_ms - length_days * DAY_MS, now_ms - min(7, length_days) * DAY_MS
    return [*range(start_ms, week_ms, HOUR_MS), *range(week_ms, now_ms, recent.BUCKET_MS)]


def _sun(time_ms):
    """From -1 before dawn to 1 in the early afternoon."""
    return math.sin((time_ms % DAY_MS / HOUR_MS - 7.5) * math.pi / 12)


def _soil(times, now_ms, seed):
    chance, soil, readings, spans = random.Random(seed), 40.0, [], []
    for before_ms, time_ms in pairwise(times):
        days_ago = (now_ms - time_ms) / DAY_MS
        if seed == 1 and int(days_ago) in SILENT_DAYS_AGO:
            continue
        thirst = 0.75 + 0.25 * math.sin(days_ago / 9 + seed) + 0.55 * _sun(time_ms)
        soil -= max(0.05, thirst) * (time_ms - before_ms) / HOUR_MS
        readings.append((time_ms, round(soil + chance.gauss(0, 0.15), 1)))
        if soil < (26 if seed == 1 and days_ago > CHANGED_DAYS_AGO else 30) and now_ms - time_ms > 300_000:
            spans.append((time_ms, length_ms := chance.choice((120_000, 180_000, 180_000, 240_000))))
            soil += length_ms / 14_000
    return readings, spans


def _air(times, now_ms):
    chance, readings, spans, opened_ms = random.Random(3), [], [], None
    for time_ms in times:
        days_ago, sun = (now_ms - time_ms) / DAY_MS, _sun(time_ms)
        air = 17 + days_ago / 45 + 2.5 * math.sin(days_ago / 2.3) + (10 if sun > 0 else 5) * sun
        if int(days_ago) in FROST_DAYS_AGO and sun < -0.9:
            air -= (air + 2) * (-sun - 0.9) * 10
        if air > 26 and opened_ms is None:
            opened_ms = time_ms
        elif air < 25 and opened_ms is not None:
            spans.append((opened_ms, time_ms - opened_ms))
            opened_ms = None
        readings.append((time_ms, round(min(air, 26 + (air - 26) / 3) + chance.gauss(0, 0.2), 1)))
    return readings, spans


def _level(times):
    """It is filled every 19 days."""
    return [(at, round(96 - 58 * ((at - times[0]) / DAY_MS / 19 % 1), 1)) for at in times], []
