"""Executes one frozen configuration on one input. Experiments, retries and replays all come through here."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from onrecord.domain.calls import Message, Model
from onrecord.domain.cases import Roles, Row
from onrecord.domain.content import Content
from onrecord.domain.errors import BadInput
from onrecord.domain.executions import ELSEWHERE, Attempt, Mode, Site, Step
from onrecord.domain.field_paths import cell_at
from onrecord.domain.ids import timestamp
from onrecord.domain.prompts import Prompt, variables_of
from onrecord.domain.secrets import REDACTED, secret_values
from onrecord.domain.values import encode, is_blank
from onrecord.providers import build_request, freeze_model, url_of
from onrecord.providers.wire import work_in
from onrecord.workflows.confinement import PLACEHOLDER_KEYS
from onrecord.workflows.director import Director
from onrecord.workflows.host import Hosts
from onrecord.workflows.journal import Journal, Result
from onrecord.workflows.packages import Runtime
from onrecord.workflows.reenactment import Ask
from onrecord.workflows.sandbox import Sandbox
from onrecord.workflows.source import environment_in
from onrecord.workflows.variables import todays_dotenv


class Conditions(TypedDict):
    """What one run of frozen code met with."""

    sandbox: Sandbox
    allow: list[str]
    left_out: list[str]  # why each statement that its import left out failed
    files: dict[str, str | None]  # those that are not as the source read them, with today's fingerprint
    variables: list[str]  # those that it read, and that the record does not hold
    secrets: list[str]  # the variables that it has by name alone, and that are not set here
    from_record: NotRequired[list[str]]  # in a backtest, the variables that only the record had
    modules: NotRequired[list[str]]  # in a replay, the top-level modules that it loaded
    fresh: dict[str, Any]  # the fields of a Fresh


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
        if acts := work_in(url_of(self.model), encode(self.bare_request())).acts:
            raise BadInput(f"The request {acts[0]}, which an experiment must not do. Take that out of `params`.")

    def bare_request(self) -> dict[str, Any]:
        """Gives a request that has the parameters and no case, and so raises BadInput for what is wrong with all."""
        roles = (message["role"] for message in self.prompt.messages if message["role"] != "tool")
        return build_request(self.model, [{"role": role, "content": "."} for role in roles], self.model.params)

    def messages(self, row: Row) -> list[Message]:
        return self.prompt.render(**variables_of(row, self.roles))

    def request(self, row: Row) -> dict[str, Any]:
        return build_request(self.model, self.messages(row), self.model.params)

    async def execute(self, journal: Journal, row: Row, ask: Ask) -> Result:
        return result_of(journal.step(await ask(self.model, encode(self.request(row)))))


@dataclass(frozen=True)
class ColumnAdapter:
    """The answer already stands in the dataset."""

    column: str

    async def execute(self, journal: Journal, row: Row, ask: Ask) -> Result:
        journal.note("lacking", "Its answer stood in a column, so there is nothing to run again.")
        if is_blank(answer := cell_at(row, self.column)):
            return Result(cause="empty", error=f"The row has no value under {self.column!r}.")
        return Result(answer)


def start_of(types: Any = None) -> dict[str, Any]:
    """Gives what an execution sees beside its input: the clock, and the input's Python types."""
    return {"start": time.time(), "utc_offset_s": time.localtime().tm_gmtoff, "types": types}


@dataclass(frozen=True)
class WorkflowAdapter:
    """The user's own function, from its frozen source."""

    code: dict[str, Any]
    site: Site
    rebuilt: Runtime | None = None  # what it runs on, if not on this installation

    async def load(self, hosts: Hosts, mode: Mode, saw: Sequence[Content] = ()) -> dict[str, Any]:
        """Imports the code, and gives what it declares. Raises CannotLoad."""
        async with hosts.of(self.code, self.site, mode, environment_in(saw)["at_import"]) as host:
            return host.described

    async def run(
        self, hosts: Hosts, director: Director, saw: Sequence[Content], *, allowing: bool = True
    ) -> tuple[Result, Conditions]:
        """`saw` is the input, which is a row or recorded arguments, then the `start`, then the rest of the record."""
        journal, mode = director.journal, director.mode
        # Whoever sent a record must not choose the variables of the operator's own code.
        is_foreign = journal.execution.received and self.site != ELSEWHERE
        recorded = environment_in([] if is_foreign else saw)
        dotenv = todays_dotenv(self.site.folder, self.site.root) if mode == "backtest" else None
        if dotenv is not None:  # what it no longer sets was taken out on purpose
            recorded["at_import"] |= recorded["from_dotenv"]
        at_import = (PLACEHOLDER_KEYS if director.playback and not recorded["at_import"] else {}) | recorded[
            "at_import"
        ]
        variables = at_import | recorded["variables"]
        frozen = journal.setup.configuration
        models = [frozen.params, [[key, frozen.models[key].digest] for key in frozen.replaces or ()]]
        async with hosts.of(self.code, self.site, mode, at_import, self.rebuilt, models=models) as host:
            journal.secrets = secret_values(os.environ)
            job = {
                "input": saw[0].value,
                "is_row": saw[0].slot == "row",
                "types": saw[1].value["types"],
                "clock": saw[1].value,
                "variables": variables,
                "files": list(recorded["files"]) if mode == "replay" else [],
                "allowing": allowing,
            }
            if mode != "retry":
                journal.summary.attempts.append(Attempt(timestamp(), "started"))
            director.source.start_clock()
            outcome = await host.run(job, director)
        director.made_ids(outcome.get("ids", []))
        files = director.files_read | outcome.get("files", {})
        conditions = Conditions(
            sandbox=host.described["sandbox"],
            allow=host.described["allow"],
            left_out=host.described["left_out"],
            files={path: now for path, now in files.items() if recorded["files"].get(path) != now},
            variables=[name for name in dict.fromkeys(director.variables_read) if name not in variables],
            secrets=[name for name, value in variables.items() if REDACTED in (value or "") and name not in os.environ],
            fresh=vars(director.source.fresh),
        )
        if "modules" in outcome:
            conditions["modules"] = outcome["modules"]
        if mode == "backtest":
            today = {*os.environ, *(dotenv or {})}
            conditions["from_record"] = [name for name, value in variables.items() if value and name not in today]
        journal.summary.subjects = list(dict.fromkeys([*journal.summary.subjects, *outcome.get("subjects", [])]))
        if "lacks" in outcome and not director.stopped:
            return Result(cause="not_allowed", error=outcome["lacks"]), conditions
        return director.conclude(outcome, outcome["latency_ms"]), conditions


Adapter = PromptAdapter | ColumnAdapter | WorkflowAdapter
