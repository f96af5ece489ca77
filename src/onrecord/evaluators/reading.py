"""Reads an answer once, for every evaluator: its text, a marked final answer, its JSON and its tool calls.

A `Case` has already set the thinking apart. Nothing here changes what is stored.
"""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from onrecord.domain.cases import Case
from onrecord.domain.errors import BadInput
from onrecord.domain.metrics import Verdict
from onrecord.domain.thinking import place_in
from onrecord.domain.values import as_text, canonical, decode, encode, is_blank
from onrecord.evaluators.calls import Call, calls_among
from onrecord.evaluators.citations import without_citations
from onrecord.evaluators.final_answers import final_answer
from onrecord.evaluators.strict_json import STRICT_JSON

_FENCE = re.compile(r"(```+|~~~+)(?:[\w+#-]*[ \t]*\r?\n|json\b)?(.*?)\1", re.DOTALL)
_BOLD = re.compile(r"(?<![A-Za-z0-9*)])\*\*(?=[^\s*])((?:[^*]|\*(?!\*)|(?<=\w)\*\*(?=\w))+?)(?<=\S)\*\*(?![0-9(])")
_WRAPPED = re.compile(
    r"(\*{1,3}|`)(?=\S)((?:(?!\1).)+)(?<=\S)\1(\.?)|(_{1,2})(?=[^\s_])([^_]*[ A-Z\d][^_]*)\4", re.DOTALL
)
_JSON_OPENS = re.compile(r"""\{\s*["'}]|\[\s*(?:[-\d"'{\[\]]|true|false|null)""")
_BRACKET = re.compile(r""""(?:[^"\\]|\\.)*+"?|[\[\]{}]""", re.DOTALL)
_LONGEST_LITERAL = 100_000  # characters that are given to Python's own parser


class Said:
    """What one answer says. Each part is worked out when it is first asked for."""

    def __init__(self, output: Any, *, is_code: bool = False) -> None:
        self.output, self.is_code = output, is_code
        self.whole = as_text(output).strip()

    @cached_property
    def uncited(self) -> str:
        return without_citations(self.whole, indexes=self.is_code).strip()

    @cached_property
    def text(self) -> str:
        """Returns the answer without citations, code fences and bold type."""
        if not isinstance(self.output, str):
            return self.whole
        bare = without_markup(self.uncited)
        return bare if bare == self.uncited else without_citations(bare, indexes=self.is_code).strip()

    @cached_property
    def final(self) -> str | None:
        """Returns the final answer, where the text marks one."""
        marked = final_answer(self.text) if isinstance(self.output, str) and self.value is None else None
        return marked and without_markup(marked)

    @cached_property
    def blocks(self) -> list[str]:
        """Returns what each code fence holds."""
        return [fence[2].strip("\r\n") for fence in _FENCE.finditer(self.whole)]

    @cached_property
    def value(self) -> Any:
        """Returns the JSON object or list that the whole answer is, or None."""
        if isinstance(self.output, dict | list | tuple):
            return self.output
        found = structure_in(self.whole)
        return structure_in(self.text) if found is None else found

    @cached_property
    def values(self) -> list[Any]:
        """Returns each different JSON object or list in the answer. Those in a fence or a final answer go first."""
        if self.value is not None:
            return [self.value]
        for texts in ([self.final or ""], self.blocks, [self.uncited]):
            if found := {canonical(one): one for text in texts for one in _structures_within(text)}:
                return list(found.values())
        return []

    @cached_property
    def calls(self) -> list[Call] | None:
        """Returns the tool calls that the answer spells out, as JSON or in a chat template's tags."""
        return calls_among([self.value] if self.value is not None else _structures_within(self.uncited))


def without_markup(text: str) -> str:
    """Returns a text without code fences, bold type, and italics or backticks around the whole of it."""
    text = _BOLD.sub(r"\1", _FENCE.sub(lambda fence: fence[2].strip("\r\n"), text)).strip()
    wrapped = _WRAPPED.fullmatch(text)
    return (wrapped[5] or wrapped[2] + wrapped[3]) if wrapped else text


def structure_in(text: str) -> Any:
    """Returns the object or list that a text is, written as JSON or as Python prints it. Else returns None."""
    if not (text.startswith(("{", "[")) and text.endswith(("}", "]"))):
        return None
    with suppress(ValueError, RecursionError):
        return STRICT_JSON.decode(text)
    if "'" in text and len(text) <= _LONGEST_LITERAL:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError, BadInput):
            return decode(encode(ast.literal_eval(text)))
    return None


def _structures_within(text: str) -> list[Any]:
    """Returns the outermost objects and lists in a text. A part of one that is broken or cut off does not count."""
    found, end = [], 0
    while opening := _JSON_OPENS.search(text, end):
        depth, end = 0, len(text)
        for bracket in _BRACKET.finditer(text, opening.start()):
            depth += (bracket[0] in "[{") - (bracket[0] in "]}")
            if not depth:
                end = bracket.end()
                break
        if (value := structure_in(text[opening.start() : end])) is not None:
            found.append(value)
    return found


def with_thinking_noted(case: Case, verdict: Verdict) -> Verdict:
    """Says in a verdict that thinking was left out, and makes its offsets those of the stored response."""
    if case.output == case.response:
        return verdict
    note = (
        "The response is all thinking, with no answer after it."
        if is_blank(case.output)
        else "The model's thinking was left out."
    )
    details = verdict.details
    if isinstance(case.response, str) and isinstance(claims := details.get("unsupported"), list):
        places = [place_in(case.response, claim["start"], claim["end"]) for claim in claims]
        placed = [claim | {"start": start, "end": end} for claim, (start, end) in zip(claims, places, strict=True)]
        details = details | {"unsupported": placed}
    return replace(verdict, reason=f"{verdict.reason}\n{note}" if verdict.reason else note, details=details)
