"""A scripted model server on loopback that speaks Chat Completions, Responses, Messages and Embeddings.

    with ModelServer(lambda request: "Paris") as server:
        ...  # point a client at server.url, then look at server.requests

The script blocks only its own request. It returns text, `answer(...)`, `error(...)`, `Raw(...)` or `DROP`.
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.needs import starting

DROP = object()  # close the connection without a word


@dataclass
class Request:
    path: str
    headers: object  # looked up in any letter case
    raw: bytes
    body: object

    @property
    def prompt(self):
        """The last message's text."""
        return _last_text(self.body.get("messages") or self.body.get("input"))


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

    def _respond(self, raw):
        owner = self.server.owner
        try:
            request = Request(self.path, self.headers, raw, json.loads(raw))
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
    apis = {"completions": _chat, "responses": _responses, "messages": _messages, "embeddings": _embeddings}
    write = apis.get(request.path.partition("?")[0].rpartition("/")[2])
    if write is None:
        return error(404, f"No such path: {request.path}")
    whole, events = write(request.body, said, said.model or request.body["model"])
    if not request.body.get("stream"):
        return Raw(200, json.dumps(whole))
    return Raw(200, "".join(map(_frame, events)), {"Content-Type": "text/event-stream"})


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


def _calls(said):
    return [(f"call_{i}", call["name"], call["arguments"]) for i, call in enumerate(said.tool_calls or [])]


def _usage(said, input_name, output_name):
    if not isinstance(said.usage, tuple):
        return said.usage
    return {input_name: said.usage[0], output_name: said.usage[1], "total_tokens": sum(said.usage)}


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]] if text else []


def _last_text(value):
    if isinstance(value, list) and value:
        return _last_text(value[-1])
    if isinstance(value, dict):
        return _last_text(value.get("content", value.get("text", value.get("output"))))
    return value if isinstance(value, str) else ""
