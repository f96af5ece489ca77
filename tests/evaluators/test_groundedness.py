import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.evaluators.kit import build, case, local, verdicts

POLICY = (
    "Flood damage is not covered. Fire damage is covered. Claims must be filed within 30 days. "
    "Appeals are decided within 60 days. The excess for a water claim is $450. Cash is insured up to $250. "
    "We repair roofs and walls, but not fences. The policy excludes earthquakes. Dr. Okoro signs each decision."
)
PLANS = {
    "plans": [
        {"name": "Basic", "annualLimit": 1500, "dental_cover": False},
        {"name": "Gold", "annualLimit": 9000, "dental_cover": True},
    ]
}
FRANCE = "Paris is the capital of France. It lies on the Seine."
DEADLINE = "Within how many days must claims be filed?"


def judge(method, answer, context=POLICY, question=None):
    return verdicts(local("groundedness", method), [case(answer, context=context, question=question)])[0]


@pytest.mark.parametrize(
    ("answer", "context", "question"),
    [
        ("Paris", FRANCE, "What is the capital of France?"),
        ("The capital of France is Paris.", FRANCE, "What is the capital of France?"),
        ('{"city": "Paris"}', FRANCE, "What is the capital of France?"),
        ("Not covered.", POLICY, "Is flood damage covered?"),
        ("No.", POLICY, "Is flood damage covered?"),
        ("Yes", POLICY, "Is fire damage covered?"),
        ("No, flood damage isn't covered.", POLICY, "Is flood damage covered?"),
        ("Earthquakes are not covered.", POLICY, None),
        ("Fences", POLICY, "What do you not repair?"),
        ("thirty days", POLICY, DEADLINE),
        ("You must file claims within 30 days [2].", POLICY, DEADLINE),
        ("According to passage 1, the excess for a water claim is 450 dollars.", POLICY, None),
        ("Sure! Here is a summary in 9 words:\n\n- Fire damage is covered.\n\nI hope this helps!", POLICY, None),
        ("The limit is $1.5 million.", "The limit is $1,500,000.", None),
        ("The claim was filed on 3 March 2025.", "The claim was filed on 2025-03-03.", None),
        ("According to the provided text, the answer is $450.", POLICY, "What is the excess for a water claim?"),
        ("It is Paris.", FRANCE, "What is the capital of France?"),
        ("Each driver may make 1 claim.", "Each driver may make one claim.", None),
        ("The Gold plan has an annual limit of 9,000.", PLANS, None),
        ("The Basic plan has an annual limit of $1,500.", json.dumps(PLANS), None),
        ("The Gold plan has an annual limit of 9,000.", str(PLANS), None),
        ("The MCB pays the repair bill.", "The Motor Claims Bureau pays the repair bill.", None),
        ("Fire damage is covered.", "Fire damage is covered and flood damage is not covered.", None),
        ("There are a few things to remember:\n- Fire damage is covered.", POLICY, None),
        ("Fire is covered.", ["Floods are not covered.", "Fire is covered."], None),
        ("Die Frist beträgt 30 Tage.", "Die Frist für Meldungen beträgt 30 Tage. Hochwasser ist versichert.", None),
        ("Les inondations ne sont pas couvertes.", "Les inondations ne sont pas couvertes par le contrat.", None),
        ("理赔期限是30天。", "本保单的理赔期限是30天。洪水不在保障范围内。", None),
    ],
)
def test_supported(method, answer, context, question):
    found = judge(method, answer, context, question)
    assert (found.scores["hallucination"], found.reason) == (0, None)
    assert found.scores["groundedness"] >= 0.5


@pytest.mark.parametrize(
    ("answer", "context", "question"),
    [
        ("Flood damage is covered.", "Flood damage is not covered.", None),
        ("Flood damage is covered.", POLICY, None),
        ("covered", "Flood damage is not covered.", None),
        ("Covered.", POLICY, "Is flood damage covered?"),
        ("Yes.", POLICY, "Is flood damage covered?"),
        ("Yes, it is covered.", POLICY, "Is flood damage covered?"),
        ("Yes, and claims must be filed within 30 days.", POLICY, "Is flood damage covered?"),
        ("No.", POLICY, "Is fire damage covered?"),
        ("Yes.", POLICY, "Must claims be filed within 60 days?"),
        ("Yes.", POLICY, "Do parrots qualify?"),
        ("Fire damage is not covered.", POLICY, None),
        ("Earthquakes are covered.", POLICY, None),
        ("Flood damage is not covered.", "Flood damage is covered and fire damage is not covered.", None),
        ("Flood damage is covered.", "Flood damage is no longer covered.", None),
        ("Floods are covered for:\n- houses", "Floods are not covered for houses.", None),
        ("The context does not mention fees and the limit is $900.", "The limit is $500.", None),
        ("We repair fences.", POLICY, None),
        ("60 days", "Claims must be filed within 30 days.", None),
        ("60 days", POLICY, DEADLINE),
        ("Claims must be filed within 60 days.", POLICY, None),
        ("Claims must be filed within sixty days.", POLICY, None),
        ("Claims must be filed within 30 months.", POLICY, None),
        ("The excess for a water claim is $250.", POLICY, None),
        ("The warranty lasts one year.", "The warranty lasts two years.", None),
        ("The balance is 40.", "The balance is -40.", None),
        ("The claim number is 9007199254740992.", "The claim number is 9007199254740993.", None),
        ("Dr. Lindqvist signs each decision.", POLICY, None),
        ("Lyon", FRANCE, "What is the capital of France?"),
        ("Lyon is the capital of France.", FRANCE, "What is the capital of France?"),
        ("I don't know, but it is probably 90 days.", POLICY, DEADLINE),
        ("We cannot provide a courtesy car after an accident.", POLICY, None),
        ("Applications with insufficient information lapse.", POLICY, None),
        ("The Basic plan has an annual limit of 9,000.", PLANS, None),
        ("Dental cover is included.", {"dental_cover": False}, None),
        ("Hochwasser ist versichert.", "Hochwasser ist nicht versichert.", None),
        ("El plazo es de 60 días.", "El plazo es de 30 días.", None),
        ("Ущерб от наводнения покрывается.", "Ущерб от наводнения не покрывается.", None),
        ("理赔期限是60天。", "本保单的理赔期限是30天。", None),
        ("洪水在保障范围内。", "洪水不在保障范围内。", None),
    ],
)
def test_unsupported(method, answer, context, question):
    found = judge(method, answer, context, question)
    assert found.scores["hallucination"] == 1
    assert found.scores["groundedness"] < 0.5
    assert found.reason.startswith("Unsupported: ")


@pytest.mark.parametrize(
    "answer",
    [
        "",
        None,
        " \n",
        "...",
        DEADLINE,
        "I don't know.",
        "N/A",
        "I cannot answer that from the given context.",
        "The context does not mention this.",
        "There is not enough information to answer.",
        "I'm sorry, but I can't help with that. Please contact your broker.",
        "Unfortunately, I do not have that information. You may want to consult your insurer.",
        "Es tut mir leid, das weiß ich nicht.",
        "抱歉，我不知道。",
    ],
)
def test_saying_nothing_is_no_hallucination_and_earns_nothing(method, answer):
    assert judge(method, answer, question=DEADLINE).scores == {"groundedness": 0, "hallucination": 0}
    [relevance] = verdicts(local("answer_relevance", method), [case(answer, question=DEADLINE, context=POLICY)])
    assert relevance.scores == {"answer_relevance": 0}


def test_one_invented_claim_among_paragraphs_is_found_where_it_stands(method):
    invented = "Gold members also receive a free hotel stay in Lisbon."
    opening = "## Cover 🏠\n\nFire damage is covered. Flood damage is not covered.\n\n**Deadlines:**\n"
    rest = "1. Claims must be filed within 30 days.\n2. Appeals are decided within 60 days.\n\nCash is insured to $250."
    faithful, found = (judge(method, answer) for answer in (opening + rest, f"{opening}- {invented}\n{rest}"))
    start = len(opening) + 2
    assert found.details == {"unsupported": [{"text": invented, "start": start, "end": start + len(invented)}]}
    assert invented in found.reason
    assert (faithful.scores["hallucination"], found.scores["hallucination"]) == (0, 1)
    assert found.scores["groundedness"] < faithful.scores["groundedness"] - 0.3


def test_a_faithful_answer_in_other_words_keeps_most_of_its_score(method):
    answer = (
        "Based on the provided text, damage from fire is covered, while flood damage is excluded.\n\n"
        "You have thirty days to file your claim, and an appeal gets decided in 60 days or less. "
        "A water claim carries an excess of $450. Good luck!"
    )
    found = judge(method, answer)
    assert found.scores["hallucination"] == 0
    assert found.scores["groundedness"] > 0.7


@pytest.mark.parametrize("stop", [".", ""])
def test_the_end_of_a_long_context_is_read(method, stop):
    filler = " ".join(f"Office {number} handles letters and parcels{stop}" for number in range(1500))
    context = f"{filler} Bicycles that are kept in a locked shed are insured{stop}"
    answers = ["Bicycles kept in a locked shed are insured.", "Bicycles kept in a locked shed are not insured."]
    assert [judge(method, answer, context).scores["hallucination"] for answer in answers] == [0, 1]


@pytest.mark.parametrize(
    ("answer", "context"),
    [
        ("The landlord paid the tenant.", "The tenant paid the landlord."),
        ("The premium for young drivers fell last year.", "The premium for young drivers rose last year."),
    ],
)
def test_the_model_sees_what_words_cannot(answer, context):
    assert [judge(method, answer, context).scores["hallucination"] for method in ("lexical", "model")] == [0, 1]


def test_a_contradiction_that_the_model_reads_in_one_direction_only_is_none():
    context = (
        "She met a teacher named Paul Reed and they married in 1924 at the Okoro family home. "
        "When Paul retired, the Reeds moved to Halifax. Ada died four years later on 3 June 1961."
    )
    assert judge("model", "Okoro died in Halifax on 3 June 1961.", context).scores["hallucination"] == 0


def test_a_claim_may_draw_on_several_sentences(method):
    context = (
        "The gold plan is our most popular. Members get dental care. The price is $40 a month. "
        "Customers can cancel online."
    )
    answer = "The gold plan covers dental care, costs {} a month and can be cancelled online."
    found = [judge(method, answer.format(price), context).scores["hallucination"] for price in ("$40", "$90")]
    assert found == [0, 1]


def test_times_of_day_are_compared_on_one_clock():
    found = [
        judge("lexical", f"The office closes at {time}.", "The office closes at 17:00.") for time in ("5 pm", "5am")
    ]
    assert [each.scores["hallucination"] for each in found] == [0, 1]


def test_half_a_surrogate_pair_is_scored(method):
    assert judge(method, "Damage by fire \ud800 is covered\x00.").scores["hallucination"] == 0


def test_a_second_groundedness_has_metrics_of_its_own():
    metrics = build({"type": "groundedness", "name": "strict"}).metrics
    assert [(metric.name, metric.direction, metric.measures) for metric in metrics] == [
        ("strict", "higher", "groundedness"),
        ("strict_hallucination", "lower", "hallucination"),
    ]


PIECES = (
    "no not one twenty-one million 1 ,000 .5 - $ € m pm : ; , . ? n't % 2025-13-40 ٣ ² 不 天 ない is Yes \n * { [1] İ"
)
TEXT = st.text() | st.lists(st.sampled_from([*PIECES.split(" "), " ", " ", " "]), max_size=30).map("".join)


@given(TEXT, TEXT, TEXT)
def test_any_text_is_scored(answer, question, context):
    one = case(answer, question=question, context=context, expected=f"{context}.")
    found = [verdicts(local(kind, "lexical"), [one])[0] for kind in ("groundedness", "answer_relevance", "correctness")]
    assert [each.reason for each in found if None in each.scores.values()] == []
    assert all(answer[c["start"] : c["end"]] == c["text"] for c in found[0].details.get("unsupported", []))
