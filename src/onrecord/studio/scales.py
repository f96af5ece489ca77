"""What a person is asked about an answer, and the buttons for a metric's scale."""

from onrecord.analysis.wording import scale_of
from onrecord.domain.views import View

_QUESTIONS = {
    "groundedness": "Does the context support all that the answer claims? One that declines to answer gets No.",
    "hallucination": "Does the answer claim something that the context does not support?",
    "answer_relevance": "Does it answer the question that was asked?",
}


def question_for(metric: View) -> str:
    is_share = (metric["low"], metric["high"]) == (0, 1)
    return (is_share and _QUESTIONS.get(metric["measures"])) or f"How good is the answer? {scale_of(metric)}."


def choices_for(metric: View) -> list[tuple[str, str, str]]:
    """Returns each button's value, words and key. A scale of single digits has a button for each, and any other two."""
    low, high = metric["low"], metric["high"]
    ends = {low: "Bad", high: "Good"} if metric["direction"] == "higher" else {low: "Good", high: "Bad"}
    if (low, high) == (0, 1) and metric["measures"] in _QUESTIONS:
        ends = {low: "No", high: "Yes"}
    if low in range(10) and high in range(10):
        return [(str(value), ends.get(value, str(value)), str(value)) for value in range(int(low), int(high) + 1)]
    return [(repr(value), f"{words} ({value:g})", words[0].lower()) for value, words in ends.items()]
