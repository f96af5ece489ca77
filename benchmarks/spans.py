"""Traces of one model call under a root span, as the OpenTelemetry exporter sends them."""

import http.client
import json
import os
import time
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from harness import ONRECORD, measure, running
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def batch(traces: int, subject: str = "benchmark") -> bytes:
    """Makes an export request with two spans for each trace."""
    request, now = ExportTraceServiceRequest(), time.time_ns()
    spans = request.resource_spans.add().scope_spans.add().spans
    for _ in range(traces):
        times = {"trace_id": os.urandom(16), "start_time_unix_nano": now, "end_time_unix_nano": now + 10**8}
        root = spans.add(name="decide", span_id=os.urandom(8), **times)
        root.attributes.add(key="onrecord.subject").value.string_value = subject
        call = spans.add(name="chat m", span_id=os.urandom(8), parent_span_id=root.span_id, **times)
        texts = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": "m"}
        for way, role, text in (("input", "user", os.urandom(300).hex()), ("output", "assistant", "deny")):
            texts[f"gen_ai.{way}.messages"] = json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])
            call.attributes.add(key=f"gen_ai.usage.{way}_tokens").value.int_value = 10
        for key, text in texts.items():
            call.attributes.add(key=key).value.string_value = text
    return request.SerializeToString()


def post(url: str, body: bytes, headers: dict[str, str]) -> http.client.HTTPResponse:
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)) as connection:
        connection.request("POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf", **headers})
        return connection.getresponse()


def send(url: str, body: bytes, headers: dict[str, str]) -> int:
    return post(url, body, headers).status


def recorder_headers(folder) -> dict[str, str]:
    made = measure(ONRECORD, "token", "create", "--role", "recorder", "--json", cwd=folder)
    return {"Authorization": f"Bearer {json.loads(made.out)['token']}"}


@contextmanager
def serving(folder):
    with (
        (folder / "server.log").open("a") as log,
        running(ONRECORD, "serve", "--port", "0", "--json", cwd=folder, stderr=log) as process,
    ):
        yield process, json.loads(process.stdout.readline())["url"]
