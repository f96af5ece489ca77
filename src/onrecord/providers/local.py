"""Models that run in this process, behind the request and response of Chat Completions."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

from onrecord.domain.calls import Message, Model, Reply
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.values import decode, encode, is_number
from onrecord.extras import missing_extra
from onrecord.providers import weights
from onrecord.providers.generation import Interrupted, load
from onrecord.providers.replies import read_reply, unanswered
from onrecord.providers.transport import Transport
from onrecord.providers.wire import Api
from onrecord.providers.wire.turns import Text, Turn, turns_in


def _is_stop(value: Any) -> bool:
    return all(isinstance(stop, str) and stop for stop in (value if isinstance(value, list) else [value]))


_Rule = tuple[str, Callable[[Any], bool]]
_COUNT: _Rule = "a whole number above 0", lambda value: type(value) is int and value > 0
_PARAMS: dict[str, _Rule] = {
    "max_tokens": _COUNT,
    "max_completion_tokens": _COUNT,
    "temperature": ("a number from 0 up", lambda value: is_number(value) and value >= 0),
    "top_p": ("a number above 0 and at most 1", lambda value: is_number(value) and 0 < value <= 1),
    "top_k": _COUNT,
    "repetition_penalty": ("a number above 0", lambda value: is_number(value) and value > 0),
    "seed": ("a whole number of 64 bits", lambda value: type(value) is int and -(2**63) <= value < 2**64),
    "stop": ("text or a list of texts", _is_stop),
}

_worker = ThreadPoolExecutor(1, "onrecord-local")  # one generation already uses every core


class Local:
    api: Api = "chat"
    concurrency_limit: int | None = 1

    def url(self, model: Model) -> None:
        return None

    def freeze(self, model: Model) -> Model:
        if model.base_url or model.api_key_env or model.headers or model.api:
            raise BadInput(
                "A local model takes no base_url or api_key_env, api or headers. For a server, use `provider: openai`."
            )
        _check_params(model.params)
        revision = weights.resolve_revision(model.model, model.revision)
        name = str(Path(model.model).expanduser().resolve()) if weights.is_folder(model.model) else model.model
        return model.model_copy(update={"model": name, "revision": revision})

    def build_request(self, model: Model, messages: list[Message], params: Mapping[str, Any]) -> dict[str, Any]:
        _check_params(params)
        return {"model": model.model, "messages": [_as_text(turn) for turn in turns_in(messages)], **params}

    def check_ready(self, model: Model) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise missing_extra("local", "A local model")
        weights.fetch(model.model, _revision(model))

    async def send(self, model: Model, body: bytes, timeout_s: float, transport: Transport) -> Reply:
        abandoned = threading.Event()
        try:
            return await asyncio.wrap_future(_worker.submit(_answer, model, body, timeout_s, abandoned))
        finally:
            abandoned.set()  # a thread cannot be cancelled, so it is asked to stop at the next token


def _as_text(turn: Turn) -> Message:
    texts = [part.meaning.text for part in turn.parts if isinstance(part.meaning, Text)]
    if not texts or len(texts) != len(turn.parts):
        raise BadInput(
            "A local model reads only text, and the prompt has an image, a file or a tool's turn. "
            "Leave that out, or serve the model and use `provider: openai`."
        )
    return turn.written | {"content": "".join(texts)}


def _check_params(params: Mapping[str, Any]) -> None:
    for name, value in params.items():
        if name not in _PARAMS:
            raise BadInput(f"A local model has no parameter {name!r}. {suggestion(name, _PARAMS)}")
        wanted, fits = _PARAMS[name]
        if not fits(value):
            raise BadInput(f"The parameter {name} must be {wanted}, not {value!r}.")
    if "max_tokens" in params and "max_completion_tokens" in params:
        raise BadInput("max_tokens and max_completion_tokens mean the same. Keep one of them.")


def _revision(model: Model) -> str:
    return model.revision or weights.resolve_revision(model.model)


def _answer(model: Model, body: bytes, timeout_s: float, abandoned: threading.Event) -> Reply:
    try:
        revision = _revision(model)
        generator = load(model.model, revision)
    except Exception as error:  # transformers has no error type of its own
        return unanswered("unavailable", f"The model {model.model!r} cannot be loaded: {error}")

    request = decode(body)
    started = perf_counter()
    try:
        completion = generator.complete(request, lambda: abandoned.is_set() or perf_counter() - started > timeout_s)
    except Interrupted:
        reply = unanswered("timeout", f"No answer within {timeout_s:g} s.")
    except BadInput as error:
        reply = unanswered("bad_request", str(error))
    except Exception as error:  # out of memory, say
        reply = unanswered("server_error", f"The model failed with {type(error).__name__}: {error}")
    else:
        reply = read_reply("chat", 200, {}, encode({"model": f"{model.model}@{revision}", **completion}))
    return replace(reply, latency_ms=(perf_counter() - started) * 1000)
