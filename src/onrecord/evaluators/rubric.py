"""A model's judgement by the user's own rubric."""

from typing import Any

from pydantic import Field, field_validator

from onrecord.domain.cases import Case
from onrecord.domain.errors import suggestion
from onrecord.evaluators.base import Resolver, Unscorable, UserDefined, named_file, references
from onrecord.evaluators.judging import Judged, reply_form


class Rubric(Judged, UserDefined):
    rubric: str
    columns: list[str] = Field(default_factory=list)  # shown beside the question, context and expected answer

    @field_validator("rubric")
    @classmethod
    def _written(cls, rubric: str) -> str:
        if not rubric.strip():
            raise ValueError("it is empty")
        return rubric

    @classmethod
    def resolve(cls, settings: dict[str, Any], resolver: Resolver) -> dict[str, Any]:
        if (path := named_file(settings.get("rubric"))) is not None:
            settings = settings | {"rubric": resolver.text(path)}
        return super().resolve(settings, resolver)

    def task(self) -> str:
        low, high = self.range
        return (
            f"Judge the answer by this rubric, and by nothing else.\n\n{self.rubric}\n\n"
            f"Unless the rubric sets out the scale itself, {high:g} means yes or fully, and {low:g} no or not at all.\n"
            + reply_form(low, high)
        )

    def exhibits(self, case: Case) -> dict[str, Any]:
        for name in self.columns:
            if name not in case.input:
                raise Unscorable(f"The case has no column {name!r}. {suggestion(name, case.input)}")
        return {
            "question": case.question,
            "context": case.context,
            "expected": references(case) if "expected" in self.needs else case.expected,
            **{f"column-{name}": case.input[name] for name in self.columns},
            "answer": case.output,
        }
