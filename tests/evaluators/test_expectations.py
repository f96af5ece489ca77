"""An answer is compared by what the expected value is. Each row reads: expected, answer, and perhaps the question."""

import json

import pytest

from tests.evaluators.kit import score, verdict

COMPARING = ["exact_match", "contains", "correctness", "decision"]
MAMMAL = "Which is a mammal?\nA. Shark\nB. Whale\nC. Trout\nD. None of the above"
INLINE = "Which is prime? (a) 9 (b) 7 (c) 15"
GERMAN = "Welches ist ein Säugetier?\nA) Hai\nB) Wal\nC) Forelle"
CHINESE = "哪个是哺乳动物？A. 鲨鱼 B. 鲸鱼 C. 鳟鱼"
PRICE = "Wie viel kostet das Ticket?"
TRIP = {"city": "Graz", "days": 3}
WEATHER, TIME = ({"name": name, "arguments": {"city": "Graz"}} for name in ("weather", "time"))

RIGHT = [
    ("Linz", "<think>Maybe Graz? No.</think>Linz"),
    ("Linz", "Maybe Graz?\n</think>\n\nLinz"),
    ("Linz", "Graz is bigger.\n\nFinal answer: **Linz**"),
    ("Linz", "The answer is Linz, because Graz lies on the Mur."),
    ("Linz", '{"reasoning": "Not Graz.", "answer": "Linz"}'),
    ("<think>Hm.</think>Linz", "Linz"),
    (TRIP, '{"days": 3, "city": "Graz"}'),
    (json.dumps(TRIP), 'Here it is:\n```json\n{\n  "days": 3.0,\n  "city": "Graz"\n}\n```'),
    (TRIP, "{'city': 'Graz', 'days': 3}"),
    ({"city": "Köln"}, '{"city": "K\\u00f6ln"}'),
    (["a", "b"], '["a", "b"]'),
    ([WEATHER, TIME], json.dumps([WEATHER, TIME])),
    ([WEATHER, TIME], json.dumps([TIME, WEATHER])),
    ([{"type": "function", "function": {"name": "time", "arguments": '{"city":"Graz"}'}}], json.dumps([TIME])),
    (TIME, f"<tool_call>\n{json.dumps(TIME)}\n</tool_call>"),
    ("A", "The answer is A."),
    ("A", "A. Shark", MAMMAL),
    ("B", "B. Whale", MAMMAL),
    ("B", "B. Whale"),
    ("B", "The correct answer is B, because a shark is a fish.", MAMMAL),
    ("B", "The answer is B. A shark is a fish.", MAMMAL),
    ("B", "A whale.", MAMMAL),
    ("B", "A is wrong, and C is not a mammal either. I would go with B.", MAMMAL),
    ("B", "A. Shark: a fish\nB. Whale: breathes air\nC. Trout: a fish\n\nB", MAMMAL),
    ("B", "B) Whale\n\nOption A is a fish, and so is C.", MAMMAL),
    ("B", "Answer: this asks for a mammal.\nANSWER: $B$", MAMMAL),
    ("B", "ANSWER: b", MAMMAL),
    ("B", r"$\boxed{\text{(B)}}$", MAMMAL),
    ("B", "It is B, not C.", MAMMAL),
    ("B", "B. Whale\n\nExplanation:\nA. Shark is a fish.\nC. Trout is a fish.", MAMMAL),
    ("B", "The whale is a mammal, the shark is not.", MAMMAL),
    (2, "2. Whale", "Which is a mammal?\n1. Shark\n2. Whale"),
    ("Y", "Yes, it is."),
    ("B", "The whale is the only mammal here.", MAMMAL),
    ("Whale", "(B)", MAMMAL),
    ("B. Whale", "B", MAMMAL),
    ("D", "Answer: None of the above", MAMMAL),
    ("b", "7", INLINE),
    ("7", "(b)", INLINE),
    ("A, C", "ANSWER: C and A", MAMMAL),
    ("AC", "A, C", MAMMAL),
    ("B", "Die richtige Antwort ist B.", GERMAN),
    ("B", "答案是B。", CHINESE),
    ("B", "选B", CHINESE),
    ("Б", "Ответ: Б", "Кто млекопитающее?\nА) Акула\nБ) Кит"),
    ("no", "One might say yes, but clause 4 applies.\n\nFinal answer: No"),
    (True, "Yes."),
    ("yes", True),
    (False, "No, floods are excluded."),
    ("No", "Clause 4 excludes floods.\n\nNo."),
    ("true", "The statement is true."),
    (False, "That is not true."),
    ("yes", "Ja, das ist versichert."),
    ("no", "Non."),
    (False, "不是。"),
    (True, "はい、そうです。"),
    ("4183", "4,183"),
    (4183, "4\u202f183"),
    ("4,183", "4183.00"),
    ("100000", "1,00,000"),
    (9500, r"\boxed{9{,}500}"),
    (29, "$29.00"),
    (72, "The answer is 72, in total, so the farmer earns that much."),
    (18, "9 * 2 = 18\n\nFinal answer: She makes $18 a day."),
    (42, "42 apples"),
    (4, "The answer is 4, not 5."),
    (840, "So \\boxed{840}, but let me check.\n\n**Final Answer**\n\\boxed{840}"),
    (4, "So \\boxed{3}. Wait, I dropped one. It is \\boxed{4}."),
    ("2 - 5 = <<2-5=-3>>-3\n#### -3", "−3"),
    ("0.5", r"$\frac{1}{2}$"),
    (r"\dfrac{5}{4}", "1 1/4"),
    (2.5, r"2\frac{1}{2}"),
    (0.5, "50%"),
    (60, "ANSWER: 60%", "What percentage passed?"),
    (1500, r"1.5 \times 10^{3}"),
    (1_500_000, "$1.5 million"),
    (5, "x = 5"),
    (90, r"90^\circ"),
    (121, "one hundred and twenty-one"),
    (1234.5, "1.234,50 €"),
    (1500, "1.500 Euro", PRICE),
    (1.5, "1,5"),
    (35000, "3.5万"),
    (25, "二十五"),
    (42, "٤٢"),
    (12, "zwölf"),
    ("WHERE a != 1", "```sql\nWHERE a!=1;\n```"),
    ("SELECT * FROM t", "Try this:\n```sql\nSELECT *\nFROM t\n```\nIt lists all."),
    ("(0, 1]", r"$\left(0,1\right]$"),
    ("x^2 + 1", r"So the result is \boxed{x^{2}+1}."),
    ("rows[1]", "`rows[1]`"),
    ("-x", "−x"),
    ("not_spam", "**not_spam**"),
]
WRONG = [
    ("Graz", "<think>Maybe Graz? No.</think>Linz"),
    ("Graz", "<think>It must be Graz"),
    ("Graz", "Graz is bigger.\n\nFinal answer: Linz"),
    ("Graz", '{"reasoning": "Maybe Graz.", "answer": "Linz"}'),
    ("Graz", "Linz [Graz.pdf]"),
    ("Graz", "Graz or Linz"),
    (TRIP, '{"city": "Graz", "days": 4}'),
    (TRIP, '{"city": "Graz", "days": "3"}'),
    (TRIP, '{"city": "Graz"}'),
    (TRIP, '{"city": "Graz", "days": 3} or {"city": "Linz", "days": 3}'),
    ({"from": "Graz", "to": "Linz"}, '{"from": "Linz", "to": "Graz"}'),
    ({"paid": True}, '{"paid": 1}'),
    (["a", "b"], '["a"]'),
    ([WEATHER, TIME], json.dumps([WEATHER])),
    ([WEATHER, TIME], json.dumps(WEATHER)),
    ([WEATHER, TIME], json.dumps([WEATHER, WEATHER])),
    ([TIME], json.dumps([{"name": "time", "arguments": {"city": "Linz"}}])),
    ("A", "A whale is a mammal, so B.", MAMMAL),
    ("A", "The answer is B. A shark is a fish.", MAMMAL),
    ("A", "A good pick is B."),
    ("B", "B or C", MAMMAL),
    ("B", "The answer is B or C.", MAMMAL),
    ("B", "The answer is B. Or maybe C.", MAMMAL),
    ("B", "B, or possibly C", MAMMAL),
    ("B", "B. Shark", MAMMAL),
    ("A", "A. Shark B. Whale", MAMMAL),
    ("B", "B. Whale and trout", MAMMAL),
    (TRIP, '{"city": "Graz", "days": 3'),
    ("2x", "2x + 1"),
    ("B", "A, B, C, D", MAMMAL),
    ("B", "B is incorrect.", MAMMAL),
    ("B", "The answer is not B.", MAMMAL),
    ("B", MAMMAL, MAMMAL),
    ("B", "Either the whale or the shark.", MAMMAL),
    ("B", "Answer: A\nAnswer: B", MAMMAL),
    ("B", "B oder C", GERMAN),
    ("D", "ANSWER: Don't know", MAMMAL),
    ("A, C", "A", MAMMAL),
    ("A, C", "A or C", MAMMAL),
    ("yes", "One might say yes, but clause 4 applies.\n\nFinal answer: No"),
    ("no", "Yes, there is no limit."),
    ("no", "No idea."),
    ("no", "No one knows."),
    ("yes", "Yes and no."),
    ("yes", "Yes/No"),
    ("yes", "I can't say yes."),
    ("yes", "It is unclear whether this is true."),
    ("no", "No, wait. Yes, it is covered."),
    (4, "The answer is 4. No wait, it's 5."),
    (5, r"\frac{x+1}{5}"),
    ("500 people", "9 500 people"),
    ("x**2", "x*2"),
    ("spam", "spam/ham"),
    ("approved", "not yet approved"),
    ("yes", "Yes. Actually, no."),
    (True, "That is not true."),
    (True, "Nein."),
    (True, "不是"),
    ("500", r"\boxed{9{,}500}"),
    ("500", "9,500"),
    ("500", "9 500"),
    ("7", "007"),
    ("007", "7"),
    ("007", "It is agent 7."),
    (3, "-3"),
    (2, "2 2/3"),
    (2, r"\sqrt{2}"),
    (2, r"2\pi"),
    (2, "2^3"),
    (2021, r"$\pm 2021$"),
    (12, "12:30"),
    (5, "5 million"),
    (5, "5%"),
    (5, "less than 5"),
    (5, "5 or more"),
    (5, "It is not 5."),
    (3, "3 or 4"),
    (4, "The answer is 3 or 4."),
    (4, r"\boxed{3}, \boxed{4}"),
    (9, "Final answer: 18 dollars for 9 eggs"),
    (3, "between 3 and 4"),
    (3, "3-4"),
    (4, "3, 4, 5"),
    (9, "16 - 7 = 9 eggs are left. 9 * 2 = 18, so she makes $18."),
    (16, "She has 16 eggs, and makes $18.", "She has 16 eggs. What does she make?"),
    (1, "1. Count them.\n2. There are 7."),
    (1, "Seven [1]."),
    (1500, "1.500"),
    (4.183, "4,183"),
    (1.5, "1.500 Euro", PRICE),
    ("$5", "€5"),
    ("1.10", "1.1", "Which version fixed it?"),
    ("9007199254740993", "9007199254740992"),
    ("1331 and 1728", "1728"),
    ("60 days", "30 or 60 days"),
    ("WHERE a != 1", "WHERE a = 1"),
    ("WHERE a = 1", "WHERE a != 1"),
    ("a < b", "a <= b"),
    ("a == b", "a = b"),
    ("-x", "x"),
    ("x", "-x"),
    ("(0, 1]", "[0, 1)"),
    ("[0, 1]", "(0, 1)"),
    ("a - b", "a * b"),
    ("x + 1", "2x + 1"),
    ("x + 1", "x + 1 + y"),
    ("(a + b) * c", "a + b * c"),
    ("rows[1]", "rows[2]"),
    ("WHERE name = 'Bob'", "WHERE name = 'bob'"),
    ("if a:\n    b()\nc()", "if a:\n    b()\n    c()"),
    (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"),
    (r"1 - \frac{1}{e}", r"1 + \frac{1}{e}"),
    ("C", "C++"),
    ("H2O", "H2O2"),
    ("spam", "not_spam"),
    ("spam", "This is not spam."),
    ("spam", "spam_suspected"),
    ("compliant", "non-compliant"),
    ("compliant", "NON_COMPLIANT"),
    ("toxic", "It isn't toxic."),
    ("gluten", "gluten-free"),
    ("konform", "nicht konform"),
    ("合规", "不合规"),
]


def scores(expected, answer, question=None):
    return {kind: score(kind, answer, expected=expected, question=question) for kind in COMPARING}


@pytest.mark.parametrize("row", RIGHT, ids=lambda row: ascii(row[:2])[:70])
def test_right_answers_get_full_marks(row):
    assert scores(*row) == dict.fromkeys(COMPARING, 1)


@pytest.mark.parametrize("row", WRONG, ids=lambda row: ascii(row[:2])[:70])
def test_wrong_and_hedged_answers_fail(row):
    found = scores(*row)
    assert found.pop("correctness") < 0.5
    assert set(found.values()) == {0}


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        (18, "She makes $18 a day."),
        (18, "16 - 7 = 9 are left. 9 * 2 = 18, so she makes $18."),
        (15, "一共有十五个苹果在桌子上。"),
        ("C", "Oranges have vitamin C."),
        ("4183 people", "It has 4,183 people."),
        ("30 days", "The answer is yes. You have 30 days."),
        ("N", "The symbol of nitrogen is N, from its name."),
        ("x + 1", "We get y = x+1 here."),
        ({"city": "Graz"}, json.dumps(TRIP)),
    ],
)
def test_an_answer_that_says_more_holds_the_value_and_is_not_it(expected, answer):
    assert scores(expected, answer) == {"exact_match": 0, "contains": 1, "correctness": 1, "decision": 0}


def test_a_number_among_others_is_not_surely_the_answer():
    found = scores(30, "Claims take 30 days, and appeals take 60.")
    assert (found["contains"], found["correctness"]) == (1, 0.9)


def test_code_that_goes_on_is_held_and_not_correct():
    found = scores("SELECT a FROM t", "SELECT a FROM t WHERE b = 1")
    assert (found["exact_match"], found["contains"], found["correctness"]) == (0, 1, 0.25)


def test_contains_can_look_for_a_citation():
    assert score("contains", "It is covered [policy.pdf].", expected="policy.pdf") == 1


@pytest.mark.parametrize("choices", [["Shark", "Whale"], ["A. Shark", "B. Whale"], {"text": ["Shark", "Whale"]}])
def test_options_may_stand_in_a_column(choices):
    assert score("exact_match", "Whale", expected="B", row={"choices": choices}) == 1
    assert score("exact_match", "Shark", expected="B", row={"choices": choices}) == 0


@pytest.mark.parametrize("kind", ["exact_match", "contains", "token_f1"])
def test_strict_is_literal_about_all_but_thinking(kind):
    strict = {"type": kind, "strict": True}
    for expected, answer in [("4183", "4,183"), (True, "Yes"), ("B", "Whale"), ("{'a':1}", '{"a":1}')]:
        assert score(strict, answer, expected=expected, question=MAMMAL) == 0
    assert score(strict, "<think>Graz</think>Linz", expected="Linz") == 1
    assert score(strict, "<think>Graz</think>Linz", expected="Graz") == 0


@pytest.mark.parametrize(
    ("expected", "answer", "reason"),
    [
        ("Graz", "Hm.\nFinal answer: Linz", "Took “Linz” as the answer."),
        (500, r"So \boxed{9{,}500}", "Took “9,500” as the answer."),
        ("B", "B or C", "Took “B or C” as the answer. It does not settle on the expected option."),
        (1500, "1.500", "Took “1.500” as the answer. Its comma or point can be read in two ways."),
        (TRIP, '{"city": "Linz"}', 'city is "Linz", not "Graz". days is missing.'),
    ],
)
def test_the_reason_says_what_was_taken(expected, answer, reason):
    assert verdict("exact_match", answer, expected=expected).reason == reason
