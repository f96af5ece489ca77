import pytest

from onrecord.domain.errors import BadInput
from onrecord.evaluators import load_evaluator
from tests.evaluators.kit import case, freeze

CLAIMS = ["approve", "deny", "escalate"]
MOODS = ["negative", "positive", "very positive"]


def given(answer, labels=CLAIMS, question=None, **settings):
    evaluator = load_evaluator(freeze({"type": "classification", "labels": labels, **settings}))
    [verdict] = evaluator.evaluate_batch([case(answer, expected=labels[0], question=question)])
    assert verdict.scores["classification"] == (verdict.given_class == 0)
    return None if verdict.given_class is None else labels[verdict.given_class]


@pytest.mark.parametrize(
    "answer",
    [
        "deny",
        " DENY. ",
        "**Denied**",
        '"deny"',
        "```\ndeny\n```",
        "<think>I could approve it.</think>deny",
        "Deny. We approve only storm damage.",
        "Deny - the policy would approve hail, not floods",
        "We approve storm damage, and this is a flood.\n\nVerdict: deny",
        "We approve storm damage.\n**Decision:** Deny because floods are excluded",
        "Some would approve it. <label>deny</label>",
        "One might approve this. The answer is deny.",
        "I cannot approve this, so it is denied.",
        "The claim should be denied rather than approved.",
        "Approve: no\nDeny: yes",
        "This claim is denied. We approve storm damage, and this was a flood.",
        "Should we approve? I would deny it [1].",
        '{"label": "deny", "reason": "We cannot approve it.", "runner_up": "escalate"}',
        'Here you go: {"result": {"action": "DENY"}, "confidence": 1}',
        {"verdict": "deny"},
        ["deny"],
        '<tool_call>{"name": "decide", "arguments": {"verdict": "deny"}}</tool_call>',
    ],
)
def test_the_class_is_read_from_an_answer_as_models_write_it(answer):
    assert given(answer) == "deny"


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "I don't know.",
        "approve or deny",
        "Approve, deny, or escalate",
        "approve/deny",
        "Deny. Actually, approve.",
        "Approve. Or maybe deny.",
        "I cannot approve this claim.",
        "This should not be approved.",
        "Verdict: unclear. We usually approve these.",
        "I would approve it if the photos were there, but deny it as it is, or escalate.",
        "<think>approve</think>",
        "disapprove",
        "The first part is approved. The rest is denied.",
        "The claim is approved. Wait, it was a flood, and we deny those.",
        "Approve: no",
        "Maybe deny.",
        '{"verdict": "unsure", "last_time": "approve"}',
        '{"first": "approve", "second": "deny"}',
        '{"reason": "We could approve it."}',
        '{"verdict": "approve", "reason": "The pol',
        ["approve", "deny"],
    ],
)
def test_an_answer_that_gives_no_one_class_is_unreadable(answer):
    assert given(answer) is None


@pytest.mark.parametrize(
    ("labels", "answer", "expected"),
    [
        (["spam", "not_spam"], "Not spam.", "not_spam"),
        (["spam", "not_spam"], "This message is not spam.", "not_spam"),
        (["spam", "ham"], "not_spam", None),
        (["compliant", "non-compliant"], "The contract is non compliant.", "non-compliant"),
        (["compliant", "unclear"], "non-compliant", None),
        (MOODS, "The review is very positive.", "very positive"),
        (MOODS, "It is not negative but positive.", "positive"),
        (["C", "C++", "C#"], "C++", "C++"),
        (["A+", "A-", "A"], "a-", "A-"),
        (["-1", "0", "1"], "-1", "-1"),
        ([0, 1], "Label: 1", 1),
        ([1, 2, 3], "I give it 2 stars.", 2),
        ([0, 1], '{"toxic": 0}', 0),
        ([True, False], "No, it is not.", False),
        (["yes", "no", "maybe"], "Maybe.", "maybe"),
        (["yes", "no", "maybe"], "There is no doubt. Final answer: Yes", "yes"),
        (["A", "B", "C"], "The correct answer is B, because a whale is a mammal.", "B"),
        (["genehmigt", "abgelehnt"], "Der Antrag wird nicht genehmigt, sondern abgelehnt.", "abgelehnt"),
        (["批准", "拒绝"], "我们决定拒绝。", "拒绝"),
        (["批准", "拒绝"], "不批准", None),
        (["insured", "insurer"], "The insurer.", "insurer"),
    ],
)
def test_classes_that_look_alike_stay_apart(labels, answer, expected):
    assert given(answer, labels) == expected


def test_field_says_where_the_class_is():
    answer = '{"draft": {"verdict": "approve"}, "checked": {"verdict": "deny"}}'
    assert [given(answer), given(answer, field="checked.verdict"), given(answer, field="other")] == [None, "deny", None]


def test_two_spellings_of_one_class_are_refused():
    with pytest.raises(BadInput, match="differ only in letter case"):
        freeze({"type": "classification", "labels": ["Not spam", "not_spam"]})
