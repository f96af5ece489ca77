"""Compares JSON values field by field, and lists of tool calls call by call."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from onrecord.domain.values import as_text, is_number
from onrecord.evaluators.calls import ANY, Call
from onrecord.evaluators.script import plain

_MISSING: Any = object()
_MOST_LISTED = 12
RIGHT_TOOL = 0.5  # a call with a wrong argument earns less than this


@dataclass
class Fields:
    """How the fields of an answer stand to the expected ones."""

    right: int = 0
    wrong: list[str] = field(default_factory=list)  # each is a sentence
    extra: list[str] = field(default_factory=list)  # the paths of keys that are not expected

    @property
    def share(self) -> float:
        return self.right / (self.right + len(self.wrong))

    def describe(self) -> str | None:
        extra = [f"Not expected: {', '.join(self.extra[:_MOST_LISTED])}."] if self.extra else []
        return " ".join([*_some(self.wrong), *extra]) or None


def _some(sentences: list[str]) -> list[str]:
    more = len(sentences) - _MOST_LISTED
    return [*sentences[:_MOST_LISTED], *([f"And {more} more."] if more > 0 else [])]


def compare_fields(given: Any, wanted: Any, case_sensitive: bool) -> Fields:
    """Compares each innermost value. Keys come in any order, and a list's items in theirs."""
    fields = Fields()

    def visit(given: Any, wanted: Any, path: str) -> None:
        if isinstance(wanted, dict) and (wanted or isinstance(given, dict)):
            given = given if isinstance(given, dict) else {}
            prefix = f"{path}." if path else ""
            for key in sorted(wanted):
                visit(given.get(key, _MISSING), wanted[key], prefix + key)
            fields.extra += [prefix + key for key in sorted(given) if key not in wanted]
            fields.right += not wanted
        elif isinstance(wanted, list | tuple) and (wanted or isinstance(given, list | tuple)):
            items = given if isinstance(given, list | tuple) else []
            for place, item in enumerate(wanted):
                visit(items[place] if place < len(items) else _MISSING, item, f"{path}[{place}]")
            fields.wrong += [f"{path}[{place}] is one item too many." for place in range(len(wanted), len(items))]
            fields.right += not wanted and not items
        elif given is _MISSING:
            fields.wrong.append(f"{path} is missing.")
        elif _same(given, wanted, case_sensitive):
            fields.right += 1
        else:
            fields.wrong.append(f"{path or 'It'} is {_shown(given)}, not {_shown(wanted)}.")

    visit(given, wanted, "")
    return fields


def _same(given: Any, wanted: Any, case_sensitive: bool) -> bool:
    if is_number(given) and is_number(wanted):
        return Decimal(as_text(given)) == Decimal(as_text(wanted))
    if isinstance(given, str) and isinstance(wanted, str) and not case_sensitive:
        return plain(given).strip().casefold() == plain(wanted).strip().casefold()
    return type(given) is type(wanted) and bool(given == wanted)


def _shown(value: Any) -> str:
    text = as_text([value])[1:-1]
    return text if len(text) <= 80 else text[:80] + "…"


def compare_calls(
    made: Sequence[Call], wanted: Sequence[Call], *, in_order: bool, case_sensitive: bool
) -> tuple[float, str]:
    """Returns the share of the calls that are right, and what is wrong. A call too many counts as one too few does."""
    faults = {
        (mine, theirs): _fault(call, expected, case_sensitive)
        for theirs, expected in enumerate(wanted)
        for mine, call in enumerate(made)
        if expected.name in (call.name, call.name.rpartition(".")[2], call.name.replace("_", "."))
    }
    credits = {pair: credit for pair, (credit, _) in faults.items()}
    pairs = _in_any_order(credits, wanted)
    kept = _in_order(credits, len(made), len(wanted)) if in_order else sum(map(credits.__getitem__, pairs))
    paired_made, paired_wanted = {mine for mine, _ in pairs}, {theirs for _, theirs in pairs}
    lines = [faults[pair][1] for pair in sorted(pairs) if credits[pair] < 1]
    lines += [f"Not called: {_spelled(call)}." for place, call in enumerate(wanted) if place not in paired_wanted]
    lines += [f"Not expected: {_spelled(call)}." for place, call in enumerate(made) if place not in paired_made]
    if kept < sum(map(credits.__getitem__, pairs)) - 1e-9:
        lines.append("The calls are out of order.")
    total = len(made) + len(wanted) - len(pairs)
    called = ", ".join(call.name for call in made[:_MOST_LISTED]) + "…" * (len(made) > _MOST_LISTED)
    return kept / total if total else 1.0, " ".join([f"Called {called or 'no tool'}.", *_some(lines)])


def _fault(call: Call, wanted: Call, case_sensitive: bool) -> tuple[float, str]:
    if wanted.arguments is ANY:
        return 1.0, ""
    given = {} if call.arguments is ANY else call.arguments
    if isinstance(given, dict) and isinstance(wanted.arguments, dict):  # null stands for an argument left out
        given = {key: None for key, value in wanted.arguments.items() if value is None} | {
            key: value
            for key, value in given.items()
            if key in wanted.arguments or not (value is None or key in call.defaults)
        }
    fields = compare_fields(given, wanted.arguments, case_sensitive)
    if not (mistakes := len(fields.wrong) + len(fields.extra)):
        return 1.0, ""
    return RIGHT_TOOL * (1 + fields.right) / (1 + fields.right + mistakes), f"In {call.name}: {fields.describe()}"


def _in_any_order(credits: dict[tuple[int, int], float], wanted: Sequence[Call]) -> list[tuple[int, int]]:
    """Pairs calls with expected ones, the best fits first. One that names only the tool takes what is left."""

    def paired() -> Iterator[tuple[int, int]]:
        used_made, used_wanted = set[int](), set[int]()
        for mine, theirs in sorted(credits, key=lambda pair: (-credits[pair], wanted[pair[1]].arguments is ANY)):
            if mine not in used_made and theirs not in used_wanted:
                used_made.add(mine)
                used_wanted.add(theirs)
                yield mine, theirs

    return list(paired())


def _in_order(credits: dict[tuple[int, int], float], made: int, wanted: int) -> float:
    """Returns the most credit that pairs can earn without crossing."""
    best = [0.0] * (wanted + 1)
    for mine in range(made):
        before = best[:]
        for theirs in range(wanted):
            best[theirs + 1] = max(best[theirs], before[theirs + 1], before[theirs] + credits.get((mine, theirs), 0))
    return best[-1]


def _spelled(call: Call) -> str:
    return call.name if call.arguments is ANY else f"{call.name}({_shown(call.arguments)})"
