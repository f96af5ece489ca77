"""Text, and contexts of any shape, cut into sentences."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from onrecord.domain.errors import BadInput
from onrecord.domain.values import as_text, decode, encode

LONGEST = 600  # characters; text that runs on is cut, so that a model can read all of it

_BOUNDARY = re.compile(
    r"""[.!?。！？।؟\n](?:(?<=[.!?])(?<![.!?].)[.!?]*["'”’)*_]*(?: ?\[\d+\])*(?=\s)|(?<![.!?])[」”]?)"""
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:(?<!')[A-Za-z]|feat|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Inc|Ltd|Co|vs?|approx|ca?|Art|Sec|Fig"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)|^\W*\d{1,2})\.$"
)


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each sentence or line."""
    start = 0
    for end in _ends(text):
        while end - start > LONGEST:
            limit = start + LONGEST
            cut = max(text.rfind(" ", start + LONGEST // 2, limit), 0) or limit
            yield start, cut
            start = cut
        yield start, end
        start = end


def _ends(text: str) -> Iterator[int]:
    start = 0
    for boundary in _BOUNDARY.finditer(text):
        end = boundary.end()
        is_number = text.endswith("No.", 0, end) and text[end + 1 : end + 2].isdigit()
        if boundary[0] != "." or not (is_number or _ABBREVIATION.search(text[max(start, end - 9) : end])):
            yield (start := end)
    yield len(text)


def context_sentences(context: Any) -> list[str]:
    found = (text[start:end].strip() for text in passages(context) for start, end in sentences(text))
    return list(filter(None, found))


def passages(value: Any, label: str = "") -> Iterator[str]:
    """Yields a context as plain text. In JSON, a record's short fields make one line, with their keys as words."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = _parsed(value.strip())
    if isinstance(value, list | tuple):
        for item in value:
            yield from passages(item, label)
    elif isinstance(value, dict):
        short: list[str] = []
        for key, item in value.items():
            spaced = re.sub(r"_|(?<=[a-z]{3})(?=[A-Z][a-z]{2})", " ", str(key))
            lines = passages(item, f"{label} {spaced}".strip())
            if isinstance(item, dict | list | tuple) or len(as_text(item)) > 60:
                yield from lines
            else:
                short += lines
        yield "; ".join(short)
    elif isinstance(value, bool) and label:
        yield f"{label}: {'yes' if value else 'no'}"
    elif value is not None:
        yield f"{label}: {as_text(value)}" if label else as_text(value)


def _parsed(text: str) -> Any:
    """Parses JSON, or a record as Python prints it, which is how many end up in a cell."""
    with suppress(ValueError, RecursionError):
        return decode(text)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError, BadInput):
        if text.startswith(("{'", "['", "[{'")):
            return decode(encode(ast.literal_eval(text)))
    return text
