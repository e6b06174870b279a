"""Pumps and interlocks across holons, held to the relays' own records."""

import pytest
import trio

from holon_node.devices import feature
from tests.kit.cluster import settle
from tests.kit.relays import EspHome, HomeMade, Tasmota, Zigbee
from tests.node.devices.setups import HOUR, WIRINGS, as_code, data, each_dialect, refused, report, valve

PUMP = '[outputs.pump]\ntasmota = "pump"\nwhile_open = ["bed.valve"]\n'
HEATER = '[outputs.heater]\ngpio = 17\ninterlock = ["bed.valve"]\n'

anywhere = pytest.mark.parametrize("apart", [False, True], ids=["one node", "two nodes"])


async def tied(cluster, config, *, apart=True, allow="observe,stop", kind=Tasmota, bed_config=None):
    """`main` with that configuration, and `bed` with a valve. Only `bed` allows anything."""
    relays = await cluster.plug(Tasmota("pump")), await cluster.plug(kind("valve1"))
    main = await cluster.holon("main", config=config)
    machine = await cluster.machine() if apart else main.machine
    bed = await machine.holon("bed", config=bed_config or valve(kind))
    await main.join((await bed.invite(allow=allow)).ticket, allow="none")
    await settle()
    for each in (main, bed):
        await each.arm()
    await settle(5)
    return main, bed, *relays


async def pumping(cluster, **options):
    main, bed, pump, relay = await tied(cluster, PUMP, allow="observe", **options)
    await bed.outputs.on("valve", 120)
    await main.outputs.on("pump", 100)
    await settle(10)
    assert pump.is_on
    return main, bed, pump, relay


async def concerns(holon):
    found = (await holon.machine.node.health()).concerns
    return " ".join(each.text for each in found if each.holon == holon.name)


def heats(main):
    return main.machine.hardware.levels[17]


async def test_a_pump_runs_inside_the_run_of_a_valve_of_its_own_holon(cluster):
    pump, relay = await cluster.plug(Tasmota("pump")), await cluster.plug(Tasmota("valve1"))
    holon = await cluster.holon("bed", config=valve() + PUMP.replace("bed.valve", " Valve"))
    await holon.arm()
    with refused("valve is shut.*Open a valve first"):
        await holon.outputs.on("pump", 30)
    await holon.outputs.on("valve", 30)
    await holon.outputs.on("pump", 30)
    await settle(40)
    assert relay.runs[0][1] - pump.runs[0][1] == pytest.approx(1, abs=0.15)


@anywhere
@each_dialect
async def test_a_pumps_lease_is_cut_to_end_before_its_valves(cluster, kind, apart):
    main, bed, pump, relay = await tied(cluster, PUMP, allow="observe", apart=apart, kind=kind)
    bed.machine.clock.set(bed.machine.clock.time_ms() + 5 * HOUR * 1000)
    with refused(r"bed\.valve is shut"):
        await as_code(main, "outputs.on", name="pump", seconds=60)
    await bed.outputs.on("valve", 20)
    assert (await main.outputs.on("pump", 300)).left_s == pytest.approx(19, abs=0.5)
    await settle(30)
    ((started, stopped),), ((opened, closed),) = pump.runs, relay.runs
    assert opened <= started and closed - stopped == pytest.approx(1, abs=0.15)
    assert await data(main, "output.off", "reason") == ["time"]


@anywhere
@pytest.mark.parametrize("way", ["off", "disarm", "stop_all", "make_safe", "shutdown", "shorten"])
async def test_the_pump_stops_first_however_its_valve_is_closed(cluster, way, apart):
    _, bed, pump, relay = await pumping(cluster, apart=apart)
    obey, began = pump.obey, trio.current_time()

    async def slowly(*command):
        await trio.sleep(0.2)
        obey(*command)

    pump.obey = lambda *command: cluster.nursery.start_soon(slowly, *command)
    await {
        "off": lambda: bed.outputs.off("valve"),
        "disarm": bed.disarm,
        "stop_all": bed.machine.node.stop_all,
        "make_safe": bed.machine.node.make_safe,
        "shutdown": bed.machine.stop,
        "shorten": lambda: bed.outputs.on("valve", 0.4),
    }[way]()
    await settle(5)
    assert pump.runs[-1][1] <= relay.runs[-1][1] < began + 0.5


@pytest.mark.parametrize(("silent_s", "waits_s"), [(0, 0.5), (2.1, 0)])
async def test_a_valve_closes_although_its_pump_is_silent_and_its_disk_hangs(cluster, silent_s, waits_s):
    main, bed, pump, relay = await pumping(cluster)
    cluster.lan.cut_off.add(main.machine.ip)
    cut = trio.current_time()
    await settle(silent_s)
    commit, bed.machine.store.commit = bed.machine.store.commit, lambda changes: slowly(changes)

    async def slowly(changes):
        await trio.sleep(20)
        await commit(changes)

    await bed.outputs.off("valve")
    await settle(5)
    assert relay.runs[-1][1] - cut - silent_s == pytest.approx(waits_s, abs=0.05)
    assert pump.runs[-1][1] - cut <= 4.05
    assert await data(main, "output.off", "reason") == ["while_open"]
    assert [each.state for each in (await main.outputs.status("pump")).valves] == ["unknown"]


@pytest.mark.parametrize(
    "what", ["valve goes off", "valve offline", "valve's node dies", "pump's node dies", "revoked"]
)
async def test_a_pump_stops_at_once_when(cluster, what):
    main, bed, pump, relay = await pumping(cluster)
    match what:
        case "valve goes off":
            relay.switch(False)
        case "valve offline":
            relay.lose_wifi()
        case "revoked":
            await bed.allow("main", "none")
        case _:
            await (bed if "valve" in what else main).machine.crash()
    await settle(0.5)
    assert not pump.is_on


@pytest.mark.parametrize("kind", [Tasmota, Zigbee, HomeMade])
async def test_a_pump_that_is_cut_off_stops_by_its_own_timer_within_seconds(cluster, kind):
    pump = await cluster.plug(kind("valve1"))
    config = f'[outputs.tap]\ngpio = 4\n[outputs.pump]\nwhile_open = "tap"\n{WIRINGS[kind]}'
    holon = await cluster.holon("bed", config=config)
    await settle()
    await holon.arm()
    await holon.outputs.on("tap", 300)
    await holon.outputs.on("pump", 300)
    await settle(60)
    assert len(pump.runs) == 1 and pump.is_on
    cluster.broker.stop()
    await settle(6.1)
    assert not pump.is_on


async def test_a_pump_runs_on_while_valves_hand_over_and_knows_each_ones_state(cluster):
    main, bed, pump, _ = await tied(cluster, PUMP.replace('["', '["tap", "') + "[outputs.tap]\ngpio = 4")
    await bed.outputs.on("valve", 60)
    await main.outputs.on("pump", 50)
    await main.outputs.on("tap", 20)
    await bed.outputs.off("valve")
    await settle(10)
    tap, far = (await main.outputs.status("pump")).valves
    assert (tap.name, tap.state, far.name, far.state) == ("tap", "open", "bed.valve", "shut")
    assert (tap.left_s, far.age_s) == pytest.approx((9.5, 10), abs=0.1)
    await settle(30)
    assert pump.lengths() == [pytest.approx(19, abs=0.1)]


async def test_a_valve_that_closes_while_the_pumps_lease_is_being_stored_starts_nothing(cluster):
    main, bed, pump, _ = await tied(cluster, PUMP)
    await bed.outputs.on("valve", 60)
    commit = main.machine.store.commit

    async def closing(changes):
        await bed.outputs.off("valve")
        await commit(changes)

    main.machine.store.commit = closing
    with refused("bed.valve is"):
        await main.outputs.on("pump", 30)
    assert not pump.runs


async def test_a_valve_that_cannot_confirm_counts_after_three_tries_and_arm_says_so(cluster):
    blind = '[outputs.valve]\ntopic = "valve1/switch/relay/command"'
    main, bed, pump, relay = await tied(cluster, PUMP, kind=EspHome, bed_config=blind)
    assert "bed.valve cannot confirm" in " ".join((await main.arm()).warnings)
    lost = iter([True, True])
    relay.ignores = lambda topic, text: text == "ON" and next(lost, False)
    await bed.outputs.on("valve", 60)
    await main.outputs.on("pump", 30)
    assert relay.runs[0][0] <= pump.runs[0][0]


async def test_neither_a_fallback_nor_a_new_configuration_runs_a_pump_against_shut_valves(cluster):
    blind = 'needs = "soil"\nfallback = "on"\n[sensors.soil]\ntopic = "soil"\nrange = [0, 100]\n'
    main, bed, pump, _ = await tied(cluster, PUMP + blind)
    await report(cluster, "soil", "-5")
    await settle(100)
    assert (await main.outputs.status("pump")).fallback and not pump.runs
    for config in (PUMP.replace("bed.valve", "bed.other"), PUMP.partition("while_open")[0]):
        await main.apply(PUMP)
        await bed.outputs.on("valve", 60)
        await main.outputs.on("pump", 50)
        await main.apply(config)
        await settle(0.5)
        assert not pump.is_on


@anywhere
@pytest.mark.parametrize(
    ("config", "allow", "words"),
    [
        (PUMP, "message", "bed has not allowed main observe"),
        (HEATER, "observe", "bed has not allowed main observe and stop"),
        (PUMP.replace("bed.", "bde."), "observe", "main has no peer called 'bde'"),
        (HEATER.replace(".valve", ".vent"), "observe,stop", "bed has no output called vent"),
    ],
    ids=["observe", "stop", "peer", "output"],
)
async def test_a_tie_that_cannot_work_fails_safe_and_is_a_concern(cluster, config, allow, words, apart):
    main, bed, *_ = await tied(cluster, config, allow=allow, apart=apart)
    if "pump" in config:
        await bed.outputs.on("valve", 60)
    with refused(words):
        await main.outputs.on("pump" if "pump" in config else "heater", 30)
    assert words in await concerns(main)


async def test_a_released_node_is_sent_no_tie_and_fails_safe(cluster, monkeypatch):
    monkeypatch.setitem(vars(feature.DEVICES), "extensions", ())
    main, bed, *_ = await tied(cluster, PUMP)
    await bed.outputs.on("valve", 60)
    with refused("earlier version.*Upgrade"):
        await main.outputs.on("pump", 30)
    assert "earlier version" in await concerns(main)


@anywhere
async def test_a_permission_given_later_ends_the_concern_and_wakes_the_rules(cluster, apart):
    main, bed, *_ = await tied(cluster, HEATER, allow="message", apart=apart)
    ready = len(await main.history("output.ready"))
    await bed.allow("main", "observe,stop")
    await settle(301)
    assert not await concerns(main) and len(await main.history("output.ready")) > ready
    await main.outputs.on("heater", 30)


@anywhere
async def test_an_interlock_that_one_side_declares_binds_both(cluster, apart):
    main, bed, _, relay = await tied(cluster, HEATER, apart=apart)
    await main.outputs.on("heater", 60)
    with refused("interlocked with main.heater, which is running"):
        await bed.outputs.on("valve", 60)
    await main.outputs.off("heater")
    stopped = trio.current_time()
    await bed.outputs.on("valve", 60)
    assert relay.runs[0][0] - stopped >= 0.49
    with refused("interlocked with bed.valve, which is running"):
        await main.outputs.on("heater", 60)
    await bed.outputs.off("valve")
    await main.outputs.on("heater", 60)
    await bed.disarm()
    await settle(61)
    await main.outputs.on("heater", 60)
    relay.switch(True)
    await settle(0.1)
    assert not heats(main)


@anywhere
@pytest.mark.parametrize("mutual", [False, True], ids=["one declares", "both declare"])
async def test_of_two_holons_that_ask_at_once_exactly_one_runs(cluster, apart, mutual):
    declared = valve(more='interlock = "main.heater"') if mutual else None
    allow = "observe" if mutual else "observe,stop"
    main, bed, _, relay = await tied(cluster, HEATER, apart=apart, bed_config=declared, allow=allow)
    await main.allow("bed", "observe")

    async def ask(holon, name):
        try:
            winners.append((await holon.outputs.on(name, 5)).name)
        except Exception as error:
            assert "is interlocked with" in str(error)

    for _ in range(4):
        winners = []
        await settle(10)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(ask, main, "heater")
            nursery.start_soon(ask, bed, "valve")
        assert len(winners) == 1 and heats(main) != relay.is_on


async def test_an_output_stays_safe_through_a_restart_while_its_dead_partner_may_be_on(cluster):
    main, bed, *_ = await tied(cluster, HEATER)
    await main.outputs.on("heater", 10)
    await main.machine.crash()
    await bed.machine.restart()
    await settle(HOUR)
    assert heats(main)
    with refused("main.heater, which is not known to be safe.*disconnect main"):
        await bed.outputs.on("valve", 10)
    assert "valve is kept safe for main.heater" in await concerns(bed)
    await main.machine.start()
    await settle(40)
    await bed.outputs.on("valve", 10)


async def test_a_partition_ends_the_declaring_run_and_frees_the_other_only_when_it_heals(cluster):
    main, bed, *_ = await tied(cluster, HEATER)
    await main.outputs.on("heater", 300)
    cluster.lan.cut_off.add(main.machine.ip)
    await settle(25.1)
    assert not heats(main) and "bed is out of reach" in await concerns(main)
    await main.apply("[outputs.heater]\ngpio = 17")
    await settle(60)
    with refused("not known to be safe"):
        await bed.outputs.on("valve", 10)
    cluster.lan.cut_off.clear()
    await settle(60)
    await bed.outputs.on("valve", 10)


async def test_an_output_is_free_while_a_partner_that_was_at_rest_is_down(cluster):
    main, bed, *_ = await tied(cluster, HEATER)
    await main.outputs.on("heater", 1)
    await settle(5)
    await main.machine.crash()
    await bed.machine.restart()
    await bed.outputs.on("valve", 10)


@pytest.mark.parametrize("is_running", [False, True])
async def test_a_partner_that_shuts_down_in_good_order_leaves_the_output_free(cluster, is_running):
    main, bed, *_ = await tied(cluster, HEATER.replace("gpio = 17", 'tasmota = "pump"'))
    if is_running:
        await main.outputs.on("heater", 60)
    cluster.lan.delay_s = 0
    await main.machine.stop()
    await bed.outputs.on("valve", 10)


async def test_disconnecting_a_partner_that_is_gone_for_good_frees_the_output(cluster):
    main, bed, *_ = await tied(cluster, HEATER)
    await main.outputs.on("heater", 10)
    await main.machine.crash()
    await bed.disconnect("main")
    await bed.outputs.on("valve", 10)


async def test_on_a_slow_link_a_pump_still_stops_before_its_valve(cluster):
    main, bed, pump, relay = await tied(cluster, PUMP)
    cluster.lan.delay_s = 0.6
    await bed.outputs.on("valve", 30)
    await settle(5)
    await main.outputs.on("pump", 60)
    await settle(40)
    assert 1 <= relay.runs[0][1] - pump.runs[0][1] < 4


async def test_no_promise_is_given_that_the_disk_did_not_take(cluster):
    main, bed, *_ = await tied(cluster, HEATER)
    bed.machine.store.full = True
    with refused("bed cannot write to its disk"):
        await main.outputs.on("heater", 10)


@anywhere
async def test_ties_write_nothing_while_idle(cluster, apart):
    main, bed, *_ = await tied(cluster, PUMP + HEATER, apart=apart)
    await settle(900)
    before = [each.machine.runtime.writer.commits for each in (main, bed)]
    await settle(1800)
    assert [each.machine.runtime.writer.commits for each in (main, bed)] == before


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("while_open = []", "name at least one valve"),
        ('while_open = "valv"', "Did you mean valve.*HOLON.OUTPUT"),
        ('while_open = "pump"', "there is no pump"),
        ('while_open = "bed2."', "is not HOLON.OUTPUT"),
        ('interlock = ".vent"', "is not HOLON.OUTPUT"),
        ('while_open = "valve"\nsafe = "on"', "must be safe when it is off"),
        ('while_open = "valve"\ninterlock = "valve"', "would never run"),
        ('while_open = "drain"\n[outputs.drain]\ngpio = 2\nsafe = "on"', "drain is not safe when off"),
    ],
)
async def test_a_tie_that_could_never_work_is_refused_in_the_configuration(cluster, more, words):
    with refused(words):
        await cluster.holon("bed", config=f"{valve()}[outputs.pump]\ngpio = 1\n{more}")
