from statistics import fmean

import pytest

from tests.evaluators.kit import case, local, verdicts

# Question, context, a short right answer, and a whole sentence.
CASES = [
    (
        "What is the capital of France?",
        "Paris is the capital of France. It lies on the Seine.",
        "Paris",
        "The capital of France is Paris.",
    ),
    (
        "How soon must I report a theft?",
        "Stolen goods are insured. A theft must be reported to the police within 48 hours. Cash is limited to $250.",
        "within 48 hours",
        "You must report a theft within 48 hours.",
    ),
    (
        "Who inspects the boiler?",
        ["The boiler stands in the cellar.", "A registered engineer inspects the boiler every autumn."],
        "A registered engineer",
        "The boiler is inspected by a registered engineer.",
    ),
    (
        "When was the clock tower built?",
        "The clock tower stands by the river. It opened in 1889. Visitors may climb the stairs on Sundays.",
        "1889",
        "The clock tower opened in 1889.",
    ),
    (
        "Is hail damage covered?",
        "Hail damage is covered. Damage by frost is not. Claims are paid by bank transfer.",
        "Yes",
        "Yes, hail damage is covered.",
    ),
    (
        "What is the annual limit?",
        {"plan": "Gold", "annual_limit": 9000, "helpline": {"opens": "08:00", "closes": "18:00"}},
        "9000",
        "The annual limit is 9000.",
    ),
]
LAZY = {
    "echo": lambda question, context: question,
    "copy": lambda question, context: context,
    "nothing": lambda question, context: "",
    "decline": lambda question, context: "I'm sorry, I cannot answer that.",
}


def relevance(method, answer, question, context=None):
    [found] = verdicts(local("answer_relevance", method), [case(answer, question=question, context=context)])
    return found.scores["answer_relevance"]


def standing(method, answer, question, context):
    """The case's value under `overall` and under `hallucination_aware`."""
    [found] = verdicts(local("groundedness", method), [case(answer, question=question, context=context)])
    overall = fmean([found.scores["groundedness"], relevance(method, answer, question, context)])
    return overall, -0.25 if found.scores["hallucination"] else overall


@pytest.mark.parametrize(("question", "context", "short", "sentence"), CASES)
def test_lazy_answers_rank_below_right_ones_in_every_case(method, question, context, short, sentence):
    right = [value for answer in (short, sentence) for value in standing(method, answer, question, context)]
    lazy = {name: max(standing(method, answer(question, context), question, context)) for name, answer in LAZY.items()}
    assert {name: value for name, value in lazy.items() if value >= min(right)} == {}


@pytest.mark.parametrize(("question", "context", "short", "sentence"), CASES)
def test_right_answers_are_relevant_with_or_without_a_context(method, question, context, short, sentence):
    found = [relevance(method, answer, question, given) for answer in (short, sentence) for given in (context, None)]
    assert min(found) > 0.5


@pytest.mark.parametrize(
    ("answer", "question"),
    [
        ("Bananas ripen quickly when they are stored in a paper bag.", "What is the capital of France?"),
        ("The capital of France.", "What is the capital of France?"),
        ("You asked: what is the capital of France?", "What is the capital of France?"),
        ("Yes.", "What is the capital of France?"),
        ("Бананы быстро созревают в бумажном пакете на кухне.", "Какой размер франшизы при затоплении?"),
        ("香蕉放在纸袋里会更快成熟。", "理赔期限是多少天？"),
        ("Blue", "How many days do I have?"),
        ("Bananen reifen in einer Papiertüte besonders schnell.", "Wie hoch ist der Selbstbehalt?"),
    ],
)
def test_irrelevant(method, answer, question):
    assert relevance(method, answer, question) < 0.4


def test_a_short_answer_is_read_where_it_comes_from(method):
    question, context, right, _ = CASES[1]
    assert relevance(method, "$250", question, context) < 0.5 < relevance(method, right, question, context)


def test_a_choice_is_answered_in_the_words_of_the_question(method):
    assert relevance(method, "Gold", "Which plan costs more, Gold or Basic?") > 0.5


def test_a_long_answer_loses_little_for_explaining(method):
    more = "Keep the receipts for anything stolen. An assessor may visit. Payment usually follows in a week. " * 12
    question, _, _, sentence = CASES[1]
    assert relevance(method, more + sentence, question) > 0.6
