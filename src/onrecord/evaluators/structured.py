"""Evaluators that give credit field by field to JSON, and call by call to an agent."""

from typing import Any, Literal

from pydantic import Field

from onrecord.domain.cases import Case, Role
from onrecord.domain.metrics import Verdict
from onrecord.domain.thinking import without_thinking
from onrecord.evaluators.base import Evaluator, Unscorable
from onrecord.evaluators.calls import Call, calls_among, calls_made, calls_written
from onrecord.evaluators.expectations import structure_of
from onrecord.evaluators.reading import Said
from onrecord.evaluators.structures import compare_calls, compare_fields


class _Structured(Evaluator):
    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"expected"})

    def finds_blank(self, value: Any) -> bool:
        """An empty list is a label here: no call is to be made, or no item found."""
        return not isinstance(value, list) and super().finds_blank(value)


class JsonMatch(_Structured):
    """Scores the share of the expected fields that the answer has right."""

    case_sensitive: bool = False

    def evaluate(self, case: Case) -> Verdict:
        if (wanted := structure_of(without_thinking(case.expected))) is None:
            raise Unscorable("The expected value is no JSON object or list. For a single value, use exact_match.")
        given, reason = Said(case.output).structure_like(wanted)
        if given is None:
            return self.scored(0.0, reason)
        fields = compare_fields(given, wanted, self.case_sensitive)
        return self.scored(fields.share, " ".join(filter(None, [reason, fields.describe()])) or None)


class ToolCalls(_Structured):
    """Scores the tools that were called, and their arguments, against the expected calls."""

    order: Literal["any", "strict"] = "any"
    ignore: list[str] = Field(default_factory=list)  # tools that may be called freely
    case_sensitive: bool = True

    def reads_steps(self, case: Case) -> bool:
        return True

    def evaluate(self, case: Case) -> Verdict:
        if (wanted := _calls_spelled(case.expected)) is None:
            raise Unscorable(
                'The expected value is no list of tool calls. Write [{"name": "refund", "arguments": {"amount": 20}}], '
                "the names alone, or [] for no call."
            )
        made = calls_made(case.steps, retrievals={call.name for call in wanted}) or Said(case.output).calls
        if not made and not case.steps:  # the answers stand in a dataset, spelled as the expected calls may be
            is_same_form = (
                isinstance(case.output, list | dict) or case.output == case.expected or "(" in str(case.output)
            )
            made = _calls_spelled(case.output) if is_same_form or structure_of(case.output) else None
        made, wanted = ([call for call in calls if call.name not in self.ignore] for calls in (made or [], wanted))
        return self.scored(
            *compare_calls(made, wanted, in_order=self.order == "strict", case_sensitive=self.case_sensitive)
        )


def _calls_spelled(value: Any) -> list[Call] | None:
    said = Said(without_thinking(value))
    if said.value is not None:
        return calls_among(said.value, bare_names=True)
    return said.calls or calls_written(said.text)
