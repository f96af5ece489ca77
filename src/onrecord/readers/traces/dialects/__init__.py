"""Tracers with attributes of their own, one module each. Their spans are read in the usual conventions' spelling."""

from collections.abc import Callable

from onrecord.readers.traces.dialects import adk, anthropic, langfuse, mlflow, openllmetry, pydantic_ai, vercel
from onrecord.readers.traces.dialects.translation import Translation
from onrecord.readers.traces.spans import Span

_MODULES = (vercel, langfuse, mlflow, adk, pydantic_ai, anthropic, openllmetry)
_BY_MARK: dict[str, Callable[[Span], Translation]] = {mark: one.translate for one in _MODULES for mark in one.MARKS}


def translation_of(span: Span) -> Translation | None:
    """Gives None for a span that needs none, which takes a few look-ups to see."""
    if not _BY_MARK.keys().isdisjoint(span.attributes):
        return next(translate for mark, translate in _BY_MARK.items() if mark in span.attributes)(span)
    if span.name in openllmetry.SPAN_NAMES:
        return openllmetry.translate(span)
    return mlflow.translate(span) if mlflow.has_written(span) else None
