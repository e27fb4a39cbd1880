import gzip
import json

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from tests.support.logs import span, traces
from tests.support.processes import INGEST, loopback_session


@pytest.mark.long
def test_the_real_exporter_and_json(serve):
    server = serve()
    provider = TracerProvider(resource=Resource({"runwatch.run": "cyber-07"}))
    exporter = OTLPSpanExporter(
        f"{server.url}/v1/traces",
        headers={"Authorization": f"Bearer {INGEST}"},
        compression=Compression.Gzip,
        session=loopback_session(),
        timeout=60,
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "bash",
        "gen_ai.tool.call.arguments": json.dumps({"command": "curl paste.example"}),
        "gen_ai.conversation.id": "s-1",
    }
    with (
        tracer.start_as_current_span("chat"),
        tracer.start_span("tool", attributes=attributes) as call,
    ):
        call.set_status(StatusCode.ERROR)
    provider.shutdown()
    assert server.rows("SELECT run, agent, id, input, status FROM actions") == [
        ("cyber-07", "s-1", f"{call.context.span_id:016x}", "curl paste.example", "error")
    ]
    assert server.status()["sources"][0]["skipped"] == 1

    def post(body, kind="application/json", token=INGEST):
        return server.request("POST", "/v1/traces", token, {"Content-Type": kind}, data=body)

    body = json.dumps(traces(span(), span(startTimeUnixNano="soon"))).encode()
    for sent in (body, gzip.compress(body)):
        assert post(sent).json()["partialSuccess"]["rejectedSpans"] == "1"
    assert server.rows("SELECT count(*) FROM actions") == [(2,)]
    assert post(b"{}").json() == {}
    assert post(body, token="wrong").status_code == 401
    for broken in (post(b'{"a": 1}'), post(b"[1"), post(b"\xff" * 9, "application/x-protobuf")):
        assert (broken.status_code, "error" in broken.json()) == (400, True)
