"""Google's Agent Development Kit. It calls every model Gemini, whichever API it reaches that model by."""

from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import first_text, mapping
from onrecord.readers.traces.dialects.translation import Translation, stated
from onrecord.readers.traces.spans import Span

MARKS = ("gcp.vertex.agent.event_id", "gcp.vertex.agent.llm_request", "gcp.vertex.agent.invocation_id")
_LEAVES_OUT = "the temperature, the thinking and safety settings, the answer's schema and attached files"
_GOOGLES_OWN = ("gemini", "gemma", "models/", "projects/", "tunedModels/")


def translate(span: Span) -> Translation:
    own = span.attributes
    request, response = (mapping(own.get(f"gcp.vertex.agent.llm_{side}")) for side in ("request", "response"))
    model = first_text(own, "gen_ai.request.model") or first_text(request, "model")
    if model is None:
        return Translation()
    is_other_api = not model.startswith(_GOOGLES_OWN) or model.startswith("gemini/")
    config, budget = mapping(request.get("config")), own.get("gen_ai.usage.experimental.reasoning_tokens_limit")
    lacks_schema = config.get("response_mime_type") == "application/json" and "response_json_schema" not in config
    attributes = {
        "gen_ai.request.model": model,
        "gen_ai.request.thinking_config": None if budget is None else {"thinkingBudget": budget},
        "input.value": request or None,
        "output.value": {"candidates": [response], **response} if "content" in response else None,
    }
    lacking = [gaps.OTHER_API] * is_other_api + [gaps.RESPONSE_FORMAT] * lacks_schema
    return Translation(
        stated(attributes), _LEAVES_OUT, frozenset(lacking), "attached files, and signatures of thinking"
    )
