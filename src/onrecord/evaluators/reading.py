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
from onrecord.domain.values import as_text, canonical, decode, encode, in_key_order, is_blank
from onrecord.evaluators.call_templates import broken_calls, calls_in_template
from onrecord.evaluators.calls import LONGEST_LITERAL, Call, calls_among
from onrecord.evaluators.citations import without_citations
from onrecord.evaluators.final_answers import Marked, final_answer
from onrecord.evaluators.strict_json import STRICT_JSON

_FENCE = re.compile(r"(?<![`~])(`{3,9}+(?!`)|~{3,9}+(?!~))(?:[\w+#-]*+[ \t]*+\r?\n|json\b)?(.*?)\1", re.DOTALL)
_BOLD = re.compile(r"(?<![A-Za-z0-9*)])\*\*(?=[^\s*])((?:[^*]|\*(?!\*)|(?<=\w)\*\*(?=\w))+?)(?<=\S)\*\*(?![0-9(])")
_STRUCK = re.compile(r"(?<!\S)~~(?=[^\s~])[^~\n]+(?<=\S)~~(?![~\w])")
_WRAPPED = re.compile(
    r"(\*{1,3}|`)(?=\S)((?:(?!\1).)+)(?<=\S)\1(\.?)|(_{1,2})(?=[^\s_])([^_]*[ A-Z\d][^_]*)\4", re.DOTALL
)
_JSON_OPENS = re.compile(r"""\{\s*["'}]|\[\s*(?:[-\d"'{\[\]]|true|false|null)""")
_ANSWER_FIELDS = ("finalanswer", "answer", "answerchoice", "choice", "selectedoption", "correctoption")
_MARKUP = "`~* \r\n"
_OPENS_WITH_JSON = re.compile(r"[*\s]*+(?:(?:`{3,}+|~{3,}+)\w*+\s*+|`)?(?=[\[{])")
_BRACKET = re.compile(r""""(?:[^"\\]|\\.)*+"?|[\[\]{}]""", re.DOTALL)
_GIVES_A_REASON = re.compile(
    r",? (?:because|since|weil|denn|parce que|car|porque|perché|потому что) |, (?:as|which|da) |，因为"
)
_SUMS_UP = re.compile(r"\(?(?:yes|no|true|false|[A-J])\)?\.?", re.IGNORECASE)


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
        """Returns the answer without citations, code fences, bold type and what is struck out."""
        if self.value is not None:
            return as_text(in_key_order(self.value))
        if not isinstance(self.output, str):
            return self.whole
        bare = without_markup(self.uncited if self.is_code else _STRUCK.sub("", self.uncited) or self.uncited)
        return bare if bare == self.uncited else without_citations(bare, indexes=self.is_code).strip()

    @cached_property
    def final(self) -> str | None:
        """Returns the final answer, where the text marks one."""
        if isinstance(self.value, dict):
            fields = {key.lower().replace("_", ""): value for key, value in self.value.items()}
            return Said(next((fields[key] for key in _ANSWER_FIELDS if key in fields), None)).text or None
        return without_markup(self._marked.answer) if self._marked else None

    @cached_property
    def _marked(self) -> Marked | None:
        return final_answer(self.text) if isinstance(self.output, str) and self.value is None else None

    @cached_property
    def final_phrase(self) -> str:
        """Returns the final answer without a reason that follows it in the same sentence."""
        return _GIVES_A_REASON.split(self.final or "", maxsplit=1)[0]

    @cached_property
    def closing_answer(self) -> str | None:
        """Returns the final answer if the text ends with it, as a worked solution does."""
        return self.final if self._marked and not self.text[self._marked.end :].strip(" \n.$\\])") else None

    @cached_property
    def conclusion(self) -> str:
        """Returns the final answer and what follows it, without the reasoning that led there.

        A bare yes, no or option only sums up what was said before, so then it returns all of the text.
        """
        if not self.final or _SUMS_UP.fullmatch(self.final_phrase):
            return self.text
        return self.final + (f"\n{self.text[self._marked.end :]}" if self._marked else "")

    @cached_property
    def blocks(self) -> list[str]:
        """Returns what each code fence holds."""
        return [fence[2].strip("\r\n") for fence in _FENCE.finditer(self.whole)]

    @cached_property
    def value(self) -> Any:
        """Returns the JSON object or list that the whole answer is, or None."""
        if isinstance(self.output, dict | list | tuple):
            return self.output
        if not (opening := _OPENS_WITH_JSON.match(self.whole)):
            return None
        end = _end_of_structure(self.whole, opening.end())
        is_all = without_citations(f"It.\n{self.whole[end:].lstrip(_MARKUP)}").strip(_MARKUP + ".") == "It"
        return structure_in(self.whole[opening.end() : end]) if is_all else None

    @cached_property
    def values(self) -> list[Any]:
        """Returns each different JSON object or list in the answer. Those in a fence or a final answer go first."""
        if self.value is not None:
            return [self.value]
        for texts in ([self.final or ""], self.blocks):
            if found := [one for text in texts for one in _structures_within(text)]:
                break
        else:  # a citation may look like a list, and a text inside an object may look like a citation
            found = [one for one in _structures_within(self.whole) if isinstance(one, dict)]
            found += [one for one in _structures_within(self.uncited) if isinstance(one, list)]
        return list({canonical(one): one for one in found}.values())

    def structure_like(self, wanted: Any) -> tuple[Any, str | None]:
        """Returns the answer's one object or list, whichever is wanted, or None; and a remark for the reason.

        Where structured output is a forced tool call, the object is that call's arguments.
        """
        shape, name = (dict, "object") if isinstance(wanted, dict) else (list | tuple, "list")
        found = [one for one in self.values if isinstance(one, shape)]
        if len(found) > 1:
            return None, f"The answer holds {len(found)} different JSON {name}s, and marks none as final."
        if found:
            return found[0], None if self.value is not None else f"Took the JSON {name} in the text as the answer."
        if shape is dict and self.calls and len(self.calls) == 1:
            return self.calls[0].arguments, f"Took the arguments of the call to {self.calls[0].name} as the answer."
        return None, f"The answer holds no complete JSON {name}."

    @cached_property
    def calls(self) -> list[Call] | None:
        """Returns the tool calls that the answer spells out, as JSON or in a chat template's tags."""
        if self.value is not None:
            return calls_among(self.value) or None
        spelled = (call for one in _structures_within(self.whole) for call in calls_among(one) or [])
        return calls_in_template(self.whole) or list(spelled) or broken_calls(self.whole) or None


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
    if "'" in text and len(text) <= LONGEST_LITERAL:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError, BadInput):
            return decode(encode(ast.literal_eval(text)))
    return None


def _structures_within(text: str) -> list[Any]:
    """Returns the outermost objects and lists in a text. A part of one that is broken or cut off does not count."""
    found, end = [], 0
    while opening := _JSON_OPENS.search(text, end):
        end = _end_of_structure(text, opening.start())
        if (value := structure_in(text[opening.start() : end])) is not None:
            found.append(value)
    return found


def _end_of_structure(text: str, start: int) -> int:
    depth = 0
    for bracket in _BRACKET.finditer(text, start):
        depth += (bracket[0] in "[{") - (bracket[0] in "]}")
        if not depth:
            return bracket.end()
    return len(text)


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
