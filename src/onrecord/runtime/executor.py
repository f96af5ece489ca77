"""Executes one frozen configuration on one input. Experiments, retries and replays all come through here."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from onrecord.domain.calls import Model
from onrecord.domain.cases import Roles, Row
from onrecord.domain.executions import Step
from onrecord.domain.prompts import Prompt, variables_of
from onrecord.domain.values import encode
from onrecord.providers import build_request, freeze_model
from onrecord.runtime.sealing import Result

Ask = Callable[[Model, bytes], Awaitable[Step]]


@dataclass(frozen=True)
class PromptAdapter:
    """One prompt, one model, one call."""

    prompt: Prompt
    model: Model  # with the candidate's params laid over its own
    roles: Roles

    @property
    def declared(self) -> dict[str, Any]:
        return self.model.params

    def check_params(self) -> None:
        freeze_model(self.model)
        build_request(self.model, self.prompt.messages, self.declared)

    def request(self, row: Row) -> dict[str, Any]:
        messages = self.prompt.render(**variables_of(row, self.roles))
        return build_request(self.model, messages, self.declared)

    async def execute(self, row: Row, ask: Ask) -> Result:
        step = await ask(self.model, encode(self.request(row)))
        return Result(None if step.cause else step.text, step.cause, step.error, [step], step.latency_ms)


@dataclass(frozen=True)
class ColumnAdapter:
    """The answer already stands in the dataset."""

    column: str
    declared: tuple[()] = ()

    async def execute(self, row: Row, ask: Ask) -> Result:
        if row.get(self.column) is None:
            return Result(cause="empty", error=f"The row has no value under {self.column!r}.")
        return Result(row[self.column])


Adapter = PromptAdapter | ColumnAdapter
