"""The roles that a dataset's columns play, and the case that an evaluator sees."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Role = Literal["id", "question", "context", "expected", "subject"]
Roles = dict[Role, str]  # role -> column
Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Case:
    """One answer to be scored."""

    input: Mapping[str, Any]  # the dataset's row, or the workflow's arguments
    output: Any  # the answer: text, or whatever a workflow returned under `answer`
    expected: Any = None  # one acceptable answer, or a list of them
    question: Any = None
    context: Any = None  # one passage, a list of passages, or any JSON value
