"""Asks a model until it answers or fails for good, and stops an endpoint's work when it is blocked."""

import asyncio
import os
import random
import re
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from onrecord.domain.calls import Model, Reply
from onrecord.domain.executions import Attempt, Step
from onrecord.domain.experiments import RunOptions
from onrecord.domain.ids import timestamp
from onrecord.domain.secrets import secret_values
from onrecord.domain.values import decode, digest, printable
from onrecord.providers import Connections, concurrency_limit, cost_of, price_of, url_of
from onrecord.providers.budget import Budget, BudgetSpent, charge_for, payee_of
from onrecord.providers.prices import tariff_in
from onrecord.providers.wire import MALFORMED, work_in

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 30.0
LONGEST_RETRY_AFTER_S = 600
_WORTH_TELLING_S = 3
NO_KEY = "for lack of a valid key"
_WHY_BLOCKED = {"bad_key": NO_KEY, "quota": "as its quota or credit is spent"}
_DOWN_AFTER = 5  # calls that outlast the back-off while nothing is answered
_CONTROLS_TO_PICK_FROM = 8
_ASKS_FOR_A_TARIFF = re.compile(rb'"(?:service_?[tT]ier|speed|inference_geo|web_search_options|performanceConfig)"')

# Whose fault it is that a call outlasted the back-off. It is untested while the model has answered nothing else.
Fault = Literal["request", "endpoint", "untested"]
Earlier = Callable[[], Iterable[Step]]


class Unfinished(Exception):
    """The work is left for `retry`."""


class Blocked(Unfinished):
    """No call to the endpoint can succeed for now."""


class Exhausted(Unfinished):
    """Every try at a call met a transient failure. `step` is the last."""

    def __init__(self, model: Model, step: Step, fault: Fault) -> None:
        super().__init__(f"{step.name} kept failing: {step.error}")
        self.model, self.step, self.fault = model, step, fault


@dataclass
class Endpoint:
    name: str
    slots: AbstractAsyncContextManager[object]
    blocked: str | None = None
    stopped: asyncio.Event = field(default_factory=asyncio.Event)
    resume_at: float = 0.0
    answers: int = 0
    exhausted_in_silence: int = 0
    last_answered: dict[str, tuple[float, bytes]] = field(default_factory=dict)  # by model: when it was sent, and what

    def block(self, reason: str) -> Blocked:
        self.blocked = self.blocked or reason
        self.stopped.set()
        return Blocked(self.blocked)

    async def wait(self, until: float) -> None:
        while not self.blocked and (remaining := max(until, self.resume_at) - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopped.wait(), remaining)


def name_of(key: object) -> str:
    """Names an endpoint for storing, by a digest, since its address may hold a secret."""
    return digest(ascii(key).encode())


def target_of(model: Model) -> str:
    return url_of(model) or f"{model.provider}:{model.model}@{model.revision}"


def _tariff_of(body: bytes, reply: Reply) -> dict[str, Any]:
    """Gives what sets a call's price: as the response states it, or else as the request asked."""
    with suppress(*MALFORMED):
        if _ASKS_FOR_A_TARIFF.search(body):
            return tariff_in(decode(body)) | (reply.tariff or {})
    return reply.tariff or {}


def step_of(model: Model, body: bytes, reply: Reply, started: datetime) -> Step:
    price = price_of(model, reply.usage, reply.served_model, started, _tariff_of(body, reply))
    return Step(
        kind="model",
        name=model.model,
        started_at=timestamp(started),
        request=body.decode(errors="surrogateescape"),
        response=reply.response,
        error=reply.error,
        cause=reply.cause,
        latency_ms=reply.latency_ms,
        target=target_of(model),
        status=reply.status,
        text=reply.text,
        cut_off=reply.cut_off,
        served_model=reply.served_model and printable(reply.served_model)[:200].replace("\n", " "),
        fingerprint=reply.fingerprint,
        usage=dict(vars(reply.usage)) if reply.usage else None,
        price=dict(vars(price)) if price else None,
        cost_usd=cost_of(reply.usage, price),
    )


def _control_among(earlier: Earlier, model: Model, body: bytes) -> bytes | None:
    """Picks another request that the model answered before: at random, so that a slow one is not always it."""
    wanted = "model", target_of(model), model.model, None
    answered = (step for step in earlier() if (step.kind, step.target, step.name, step.cause) == wanted)
    harmless = (step for step in answered if not work_in(step.target, step.request).acts)
    requests = (step.request.encode(errors="surrogateescape") for step in harmless)
    others = list(islice((one for one in requests if one != body), _CONTROLS_TO_PICK_FROM))
    return random.choice(others) if others else None


class Caller:
    def __init__(
        self,
        connections: Connections,
        options: RunOptions,
        budget: Budget,
        earlier: Earlier | None = None,
    ) -> None:
        """`earlier` gives the calls that may be sent again as controls."""
        self.connections, self.options, self.budget, self._earlier = connections, options, budget, earlier
        self.controls_usd = 0.0
        self.notice: Callable[[str], None] = lambda text: None  # hears of each long wait
        self._endpoints: dict[object, Endpoint] = {}

    @cached_property
    def secrets(self) -> list[str]:
        """The environment's secrets, which are read once for all the work that shares this caller."""
        return secret_values(os.environ)

    def endpoint(self, model: Model) -> Endpoint:
        if model.endpoint not in self._endpoints:
            limit = concurrency_limit(model)
            slots = asyncio.Semaphore(limit) if limit else nullcontext()
            self._endpoints[model.endpoint] = Endpoint(name_of(model.endpoint), slots)
        return self._endpoints[model.endpoint]

    def has_answered(self, model: Model) -> bool:
        return model.model in self.endpoint(model).last_answered

    async def ask(self, model: Model, body: bytes) -> Step:
        """Makes one call among several, whose step keeps its own tries."""
        tries: list[Attempt] = []
        step = await self.call(model, body, tries)
        return replace(step, earlier_tries=[vars(one) for one in tries[:-1]]) if tries[1:] else step

    async def try_once(self, model: Model, body: bytes) -> Step:
        """Makes one try whose refusal blocks nothing, for a request that the key may not be allowed to make."""
        return (await self._send(model, body, self.endpoint(model)))[1]

    async def call(self, model: Model, body: bytes, attempts: list[Attempt]) -> Step:
        """Makes the call, and adds each try to `attempts`.

        The request is at fault only if another was sent and answered between its last two failures. An outage cannot
        look like that, wherever it begins or ends. With a single try, the other request can only follow it.
        """
        endpoint, tries = self.endpoint(model), self.options.max_attempts
        answers_before = endpoint.answers
        fault: Fault = "endpoint"
        for number in range(tries):
            reply, step = await self._send(model, body, endpoint)
            attempts.append(Attempt(step.started_at, reply.outcome, reply.cause, reply.status, reply.error))
            if reply.outcome != "transient":
                if reply.outcome == "blocked":
                    why = _WHY_BLOCKED.get(reply.cause or "", "as the model is unavailable")
                    raise endpoint.block(f"{step.target} blocks further calls, {why}: {reply.error}")
                return step
            failed_at = time.monotonic()
            if (reply.retry_after_s or 0) > LONGEST_RETRY_AFTER_S:
                raise endpoint.block(f"{step.target} asks to wait {reply.retry_after_s:,.0f} s: {reply.error}")
            if number < tries - 1 and reply.retry_after_s is None:
                wait = min(_FIRST_WAIT_S * 2**number, _LONGEST_WAIT_S) * random.uniform(0.75, 1.25)
                await endpoint.wait(failed_at + wait)
            if reply.cause == "rate_limit":
                fault = "endpoint"
            elif number == max(0, tries - 2):
                fault = await self._whose_fault(model, body, failed_at)
        if endpoint.answers == answers_before:
            in_silence = await self._count_silence(endpoint)
            if reply.cause == "unreachable" or in_silence >= _DOWN_AFTER:
                raise endpoint.block(f"{step.target} is not answering: {reply.error}")
        raise Exhausted(model, step, fault)

    async def _whose_fault(self, model: Model, body: bytes, failed_at: float) -> Fault:
        """Looks for another request that was answered since a failure. Lacking one, it sends a control."""
        endpoint = self.endpoint(model)
        sent_at, other = endpoint.last_answered.get(model.model, (0.0, body))
        if sent_at > failed_at and other != body:
            return "request"
        control = await asyncio.to_thread(_control_among, self._earlier, model, body) if self._earlier else None
        if control is None:
            return "untested"
        reply, step = await self._send(model, control, endpoint)
        self.controls_usd += charge_for(step)
        return "request" if reply.outcome == "answered" else "endpoint"

    async def _send(self, model: Model, body: bytes, endpoint: Endpoint) -> tuple[Reply, Step]:
        """Makes one try once the endpoint allows it, and notes what the reply says of the endpoint."""
        await endpoint.wait(0.0)
        sent_at = time.monotonic()
        reply, step = await self._try(model, body, endpoint)
        if reply.outcome in ("answered", "failed"):
            endpoint.answers, endpoint.exhausted_in_silence = endpoint.answers + 1, 0
        if reply.outcome == "answered":
            endpoint.last_answered[model.model] = sent_at, body
        elif reply.outcome == "transient" and 0 < (wait := reply.retry_after_s or 0) <= LONGEST_RETRY_AFTER_S:
            now = time.monotonic()
            if wait >= _WORTH_TELLING_S and endpoint.resume_at <= now:
                why = "Rate limited" if reply.cause == "rate_limit" else "The endpoint is busy"
                self.notice(f"{why}, waiting {wait:,.0f} s before calling {model.model} again.")
            endpoint.resume_at = max(endpoint.resume_at, now + wait)
            await self._tell_to_wait(endpoint, reply)
        return reply, step

    async def _tell_to_wait(self, endpoint: Endpoint, reply: Reply) -> None:
        """Passes a Retry-After on to other processes. Work that is no job has none to tell."""

    async def _count_silence(self, endpoint: Endpoint) -> int:
        endpoint.exhausted_in_silence += 1
        return endpoint.exhausted_in_silence

    async def _try(self, model: Model, body: bytes, endpoint: Endpoint) -> tuple[Reply, Step]:
        payee = payee_of(target_of(model), model.model)
        free = self.budget.limit is None or cost_of(None, model.price) == 0 or url_of(model) is None
        if not free and price_of(model, None, None, datetime.now(UTC)) is None:
            raise endpoint.block(f"The budget cannot be enforced, because the price of {model.model} is unknown.")
        try:
            async with endpoint.slots, self.budget.hold(payee, free=free):
                if endpoint.blocked:
                    raise Blocked(endpoint.blocked)
                started = datetime.now(UTC)
                reply = await self.connections.send(model, body, self.options.timeout_s)
                step = step_of(model, body, reply, started)
                if charge := charge_for(step):
                    self.budget.charge(payee, charge)
                return reply, step
        except BudgetSpent as spent:
            raise endpoint.block(str(spent)) from None
