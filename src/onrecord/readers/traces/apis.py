"""Which model API a traced call used, and the path by which a connection is found for it."""

from onrecord.providers.wire import Api, in_a_path
from onrecord.readers.traces.attributes import first_text, mapping
from onrecord.readers.traces.spans import Attributes

_PROVIDER = ("gen_ai.provider.name", "gen_ai.system", "llm.system", "llm.provider")
_GOOGLE = ("gcp.", "gemini", "google", "vertex")
_AMAZON = ("aws", "bedrock", "amazon")
_PATHS = {"chat": "/chat/completions", "responses": "/responses", "messages": "/v1/messages"}


def provider_of(attributes: Attributes) -> str:
    named = first_text(attributes, *_PROVIDER) or first_text(mapping(attributes.get("metadata")), "ls_provider")
    return (named or "").lower()


def api_by_provider(attributes: Attributes, model: str) -> Api | None:
    """Gives the API for a call whose body is not in the trace, or None if it cannot be written in that one."""
    provider, response_id = provider_of(attributes), first_text(attributes, "gen_ai.response.id") or ""
    kinds = [attributes.get(name) for name in ("gen_ai.operation.name", "llm.request.type", "openai.api.type")]
    if "text_completion" in kinds or "completion" in kinds:
        return None
    if "responses" in kinds or provider.endswith(".responses") or response_id.startswith("resp_"):
        return "responses"
    if provider.startswith(_AMAZON):
        if not str(attributes.get("rpc.method")).startswith("InvokeModel"):
            return "converse"
        return "messages" if "anthropic." in model else None
    if "anthropic" in provider or (model.startswith("claude-") and (not provider or provider.startswith(_GOOGLE))):
        return "messages"
    is_googles = provider.startswith(_GOOGLE) or (not provider and model.startswith(("gemini-", "models/gemini-")))
    return "gemini" if is_googles and not response_id.startswith("chatcmpl-") else "chat"


def is_on_bedrock(attributes: Attributes) -> bool:
    return any(str(attributes.get(name)).lower().startswith(_AMAZON) for name in _PROVIDER)


def model_for(api: Api, named: str) -> str:
    """Gives the name that a connection has. Google's packages may put a project or `models/` before it."""
    return named.rpartition("models/")[2] if api == "gemini" else named


def path_of(api: Api, model: str, *, invoked: bool = False) -> str:
    """`invoked` says that the call went through Bedrock's InvokeModel, which takes the body of the model's maker."""
    if api == "gemini":
        return f"/models/{in_a_path(model, ':')}:generateContent"
    if invoked or api == "converse":
        return f"/model/{in_a_path(model, '/')}/{'invoke' if invoked else 'converse'}"
    return _PATHS[api]
