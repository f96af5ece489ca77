"""Sends the model calls of what arrived over HTTP through the operator's connections, and nowhere else."""

import json
import re
import shlex
from contextlib import suppress
from typing import Any

from onrecord.domain.calls import Message, Model
from onrecord.domain.errors import BadInput
from onrecord.domain.intake import ModelConnection
from onrecord.domain.values import decode
from onrecord.domain.ways_out import Key, WayOut
from onrecord.providers import Relayed, resending, url_of
from onrecord.providers.models import HOSTED
from onrecord.providers.relayed import provider_at
from onrecord.providers.wire import model_in
from onrecord.providers.wire.turns import Media, Result, turns_in
from onrecord.store.ledger_order import in_ledger_order
from onrecord.store.store import Store

# A gateway takes others too, such as `api_base`, and would send its key there.
_USUAL_FIELDS = {
    "dimensions", "encoding_format", "frequency_penalty", "function_call", "functions", "include", "input",
    "instructions", "logit_bias", "logprobs", "max_completion_tokens", "max_output_tokens", "max_tokens", "messages",
    "metadata", "min_p", "model", "n", "output_config", "parallel_tool_calls", "presence_penalty", "prompt_cache_key",
    "reasoning", "reasoning_effort", "repetition_penalty", "response_format", "safety_identifier", "seed",
    "service_tier", "stop", "stop_sequences", "store", "stream", "stream_options", "system", "temperature", "text",
    "thinking", "tool_choice", "tools", "top_k", "top_logprobs", "top_p", "truncation", "user", "verbosity",
    "background", "anthropic_version", "anthropic_beta",
    "contents", "systemInstruction", "system_instruction", "generationConfig", "generation_config", "safetySettings",
    "safety_settings", "toolConfig", "tool_config", "serviceTier", "labels", "content", "requests", "instances",
    "taskType", "outputDimensionality", "parameters",
    "inferenceConfig", "additionalModelRequestFields", "additionalModelResponseFieldPaths", "outputConfig",
    "performanceConfig", "requestMetadata", "inputText", "normalize", "texts", "input_type", "max_gen_len",
}  # fmt: skip


class NoConnection(BadInput):
    """The operator has not let this tenant call that model."""


def connections_of(store: Store) -> list[ModelConnection]:
    """Those that stand, newest first."""
    by_name: dict[str, ModelConnection] = {}
    for connection in in_ledger_order(store, ModelConnection, newest_first=True):
        by_name.setdefault(connection.name, connection)
    return list(by_name.values())


def route(store: Store, wanted: Model, body: bytes) -> Model:
    """The connection with this API and model name. The sender's address can only choose among several such."""
    target, fields = _target_of(wanted), _fields_of(body)
    if not fields or _named_in(target, fields) != {wanted.model.removeprefix("models/")}:
        raise NoConnection("The request does not name its model, so no connection can be chosen for it.")
    named = (one.model for one in connections_of(store) if one.model.model == wanted.model)
    matches = [model for one in named if (model := resending(one, target))]
    if not matches:
        provider = provider_at(target)
        key: Key = "add_this_connection" if store.tenant == "default" else "add_tenant_connection"
        raise NoConnection(
            f"What came from another machine calls models only through connections, and there is none for "
            f"{wanted.model[:200]}.",
            WayOut(key, provider=provider, model=shlex.quote(wanted.model[:200]), tenant=shlex.quote(store.tenant)),
        )
    at_same_address = (one for one in matches if one.base_url and (wanted.base_url or "").startswith(one.base_url))
    model = next(at_same_address, matches[0])
    for name in sorted(fields.keys() - _USUAL_FIELDS):
        if name not in model.params or fields[name] != model.params[name]:
            raise NoConnection(
                f"The request sets {name[:100]!r}, which could make a provider or a gateway reach elsewhere.",
                WayOut("allow_parameter"),
            )
    return model


def check_no_links(model: Model, messages: list[Message]) -> None:
    """Raises BadInput if a sender's prompt would have a server of the operator's fetch an address or read a file."""
    if model.provider in HOSTED and HOSTED[model.provider].is_at_vendor(model):
        return
    parts = [part for turn in turns_in(messages) for part in turn.parts]
    parts += [inner for part in parts if isinstance(part.meaning, Result) for inner in part.meaning.parts]
    if any(one.meaning is None or (isinstance(one.meaning, Media) and one.meaning.data is None) for one in parts):
        raise BadInput(
            f"Here a prompt for {model.model} must hold each image or file itself, as a data: URL. "
            "An address could make that server reach elsewhere."
        )


def may_ask_for(alias: str, version: str) -> bool:
    """A sender's word for what was served may add a date or number to the name, but not pick another model."""
    return re.fullmatch(re.escape(alias.removesuffix("-latest")) + r"[-@:][0-9]{3}[-0-9]*", version) is not None


def _target_of(model: Model) -> str:
    """Gives the address that the sender's model stands for, without loading a provider of the sender's choosing."""
    return (url_of(model) if isinstance(model, Relayed) or model.provider in HOSTED else None) or "/chat/completions"


def _named_in(target: str, fields: dict[str, Any]) -> set[str]:
    """Gives each name that the provider might take for the model. A connection's path has no Azure deployment."""
    names = [model_in(target, fields)]
    if "model" in fields or provider_at(target) == "openai":
        names.append(fields.get("model"))
    return {name.removeprefix("models/") if isinstance(name, str) else "" for name in names}


def _fields_of(body: bytes) -> dict[str, Any]:
    """Empty if a key stands twice, since the provider might read the other one."""
    with suppress(ValueError, RecursionError):
        fields = decode(body)
        if isinstance(fields, dict) and len(fields) == len(json.loads(body, object_pairs_hook=list)):
            return fields
    return {}
