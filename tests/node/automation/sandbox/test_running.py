"""RunCode: the holon's own operations as functions, within the caller's grants."""

import socket

import pytest
import trio

from holon_node import HolonError
from holon_node.assembly.features import FEATURES
from holon_node.automation.sandbox.code_runner import run_code
from holon_node.automation.sandbox.grant_syntax import permissions
from holon_node.automation.sandbox.host import CAPABILITIES, host_for
from holon_node.automation.sandbox.policy import Caller
from holon_node.core.features import Features
from holon_node.core.operations import EXPOSED, Call
from holon_node.core.steps import Cause
from holon_plugins import Refusal
from tests.kit.cluster import settle
from tests.node.automation.sandbox.guests import TALLY, add, data_of, error, value


def group(holon, granted, **more):
    call = Call(holon.machine.runtime, holon.id, "group:water", more.pop("cause", None))
    return Caller(
        call=call,
        name="water",
        saved_namespace="group:water",
        granted=lambda _: granted,
        how_to_grant="{grant}",
        **more,
    )


def test_every_exposed_name_and_every_guard_belongs_to_an_operation():
    features = Features(FEATURES)
    assert set(features.guards) <= set(EXPOSED) <= set(features.operations)


async def test_code_with_no_grant_can_use_no_capability_that_reaches_anything(holon, tmp_path):
    harmless = {"functions", "plugins.list", "zone"}
    need_an_open_socket = {"socket.send", "socket.receive", "socket.close"}
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = dict(zip(("host", "port"), server.getsockname(), strict=True))
        path = {"path": str(tmp_path / "notes")}
        calls = {
            **dict.fromkeys(("files.read", "files.list", "files.remove"), path),
            **{f"saved.{name}": {} for name in ("count", "scan", "change")},
            **dict.fromkeys(("socket.connect", "socket.listen"), address),
            "files.write": {**path, "content": ""},
            "saved.get": {"key": "a"},
            "http.request": {"url": "http://{host}:{port}/".format(**address)},
            "command.run": {"argv": ["true"]},
            "plugins.describe": {"name": "tally"},
            "timers.set": {"name": "a", "after": 1},
            "timers.cancel": {"name": "a"},
        }
        assert calls.keys() == CAPABILITIES.keys() - harmless - need_an_open_socket
        await holon.plugin.add("tally.py", source=TALLY)
        host = host_for(group(holon, (), holder="tally", takes_timers=True), None)
        for name, arguments in calls.items():
            with pytest.raises(Refusal, match="lacks the grant"):
                await host(name, dict(arguments))


async def test_no_grant_lets_code_call_an_operation_that_is_not_exposed(holon):
    host = host_for(group(holon, {*permissions(), *Features(FEATURES).operations}), None)
    for name in Features(FEATURES).operations.keys() - EXPOSED.keys():
        with pytest.raises(Refusal, match="There is no function"):
            await host(name, {})


async def test_plugins_are_listed_described_and_called_as_ordinary_functions(holon):
    await holon.plugin.add("tally.py", source=TALLY)
    assert await value(holon, "plugins.tally.add(amount=2) + plugins.tally.add(3)") == 7
    assert await value(holon, "plugins.list()") == [
        {"name": "tally", "doc": "Counts things.", "functions": ["add"]}
    ]
    signature = "plugins.tally.add(amount: int) -> int"
    assert await value(holon, "plugins.describe('tally').functions[0].signature") == signature
    assert (await holon.code("help(plugins.tally)")).output == (
        f"{signature}  [once]\n    Adds to the total, and returns it.\n"
    )
    assert "emit(type, data=None, *, streams=(), cause=None, key=None)" in (await holon.code("help()")).output


async def test_code_talks_to_peers_and_sees_a_task_through(cluster):
    alder, birch = await cluster.pair()
    await alder.role("birch", purpose="Supply water")
    assert await value(alder, "[(peer.name, peer.role.purpose) for peer in peers()]") == [
        ["birch", "Supply water"]
    ]
    task = await value(alder, "send('birch', 'hello')\ntask.offer('birch', '40 litres', domain='water').id")
    await settle()
    assert await value(birch, "[e.data.text for e in events(type='message.received').events]") == ["hello"]
    await value(
        birch, "id = task.list(open=True).tasks[0].id\ntask.accept(id)\ntask.complete(id, {'litres': 40})"
    )
    assert await value(alder, f"task.wait({task!r}).result") == {"litres": 40}
    await value(alder, f"task.rate({task!r}, 'good', why='on time')")
    assert await value(alder, "trust('birch', domain='water').score") > 0.5
    assert "on time" in await value(alder, f"str(task.show({task!r}))")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("task.ofer()", "did you mean task.offer?"),
        ("send()", "peer: this is required"),
        ("send('nobody', 'hi')", "no peer called 'nobody'"),
        ("emit('plugin.added')", "Only the node records"),
        ("emit('a', {}, ['b'])", "at most 2 positional"),
        ("emit('a', {'b': object()})", "object is not JSON data"),
        ("plugins.memory.search()", "`holon-node plugin add memory`"),
        ("plugins.tally()", "Call plugins.PLUGIN.FUNCTION"),
        ("list(plugins)", "help(plugins)"),
        ("timers.set('a', 5)", "@on_timer"),
        ("saved[1] = 2", "must be text"),
        ("saved['k' * 300] = 2", "200 bytes"),
        ("saved['k'] = 'x' * 2_000_000", "Use several keys"),
        ("for n in range(40): saved[str(n)] = 'x' * 1_000_000", "saved is full"),
        ("for _ in range(2000): emit('tick')", "too fast"),
        ("for _ in range(20): emit('big', {'a': 'x' * 10**6})", "too fast"),
    ],
)
async def test_a_wrong_call_says_what_to_do(holon, source, words):
    assert words in await error(holon, source)


async def test_code_reads_and_writes_only_the_streams_that_it_was_granted(holon):
    await holon.emit("note", {"n": 1}, streams=["open"])
    hidden = await holon.emit("note", {"n": 2}, streams=["private"])
    narrow = {"only": True, "may": ["events:open", "emit:open"]}
    assert await value(holon, "[e.data for e in events().events]", **narrow) == [{"n": 1}]
    await value(holon, "emit('note', streams=['open'])", **narrow)
    for source, grant in {
        "events(stream='private')": "events:private",
        f"why({hidden.seq})": "events",
        "emit('note', streams=['open', 'private'])": "emit:private",
        "emit('note')": "emit",
        "peers()": "peers",
        "saved.get('a')": "saved",
    }.items():
        assert f"lacks the grant {grant}. Run it with --may {grant}" in await error(holon, source, **narrow)
    assert len(await holon.history("note")) == 3


async def test_a_grant_can_name_one_peer_and_one_domain(cluster):
    alder, birch = await cluster.pair()
    await cluster.connect(alder, await cluster.holon("cedar"))
    other = await alder.task.offer("birch", "Prune", domain="trees")
    narrow = {"only": True, "may": ["send:birch", "task:water"]}
    await value(
        alder, f"send({birch.id!r}, 'a')\ntask.show(task.offer('cedar', 'Fill', domain='water').id)", **narrow
    )
    assert "lacks the grant send:" in await error(alder, "send('cedar', 'a')", **narrow)
    assert "task.cancel:trees" in await error(alder, f"task.cancel({other.id!r})", **narrow)
    assert "lacks the grant task.list" in await error(alder, "task.list()", **narrow)


async def test_only_the_owners_code_can_overrule_the_trust_policy(cluster):
    alder, _ = await cluster.pair()
    source = "task.offer('birch', 'Fill', domain='water', anyway='yes').state"
    assert (await run_code(group(alder, ["task"]), source)).error.kind == "denied"
    assert await value(alder, source) == "offered"


async def test_a_plugin_cannot_outrun_the_limit_on_undelivered_envelopes(cluster, monkeypatch):
    alder, birch = await cluster.pair()
    await birch.machine.crash()
    monkeypatch.setattr("holon_node.peering.channels.outbox.ENVELOPES", 3)
    outcome = await run_code(group(alder, ["send"]), "for _ in range(9): send('birch', 'a')")
    assert "which is the limit" in outcome.error.message


async def test_a_hook_stands_before_and_after_each_once_call_and_no_other(holon):
    await holon.plugin.add("tally.py", source=TALLY)
    journal = []

    async def around(name, arguments, act):
        journal.append((name, len(await holon.history("note"))))
        result = await act()
        journal.append((result if name != "emit" else "emitted", len(await holon.history("note"))))
        return result

    caller = group(holon, ["emit", "events", "saved", "plugins.tally"], around_once=around)
    await run_code(
        caller, "events()\nsaved['a'] = 1\nemit('note')\nplugins.tally.add(2)\nsend('x', 'denied')"
    )
    assert journal == [("emit", 0), ("emitted", 1), ("plugins.tally.add", 1), (2, 1)]


async def test_what_code_and_its_plugins_record_names_their_source_and_cause(holon):
    body = "@function(effect='once')\ndef ring() -> None: emit('rang')"
    await add(holon, "bell", body, grant=["emit"])
    woke = (await holon.emit("dry")).seq
    caller = group(holon, ["emit", "plugins"], cause=Cause(event=woke))
    outcome = await run_code(caller, "emit('asked', cause=1)\nplugins.bell.ring()\nn", variables={"n": 5})
    assert outcome.value == 5
    events = (await holon.events(after=woke)).events
    assert [(e.type, e.source, e.cause.event) for e in events] == [
        ("asked", "group:water", woke),
        ("rang", "plugin:bell", woke),
    ]


async def test_the_holons_configuration_sets_the_limits(holon):
    await holon.apply('[sandbox]\ntime = "2s"\nmemory_mib = 200')
    assert "time limit of 2 s" in await error(holon, "sleep(3)")
    assert await value(holon, "sleep(3)\nlen(bytes(100 << 20))", timeout="5s") == 100 << 20
    with pytest.raises(HolonError, match="at most 1h"):
        await holon.apply('[sandbox]\ncpu = "2h"')


async def test_cancelling_a_run_in_a_host_call_ends_it_and_frees_its_place(holon):
    for _ in range(20):
        with trio.move_on_after(1) as scope:
            await holon.code("try: events(type='never', wait='20s')\nfinally: emit('after')")
        assert scope.cancelled_caught
    assert await data_of(holon, "after") == []
    assert await value(holon, "1") == 1


async def test_saved_is_a_dict_that_survives_a_restart(holon):
    await value(holon, "saved.update({f'k{n:04}': [n] for n in range(1000)})\nsaved.update(a=None, é=1, z=2)")
    await holon.machine.restart()
    source = (
        "del saved['z']\nlen(saved), len(list(saved)), saved['a'], 'z' in saved, list(saved.scan('k0999'))"
    )
    assert await value(holon, source) == [1002, 1002, None, False, [["k0999", [999]]]]
    commits = holon.machine.runtime.writer.commits
    await value(holon, "saved['é'] = 1")
    assert holon.machine.runtime.writer.commits == commits


async def test_code_reads_the_reason_for_a_verdict_and_the_notices_of_harm(cluster):
    alder, birch = await cluster.pair()
    task = await alder.task.offer("birch", "Fill the tank", domain="water")
    await settle()
    await birch.task.accept(task.id)
    await birch.task.complete(task.id, "full")
    await settle()
    await alder.harm.mark((await alder.history("task.completed"))[0].seq, why="it overflowed")
    await settle()
    assert "it overflowed" in await value(alder, f"str(task.show({task.id!r}))", only=True, may=["task.show"])
    assert "it overflowed" in await value(birch, "str(harm.list())", only=True, may=["harm"])
    assert "no function harm.mark" in await error(alder, "harm.mark(1)")


async def test_a_call_that_became_once_while_it_waited_still_meets_the_hook(holon, nursery):
    body = "@function(effect={!r})\ndef act(seconds: int) -> None: sleep(seconds)"
    await add(holon, "slow", body.format("read"))
    nursery.start_soon(holon.plugin.call, "slow", "act", {"seconds": 10})
    await settle()
    nursery.start_soon(add, holon, "slow", body.format("once"))
    await settle()
    seen = []

    async def around(name, arguments, act):
        seen.append(name)
        return await act()

    outcome = await run_code(group(holon, ["plugins"], around_once=around), "plugins.slow.act(0)")
    assert (outcome.error, seen) == (None, ["plugins.slow.act"])


async def test_code_knows_time_zones_and_recurrence_rules(holon):
    source = """
    from datetime import datetime
    from zoneinfo import ZoneInfo
    from dateutil.rrule import rrulestr
    first = datetime(2027, 3, 21, 19, tzinfo=ZoneInfo("Europe/Berlin"))
    list(rrulestr("FREQ=WEEKLY;COUNT=2", dtstart=first))
    """
    assert await value(holon, source) == ["2027-03-21T19:00:00+01:00", "2027-03-28T19:00:00+02:00"]
    assert "No time zone is called Mars" in await error(holon, "import zoneinfo; zoneinfo.ZoneInfo('Mars')")
