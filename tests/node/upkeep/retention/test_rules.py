"""What goes, and when."""

import random

import pytest

from holon_node import HolonError
from holon_node.core.features import Feature, features_of
from holon_node.core.hooks import Pinned
from holon_node.upkeep.retention import pruning
from tests.kit import cluster as kit
from tests.kit.cluster import settle
from tests.kit.ports import START_MS
from tests.node.upkeep.retention.time_skips import DAY_MS, WEEK, days_pass, numbers, rows, warnings

STREAMS = WEEK + '[retention.streams]\nbrief.age = "1d"\nlong.age = "30d"\ndiary.age = "forever"\n'
SMALL = '[retention]\nsize = "64KiB"\n'
KILOBYTE = {"text": "x" * 1000}


async def emitted(holon, count, data=None, streams=()):
    return [(await holon.emit("note", data, streams=streams)).seq for _ in range(count)]


async def test_months_of_history_leave_the_store_bounded(cluster):
    """A store that grew without bound, as reported at https://github.com/holon-run/holon/issues/3078"""
    a, b = await cluster.holon("alder", config=WEEK), await cluster.holon("birch", config=WEEK)
    await cluster.connect(a, b)
    sizes, counts = [], []
    for _ in range(26):
        await a.send_many("birch", [{"text": "How is bed 7?"}] * 10)
        await b.send("alder", "Dry")
        await emitted(a, 10, KILOBYTE, ["readings"])
        task = await a.task.offer("birch", "Weed", domain="garden", input=KILOBYTE)
        await settle()
        await b.task.reject(task.id)
        await b.harm.mark((await numbers(b, "message.received"))[-1])
        await settle()
        await a.harm.dismiss((await a.harm.list())[-1].seq)
        await days_pass(5, a, b)
        stores = [holon.machine.store for holon in (a, b)]
        sizes.append(sum(store.size() for store in stores))
        counts.append([{name: len(table) for name, table in store.contents().items()} for store in stores])
    assert counts[-1] == counts[5], "no table has a row more after four months than after one"
    assert sizes[-1] < sizes[5] * 1.01  # larger numbers take a byte more
    assert (await a.verify()).ok and (await b.verify()).ok
    assert len(await b.texts()) == 10


async def test_it_is_on_by_default_and_keeps_90_days(cluster):
    a = await cluster.holon("alder")
    notes = await emitted(a, 3)
    await a.emit("last")
    await days_pass(89.9, a)
    assert await numbers(a, "note") == notes
    await days_pass(0.2, a)
    assert await numbers(a, "note") == []
    assert (await a.verify()).holons[0].pruned == 3


async def test_an_event_lasts_as_long_as_its_longest_lived_stream(cluster):
    a = await cluster.holon("alder", config=STREAMS)
    lives = ["brief", "", "brief other", "long brief", "other long", "brief diary"]
    for streams in lives:
        await a.emit("note", {"in": streams}, streams=streams.split())
    await a.emit("last")
    for days, gone in ((0.5, 0), (1, 1), (7, 3), (30, 5), (4000, 5)):
        await days_pass(days, a)
        assert [event.data["in"] for event in await a.history("note")] == lives[gone:]
        assert (await a.verify()).ok


async def test_a_flood_pushes_out_only_the_oldest_of_its_own_stream_within_minutes(cluster):
    a = await cluster.holon("alder", config='[retention.streams.flood]\nsize = "64KiB"')
    quiet = await emitted(a, 2) + await emitted(a, 2, KILOBYTE, ["flood", "garden"])
    flood = await emitted(a, 300, KILOBYTE, ["flood"])
    await settle(120)
    kept = await numbers(a, "note")
    assert kept == quiet + flood[4 - len(kept) :]
    sizes = [len(stored) for key, stored in rows(a, "events").items() if int.from_bytes(key[-8:]) in flood]
    assert 65536 - max(sizes) < sum(sizes) <= 65536
    assert await warnings(a) == []


async def test_forever_is_not_cut_by_a_size_that_was_set_for_others(cluster):
    a = await cluster.holon("alder", config=SMALL + 'streams.diary.age = "forever"')
    diary = await emitted(a, 100, KILOBYTE, ["diary"])
    await emitted(a, 100, KILOBYTE)
    await days_pass(100, a)
    assert (await numbers(a, "note"))[:-1] == diary


async def test_a_longer_age_saves_what_the_old_rules_had_half_let_go(cluster):
    a = await cluster.holon("alder", config=STREAMS)
    note = await emitted(a, 1, streams=["brief", "long"])
    await days_pass(2, a)
    await a.apply(STREAMS.replace('"1d"', '"60d"'))
    await days_pass(40, a)
    assert await numbers(a, "note") == note
    await days_pass(20, a)
    assert await numbers(a, "note") == []


@pytest.mark.parametrize("reboot", [False, True])
@pytest.mark.parametrize(("wrong_ms", "then_ms"), [(0, START_MS), (START_MS, START_MS + 9000 * DAY_MS)])
async def test_a_clock_that_jumps_wipes_nothing_and_age_still_counts(cluster, wrong_ms, then_ms, reboot):
    a = await cluster.holon("alder", config=WEEK)
    clock = a.machine.clock
    clock.synchronised = True
    clock.set(wrong_ms)
    notes = await emitted(a, 3)
    await a.emit("last")
    await days_pass(1, a)
    if reboot:
        clock.boot, clock.slept_ms = b"second", 500 * DAY_MS
        await a.machine.restart()
    clock.set(then_ms)
    await days_pass(1, a)
    assert await numbers(a, "note") == notes
    clock.set(0)
    await days_pass(6, a)
    assert await numbers(a, "note") == []


async def test_pins_hold_their_events_and_no_others_until_they_are_lifted(cluster):
    a = await cluster.holon("alder", config=WEEK)
    notes = await emitted(a, 10)
    pinned = Pinned(after=notes[7], events={notes[1]})
    features_of(a.machine.runtime).pins.append(lambda scope: pinned)
    await days_pass(8, a)
    assert await numbers(a, "note") == [notes[1], *notes[8:]]
    pinned = Pinned(after=0)  # a reader that begins again
    await days_pass(1, a)
    assert await numbers(a, "note") == [notes[1], *notes[8:]]
    pinned = Pinned()
    await days_pass(1, a)
    assert await numbers(a, "note") == notes[9:]
    assert not rows(a, "spared")


@pytest.mark.parametrize(
    ("pinned", "because"),
    [(Pinned(after=5), "after 5 are not yet processed"), (Pinned(events=range(80)), "is still needed")],
)
async def test_doctor_says_when_pins_keep_the_history_over_its_size(cluster, pinned, because):
    a = await cluster.holon("alder", config=SMALL)
    pins = features_of(a.machine.runtime).pins
    pins.append(lambda scope: pinned)
    await emitted(a, 200, KILOBYTE)
    await days_pass(1, a)
    (warning,) = await warnings(a)
    assert "over its size of 64 KiB" in warning and because in warning
    pins.pop()
    await days_pass(1, a)
    assert await warnings(a) == []


async def test_many_spared_events_do_not_hide_those_behind_them(cluster, monkeypatch):
    monkeypatch.setattr(pruning, "JUDGED_EVENTS", 2)
    a = await cluster.holon("alder", config=WEEK)
    notes = await emitted(a, 30)
    await a.emit("last")
    needed = set(notes)
    features_of(a.machine.runtime).pins.append(lambda scope: Pinned(events=needed))
    await days_pass(8, a)
    needed.remove(notes[-1])
    for _ in range(2):
        await days_pass(1, a)
    assert await numbers(a, "note") == notes[:-1]


async def test_each_commit_is_small_and_an_idle_node_writes_once_a_day(cluster):
    a = await cluster.holon("alder", config=WEEK)
    await emitted(a, 700)
    store, deleted = a.machine.store, []
    commit = store.commit

    async def noting(changes):
        deleted.append(len(changes.get("events", ())))
        await commit(changes)

    store.commit = noting
    await days_pass(8, a)
    assert sum(deleted) == 699 and max(deleted) <= 200
    deleted.clear()
    await settle(3.5 * 86_400)
    assert deleted == [0, 0, 0]


async def test_a_full_disk_only_puts_pruning_off(cluster):
    a = await cluster.holon("alder", config=WEEK)
    notes = await emitted(a, 5)
    await days_pass(1, a)
    a.machine.store.full = True
    await days_pass(8, a)
    assert await numbers(a, "note") == notes and "disk is full" in (await warnings(a))[0]
    a.machine.store.full = False
    await settle(61)
    assert await numbers(a, "note") == notes[-1:] and await warnings(a) == []


@pytest.mark.parametrize("seed", range(4))
async def test_any_mix_of_streams_pins_and_crashes_keeps_exactly_what_it_should(cluster, monkeypatch, seed):
    monkeypatch.setattr(pruning, "JUDGED_EVENTS", 7)
    monkeypatch.setattr(pruning, "COUNTED_EVENTS", 11)
    monkeypatch.setattr(kit, "FEATURES", (*kit.FEATURES, Feature(pins=[lambda scope: Pinned(events=pinned)])))
    ends, pinned = {}, set()
    chance, a = random.Random(seed), await cluster.holon("alder", config=STREAMS)
    days = {"brief": 1, "other": 7, "long": 30, "diary": 1e9}
    for today in range(0, 64, 4):
        pinned = {
            seq for seq in await numbers(a, "note") if chance.random() < (0.7 if seq in pinned else 0.1)
        }
        for _ in range(15):
            streams = chance.sample(list(days), chance.randrange(3))
            ends[last := (await a.emit("note", streams=streams)).seq] = today + max(
                map(days.get, streams), default=7
            )
        await days_pass(0, a)
        a.machine.clock.slept_ms += 4 * DAY_MS
        for wait_s in (chance.random() * 0.03, 10):  # the first crash to follow is in the middle of a round
            await a.machine.restart()
            await settle(wait_s)
        kept = [seq for seq, end in ends.items() if end > today + 4 or seq in pinned or seq == last]
        assert await numbers(a, "note") == kept
        assert (await a.verify()).ok
    present = {key[-8:] for key in rows(a, "events")}
    assert {key[-8:] for key in rows(a, "event_index")} == present
    assert len(rows(a, "gaps")) <= len(present)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("age = 30", ":2: retention.age: write it in quotes and with its unit"),
        ('age = "3m"', "m is minutes"),
        ('age = "6 months"', "is not an age"),
        ("size = 500", ":2: retention.size: write it in quotes"),
        ('size = "5 bananas"', "is not a size"),
        ('size = "0MB"', "the least size"),
        ('streams."sensor.*".age = "1d"', "name each in full"),
        ('streams.readings.agee = "1d"', ":2: retention.streams.readings.agee"),
    ],
)
async def test_a_wrong_setting_is_refused_with_its_line_and_fix(cluster, line, said):
    a = await cluster.holon("alder")
    with pytest.raises(HolonError, match=r"holon.toml:\d: retention") as refusal:
        await a.apply(f"[retention]\n{line}")
    assert said in str(refusal.value)
