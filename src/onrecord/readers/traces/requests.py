"""Rebuilds the body that a traced model call sent. Nothing that the trace lacks is made up."""

import re
from dataclasses import dataclass
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.values import as_text
from onrecord.providers.wire import Api, converse, gemini, messages, responses, wire_of
from onrecord.providers.wire.parameters import with_params
from onrecord.providers.wire.parts import Json
from onrecord.providers.wire.tool_offers import offering
from onrecord.readers.traces import gaps
from onrecord.readers.traces.apis import api_by_provider, is_on_bedrock, model_for, path_of
from onrecord.readers.traces.attributes import mapping
from onrecord.readers.traces.bodies import Sent
from onrecord.readers.traces.conversations import Conversation
from onrecord.readers.traces.dialects.translation import Translation
from onrecord.readers.traces.messages import is_masked
from onrecord.readers.traces.parameters import functions_of, parameters_for, parameters_of

_WRITERS = {
    "responses": responses.write,
    "messages": messages.write,
    "gemini": gemini.write,
    "converse": converse.write,
}
# The conventions have no attribute for these, so no tracer that follows them can have kept one.
_NEVER_TRACED = {
    "responses": "an earlier response that it continues, and the vendor's own tools",
    "converse": "a guardrail, the tool choice and the model's own fields",
}
# A tracer writes these in place of bytes, or of an object that is not JSON.
_STAND_IN = re.compile(r'": "b\'|"mlflow-attachment:|"<(?:class|function) |"<[\w.]+ object at 0x|"<inline_data: ')


@dataclass(frozen=True)
class Request:
    model: str | None
    path: str  # of the API that the body is written for
    body: Json | None  # None if it is known not to be whole
    lacking: set[str]
    doubt: str | None = None  # what it may lack without a sign, unless it is the client's own


def request_of(conversation: Conversation, translation: Translation) -> Request:
    if conversation.sent:
        return _as_sent(conversation.sent, translation)
    attributes, lacking = conversation.attributes, set(translation.lacking)
    api = api_by_provider(attributes, conversation.model or "")
    if api is None or {"model", "prompt"} <= mapping(attributes.get("input.value")).keys():
        api = "chat"
        lacking.add(gaps.OTHER_API)
    model, on_bedrock = model_for(api, conversation.model or ""), api != "chat" and is_on_bedrock(attributes)
    if not model or (
        on_bedrock and "." not in model and not model.startswith("arn:")
    ):  # a tracer may cut off the maker
        lacking.add(gaps.MODEL_NAME)
    invoked = on_bedrock and api == "messages"
    head = {"anthropic_version": "bedrock-2023-05-31"} if invoked else {"model": model}
    body = ({} if api in ("gemini", "converse") else head) | _rebuilt(api, conversation, lacking)
    if is_masked(as_text(body)):
        lacking.add(gaps.MASKED)
    left_out = translation.leaves_out or _NEVER_TRACED.get("converse" if on_bedrock else api)
    doubt = gaps.may_lack(left_out) if left_out else gaps.REBUILT
    path = path_of(api, model or "unknown", invoked=invoked)
    return Request(model or None, path, None if lacking else body, lacking, doubt)


def _as_sent(sent: Sent, translation: Translation) -> Request:
    text, lacking = as_text(sent.body), set(translation.lacking)
    lacking.update([gaps.MASKED] * is_masked(text) + [gaps.NOT_JSON] * bool(_STAND_IN.search(text)))
    # The client turns these into a schema, which the trace then does not have.
    if "text_format" in sent.body or isinstance(sent.body.get("response_format"), str):
        lacking.add(gaps.RESPONSE_FORMAT)
    doubt = translation.body_leaves_out and gaps.may_lack(translation.body_leaves_out)
    return Request(sent.model, sent.path, None if lacking else sent.body, lacking, doubt)


def _rebuilt(api: Api, conversation: Conversation, lacking: set[str]) -> Json:
    asked, answered = conversation.asked, conversation.answered
    lacking.update(asked.lacking - ({gaps.CALL_ID} if api == "gemini" else set()))
    parameters = parameters_of(conversation.attributes, lacking)
    functions, choice = functions_of(conversation.attributes, lacking), parameters.pop("tool_choice", None)
    if not functions and (choice or any("tool_calls" in message for message in asked.items + answered.items)):
        lacking.add(gaps.TOOL_DEFINITIONS)
    tools = offering(api, functions, choice) if functions else {}
    parameters = parameters_for(api, parameters, lacking)
    if api == "chat":
        return {"messages": asked.items} | parameters | tools
    return with_params(_written(api, asked.items, lacking), parameters, wire_of(api).PLACES) | tools


def _written(api: Api, items: list[Any], lacking: set[str]) -> Json:
    try:
        return _WRITERS[api](items)
    except BadInput:
        lacking.add(gaps.NOT_TEXT)
        return {}
