"""Finds the executions that show what a monitor noticed.

Nobody can tell from counts which of them would have come out otherwise without the change. That takes a backtest.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice

from onrecord.analysis.histories import BLOCK
from onrecord.analysis.silence import HOUR
from onrecord.domain.executions import EvaluationResult, WorkflowExecution
from onrecord.domain.monitors import NO_DECISION, RARE_DECISION, Cause, Finding, Move, Named
from onrecord.monitors.naming import name_at
from onrecord.monitors.readings import Ended, began_at, ended_before, ended_in, ingredients_of, readings_of
from onrecord.store.store import Store, batches


def affected_by(
    store: Store, workflow: str, finding: Finding, back: Finding | None, cause: Cause | None, end: int
) -> Iterator[str]:
    """Gives the ids of the executions that show a finding, until it went `back` or up to a position.

    Its start and its end are known to a block at best, so one more is taken at each. Where the cause is a version
    or a served model, earlier ones that used it are added, and those that still used the one before are left out.
    """
    if finding.study_id:
        yield from (one["execution_id"] for one in store.value(finding.study_id, "observations") if one["diverged"])
    elif cause and not finding.is_return:
        old = {*cause.replaced_versions, *cause.replaced_models}
        blamed = {*cause.versions, *cause.served_models} if cause.kind != "unknown" else set()
        just_before = islice(ended_before(store, workflow, finding.began, finding.earliest), BLOCK)
        start = min([finding.began, *(position for position, _ in just_before)])

        def is_touched(position: int, execution: WorkflowExecution) -> bool:
            used = ingredients_of(store, execution)
            return old.isdisjoint(used) and (position >= start or not blamed.isdisjoint(used))

        ended = _without_history(
            ended_in(store, workflow, finding.earliest, min(back.latest, end) if back else end), finding
        )
        for page in batches(one for position, one in ended if is_touched(position, one)):
            yield from showing(store, finding, page)


def _without_history(ended: Iterator[Ended], finding: Finding) -> Iterator[Ended]:
    """Leaves out what ran well before a change, and only arrived during it."""
    if first := next(ended, None):
        oldest = min(began_at(first[1]), datetime.fromisoformat(finding.since).timestamp()) - HOUR
        yield from (one for one in chain([first], ended) if began_at(one[1]) >= oldest)


def about_people(findings: Sequence[Finding]) -> Sequence[Finding]:
    """Leaves out a drift study beside other findings, since it replays executions from before the change."""
    return [one for one in findings if one.signal != "drift"] or findings


def showing(store: Store, finding: Finding, executions: Sequence[WorkflowExecution]) -> list[str]:
    """Gives the ids of those of the executions that are on the side to which a signal moved."""
    if finding.signal == "served_model":
        return [one.id for one in executions if finding.name in one.served_models]
    if finding.signal == "failure":
        return [one.id for one in executions if one.status == "FAILED"]
    if limit := finding.limit:
        values = {one.id: getattr(one, finding.name) for one in executions}
        return [key for key, value in values.items() if value is not None and limit.is_broken_by(value)]
    move, ids = finding.moves[0], [one.id for one in executions if one.status == "SUCCEEDED"]
    if family := finding.named:
        tests = [_test_for(store, family, one) for one in finding.moves if one.rose or one is move]
        names = {key: set(map(str.casefold, one.names[family])) for key, one in readings_of(store, ids).items()}
        return [key for key in ids if key in names and any(test(names[key]) for test in tests)]
    results = store.find(EvaluationResult, execution_id=ids, evaluator_id=finding.evaluator_id, check_for="")
    scores = {one.execution_id: one.scores.get(finding.name) for one in results}
    if finding.signal == "unscored":
        return [key for key in ids if key in scores and scores[key] is None]
    moved = {
        key
        for key, score in scores.items()
        if score is not None and (score - move.before) * (move.after - move.before) > 0
    }
    return [key for key in ids if key in moved]


def _test_for(store: Store, family: Named, move: Move) -> Callable[[set[str]], bool]:
    """Gives a test of whether an execution's decision or actions are on the side to which a share moved."""
    if move.key == NO_DECISION:
        return lambda names: (not names) == move.rose
    if move.key == RARE_DECISION:
        common = {name.casefold() for one in move.examples if (name := name_at(store, family, [one])) is not None}
        return lambda names: move.rose and bool(names - common)
    name = name_at(store, family, move.examples)
    return lambda names: name is not None and (name.casefold() in names) == move.rose
