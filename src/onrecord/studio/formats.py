"""How values read on a page. Figures come from analysis/wording.py, as they do everywhere."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from markupsafe import Markup, escape

from onrecord.analysis import wording
from onrecord.analysis.drift import ONE_REPLAY
from onrecord.analysis.measures import RESERVED_NAMES
from onrecord.domain.conversations import (
    asked_in,
    pictures_in,
    question_in,
    readable,
    shown,
    transcript,
    without_base64,
)
from onrecord.domain.ids import short_id
from onrecord.domain.metrics import COST, LATENCY
from onrecord.domain.monitors import MonitorSettings
from onrecord.domain.replays import ABANDONED
from onrecord.domain.values import as_text
from onrecord.evaluators.catalog import BUILT_IN
from onrecord.evidence.registry import kind_of
from onrecord.monitors.wording import settings_in_words
from onrecord.present.outline import clip, pin
from onrecord.replays.decisions import percent
from onrecord.studio import differences, plots, scales

FOLDERS = {
    "exp": "experiments",
    "cand": "candidates",
    "lb": "leaderboards",
    "cmp": "comparisons",
    "exe": "executions",
    "rpl": "replays",
    "study": "studies",
    "asset": "assets",
    "cal": "calibrations",
    "smp": "samples",
    "alert": "alerts",
}

# Each state's tone, and its words where they are not its own name. The tone also picks the badge's symbol.
_STATES = {
    "good": {
        **dict.fromkeys(("COMPLETED", "SUCCEEDED", "reproduced", "stable", "passed", "active", "better", "same")),
        **dict.fromkeys(("within_tolerance", "other_wording")),
        "clear": "Clear lead",
        "live": None,
        "accepted": None,
        "delivered": None,
        "watching": None,
        "accept": "Accepted",
    },
    "warn": {
        **dict.fromkeys(("inconclusive", "incomplete", "not_replayable", "paused", "changed", "held", "other_answer")),
        "too_close": "Too close to call",
        "unfinished": None,
        "interrupted": None,
        "waiting": None,
        "dropped": None,
    },
    "bad": {
        **dict.fromkeys(("FAILED", "failed", "diverged", "drifted", "regressed", "worse", "other_choice")),
        "reject": "Rejected",
        "rejected": None,
        "open": None,
    },
    "busy": dict.fromkeys(("RUNNING", "QUEUED")),
}
_BADGES = {state: (tone, words) for tone, states in _STATES.items() for state, words in states.items()}
_FILE_PLACE = re.compile(
    r"^The (?:definition|options|prompt)"
    r"(?: \((?:(?P<part>candidate|evaluator|prompt)s(?:\[(?P<number>\d+)\].*?|\.(?P<name>.+?))|(?P<key>.*?))\))?: ",
    re.MULTILINE,
)
_METRICS = {
    LATENCY: "Latency",
    COST: "Cost",
    "decision_share": "Share of the commonest decision",
    "action_share": "Share of the action that varies most",
    "token_f1": "Token F1",
    "json_match": "JSON match",
    "json_schema": "JSON schema",
}
_FILE_WORDS = {
    LATENCY: "latency",
    COST: "cost",
    "`name`": "name",
    "`columns`": "“What each column is”",
    "`evaluators`": "“How answers are scored”",
    "`max_drop`": "“Most quality to give up”",
    "`repeats`": "“Tries of each case”",
    "`stop_early`": "“Stop early”",
}
_FILE_WORD = re.compile(rf"(?<!\w)(?:{'|'.join(_FILE_WORDS)})(?!\w)")
_CAUSES = {
    "bad_key": "The key to the model was refused",
    "bad_request": "The request was rejected",
    "quota": "The account's quota was used up",
    "rate_limit": "Rate limited",
    "refused": "The model declined",
    "empty": "The answer was empty",
    "unreachable": "The model could not be reached",
    "exception": "The application raised an error",
    "not_allowed": "It was not allowed to run",
}
_BUILT_IN = {*BUILT_IN, *RESERVED_NAMES, "hallucination"}


def words(name: str) -> str:
    return name.replace("_", " ").replace(".", " ").capitalize()


def state(name: str) -> tuple[str, str]:
    tone, own = _BADGES.get(name, ("plain", None))
    return tone, own or words(name)


def cause(name: str) -> str:
    """Says in words why a call or an execution failed."""
    return _CAUSES.get(name) or words(name)


def metric(name: str) -> str:
    """Words a built-in metric's name for people, and leaves a name that the user chose as they wrote it."""
    return _METRICS.get(name) or (words(name) if name in _BUILT_IN else name)


def url(record_id: str) -> str:
    return f"/{FOLDERS.get(record_id.partition('_')[0], 'records')}/{record_id}"


def is_record_id(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch("[a-z]+_[0-9a-f]{28}", value) is not None


def address(path: str, **query: Any) -> str:
    given = {name: value for name, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, doseq=True, errors='backslashreplace')}" if given else path


def day(moment: str) -> str:
    parsed = datetime.fromisoformat(moment)
    return f"{parsed.day} {parsed:%b %Y}"


def when(moment: str | None) -> Markup:
    if not moment:
        return Markup()
    return Markup('<time datetime="{}">{}, {} UTC</time>').format(f"{moment[:19]}Z", day(moment), moment[11:16])


def pretty(value: Any, indent: str = "") -> str:
    """Writes indented JSON with each number as it was written. Text alone stays text."""
    if not isinstance(value, dict | list) or not value:
        return as_text([value])[1:-1] if indent else as_text(value)
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + pretty(item, inner) for item in value) + f"\n{indent}]"
    pairs = (f"{inner}{pretty(key, inner)}: {pretty(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(pairs) + f"\n{indent}}}"


def gist(value: Any) -> Any:
    """Picks the part of an input or output that a person would read first."""
    if isinstance(value, dict):
        firsts = ("answer", "question", "input", "messages")
        value = next((item for key, item in value.items() if key.casefold() in firsts), value)
    return question_in(value) or without_base64(value)


def plainly(text: str | None) -> Markup:
    """Renders a ranking's reason, a warning or a refusal, in the page's words for an experiment file's keys."""
    return prose(_FILE_WORD.sub(lambda word: _FILE_WORDS[word[0]], text or ""))


def prose(text: str | None) -> Markup:
    """Renders one of the product's own messages, with its `commands` set as code."""
    return Markup(re.sub(r"`([^`\n]{1,200})`", r"<code>\1</code>", str(escape(text or ""))))


def without_file_places(refusal: str) -> str:
    """Rewords the places in a refusal, since whoever filled in a form never saw an experiment file."""

    def named(place: re.Match[str]) -> str:
        if place["part"]:
            return f"{words(place['part'])} {place['name'] or int(place['number']) + 1}: "
        return f"{words(place['key'])}: " if place["key"] else ""

    return _FILE_PLACE.sub(named, refusal)


def settings(params: dict[str, Any]) -> str:
    """Lists a model's parameters in words, such as "temperature 0, max tokens 200"."""
    return ", ".join(f"{name.replace('_', ' ')} {as_text(value)}" for name, value in params.items())


def effects_text(steps: list[dict[str, Any]]) -> str:
    """Lists each side effect that an execution called for, with its arguments."""
    effects = (one for one in steps if one["kind"] == "tool" and not one.get("read_only"))
    return "\n".join(f"{one['name']} {pretty(one.get('request'))}" for one in effects)


def asset_text(asset: dict[str, Any]) -> str:
    spec = asset["spec"]
    if asset["kind"] == "code" and "files" in spec:
        return "\n".join(f"# {name}\n{as_text(source)}" for name, source in spec["files"].items())
    if asset["kind"] == "packages" and "packages" in spec:
        return "\n".join(
            [f"Python {spec['python']}", *(f"{key}=={one['version']}" for key, one in spec["packages"].items())]
        )
    return transcript(spec["messages"]) if "messages" in spec else pretty(spec.get("text", spec))


def in_a_prompt(column: str) -> str:
    """Writes a column's name as a template must, which for a name with spaces is not the name alone."""
    return column if column.isidentifier() else f"row[{json.dumps(column, ensure_ascii=False)}]"


FILTERS: dict[str, Callable[..., Any]] = {
    **{
        one.__name__: one
        for one in (words, state, cause, percent, metric, url, day, when, pretty, pin, gist, prose, asset_text)
    },
    "clip": lambda value, most=120: clip(value, most),
    **{one.__name__: one for one in (asked_in, in_a_prompt, pictures_in, readable, shown)},
    "effects_text": effects_text,
    "monitor_facts": lambda spec: settings_in_words(MonitorSettings.model_validate(spec)),
    "plainly": plainly,
    "settings": settings,
    "short": short_id,
    "pair_of": lambda view, value, label: (view[value], view[label]),
    "pairs": lambda names, label=str: [(name, label(name)) for name in names],
    "text": as_text,
    "number": lambda count: f"{count:,}",
    "counted": wording.counted,
    "listed": wording.listed,
    "dollars": wording.dollars,
    "p_text": wording.p_text,
}
GLOBALS: dict[str, Any] = {
    "address": address,
    "kind_of": kind_of,
    "metric": metric,
    "figure": wording.figure,
    "signed": wording.signed,
    "unit_of": wording.unit_of,
    "entry_notes": wording.entry_notes,
    "confusions_in": wording.confusions_in,
    "is_of_a_class": wording.is_of_a_class,
    "CLASS_NOTE": wording.CLASS_NOTE,
    "WORST_PRECISION_NOTE": wording.WORST_PRECISION_NOTE,
    "word_diff": differences.word_diff,
    "marked_claims": differences.marked_claims,
    "plots": plots,
    "scale_of": wording.scale_of,
    "question_for": scales.question_for,
    "choices_for": scales.choices_for,
    "ABANDONED": ABANDONED,
    "ONE_REPLAY": ONE_REPLAY,
}
