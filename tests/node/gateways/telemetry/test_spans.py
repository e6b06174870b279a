"""Spans, as the official OTLP message types read them."""

import trio
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from holon_node.core.errors import HolonError
from holon_node.core.models import ModelError
from holon_node.gateways.telemetry import exporter
from holon_node.upkeep.alerts import Post, StatusError
from tests.kit.cluster import Cluster, settle
from tests.kit.models import result_of, task
from tests.node.automation.agents.holons import go, thinker
from tests.node.automation.sandbox.servers import WebServer

TELEMETRY = '[telemetry]\nurl = "http://collector.invalid:4318"\n'


def spans_in(bodies):
    for body in bodies:
        for each in ExportTraceServiceRequest.FromString(body).resource_spans:
            yield from ((values(each.resource)["service.name"], span) for span in each.scope_spans[0].spans)


def values(holder):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in holder.attributes}


class Collector:
    def __init__(self, *holons):
        self.bodies, self.tries, self.trouble = [], 0, None
        for holon in holons:
            self.serve(holon)

    def serve(self, holon):
        holon.machine.runtime.part(Post).send = self.send

    async def send(self, request):
        self.tries += 1
        if self.trouble:
            raise self.trouble
        self.bodies.append(request.body)

    @property
    def spans(self):
        return [span for _, span in spans_in(self.bodies)]


async def test_one_trace_follows_a_task_across_two_nodes_and_holds_no_content(cluster):
    alder, birch = await cluster.pair()
    collector = Collector(alder, birch)
    await alder.apply(thinker('"Ask of marigolds."', 'may = ["task.offer"]', more=TELEMETRY))
    await birch.apply(thinker(on='serves = "soil"', more=TELEMETRY))
    alder.machine.models.script(
        task("offer", peer="birch", goal="marigolds?", domain="soil"),
        lambda request: task("wait", ids=[result_of(request)["id"]]),
        "marigolds",
    )

    async def slowly(request):
        await trio.sleep(3)
        return "marigolds"

    birch.machine.models.script(ModelError("busy", "marigolds"), slowly)
    await go(alder)
    await settle(20)
    named = {(holon, span.name): span for holon, span in spans_in(collector.bodies)}
    line = [
        ("alder", "invoke_workflow think"),
        ("alder", "task.offered"),
        ("birch", "invoke_workflow think"),
        ("birch", "chat scripted"),
    ]
    assert [named[each].parent_span_id for each in line] == [
        b"",
        *(named[each].span_id for each in line[:-1]),
    ]
    ids = [each.span_id for each in collector.spans]
    assert len(set(ids)) == len(ids) and {each.parent_span_id for each in collector.spans} <= {b"", *ids}
    assert len({each.trace_id for each in collector.spans}) == 1 and len(collector.spans[0].trace_id) == 16
    call = named[line[-1]]
    assert call.kind == Span.SPAN_KIND_CLIENT
    assert round(call.end_time_unix_nano - call.start_time_unix_nano, -8) == 3 * 10**9
    assert (
        values(call).items()
        >= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "scripted",
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 10,
        }.items()
    )
    assert values(named["alder", "execute_tool Task"])["gen_ai.tool.name"] == "Task"
    failed = [
        values(each)["error.type"] for each in collector.spans if each.status.code == Status.STATUS_CODE_ERROR
    ]
    assert failed == ["busy"] and b"marigolds" not in b"".join(collector.bodies)


async def test_nothing_is_sent_until_the_owner_names_an_address_and_then_only_what_is_new(cluster):
    holon = await cluster.holon("alder", config=thinker())
    collector = Collector(holon)
    holon.machine.models.script("Done.", ModelError("refused", "No"), "Done.")
    await go(holon)
    await settle(60)
    assert collector.tries == 0
    await holon.apply(thinker(more=TELEMETRY))
    await holon.run.retry((run := await go(holon)).id)
    await settle(20)
    first, retry = (each for each in collector.spans if each.name == "invoke_workflow think")
    assert values(first)["holon.run"] == run.id and values(first)["error.type"] == "model"
    assert retry.parent_span_id == first.span_id != retry.span_id and len(collector.spans) == 4


async def test_spans_wait_for_a_collector_that_is_away_even_across_a_restart(cluster):
    holon = await cluster.holon("alder", config=thinker(more=TELEMETRY))
    collector = Collector(holon)
    holon.machine.models.script("Done.", forever=True)
    collector.trouble = StatusError("collector", 400)
    await go(holon)
    await settle(20)
    assert collector.tries == 1  # what it finds malformed is not sent again
    collector.trouble = HolonError("unreachable", "It is out of reach.")
    for _ in range(3):
        await go(holon)
    await settle(900)
    assert collector.tries < 12 and "spans cannot be sent" in str(await holon.machine.node.doctor())
    collector.trouble = None
    for _ in range(2):
        await holon.machine.restart()
        collector.serve(holon)
        await settle(20)
        assert len(collector.spans) == 6


async def test_a_childs_spans_go_to_its_parents_collector(cluster):
    holon = await cluster.holon("alder", config=thinker(group='may = ["child"]', more=TELEMETRY))
    collector = Collector(holon)
    holon.machine.models.script(task("private_child", objective="Count"), "Asked.", when="Think.")
    holon.machine.models.script("Three.", forever=True)
    await go(holon)
    await settle(60)
    calls = [
        (name, span.trace_id) for name, span in spans_in(collector.bodies) if span.name.startswith("chat")
    ]
    assert len({name for name, _ in calls}) == 2 and len({trace for _, trace in calls}) == 1


async def test_it_posts_protobuf_to_the_collectors_path_with_its_secret_headers(nursery, monkeypatch):
    monkeypatch.setattr(exporter, "EVERY_S", 0.01)
    with WebServer() as server:
        server.serve("/otlp/v1/traces")
        table = f'[telemetry]\nurl = "{server.origin}/otlp/"\nheaders = {{ X-Key = {{ secret = "KEY" }} }}'
        holon = await Cluster(nursery).holon("alder")
        await holon.secret.set("KEY", "swordfish\n")
        await holon.apply(thinker(more=table))
        holon.machine.models.script("Done.")
        await go(holon)
        with trio.fail_after(60):
            while len(list(spans_in(each.body for each in server.requests))) < 2:
                await trio.sleep(0.01)
    sent = server.requests[0]
    assert (sent.path, sent.headers["x-key"]) == ("/otlp/v1/traces", "swordfish")
    assert sent.headers["content-type"] == "application/x-protobuf"
