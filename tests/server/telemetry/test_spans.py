import asyncio
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from outrider import AsyncClient, Client, InvalidCall
from outrider_server.telemetry import tracing
from tests.console.browser import with_console
from tests.support import eventually

sdk = pytest.importorskip("opentelemetry.sdk.trace")
otlp = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
tracer = sdk.TracerProvider().get_tracer("agent")


@pytest.fixture(scope="module")
def process():
    """A sidecar, whose `spans` are those that a collector has had from it."""
    spans = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            export = otlp.ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            spans.extend(span for source in export.resource_spans for it in source.scope_spans for span in it.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.01,), daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_BSP_SCHEDULE_DELAY": "20", "no_proxy": "127.0.0.1"}
        with with_console(env=env) as process:
            process.spans = spans
            yield process
        collector.shutdown()


def child_of(process, parent):
    ids = parent.get_span_context()
    wanted = ids.trace_id.to_bytes(16), ids.span_id.to_bytes(8)
    (span,) = eventually(lambda: [it for it in process.spans if (it.trace_id, it.parent_span_id) == wanted])
    return span


def facts(span):
    return {it.key.removeprefix("outrider."): it.value.string_value for it in span.attributes if "rpc" not in it.key}


async def test_merged_calls_each_join_their_own_trace(process):
    async with AsyncClient(process.address) as sidecar:
        task = await sidecar.open_task("t", max_turns=1)

        async def send(name):
            with tracer.start_as_current_span(name) as parent:
                await task.agent(name).send("qa", "private words")
            return parent

        first, _, second = await asyncio.gather(send("a"), sidecar.board.get("untraced"), send("b"))
    assert child_of(process, first).name == "outrider.v1.GatewayService/Send"
    assert facts(child_of(process, first)) == {"space": "default", "task": "t", "agent": "a"}
    assert facts(child_of(process, second))["refusal"] == "turn_limit"
    assert "private words" not in str(process.spans)


def test_the_blocking_client_joins_calls_that_wait_and_calls_that_fail(process):
    with Client(process.address) as sidecar:
        with tracer.start_as_current_span("waits") as waits:
            sidecar.escalations(wait=0.01)
        with tracer.start_as_current_span("merged") as merged, pytest.raises(InvalidCall):
            sidecar.board.get("")
        with tracer.start_as_current_span("alone") as alone, pytest.raises(InvalidCall):
            sidecar.escalations(wait=1e300)
    assert child_of(process, waits).name == "outrider.v1.EscalationService/ListEscalations"
    assert [child_of(process, it).status.message for it in (waits, merged, alone)] == ["", *["INVALID_ARGUMENT"] * 2]


@pytest.mark.parametrize(("key", "status"), [("k", ""), ("", "INVALID_ARGUMENT")])
def test_a_call_through_the_console_gets_a_span(process, key, status):
    with tracer.start_as_current_span("page") as parent:
        ids = parent.get_span_context()
        headers = {"Traceparent": f"00-{ids.trace_id:032x}-{ids.span_id:016x}-01"}
        httpx.post(f"{process.console}/api/Get", json={"key": key}, headers=headers, trust_env=False)
    span = child_of(process, parent)
    expected = {"space": "default"} | ({"error.type": status} if status else {})
    assert (span.name.rpartition("/")[2], span.status.message, facts(span)) == ("Get", status, expected)


@pytest.mark.parametrize(
    "off", ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none", "OTEL_EXPORTER_OTLP_PROTOCOL=http/json"]
)
def test_the_standard_variables_switch_spans_off(process, monkeypatch, off):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp")
    monkeypatch.setenv(*off.split("="))
    assert tracing.from_environment() is None
