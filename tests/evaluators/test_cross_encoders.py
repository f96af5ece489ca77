import re
import subprocess
import sys

import pytest

from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput
from onrecord.evaluators import cross_encoders, evaluator_version, freeze_evaluator, load_evaluator
from onrecord.evaluators.groundedness import ModelGroundedness
from tests.evaluators.kit import DEFAULT_MODELS, Files, case, freeze, local, verdicts

GROUNDED = {"type": "groundedness", "method": "model"}


def test_the_weights_are_pinned_and_part_of_the_version():
    evaluator, spec = local("groundedness", "model"), freeze(GROUNDED)
    assert spec["model"]["model"] == DEFAULT_MODELS["groundedness"]
    assert re.fullmatch("[0-9a-f]{40}", spec["model"]["revision"])
    assert evaluator_version(spec) != evaluator_version(spec | {"model": spec["model"] | {"revision": "0" * 40}})
    assert evaluator.models == ()


@pytest.mark.parametrize(
    ("kind", "other", "message"),
    [("groundedness", "answer_relevance", "labels entailment"), ("answer_relevance", "groundedness", "a reranker")],
)
def test_a_model_for_another_task_is_refused(kind, other, message):
    files = Files(judge=local(other, "model").model)
    with pytest.raises(BadInput, match=message):
        load_evaluator(freeze_evaluator({"type": kind, "method": "model", "model": "mine"}, files))


def test_a_hosted_model_is_refused():
    pytest.importorskip("transformers")
    with pytest.raises(BadInput, match="runs a local cross-encoder"):
        freeze(GROUNDED | {"model": "hosted"})


def test_a_missing_extra_is_named_on_freezing_and_on_loading(monkeypatch):
    monkeypatch.setattr(cross_encoders, "find_spec", lambda name: None)
    model = Model(provider="local", model="any", revision="0" * 40).model_dump()
    spec = GROUNDED | {"name": "groundedness", "revision": ModelGroundedness.revision, "model": model}
    for attempt in (lambda: freeze(GROUNDED), lambda: load_evaluator(spec)):
        with pytest.raises(BadInput, match=r"Run: pip install .*\[local\]"):
            attempt()


def test_cases_share_a_batch_and_score_as_they_do_alone():
    evaluator = local("answer_relevance", "model")
    answers = ["The roof is inspected by a roofer.", "Cash is insured up to a limit that depends on the plan.", ""]
    cases = [case(answer, question="Who inspects the roof?") for answer in answers]
    passes = []
    network = cross_encoders.load(evaluator.model.model, evaluator.model.revision).network
    with network.register_forward_hook(lambda *_: passes.append(1)):
        together = verdicts(evaluator, cases)
    assert len(passes) == 1
    for one, found in zip(cases, together, strict=True):
        assert verdicts(evaluator, [one])[0].scores == pytest.approx(found.scores, abs=0.005)


def test_nothing_heavy_is_imported_until_it_is_used():
    code = (
        "import sys, onrecord.evaluators; print({'torch', 'transformers', 'jsonschema', 'aiohttp'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"
