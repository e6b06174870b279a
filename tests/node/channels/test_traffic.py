"""What real nodes say to each other is what specs/holon.cddl describes, and no more."""

from collections import defaultdict

from holon_protocol import frames, limits
from holon_protocol.encoding import decode, encode
from tests.kit.cluster import settle
from tests.kit.homes import move as move_to
from tests.kit.puppet import Heard
from tests.protocol.test_specs import cddl

GREENHOUSE = """
charter.publish = true
connections.introduced = "accept"
sensors.ph.manual = true
outputs.valve = { gpio = 17, max_per_day = "1h" }
"""


async def say_everything(cluster):
    a, b = await cluster.pair("message,task,introduce,evidence")
    c = await cluster.holon("cedar", config='charter.publish = true\nconnections.introduced = "accept"')
    await cluster.connect(a, c)
    await a.find()
    await c.apply(GREENHOUSE)
    await c.allow("alder", "introduce,observe,stop")
    await c.sensors.add("ph", 6.5)
    await a.observe("cedar", series="ph")
    await a.machine.node.stop_all()
    await a.introduce("birch", "cedar")
    await a.send("birch", "hello", data={"a": [1.5]}, expires="1h")
    await a.send("birch", files=[await a.attachment.add(name, name) for name in ("kept", "gone")])
    await a.attachment.remove("gone")
    await b.apply('charter.domains = ["d"]')
    await settle()
    await a.team.new("crew", roles={"d": {}}, recruit=True)
    await b.apply('charter.purpose = "New"')
    await c.allow("alder", "none")
    await a.send("cedar", "refused")
    tasks = [
        await a.task.offer(
            "birch", "Work", domain="d", deadline="1h", input=1, result_schema={}, expires="1m"
        )
        for _ in range(6)
    ]
    done, failed, cancelled, withdrawn, rejected, _ = (task.id for task in tasks)
    for holon, move, task in [
        (b, "counter", done),
        (a, "revise", done),
        *((b, "accept", task) for task in (done, failed, cancelled)),
        *((b, move, done) for move in ("progress", "ask")),
        (a, "input", done),
        (b, "complete", done),
        (b, "fail", failed),
        (a, "cancel", cancelled),
        (a, "cancel", withdrawn),
        (b, "reject", rejected),
    ]:
        await settle()
        await getattr(holon.task, move)(task)
    await a.task.rate(done, "good", why="Fine")
    await a.vouch("cedar", domain="d")
    await a.harm.mark((await a.history("task.completed"))[0].seq, why="It broke")
    await cluster.connect(a, await cluster.holon("dogwood"), "evidence")
    await a.disconnect("cedar")
    await settle(90)
    await b.machine.crash()
    await a.task.offer("birch", "Never sent", domain="d")
    await a.recover(stolen=True)
    await a.key.change()
    await b.machine.start()
    await settle(90)
    await move_to(b, await cluster.machine())
    return a


async def test_real_traffic_of_every_kind_passes_the_closed_cddl(cluster):
    a = await say_everything(cluster)
    streams = defaultdict(frames.Splitter)
    for *_, wire, data in cluster.lan.traffic:
        streams[wire].feed(data)
    samples = {}
    for stream in streams.values():
        while (raw := stream.next(limits.FRAME_BYTES)) is not None:
            frame = frames.unpack(raw)
            if isinstance(frame, frames.Carried):
                heard = Heard(frame)
                rule = heard.kind.replace(".", "-")
                samples[f"{rule}-fields", *heard.fields] = encode(heard.fields)
                samples[f"{rule}-content", *heard.content] = encode(heard.content)
                samples["frame", heard.kind, *heard.header] = raw
            else:
                samples["frame", frame.type, *decode(raw)] = raw
    for (rule, *_), sample in samples.items():
        result = cddl(closed=True).validate(sample, root_type=rule)
        assert result.valid, (rule, [each.message for each in result.diagnostics])
    assert {key[1] for key in samples if key[0] == "frame"} >= {
        *a.machine.runtime.features.envelopes,
        *("hello", "ping", "pong", "find", "found", "channel.ack", "channel.resume"),
    }
