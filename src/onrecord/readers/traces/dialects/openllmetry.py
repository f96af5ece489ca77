"""OpenLLMetry's instrumentations, which write the conventions' spelling but only a few of the parameters."""

from onrecord.readers.traces.dialects.translation import Translation, stated
from onrecord.readers.traces.spans import Span

MARKS = ("gen_ai.openai.api_base", "gen_ai.is_streaming", "llm.is_streaming")
SPAN_NAMES = ("openai.chat", "openai.response", "anthropic.chat", "gemini.generate_content")
_LEAVES_OUT = "stop sequences, the seed, the token limit, thinking and the tool choice"


def translate(span: Span) -> Translation:
    own = span.attributes
    attributes = {
        "gen_ai.request.reasoning_effort": own.get("gen_ai.response.reasoning_effort") or None,
        # It names the provider by the host, and the openai package speaks its own API to each of them.
        "gen_ai.provider.name": "openai" if "gen_ai.openai.api_base" in own else None,
        "openai.api.type": "responses" if span.name == "openai.response" else None,
    }
    return Translation(stated(attributes), _LEAVES_OUT)
