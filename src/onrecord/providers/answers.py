"""Reads a model's answer back from a stored step."""

from contextlib import suppress
from functools import lru_cache

from onrecord.domain.executions import Step
from onrecord.domain.values import canonical
from onrecord.providers.wire import MALFORMED, api_of, body_of, wire_of
from onrecord.providers.wire.parts import Json, Said


def said_in(step: Step) -> Said | None:
    """Gives None for a failed call, and where the exact response was not kept, as in a trace."""
    return None if step.cause or not isinstance(step.response, str) else _read(step.target or "", step.response)


@lru_cache(maxsize=4)  # a replay's conclusion asks several things of the same two answers
def _read(target: str, response: str) -> Said | None:
    api = api_of(target) or "chat"
    with suppress(*MALFORMED):
        return wire_of(api).read(body_of(api, response)[0])
    return None


def calls_in(step: Step) -> list[Json] | None:
    """Gives the tools that the model called, or None if the record does not say."""
    said = said_in(step)
    return said.calls if said else [] if step.cause else step.calls


def same_answer(then: Step, now: Step) -> bool:
    """Whether code would see no difference, leaving aside the response's ids, token counts and reasoning."""
    if (then.cause, then.text) != (now.cause, now.text) or differs_beside_text(then, now):
        return False
    calls = calls_in(then), calls_in(now)
    return None in calls or canonical(calls[0]) == canonical(calls[1])


def differs_beside_text(then: Step, now: Step) -> bool:
    """Says whether only one answer is cut off, or they differ in what comes with the text, such as further choices."""
    old, new = said_in(then), said_in(now)
    return then.cut_off != now.cut_off or bool(old and new and canonical(old.extras) != canonical(new.extras))
