"""Reads what an execution recorded, and begins another execution from that record."""

from collections.abc import Sequence
from typing import Any

from onrecord.domain.content import Content
from onrecord.domain.executions import Setup, Step, WorkflowExecution
from onrecord.domain.ids import timestamp
from onrecord.domain.secrets import REDACTED
from onrecord.domain.values import encode
from onrecord.store.store import Store
from onrecord.workflows.journal import Journal, Summary

ERASED = "Its evidence was erased."


def steps_in(pieces: Sequence[Content]) -> list[Step]:
    return [Step(**piece.value) for piece in pieces if piece.slot == "step" and not piece.erased]


def evidence_of(store: Store, source: WorkflowExecution) -> list[Content]:
    """What it saw, the input first, and then its summaries and steps."""
    return [*store.seen(source.saw), *store.pieces(source.id, "summary", "step")]


def lacking_in(source: WorkflowExecution, evidence: Sequence[Content]) -> list[str]:
    return [ERASED] if any(piece.erased for piece in evidence) else source.lacking


def holds_redactions(evidence: Sequence[Content]) -> bool:
    """Whether the code would be handed "[redacted]" where it once had a secret."""
    handed = [piece.value for piece in evidence if piece.slot in ("input", "state")]
    handed += [step.response for step in steps_in(evidence) if step.kind == "tool"]
    return REDACTED.encode() in encode(handed)


def derived_journal(store: Store, source: WorkflowExecution, setup: Setup, **fields: Any) -> Journal:
    """Of a new execution that sees what the source saw."""
    execution = store.new(
        WorkflowExecution,
        **{"saw": source.saw, "workflow": source.workflow, **fields},
        setup_id=setup.id,
        received=source.received,
        judged_by=source.judged_by,
        source_execution_id=source.id,
        started_at=timestamp(),
    )
    then = Summary.read(store.value(source.id, "summary"))
    return Journal(execution, setup, Summary(then.case_id, then.subjects, of_workflow=then.of_workflow))
