"""/metrics, as Prometheus's own parser reads it."""

import pytest
import trio
from prometheus_client.parser import text_string_to_metric_families

from tests.kit.cluster import settle
from tests.node.gateways.programs import Program, client_of
from tests.node.upkeep.health.setups import WATER

SENSORS = '[mqtt]\nhost = "broker"\n[sensors.soil]\ntopic = "soil"\nunit = "%"\n[sensors.air]\ntopic = "air"'


@pytest.fixture(autouse=True)
def no_threads(monkeypatch):
    """While a thread writes out the metrics, the mock clock would run on by any number of hours."""

    async def at_once(function, *arguments):
        return function(*arguments)

    monkeypatch.setattr(trio.to_thread, "run_sync", at_once)


async def scrape(client):
    response = await client.get("/metrics")
    assert response.headers["content-type"].startswith("text/plain; version=0.0.4")
    samples = [each for family in text_string_to_metric_families(response.text) for each in family.samples]
    series = {
        (each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in samples
    }
    assert len(series) == len(samples)
    return series


async def test_it_counts_what_happens_and_tells_nothing_of_it(cluster):
    a, b = await cluster.holon('Zoë "A"'), await cluster.holon("birch")
    await cluster.connect(a, b)
    prometheus = (await Program.of(a, "metrics")).client
    before = await scrape(prometheus)
    assert before["holon_peers_online", a.name] == before["holon_node_links",] == 1
    await a.task.offer("birch", "HUSH", domain="hush")
    await b.send(a.name, "HUSH")
    await settle()
    await b.machine.crash()
    await a.send("birch", "HUSH")
    await settle(300)
    after = await scrape(prometheus)
    assert after.keys() == before.keys()
    assert after["holon_events_total", a.name] == (await a.history())[-1].seq
    assert after["holon_open_tasks", a.name, "requester"] == after["holon_undelivered_envelopes", a.name] == 1
    assert (after["holon_peers", a.name], after["holon_peers_online", a.name]) == (1, 0)
    assert (after["holon_health", a.name, "ok"], after["holon_health", a.name, "held"]) == (1, 0)
    assert after["process_resident_memory_bytes",] > 0
    text = (await prometheus.get("/metrics")).text.lower()
    assert not any(each in text for each in ("hush", "birch", "did:", a.machine.ip))


async def test_it_counts_the_concerns_that_health_lists(cluster):
    bed = await cluster.holon("bed", config=WATER)
    prometheus = (await Program.of(bed, "metrics")).client
    assert (await scrape(prometheus))["holon_fine", "bed"] == 1
    await bed.group.pause("water")
    after = await scrape(prometheus)
    assert (after["holon_fine", "bed"], after["holon_concerns", "bed", "warning"]) == (0, 1)


async def test_it_needs_its_grant_and_readings_need_theirs(cluster):
    bed = await cluster.holon("bed")
    other = await bed.machine.holon("other")
    for holon in (bed, other):
        await holon.apply(SENSORS)
    await settle()
    cluster.broker.publish("soil", "31.5")
    await settle()
    assert (await client_of(bed).get("/metrics")).status_code == 401
    assert (await (await Program.of(bed, "sensors", name="a")).client.get("/metrics")).status_code == 403

    async def readings(client):
        return {key: value for key, value in (await scrape(client)).items() if "sensor" in key[0]}

    assert await readings((await Program.of(bed, "metrics", name="b")).client) == {}
    assert await readings((await Program.of(bed, "metrics", "sensors", name="c")).client) == {
        ("holon_sensor_ok", "bed", "soil"): 1,
        ("holon_sensor_ok", "bed", "air"): 0,
        ("holon_sensor_value", "bed", "soil", "%"): 31.5,
    }
    assert len(await readings(client_of(bed, on_tcp=False))) == 6
