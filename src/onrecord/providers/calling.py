"""Asks a model until it answers or fails for good, and stops an endpoint's work when it is blocked."""

import asyncio
import random
import time
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from onrecord.domain.calls import Model, Reply
from onrecord.domain.executions import Attempt, Step
from onrecord.domain.experiments import RunOptions
from onrecord.domain.ids import timestamp
from onrecord.domain.values import digest, printable
from onrecord.providers import Connections, concurrency_limit, cost_of, price_of, url_of
from onrecord.providers.budget import Budget, BudgetSpent, charge_for, payee_of

_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.5, 30.0
LONGEST_RETRY_AFTER_S = 600
_DOWN_AFTER = 5  # calls that outlast the back-off while nothing is answered


class Unfinished(Exception):
    """The work is left for `retry`."""


class Blocked(Unfinished):
    pass


class Exhausted(Unfinished):
    def __init__(self, step: Step, endpoint: "Endpoint") -> None:
        super().__init__(f"{step.name} kept failing: {step.error}")
        self.step, self.endpoint = step, endpoint


@dataclass
class Endpoint:
    name: str
    slots: AbstractAsyncContextManager[object]
    blocked: str | None = None
    stopped: asyncio.Event = field(default_factory=asyncio.Event)
    resume_at: float = 0.0
    answers: int = 0
    exhausted_in_silence: int = 0

    def answered(self) -> None:
        self.answers, self.exhausted_in_silence = self.answers + 1, 0

    def block(self, reason: str) -> Blocked:
        self.blocked = self.blocked or reason
        self.stopped.set()
        return Blocked(self.blocked)

    async def wait(self, until: float) -> None:
        while not self.blocked and (remaining := max(until, self.resume_at) - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.stopped.wait(), remaining)


def name_of(key: object) -> str:
    """For an endpoint where it is stored, since its address may hold a secret."""
    return digest(ascii(key).encode())


def target_of(model: Model) -> str:
    return url_of(model) or f"{model.provider}:{model.model}@{model.revision}"


def step_of(model: Model, body: bytes, reply: Reply, started: datetime) -> Step:
    price = price_of(model, reply.usage, reply.served_model, started)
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


class Caller:
    def __init__(self, connections: Connections, options: RunOptions, budget: Budget) -> None:
        self.connections, self.options, self.budget = connections, options, budget
        self._endpoints: dict[object, Endpoint] = {}

    def endpoint(self, model: Model) -> Endpoint:
        if model.endpoint not in self._endpoints:
            limit = concurrency_limit(model)
            slots = asyncio.Semaphore(limit) if limit else nullcontext()
            self._endpoints[model.endpoint] = Endpoint(name_of(model.endpoint), slots)
        return self._endpoints[model.endpoint]

    async def ask(self, model: Model, body: bytes, *, suspect: bool = False) -> Step:
        """For one call among several, which keeps its own tries."""
        tries: list[Attempt] = []
        step = await self.call(model, body, tries, suspect=suspect)
        return replace(step, earlier_tries=[vars(one) for one in tries[:-1]]) if tries[1:] else step

    async def call(self, model: Model, body: bytes, attempts: list[Attempt], *, suspect: bool = False) -> Step:
        """Adds each try to `attempts`. A `suspect` request has failed before, so it says little of the endpoint."""
        endpoint, not_before = self.endpoint(model), 0.0
        answers_before = endpoint.answers
        for number in range(self.options.max_attempts):
            await endpoint.wait(not_before)
            reply, step = await self._try(model, body, endpoint)
            attempts.append(Attempt(step.started_at, reply.outcome, reply.cause, reply.status, reply.error))
            if reply.outcome in ("answered", "failed"):
                endpoint.answered()
                return step
            if reply.outcome == "blocked":
                raise endpoint.block(f"{step.target} blocks further calls ({reply.cause}): {reply.error}")
            if reply.retry_after_s is None:
                wait = min(_FIRST_WAIT_S * 2**number, _LONGEST_WAIT_S) * random.uniform(0.75, 1.25)
                not_before = time.monotonic() + wait
            elif reply.retry_after_s > LONGEST_RETRY_AFTER_S:
                raise endpoint.block(f"{step.target} asks to wait {reply.retry_after_s:,.0f} s: {reply.error}")
            else:
                endpoint.resume_at = max(endpoint.resume_at, time.monotonic() + reply.retry_after_s)
        if endpoint.answers == answers_before:
            in_silence = await self._count_silence(endpoint, not suspect or reply.cause == "rate_limit")
            if reply.cause == "unreachable" or in_silence >= _DOWN_AFTER:
                raise endpoint.block(f"{step.target} is not answering: {reply.error}")
        raise Exhausted(step, endpoint)

    async def _count_silence(self, endpoint: Endpoint, more: int) -> int:
        endpoint.exhausted_in_silence += more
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
