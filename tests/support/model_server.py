"""A scripted model server on loopback that speaks each model API, at the paths of Azure, Vertex AI and Bedrock too.

    with ModelServer(lambda request: "Paris") as server:
        ...  # point a client at server.url, then look at server.requests

The script blocks only its own request. It returns text, `answer(...)`, `error(...)`, `Raw(...)` or `DROP`.
"""

import base64
import json
import re
import socket
import struct
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.needs import starting

DROP = object()  # close the connection without a word


@dataclass
class Request:
    path: str
    headers: object  # looked up in any letter case
    raw: bytes
    body: object
    method: str = "POST"

    @property
    def prompt(self):
        """The last message's text."""
        return _last_text(self.body.get("messages") or self.body.get("input") or self.body.get("contents"))

    @property
    def model(self):
        """The model that is asked for, in the path or in the body."""
        in_path = re.search(r"/models/([^/]+):|/model/(.+)/", self.path.partition("?")[0])
        return unquote(in_path[1] or in_path[2]) if in_path else self.body.get("model")


@dataclass
class Raw:
    """A response as it is. With a Content-Length above the body's, the connection breaks midway."""

    status: int
    body: bytes | str
    headers: dict = field(default_factory=dict)


@dataclass
class Answer:
    """`usage` is (input, output) tokens, a dict to send as it is, or None to send none.

    `finish_reason` (stop, length, content_filter) is translated for each API.
    `tool_calls` is a list of {"name": ..., "arguments": {...}}.
    """

    text: str | None
    model: str | None = None
    usage: tuple | dict | None = (10, 5)
    finish_reason: str | None = None
    fingerprint: str | None = None
    tool_calls: list = field(default_factory=list)


answer = Answer


def error(status, message, code=None, headers=None):
    body = {"type": "error", "error": {"message": message, "type": code or "error", "code": code}}
    return Raw(status, json.dumps(body), headers or {})


def echo(request):
    return request.prompt


class ModelServer:
    def __init__(self, script=echo):
        self.script = script
        self.requests = []
        self.script_errors = []
        self.connections = set()

    def __enter__(self):
        starting("a model server")
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.origin = self.url.removesuffix("/v1")
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        if self.script_errors:
            raise self.script_errors[0]


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.owner.connections.add(self.connection)
        with suppress(OSError):  # the client was killed
            super().handle()
        self.server.owner.connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        raw = self.rfile.read(length)
        response = self._respond(raw) if len(raw) == length else DROP
        if response is DROP:
            self.close_connection = True
            return
        body = response.body.encode() if isinstance(response.body, str) else response.body
        headers = {"content-type": "application/json", "content-length": len(body)}
        headers |= {name.lower(): value for name, value in response.headers.items()}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.wfile.write(f"HTTP/1.1 {response.status} Scripted\r\n{head}\r\n".encode() + body)
        self.close_connection |= int(headers["content-length"]) != len(body)

    do_GET = do_POST

    def _respond(self, raw):
        owner = self.server.owner
        try:
            request = Request(self.path, self.headers, raw, json.loads(raw or "{}"), self.command)
            owner.requests.append(request)
            result = owner.script(request)
            if result is DROP or isinstance(result, Raw):
                return result
            return render(request, answer(result) if isinstance(result, str) else result)
        except Exception as failure:
            owner.script_errors.append(failure)
            return error(500, f"The script raised {failure!r}")

    def log_message(self, *_):
        pass


def render(request, said):
    """The answer in the API that the request's path names."""
    action = re.split("[/:]", request.path.partition("?")[0])[-1]
    write = _WRITERS.get(action)
    if write is None:
        return error(404, f"No such path: {request.path}")
    whole, events = write(request.body, said, said.model or request.model)
    if not (request.body.get("stream") or "stream" in action):
        return Raw(200, json.dumps(whole))
    if action == "invoke-with-response-stream":
        events = [{"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}} for event in events]
    if action.endswith("-stream"):
        return aws_stream(events)
    return Raw(200, "".join(map(_frame, events)), {"Content-Type": "text/event-stream"})


def aws_stream(events):
    """AWS's binary event stream, of events as boto3 yields them."""
    body = b""
    for event in events:
        [(kind, payload)] = event.items()
        sort = "exception" if kind.endswith("Exception") else "event"
        fields = {f":{sort}-type": kind, ":content-type": "application/json", ":message-type": sort}
        head = "".join(
            f"{chr(len(name))}{name}\x07\x00{chr(len(text))}{text}" for name, text in fields.items()
        ).encode()
        data = json.dumps(payload).encode()
        message = struct.pack(">II", 16 + len(head) + len(data), len(head))
        message += struct.pack(">I", zlib.crc32(message)) + head + data
        body += message + struct.pack(">I", zlib.crc32(message))
    return Raw(200, body, {"Content-Type": "application/vnd.amazon.eventstream"})


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def _chat(body, said, model):
    calls = [
        {"id": key, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for key, name, arguments in _calls(said)
    ]
    finish = said.finish_reason or ("tool_calls" if calls else "stop")
    usage = _usage(said, "prompt_tokens", "completion_tokens")
    head = {"id": "chatcmpl-1", "created": 1, "model": model, "system_fingerprint": said.fingerprint}
    message = {"role": "assistant", "content": said.text} | ({"tool_calls": calls} if calls else {})
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    whole = head | {"object": "chat.completion", "choices": choices, "usage": usage}

    deltas = [{"role": "assistant"}, *({"content": piece} for piece in _halves(said.text))]
    for index, call in enumerate(calls):
        deltas.append({"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]})
        for piece in _halves(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if usage:
        chunks.append({"choices": [], "usage": usage})
    return whole, [*(head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks), "[DONE]"]


def _responses(body, said, model):
    part = {"type": "output_text", "text": said.text, "annotations": []}
    message = {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "status": "completed",
        "content": [part],
    }
    output = [message] if said.text else []
    output += [
        {"type": "function_call", "call_id": key, "name": name, "arguments": json.dumps(arguments)}
        for key, name, arguments in _calls(said)
    ]
    reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(said.finish_reason)
    started = {"id": "resp_1", "object": "response", "created_at": 1, "model": model, "status": "in_progress"}
    started |= {"output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = started | {
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        "usage": _usage(said, "input_tokens", "output_tokens"),
    }

    events = [{"type": "response.created", "response": started}]
    if said.text:
        at = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
        events += [
            {"type": "response.output_item.added", "output_index": 0, "item": message | {"content": []}},
            {"type": "response.content_part.added", "part": part | {"text": ""}} | at,
            *({"type": "response.output_text.delta", "delta": d, "logprobs": []} | at for d in _halves(said.text)),
        ]
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _messages(body, said, model):
    blocks = [{"type": "text", "text": said.text}] if said.text else []
    blocks += [{"type": "tool_use", "id": key, "name": name, "input": given} for key, name, given in _calls(said)]
    reasons = {"stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
    reason = said.finish_reason or ("tool_use" if said.tool_calls else "stop")
    stop = {"stop_reason": reasons.get(reason, reason), "stop_sequence": None}
    usage = _usage(said, "input_tokens", "output_tokens")
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": model}

    started = head | {"content": [], "usage": usage and usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": started}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty = block | {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _halves(block["text"])]
        else:
            empty = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in _halves(json.dumps(block["input"]))]
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    final_usage = usage and {"output_tokens": usage["output_tokens"]}
    events += [{"type": "message_delta", "delta": stop, "usage": final_usage}, {"type": "message_stop"}]
    return head | stop | {"content": blocks, "usage": usage}, events


def _embeddings(body, said, model):
    """Each vector holds the answer's length and its input's position."""
    count = len(body["input"]) if isinstance(body["input"], list) else 1
    data = [{"object": "embedding", "index": i, "embedding": [len(said.text) / 1, i / 1]} for i in range(count)]
    usage = said.usage
    if isinstance(usage, tuple):
        usage = {"prompt_tokens": usage[0], "total_tokens": usage[0]}
    return {"object": "list", "model": model, "data": data, "usage": usage}, []


def _gemini(body, said, model):
    calls = [{"functionCall": {"name": name, "args": arguments}} for _, name, arguments in _calls(said)]
    reasons = {None: "STOP", "stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
    end = {"finishReason": reasons.get(said.finish_reason, said.finish_reason)}
    usage = _usage(said, "promptTokenCount", "candidatesTokenCount", "totalTokenCount")

    def response(parts, **ending):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0} | ending
        counts = {"usageMetadata": usage} if ending and usage else {}
        return {"candidates": [candidate], "modelVersion": model, "responseId": "r1"} | counts

    whole = response([{"text": said.text}] * bool(said.text) + calls, **end)
    return whole, [*(response([{"text": piece}]) for piece in _halves(said.text)), response(calls, **end)]


def _gemini_embeddings(body, said, model):
    return {"embeddings": [{"values": [len(said.text) / 1, i / 1]} for i in range(len(body["requests"]))]}, []


def _converse(body, said, model):
    blocks = [{"text": said.text}] if said.text else []
    blocks += [{"toolUse": {"toolUseId": key, "name": name, "input": given}} for key, name, given in _calls(said)]
    reasons = {"stop": "end_turn", "length": "max_tokens", "content_filter": "content_filtered"}
    reason = said.finish_reason or ("tool_use" if said.tool_calls else "stop")
    stop = {"stopReason": reasons.get(reason, reason)}
    counts = {"usage": _usage(said, "inputTokens", "outputTokens", "totalTokens"), "metrics": {"latencyMs": 1}}

    events = [{"messageStart": {"role": "assistant"}}]
    for index, block in enumerate(blocks):
        at = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
            events.append({"contentBlockStart": at | {"start": start}})
            deltas = [{"toolUse": {"input": piece}} for piece in _halves(json.dumps(call["input"]))]
        else:
            deltas = [{"text": piece} for piece in _halves(block["text"])]
        events += [*({"contentBlockDelta": at | {"delta": delta}} for delta in deltas), {"contentBlockStop": at}]
    events += [{"messageStop": stop}, {"metadata": counts}]
    return {"output": {"message": {"role": "assistant", "content": blocks}}} | stop | counts, events


def _invoke(body, said, model):
    if "inputText" in body:
        return {"embedding": [len(said.text) / 1, 0.0], "inputTextTokenCount": said.usage[0]}, []
    return _messages(body, said, model)


_WRITERS = {
    "completions": _chat,
    "responses": _responses,
    "embeddings": _embeddings,
    "batchEmbedContents": _gemini_embeddings,
    **dict.fromkeys(["messages", "rawPredict", "streamRawPredict"], _messages),
    **dict.fromkeys(["generateContent", "streamGenerateContent"], _gemini),
    **dict.fromkeys(["converse", "converse-stream"], _converse),
    **dict.fromkeys(["invoke", "invoke-with-response-stream"], _invoke),
}


def _calls(said):
    return [(f"call_{i}", call["name"], call["arguments"]) for i, call in enumerate(said.tool_calls or [])]


def _usage(said, input_name, output_name, total_name="total_tokens"):
    if not isinstance(said.usage, tuple):
        return said.usage
    return {input_name: said.usage[0], output_name: said.usage[1], total_name: sum(said.usage)}


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def _last_text(value):
    if isinstance(value, list) and value:
        return _last_text(value[-1])
    if isinstance(value, dict):
        keys = ("content", "text", "output", "parts", "toolResult", "functionResponse", "response", "result")
        return _last_text(next((value[key] for key in keys if key in value), None))
    return value if isinstance(value, str) else ""
