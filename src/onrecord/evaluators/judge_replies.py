"""Reads the verdict in a judge's reply. Slips in how its JSON is written are mended, and a score is never guessed."""

import json
import re
from contextlib import suppress
from typing import Any

from onrecord.domain.thinking import without_thinking
from onrecord.evaluators.base import Unscorable
from onrecord.evaluators.reading import structure_in, without_markup
from onrecord.evaluators.strict_json import STRICT_JSON

_NUMBER = r"-?\d+(?:\.\d+)?"
_OPENS = re.compile(r'\{\s*"')
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*+"|//[^\n]*|,(?=\s*+[}\]])|[{}]', re.DOTALL)
_ESCAPE = re.compile(r'(\\(?:["\\/n]|u[0-9a-fA-F]{4}|[bfrt](?![a-z])))|\\|[\x00-\x1f]')
# The form that was asked for, with quotation marks in the reason that were not escaped.
_LOOSE_REASON = re.compile(r'(\{\s*"reason":\s*")((?:(?!"\s*:).)*?)(",\s*"\w+":)', re.DOTALL)


def read_reply(text: str) -> dict[str, Any]:
    """Returns the one verdict in a reply. A score is never picked out of prose, nor chosen from among several."""
    body = without_thinking(text).strip()
    bare = without_markup(body)
    if alone := re.fullmatch(rf"(?:score: *)?({_NUMBER})", bare, re.IGNORECASE):
        return {"score": float(alone[1])}
    try:
        objects = [structure_in(bare) or {}] if bare.startswith("{'") else _objects_in(body)
    except (ValueError, RecursionError):
        # What parses inside a broken object may be a quotation from the answer.
        raise Unscorable(f"The judge's reply is not valid JSON: {text!r:.200}") from None
    found = [one | {"score": _unquoted(one["score"])} for one in objects if "score" in one]
    if not found:
        raise Unscorable(f"The judge's reply has no score: {text!r:.200}")
    if any(other["score"] != found[0]["score"] for other in found):
        raise Unscorable(f"The judge's reply has scores that disagree: {text!r:.200}")
    return found[-1]


def _unquoted(score: Any) -> Any:
    return float(score) if isinstance(score, str) and re.fullmatch(_NUMBER, score) else score


def _objects_in(text: str) -> list[dict[str, Any]]:
    found, end = [], 0
    while opening := _OPENS.search(text, end):
        try:
            value, end = STRICT_JSON.raw_decode(text, opening.start())
        except ValueError:
            value, text = _mended(text[opening.start() :])
            end = 0
        found.append(value)
    return found


def _mended(text: str) -> tuple[dict[str, Any], str]:
    """Returns the object that a text opens with, and the rest of the text. Raises ValueError if it is past mending."""
    with suppress(ValueError):
        return _leniently(text)
    if not (loose := _LOOSE_REASON.match(text)):
        raise ValueError("it is not the form that was asked for")
    value, rest = _leniently(loose[1] + re.sub(r'(?<!\\)"', r'\\"', loose[2]) + text[loose.end(2) :])
    if rest.strip("` \n"):
        raise ValueError("the reason may go on")
    return value, rest


def _leniently(text: str) -> tuple[dict[str, Any], str]:
    """Allows raw line breaks and LaTeX's backslashes in a string, comments, and a comma after the last item."""
    pieces, depth, done = [], 0, 0
    for piece in _PIECE.finditer(text):
        depth += (piece[0] == "{") - (piece[0] == "}")
        kept = _ESCAPE.sub(lambda found: found[1] or json.dumps(found[0])[1:-1], piece[0])
        pieces += [text[done : piece.start()], "" if piece[0][0] in ",/" else kept]
        done = piece.end()
        if not depth:
            break
    return STRICT_JSON.decode("".join(pieces)), text[done:]
