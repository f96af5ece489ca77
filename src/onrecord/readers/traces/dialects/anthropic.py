"""The spans of Anthropic's own package, which has `anthropic.*` for what the conventions have no name for."""

from onrecord.readers.traces import gaps
from onrecord.readers.traces.dialects.translation import Translation, stated
from onrecord.readers.traces.spans import Span

MARKS = (
    *("anthropic.message.stop_reason", "anthropic.thinking.type", "anthropic.thinking.budget_tokens"),
    *("anthropic.request.service_tier", "anthropic.content.truncated"),
)
_LEAVES_OUT = "tools that the model did not call, the tool choice, beta features and sampling parameters"


def translate(span: Span) -> Translation:
    own = span.attributes
    budget = own.get("anthropic.thinking.budget_tokens")
    kind = own.get("anthropic.thinking.type", None if budget is None else "enabled")
    attributes = {
        "gen_ai.request.thinking": stated({"type": kind, "budget_tokens": budget}) or None,
        "gen_ai.request.service_tier": own.get("anthropic.request.service_tier"),
        "llm.finish_reason": own.get("anthropic.message.stop_reason"),
        "rpc.method": "InvokeModel",  # which is how it reaches Bedrock
    }
    is_cut = own.get("anthropic.content.truncated") in (True, "true")
    return Translation(stated(attributes), _LEAVES_OUT, frozenset([gaps.CUT_SHORT] * is_cut))
