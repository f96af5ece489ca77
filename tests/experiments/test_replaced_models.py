"""A candidate's model and params in the calls that an application's own client makes."""

import pytest

from tests.support.apps import load_app, newest, register_model, write_app
from tests.support.kit import cases, cli, entries, model, right
from tests.support.model_server import ModelServer, error

APP = """
import functools, httpx

def post(path, **body):
    headers = {{"authorization": "Bearer " + os.environ["APP_KEY"], "openai-beta": "new"}}
    return httpx.post("{url}/" + path, json=body, headers=headers).raise_for_status().json()

{decorator}
def ask(name, question):
    messages = [{{"role": "user", "content": question}}]
    body = post("chat/completions", model=name, messages=messages, temperature=1, seed=7)
    return body["choices"][0]["message"]["content"]

@onrecord.workflow
def reply(question):
    {body}
"""
KEY = "app4f9a8b7c6d5e"
ONE, TWO = "return ask('own', question)", "ask('router', question); return ask('own', question)"


@pytest.fixture
def run(workspace, server, monkeypatch):
    monkeypatch.setenv("APP_KEY", KEY)
    server.script = lambda request: right(request) if request.model == "good" else "no"

    def run(body, *candidates, decorator="", keys=None, **models):
        write_app(APP.format(url=server.url, body=body, decorator=decorator))
        models = {name: model(server, model=name) for name in ("good", "bad")} | models
        named = [{"name": f"c{number}"} | one for number, one in enumerate(candidates)]
        design = {"name": "x", "dataset": {"rows": cases(2)}, "workflow": "app.py:reply", "evaluators": ["exact_match"]}
        return workspace.run(design | {"models": models, "candidates": named} | (keys or {}), concurrency=1)

    return run


def scores(experiment):
    return {name: one["score"] for name, one in entries(experiment).items() if one["eligible"]}


def reasons(experiment):
    return [run["reason"] for run in experiment["runs"]]


def test_the_model_and_params_are_the_candidates_and_a_replay_keeps_them(workspace, server, run):
    good = model(server, model="good", params={"temperature": 0, "top_p": 0.5}, price={"input": 2, "output": 8})
    experiment = run(ONE, {}, {"model": "good", "params": {"top_p": 0.9, "seed": None}}, good=good)
    assert scores(experiment) == {"c1": 1, "c0": 0}
    assert [{key: value for key, value in one.body.items() if key != "messages"} for one in server.requests[:2]] == [
        {"model": "own", "temperature": 1, "seed": 7},
        {"model": "good", "temperature": 0, "top_p": 0.9},
    ]
    execution = newest(workspace, served_model="good")
    [step] = execution["steps"]
    assert (step["name"], step["asked_for"], execution["cost_usd"]) == ("good", "own", 0.00006)
    assert workspace.replay(execution["id"], reason="test")["result"] == "reproduced"
    assert (server.requests[-1].body, server.requests[-1].headers["authorization"]) == (
        step["request"],
        f"Bearer {KEY}",
    )


def test_the_applications_key_does_not_go_to_the_candidates_host(server, run):
    with ModelServer(right) as other:
        assert scores(run(ONE, {"model": "far"}, far=model(other, model="far"))) == {"c0": 1}
    assert {(one.headers["authorization"], one.headers["openai-beta"]) for one in other.requests} == {(None, "new")}
    assert server.requests == []


def test_models_are_mapped_by_name_and_the_rest_stay(server, run):
    assert scores(run(TWO, {"models": {"own": "good"}})) == {"c0": 1}
    assert [one.model for one in server.requests] == ["router", "good"] * 2


def test_an_embedding_stays_as_it_is(server, run):
    run(f"post('embeddings', model='e', input=question); {ONE}", {"model": "good", "params": {"seed": 1}})
    assert [(one.model, one.body.get("seed")) for one in server.requests] == [("e", None), ("good", 1)] * 2


def test_a_cache_does_not_give_one_candidate_the_answers_of_another(run):
    experiment = run(ONE, {"model": "good"}, {"model": "bad"}, decorator="@functools.cache")
    assert scores(experiment) == {"c0": 1, "c1": 0}


@pytest.mark.parametrize(
    ("body", "candidate", "reason"),
    [
        (TWO, {"model": "good"}, "calls several models, router and own"),
        (ONE, {"model": "other"}, "through the chat API, and the candidate's c takes the messages API"),
        (ONE, {"models": {"onw": "good"}}, "good answered no call in place of 'onw'"),
        ("return ask('good', question)", {"models": {"onw": "good"}}, "The workflow asked for good."),
        ("return 'a0'", {"model": "good"}, "asked for no model"),
        ("return 'a0'", {"params": {"seed": 1}}, "No call was answered with its params"),
    ],
)
def test_a_candidate_is_not_ranked_under_what_it_did_not_use(server, run, body, candidate, reason):
    experiment = run(body, candidate, {}, other=model(server, provider="anthropic", model="c"))
    assert ("c0" not in scores(experiment), reason in reasons(experiment)[0]) == (True, True), reasons(experiment)


def test_no_candidate_is_stopped_early_as_a_model_that_it_never_used(run):
    keys = {"dataset": {"rows": cases(60)}, "stop_early": True}
    experiment = run(ONE, {"models": {"onw": "good"}}, {"model": "good"}, keys=keys)
    assert [one["status"] for one in experiment["runs"]] == ["FAILED", "COMPLETED"]


def test_a_fallback_is_not_ranked_as_the_model_that_it_stood_in_for(server, run):
    server.script = lambda request: error(400, "No.") if request.model == "bad" else right(request)
    body = f"try: {ONE}\n    except httpx.HTTPError: return ask('spare', question)"
    assert "bad answered no call" in reasons(run(body, {"models": {"own": "bad"}}))[0]


def test_a_backtest_sends_nothing_to_a_model_that_is_only_registered_under_the_same_name(workspace, server, run):
    load_app(APP.format(url=server.url, body=ONE, decorator="")).reply("q1")
    with ModelServer(right) as other:
        register_model(workspace, other, "own", model="own", params={"temperature": 0})
        assert workspace.backtest(workflow="reply")["backtest"]["same"] == 1
    assert (other.requests, server.requests[-1].raw) == ([], server.requests[0].raw)


def test_a_backtest_takes_another_model_and_gives_no_verdict_if_it_was_not_used(workspace, server, run):
    load_app(APP.format(url=server.url, body=TWO, decorator="")).reply("q1")
    register_model(workspace, server, "better", model="good")
    found = workspace.backtest(workflow="reply", model="own=better")["backtest"]
    assert (found["cases"][0]["now"], found["replaced_models"]) == ("a1", ["good in place of own"])
    assert "good in place of own" in cli("backtest", "--workflow", "reply", "--model", "own=better").out
    unused = workspace.backtest(workflow="reply", model="onw=better")
    assert (unused["status"], unused["backtest"]["same"], unused["backtest"]["failed"]) == ("FAILED", 0, 1)


@pytest.mark.parametrize("deployment", ["prod", "good"])
def test_a_request_that_names_its_model_only_as_a_deployment_asks_for_the_candidates(server, run, deployment):
    call = f"post('deployments/{deployment}/chat/completions', messages=[dict(role='user', content=question)])"
    experiment = run(f"return {call}['choices'][0]['message']['content']", {"model": "good"}, {"model": "bad"})
    assert {one.model for one in server.requests} == {"good", "bad"}
    assert scores(experiment) == {"c0": 1, "c1": 0}
