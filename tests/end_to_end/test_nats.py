"""Two households behind nftables NATs, and a hub with an address that both can dial."""

from tests.end_to_end.processes import wait_until


def households(lan, running, *, keeps_ports):
    """Both have the same private address, as real ones often do."""
    homes = [lan.household(keeps_ports=keeps_ports) for _ in range(2)]
    hub, tank, anna = running("hub", "tank", "anna", namespaces=[lan.host(), *homes])
    allowed = ",".join(each.call("status")["node"] for each in (tank, anna))
    return hub, tank, anna, hub.json("network", "serve", "--allow", allowed)["serves"]["addresses"][0]


def routes_of(node):
    return [link["ip"] or link["relay"] for link in node.call("status")["links"]]


def received(node):
    return [each["data"]["text"] for each in node.call("events", type="message.received")["events"]]


def test_two_nats_that_cannot_be_punched_talk_through_the_relay_and_outlast_its_restart(lan, running):
    hub, tank, anna, address = households(lan, running, keeps_ports=False)
    assert tank.json("network", "use", address)["uses"][0]["reserved"]
    anna.call("join", ticket=tank.call("invite")["ticket"])
    texts = ["hello", "x" * 1_500_000]
    for text in texts:
        anna.call("send", peer="tank", text=text)
    anna.delivered()
    assert routes_of(anna) == routes_of(tank) == [f"{address}/p2p-circuit"]
    assert hub.call("network.show")["serves"]["relayed_bytes"] > 1_500_000
    wait_until(lambda: tank.call("network.show")["uses"][0]["can_dial_us"] is False, "the dial back fails")
    assert "Reachable from other networks through the relay" in tank.run("doctor", status=None).stdout

    hub.kill()
    wait_until(lambda: not anna.online(), "the link ends with the relay")
    anna.call("send", peer="tank", text="while it was down")
    hub.start()
    anna.delivered()
    assert received(tank) == [*texts, "while it was down"]
    assert routes_of(anna) == [f"{address}/p2p-circuit"]


def test_two_nats_find_each_other_in_the_dht_go_direct_and_need_the_relay_no_more(lan, running):
    hub, tank, anna, address = households(lan, running, keeps_ports=True)
    tank.call("apply", text='[charter]\ndomains = ["water"]\npublish = true')
    for node in (tank, anna):
        node.call("network.use", address=address)
    (found,) = wait_until(lambda: anna.call("find", domain="water"), "the tank is listed")
    assert anna.json("connect", found["id"])["state"] == "requested"
    tank.call("approve", peer="anna")
    wait_until(
        lambda: routes_of(anna) + routes_of(tank) == [each.namespace.router.ip for each in (tank, anna)],
        "the link goes direct",
    )
    wait_until(lambda: not hub.call("network.show")["serves"]["circuits"], "the circuit is given back")

    hub.kill()
    anna.call("send", peer="tank", text="hello")
    anna.delivered()
    assert received(tank) == ["hello"]
