"""What `holon-node run` leaves out as it starts, and that all of it still works when it is wanted."""

import subprocess
import sys
from textwrap import dedent

from tests.end_to_end.processes import Node, environment, wait_until
from tests.needs import REPOSITORY

# A postponed module is imported as an empty stand-in, so each of those is known here by one that it imports.
HEAVY = """
    aioquic anthropic astral coincurve Crypto.PublicKey Crypto.Cipher cryptography.x509 dns
    google.protobuf.text_format gpiod h2.connection
    holon_node.adapters.mqtt holon_node.adapters.network.overlay holon_node.cli.app httpx httpx2
    importlib.metadata jsonschema_rs libp2p.host.basic_host libp2p.kad_dht libp2p.rcmgr.allowlist libp2p.relay
    mcp openai OpenSSL opentelemetry packaging.specifiers prometheus_client.registry psutil._common pymodbus
    requests rich serial sqlite3 tomlkit trio_websocket wasmtime wsproto
"""

STARTED = """
import sys, trio
from holon_node.assembly import postponed_modules
from holon_node.assembly.quick_start import quick_start
with quick_start():
    import holon_node.cli.foreground
"""
BELOW = """
def below(base):
    return {each for child in type.__subclasses__(base) for each in (child, *below(child))}
"""
DESCRIBE = """
import json
from holon_node.api.openapi import describe_api
from holon_node.assembly.features import FEATURES
from holon_node.core.features import Features
print(json.dumps(describe_api(Features(FEATURES))))
"""


def python(*scripts):
    command = [sys.executable, "-c", "".join(map(dedent, scripts))]
    done = subprocess.run(command, env=environment(), cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_node_that_has_only_exchanged_messages_has_loaded_no_heavy_module(tmp_path, monkeypatch):
    with Node(tmp_path / "bed") as bed, Node(tmp_path / "tank") as tank:
        for node in (bed, tank):
            node.run("new", node.home.name)
        tank.start()
        bed.forks = False
        monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
        bed.start()
        bed.call("join", ticket=tank.call("invite")["ticket"])
        wait_until(lambda: any(each["state"] == "connected" for each in bed.call("peers")), "they connect")
        bed.call("send", peer="tank", text="Hello")
        wait_until(lambda: not bed.call("status")["holons"][0]["undelivered"], "it is delivered")
        lines = bed.log().splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}
    assert {"libp2p.network.swarm", "holon_node.assembly.features"} <= loaded
    assert [each for each in HEAVY.split() if each in loaded] == []
    assert not [line for line in lines if "AUTO_CONNECTOR" in line]  # libp2p's own log stays off


def test_every_deferred_model_builds_and_is_what_it_would_have_been():
    script = """
    import re
    from pydantic import BaseModel

    models = [each for each in below(BaseModel) if each.__module__.startswith("holon_")]
    assert len(models) > 400 and all(each.model_rebuild() is not False for each in models)
    for each in models:
        own = sorted(name for name in vars(each) if name in each.model_fields or name == "__hash__")
        print(re.sub("0x[0-9a-f]+", "", f"{each} {each.model_fields} {own} {sorted(each.__class_vars__)}"))
    """
    usual = python(
        "import holon_node.cli.foreground, holon_node.adapters.network.host", BELOW, DESCRIBE, script
    )
    assert sorted(python(STARTED, BELOW, DESCRIBE, script).splitlines()) == sorted(usual.splitlines())


def test_every_method_of_a_lazy_dataclass_compiles():
    script = """
    classes = [each for each in below(object) if "__dataclass_fields__" in vars(each)]
    assert len(classes) > 150
    for each in classes:
        for name in ("__init__", "__eq__", "__hash__", "__setattr__", "__delattr__"):
            getattr(each, name)
            assert type(vars(each).get(name)).__name__ != "_LazyMethod", (each, name)
    """
    python(STARTED, BELOW, script)


def test_relays_names_and_other_keys_need_nothing_that_is_said_to_be_never_used():
    script = """
    import threading
    from multiaddr import Multiaddr
    from holon_node.assembly.equipment import RealEquipment
    from tests.node.adapters.network.hosts import carries, link, port_of
    from tests.node.adapters.network.overlays import circuit, hosts, reserve, serve

    async def main():
        assert "wsproto" not in sys.modules
        RealEquipment().connect(None)
        for thread in threading.enumerate():
            if thread.name == "imports":
                thread.join()
        assert {"wsproto", "coincurve", "prometheus_client.registry", "libp2p.kad_dht"} <= sys.modules.keys()
        async with hosts(3) as (relay, a, b):
            serve(relay)
            await reserve(b, relay)
            await carries(*await circuit(a, relay, b))

            from multiaddr.resolvers.dns import DNSResolver
            async def resolve(self, address):
                return [Multiaddr(relay.addresses()[0])]
            threads = []
            DNSResolver.__init__ = lambda self: threads.append(threading.current_thread())
            DNSResolver.resolve = resolve
            async with hosts(1) as (caller,):
                await carries(*await link(caller, relay, f"/dns4/relay.test/tcp/{port_of(relay)}"))
            assert threads and threading.main_thread() not in threads
    trio.run(main)

    from libp2p.crypto import secp256k1, serialization
    key = secp256k1.create_new_key_pair().public_key
    assert serialization.deserialize_public_key(key.serialize()) == key
    loaded = postponed_modules.NEVER_USED.keys() - postponed_modules._FINDER._postponed.keys()
    assert not loaded, loaded
    """
    python(STARTED, script)


def test_whoever_uses_a_postponed_module_gets_all_of_it():
    script = """
    import fnmatch, importlib
    from hypercorn.protocol import h11
    from libp2p.tools.constants import MAX_READ_LEN
    from multiaddr.utils import psutil

    assert not isinstance("text", h11.WSStream) and "wsproto" in sys.modules
    assert psutil.Process().pid > 0
    from libp2p import new_host
    assert new_host().get_id()
    for name, patterns in {**postponed_modules.NEVER_USED, **postponed_modules.SELDOM_USED}.items():
        real = postponed_modules._FINDER.load(name)
        assert real is importlib.import_module(name) and real.__loader__ is not postponed_modules._FINDER
        assert all(fnmatch.filter(vars(real), each) for each in patterns), name
    assert MAX_READ_LEN == postponed_modules._FINDER.load("libp2p.tools.constants").MAX_READ_LEN
    """
    python(STARTED, script)


def test_a_program_that_embeds_a_node_imports_as_usual(tmp_path):
    python(f"""
    import dataclasses, sys, trio, holon_node
    before = dict(vars(dataclasses))

    async def main():
        async with holon_node.embed({str(tmp_path)!r}, listen=["/ip4/127.0.0.1/tcp/0"], mdns=False):
            assert not [each for each in sys.meta_path if type(each).__module__.startswith("holon")]
            assert vars(dataclasses) == before
            assert "new_host" in vars(sys.modules["libp2p"])
    trio.run(main)
    """)
