"""Text in segments, each with the element that marks it: what was removed, added, or found unsupported."""

import re
from difflib import SequenceMatcher
from typing import Any, Literal

from onrecord.domain.values import as_text

Segment = tuple[Literal["", "del", "ins", "mark"], str]

_WORDS, _LINES = re.compile(r"\w+|\s+|."), re.compile(r".*\n|.+")
_MOST_TOKENS = 1200  # matching takes quadratic time or worse
_CONTEXT = 400  # characters kept on each side of a change
_LONGEST = 200_000


def word_diff(a: str, b: str) -> list[Segment]:
    """Marks the changes by word, a longer change by line, and past that as one removal and one addition."""
    return [(kind, _shortened(kind, text)) for kind, text in _diff(a, b, [_WORDS, _LINES]) if text]


def _diff(a: str, b: str, splitters: list[re.Pattern[str]]) -> list[Segment]:
    if not splitters or not a or not b:
        return [("del", a), ("ins", b)]
    left, right = splitters[0].findall(a), splitters[0].findall(b)
    head = _shared(left, right)
    tail = _shared(left[head:][::-1], right[head:][::-1])
    old, new = left[head : len(left) - tail], right[head : len(right) - tail]
    if max(len(old), len(new)) > _MOST_TOKENS:
        middle = _diff("".join(old), "".join(new), splitters[1:])
    else:
        middle = _matched(old, new)
    return [("", "".join(left[:head])), *middle, ("", "".join(left[len(left) - tail :]))]


def _shared(a: list[str], b: list[str]) -> int:
    return next((n for n, (one, other) in enumerate(zip(a, b, strict=False)) if one != other), min(len(a), len(b)))


def _matched(old: list[str], new: list[str]) -> list[Segment]:
    segments: list[Segment] = []
    removed = added = ""
    for tag, i, j, k, m in SequenceMatcher(str.isspace, old, new).get_opcodes():
        was, now = "".join(old[i:j]), "".join(new[k:m])
        if tag == "equal" and not (was == " " and removed and added):  # a lone space would cut a phrase into words
            segments += [("del", removed), ("ins", added), ("", was)]
            removed = added = ""
        else:
            removed, added = removed + was, added + now
    return [*segments, ("del", removed), ("ins", added)]


def _shortened(kind: str, text: str) -> str:
    keep = _LONGEST // 2 if kind else _CONTEXT
    if len(text) <= 3 * keep:
        return text
    return f"{text[:keep]}\n[… {len(text) - 2 * keep:,} {'more' if kind else 'unchanged'} characters …]\n{text[-keep:]}"


def marked_claims(output: Any, evaluations: list[dict[str, Any]]) -> list[Segment]:
    """Marks the claims in an answer that an evaluator found unsupported. Returns nothing if there are none."""
    answer = as_text(output.get("answer", output) if isinstance(output, dict) else output)
    spans = {
        (claim["start"], claim["end"])
        for result in evaluations
        if result["evaluator_type"] == "groundedness" and not result["check_for"]
        for claim in result["details"].get("unsupported", [])
        if answer[claim["start"] : claim["end"]] == claim["text"]
    }
    segments: list[Segment] = []
    done = 0
    for start, end in sorted(spans):
        if end > done:
            segments += [("", answer[done:start]), ("mark", answer[max(start, done) : end])]
            done = end
    return [*segments, ("", answer[done:])] if segments else []
