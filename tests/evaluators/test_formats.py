import pytest

from onrecord.domain.errors import BadInput
from onrecord.evaluators import formats
from tests.evaluators.kit import freeze, score, verdict

SLOW = r"^(a|aa)+$"


def checking(schema):
    return {"type": "json_schema", "schema": schema}


def test_a_pattern_is_searched_for():
    assert score({"type": "regex", "pattern": r"\d+ days"}, "Within 30 days.") == 1
    assert score({"type": "regex", "pattern": r"^\d+ days$"}, "Within 30 days.") == 0
    assert score({"type": "regex", "pattern": "^12$"}, 12) == 1


def test_a_bad_pattern_is_refused():
    with pytest.raises(BadInput, match=r"`pattern`: it is not a regular expression: missing \)"):
        freeze({"type": "regex", "pattern": "(a"})


@pytest.mark.parametrize(
    ("settings", "output"),
    [({"type": "regex", "pattern": SLOW}, "a" * 90 + "b"), (checking({"pattern": SLOW}), f'"{"a" * 90}b"')],
)
def test_a_catastrophic_pattern_leaves_the_case_unscored(monkeypatch, settings, output):
    monkeypatch.setattr(formats, "PATTERN_TIMEOUT_S", 0.05)
    found = verdict(settings, output)
    assert list(found.scores.values()) == [None]
    assert "took more than 0.05 s" in found.reason


@pytest.mark.parametrize("output", ["", "NaN", '{"a": 1, "a": 2}', "```json\n{}\n```", "{} ok", "[" * 9999])
def test_only_strict_json_passes(output):
    found = verdict("json_schema", output)
    assert found.scores == {"json_schema": 0}
    assert found.reason.startswith("The answer is not JSON")


def test_a_schema_from_a_file_names_the_fault():
    files = {"s.json": '{"properties": {"n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}'}
    settings = checking({"file": "s.json"})
    assert verdict(settings, '{"n": "1"}', files=files).reason == "At $.n, '1' is not of type 'integer'."
    assert score(settings, ' {"n": 1}\n', files=files) == score(settings, {"n": 1}, files=files) == 1


def test_cents_are_multiples_of_a_cent():
    assert score(checking({"multipleOf": 0.01}), "19.99") == 1
    assert score(checking({"multipleOf": 0.01}), "19.995") == 0


def test_an_older_dialect_is_honoured():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert [score(checking(schema), output) for output in ('["a", 1]', "[1]")] == [1, 0]


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "strin"}, r"at \$.type"),
        ({"items": {"$ref": "https://schemas.invalid/a.json"}}, "nothing is fetched"),
        ({"$ref": "#/$defs/absent"}, "is not in the schema"),
        ({"properties": {1: {}}}, "a key in it is not text"),
        ({"file": "broken.json"}, "The schema in broken.json is not JSON"),
    ],
)
def test_a_bad_schema_is_refused(schema, message):
    with pytest.raises(BadInput, match=message):
        freeze(checking(schema), {"broken.json": "{"})
