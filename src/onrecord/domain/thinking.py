"""Tells a reasoning model's thinking from its answer, where a server returns both in one text."""

import re
from collections.abc import Callable
from typing import Any

Span = tuple[int, int]

_THINK = r"(?:\w{1,8}:)?think(?:ing)?"
# Each opening mark with its closing one. Only a block's own closing mark ends it.
_PAIRS = {
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "thinking...\n": "...done thinking.",  # as Ollama's command line prints it
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
_OPENING = re.compile(
    rf"\s*+(?:<(?P<tag>{_THINK}|thoughts?|reasoning|reflection|scratchpad)>"
    rf"|(?P<mark>{'|'.join(map(re.escape, _PAIRS))}))",
    re.IGNORECASE,
)
_AROUND_THE_ANSWER = re.compile(
    r"(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>|<\|(?:begin_of_solution|START_RESPONSE)\|>"
)
_ANSWER_ENDS = re.compile(r"<\|(?:return|end|end_of_solution|END_RESPONSE)\|>\s*$")
_CODE = r"```.*?```|`[^`\n]*`"
_TAGS = rf"(?:(?P<opens><{_THINK}>)|(?P<closes></{_THINK}>|\[/think\]|◁/think▷))(?! (?:tags?|tokens?|and)\b)"
_IN_PROSE = re.compile(rf"{_CODE}|{_TAGS}", re.IGNORECASE | re.DOTALL)
_IN_JSON = re.compile(rf'"(?:[^"\\]|\\.)*+"?|{_TAGS}', re.IGNORECASE | re.DOTALL)
_MAY_THINK = re.compile(r"[<\[◁]|\.\.\.done thinking")
_SPACE = re.compile(r"\s*")


def answer_spans(text: str) -> list[Span]:
    """Returns the stretches of a text that are not thinking. Thinking that was cut off leaves none."""
    if not _MAY_THINK.search(text):
        return [(0, len(text))]
    start = _after_opening_blocks(text)
    end = len(text)
    if wrapper := _AROUND_THE_ANSWER.match(text, start):
        start = _after_space(text, wrapper.end())
        end = ending.start() if (ending := _ANSWER_ENDS.search(text, start)) else end
    spans: list[Span] = []
    opened = None
    for tag in (_IN_JSON if text.startswith(("{", "[{"), start) else _IN_PROSE).finditer(text, start, end):
        if tag["opens"] and opened is None:
            opened = tag.start()
        elif tag["closes"]:
            if opened is not None:
                spans.append((start, opened))
            elif not spans and not text[tag.end() : end].strip() and start:  # the closing tag once more
                spans.append((start, tag.start()))
            # Otherwise the opening tag was in the server's prompt template, and all so far is thinking.
            start, opened = tag.end() if spans else _after_space(text, tag.end()), None
    is_cut_off = opened is not None and text.endswith("\n", 0, opened)
    spans.append((start, opened if opened is not None and is_cut_off else end))
    spans = [(a, b) for a, b in spans if text[a:b].strip()]
    if spans and spans[-1][1] < len(text):
        spans[-1] = spans[-1][0], spans[-1][0] + len(text[slice(*spans[-1])].rstrip())
    return spans


def _after_opening_blocks(text: str) -> int:
    start = 0
    while opening := _OPENING.match(text, start):
        mark = f"</{opening['tag']}>" if opening["tag"] else _PAIRS.get(opening["mark"].lower(), "</think>")
        closing = re.compile(re.escape(mark), re.IGNORECASE).search(text, opening.end())
        start = _after_space(text, closing.end()) if closing else len(text)
    return start


def _after_space(text: str, start: int) -> int:
    space = _SPACE.match(text, start)
    return space.end() if space else start


def without_thinking(value: Any) -> Any:
    """Returns a JSON value with the thinking taken out of each text in it."""
    return _each_text(value, _answer_in)


def as_compared(value: Any) -> Any:
    """Returns an output or decision as a replay compares it: without thinking, unless there is nothing else.

    Two responses that were cut off while thinking are not the same answer.
    """
    return _each_text(value, lambda text: _answer_in(text) or text)


def _answer_in(text: str) -> str:
    return "".join(text[start:end] for start, end in answer_spans(text))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if type(value) is dict:
        return {key: _each_text(item, change) for key, item in value.items()}
    return [_each_text(item, change) for item in value] if type(value) is list else value


def place_in(response: str, start: int, end: int) -> Span:
    """Turns offsets in the answer into offsets in the whole response."""
    shifts, passed = [], 0
    for first, last in answer_spans(response):
        shifts.append((passed, first - passed))
        passed += last - first
    return (
        start + max((shift for at, shift in shifts if at <= start), default=0),
        end + max((shift for at, shift in shifts if at < end), default=0),
    )
