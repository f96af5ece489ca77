import pytest

from tests.evaluators.kit import score, verdict


@pytest.mark.parametrize(
    ("answer", "expected", "question"),
    [
        ("The capital is Paris, on the Seine.", "Paris", "What is the capital of France?"),
        ("Lutetia", ["Paris", "Lutetia"], None),
        ("It was filed on March 3rd, 2025.", "3 March 2025", None),
        ("thirty days", "30 days", None),
        ("It costs $1,500.00.", 1500, None),
        ("No, floods are excluded.", "No", "Are floods covered?"),
        ("Floods are not covered.", "No", "Are floods covered?"),
        ("Floods are excluded.", "not covered", None),
        ("You cannot claim for fences.", "fences", "What is not covered?"),
        ("The answer is B.", "B", None),
        ("It was The Who.", "The Who", None),
        ("I don't know.", "Unanswerable", None),
        ("Gold costs more.", "Gold", "Which costs more, Gold or Basic?"),
        ("首都は東京です。", "東京", None),
        (False, False, None),
    ],
)
def test_right(answer, expected, question):
    assert score("correctness", answer, expected=expected, question=question) >= 0.85


@pytest.mark.parametrize(
    ("answer", "expected", "question"),
    [
        ("Lyon", "Paris", None),
        ("It is not Paris.", "Paris", None),
        ("60 days", "30 days", None),
        ("30 months", "30 days", None),
        ("-5", "5", None),
        ("Covered", "Not covered", None),
        ("Not covered", "Covered", None),
        ("true", "false", None),
        ("Yes, there is no limit.", "No", "Is there a limit?"),
        ("Floods are covered.", "No", "Are floods covered?"),
        ("Bananas are yellow.", "No", "Are floods covered?"),
        ("Floods are a common risk.", "No", "Are floods covered?"),
        ("It is Mount Kenya.", "Mount Elgon", "Which mount is oldest?"),
        ("hypertension", "hyperthyroidism", None),
        ("Is it Gold or Basic?", "Gold", "Is it Gold or Basic?"),
        ("I don't know whether it is Paris.", "Paris", None),
        ("", "Paris", None),
        ("", "?", None),
    ],
)
def test_wrong(answer, expected, question):
    assert score("correctness", answer, expected=expected, question=question) < 0.3


def test_part_of_a_reference_earns_part():
    assert 0.3 < score("correctness", "roofs and walls", expected="roofs, walls and windows") < 0.85


def test_a_blank_label_is_unscored():
    assert verdict("correctness", "Paris", expected=[" "]).scores == {"correctness": None}
