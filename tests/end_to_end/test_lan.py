"""Nodes with their default settings, on a LAN of network namespaces with no way out."""

from tests.end_to_end.processes import wait_until


def found_by(node):
    return {each["name"] for each in node.json("find") if each["online"]}


def meet(asker, asked):
    """By name alone: nobody types an address or passes a ticket."""
    wait_until(lambda: asked.home.name in found_by(asker), f"{asked.home.name} is found")
    assert asker.json("connect", asked.home.name)["state"] == "requested"
    asked.run("approve", asker.home.name)
    wait_until(lambda: asked.home.name in asker.online() and not asked.undelivered(), "they are connected")


def test_three_hosts_with_no_internet_find_each_other_and_catch_up_after_a_partition(lan, running):
    """Peers that could not find each other without the internet, as reported at
    https://github.com/holepunchto/hyperswarm/issues/194
    """
    hosts = [lan.host() for _ in range(3)]
    assert not any(host.run("ip", "route", "show", "default") for host in hosts)
    tank, pump, shed = nodes = running("tank", "pump", "shed", namespaces=hosts)
    for asker, asked in ((tank, pump), (pump, shed), (shed, tank)):
        meet(asker, asked)

    def everyone_says(word):
        for sender in nodes:
            for receiver in set(nodes) - {sender}:
                sender.call("send", peer=receiver.home.name, text=f"{sender.home.name} {word}")

    shed.namespace.cut_off()
    everyone_says("one")
    wait_until(
        lambda: [node.online() for node in nodes] == [{"pump"}, {"tank"}, set()],
        "both sides notice the partition",
        every_s=0.25,
    )
    everyone_says("two")
    wait_until(lambda: pump.received() == ["tank one", "tank two"], "the larger side goes on")
    assert shed.received() == []

    shed.namespace.plug_in()
    for node in nodes:
        node.delivered()
    for receiver in nodes:
        heard = receiver.received()
        for name in (sender.home.name for sender in set(nodes) - {receiver}):
            assert [text for text in heard if text.startswith(name)] == [f"{name} one", f"{name} two"]


def test_running_nodes_reconnect_after_both_ips_change(lan, running):
    """Both, so that no remembered address can do it.

    A peer lost to a new IP or to blocked multicast, as reported at
    https://github.com/esphome/device-builder/issues/1760
    """
    tank, pump = running("tank", "pump", namespaces=[lan.host(), lan.host()])
    tank_id = pump.join(tank)["id"]

    tank.namespace.renumber(101)
    pump.namespace.renumber(102)
    pump.run("send", "tank", "where are you?")

    pump.delivered()
    assert tank.received() == ["where are you?"]
    assert [peer["id"] for peer in pump.json("peers")] == [tank_id]
    assert [link["ip"] for link in pump.json("status")["links"]] == [tank.namespace.ip]
    assert tank.address() == f"/ip4/{tank.namespace.ip}/tcp/7654"


def test_with_multicast_blocked_a_ticket_and_a_typed_address_work(lan, running):
    """A peer lost to a new IP or to blocked multicast, as reported at
    https://github.com/esphome/device-builder/issues/1760
    """
    hosts = [lan.host(), lan.host()]
    for host in hosts:
        host.block_multicast()
    tank, pump = running("tank", "pump", namespaces=hosts)
    assert found_by(pump) == set()
    tank_id = pump.join(tank)["id"]

    for node in (tank, pump):
        node.stop()
    for number, node in enumerate((tank, pump), start=101):
        node.namespace.renumber(number)
        node.start()
    pump.run("send", "tank", "where are you?")
    assert pump.online() == set()
    assert pump.json("connect", "tank", "--at", f"{tank.namespace.ip}:7654")["id"] == tank_id
    pump.delivered()
    assert tank.received() == ["where are you?"]

    # The address is remembered: the tank has none for the pump, which has moved again.
    pump.stop()
    pump.namespace.renumber(103)
    pump.start()
    wait_until(lambda: pump.online() == {"tank"}, "the pump dials the address that was typed")
