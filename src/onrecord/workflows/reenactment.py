"""Answers a replay's model calls. While every answer so far is the source's, only the source's requests are sent."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from onrecord.domain.calls import REJECTIONS, Model
from onrecord.domain.executions import Step
from onrecord.domain.secrets import REDACTED
from onrecord.providers.answers import same_answer
from onrecord.providers.wire import MALFORMED, api_of, body_of, responses, work_in
from onrecord.workflows.source import Source

Ask = Callable[[Model, bytes], Awaitable[Step]]


class NoVerdict(Exception):
    """The execution cannot go on. Its arguments are the cause and the explanation."""


def check_harmless(target: str | None, request: str | bytes, cause: str) -> None:
    """Raises NoVerdict if sending this request would make the vendor act."""
    if acts := work_in(target, request).acts:
        way_out = (
            " A playback, which takes the answers from the record, tests the code without it."
            if cause == "not_replayable"
            else ""
        )
        raise NoVerdict(cause, f"A request {acts[0]}, so it is sent only in production.{way_out}")


def check_accepted(now: Step, then: Step | None) -> None:
    """Raises NoVerdict if the provider turned a request away, which says nothing of how the model would answer."""
    if now.cause in REJECTIONS and not (then and then.cause in REJECTIONS):
        what = f"no longer serves {now.name}, and nothing took its place"
        what = what if now.cause == "unknown_model" else f"rejected the request to {now.name}, so nothing was decided"
        raise NoVerdict("not_replayable", f"The provider {what}: {now.error}")


@dataclass(eq=False)
class Reenactment:
    source: Source
    playback: bool
    routed: bool  # its calls go through the operator's connections, whatever address they name
    on_course: bool = True  # every answer so far is the source's
    _issued_anew: dict[str, str] = field(default_factory=dict)

    async def answer(
        self, call: Step, body: bytes, send: Callable[[bytes], Awaitable[Step]]
    ) -> tuple[Step, Step | None]:
        """Gives the step that the code is handed, and the one to record if `send` has not done that."""
        then, swaps = self.source.take(call)
        if then is None and self.on_course:
            difference = self.source.difference(call) or "The source made no further call"
            raise NoVerdict(
                "incomplete", f"The code was about to send {call.name} a request that the source did not. {difference}."
            )
        if then is None:
            check_harmless(call.target, body, "not_replayable")
            check_accepted(now := await send(body), None)
            return now, None
        self.source.turns.note_asked(then)
        recorded = replace(then, source="recorded", started_at=call.started_at)
        # An outage is part of the world as it was, and the code may have turned to another model because of it.
        if not self.playback and not then.transient:
            try:
                now = await send(self._request(call, body, then))
                check_accepted(now, then)
            except BaseException:
                self.source.turns.note_given(then)
                raise
            if not same_answer(then, now):
                self.on_course = False
                self.source.turns.note_given(then)
                return _with_ids(now, swaps), None
            self._note_ids(then, now)
        if self.on_course:
            await self.source.turns.wait_for_turn(then)
        self.source.turns.note_given(then)
        # The code gets the recorded response to an equal answer, since its ids and reasoning go into later requests.
        return _with_ids(then, swaps), recorded if self.playback or then.transient else None

    def _request(self, call: Step, body: bytes, then: Step) -> bytes:
        if call.target != then.target and not self.routed:
            raise NoVerdict(
                "incomplete",
                f"The code was about to send its request to {call.target}, and the source used {then.target}.",
            )
        check_harmless(then.target, then.request, "not_replayable")
        if REDACTED in then.request:
            return body
        request = then.request
        if self._issued_anew and '"encrypted_content"' not in request:  # the vendor forgets old responses
            request = re.sub(r'(?<=")[\w-]+(?=")', lambda found: self._issued_anew.get(found[0], found[0]), request)
        return str(request).encode(errors="surrogateescape")

    def _note_ids(self, then: Step, now: Step) -> None:
        if api_of(then.target or "") == "responses":
            with suppress(*MALFORMED):
                old, new = (responses.issued_ids(body_of("responses", step.response)[0]) for step in (then, now))
                self._issued_anew |= dict(zip(old, new, strict=True)) if len(old) == len(new) else {old[0]: new[0]}


def _with_ids(step: Step, swaps: dict[str, str]) -> Step:
    """Gives the step as if the model had been sent the code's fresh ids, which it may quote."""
    for old, new in swaps.items():
        step = replace(step, text=step.text and step.text.replace(old, new))
        step = replace(step, response=step.response and step.response.replace(old, new))
    return step
