"""Decides which of an interrupted execution's stored results its next attempt may use."""

import re
from collections.abc import Hashable
from typing import Any

from onrecord.domain.executions import Step
from onrecord.workflows.journal import Journal
from onrecord.workflows.tape import Tape, key_of, standing

_OUTAGE_CLASS = re.compile(r"Connect|Time[dD]?[oO]ut|Operational|Interface|Unavailable|URLError|gaierror|SSL|Proxy")
_OUTAGE_STATUS = re.compile(r"(?i)(?:HTTP|status|client error|server error)\D{0,12}(?:5\d\d|40[138]|429)\b")


def is_outage(outcome: dict[str, Any]) -> bool:
    """Whether a call raised because it did not get through, and not because of what it found."""
    raised = outcome.get("raised")
    return bool(raised and (_OUTAGE_CLASS.search(raised["class"]) or _OUTAGE_STATUS.search(outcome["error"][:200])))


def usable_results(journal: Journal, *, keep_failures: bool) -> tuple[Tape, list[Step], set[Hashable]]:
    """Gives the results to use again, the failed steps that are tried anew, and the keys of all that is.

    A failure that the workflow got past is part of its story. One that nothing successful followed may have been
    an outage.
    """
    steps = {step.started_at + step.name: step for step in standing(journal.steps) if not step.transient}
    results: list[tuple[str, Step | dict[str, object], bool]] = []
    for piece in journal.stored:
        if piece.slot in ("state", "artifact"):
            results.append((piece.slot, piece.value, "raised" in piece.value))
        elif piece.slot == "step" and steps.get(piece.value["started_at"] + piece.value["name"]) == Step(**piece.value):
            results.append(("step", Step(**piece.value), "cause" in piece.value))
    failures = []
    while results and results[-1][2] and not keep_failures:
        failures.append(results.pop()[:2])
    tape = Tape(
        [value for _, value, _ in results if isinstance(value, Step)],
        [(slot, value) for slot, value, _ in results if isinstance(value, dict)],
    )
    keys = {key_of(value) if isinstance(value, Step) else (slot, value["name"]) for slot, value in failures}
    return tape, [value for _, value in failures if isinstance(value, Step)], keys
