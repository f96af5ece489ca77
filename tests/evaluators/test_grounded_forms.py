"""Parties that look alike, citations, tables, and the parts of an answer that state no fact."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onrecord.evaluators import doubt
from onrecord.evaluators.citations import citation_spans
from tests.evaluators.kit import case, local, verdicts


def judged(answer, context, question=None, method="lexical"):
    return verdicts(local("groundedness", method), [case(answer, context=context, question=question)])[0]


@pytest.mark.parametrize(
    ("context", "said", "instead"),
    [
        ("The employee pays.", "employee", "employer"),
        ("The employer pays the monthly premium for the dental plan in advance.", "employer", "employee"),
        ("Employees pay the premium for dental cover. Employers pay the tax.", "Employees", "Employers"),
        ("The insured must bear the cost of the first inspection.", "insured", "insurer"),
        ("The licensor may end the agreement with two weeks of notice.", "licensor", "licensee"),
        ("The tenant arranges all repairs to the boiler and the roof.", "tenant", "landlord"),
        ("The bank charges a small fee for internal transfers between accounts.", "internal", "international"),
        ("The drug is commonly prescribed for hypertension in older adults.", "hypertension", "hypotension"),
        ("Take 5 milligrams of the drug with water every morning.", "milligrams", "micrograms"),
        ("Der Arbeitnehmer zahlt den monatlichen Beitrag.", "Arbeitnehmer", "Arbeitgeber"),
    ],
)
def test_another_party_or_a_word_that_looks_alike_is_unsupported(method, context, said, instead):
    answer = context.partition(". ")[0]
    right, wrong = (judged(text, context, method=method) for text in (answer, answer.replace(said, instead)))
    assert (right.scores["hallucination"], wrong.scores["hallucination"]) == (0, 1)
    assert wrong.scores["groundedness"] < 0.5


@pytest.mark.parametrize(
    ("answer", "context"),
    [
        ("Employees pay the premium.", "The employee pays the premium."),
        ("The organisation favours remote work.", "The organization favors remote work."),
        ("The employer and the employee share the premium.", "The employee and the employer share the premium."),
        ("Cancellation of the policy is free.", "Cancelling the policy is free."),
    ],
)
def test_another_form_of_the_same_word_is_supported(answer, context):
    assert judged(answer, context).scores["hallucination"] == 0


POLICY = "Refunds are paid within 14 days of the return. Sale items cannot be returned. Shipping is free over $50."
CITED = [
    "{} [Policy-3.pdf].",
    "{}. [Policy-3.pdf]",
    "{}【4:0†policy.pdf】.",
    "{} (Source: policy.pdf, p. 12).",
    "{}. (Source: policy.pdf, p. 12)",
    "{} [doc2][doc7].",
    "{} ([returns](https://example.com/returns/2024)).",
    "{}.[^1]\n\n[^1]: Returns Handbook 2024, page 7",
    "{}.\n\nSources:\n- Policy-3.pdf, page 12\n- Returns Handbook 2024",
    "{} [1].\n\n**References**\n1. Larkfield Returns Policy (2023)\n2. https://example.com/faq",
    "**{}.**",
    "```\n{}.\n```",
]


@pytest.mark.parametrize("form", CITED)
@pytest.mark.parametrize(
    "sentence",
    ["Refunds are paid within 14 days of the return", "You get a refund in 14 days", "Refunds are paid within 40 days"],
)
def test_a_citation_changes_no_score(form, sentence):
    answer = form.format(sentence)
    found = judged(answer, POLICY)
    assert found.scores == judged(f"{sentence}.", POLICY).scores
    assert found.scores["hallucination"] == ("40" in sentence)
    assert all(answer[one["start"] : one["end"]] == one["text"] for one in found.details.get("unsupported", []))


def test_a_claim_after_a_list_of_sources_is_still_checked():
    answer = "Shipping is free over $50.\n\nSources:\n- policy.pdf\n\nGift cards are refunded in cash."
    assert judged(answer, POLICY).reason == "Unsupported: Gift cards are refunded in cash."


ROWS = [
    {"Plan": "Basic", "Price": "$12", "Seats": 3, "Projects": 10, "Support": "email", "Backups": False},
    {"Plan": "Plus", "Price": "$19", "Seats": 10, "Projects": 50, "Support": "chat", "Backups": True},
    {"Plan": "Plus Max", "Price": "$49", "Seats": 25, "Projects": 200, "Support": "phone", "Backups": True},
]


def markdown(rows, edge="|"):
    lines = [" | ".join({"True": "✓", "False": "✗"}.get(str(cell), str(cell)) for cell in row) for row in rows]
    lines.insert(1, "|".join([":---"] * len(rows[0])))
    return "Our plans are billed each month.\n\n" + "\n".join(f"{edge} {line} {edge}" for line in lines) + "\n\nThanks."


GRID = [list(ROWS[0]), *(list(row.values()) for row in ROWS)]
TABLES = {
    "markdown": markdown(GRID),
    "no outer bars": markdown(GRID, "").replace("\n", "\r\n"),
    "a column for each plan": markdown(list(zip(*GRID, strict=True))).replace("Plan |", "Feature |"),
    "among passages": ["We are open all year.", markdown(GRID)],
    "records": {"plans": ROWS},
    "records as text": json.dumps(ROWS),
    "records by name": {"plans": {row["Plan"]: {key: row[key] for key in list(row)[1:]} for row in ROWS}},
}


@pytest.mark.parametrize("context", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("The Plus plan costs {} a month.", "$19", "$12"),
        ("Plus costs {}.", "$19", "$49"),
        ("Plus Max costs {}.", "$49", "$19"),
        ("{}", "$19", "$12"),
        ("It costs {}.", "$19", "$12"),
        ("The current price is {}.", "$19", "$12"),
        ("Plus has {} seats.", "10", "3"),
        ("Plus has {} seats.", "10", "50"),
        ("Basic comes with {} support.", "email", "phone"),
        ("{} includes backups.", "Plus", "Basic"),
        ("{} does not include backups.", "Basic", "Plus"),
        ("Basic costs {}.", "$12 and Plus costs $19", "$19 and Plus costs $12"),
        ("Basic and Plus cost {}.", "$12 and $19", "$12 and $29"),
        ("| Plan | Price |\n|---|---|\n| Basic | $12 |\n| Plus | {} |", "$19", "$49"),
    ],
)
def test_a_value_from_another_row_or_column_is_unsupported(context, answer, right, wrong):
    found = [judged(answer.format(value), context, "What is the price of Plus?") for value in (right, wrong)]
    assert [one.scores["hallucination"] for one in found] == [0, 1], found


def test_the_reason_names_the_cell(method):
    found = judged("Plus costs $12.", TABLES["markdown"], method=method)
    assert found.reason == "Unsupported: Plus costs $12. (the context gives $19 for Price of Plus)"


def test_prose_beside_a_table_can_support_another_value():
    assert (
        judged("Plus cost $12 last year.", [TABLES["markdown"], "Plus cost $12 last year."]).scores["hallucination"]
        == 0
    )


@pytest.mark.parametrize(
    ("answer", "flagged"),
    [("The deductible is 500.", 0), ("The deductible is 9,000.", 1), ("It has parking.", 1), ("It has a pool.", 1)],
)
def test_a_field_supports_its_own_value_only(answer, flagged):
    context = {"deductible": 500, "limit": 9000, "parking": None, "pool": False}
    assert judged(answer, context).scores["hallucination"] == flagged


RESET = "passage 1: Turn off the phone. Hold the volume key and the power key. Select wipe data, then select reboot."
STEPS = ["Turn off the phone.", "Hold the volume key and the power key.", "Select wipe data."]


@pytest.mark.parametrize(
    "answer",
    [
        "**Method 2: Using Hardware Buttons**\n\n{0} {1} {2}",
        "1. **Getting Prepared**\n   - {0}\n2. **Entering Recovery Mode**\n   - {1}\n   - {2}",
        "### Step 7: Shutdown Procedure\n{0}\n\nStep 8: Recovery Entry\n{1} {2}",
        "{0}\n\nHardware route\n- {1}\n- {2}",
        "1. **Initial Shutdown Procedure**: {0}\n2. **Recovery Entry** - {1}",
        "Do this: (7) {0}\n(8) {1}\n(9) {2}",
        "To reset: Begin by turning off the phone → Keep holding the volume key and the power key.",
        "{0} {1} The second passage repeats the same information. Passage 3 is not relevant.",
        "{0} The passages do not describe any software route. It does not mention Samsung.",
    ],
)
def test_titles_numbering_and_remarks_are_no_facts(answer):
    assert judged(answer.format(*STEPS), RESET, "How do I reset the phone?").scores["hallucination"] == 0
    invented = judged(answer.format(*STEPS) + "\n- Nokia refunds lost photographs.", RESET, "How do I reset the phone?")
    assert [one["text"] for one in invented.details["unsupported"]] == ["Nokia refunds lost photographs."]


@pytest.mark.parametrize("answer", ["Lyon\n- It lies on the Seine.", "- **Lyon**\n- **Paris**"])
def test_an_answer_that_looks_like_a_title_is_checked(answer):
    assert judged(answer, "Paris is the capital. It lies on the Seine.").scores["hallucination"] == 1


@pytest.mark.parametrize(("ending", "flagged"), [("Flood is covered.", 1), ("Flood is not covered.", 0)])
def test_a_clause_that_leaves_out_its_verb_borrows_it(ending, flagged):
    answer = "Theft is covered. Fire is covered but flood is not. Pets are allowed."
    found = judged(answer, f"Theft is covered. Fire is covered. Pets are allowed. {ending}")
    assert found.scores["hallucination"] == flagged


def test_each_fault_is_a_hallucination_by_itself():
    assert all(weights.get(fault, 2) > 1 for weights in (doubt.LEXICAL, doubt.MODEL) for fault in doubt.FAULTS)


def test_a_long_quotation_gathers_no_doubt():
    context = " ".join(f"Office {number} handles letters and heavy parcels." for number in range(300))
    assert judged(context, context).scores == {"groundedness": 1, "hallucination": 0}


CELLS = st.sampled_from(["", "a", "Plus", "$12", "19", "yes", "no", "✓", "-", "\\|", "Plus Max", "feature", "not"])
VALUES = st.recursive(
    CELLS | st.none() | st.booleans() | st.integers(0, 20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(CELLS, inner, max_size=3),
)


@given(st.lists(CELLS, max_size=6).map(" ".join), st.lists(st.lists(CELLS, min_size=1, max_size=4), min_size=1), VALUES)
def test_any_table_or_json_is_read(answer, rows, value):
    assert None not in judged(answer, [markdown(rows), value], "Plus?").scores.values()


PLAN = "The Plus plan costs $19 per month. The Pro plan costs $40 a month or $400 a year. The annual fee is $75."


@pytest.mark.parametrize(
    ("answer", "is_wrong"),
    [
        *((f"The Plus plan costs $19{per}.", True) for per in (" per year", " a week", "/yr", " annually")),
        *((f"The Plus plan costs $19{per}.", False) for per in (" per month", " a month", "/mo", " monthly", "")),
        ("The Pro plan costs $40 a year or $400 a month.", True),
        ("The Pro plan costs $400 a year or $40 a month.", False),
        ("The Plus plan costs $19 and an annual fee of $75.", False),
        ("The monthly fee is $75.", True),
        ("The fee is $75 per year.", False),
    ],
)
def test_an_amount_for_another_period_is_unsupported(answer, is_wrong):
    verdict = judged(answer, PLAN)
    assert ("the context gives" in (verdict.reason or ""), verdict.scores["hallucination"]) == (is_wrong, is_wrong)


@pytest.mark.parametrize(
    "form",
    [
        "%s.<sup>2</sup>",
        "%s<sup>1,2</sup>.",
        "%s<sup>1</sup><sup>2</sup>.",
        '%s.<sup><a href="#note-2">2</a></sup>',
        "%s.²",
        "%s¹,³.",
        '{"answer": "%s.", "confidence": 0.92}',
        '{"confidence": "high", "answer": "%s."}',
        '```json\n{\n  "answer": "%s.",\n  "confidence_score": 92\n}\n```',
        "%s.\n\n**Confidence:** 0.92",
        "%s. (Confidence: 95%%)",
    ],
)
def test_a_raised_note_or_a_stated_confidence_is_no_invented_number(form):
    right, wrong = (judged(form % f"The Plus plan costs ${price} per month", PLAN) for price in (19, 29))
    assert (right.scores["hallucination"], wrong.scores["hallucination"]) == (0, 1)
    assert right.scores["groundedness"] > 0.95


@pytest.mark.parametrize("text", ["It is 10<sup>3</sup>.", "It is 20 m².", "20 metres²", "(x+1)²", "sin² x", "In ¹⁴C"])
def test_a_power_is_no_citation(text):
    assert citation_spans(text) == []


def test_a_confidence_that_was_asked_for_is_checked():
    verdict = judged("Confidence: 80%", "The forecast has a confidence of 60%.", "What is the forecast's confidence?")
    assert verdict.scores["hallucination"] == 1
