"""Google's generateContent, on the Gemini API and on Vertex AI."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import Any

from onrecord.domain.calls import Message, Usage
from onrecord.domain.errors import BadInput
from onrecord.domain.values import decode
from onrecord.providers.wire.parameters import TOKEN_LIMITS
from onrecord.providers.wire.parts import (
    Json,
    Receipt,
    Said,
    VendorWork,
    camel_case,
    count,
    joined,
    present,
    stated,
    string,
    tariff,
    vendor_work,
)
from onrecord.providers.wire.turns import Call, Media, Part, Result, Text, alternating, not_taken, turns_in

PATHS = (r"/(?:models|tunedModels|endpoints)/(?P<model>[^/]+?)(?P<action>:generateContent|:streamGenerateContent)",)
_SETTINGS = (
    *("temperature", "topP", "topK", "seed", "candidateCount", "presencePenalty", "frequencyPenalty"),
    *("maxOutputTokens", "stopSequences", "responseMimeType", "responseSchema", "responseJsonSchema"),
    *("responseLogprobs", "logprobs", "responseModalities", "thinkingConfig", "mediaResolution"),
)
PLACES = {
    **{name: f"generationConfig.{name}" for name in _SETTINGS},
    **{"".join(f"_{c.lower()}" if c.isupper() else c for c in name): f"generationConfig.{name}" for name in _SETTINGS},
    **dict.fromkeys(TOKEN_LIMITS, "generationConfig.maxOutputTokens"),
    "stop": "generationConfig.stopSequences",
    "n": "generationConfig.candidateCount",
    "service_tier": "serviceTier",
}
_LOCAL = ("functionDeclarations", "computerUse")
_READING = (
    *("googleSearch", "googleMaps", "enterpriseWebSearch", "parallelAiSearch", "exaAiSearch"),
    *("urlContext", "fileSearch", "retrieval", "codeExecution"),
)
_UNSIGNED = {"thoughtSignature": "skip_thought_signature_validator"}
_TIERS = {"ON_DEMAND": "standard", "TRAFFIC_TYPE_UNSPECIFIED": None, "unspecified": None}


def asks(request: Json) -> bool:
    return True


def write(messages: list[Message]) -> Json:
    turns = turns_in(messages)
    contents = [
        {"role": "model" if role == "assistant" else "user", "parts": [_part(part) for part in parts]}
        for role, parts in alternating(turns)
    ]
    instructions = [_part(part) for turn in turns if turn.instructs for part in turn.parts]
    return {"contents": contents} | ({"systemInstruction": {"parts": instructions}} if instructions else {})


def with_stand_in_signatures(request: Json) -> Json:
    """Marks the calls since the user last spoke as not the model's own. Gemini 3 and later refuse them unsigned."""
    contents = list(request["contents"])
    for index, content in reversed(list(enumerate(contents))):
        if content["role"] == "user" and not present(content["parts"], "functionResponse"):
            break
        parts = [part | _UNSIGNED if "functionCall" in part else part for part in content["parts"]]
        contents[index] = content | {"parts": parts}
    return request | {"contents": contents}


def _part(part: Part) -> Json:
    match part.meaning:
        case Text(text):
            return {"text": text}
        case Media(data=str(data)) as media:
            return {"inlineData": {"mimeType": media.media_type, "data": data}}
        case Media(media_type=str(media_type)) as media:
            return {"fileData": {"mimeType": media_type, "fileUri": media.url}}
        case Media():
            raise not_taken("Gemini", part, "Give an address that ends in the file's extension, or a data: URL.")
        case Call() as call:
            return {"functionCall": {"name": call.name, "args": call.fields}}
        case Result(call) if not call.name:
            raise BadInput("The prompt has a tool's result that no call comes before. Add the assistant's tool call.")
        case Result(call, parts, failed):
            text = "".join(one.meaning.text for one in parts if isinstance(one.meaning, Text))
            files = [_part(one) for one in parts if not isinstance(one.meaning, Text)]
            response = {"error": text} if failed else _as_object(text)
            return {"functionResponse": {"name": call.name, "response": response} | ({"parts": files} if files else {})}
    raise not_taken("Gemini", part)


def _as_object(text: str) -> Json:
    with suppress(ValueError, RecursionError):
        if isinstance(value := decode(text), dict):
            return value
    return {"output": text}


def work_in(request: Json) -> VendorWork:
    tools = request.get("tools") or []
    kinds = [
        camel_case(kind)
        for tool in ([tools] if isinstance(tools, dict) else tools)
        for kind, settings in tool.items()
        if settings is not None
    ]
    return vendor_work([{"type": kind} for kind in kinds], _LOCAL, _READING)


def read(body: Json) -> Said:
    feedback = body.get("promptFeedback") or {}
    if not body.get("candidates") and (blocked := string(feedback.get("blockReason"))):
        return Said(None, blocked, string(feedback.get("blockReasonMessage")) or f"The prompt was blocked ({blocked}).")
    candidate, *others = body["candidates"]
    parts = _parts_of(candidate)
    return Said(
        "".join(part["text"] for part in parts if "text" in part and not part.get("thought")),
        string(candidate.get("finishReason")),
        calls=[{"name": call["name"], "arguments": call.get("args") or {}} for call in present(parts, "functionCall")],
        reasoned=any(part.get("thought") for part in parts),
        extras=[
            *present(parts, "inlineData", "fileData", "executableCode", "codeExecutionResult"),
            *present([candidate], "citationMetadata", "logprobsResult"),
            *present([candidate.get("groundingMetadata") or {}], "groundingChunks"),
            *([part | {"thoughtSignature": None} for part in _parts_of(other)] for other in others),
        ],
    )


def _parts_of(candidate: Json) -> list[Json]:
    return list((candidate.get("content") or {}).get("parts") or [])


def receipt(body: Json) -> Receipt:
    counts = body.get("usageMetadata") or {}
    tier = string(counts.get("serviceTier")) or string(counts.get("trafficType")) or ""
    return Receipt(
        string(body.get("modelVersion")),
        _usage(counts),
        tariff(service_tier=_TIERS.get(tier, tier.removeprefix("ON_DEMAND_").lower())),
    )


def _usage(counts: Any) -> Usage | None:
    """Reads the counts, of which a zero is left out. Thoughts and the prompts of tools are counted apart."""
    prompt, for_tools, cached, answer, thoughts = (
        count(counts, f"{name}TokenCount") or 0
        for name in ("prompt", "toolUsePrompt", "cachedContent", "candidates", "thoughts")
    )
    if not prompt:
        return None
    return Usage(
        input_tokens=prompt + for_tools,
        output_tokens=max(answer + thoughts, (count(counts, "totalTokenCount") or 0) - prompt - for_tools),
        cached_input_tokens=min(cached, prompt),
        reasoning_tokens=thoughts,
    )


def fold(events: Iterable[Json]) -> tuple[Json, bool]:
    body: Json = {}
    candidates: dict[int, tuple[Json, list[Json]]] = {}
    for event in events:
        body |= stated(event)
        for piece in event.get("candidates") or []:
            candidate, parts = candidates.setdefault(piece.get("index") or 0, ({}, []))
            candidate |= stated(piece)
            parts += _parts_of(piece)
    folded = [one | {"content": {"parts": _merged(parts)}} for _, (one, parts) in sorted(candidates.items())]
    if not folded and (body.get("promptFeedback") or {}).get("blockReason"):
        return body, True
    return body | {"candidates": folded or [{}]}, bool(folded) and all("finishReason" in one for one in folded)


def _merged(pieces: list[Json]) -> list[Json]:
    """Joins the pieces of each text, and of each call whose arguments were streamed."""
    parts: list[Json] = []
    for (is_text, thought), run in groupby(pieces, lambda piece: ("text" in piece, bool(piece.get("thought")))):
        if is_text:
            parts.append({"text": joined([piece["text"] for piece in run]), "thought": thought})
            continue
        for piece in run:
            call = piece.get("functionCall")
            if call is None:
                parts.append(piece)
                continue
            if call.get("name"):
                parts.append({"functionCall": {"name": call["name"], "args": call.get("args") or {}}})
            for argument in call.get("partialArgs") or []:
                _set_argument(present(parts, "functionCall")[-1]["args"], argument)
    return parts


def _set_argument(holder: Any, argument: Json) -> None:
    """Adds one streamed value at its path, such as $.stops[0].city."""
    path = argument["jsonPath"].replace("[", ".[").split(".")[1:]
    keys: list[Any] = [int(key[1:-1]) if key[1:-1].isdigit() and key[0] == "[" else key.strip("[']") for key in path]
    for key, following in zip(keys, [*keys[1:], None], strict=True):
        if isinstance(key, int) and key == len(holder):
            holder.append(None)
        held = holder[key] if isinstance(key, int) else holder.get(key)
        if following is not None:
            holder[key] = held if held is not None else [] if isinstance(following, int) else {}
            holder = holder[key]
        elif "stringValue" in argument:
            holder[key] = (held or "") + argument["stringValue"]
        elif held is None:
            holder[key] = argument.get("numberValue", argument.get("boolValue"))
