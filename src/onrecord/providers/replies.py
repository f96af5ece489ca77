"""An HTTP response as a Reply."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from onrecord.domain.calls import Cause, Reply, Usage
from onrecord.domain.secrets import could_be_secret, redact
from onrecord.domain.values import as_text, decode
from onrecord.providers.failures import OUTCOMES, classify, retry_after
from onrecord.providers.wire import MALFORMED, Api, body_of, wire_of
from onrecord.providers.wire.parts import Json, Said
from onrecord.providers.wire.streams import as_stored


def read_reply(api: Api, status: int, headers: Mapping[str, str], body: bytes, secrets: Iterable[str] = ()) -> Reply:
    """What came of a call, from its JSON or its stream. No body makes it raise."""
    secrets = worth_hiding(secrets)
    raw = redact(as_stored(body), secrets)
    headers = {name.lower(): value for name, value in headers.items()}
    fields = _success(api, status, raw) if 200 <= status < 300 else _failure(status, headers, raw)
    outcome = OUTCOMES[fields["cause"]] if fields.get("cause") else "answered"
    wait = retry_after(headers, raw) if outcome == "transient" else None
    return redacted(Reply(outcome, status=status, response=raw, retry_after_s=wait, **fields), secrets)


def unanswered(cause: Cause, error: str) -> Reply:
    return Reply(OUTCOMES[cause], cause, error)


def worth_hiding(secrets: Iterable[str]) -> tuple[str, ...]:
    """Servers without keys are given ones like "x", and taking those out would wreck the answer."""
    return tuple(filter(could_be_secret, secrets))


def redacted(reply: Reply, secrets: tuple[str, ...]) -> Reply:
    """A secret that shows only once the body is read is in it, escaped or in pieces, so the body goes too."""
    cleaned: dict[str, Any] = {
        name: clean
        for name in ("text", "error", "served_model", "fingerprint")
        if secrets and (text := getattr(reply, name)) and (clean := redact(text, secrets)) != text
    }
    return replace(reply, response=None, **cleaned) if cleaned else reply


def _failure(status: int, headers: Mapping[str, str], raw: str) -> Json:
    try:
        body = decode(raw)
    except MALFORMED:
        body = None
    cause, error = classify(status, body, raw, headers)
    return {"cause": cause, "error": error}


def _success(api: Api, status: int, raw: str) -> Json:
    fields: Json = {}
    try:
        body, whole = body_of(api, raw)
        receipt = wire_of(api).receipt(body)
        fields |= {"served_model": receipt.served_model, "fingerprint": receipt.fingerprint}
        fields["tariff"] = receipt.tariff or None
        fields["usage"] = usage = receipt.usage if whole else None
        if error := body.get("error") or (body.get("choices") or [{}])[0].get("error"):
            fields["cause"], fields["error"] = classify(status, {"error": error}, raw, {})
            if whole:
                return fields
        said = wire_of(api).read(body)
        only_calls = said.calls and not (said.text or "").strip()
        fields["text"] = text = as_text(said.calls) if only_calls else said.text or None
    except MALFORMED:
        problem = f"The response is not one of the {api} API: {raw[:300]!r}"
        return {"cause": "bad_response", "error": problem} | fields
    if not whole:
        return {"cause": "cut_stream", "error": "The stream ended before the answer did."} | fields
    if api != "embeddings" and (fault := _fault(said, text, usage)):
        return {"cause": fault[0], "error": fault[1]} | fields
    return {"cut_off": said.ending == "limit"} | fields


def _fault(said: Said, text: str | None, usage: Usage | None) -> tuple[Cause, str] | None:
    if said.ending == "refused":
        return "refused", said.refusal or f"The provider withheld the answer ({said.reason})."
    if said.ending == "unusable":  # the model's own failure, which trying until it succeeds would hide
        return "empty", f"The model gave no usable answer ({said.reason})."
    if said.ending == "aborted":
        return "server_error", f"The provider did not finish the answer ({said.reason})."
    if text and not text.isspace():
        return None
    if said.ending != "limit":
        return "empty", "The model gave an empty answer."
    if said.reasoned or (usage and usage.reasoning_tokens):
        return "empty", "The tokens all went on reasoning, and none on an answer. Raise the token limit."
    return "empty", "The tokens ran out before any answer, most likely on reasoning. Raise the token limit."
