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
    "exact_match": (2, "90a532716511"),
    "contains": (2, "dd27b00654e4"),
    "token_f1": (2, "714fac9a1949"),
    "json_match": (1, "08008a165075"),
    "tool_calls": (1, "b3a950b04094"),
    "regex": (2, "485f06485650"),
    "json_schema": (2, "dc2e1e66129b"),
    "assertions": (1, "279d3539e654"),
    "classification": (1, "5d360ad81e27"),
    "python": (2, "0a4cbecc5fe3"),
    "decision": (2, "70f4eca83d11"),
    "groundedness/lexical": (2, "080d65cfe158"),
    "groundedness/model": (3, "3ff765210adb"),
    "groundedness/judge": (2, "86621f217247"),
    "answer_relevance/lexical": (2, "ba056aed7944"),
    "answer_relevance/model": (2, "37748aec314f"),
    "answer_relevance/judge": (2, "c718d5fe68a1"),
    "correctness/lexical": (2, "5372fc59e118"),
    "correctness/judge": (2, "fed047bd6c3e"),
    "judge": (2, "76b96da0f4a8"),
}
SETTINGS = {
    "classification": {"labels": ["blue", "covered", "excluded", "no", "30 days"]},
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
CLASSES = ["blue", "covered", "excluded", "no", "30 days"]
ASSERTIONS = ["No", "is-json", "contains-json", "not-contains: days", "icontains-any: FLOOD, blue", r"regex: ^\d+"]
OWN_CASES = {
    "classification": [case(answer, expected=label) for answer in ANSWERS for label in CLASSES],
    "assertions": [case(answer, expected={"assert": [assertion_in(one)]}) for answer in ANSWERS for one in ASSERTIONS],
}
CALL = {"name": "refund", "arguments": {"amount": 20}}
VALUES = ["B", 4183, "007", 0.5, False, "a != 1", "spam", {"days": 3, "city": "Graz"}, [CALL, CALL | {"name": "mail"}]]
SPELLED = [
    *("<think>B, spam or 4183 days?</think>No.", "B. Whale", "B or C", "Final answer: **4,183** [1]", "7", "Nein."),
    *(
        r"So \boxed{\frac{1}{2}}",
        "1 or 4183",
        "a = 1",
        "`a!=1`",
        "not_spam",
        '```json\n{"city": "Graz", "days": 3.0}\n```',
    ),
    *('<think>4</think>{"city": "Linz", "days": 3}', [CALL], [CALL | {"arguments": {"amount": 25}}, CALL]),
]
BY_VALUE = [
    case(answer, question="Which? A. Shark B. Whale C. Eel", expected=expected)
    for answer, expected in product(SPELLED, VALUES)
]
REPLIES = [
    r'{"reason": "\(x\)", "score": 1}',
    '<think>0</think>{"score": 1}',
    '{"score": 0.5, "unsupported": [1]}',
    "Score: 0.25",
    "7",
    "Unsure",
]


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
        cases = CASES if evaluator.needs - {"expected"} else CASES + BY_VALUE
        for verdict in verdicts(evaluator, OWN_CASES.get(name, cases), judge):
            seen.append([None if score is None else f"{score:.6f}" for score in verdict.scores.values()])
        seen.append([messages for _, messages in judge.requests])
    assert (evaluator.revision, digest(encode(seen))[-12:]) == GOLDEN.get(name)
