"""Valves, plugs and covers behind the real Zigbee2MQTT, judged by their physical state."""

import json

import pytest
import trio

from tests.kit.mosquitto import until
from tests.node.devices.setups import alerts, refused

# A model of each kind that behaves differently: its field, whether it has a timer, and whether it confirms.
SWITCHES = {
    "standard_valve": ("SWV", "state", True, True),
    "unacknowledged_valve": ("R7060", "state", True, True),  # so a lost frame is echoed
    "second_endpoint": ("SWV-ZF2", "state_2", True, True),
    "silent_valve": ("POK001,reports=false", "state", True, True),
    "open_close_valve": ("VA4200WZ", "state", False, True),
    "tuya_valve": ("ZPV-01", "state", False, False),
    "tuya_valve_without_echo": ("QT06_1", "state", False, False),
    "tuya_second_channel": ("TS0601_water_switch", "state_l2", False, False),  # it promises a get
    "tuya_binary": ("GX03", "valve_2", False, False),
    "tuya_not_optimistic": ("ZPV-01,optimistic=false", "state", False, True),
    "standard_plug": ("S26R2ZB", "state", True, True),
    "plug_not_optimistic": ("S26R2ZB,optimistic=false", "state", True, True),
    "countdown_plug": ("TS011F_plug_1", "state", False, True),
}
COVERS = {
    "standard_cover": "TS130F",
    "cover_not_optimistic": "TS130F,optimistic=false",
    "tuya_cover": "TS0601_cover_1",
    "tuya_cover_with_echo": "TS0601_cover_7",
}
LOSSES = {"on": ("on", 1), "off": ("off", 2), "up": ("reports", 2), "get": ("read", 2)}
DEVICES = {
    **{f"{name}_{loss}": kind[0] for name, kind in SWITCHES.items() for loss in (*LOSSES, "cut")},
    **{f"{name}{use}": f"{model},step_ms=600" for name, model in COVERS.items() for use in ("", "_jammed")},
    "heart": "ZPV-01",
    "flat": "ZPV-01",
    "flat_pair": "R7060",
    "improved": "ZPV-01",
    "restarted_tuya": "ZPV-01",
    "restarted_standard": "R7060",
    "orphan": "VA4200WZ",
    "pressed_tuya": "ZPV-01",
    "pressed_standard": "SWV",
    "refusing": "POK001,timer=refused",
    "no_on_time": "TS0002_basic",
    "pair": "GX03",
}
LONG = "5m"


class Output:
    """One holon with one output, and the device behind it."""

    def __init__(self, holon, config, bridge, device):
        self.holon, self.config, self._bridge, self.device = holon, config, bridge, device
        self.warnings = ""

    def order(self, word, *more):
        return self._bridge.order(word, self.device, *more)

    @property
    def is_open(self):
        return self._bridge.is_open(self.device)

    async def status(self):
        return await self.holon.outputs.status("it")

    async def shows(self, **wanted):
        async def look():
            status = await self.status()
            return all(getattr(status, key) == value for key, value in wanted.items())

        await until(look, f"{self.device} shows {wanted}")

    async def is_at_rest(self):
        async def look():
            status = await self.status()
            return status.settled or status.presumed

        await until(look, f"{self.device} has taken its command")

    async def never_says_off_while_open(self, done):
        """Watches until `done()`."""

        async def look():
            status = await self.status()
            if status.confirmed == "off" or (status.commanded, status.evidence) == ("off", "confirmed"):
                assert not self.is_open, status
            return done()

        await until(look, f"{self.device} has been watched")

    def has_lost(self, frames):
        return lambda: self.order("show")["lost"] >= frames


async def armed(live, bridge, device, more="", machine=None):
    config = f'{live.broker.table}[outputs.it]\nzigbee2mqtt = "{device}"\n{more}'
    holon = await (machine or live).holon(device.replace("_", "-"), config=config)
    output = Output(holon, config, bridge, device)
    await holon.arm()
    await output.is_at_rest()
    output.warnings = " ".join((await holon.arm()).warnings)
    return output


async def for_each(kinds, trial):
    """All at once, since each spends seconds waiting."""

    async def named(kind):
        try:
            await trial(kind)
        except Exception as error:
            error.add_note(f"with {kind}")
            raise

    async with trio.open_nursery() as nursery:
        for kind in kinds:
            nursery.start_soon(named, kind)


async def findings(holon):
    return " ".join(each.text for each in (await holon.machine.node.doctor()).findings if each.level != "ok")


async def test_a_tuya_valve_closes_through_a_lost_off_and_is_never_called_confirmed(live, bridge):
    valve = await armed(live, bridge, "heart")
    assert "cannot confirm" in valve.warnings and "`optimistic: false` for" in valve.warnings
    await valve.holon.outputs.on("it", LONG)
    assert valve.is_open
    valve.order("lose", "off", 1)
    valve.order("report", "battery", 80, 100)  # each of these repeats the echo from the bridge's cache
    await valve.holon.outputs.on("it", 2)
    await valve.never_says_off_while_open(lambda: not valve.is_open)
    assert valve.order("show")["lost"] == 1
    await valve.shows(presumed=True, commanded="off", evidence="echoed", confirmed="unknown", settled=False)
    valve.order("mend")
    assert "nothing confirms what it does" in await findings(valve.holon)
    assert not (await valve.holon.machine.node.stop_all()).ok


@pytest.mark.parametrize("loss", LOSSES)
async def test_each_kind_of_switch_opens_and_closes_through_lost_frames(live, bridge, loss):
    machine = await live.machine()

    async def trial(kind):
        _, field, has_timer, confirms = SWITCHES[kind]
        more = f'field = "{field}"\nconfirm_within = "1m"'
        switch = await armed(live, bridge, f"{kind}_{loss}", more, machine)
        assert ("has no timer" in switch.warnings) != has_timer
        assert ("cannot confirm" in switch.warnings) != confirms
        if loss != "off":
            switch.order("lose", *LOSSES[loss])
        status = await switch.holon.outputs.on("it", LONG)
        assert switch.is_open
        assert (status.timer, status.evidence) == (has_timer, "confirmed" if confirms else "echoed")
        switch.order("lose", *LOSSES[loss])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(switch.holon.outputs.off, "it")
            await switch.never_says_off_while_open(lambda: not switch.is_open)
        await switch.is_at_rest()
        assert (await switch.status()).settled == confirms
        assert len(switch.order("show")["runs"]) == 1 and await alerts(switch.holon) == []

    await for_each(SWITCHES, trial)


async def test_no_switch_that_hears_nothing_is_called_off_though_it_goes_on_reporting(live, bridge):
    machine = await live.machine()

    async def trial(kind):
        _, field, _, confirms = SWITCHES[kind]
        switch = await armed(live, bridge, f"{kind}_cut", f'field = "{field}"', machine)
        await switch.holon.outputs.on("it", LONG)
        switch.order("lose", "commands", "all")
        levels = iter(range(10_000))

        def has_tried_enough():
            switch.order("report", "battery", 99 - next(levels) % 90)
            return switch.has_lost(7 if confirms and "tuya" not in kind else 3)()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(switch.holon.outputs.off, "it")
            await switch.never_says_off_while_open(has_tried_enough)
            assert switch.is_open
            switch.order("mend")
        await until(lambda: not switch.is_open, "it closes")

    await for_each(SWITCHES, trial)


@pytest.mark.parametrize("device", ["flat", "flat_pair"])
async def test_a_valve_with_a_dead_battery_is_not_said_to_be_on(live, bridge, device):
    valve = await armed(live, bridge, device, "timer = false")
    await valve.holon.outputs.on("it", LONG)
    await valve.holon.outputs.off("it")
    await until(lambda: not valve.is_open, "it closes")
    await valve.is_at_rest()
    valve.order("drain")
    await valve.holon.apply(f'{valve.config}\nconfirm_within = "2s"')
    with refused("may never have been on: it did not confirm"):
        await valve.holon.outputs.on("it", LONG)
    assert "output.unconfirmed" in await alerts(valve.holon)
    assert not (await valve.holon.machine.node.stop_all(timeout=2)).ok


async def test_each_kind_of_cover_travels_with_no_alert_and_is_not_called_closed_on_its_way(live, bridge):
    machine = await live.machine()

    async def trial(kind):
        cover = await armed(live, bridge, kind, "position = true", machine)
        await until(lambda: cover.order("show")["position"] == 0, "it has closed")
        cover.order("lose", "move", 1)
        await cover.holon.outputs.set("it", 100, LONG)
        await until(lambda: cover.order("show")["position"] == 100, "it has opened")
        cover.order("lose", "move", 1)
        cover.order("lose", "reports", 1)

        async def has_closed():
            status, position = await cover.status(), cover.order("show")["position"]
            if status.commanded == 0 and (status.settled or status.confirmed == 0):
                assert position == 0
            return position == 0

        async with trio.open_nursery() as nursery:
            nursery.start_soon(cover.holon.outputs.off, "it")
            await until(has_closed, "it has closed")
        await (cover.is_at_rest() if "tuya" in kind else cover.shows(confirmed=0, settled=True))
        assert await alerts(cover.holon) == []

    await for_each(COVERS, trial)


async def test_a_jammed_cover_is_not_called_safe(live, bridge):
    async def trial(kind):
        cover = await armed(live, bridge, f"{kind}_jammed", "position = true")
        await until(lambda: cover.order("show")["position"] == 0, "it has closed")
        await cover.holon.outputs.set("it", 100, LONG)
        await until(lambda: cover.order("show")["position"] == 100, "it has opened")
        cover.order("jam")
        stopped = await cover.holon.machine.node.stop_all(timeout=4)
        assert not stopped.ok and stopped.holons[0].unconfirmed == ("it",)
        assert (await cover.status()).confirmed != 0

    await for_each(COVERS, trial)


async def test_the_advice_of_arm_makes_a_tuya_valve_confirm_with_no_restart(live, bridge):
    valve = await armed(live, bridge, "improved")
    request = {"id": "improved", "options": {"optimistic": False}}
    await live.broker.publish("zigbee2mqtt/bridge/request/device/options", json.dumps(request))
    await valve.shows(can_confirm=True)
    assert (await valve.holon.outputs.on("it", LONG)).confirmed == "on"
    assert (await valve.holon.machine.node.stop_all()).ok and not valve.is_open


async def test_the_cache_that_a_restarted_bridge_publishes_confirms_nothing(live, bridge):
    valves = [await armed(live, bridge, name) for name in ("restarted_tuya", "restarted_standard")]
    async with trio.open_nursery() as nursery:
        for valve in valves:
            await valve.holon.outputs.on("it", LONG)
            valve.order("lose", "commands", "all")
            nursery.start_soon(valve.holon.outputs.off, "it")
            await valve.shows(commanded="off", evidence="echoed")
        for _ in range(2):
            bridge.order("restart")
        for valve in valves:
            await valve.never_says_off_while_open(valve.has_lost(valve.order("show")["lost"] + 2))
            valve.order("mend")
    await until(lambda: not any(valve.is_open for valve in valves), "they close")


async def test_the_broker_closes_a_valve_in_its_own_words_when_the_node_dies(live, bridge):
    valve = await armed(live, bridge, "orphan")
    await valve.holon.outputs.on("it", LONG)
    await valve.holon.machine.crash()
    await until(lambda: not valve.is_open, "it closes")


@pytest.mark.parametrize("device", ["pressed_tuya", "pressed_standard"])
async def test_a_valve_that_is_opened_by_its_button_is_closed(live, bridge, device):
    valve = await armed(live, bridge, device)
    valve.order("press", "on")
    await until(lambda: not valve.is_open, "it closes")
    await until(lambda: alerts(valve.holon), "there is an alert")
    assert await alerts(valve.holon) == ["output.unexpected"]


async def test_firmware_that_refuses_a_timed_on_is_an_error_that_names_the_setting(live, bridge):
    valve = await armed(live, bridge, "refusing")
    await valve.holon.apply(f'{valve.config}\nconfirm_within = "2s"')
    with refused("timer = false"):
        await valve.holon.outputs.on("it", LONG)
    assert not valve.order("show")["runs"]


async def test_a_timer_that_the_bridge_logs_an_error_for_is_not_claimed(live, bridge):
    switch = await armed(live, bridge, "no_on_time", 'field = "state_l1"')
    await switch.holon.outputs.on("it", LONG)
    assert switch.is_open and "onWithTimedOff" not in switch.order("show")["received"]
    assert not (await switch.status()).timer
    assert "has no timer" in " ".join((await switch.holon.arm()).warnings)


async def test_arm_names_the_fields_of_a_valve_that_has_no_state(live, bridge):
    valve = await armed(live, bridge, "pair")
    assert "valve_1" in valve.warnings and "valve_2" in valve.warnings
