"""What the node says of an output is no more than its device has told it."""

import re

import pytest
import trio

from holon_node.core.damage import damaged
from tests.kit.cluster import settle
from tests.kit.relays import EspHome, Relay, Tasmota
from tests.needs import REPOSITORY
from tests.node.devices.setups import HOUR, alerts, armed, as_code, data, refused, report

VENT = '[outputs.vent]\ngpio = 4\ninterlock = "heater"\n'
HEATER = '[outputs.heater]\ntopic = "heater/set"\n'
CHANGES = 'state_topic = "heater/is"\nreports = "changes"\n'
ASKED = 'get_topic = "heater/get"\npayload_get = "state"\n'


class Terse(Relay):
    """It reports only changes, retains nothing, and answers a question."""

    filters = ("heater/set", "heater/get")

    def report(self, changed):
        if changed:
            self.say("heater/is", self.word)

    def obey(self, topic, text):
        if topic == "heater/get":
            self.report(text == "state")
        else:
            self.switch(text == "ON")


async def heating(cluster, more, arm=None):
    relay = await cluster.plug(Terse("heater"))
    holon = await cluster.holon("bed", config=VENT + HEATER + more)
    await settle()
    return holon, relay, (await holon.arm(arm)).warnings


async def findings(holon):
    return {each.text: each.level for each in (await holon.machine.node.doctor()).findings}


async def test_a_relay_that_reports_only_changes_is_asked_for_its_state(cluster):
    holon, _, warnings = await heating(cluster, CHANGES + ASKED, ["vent"])
    assert warnings == () and (await holon.outputs.status("heater")).confirmed == "off"
    await holon.outputs.on("vent", 10)
    assert (await holon.outputs.off("heater")).evidence == "confirmed"
    assert (await holon.machine.node.stop_all()).ok


@pytest.mark.parametrize("more", ["", CHANGES])
async def test_an_off_that_cannot_be_confirmed_counts_for_an_interlock_and_is_never_called_safe(
    cluster, more
):
    holon, _, warnings = await heating(cluster, more)
    assert ("`get_topic`" if more else "`state_topic`") in warnings[-1]
    for _ in range(2):
        await holon.outputs.on("vent", 10)
        cluster.broker.stop()
        await settle(20)
        cluster.broker.start()
        await settle(10)
    status = await holon.outputs.status("heater")
    assert (status.confirmed, status.evidence, status.settled, status.presumed) == (
        "unknown",
        "sent",
        False,
        True,
    )
    assert any("heater" in text and level == "warning" for text, level in (await findings(holon)).items())
    stopped = await holon.machine.node.stop_all()
    (stop,) = stopped.holons
    assert (stopped.ok, stop.safe, stop.unconfirmed) == (False, ("vent",), ("heater",))
    assert (stop.doubts[0].evidence, stop.doubts[0].final) == ("sent", True)


async def test_the_advised_off_frees_an_interlock_with_a_silent_relay_that_only_watches(cluster):
    holon, _, _ = await heating(cluster, CHANGES, ["vent"])
    with refused("output heater off"):
        await holon.outputs.on("vent", 10)
    assert (await holon.outputs.off("heater")).presumed
    await holon.outputs.on("vent", 10)


@pytest.mark.parametrize("lost", [1, 2, 5])
async def test_lost_offs_are_made_good_on_a_relay_that_never_reports_even_after_a_stop(cluster, lost):
    holon, relay, _ = await heating(cluster, "")
    await holon.outputs.on("heater", 60)
    await settle(10)
    losses = iter(range(lost))
    relay.ignores = lambda topic, text: next(losses, None) is not None
    await holon.machine.node.stop_all()
    await settle(20)
    assert relay.lengths() == [pytest.approx(10 + [0, 1, 2, 4, 8, 16][lost], abs=0.1)]
    assert (await holon.outputs.status("heater")).used_s == pytest.approx(12, abs=0.1)
    await settle(HOUR)
    relay.switch(True)
    await settle(HOUR)
    assert relay.is_on  # it only watches by now


async def test_a_peer_is_told_at_once_that_an_output_cannot_confirm(cluster):
    holon, _, _ = await heating(cluster, "")
    anna = await cluster.holon("anna")
    await cluster.connect(holon, anna, "stop")
    began_s = trio.current_time()
    (stop,) = (await anna.machine.node.stop_all()).holons
    assert (stop.outcome, stop.doubts[0].name) == ("unconfirmed", "heater")
    assert "cannot confirm" in stop.doubts[0].problem and trio.current_time() - began_s < 3


async def test_a_state_from_before_an_unanswered_on_confirms_no_off(cluster):
    holon, relay = await armed(cluster, EspHome)
    cluster.broker.loses = lambda topic, text: topic.endswith("/state") or text == "OFF"
    with refused("may never have been on"):
        await holon.outputs.on("valve", "2m")
    for _ in range(2):
        assert not (await holon.machine.node.make_safe())[0].safe and relay.is_on
        await holon.machine.restart()
        await settle(10)


async def test_after_a_crash_in_a_confirmed_run_what_the_device_retains_confirms_its_end(cluster):
    holon, _ = await armed(cluster, EspHome)
    await holon.outputs.on("valve", "2m")
    await settle()
    await holon.machine.crash()
    await settle()
    await holon.machine.start()
    await settle()
    assert (await holon.outputs.status("valve")).evidence == "confirmed"


@pytest.mark.parametrize("payload", ["maybe", "", "{", b"\xff", "2"])
async def test_an_answer_that_cannot_be_understood_is_named_and_confirms_nothing(cluster, payload):
    holon = await cluster.holon("bed", config=HEATER + 'state_topic = "heater/is"')
    await holon.arm()
    await report(cluster, "heater/is", payload)
    status = await holon.outputs.status("heater")
    assert (status.confirmed, status.settled) == ("unknown", False) and "which is neither" in status.problem
    await report(cluster, "heater/is", " off\r\n")
    status = await holon.outputs.status("heater")
    assert (status.confirmed, status.settled, status.problem) == ("off", True, None)


@pytest.mark.parametrize("run_s", [2, 3 * HOUR])
async def test_a_hold_goes_on_through_a_run_by_hand_and_a_crash_in_it(cluster, run_s):
    holon, _ = await armed(cluster, more='max_on = "1d"')
    await holon.outputs.off("valve", "15m")
    await holon.outputs.on("valve", run_s)
    await settle(1)
    await holon.machine.restart()
    await settle(600)
    with refused("overrides valve for another 4m5"):
        await as_code(holon, "outputs.on", name="valve", seconds=60)
    await settle(300)
    await as_code(holon, "outputs.on", name="valve", seconds=60)


async def test_code_waits_out_a_short_outage_unless_the_owner_says_off_meanwhile(cluster):
    holon, relay = await armed(cluster)

    async def come_back(is_switched_off):
        await settle(1)
        if is_switched_off:
            cluster.nursery.start_soon(holon.outputs.off, "valve")
        await settle(1)
        relay.find_wifi()

    for is_switched_off in (True, False):
        relay.lose_wifi()
        await settle(0.1)
        cluster.nursery.start_soon(come_back, is_switched_off)
        if is_switched_off:
            with refused("was made safe while"):
                await as_code(holon, "outputs.on", name="valve", seconds=60)
        else:
            await as_code(holon, "outputs.on", name="valve", seconds=60)
        assert relay.is_on != is_switched_off


@pytest.mark.parametrize(("away_from_s", "away_s"), [(0, 2), (0, 100), (30, 60)])
async def test_the_manuals_frost_recipe_heats_as_soon_as_its_relay_is_back(cluster, away_from_s, away_s):
    examples = re.findall(
        r"```toml\n(.*?)```", (REPOSITORY / "docs/how-to/outputs.md").read_text(), re.DOTALL
    )
    (recipe,) = [each for each in examples if "groups.frost" in each]
    relay, machine = await cluster.plug(Tasmota("heater")), await cluster.machine()
    probe = "w1/devices/28-0316a2793cff/w1_slave"
    machine.hardware.files[probe] = "72 : crc=57 YES\n72 t=9000\n"
    holon = await machine.holon("bed", config=recipe.replace("zigbee2mqtt =", "tasmota ="))
    await holon.arm()
    await settle(29)
    machine.hardware.files[probe] = "72 : crc=57 YES\n72 t=1000\n"
    await settle(away_from_s)
    relay.lose_wifi()
    relay.switch(False)  # it has lost its power
    await settle(away_s)
    relay.find_wifi()
    await settle(2)
    assert relay.is_on
    assert "output.unexpected" not in await alerts(holon)


async def test_off_and_stop_all_need_no_row_of_the_store(cluster, monkeypatch):
    bed, relay = await armed(cluster)
    anna = await cluster.holon("anna", config="[outputs.fan]\ngpio = 4")
    await cluster.connect(bed, anna, "stop")
    await anna.arm()
    await settle(10)
    await bed.outputs.on("valve", "10m")
    await anna.outputs.on("fan", "10m")

    def fail(*_):
        raise damaged("The card is gone.")

    for machine in (bed.machine, anna.machine):
        for read in ("get", "scan"):
            monkeypatch.setattr(machine.store, read, fail)
    assert (await anna.machine.node.holon().outputs.off("fan")).confirmed == "off"
    stopped = await anna.machine.node.stop_all()
    assert {each.name: each.outcome for each in stopped.holons} == {"anna": "safe", "bed": "safe"}
    assert not relay.is_on and "one may be missing" in stopped.warnings[0]
    monkeypatch.undo()


@pytest.mark.parametrize("messages", [1, 300])
async def test_a_stop_passes_messages_that_wait_for_a_slow_flush(cluster, messages):
    bed, relay = await armed(cluster)
    anna = await cluster.holon("anna")
    await cluster.connect(bed, anna, "message,stop")
    await bed.outputs.on("valve", "10m")
    commit = bed.machine.store.commit

    async def slowly(changes):
        await trio.sleep(3)
        await commit(changes)

    bed.machine.store.commit = slowly
    for _ in range(4):
        await anna.send_many("bed", [{"text": "x"}] * messages)
        await settle(0.1)
    began_s = trio.current_time()
    assert (await anna.machine.node.stop_all()).ok
    assert relay.runs[0][1] - began_s < 0.1
    await settle(60)
    assert await data(bed, "output.off", "reason") == ["stop-all"]
