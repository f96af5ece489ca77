"""Tool calls as open models and ReAct agents write them into their text, with the name outside the JSON."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from onrecord.evaluators.calls import Call, calls_written
from onrecord.evaluators.strict_json import STRICT_JSON

_NAME = r"([\w.-]++)"
_HEAD = re.compile(
    rf"""
      <(?:function|invoke)(?:=|\ name="){_NAME}"?>                                # Llama, Qwen
    | \[TOOL_CALLS\]{_NAME}(?:\[CALL_ID\]\w+)?(?:\[ARGS\]|(?=\{{))                # Mistral
    | \bto=functions\.{_NAME}[^{{\n]{{0,80}}?<\|message\|>                        # gpt-oss
    | ^Action:\ *+{_NAME}\s*+Action\ Input:
    """,
    re.MULTILINE | re.VERBOSE,
)
_PARAMETER = re.compile(rf'\s*+<param(?:eter)?(?:=| name="){_NAME}"?>\n?(.*?)\n?</param(?:eter)?>', re.DOTALL)
_TOOL_CODE = re.compile(r"```tool_code\n([^`]*)```")
_PRINTED = re.compile(r"^print\((.*)\)$", re.MULTILINE)
_OPENS_A_CALL = re.compile(r"(?:<tool_call>|\[TOOL_CALLS\]|<\|python_tag\|>)\s*+[\[{]")
_UNREADABLE = Call("(unreadable)", {})


def calls_in_template(text: str) -> list[Call]:
    """Returns the calls that a text names in a chat template's marks."""
    heads = list(_HEAD.finditer(text))
    ends = [*(head.start() for head in heads[1:]), len(text)]
    calls = [
        Call(head[head.lastindex or 0], _arguments(text[head.end() : end]))
        for head, end in zip(heads, ends, strict=False)
    ]
    blocks = (_PRINTED.sub(r"\1", block.strip()) for block in _TOOL_CODE.findall(text))
    return calls or [call for block in blocks for call in calls_written(block) or [_UNREADABLE]]


def broken_calls(text: str) -> list[Call]:
    """Returns a stand-in for a call that was begun and cannot be read, since that is not the same as no call."""
    return [_UNREADABLE] if _OPENS_A_CALL.search(text) else []


def _arguments(text: str) -> Any:
    if parameters := dict(_parameters(text)):
        return parameters
    text = text.strip()
    with suppress(ValueError, RecursionError):
        return STRICT_JSON.raw_decode(text)[0]
    return {} if text.startswith("</") else text.partition("\n")[0]


def _parameters(text: str) -> Iterator[tuple[str, Any]]:
    end = 0
    while found := _PARAMETER.match(text, end):
        value, end = found[2], found.end()
        with suppress(ValueError, RecursionError):
            value = STRICT_JSON.decode(value)
        yield found[1], value
