import asyncio
import sys

import pytest

from onrecord.domain.errors import BadInput
from onrecord.domain.values import encode
from onrecord.evaluators import evaluator_version
from tests.evaluators.kit import build, case, freeze, verdicts

MINE = {"type": "python", "name": "mine", "function": "checks.py:score"}


def scorer(body, files=None, **settings):
    return build(MINE | settings, {"checks.py": f"def score(case):\n    {body}\n"} | (files or {}))


def scores(evaluator, *outputs):
    return [each.scores["mine"] for each in verdicts(evaluator, [case(output) for output in outputs])]


def test_nan_and_infinity_are_unscored_and_a_real_zero_is_kept():
    found = scores(scorer("return float(case.output)"), "0.8", "nan", "0.6", "inf", "0.0")
    assert encode(found) == b"[0.8,null,0.6,null,0.0]"


@pytest.mark.parametrize(
    ("body", "expected", "reason"),
    [
        ("return True", 1.0, None),
        ("import numpy; return numpy.bool_(False)", 0.0, None),
        ("import decimal; return decimal.Decimal('0.5')", 0.5, None),
        ("return {'score': 0.25, 'reason': 'thin'}", 0.25, "thin"),
        ("return {'score': None, 'reason': 'no rule applies'}", None, "no rule applies"),
        ("return {'value': 1}", None, "The function returned a mapping without `score`."),
        ("return 7", None, "The score 7 is outside the range 0 to 1."),
        ("return '1'", None, "The score '1' is not a number."),
        ("pass", None, "The score None is not a number."),
        ("return 1 / 0", None, "The evaluator raised ZeroDivisionError: division by zero"),
        ("import sys; sys.exit(3)", None, "The evaluator raised SystemExit: 3"),
        ("return next(iter([]))", None, "The evaluator raised StopIteration"),
    ],
)
def test_what_a_function_may_return(body, expected, reason):
    [found] = verdicts(scorer(body), [case("x")])
    assert (found.scores, found.reason) == ({"mine": expected}, reason)


def test_range_and_direction_are_declared():
    evaluator = scorer("return case.output", range=[1, 5], direction="lower")
    assert (evaluator.metrics[0].worst, evaluator.metrics[0].best) == (5, 1)
    assert scores(evaluator, 5, 0) == [5, None]


def test_prints_go_to_stderr_even_when_batches_overlap(capsys):
    source = """
import asyncio
print("importing")
async def score(case):
    await asyncio.sleep(case.output)
    print("scoring")
    return 1
"""
    evaluator, stdout = build(MINE, {"checks.py": source}), sys.stdout

    async def both():
        return await asyncio.gather(*(evaluator.score([case(wait)], None) for wait in (0, 0.02)))

    assert [batch[0].scores for batch in asyncio.run(both())] == [{"mine": 1}] * 2
    assert sys.stdout is stdout
    assert capsys.readouterr() == ("", "importing\nscoring\nscoring\n")


@pytest.mark.parametrize(
    "body",
    [
        "import rules.limits; return rules.limits.VALUE",
        "import rules.limits as limits; return limits.VALUE",
        "from rules import limits; return limits.VALUE",
        "from rules.relay import VALUE; return VALUE",
    ],
)
def test_two_versions_of_a_module_never_mix(body):
    old, new = (
        scorer(body, {"rules/limits.py": f"VALUE = {value}", "rules/relay.py": "from .limits import VALUE"})
        for value in (0.25, 0.75)
    )
    assert [scores(each, "x") for each in (old, new, old)] == [[0.25], [0.75], [0.25]]
    assert not {"checks", "rules"} & set(sys.modules)


def test_frozen_code_may_define_dataclasses():
    source = "import dataclasses\n@dataclasses.dataclass\nclass A:\n    n: 'int'\nscore = lambda case: A(1).n"
    assert scores(build(MINE, {"checks.py": source}), "x") == [1]


def test_a_function_cannot_change_the_case():
    output = [1]
    assert scores(scorer("return case.output.pop()"), output, output) == [1, 1]


def test_reading_the_label_makes_it_needed():
    assert scorer("return case.output == case.expected").needs == {"expected"}
    assert scorer("return case.expected is None", needs=[]).needs == set()
    assert scorer("return 1").needs == set()


def test_edited_code_is_a_new_version():
    specs = [freeze(MINE, {"checks.py": f"score = lambda case: {n}"}) for n in (0, 1, 0)]
    first, edited, again = map(evaluator_version, specs)
    assert first == again != edited


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent_module", "No module named 'absent_module'"),
        ("def score(:", "SyntaxError"),
        ("raise SystemExit", "failed to import: SystemExit"),
        ("other = 1", "module 'checks' has no attribute 'score'"),
        ("def score(output, expected): ...", "must take one argument"),
    ],
)
def test_code_that_cannot_run_is_refused_on_loading(source, message):
    with pytest.raises(BadInput, match=message):
        build(MINE, {"checks.py": source})
