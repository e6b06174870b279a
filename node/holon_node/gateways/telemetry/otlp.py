"""Encodes spans as the body of an OTLP/HTTP request."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from holon_node.core.holons import Holon
from holon_node.gateways.telemetry.spans import Span


def encode(holon: Holon, spans: Sequence[Span]) -> bytes:
    request = ExportTraceServiceRequest()
    of_holon = request.resource_spans.add()
    of_holon.resource.attributes.extend(_pairs({"service.name": holon.name, "service.instance.id": holon.id}))
    of_node = of_holon.scope_spans.add()
    of_node.scope.name = "holon-node"
    for span in spans:
        of_node.spans.add(
            trace_id=span.trace,
            span_id=span.id,
            parent_span_id=span.parent,
            name=span.name,
            kind=f"SPAN_KIND_{span.kind}",
            start_time_unix_nano=_nanoseconds(min(span.start, span.end)),  # the clock may have been set back
            end_time_unix_nano=_nanoseconds(span.end),
            attributes=_pairs(span.attributes),
            status=Status(code=Status.STATUS_CODE_ERROR) if span.attributes.get("error.type") else None,
        )
    return request.SerializeToString()


def _nanoseconds(time: datetime) -> int:
    return min(max(round(time.timestamp() * 1000), 0) * 10**6, 2**64 - 1)


def _pairs(attributes: dict[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=key, value=_value(each)) for key, each in attributes.items() if each is not None]


def _value(value: Any) -> AnyValue:
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    if isinstance(value, int):
        return AnyValue(int_value=value)
    return AnyValue(double_value=value) if isinstance(value, float) else AnyValue(string_value=value)
