from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput
from onrecord.readers.yaml_values import read_yaml

GOOD = """\
name: qa
dataset: cases.csv
prompts:
  a: "{{ question }}"
models:
  m: {provider: openai, model: m, base_url: "http://127.0.0.1:9/v1"}
evaluators:
  - exact_match
"""
BOMB = "a0: &a0 [xxxxxxxxxx]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("prompts:", "promts:", "line 3.*Did you mean 'prompts'"),
        ("exact_match", "exact_mach", "line 8.*Did you mean 'exact_match'"),
        ('"{{ question }}"', "{{ question }}", "line 4.*put quotes"),
        ("{{ question }}", "{expected} {{ question }}", "line 4.*Single braces"),
        ("{{ question }}", "{question}", "line 4.*Single braces"),
        ('"{{ question }}"', "careful.md", "line 4.*write {file: careful.md}"),
        ('"{{ question }}"', "{file: gone.md}", "line 4.*gone.md does not exist"),
        ("{{ question }}", "{{ question", "line 4.*template cannot be read"),
        ("{{ question }}", "{{ question.__class__.__mro__ }}", "line 4.*unsafe"),
        ("{{ question }}", "{{ question * 99999999999 }}", "line 4.*16 MiB"),
        ('"{{ question }}"', "Claim #5 asks {{ question }}", "line 4.*starts a comment"),
        ("model: m,", "model: m, params: {max_tokens: 1_000},", "line 6.*is the text '1_000'"),
        ("model: m,", "model: m, api_key: sk-1,", "line 6.*api_key_env"),
        ("provider: openai", "provider: opnai", "line 6.*Did you mean 'openai'"),
        ("cases.csv", "case.csv", "line 2.*no such file"),
        ("name: qa", "name: qa\nname: again", "line 2.*set twice"),
        ("name: qa", "name: qa\nrepeats: 0", r"line 2 \(repeats\)"),
        ("name: qa", "name: qa\nranking: cots", "Did you mean 'cost'"),
        ("name: qa", "name: qa\ngate: {candidate: a/m, against: b}", "'b', which is no candidate"),
        ("name: qa", "name: qa\nranking: {require: {latency_ms: fast}}", "line 2.*< 2000"),
        ("name: qa", "name: qa\ncandidates: [" + "{prompt: a, model: m}," * 201 + "]", "limit is 200"),
        ("name: qa", "name: !!python/object/apply:os.getcwd []", "line 1.*not supported"),
        ("name: qa", "name: " + "[" * 200 + "]" * 200, "nested more than 100"),
        ("name: qa\n", BOMB, "aliases expanded"),
        ("  - exact_match", "\t- exact_match", "line 8.*Indent with spaces"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named_with_its_place(workspace, old, new, message):
    Path("cases.csv").write_text("question,expected\nq,a\n")
    Path("experiment.yaml").write_text(GOOD.replace(old, new))
    with pytest.raises(BadInput, match=f"^experiment.yaml.*{message}"):
        workspace.run("experiment.yaml", dry_run=True)


def test_scalars_stay_as_typed():
    Path("a.yaml").write_bytes(b"\xef\xbb\xbf[no, 007, 2026-03-01, 1:30, true, 3, 0.5, null]\r\n")
    assert read_yaml(Path("a.yaml")).value == ["no", "007", "2026-03-01", "1:30", True, 3, 0.5, None]


def test_an_empty_key_is_left_out_and_a_name_may_be_a_number(workspace):
    Path("cases.csv").write_text("question,expected\nq,a\n")
    more = "ranking:\ncandidates:\n- {name: 1, prompt: a, model: m, params: }\n- {name: 2, prompt: a, model: m}\n"
    Path("experiment.yaml").write_text(GOOD + more + "gate: {candidate: 1, against: 2}")
    assert workspace.draft("experiment.yaml")["gate"]["candidate"] == "1"
