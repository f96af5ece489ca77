"""What is taken as the answer, before any evaluator sees it."""

import pytest

from onrecord.domain.thinking import place_in
from onrecord.evaluators.calls import Call
from onrecord.evaluators.citations import without_citations
from onrecord.evaluators.reading import Said, with_thinking_noted
from tests.evaluators.kit import case, verdict

THOUGHTS = [
    "<think>Maybe Graz? No.</think>{}",
    "\n<think>\nGraz\n</think>\n\n{}",
    "Maybe Graz? No.\n</think>\n\n{}",
    "<THINKING>Graz</THINKING> {}",
    "<reasoning>Graz</reasoning>\n{}",
    "<think>Graz</think><think>Wels</think>{}",
    "<think>it's `Graz, or [/THINK] \"Wels</think>{}",
    "[THINK]Graz[/THINK]{}",
    "◁think▷Graz◁/think▷{}",
    "<seed:think>Graz</seed:think>{}",
    "<|channel|>analysis<|message|>Graz<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "<|begin_of_thought|>Graz<|end_of_thought|>\n<|begin_of_solution|>\n{}\n<|end_of_solution|>",
    "{}\n<think>Or Graz?</think>",
    "{}\n<think>Or Graz",
    "<think></think>{}</think>",
]


@pytest.mark.parametrize("form", THOUGHTS)
def test_thinking_is_set_apart_and_kept(form):
    read = case(form.format("Linz"))
    assert (read.output, read.response) == ("Linz", form.format("Linz"))
    assert read.response[slice(*place_in(read.response, 0, 4))] == "Linz"


@pytest.mark.parametrize(
    "text",
    [
        "Wrap it in `<think>draft</think>`.",
        "The </think> tag ends it.",
        "```xml\n<think>a</think>\n```",
        '{"note": "no </think> here"}',
        "<decision>deny</decision><reasoning>It was late.</reasoning>",
        "  a < b  ",
    ],
)
def test_an_answer_about_tags_stays_whole(text):
    assert case(text).output == text


def test_thinking_in_a_field_and_thinking_that_was_cut_off():
    assert case({"city": ["<think>Graz</think>Linz"], "days": 3}).output == {"city": ["Linz"], "days": 3}
    cut = case("<think>It must be Graz")
    found = with_thinking_noted(cut, verdict("contains", cut.response, expected="Graz"))
    assert found.scores == {"contains": 0}
    assert "all thinking" in found.reason


def test_thinking_is_no_claim_and_offsets_are_in_the_stored_response():
    response = "<think>Dragons guard the vault.</think>\nClaims are due in 30 days. Appeals are free."
    found = with_thinking_noted(case(response), verdict("groundedness", response, context="Claims are due in 30 days."))
    assert [response[one["start"] : one["end"]] for one in found.details["unsupported"]] == ["Appeals are free."]


@pytest.mark.parametrize(
    "cited",
    [
        "It is covered [1].",
        "It is covered[1][2].",
        "It is covered [1, 2], [3].",
        "It is covered.[^1]\n\n[^1]: Policy wording, 2024",
        "It is covered [Policy-3.pdf].",
        "It is covered [Benefit Options.pdf#page=4].",
        "It is covered [doc2].",
        "It is covered【4:0†policy.pdf】.",
        "It is covered (Source: policy.pdf, p. 12).",
        "It is covered (Quelle: AVB 2024).",
        "It is covered (see policy.pdf).",
        "It is covered (Passages 1 and 2).",
        "It is covered (Okafor et al., 2020).",
        "It is covered ([example.com](https://example.com/a_(b))).",
        "It is covered [1](https://example.com).",
        "It is covered. Source: policy.pdf",
        "It is covered.\n\nSources:\n- policy.pdf\n- Claims Handbook, p. 3",
        "It is covered.\n\n**References**\n\n1. [Terms](https://example.com)\n2. faq.md",
        "It is covered.\n来源：保险条款",
    ],
)
def test_citations_are_taken_out(cited):
    assert without_citations(cited).strip().replace(",", "") == "It is covered."


@pytest.mark.parametrize(
    "text",
    [
        "[1, 2]",
        "The interval is [1, 2].",
        "x in [0, 1]",
        "[policy.pdf]",
        "Use `rows[1]`.",
        "It is covered (up to $500).",
        "It is covered (3).",
        "It is covered (Source: the handbook says that appeals are free).",
        "Read [the terms](https://example.com) first.",
        "It is covered (policy.pdf says that appeals are free).",
        "It is covered.\nSources:\n- Appeals are free.",
        "Sources:\n- coal\n- gas",
    ],
)
def test_what_only_looks_like_a_citation_stays(text):
    assert without_citations(text) == text


@pytest.mark.parametrize(
    ("text", "final"),
    [
        ("It could be yes.\n\n**Final answer:** No", "No"),
        ("So the answer is Graz. It lies on the Mur.", "Graz"),
        ("If so, the answer is 3. But it is not, so the answer is 4.", "4."),
        ("3 + 4 = 7\n#### 7", "7"),
        (r"Put it in \boxed{}. So $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        (r"Final Answer: The final answer is $\boxed{9{,}500}$. I hope it is correct.", "9{,}500"),
        (r"\boxed{3} or \boxed{4}", "3 or 4"),
        ("Hm.<answer>\nGraz\n</answer>", "Graz"),
        ("## Answer\nGraz", "Graz"),
        ("Answer: B\n\nQuestion: And a bat?\nAnswer: C", "B"),
        ("The answer is 4.\nA common wrong answer is 5.", "4."),
        ("Die richtige Antwort lautet: Graz", "Graz"),
        ("La respuesta correcta es Graz", "Graz"),
        ("所以答案是：北京。", "北京"),
        (r"So \boxed{5}. That is less than 9, so the answer is reasonable.", "5"),
        ("It takes 30 days. The answer is based on the second passage.", None),
        ("Answer: She starts with 16 eggs. She sells 9, for $18.", None),
        ("I cannot answer: it is unclear.", None),
        ('{"text": "The answer is 4"}', None),
    ],
)
def test_a_marked_final_answer(text, final):
    assert Said(text).final == final


def test_json_and_tool_calls_are_found_in_text():
    assert Said('Here it is [1]:\n```json\n{"a": [1]}\n```\nAnything else?').values == [{"a": [1]}]
    assert Said("{'a': True}").values == [{"a": True}]
    assert Said('{"a": {"b": 1}, "c": "cut o').values == []
    call = '<tool_call>\n{"name": "look_up", "arguments": {"id": 7}}\n</tool_call>'
    assert Said(f"One moment.\n{call}\n{call}").calls == [Call("look_up", {"id": 7})] * 2
    assert Said('{"name": "Ada", "age": 3}').calls is None
