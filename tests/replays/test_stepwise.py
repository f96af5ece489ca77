"""A stepwise replay sends each recorded request again, runs no code, and says no more than that shows."""

import json
import zipfile
from pathlib import Path

import pytest

from onrecord.domain.errors import BadInput
from onrecord.replays.stepwise import Stepwise
from tests.evidence.test_bundles import signed_unchecked, verify
from tests.readers.traces.kit import CALL, QUESTION, in_parts
from tests.support.apps import letters, load_app, newest, register_model, replay_newest
from tests.support.frozen_apps import with_client
from tests.support.kit import cli, definition, model, wait_until
from tests.support.model_server import ModelServer, Raw, answer, error
from tests.support.otlp import imported, span
from tests.support.remote_apps import Application
from tests.support.serving import Serving, finished

AGENT = """
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("search", "pay")]

@onrecord.tool(read_only=True)
def search(query):
    return "Floods are excluded."

@onrecord.tool
def pay(amount):
    Path("letters.txt").write_text("paid")

@onrecord.workflow(subject="claim_id", decision="verdict")
def decide(claim_id):
    messages = [{"role": "user", "content": f"Decide {claim_id}"}]
    while (reply := chat(messages, tools=TOOLS)).tool_calls:
        [call] = reply.tool_calls
        result = globals()[call.function.name](**json.loads(call.function.arguments))
        messages += [reply.model_dump(exclude_none=True), {"role": "tool", "tool_call_id": call.id, "content": result}]
    return {"verdict": reply.content}
"""
CHAIN = """
@onrecord.workflow{}
def decide(question="Covered?"):
    first = onrecord.complete("m", [{{"role": "user", "content": "first"}}])
    last = onrecord.complete("m", [{{"role": "user", "content": "last"}}])
    return {}
"""
DENY = {"type": "regex", "pattern": "(?i)deny"}
SAME_PROSE, OTHER_PROSE = "The policy excludes any flood.", "The policy covers every flood."


def calls(name, **arguments):
    return answer(None, tool_calls=[{"name": name, "arguments": arguments}])


def script(server, first, last="deny"):
    server.script = lambda request: first if request.prompt == "first" or "Decide" in request.prompt else last


def changes(replay):
    return [(one["step"], one["change"]) for one in replay["steps"]]


def verified(workspace, record):
    assert cli("export", record["id"], "-o", "bundle.zip").code == 0
    Path("key.pem").write_text(cli("key").out)
    checked = cli("verify", "bundle.zip", "--key", "key.pem")
    assert checked.code == 0, checked.err
    return checked.words


@pytest.fixture
def agent(workspace, server):
    script(server, calls("search", query="flood cover"))
    app = load_app(with_client(server, AGENT))
    app.decide("C-1")
    return app


def chain(workspace, server, first, last="deny", returns="last", decorated=""):
    register_model(workspace, server)
    script(server, first, last)
    load_app(CHAIN.format(decorated, returns)).decide()
    source = newest(workspace)["id"]
    return lambda **options: workspace.replay(source, reason="test", steps=True, **options), source


def test_an_agent_whose_search_is_reworded_is_offered_a_stepwise_replay_and_gets_a_verdict(workspace, server, agent):
    source, sent = newest(workspace)["id"], [one.raw for one in server.requests]
    script(server, calls("search", query="is flooding covered"))
    live = cli("replay", source, "--reason", "test")
    assert ("incomplete" in live.words, "--steps --reason WHY" in live.words) == (True, True)

    Path("app.py").unlink()
    server.requests.clear()
    said = cli("replay", source, "--steps", "--reason", "test", "--check")
    assert (said.code, [one.raw for one in server.requests]) == (0, sent)
    assert "Stepwise result" in said.words
    assert "is flooding covered" in said.words
    replay = workspace.show(workspace.list("replays", limit=1)[0]["id"])
    assert (replay["mode"], replay["result"], replay["model_calls"]) == ("steps", "within_tolerance", 2)
    assert changes(replay) == [(1, "other_wording"), (3, "same")]
    assert not workspace.show(replay["produced_execution_id"])["replayable"]


@pytest.mark.parametrize(
    ("first", "last", "expected", "why"),
    [
        (calls("pay", amount=5), "deny", ["other_choice", "same"], "pay, which the source did not"),
        ("approve", "deny", ["other_choice", "same"], "no search"),
        (calls("search", query="flood cover of C-9"), "deny", ["other_choice", "same"], "search with other arguments"),
        (calls("search", query="flood cover"), "approve", ["same", "other_answer"], "from deny to approve"),
        (calls("search", query="flood cover"), calls("pay", amount=5), ["same", "other_choice"], "Step 3 chose"),
        (answer(None, finish_reason="content_filter"), "deny", ["other_choice", "same"], "Step 1 chose"),
    ],
)
def test_another_choice_or_decision_diverges_and_nothing_is_done(workspace, server, agent, first, last, expected, why):
    script(server, first, last)
    replay = replay_newest(workspace, steps=True)
    assert (replay["result"], replay["causes"], letters()) == ("diverged", ["model"], [])
    assert [one["change"] for one in replay["steps"]] == expected
    assert why in replay["explanation"]
    assert "diverged" in verified(workspace, replay)


def test_every_medium_says_that_it_is_stepwise(workspace, agent):
    source = newest(workspace)["id"]
    replay = workspace.replay(source, reason="test", steps=True)
    assert (replay["result"], replay["check_passed"], replay["decision_changed"]) == ("reproduced", True, False)
    said = [verified(workspace, replay), cli("list", "replays").words, cli("show", source).words]
    with zipfile.ZipFile("bundle.zip") as bundle:
        said += [bundle.read(name).decode() for name in bundle.namelist() if name.endswith(".html")]
    for name in ("r.md", "r.html", "r.xml", "r.csv"):
        assert cli("report", replay["id"], "-o", name).code == 0
        said.append(Path(name).read_text())
    assert [("stepwise" in one.lower(), "came out the same" in one) for one in said] == [(True, False)] * 8


@pytest.mark.parametrize(
    ("then", "now", "change", "result", "passes"),
    [
        ("urgent", "Urgent.", "other_wording", "within_tolerance", True),
        ("urgent", "routine", "other_choice", "diverged", False),
        ('{"limit": 500}', '{"limit": 900}', "other_choice", "diverged", False),
        (SAME_PROSE, OTHER_PROSE, "other_answer", "within_tolerance", False),
        (
            json.dumps({"note": SAME_PROSE}),
            json.dumps({"note": OTHER_PROSE}),
            "other_answer",
            "within_tolerance",
            False,
        ),
    ],
)
def test_an_earlier_answer_that_changed_counts_though_the_last_is_the_same(
    workspace, server, then, now, change, result, passes
):
    replay, source = chain(workspace, server, then)
    workspace.evaluate(source, evaluator=DENY)
    script(server, now)
    found = replay()
    assert (changes(found), found["result"], found["check_passed"]) == ([(1, change), (2, "same")], result, passes)
    assert ("is not known" in found["explanation"]) == (change == "other_answer")


@pytest.mark.parametrize("returns", ["last", "last.strip()", "{'answer': last, 'took': 3}"])
def test_the_last_answer_is_scored_against_the_baseline(workspace, server, returns):
    replay, source = chain(workspace, server, "x", "We deny this claim in full.\n", returns)
    assert replay()["result"] == "no_compatible_baseline"
    workspace.evaluate(source, evaluator=DENY)
    assert (replay()["result"], replay()["output_changed"]) == ("reproduced", False)
    script(server, "x", "We must deny this claim.")
    assert (replay()["result"], replay()["check_passed"]) == ("within_tolerance", True)
    script(server, "x", "We approve this claim in full.")
    assert (replay()["result"], replay()["causes"]) == ("diverged", ["model"])


def test_where_code_made_the_output_the_last_answers_are_scored_on_both_sides(workspace, server):
    replay, source = chain(workspace, server, "x", "We deny this claim in full.", "'Refused' * ('deny' in last)")
    assert workspace.evaluate(source, evaluator=DENY)["scores"] == {"regex": 0}
    same = replay()
    assert (same["result"], same["baseline_retrospective"], same["then"]) == ("reproduced", True, same["now"])
    assert workspace.show(source)["scores"] == {"regex": 0}
    script(server, "x", "We do not deny this claim.")
    assert (replay()["result"], replay()["check_passed"]) == ("within_tolerance", False)
    script(server, "x", "We approve this claim in full.")
    assert "diverged" in verified(workspace, replay())


def test_a_decision_that_code_made_is_never_taken_to_have_held(workspace, server):
    returns = "{'answer': last, 'verdict': 'no' if 'full' in last else 'part'}"
    replay, source = chain(workspace, server, "x", "We deny this claim in full.", returns, "(decision='verdict')")
    assert replay()["result"] == "no_compatible_baseline"
    workspace.evaluate(source, evaluator=DENY)
    script(server, "x", "We deny half of this claim.")
    found = replay()
    assert (found["result"], found["decision_changed"], found["check_passed"]) == ("within_tolerance", None, False)
    assert found["not_compared"] == ["decision: Code made it, and no code ran."]


def test_a_decision_is_read_from_its_field_of_the_answer(workspace, server):
    said = json.dumps({"verdict": "deny", "sure": 0.8})
    replay, _ = chain(workspace, server, "x", said, "__import__('json').loads(last)", "(decision='verdict')")
    script(server, "x", said.replace("0.8", "0.9"))
    assert (replay()["result"], replay()["decision_changed"]) == ("within_tolerance", False)
    script(server, "x", said.replace("deny", "pay"))
    assert (replay()["result"], replay()["now"]["decision"]) == ("diverged", "pay")


def test_a_model_inside_a_tool_is_asked_too(workspace, server):
    server.script = lambda request: "deny"
    source = (
        "@onrecord.tool\ndef work(): return ask('x')\n@onrecord.workflow(decision='v')\ndef f(): return {'v': work()}"
    )
    load_app(with_client(server, source)).f()
    recorded = newest(workspace)
    assert (recorded["replayable"], recorded["replayable_stepwise"]) == (False, True)
    assert "--steps" in cli("show", recorded["id"]).words
    server.script = lambda request: "pay"
    assert replay_newest(workspace, steps=True)["result"] == "diverged"


def test_nothing_is_sent_if_any_request_would_make_the_vendor_act(workspace, server):
    acting = "client.responses.create(model='m', input='x', tools=[{'type': 'mcp', 'server_label': 'bank'}])"
    server.script = lambda request: "ok"
    load_app(with_client(server, f"@onrecord.workflow\ndef f():\n    ask('x')\n    {acting}")).f()
    source, before = newest(workspace), len(server.requests)
    replay = workspace.replay(source["id"], reason="test", steps=True)
    assert (replay["result"], len(server.requests), source["replayable_stepwise"]) == ("not_replayable", before, False)
    assert "Step 2, the call of m: Its request gives the vendor a tool to run (mcp)" in replay["explanation"]
    assert not workspace.replay(source["id"], reason="test")["try_steps"]


def test_a_retired_model_gives_no_verdict_and_no_false_hope(workspace, server, agent):
    source = newest(workspace)["id"]
    server.script = lambda request: error(404, "The model m does not exist.", "model_not_found")
    replay = workspace.replay(source, reason="test", steps=True)
    assert (replay["result"], replay["steps"], "no longer serves" in replay["explanation"]) == (
        "not_replayable",
        [],
        True,
    )
    assert not workspace.replay(source, reason="test")["try_steps"]


def test_a_key_goes_only_where_it_belongs_and_a_retry_goes_on_from_the_blocked_step(
    workspace, server, agent, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "vendor-1a2b3c4d")
    monkeypatch.setenv("GATEWAY_KEY", "gateway-1a2b3c4d")
    answering = server.script
    server.requests.clear()
    server.script = lambda request: answering(request) if len(server.requests) != 2 else error(401, "No key.")
    replay = replay_newest(workspace, steps=True)
    assert (replay["status"], "can add a connection" in replay["explanation"]) == ("RUNNING", True)
    workspace.add_connection("c", provider="openai", model="m", base_url=server.url, api_key_env="GATEWAY_KEY")
    assert workspace.retry(replay["id"])["result"] == "reproduced"
    assert [one.headers["authorization"] for one in server.requests] == [None, None, "Bearer gateway-1a2b3c4d"]


def test_the_vendors_key_goes_to_the_address_that_its_client_is_given(workspace, server, agent, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "vendor-1a2b3c4d")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    replay_newest(workspace, steps=True)
    assert server.requests[-1].headers["authorization"] == "Bearer vendor-1a2b3c4d"


def test_it_takes_neither_a_playback_nor_an_allowance(workspace, agent):
    for options in ({"playback": True}, {"allow": "127.0.0.1:1"}):
        with pytest.raises(BadInput, match="stepwise"):
            replay_newest(workspace, steps=True, **options)
    with pytest.raises(BadInput, match="stepwise"):
        workspace.drift(reason="test", steps=True, allow="127.0.0.1:1")


def test_after_an_erasure_it_quotes_nothing(workspace, server, agent):
    script(server, calls("search", query="flooding"))
    replay = replay_newest(workspace, steps=True)
    assert cli("erase", "--subject", "C-1", "--reason", "asked", "--yes").code == 0
    assert "flood" not in json.dumps(workspace.show(replay["id"]))
    assert changes(workspace.show(replay["id"])) == changes(replay)
    assert workspace.replay(replay["source_execution_id"], reason="test", steps=True)["result"] == "not_replayable"


def test_a_study_finds_that_a_step_chooses_otherwise(workspace, server, agent):
    for number in range(2, 13):
        agent.decide(f"C-{number}")
    script(server, calls("pay", amount=5))
    study = workspace.drift(reason="test", workflow="decide", steps=True)
    assert (study["verdict"], study["stepwise"], study["model_calls"], letters()) == ("drifted", True, 48, [])
    assert "The study is stepwise" in verified(workspace, study)
    assert "Stepwise verdict" in cli("show", study["id"]).words


def test_a_study_that_the_code_stopped_offers_steps(workspace, server, agent):
    script(server, calls("search", query="flooding"))
    said = cli("drift", "--workflow", "decide", "--reason", "test").words
    assert "onrecord drift --workflow decide --origin production --limit 1 --steps --reason WHY" in said


def two_calls(second=None):
    first = {"gen_ai.output.messages": json.dumps(in_parts([{"role": "assistant", "content": "geography"}]))}
    first["gen_ai.input.messages"] = json.dumps(in_parts([{"role": "user", "content": "first"}]))
    return [span(1), span(2, 1, CALL | first | {"server.address": "elsewhere"}), span(3, 1, CALL | (second or {}))]


def test_a_trace_with_two_calls_goes_through_a_connection(workspace, server):
    source = imported(workspace, two_calls())["id"]
    workspace.evaluate(source, evaluator={"type": "regex", "pattern": "Paris"})
    assert workspace.replay(source, reason="test")["try_steps"]
    assert "add a connection" in workspace.replay(source, reason="test", steps=True)["explanation"]
    workspace.add_connection("c", provider="openai", model="m", base_url=server.url)
    script(server, "geography", "Paris")
    replay = workspace.replay(source, reason="test", steps=True)
    assert (replay["result"], changes(replay)) == ("reproduced", [(2, "same"), (3, "same")])
    assert server.requests[1].body == {"model": "m", "messages": QUESTION}
    assert "reproduced" in verified(workspace, replay)


@pytest.mark.parametrize(
    ("second", "why"),
    [
        ({"gen_ai.input.messages": "[{"}, "Step 3, the call of m: Message content is cut short."),
        ({"input.value": json.dumps({"model": "m", "messages": QUESTION, "region": "x"})}, "sets 'region'"),
    ],
)
def test_a_trace_says_which_request_cannot_go_and_sends_none(workspace, server, second, why):
    workspace.add_connection("c", provider="openai", model="m", base_url=server.url)
    replay = workspace.replay(imported(workspace, two_calls(second))["id"], reason="test", steps=True)
    assert (replay["result"], server.requests) == ("not_replayable", [])
    assert why in replay["explanation"]


def test_a_trace_with_no_input_of_its_own_is_scored_on_what_the_model_was_asked(workspace):
    source = imported(workspace, [span(1), span(2, 1, CALL)])["id"]
    assert workspace.evaluate(source, evaluator="answer_relevance")["scores"]["answer_relevance"] is not None


@pytest.fixture
def serving(workspace):
    with Serving() as served:
        yield served


def test_what_arrived_over_http_needs_no_leave_to_run_code_and_goes_only_through_connections(
    workspace, server, serving
):
    with ModelServer(lambda request: "deny") as theirs, Application(serving.url, serving.token("recorder")).here():
        load_app(with_client(theirs, AGENT)).decide("C-1")
    editor, source = serving.client("editor"), wait_until(lambda: workspace.list("executions"))[0]["id"]

    def replayed(**options):
        return finished(
            editor, editor.post("/api/v1/replays", json={"source_execution_id": source, "reason": "x"} | options)
        )

    assert (replayed()["result"], replayed()["try_steps"]) == ("not_replayable", True)
    assert "only through connections" in replayed(steps=True)["explanation"]
    script(server, "deny")
    workspace.add_connection("c", provider="openai", model="m", base_url=server.url)
    assert (replayed(steps=True)["result"], len(server.requests)) == ("reproduced", 1)


def test_the_verifier_compares_the_steps_itself(workspace, server, agent, monkeypatch):
    script(server, calls("pay", amount=5))
    with monkeypatch.context() as patch:
        patch.setattr(Stepwise, "_choices", lambda *_: [])
        lenient = replay_newest(workspace, steps=True)
    ran = verify(workspace, signed_unchecked(workspace, lenient["id"]))
    assert (lenient["result"], ran.code, "not follow" in ran.json["problem"]) == ("within_tolerance", 1, True)


@pytest.mark.parametrize(("now", "verdict"), [(SAME_PROSE, "stable"), (OTHER_PROSE, "inconclusive")])
def test_a_study_is_not_stable_on_answers_that_nothing_judged(workspace, server, now, verdict):
    register_model(workspace, server)
    script(server, SAME_PROSE)
    app = load_app(CHAIN.format("(decision='verdict')", "{'verdict': last}"))
    for _ in range(75):
        app.decide()
    script(server, now)
    study = workspace.drift(reason="test", steps=True)
    assert (study["verdict"], "only the code could judge" in study["explanation"]) == (verdict, verdict != "stable")


@pytest.mark.parametrize("settings", [{"provider": "gemini"}, {"api": "responses"}, {"provider": "anthropic"}])
def test_an_experiments_case_is_replayed_through_its_own_model(workspace, server, settings):
    declared = model(server, params={"max_tokens": 9}) | settings
    workspace.run(definition(server, 1, models={"m": declared}))
    assert replay_newest(workspace, steps=True)["result"] == "reproduced"
    assert [(one.path, one.raw) for one in server.requests[-2:]] == [
        (server.requests[0].path, server.requests[0].raw)
    ] * 2


def choices(*texts, **fields):
    said = [{"index": at, "message": {"content": text}, "finish_reason": "stop"} for at, text in enumerate(texts)]
    return Raw(200, json.dumps({"model": "m", "choices": [said[0] | fields, *said[1:]]}))


@pytest.mark.parametrize("place", ["first", "last"])
@pytest.mark.parametrize(
    ("then", "now"),
    [
        (choices("deny", "deny", "deny"), choices("deny", "approve", "approve")),
        (
            choices("deny", logprobs={"content": [{"logprob": 0}]}),
            choices("deny", logprobs={"content": [{"logprob": -3}]}),
        ),
        (choices("deny"), choices("deny", finish_reason="length")),
    ],
    ids=["votes", "confidence", "cut off"],
)
def test_a_change_beside_the_text_is_left_to_the_code(workspace, server, place, then, now):
    usual = {"first": "deny", "last": "deny"}
    replay, _ = chain(
        workspace, server, **usual | {place: then}, returns="{'verdict': last}", decorated="(decision='verdict')"
    )
    assert replay()["check_passed"]
    script(server, **usual | {place: now})
    changed = replay()
    assert (changed["untested_calls"], changed["check_passed"]) == (1, False)
    assert "beside its text" in changed["explanation"]
