import importlib
import re
import sys

import pytest

from onrecord.domain.calls import Model, Price
from onrecord.domain.errors import BadInput
from onrecord.evaluators import evaluator_version, freeze_evaluator, load_evaluator, settings_of
from tests.evaluators.kit import JUDGE, Files, freeze, score

RUBRIC = {"type": "judge", "model": "hosted", "rubric": "Polite?"}
PLUGIN = """
from onrecord.evaluators import Evaluator, Unscorable

class Brief(Evaluator):
    revision = 3
    limit: int = 5

    def evaluate(self, case):
        if case.output is None:
            raise Unscorable("There is no answer.")
        return self.scored(len(case.output) <= self.limit)

other = object()
"""


def version(settings, **judge):
    return evaluator_version(freeze_evaluator(settings, Files(judge=JUDGE.model_copy(update=judge))))


def test_the_version_follows_all_that_shapes_a_score_and_nothing_else():
    same = [version(RUBRIC | {"name": "n"}), version(RUBRIC, api_key_env="K", price=Price(input=1, output=2))]
    other = [
        version(RUBRIC | {"rubric": "Rude?"}),
        version(RUBRIC | {"range": [1, 5]}),
        version(RUBRIC, model="judge-2"),
        version(RUBRIC, base_url="http://127.0.0.1:1/v1"),
        version(RUBRIC, params={}),
    ]
    assert set(same) == {version(RUBRIC)}
    assert len({*other, *same}) == len(other) + 1
    assert version("groundedness") == version({"type": "groundedness", "method": "lexical"})


def test_a_spec_of_another_revision_is_refused_and_can_be_brought_up_to_date():
    old = freeze(RUBRIC) | {"revision": 0}
    with pytest.raises(BadInput, match="frozen at revision 0"):
        load_evaluator(old)
    assert evaluator_version(old) != evaluator_version(settings_of(old)) == version(RUBRIC)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("groundednes", "Did you mean 'groundedness'"),
        ({"type": "correctness", "method": "model"}, "no method 'model'. Choose from: lexical, judge"),
        ({"type": "groundedness", "model": "hosted"}, r"\(method lexical\) has no setting 'model'.*methods? .*judge"),
        ({"type": "judge", "model": "hosted"}, "needs the setting `rubric`"),
        (RUBRIC | {"rubric": " "}, "`rubric`: it is empty"),
        (RUBRIC | {"temperature": 0}, "has no setting 'temperature'"),
        ({"type": "exact_match", "name": "overall"}, "cannot name a metric"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(BadInput, match=message):
        freeze(settings)


def test_a_judge_keeps_its_models_settings():
    model = Model(provider="anthropic", model="m", params={"max_tokens": 99}, price=Price(input=1, output=2))
    assert load_evaluator(freeze_evaluator(RUBRIC, Files(judge=model))).models == (model,)


@pytest.fixture
def install(tmp_path, monkeypatch):
    (tmp_path / "extra_checks.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)

    def distribution(name, entry_point):
        folder = tmp_path / f"{name}-1.0.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        (folder / "entry_points.txt").write_text(f"[onrecord.evaluators]\n{entry_point}\n")
        importlib.invalidate_caches()

    yield distribution
    sys.modules.pop("extra_checks", None)


def test_another_package_adds_a_type(install):
    install("extra", "brief = extra_checks:Brief")
    assert freeze("brief") == {"type": "brief", "revision": 3, "name": "brief", "limit": 5}
    assert [score({"type": "brief", "limit": 2}, output) for output in ("ab", "abc", None)] == [1, 0, None]
    with pytest.raises(BadInput, match="Did you mean 'brief'"):
        freeze("breif")


def test_another_package_cannot_replace_a_built_in(install):
    install("extra", "exact_match = extra_checks:Brief")
    assert score("exact_match", "a", expected="b") == 0


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (["extra_checks:other"], "is not a subclass"),
        (["absent_module:Brief"], "failed to import: ModuleNotFoundError"),
        (["extra_checks:Brief", "extra_checks:other"], "is claimed by extra_checks:Brief and extra_checks:other"),
    ],
)
def test_a_broken_package_is_named(install, targets, message):
    for number, target in enumerate(targets):
        install(f"extra{number}", f"brief = {target}")
    with pytest.raises(BadInput, match=re.escape(message)):
        freeze("brief")
