"""OpenTelemetry traces, of which the GenAI tool spans are actions."""

import base64
from collections.abc import Iterator
from functools import partial
from typing import Any

from runwatch.consumers.formats import Context, Fields, Format, Outcome, Outcomes, Skipped, each
from runwatch.consumers.formats.support import structure, tool_calls
from runwatch.events import limits
from runwatch.events.model import BadRecordError

_ROOTS = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_ARGUMENTS = (
    "gen_ai.tool.call.arguments", "gen_ai.tool.args", "gcp.vertex.agent.tool_call_args",
    "tool_arguments", "input.value",
)  # fmt: skip
_RESULTS = (
    "gen_ai.tool.call.result", "gen_ai.output", "gcp.vertex.agent.tool_response",
    "tool_response", "output.value",
)  # fmt: skip
_AGENTS = ("runwatch.agent", "gen_ai.conversation.id", "session.id")
# The attributes that a resource may set for all of its spans.
_SHARED = ("runwatch.run", "service.name", "gen_ai.operation.name", "gen_ai.tool.name", *_AGENTS)
_ID_LENGTHS = (16, 32)


def from_protobuf(body: bytes) -> Fields:
    # Imported here, because it would add to the start of every command.
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    try:
        return {"resourceSpans": [], **MessageToDict(ExportTraceServiceRequest.FromString(body))}
    except DecodeError as error:
        raise BadRecordError(f"not an OTLP trace request: {error}") from None


def has_more_fields(body: bytes, most: int) -> bool:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    return structure.has_more_fields(body, ExportTraceServiceRequest.DESCRIPTOR, most)


def answer(rejected: int, reason: str, *, protobuf: bool) -> bytes:
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

    response = ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = reason
    return bytes(response.SerializeToString() if protobuf else MessageToJson(response).encode())


def _read_object(record: Fields, context: Context) -> Outcomes:
    record = record["trace"] if type(record.get("trace")) is dict else record
    resources = _first(record, _ROOTS)
    if type(resources) is not list:
        return None
    if "batches" in record and not any(type(r) is dict and _first(r, _SCOPES) for r in resources):
        return None
    return each(resources, partial(_read_resource, context))


def _read_resource(context: Context, resource: Fields) -> Iterator[Outcome]:
    attributes = _attributes((resource.get("resource") or {}).get("attributes"))
    # Each span reads these again, so their size would count once for each.
    shared = {key: _truncated(attributes[key]) for key in _SHARED if key in attributes}
    for scope in _first(resource, _SCOPES) or ():
        yield from each(scope.get("spans") or (), partial(_read_span, context, shared))


def _read_span(context: Context, shared: Fields, span: Fields) -> Iterator[Outcome]:
    attributes = shared | _attributes(span.get("attributes"))
    tool = attributes.get("gen_ai.tool.name") or str(span.get("name")).removeprefix("execute_tool ")
    # ADK adds a span that sums up parallel calls, each of which has its own.
    if attributes.get("gen_ai.operation.name") != "execute_tool" or tool.startswith("(merged"):
        yield Skipped("a span that is not a tool call")
        return
    start = int(span.get("start_time_unix_nano") or span["startTimeUnixNano"])
    end = int(_first(span, ("endTimeUnixNano", "end_time_unix_nano")) or 0)
    status = span.get("status") or {}
    failed = status.get("code") in (2, "STATUS_CODE_ERROR") or "error.type" in attributes
    result = _first(attributes, _RESULTS)
    yield tool_calls.call(tool, _first(attributes, _ARGUMENTS)) | {
        "ts": start,
        "run": attributes.get("runwatch.run")
        or context.run_or(attributes.get("service.name") or "otlp"),
        "agent": _first(attributes, _AGENTS) or _hex(_first(span, ("traceId", "trace_id"))),
        "id": _hex(_first(span, ("spanId", "span_id"))),
        "status": "error" if failed else "ok",
        "output": status.get("message") or None if result is None else result,
        "duration_s": (end - start) / 1e9 if end >= start else None,
    }


def _truncated(value: Any) -> Any:
    return value if len(text := str(value)) <= limits.PATH_CHARS else text[: limits.PATH_CHARS]


def _attributes(pairs: Any) -> Fields:
    return {pair["key"]: _value(pair.get("value")) for pair in pairs or ()}


def _value(wrapped: Any) -> Any:
    if not wrapped:
        return None
    kind, value = next(iter(wrapped.items()))
    if kind.startswith("kvlist"):
        return _attributes(value.get("values"))
    if kind.startswith("array"):
        return [_value(item) for item in value.get("values") or ()]
    return int(value or 0) if kind.startswith("int") else value


def _hex(span_id: str | None) -> str | None:
    """OTLP/JSON writes ids in hex, and protobuf's own JSON in base64."""
    if span_id and span_id.endswith("=") and len(span_id) not in _ID_LENGTHS:
        return base64.b64decode(span_id).hex()
    return span_id and span_id.lower()


def _first(record: Fields, keys: tuple[str, ...]) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


FORMAT = Format(
    "otlp",
    "OTLP",
    _read_object,
    priority=140,
    reads="OpenTelemetry traces",
    cannot_see="A call is unseen until it ends.",
)
