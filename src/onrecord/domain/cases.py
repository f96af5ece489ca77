"""The roles that a dataset's columns play, and the case that an evaluator sees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from onrecord.domain.conversations import question_in
from onrecord.domain.thinking import without_thinking

Role = Literal["id", "question", "context", "expected", "subject"]
Roles = dict[Role, str]  # role -> column
Row = dict[str, Any]


def only_these(roles: Roles) -> Roles:
    """Returns a choice of columns in which no other role is given, not even by a column's name."""
    return dict.fromkeys(get_args(Role), "") | roles


class CaseStep(dict[str, Any]):
    """A step as an evaluator sees it. `step.name` and `step["name"]` are the same."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"A step has no {name!r}. It has {', '.join(self)}.") from None


@dataclass(frozen=True, slots=True)
class Case:
    """One answer to be scored. Making a case sets a model's thinking apart, so that no evaluator sees it as said."""

    input: Mapping[str, Any]  # the dataset's row, or the workflow's arguments
    output: Any  # the answer: text, or whatever a workflow returned under `answer`
    expected: Any = None  # one acceptable answer, or a list of them
    question: Any = None  # of a conversation, the last user turn
    context: Any = None  # one passage, a list of passages, or any JSON value
    response: Any = None  # the output as it is stored, with any thinking
    steps: Sequence[CaseStep] = ()  # the execution's model calls, tool calls and retrievals, in order

    def __post_init__(self) -> None:
        object.__setattr__(self, "question", question_in(self.question))
        if self.response is None:
            object.__setattr__(self, "response", self.output)
            object.__setattr__(self, "output", without_thinking(self.output))
