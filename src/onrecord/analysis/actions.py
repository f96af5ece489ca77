"""Compares what two executions did. Amounts, ids and short labels count, and the wording of prose does not."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from onrecord.analysis.fresh import Fresh
from onrecord.domain.secrets import words_of
from onrecord.domain.values import as_text, canonical, decode, is_number

_WORD = re.compile(r"[^\W\d_]+")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")  # scripts that put no space between words
_CODE = re.compile(r"\s*(?i:insert\s+into|delete\s+from|update\s+\S+\s+set)\b|.*\s--?[a-z]+[ =]|[^<\n]*\w ?= ?\S")
_CURRENCY = r"[$€£¥₹]|\b(?:USD|EUR|GBP|CHF)\b"
_NUMBER = r"\d(?:[\d,.]*\d)?"
_AMOUNT = re.compile(rf"(?:{_CURRENCY}) ?({_NUMBER})|({_NUMBER}) ?(?:{_CURRENCY}|dollars|euros|pounds)")
_BREAK = re.compile(r"\n|[a-z][.!?] [A-Z]")
_NAMES_OF_PROSE = {"body", "comment", "content", "description", "explanation", "message", "note", "notes", "reason"}
_NAMES_OF_PROSE |= {"rationale", "reply", "subject", "summary", "text", "title"}
_NAMES_OF_ORDERS = {"action", "category", "cmd", "code", "command", "decision", "label", "outcome", "script", "sql"}
_NAMES_OF_ORDERS |= {"statement", "status", "verdict"}
_NAMES_OF_SEARCHES = {"keywords", "q", "queries", "query", "question", "search"}
_SELECT = re.compile(r"\s*(?i:select|with)\s.*\b(?i:from)\b", re.DOTALL)
_KEY = re.compile(r"[\d@]")
_TIMING = re.compile(
    r"(\b(?:elapsed|latency|took)(?:_?m?s|_?seconds)?$)|elapsed|latency|duration|seconds|time|_m?s$", re.IGNORECASE
)
_ATTACHMENT = re.compile(r"[A-Za-z0-9+/]{400,}=*")  # bytes, which are stored as base64


@dataclass(frozen=True)
class Action:
    """A call for a side effect: one that a workflow made, or one that a model asked for."""

    name: str
    arguments: Any

    @cached_property
    def fields(self) -> dict[str, Any]:
        return dict(fields_of(self.arguments))


@dataclass(frozen=True)
class ActionChanges:
    lines: list[str]  # each completes "It called …"
    material: bool  # more than wording changed


def fields_of(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each scalar in a JSON value with its path. Text that holds JSON is read as JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = decode(value)
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields_of(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from fields_of(item, f"{path}[{index}]")
    else:
        yield path, value


def _last_word(path: str) -> str:
    return next(reversed(words_of(path)), "")


def is_prose(value: Any, path: str) -> bool:
    """Whether the value of a field is a sentence or a document, and not a label, a name, an address or a command."""
    if not isinstance(value, str) or _CODE.match(value) or _last_word(path) in _NAMES_OF_ORDERS:
        return False
    words = [word for word in _WORD.findall(value) if not word[0].isupper()]
    spaces, ends_sentence = len(value.split()) - 1, value.rstrip().endswith((".", "!", "?"))
    is_long = spaces >= (4 if _last_word(path) in _NAMES_OF_PROSE or _BREAK.search(value) else 11) and len(words) >= 3
    is_sentence = spaces >= 2 and len(words) >= 2 and ends_sentence
    return is_long or is_sentence or len(_UNSPACED.findall(value)) >= 12 or bool(_ATTACHMENT.fullmatch(value))


def without_search_text(action: Action, *, only_reads: bool) -> Action:
    """Gives the action with each text that it searches for reduced to the numbers and ids in that text.

    A search is an argument with such a name as `query`, or any phrase that is given to a tool which only reads.
    """

    def reduced(path: str, value: Any) -> Any:
        if not isinstance(value, str) or _CODE.match(value) or _SELECT.match(value):
            return value
        words = value.split()
        is_phrase = len(words) > 1 and any(map(str.islower, words))  # and no person's name
        is_search = _last_word(path.rstrip("[]0123456789")) in _NAMES_OF_SEARCHES or (only_reads and is_phrase)
        keys = sorted({word.strip(".,?!").casefold() for word in words if _KEY.search(word)})
        return " ".join(["a search", *keys]) if is_search else value

    return Action(action.name, {path: reduced(path, value) for path, value in action.fields.items()})


def _amounts_in(prose: str) -> set[str]:
    written = (before or after for before, after in _AMOUNT.findall(prose))
    return {re.sub(r"[.,]00$|[.,](?=\d{3})", "", amount) for amount in written}


def _is_measured(value: Any, path: str) -> bool:
    """Whether a field holds how long something took. Nobody decides on a duration of 0.48213."""
    timing = is_number(value) and _TIMING.search(path)
    return bool(timing and (timing[1] or (value != round(value, 4) and 0 <= value < 1e6)))


def _says_the_same(then: Any, now: Any, path: str, fresh: Fresh) -> bool:
    if _is_measured(then, path) and _is_measured(now, path):
        return True
    if is_number(then) and is_number(now) and Decimal(repr(then)) == Decimal(repr(now)):
        return True
    if all(value is None or is_prose(value, path) for value in (then, now)):
        old, new = _amounts_in(then or ""), _amounts_in(now or "")
        return old <= new or new <= old  # a rewording may leave an amount out, but does not replace one
    return fresh.same(then, now)


def changed_fields(then: Action, now: Action, fresh: Fresh) -> list[str]:
    paths = dict.fromkeys([*then.fields, *now.fields])
    return [path for path in paths if not _says_the_same(then.fields.get(path), now.fields.get(path), path, fresh)]


def same_action(then: Action, now: Action, fresh: Fresh) -> bool:
    return then.name == now.name and not changed_fields(then, now, fresh)


def compare_actions(then: Sequence[Action], now: Sequence[Action], fresh: Fresh) -> ActionChanges:
    """Says how the actions differ. Their order is no difference, since parallel calls end in any order."""
    gone, new = list(then), list(now)

    def pair_off(alike: Callable[[Action, Action], bool]) -> Iterator[tuple[Action, Action]]:
        for action in list(new):
            if old := next((one for one in gone if one.name == action.name and alike(one, action)), None):
                gone.remove(old)
                new.remove(action)
                yield old, action

    list(pair_off(lambda old, action: fresh.same(old.arguments, action.arguments)))
    reworded = [f"{old.name} with other wording" for old, _ in pair_off(lambda a, b: same_action(a, b, fresh))]
    changed = [_other_arguments(old, action, fresh) for old, action in pair_off(lambda *_: True)]
    had, has = ({action.name for action in side} for side in (then, now))
    changed += [f"{one.name} once more" if one.name in had else f"{one.name}, which the source did not" for one in new]
    changed += [f"{one.name} once less" if one.name in has else f"no {one.name}, which the source did" for one in gone]
    return ActionChanges(list(dict.fromkeys(changed + reworded)), bool(changed))


def _other_arguments(then: Action, now: Action, fresh: Fresh) -> str:
    def shown(action: Action, path: str) -> str:
        return as_text(action.fields.get(path))[:80] or "nothing"

    paths = changed_fields(then, now, fresh)[:3]
    changes = "; ".join(f"{path or 'input'}: {shown(then, path)} then, {shown(now, path)} now" for path in paths)
    return f"{now.name} with other arguments ({changes})"


def contested(samples: Sequence[Sequence[Action]], fresh: Fresh) -> list[set[bytes]]:
    """Gives, for each sample of one execution, the traits of its actions that not all of the samples have.

    A trait is a tool, an argument's value, or having an argument's highest value.
    """
    facts: list[list[tuple[str, str, Any]]] = [
        [(one.name, path, value) for one in actions for path, value in [("", ""), *one.fields.items()]]
        for actions in samples
    ]
    facts = [[one for one in some if fresh.without_clock(as_text(one[2])) == as_text(one[2])] for some in facts]
    facts = [[one for one in some if not _is_measured(one[2], one[1])] for some in facts]
    highest: dict[tuple[str, str], float] = {}
    for name, path, value in (fact for some in facts for fact in some if is_number(fact[2])):
        highest[name, path] = max(value, highest.get((name, path), value))
    traits = [
        {canonical(fact) for fact in some if not is_prose(fact[2], fact[1])}
        | {canonical(fact[:2]) for fact in some if is_number(fact[2]) and fact[2] == highest[fact[:2]]}
        | {canonical(count) for count in Counter(one.name for one in actions).items()}
        for some, actions in zip(facts, samples, strict=True)
    ]
    shared = set.intersection(*traits)
    return [some - shared for some in traits]
