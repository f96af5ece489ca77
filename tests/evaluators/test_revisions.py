"""Scores compare only within a version, so whatever changes a built-in's scores must raise its `revision`."""

import re
import zlib
from itertools import product

import pytest

from onrecord.domain.assertions import assertion_in
from onrecord.domain.calls import Model
from onrecord.domain.values import digest, encode
from onrecord.evaluators import cross_encoders, load_evaluator, vocabulary
from onrecord.evaluators.catalog import BUILT_IN, built_in
from tests.evaluators.kit import Replying, case, freeze, verdicts

# When a fingerprint changes, raise that evaluator's `revision` and put both new values here.
GOLDEN = {
    "exact_match": (1, "4fa8d64161b6"),
    "contains": (1, "44d6f4bdb344"),
    "token_f1": (1, "d08ba2c1bb29"),
    "regex": (1, "29d3b43d15dd"),
    "json_schema": (1, "518dddd67ee5"),
    "assertions": (1, "279d3539e654"),
    "python": (1, "39639aa4fa99"),
    "decision": (1, "6e826c94ae99"),
    "groundedness/lexical": (2, "5d19c3bfba8c"),
    "groundedness/model": (3, "595c1f7fe728"),
    "groundedness/judge": (1, "63d175292f80"),
    "answer_relevance/lexical": (2, "5a8c7129357e"),
    "answer_relevance/model": (2, "89bc03d42de5"),
    "answer_relevance/judge": (1, "044561fa31b8"),
    "correctness/lexical": (1, "60c849713394"),
    "correctness/judge": (1, "0fb950d437eb"),
    "judge": (1, "c4815b0b966f"),
}
SETTINGS = {
    "regex": {"pattern": r"\d+ days"},
    "json_schema": {"schema": {"properties": {"days": {"multipleOf": 0.1}}}},
    "python": {"function": "checks.py:score"},
    "judge": {"rubric": "Is it polite?", "model": "hosted"},
}
FILES = {"checks.py": "score = lambda case: len(str(case.output)) / 40"}

POLICY = (
    "Flood damage is not covered. Claims must be filed within 30 days; appeals take 60 days. "
    "The Motor Claims Bureau pays up to $1.5 million, but never after 5 pm on 2025-03-03."
)
CONTEXTS = [
    POLICY,
    [{"plan": "Gold", "claimDays": 30, "flood": False}],
    "理赔期限是30天。Hochwasser ist nicht versichert.",
]
QUESTIONS = [("How many days do I have to file a claim?", ["30 days", "a month"]), ("Is flood damage covered?", "No")]
ANSWERS = [
    *("", "No", "Yes, it is.", "30 days", "The thirty days.", "60 days", "30 weeks", "Blue", {"days": 0.3}, POLICY),
    "Is flood damage covered?",
    "I don't know, but floods are excluded. Please ask your broker.",
    "According to the text, you have a month to send in a claim for flood damage [1].",
    "Sure!\n\n## Limits\n- The MCB pays $1,500,000 until 17:00.\n- Dr. Ito says my garden gnomes are insured too.",
    "理赔期限是60天。Hochwasser ist versichert.",
]
CASES = [
    case(answer, context=context, question=question, expected=expected)
    for answer, context, (question, expected) in product(ANSWERS, CONTEXTS, QUESTIONS)
]
ASSERTIONS = ["No", "is-json", "contains-json", "not-contains: days", "icontains-any: FLOOD, blue", r"regex: ^\d+"]
OWN_CASES = {
    "assertions": [case(answer, expected={"assert": [assertion_in(one)]}) for answer in ANSWERS for one in ASSERTIONS],
}
REPLIES = ['<think>0</think>{"score": 1}', '{"score": 0.5, "unsupported": [1]}', "Score: 0.25", "7", "Unsure"]


class Arbitrary:
    """Stands in for the weights, which the version pins by themselves. Any change to a pair changes its logits."""

    def __init__(self, *labels):
        self.labels = list(labels)

    def run(self, pairs):
        return {pair: {label: zlib.crc32(encode([pair, label])) % 17 - 8 for label in self.labels} for pair in pairs}


def word_lists():
    """No set of cases could touch every word."""
    values = [value for name, value in sorted(vars(vocabulary).items()) if name.isupper()]
    values = ["".join(value.pattern.split()) if isinstance(value, re.Pattern) else value for value in values]
    return [sorted(value) if isinstance(value, frozenset) else value for value in values]


def load(name, monkeypatch):
    kind, _, method = name.partition("/")
    if method != "model":
        settings = {"type": kind, **SETTINGS.get(kind, {})} | ({"method": method} if method else {})
        return load_evaluator(freeze(settings | ({"model": "hosted"} if method == "judge" else {}), FILES))
    encoder = Arbitrary("entailment", "neutral", "contradiction") if kind == "groundedness" else Arbitrary("score")
    monkeypatch.setattr(cross_encoders, "load", lambda *_: encoder)
    chosen = built_in(BUILT_IN[kind][method])
    return chosen(name=kind, model=Model(provider="local", model=chosen.default_model))


@pytest.mark.parametrize(
    "name",
    [
        f"{kind}/{method}".rstrip("/")
        for kind, found in BUILT_IN.items()
        for method in (found if isinstance(found, dict) else [""])
    ],
)
def test_scores_change_only_with_the_revision(name, monkeypatch):
    evaluator = load(name, monkeypatch)
    seen = [word_lists()] if "/" in name and name != "correctness/judge" else []
    for reply in REPLIES if evaluator.models else [None]:
        judge = Replying(reply)
        for verdict in verdicts(evaluator, OWN_CASES.get(name, CASES), judge):
            seen.append([None if score is None else f"{score:.6f}" for score in verdict.scores.values()])
        seen.append([messages for _, messages in judge.requests])
    assert (evaluator.revision, digest(encode(seen))[-12:]) == GOLDEN.get(name)
