"""Runs today's code on one past execution's record."""

import ast
from functools import cache
from pathlib import PurePath

from onrecord.assets.design import StoredParts
from onrecord.domain.content import Content
from onrecord.domain.executions import ELSEWHERE, Setup, Step, WorkflowExecution
from onrecord.executions.departures import Side, departure
from onrecord.executions.recorded import derived_journal, evidence_of, lacking_in
from onrecord.readers.code_reach import Definitions
from onrecord.workflows.adapters import WorkflowAdapter
from onrecord.workflows.conversation import ProcessEnded
from onrecord.workflows.director import Director
from onrecord.workflows.host import CannotLoad, Hosts
from onrecord.workflows.journal import Journal, Result
from onrecord.workflows.obstacles import calls_inside_tools
from onrecord.workflows.packages import Recorded, package_changes, this_runtime
from onrecord.workflows.reenactment import Ask
from onrecord.workflows.source import Source, seconds_of

_LACKS_SOMETHING = (
    "Its record lacks something, such as an earlier turn that the process kept in memory: "
    "even its own code does not do the same on it."
)
_GOVERNED = {f"onrecord.{name}" for name in ("prompt", "policy", "complete", "acomplete")}


def _names_a_changed_file(texts: set[str], then: dict[str, str], now: dict[str, str]) -> bool:
    """Whether code with these strings may read a frozen file that changed, by its name or as in f"{name}.sql"."""
    changed = [PurePath(name) for name in then.keys() | now.keys() if then.get(name) != now.get(name)]
    ends = {text.rpartition("/")[2].removeprefix("*") for text in texts}
    return any(ends & ({file.name, file.suffix, file.parent.name} - {""}) for file in changed)


class BacktestCases:
    def __init__(self, parts: StoredParts, hosts: Hosts) -> None:
        self.parts, self.store, self.hosts = parts, parts.store, hosts
        self._definitions = cache(lambda code_id: Definitions(parts[code_id].spec["files"]))
        self._is_todays_work = cache(self._is_todays_work_uncached)

    async def run(self, adapter: WorkflowAdapter, journal: Journal, ask: Ask, live: list[str]) -> Result:
        """`live` names the reads that the user wants as they are today."""
        source = self.store.get(WorkflowExecution, journal.execution.source_execution_id or "")
        evidence, setup = evidence_of(self.store, source), self.store.get(Setup, source.setup_id)
        if lacking := lacking_in(source, evidence):
            return Result(cause="not_replayable", error=" ".join(lacking))
        then = Side.among(source.cause, evidence)
        if gap := await self._gap_in_record(source, setup, evidence, then, ask):
            return Result(cause="incomplete", error=f"{_LACKS_SOMETHING} {gap}")
        today = {*live, *self._todays_steps(setup, journal.setup, then.steps)}
        director = Director(self.store, journal, "backtest", ask, Source(evidence, seconds_of(source), live=today))
        result, conditions = await adapter.run(self.hosts, director, evidence)
        journal.add("conditions", conditions)
        return result

    def _todays_steps(self, then: Setup, now: Setup, steps: list[Step]) -> set[str]:
        """Names the steps that a backtest is there to test: model calls, and tools that are new or hold a model."""
        with_model = {step.within for step in calls_inside_tools(steps)}
        old, new = (setup.configuration.code.id if setup.configuration.code else "" for setup in (then, now))
        tools = {step.name for step in steps if step.read_only}
        changed = {name for name in tools if name in with_model or self._is_todays_work(old, new, name)}
        return changed | {step.name for step in steps if step.kind == "model"}

    def _is_todays_work_uncached(self, old: str, new: str, tool: str) -> bool:
        then, now = self._definitions(old), self._definitions(new)
        nodes = [node for one in now.behind(tool) for node in ast.walk(one.node)]
        texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
        if _names_a_changed_file(texts, *(self.parts[code_id].spec.get("data", {}) for code_id in (old, new))):
            return True
        if any(isinstance(node, ast.Attribute) and ast.unparse(node) in _GOVERNED for node in nodes):
            return True
        # A tool that cannot be found by its name, such as a lambda, has changed if any code has.
        return then.shape(tool) != now.shape(tool) if now.shape(tool) else self.parts[old].spec != self.parts[new].spec

    async def _gap_in_record(
        self, source: WorkflowExecution, setup: Setup, evidence: list[Content], then: Side, ask: Ask
    ) -> str | None:
        """Plays the source back, and says what it does otherwise if neither chance nor a known change explains that."""
        if setup.site == ELSEWHERE:
            return None
        frozen, gaps = self.parts.of_setup(setup).build(), []
        assert isinstance(frozen, WorkflowAdapter)
        for _ in range(2):
            journal = derived_journal(self.store, source, setup, origin="replay")  # it is never stored
            director = Director(self.store, journal, "replay", ask, Source(evidence, seconds_of(source)), playback=True)
            try:
                result, conditions = await frozen.run(self.hosts, director, evidence, allowing=False)
            except (CannotLoad, ProcessEnded):
                return None
            packages = package_changes(Recorded.of(self.store, setup), this_runtime(), conditions.get("modules"))
            is_explained = packages.used or conditions["files"] or conditions["variables"] or conditions["left_out"]
            if is_explained or result.cause not in (None, "incomplete"):
                return None
            gaps.append(result.error or departure(then, Side.unsealed(journal, result, conditions), is_scored=False))
            if gaps[-1] is None:
                return None
        return gaps[0] if gaps[0] == gaps[1] else None
