"""Executes one frozen configuration on one input. Experiments, retries and replays all come through here."""

import os
import time
from dataclasses import dataclass
from typing import Any

from onrecord.domain.calls import Model
from onrecord.domain.cases import Roles, Row
from onrecord.domain.content import Content
from onrecord.domain.executions import Attempt, Site, Step
from onrecord.domain.ids import timestamp
from onrecord.domain.prompts import Prompt, variables_of
from onrecord.domain.secrets import secret_values
from onrecord.domain.values import encode, is_blank
from onrecord.providers import build_request, freeze_model
from onrecord.workflows.director import Ask, Director
from onrecord.workflows.host import Hosts
from onrecord.workflows.journal import Journal, Result


def result_of(step: Step) -> Result:
    return Result(None if step.cause else step.text, step.cause, step.error, step.latency_ms)


@dataclass(frozen=True)
class PromptAdapter:
    """One prompt, one model, one call."""

    prompt: Prompt
    model: Model  # with the candidate's params laid over its own
    roles: Roles

    def check_params(self) -> None:
        freeze_model(self.model)
        build_request(self.model, self.prompt.messages, self.model.params)

    def request(self, row: Row) -> dict[str, Any]:
        messages = self.prompt.render(**variables_of(row, self.roles))
        return build_request(self.model, messages, self.model.params)

    async def execute(self, journal: Journal, row: Row, ask: Ask) -> Result:
        return result_of(journal.step(await ask(self.model, encode(self.request(row)))))


@dataclass(frozen=True)
class ColumnAdapter:
    """The answer already stands in the dataset."""

    column: str

    async def execute(self, journal: Journal, row: Row, ask: Ask) -> Result:
        journal.note("lacking", "Its answer stood in a column, so there is nothing to run again.")
        if is_blank(row.get(self.column)):
            return Result(cause="empty", error=f"The row has no value under {self.column!r}.")
        return Result(row[self.column])


def start_of(types: Any = None) -> dict[str, Any]:
    """What an execution sees beside its input: the clock, and the input's Python types."""
    return {"start": time.time(), "utc_offset_s": time.localtime().tm_gmtoff, "types": types}


@dataclass(frozen=True)
class WorkflowAdapter:
    """The user's own function, from its frozen source."""

    code: dict[str, Any]
    site: Site

    async def run(self, hosts: Hosts, director: Director, saw: list[Content]) -> Result:
        """`saw` is the input, which is a dataset's row or recorded arguments, and then the `start`."""
        journal, host = director.journal, await hosts.of(self.code, self.site)
        journal.secrets = secret_values(os.environ)
        start, began = saw[1].value, timestamp()
        job = {"input": saw[0].value, "is_row": saw[0].slot == "row", "types": start["types"], "clock": start}
        if director.mode != "retry":
            journal.summary.attempts.append(Attempt(began, "started"))
        outcome = await host.run(job, director)
        if files := sorted({*director.files_read, *host.files_read}):
            journal.add("files_read", files)
        journal.summary.subjects = list(dict.fromkeys([*journal.summary.subjects, *outcome.get("subjects", [])]))
        if "lacks" in outcome and not director.stopped:
            return Result(cause="not_allowed", error=outcome["lacks"])
        return director.conclude(outcome, outcome["latency_ms"])


Adapter = PromptAdapter | ColumnAdapter | WorkflowAdapter
