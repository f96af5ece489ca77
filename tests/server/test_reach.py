"""A request can make the server read, call, load or run nothing of the sender's choosing."""

import json
import sys
from pathlib import Path

import pytest

from tests.server.world import API, definition, everything_of
from tests.support.apps import register_model
from tests.support.kit import entries, saved
from tests.support.model_server import ModelServer
from tests.support.serving import finished

KEY = "k3y-0f-th3-s3rv3r-0nly"
touched = []


def note_what_is_touched(event, arguments):
    if event in ("open", "os.listdir", "os.scandir", "subprocess.Popen") and "bait" in repr(arguments[:2]):
        touched.append(arguments[0])


sys.addaudithook(note_what_is_touched)


def with_candidate(**keys):
    return definition(candidates=[{"name": "c", "prompt": "A", "model": "m", **keys}])


def reaching_evaluators(folder, url):
    elsewhere = {"provider": "openai", "model": "m", "base_url": url, "api_key_env": "SERVER_KEY"}
    return [
        f"{folder}/e.yaml",
        {"type": "python", "function": f"{folder}/code.py:score"},
        {
            "type": "python",
            "function": {"module": "m", "function": "score", "files": {"m.py": "open('bait-ran', 'w')"}},
        },
        {"type": "judge", "model": elsewhere, "rubric": "Good?"},
        {"type": "judge", "model": "m", "rubric": {"file": f"{folder}/p.txt"}},
        {"type": "groundedness", "method": "judge", "model": elsewhere},
        {"type": "groundedness", "method": "model", "model": "m"},
        {"type": "answer_relevance", "method": "model", "model": {"provider": "local", "model": str(folder)}},
        {"type": "json_schema", "schema": {"file": f"{folder}/s.json"}},
        {"type": "json_schema", "schema": {"$ref": f"{url}/s.json"}},
        {"type": "json_schema", "schema": {"$ref": f"file://{folder}/s.json"}},
    ]


def reaching_definitions(folder, url):
    text, code = {"file": f"{folder}/p.txt"}, f"{folder}/code.py:score"
    return [
        definition(dataset=f"{folder}/d.csv"),
        definition(dataset={"file": "bait/d.csv"}),
        definition(dataset=f"{url}/d.csv"),
        definition(prompts={"A": text}),
        definition(prompts={"A": [{"role": "user", "content": text}]}),
        definition(prompts={"A": "{% include 'bait/p.txt' %}"}),
        definition(prompts={"A": "{{ question.__class__.__mro__ }}"}),
        definition(models={"m": {"provider": "openai", "model": "m", "base_url": url, "api_key_env": "SERVER_KEY"}}),
        definition(models={"m": {"provider": "local", "model": str(folder)}}),
        definition(workflow=code),
        with_candidate(workflow=code),
        with_candidate(policies={"p": text}),
        with_candidate(dataset=f"{folder}/d.csv"),
        with_candidate(params={"api_base": url}),
        with_candidate(params={"tools": [{"type": "mcp", "server_url": url}]}),
        *(definition(evaluators=[one]) for one in reaching_evaluators(folder, url)),
    ]


def test_a_named_file_variable_url_or_code_is_refused_untouched(editor, workspace, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", KEY)
    done = finished(editor, editor.post(f"{API}/experiments?run=true", json=definition(1)))
    execution, draft = (
        workspace.list("executions")[0]["id"],
        editor.post(f"{API}/experiments", json=definition()).json(),
    )
    (folder := Path("bait").absolute()).mkdir()
    files = {"p.txt": "text", "d.csv": "question,expected\nq,a", "e.yaml": "type: contains", "s.json": "{}"}
    for name, text in (files | {"code.py": "open('bait-ran', 'w')\ndef score(case): return 1"}).items():
        (folder / name).write_text(text)
    assert touched  # the watch works
    touched.clear()
    before = everything_of(workspace)

    with ModelServer() as listener:
        definitions, evaluators = reaching_definitions(folder, listener.url), reaching_evaluators(folder, listener.url)
        replay, add = {"source_execution_id": execution, "reason": "r"}, f"/experiments/{draft['id']}/candidates"
        requests = [
            *((path, one) for one in definitions for path in ("/experiments", "/experiments?run=true", "/dry-runs")),
            *((add, one["candidates"][0]) for one in definitions if "candidates" in one),
            *(("/evaluations", {"target_id": done["id"], "evaluators": [one]}) for one in evaluators),
            *(("/replays", replay | {"evaluators": [one]}) for one in evaluators),
            *(("/assets", {"kind": "evaluator", "name": "e", "value": one}) for one in evaluators),
            ("/assets", {"kind": "prompt", "name": "p", "value": {"file": "bait/p.txt"}}),
            ("/assets", {"kind": "dataset", "name": "d", "value": "bait/d.csv"}),
            ("/assets", {"kind": "model", "name": "m", "value": {"provider": "openai", "base_url": listener.url}}),
            ("/replays", replay | {"allow": [listener.url]}),
            ("/backtests", {"code": "bait/code.py:score"}),
            ("/experiments/exp_x%2F..%2Fbait%2Fe.yaml/run", {}),
            ("/experiments/exp_bait.yaml/run", {}),
        ]
        answers = [editor.post(API + path, json=body) for path, body in requests]
        for kind, value in [("evaluator", one) for one in evaluators] + [
            ("prompt", [{"role": "user", "content": {"file": f"{folder}/p.txt"}}])
        ]:
            file = {"file": (f"{folder}/e.json", json.dumps(value))}
            answers.append(editor.post(f"{API}/uploads", data={"kind": kind, "name": "u"}, files=file))
        assert not listener.requests
    for answer in answers:
        assert answer.status_code in (404, 422), (answer.request.url, answer.request.read())
        assert KEY not in answer.text and str(workspace.home) not in answer.text
    assert not touched and not Path("bait-ran").exists()
    assert everything_of(workspace) == before


def test_a_right_guess_at_a_secret_is_answered_like_a_wrong_one(editor, workspace, server, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", KEY)
    register_model(workspace, server, api_key_env="SERVER_KEY")
    for guess in (KEY, KEY[::-1]):
        design = with_candidate(params={"stop": [guess]}, metadata={"note": guess}) | {"prompts": {"A": guess}}
        assert editor.post(f"{API}/dry-runs", json=design).status_code == 200


def test_text_that_looks_like_a_variable_stays_text(editor, server, monkeypatch):
    monkeypatch.setenv("SERVER_KEY", KEY)
    design = definition(1, prompts={"A": "$SERVER_KEY ${SERVER_KEY} {{ question }}"})
    finished(editor, editor.post(f"{API}/experiments?run=true", json=design))
    assert server.requests[0].prompt == "$SERVER_KEY ${SERVER_KEY} q0"


def doubling_schema():
    steps = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(20)}
    return {"$defs": steps | {"d20": {}}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    "keys",
    [
        {"prompts": {"A": "{% for a in question * 90000 %}{% for b in question * 90000 %}{% endfor %}{% endfor %}"}},
        {"prompts": {"A": "{{ question | center(3000000000) }}"}},
        {"prompts": {"A": "{% if false %}{{ 'a' | center(3000000000) }}{% endif %}"}},
        {"evaluators": [{"type": "regex", "pattern": "(?:(?:(?:ab){999}){999}){999}"}]},
        {"evaluators": [{"type": "regex", "pattern": "(" * 40 + "ab" + ")+" * 40}]},
        {"evaluators": [{"type": "json_schema", "schema": doubling_schema()}]},
        {"evaluators": [{"type": "json_schema", "schema": {"anyOf": [{"items": {"$ref": "#"}}] * 2}}]},
        {"evaluators": [{"type": "json_schema", "schema": {"patternProperties": {"(a+)+$": {}}}}]},
    ],
)
def test_what_would_hang_the_server_is_refused(editor, keys):
    refused = editor.post(f"{API}/experiments", json=definition(**keys))
    assert refused.status_code == 422
    assert any(words in refused.json()["detail"] for words in ("the limit", "operator", "$defs"))


def test_ordinary_loops_schemas_judges_and_the_operators_own_code_work(editor, workspace, server):
    Path("checks.py").write_text("def score(case):\n    return 1\n")
    workspace.register("evaluator", "mine", saved({"type": "python", "function": "checks.py:score"}))
    schema = {"$defs": {"n": {"type": "number"}}, "properties": {"score": {"$ref": "#/$defs/n"}}}
    evaluators = ["mine", {"type": "json_schema", "schema": schema}, {"type": "judge", "model": "m", "rubric": "Good?"}]
    server.script = lambda request: '{"score": 1, "reason": "fine"}'
    prompts = {"A": "{% for letter in question %}{{ letter | upper }}{% endfor %}"}
    done = finished(
        editor, editor.post(f"{API}/experiments?run=true", json=definition(1, prompts=prompts, evaluators=evaluators))
    )
    assert server.requests[0].prompt == "Q0"
    assert [entries(done)["A/m"]["metrics"][name] for name in ("mine", "json_schema", "judge")] == [1, 1, 1]
