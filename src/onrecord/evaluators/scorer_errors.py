"""How far each approximate built-in favours one of two systems that people find equal, as one standard deviation.

docs/accuracy.md says which of these are measured, and how. Exact checks, judges and the user's own code have none.
"""

from onrecord.domain.metrics import Metric

LEXICAL_GROUNDEDNESS = (0.085, 0.103)  # of `groundedness`, and of `hallucination`
MODEL_GROUNDEDNESS = LEXICAL_GROUNDEDNESS  # assumed
RELEVANCE = 0.05  # assumed
CORRECTNESS = 0.02  # assumed

# Release 0.1.0 stored no error with a metric, nor which method had scored it. Each is taken for the default method.
_IN_THE_FIRST_RELEASE = {"groundedness": 0.2, "answer_relevance": RELEVANCE, "correctness": CORRECTNESS}


def error_of(metric: Metric, evaluator_type: str) -> float:
    """Returns the error of a stored metric."""
    return _IN_THE_FIRST_RELEASE.get(evaluator_type, 0.0) if metric.error is None else metric.error
