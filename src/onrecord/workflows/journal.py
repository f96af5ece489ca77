"""An execution in progress: what has happened in it, and what of that is not yet stored."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from onrecord.domain.calls import Usage
from onrecord.domain.content import Content, ContentRef
from onrecord.domain.executions import Attempt, Setup, Step, WorkflowExecution, config_hash
from onrecord.domain.ids import timestamp
from onrecord.domain.secrets import credentials_for_vendor, redact, secrets_among
from onrecord.domain.thinking import as_compared
from onrecord.domain.values import as_text, canonical, encode, encode_own, printable
from onrecord.providers.budget import charge_for
from onrecord.store.store import Store
from onrecord.store.writing import Write
from onrecord.workflows.warning import warn_once


@dataclass
class Summary:
    """The content that every view of an execution needs."""

    case_id: str | None = None
    subjects: list[str] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    output: Any = None
    error: str | None = None
    decision: Any = None
    of_workflow: bool = False  # then an output may hold an `answer` and a `context`

    @classmethod
    def read(cls, value: dict[str, Any] | None) -> Self:
        summary = cls(**value or {})
        summary.attempts = [Attempt(**one) for one in (value or {}).get("attempts", [])]
        return summary

    def same_output(self, other: Self) -> bool:
        """Tells whether two executions gave the same, apart from a model's thinking."""
        return canonical([as_compared(self.output), self.error]) == canonical([as_compared(other.output), other.error])


@dataclass(frozen=True)
class Result:
    """How an execution ended. It failed if it has a `cause`."""

    output: Any = None
    cause: str | None = None
    error: str | None = None
    latency_ms: float | None = None
    decision: Any = None


def billed(steps: Iterable[Step]) -> list[Step]:
    """The model calls, less those that were turned away unread."""
    turned_away = ("unreachable", "rate_limit", "bad_request", "unknown_model", "bad_key", "quota")
    return [
        step
        for step in steps
        if step.kind == "model" and step.source != "recorded" and (step.usage or step.cause not in turned_away)
    ]


def total_cost(steps: Sequence[Step]) -> float | None:
    """Unknown if any call's cost is unknown, or if no call was seen."""
    costs = [step.cost_usd for step in billed(steps)]
    return None if not costs or None in costs else math.fsum(cost or 0 for cost in costs)


class Journal:
    def __init__(self, execution: WorkflowExecution, setup: Setup, summary: Summary) -> None:
        self.execution, self.setup, self.summary = execution, setup, summary
        self.secrets: Sequence[str] = ()
        self._is_clean = execution.trace_id is not None  # a trace's secrets were taken out on arrival
        self.stored: list[Content] = []  # by earlier attempts
        self.steps: list[Step] = []
        self.changes: dict[str, Any] = {}  # to the record, at its next write
        self._pending: list[Content] = []
        self._saw, self._spent = list(execution.saw), execution.spent_usd
        self._summary_written = b""
        self._findable_by: set[tuple[str, str]] = set()  # an execution is erased whole, so it needs each entry once
        self._written = execution.content_count  # pieces that are stored, or on their way

    @classmethod
    def reopen(cls, store: Store, execution: WorkflowExecution) -> Self:
        pieces = store.pieces(execution.id)
        summary = Summary.read(next(piece for piece in reversed(pieces) if piece.slot == "summary").value)
        journal = cls(execution, store.get(Setup, execution.setup_id), summary)
        journal.stored = [piece for piece in pieces if not piece.erased]
        journal.steps = [Step(**piece.value) for piece in journal.stored if piece.slot == "step"]
        return journal

    def add(self, slot: str, value: Any, lookups: Iterable[tuple[str, str]] = ()) -> None:
        self._pending.append(Content.of_bytes(slot, self.cleaned(value), lookups))

    def cleaned(self, value: Any) -> bytes:
        """As it is stored. A secret that a workflow is handed once is taken out wherever it turns up later."""
        if self.summary.of_workflow:
            self._learn_secrets(value)
        return self._redacted(encode(value))

    def _learn_secrets(self, value: Any) -> None:
        if self._is_clean:
            return
        if found := {*secrets_among(value), *credentials_for_vendor(value)}.difference(self.secrets):
            self.secrets = [*self.secrets, *found]

    def _redacted(self, data: bytes) -> bytes:
        return redact(data.decode(), self.secrets).encode() if self.secrets else data

    def _plain(self, value: Any) -> str:
        """Gives a subject or a decision as a search entry holds it."""
        if (text := redact(as_text(value), self.secrets)) != as_text(value):
            warn_once(
                f"The subject or the decision of {self.execution.workflow} holds a secret, which is not stored. A "
                "search or an erasure by it will not find this execution. Name a field that holds an id."
            )
        return text

    def see(self, slot: str, value: Any, lookups: Iterable[tuple[str, str]] = ()) -> None:
        """Adds content that is part of the frozen configuration."""
        position = self._written + len(self._pending)
        self.add(slot, value, lookups)
        commitment = self._pending[-1].commitment.hex()
        self._saw.append(ContentRef(owner=self.execution.id, position=position, commitment=commitment))

    def step(self, step: Step) -> Step:
        self.steps.append(step)
        self._spent += charge_for(step)
        if step.kind == "model" and isinstance(step.request, str) and isinstance(step.response, str | None):
            if self.summary.of_workflow:
                self._learn_secrets(step.request)
                self._learn_secrets(step.text)
            self._pending.append(Content.of_bytes("step", self._redacted(encode_own(step.stored()))))
        else:
            self.add("step", step.stored())
        return step

    def note(self, kind: str, text: str) -> None:
        """Adds to `lacking`, `strays` or `obstacles`."""
        self.changes[kind] = list(
            dict.fromkeys([*self.changes.get(kind, getattr(self.execution, kind)), printable(text)])
        )

    def write(self, event: str) -> Write:
        """All that is new. Set `execution` to the stored record before the next write."""
        summary = self.summary
        value = vars(summary) | {"attempts": [vars(attempt) for attempt in summary.attempts]}
        all_text = isinstance(summary.output, str | None) and isinstance(summary.decision, str | None)
        if (encoded := (encode_own if all_text else encode)(value)) != self._summary_written:
            if summary.of_workflow:
                self._learn_secrets([summary.output, summary.error])
            decided = [] if summary.decision is None else [("decision", self._plain(summary.decision).casefold())]
            entries = [*(("subject", self._plain(subject)) for subject in summary.subjects), *decided]
            lookups = [entry for entry in entries if entry not in self._findable_by]
            self._findable_by.update(lookups)
            self._pending.append(Content.of_bytes("summary", self._redacted(encoded), lookups))
            self._summary_written = encoded
        changes = self.changes | {"saw": list(self._saw), "setup_id": self.setup.id, "spent_usd": self._spent}
        pending, self._pending = self._pending, []
        self._written += len(pending)
        return Write(event, self.execution.model_copy(update=changes), pending, self.execution)

    def seal(self, result: Result) -> Write:
        calls = [step for step in self.steps if step.kind == "model"]
        paid = billed(calls)
        usages, usage = [step.usage for step in paid if step.usage], None
        if usages and len(usages) == len(paid):
            usage = Usage(**{name: sum(one[name] for one in usages) for name in usages[0]})
        self.changes = {
            "status": "FAILED" if result.cause else "SUCCEEDED",
            "config_hash": config_hash(self.setup, self._saw),
            "finished_at": timestamp(),
            "cause": result.cause,
            "served_models": list(dict.fromkeys(step.served_model for step in calls if step.served_model)),
            "usage": usage,
            "cost_usd": total_cost(calls),
            "latency_ms": None if result.cause else result.latency_ms,
            "cut_off": any(step.cut_off for step in calls),
            "reused": any(step.source == "reused" for step in calls),
        } | self.changes
        self.summary.output, self.summary.error, self.summary.decision = result.output, result.error, result.decision
        return self.write("execution.sealed")
