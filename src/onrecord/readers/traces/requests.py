"""Rebuilds the body that a traced model call sent. Nothing that the trace lacks is made up."""

from dataclasses import dataclass
from typing import Any

from onrecord.domain.calls import Message
from onrecord.domain.values import as_text
from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import first_text, mapping, parsed
from onrecord.readers.traces.conversations import Conversation
from onrecord.readers.traces.messages import is_masked
from onrecord.readers.traces.parameters import CLIENT_OPTIONS, functions_of, parameters_of
from onrecord.readers.traces.spans import Attributes

_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.system", "llm.provider")


@dataclass(frozen=True)
class Request:
    model: str | None
    path: str  # of the API that the body is written for
    body: dict[str, Any] | None  # None unless it is whole
    lacking: set[str]


def request_of(conversation: Conversation) -> Request:
    attributes = conversation.attributes
    sent = mapping(attributes.get("input.value"))
    model = (
        first_text(attributes, "gen_ai.request.model", "llm.request.model_name")
        or first_text(mapping(attributes.get("llm.invocation_parameters")), "model", "model_name")
        or first_text(sent, "model")
        or first_text(attributes, "llm.model_name")
    )
    provider = first_text(attributes, *_PROVIDER) or first_text(mapping(attributes.get("metadata")), "ls_provider")
    is_anthropic = (provider or "").lower() == "anthropic"
    lacking: set[str] = set()
    if _is_request_body(sent):
        body = {name: value for name, value in sent.items() if name not in {*CLIENT_OPTIONS, "extra_body"}}
        body |= mapping(sent.get("extra_body"))
    else:
        body = {"model": model} | _rebuilt(conversation, lacking)
        body = _for_anthropic(body, lacking) if is_anthropic else body
        lacking.update([gaps.OTHER_API] * _is_other_api(attributes, sent) + [gaps.MODEL_NAME] * (not model))
    if is_masked(as_text(body)):
        lacking.add(gaps.MASKED)
    return Request(model, "/v1/messages" if is_anthropic else "/chat/completions", None if lacking else body, lacking)


def _is_request_body(sent: dict[str, Any]) -> bool:
    """Tells whether this is what an official client was given, which OpenInference keeps.

    A framework's own objects have no `role`.
    """
    messages = sent.get("messages")
    if not first_text(sent, "model") or not messages or not isinstance(messages, list):
        return False
    return all(isinstance(message, dict) and "role" in message for message in messages)


def _is_other_api(attributes: Attributes, sent: dict[str, Any]) -> bool:
    kinds = [attributes.get(name) for name in ("gen_ai.operation.name", "llm.request.type", "openai.api.type")]
    response_id = first_text(attributes, "gen_ai.response.id") or ""
    return (
        any(kind in ("text_completion", "completion", "responses") for kind in kinds)
        or response_id.startswith("resp_")
        or ("model" in sent and bool({"input", "prompt"} & sent.keys()))
    )


def _rebuilt(conversation: Conversation, lacking: set[str]) -> dict[str, Any]:
    asked, answered = conversation.asked, conversation.answered
    lacking.update(asked.lacking)
    body = {"messages": asked.items} | parameters_of(conversation.attributes, lacking)
    if functions := functions_of(conversation.attributes, lacking):
        body["tools"] = [{"type": "function", "function": function} for function in functions]
    elif "tool_choice" in body or any("tool_calls" in message for message in asked.items + answered.items):
        lacking.add(gaps.TOOL_DEFINITIONS)
    return body


def _for_anthropic(chat: dict[str, Any], lacking: set[str]) -> dict[str, Any]:
    body = {"stop_sequences" if name == "stop" else name: value for name, value in chat.items()}
    if "max_tokens" not in body:  # the API demands it, so it was sent
        lacking.add(gaps.PARAMETER)
    if system := [block for each in chat["messages"] if each["role"] == "system" for block in _blocks(each)]:
        body["system"] = _plainest(system)
    turns: list[Message] = []
    after_result = False
    for message in (each for each in chat["messages"] if each["role"] != "system"):
        role = "user" if message["role"] == "tool" else message["role"]
        if not (after_result and role == "user"):  # tool results and what follows them share one turn
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _blocks(message)
        after_result = message["role"] == "tool"
    if any(block["type"] == "image_url" for turn in turns for block in turn["content"]):
        lacking.add(gaps.NOT_TEXT)
    body["messages"] = [turn | {"content": _plainest(turn["content"])} for turn in turns]
    if "tools" in body:
        body["tools"] = [
            {"input_schema" if key == "parameters" else key: value for key, value in tool["function"].items()}
            for tool in body["tools"]
        ]
    return body


def _blocks(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or []
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content or ""}]
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
    for call in message.get("tool_calls", []):
        name, arguments = call["function"]["name"], parsed(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": name, "input": arguments})
    return blocks


def _plainest(blocks: list[dict[str, Any]]) -> Any:
    return blocks[0]["text"] if len(blocks) == 1 and blocks[0]["type"] == "text" else blocks
