"""What an evaluator sees of an execution."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

from onrecord.assets.design import StoredParts
from onrecord.domain.cases import Case, CaseStep, Role, Roles
from onrecord.domain.content import ContentRef
from onrecord.domain.conversations import conversation_in
from onrecord.domain.errors import BadInput
from onrecord.domain.executions import Setup, Step, WorkflowExecution
from onrecord.executions.views import step_view
from onrecord.providers.answers import calls_in
from onrecord.readers.roles import find_roles
from onrecord.workflows.journal import Summary
from onrecord.workflows.tape import standing


@lru_cache(maxsize=256)
def _roles_among(names: tuple[str, ...]) -> Roles:
    try:
        return find_roles(list(names), {})
    except BadInput:  # two arguments could play one role, and there is no `columns` to choose with
        roles: list[Role] = ["question", "context", "expected"]
        return {role: role for role in roles if role in names}


@dataclass(frozen=True)
class Answer:
    case: Case
    decision: Any = None
    decision_expected: Any = None  # a dataset's label, else what the source decided, else its own
    steps: Sequence[Step] = ()

    @classmethod
    def of(cls, given: Any, summary: Summary, expected: Any, question: Any, context: Any) -> Self:
        output = summary.output
        if isinstance(output, Mapping) and summary.of_workflow:
            context = output.get("context", context)
            if not (isinstance(expected, Mapping) and "answer" in expected):  # such a label is of the whole output
                output = output.get("answer", output)
        return cls(Case(given, output, expected, question, context), summary.decision, summary.decision)

    @classmethod
    def of_arguments(cls, given: Any, summary: Summary) -> Self:
        """Makes an answer from a workflow's arguments. A role is an argument, or a field of one."""
        arguments = given if isinstance(given, dict) else {"input": given}
        flat = {key: item for value in arguments.values() if isinstance(value, dict) for key, item in value.items()}
        flat |= arguments
        roles = {role: flat[name] for role, name in _roles_among(tuple(flat)).items()}
        question = roles.get("question", _asked_in(arguments))
        return cls.of(arguments, summary, roles.get("expected"), question, roles.get("context"))


def _asked_in(arguments: Mapping[str, Any]) -> Any:
    """Finds what a model was asked, where the input is its conversation or its prompt, as in a trace."""
    prompt = arguments.get("prompt")
    return conversation_in(arguments.get("messages")) or (prompt if isinstance(prompt, str) else None)


def case_steps(steps: Sequence[Step]) -> list[CaseStep]:
    """Returns the steps as `show` gives them, with each model's tool calls and without tries that were repeated."""
    return [
        CaseStep(step_view(vars(step) | {"calls": calls_in(step) if step.kind == "model" else None}))
        for step in standing(steps)
    ]


def answers_of(parts: StoredParts, executions: Sequence[WorkflowExecution]) -> dict[str, Answer]:
    """Maps each execution that is not erased to its answer.

    The label and question are the experiment's; the context is the candidate's.
    """
    store = parts.store
    references = [ref for execution in executions for ref in (execution.saw[0], execution.judged_by) if ref]
    rows = {place: piece.value for place, piece in store.at((ref.owner, ref.position) for ref in references).items()}
    owners = {key for execution in executions for key in (execution.id, execution.source_execution_id) if key}
    summaries = {key: pieces[-1].value for key, pieces in store.contents(owners, ["summary"]).items()}

    def role(name: Role, *sources: ContentRef | None) -> Any:
        for ref in filter(None, sources):
            if column := parts[ref.owner].roles.get(name):
                return (rows[ref.owner, ref.position] or {}).get(column)
        return None

    received = list({execution.setup_id for execution in executions if execution.received})
    setups = store.find(Setup, id=received) if received else ()
    traced = {setup.id for setup in setups if setup.configuration.adapter == "trace"}

    answers = {}
    for execution in executions:
        own, basis = execution.saw[0], execution.judged_by
        if (row := rows[own.owner, own.position]) is None or summaries[execution.id] is None:
            continue
        summary = Summary.read(summaries[execution.id])
        if own.owner.startswith(WorkflowExecution.prefix):
            answer = Answer.of_arguments(row, summary)
        else:
            label = role("expected", basis or own)
            answer = Answer.of(row, summary, label, role("question", basis, own), role("context", own, basis))
            decided = answer.case.response if summary.decision is None else summary.decision
            answer = replace(answer, decision=decided, decision_expected=label)
        if execution.source_execution_id and own.owner.startswith(WorkflowExecution.prefix):
            then = (summaries[execution.source_execution_id] or {}).get("decision")
            answer = replace(answer, decision_expected=then)
        if execution.setup_id in traced:  # no replay could decide again, so a score for it would only mislead
            answer = replace(answer, decision_expected=None)
        answers[execution.id] = answer
    return answers
