"""Actions count as decisions do, and no answer is no decision."""

import json
from pathlib import Path

import pytest

from onrecord import Workspace
from onrecord.domain.errors import BadInput
from tests.support.apps import load_app, newest, register, register_model, replay_newest, write_app
from tests.support.frozen_apps import record, with_client
from tests.support.kit import cli, definition
from tests.support.model_server import Raw, answer, error, render

AGENT = """
{tool}
def pay(amount, note): ...

@onrecord.workflow(subject="claim", decision="verdict")
def decide(claim):
    for call in chat(claim).tool_calls:
        pay(**json.loads(call.function.arguments))
    return {{"verdict": "handled"}}
"""


def calling(name, text=None, **arguments):
    return lambda request: answer(text, tool_calls=[{"name": name, "arguments": arguments}])


@pytest.mark.parametrize("tool", ["@onrecord.tool", ""])
def test_another_amount_is_a_divergence_a_drift_and_a_change(each_database, workspace, server, tool):
    server.script = calling("pay", amount=100, note="We are glad to pay your claim.")
    app = load_app(with_client(server, AGENT.format(tool=tool)))
    for number in range(10):
        app.decide(f"C-{number}")

    server.script = calling("pay", amount=100.0, note="Your claim has been accepted, and will be paid.")
    reworded = replay_newest(workspace)
    assert (reworded["result"], reworded["changed_effects"]) == ("reproduced", ["pay with other wording"])

    server.script = calling("pay", amount=9000, note="We are glad to pay your claim.")
    replay = replay_newest(workspace)
    assert (replay["result"], replay["causes"], replay["decision_changed"]) == ("diverged", ["model"], False)
    assert "pay with other arguments (amount: 100 then, 9000 now)" in replay["explanation"]
    study = workspace.drift(reason="test")
    assert (study["verdict"], study["model_calls"], len(study["affected_subjects"])) == ("drifted", 20, 10)
    assert {test["metric"] for test in study["tests"] if test["verdict"] == "drifted"} == {"actions", "action_share"}
    backtest = workspace.backtest()
    assert (backtest["backtest"]["changed"], "9000" in cli("show", backtest["id"]).out) == (10, True)
    for one in (replay, study):
        workspace.export(one["id"], output=f"{one['id']}.zip")
        assert Workspace.verify_bundle(f"{one['id']}.zip", key=workspace.public_key()["pem"])["verified"]


def test_a_study_of_actions_verifies_after_an_erasure(workspace, server):
    server.script = calling("pay", amount=100, note="")
    app = load_app(with_client(server, AGENT.format(tool="@onrecord.tool")))
    app.decide("C-1"), app.decide("C-2")
    server.script = calling("pay", amount=9000, note="")
    study = workspace.drift(reason="test")
    workspace.erase(subject="C-1", reason="Asked", confirm=True)
    workspace.export(study["id"], output="study.zip")
    assert Workspace.verify_bundle("study.zip", key=workspace.public_key()["pem"])["verified"]


def test_a_model_that_now_pays_more_half_of_the_time_has_drifted(workspace, server):
    def paying(factor):
        return lambda request: calling("pay", amount=int(request.prompt) * factor(), note="")(request)

    server.script = paying(lambda: 1)
    app = load_app(with_client(server, AGENT.format(tool="@onrecord.tool")))
    for number in range(1, 25):
        app.decide(str(number))
    factors = iter([1, 90] * 12 + [1, 90, 90, 1] * 6)
    server.script = paying(factors.__next__)
    tests = {test["metric"]: test for test in workspace.drift(reason="test", concurrency=1)["tests"]}
    assert (tests["actions"]["difference"], tests["action_share"]["verdict"]) == (0, "drifted")


@pytest.mark.parametrize("made_by", ["prompt", "workflow", "workflow with a decision"])
def test_a_tool_call_beside_text_is_part_of_the_answer(workspace, server, made_by):
    server.script = calling("approve_claim", "One moment.")
    if made_by == "prompt":
        workspace.run(definition(server, 1))
    else:
        options = "decision='said'" * made_by.endswith("decision")
        load_app(
            with_client(server, f"@onrecord.workflow({options})\ndef decide(): return {{'said': ask('q1')}}")
        ).decide()
    assert replay_newest(workspace)["result"] == ("no_compatible_baseline" if made_by == "workflow" else "reproduced")
    server.script = calling("deny_claim", "One moment.")
    replay = replay_newest(workspace)
    assert (replay["result"], replay["causes"]) == ("diverged", ["model"])
    assert "it called deny_claim, which the source did not; no approve_claim" in replay["explanation"]
    assert "output is the same" not in replay["explanation"]


def test_a_forced_tool_is_the_form_of_the_answer(workspace, server):
    server.script = calling("submit", verdict="deny", confidence=0.91)
    call = "chat('q1', tool_choice={'type': 'function', 'function': {'name': 'submit'}}).tool_calls[0]"
    load_app(
        with_client(
            server,
            f"@onrecord.workflow(decision='verdict')\ndef decide(): return json.loads({call}.function.arguments)",
        )
    ).decide()
    server.script = calling("submit", verdict="deny", confidence=0.93)
    assert replay_newest(workspace)["result"] == "reproduced"


def test_a_model_inside_a_tool_gets_no_verdict(workspace, server, caplog):
    app = load_app(
        with_client(
            server,
            """
        classify = onrecord.tool(read_only=True)(ask)

        @onrecord.workflow(decision="verdict")
        def decide(number):
            return {"verdict": classify(f"q{number}")}
    """,
        )
    )
    app.decide(1)
    assert (newest(workspace)["replayable"], "Call the model outside any tool" in caplog.text) == (False, True)
    ran = cli("replay", newest(workspace)["id"], "--reason", "test", "--check")
    assert (ran.code, "incomplete" in ran.out, "No model was called" in ran.words) == (1, True, True)
    assert replay_newest(workspace, playback=True)["result"] == "reproduced"
    server.script = lambda request: "changed"
    assert workspace.backtest()["backtest"]["changed"] == 1


def test_a_study_that_asked_no_model_is_never_stable(workspace):
    app = load_app("@onrecord.workflow(decision='verdict')\ndef decide(number): return {'verdict': 1}")
    for number in range(75):
        app.decide(number)
    study = workspace.drift(reason="test")
    assert (study["verdict"], study["model_calls"], study["counts"]["compared"]) == ("inconclusive", 0, 75)
    assert "No model was called" in study["explanation"]


CATCHES = """
@onrecord.workflow(decision="verdict")
def decide(number):
    try:
        return {{"verdict": {call}}}
    except {catches}:
        return {{"verdict": "refer"}}
"""


@pytest.mark.parametrize("catches", ["Exception", "KeyError"])
@pytest.mark.parametrize(
    ("call", "rejection"),
    [
        ("ask('q1')", error(400, "Unsupported parameter.", "invalid_request_error")),
        ("ask('q1')", error(422, "Unprocessable.")),
        (
            "client.responses.create(model='m', input='q1', previous_response_id='resp_0').output_text",
            error(404, "Previous response with id 'resp_0' not found.", "previous_response_not_found"),
        ),
    ],
)
def test_a_rejected_request_is_not_compared(workspace, server, call, rejection, catches):
    app = load_app(with_client(server, CATCHES.format(call=call, catches=catches)))
    app.decide(1), app.decide(2)
    assert newest(workspace)["replayable"] == ("previous" not in call)
    server.script = lambda request: rejection
    replay = replay_newest(workspace)
    assert (replay["result"], replay["comparison_id"], "rejected" in replay["explanation"]) == (
        "not_replayable",
        None,
        True,
    )
    study = workspace.drift(reason="test")
    assert (study["verdict"], study["counts"]["not_replayable"], study["affected"]) == ("inconclusive", 2, [])
    assert workspace.backtest()["backtest"]["failed"] == 2


def test_a_prompts_rejected_request_is_not_compared_and_a_refusal_is(workspace, server):
    workspace.run(definition(server, 1))
    server.script = lambda request: error(400, "Unsupported parameter.")
    assert replay_newest(workspace)["result"] == "not_replayable"
    server.script = lambda request: answer(None, finish_reason="content_filter")
    assert replay_newest(workspace)["result"] == "diverged"


def test_a_model_that_now_refuses_has_changed(workspace, server):
    load_app(with_client(server, CATCHES.format(call="ask('q1')", catches="KeyError"))).decide(1)
    server.script = lambda request: error(400, "Flagged.", "content_filter")
    assert (replay_newest(workspace)["causes"], workspace.backtest()["backtest"]["changed"]) == (["model"], 1)


def test_a_chain_of_responses_outlives_the_vendors_memory(workspace, server):
    kept = set()

    def forgetful(request):
        if request.body.get("previous_response_id") not in {None, *kept}:
            return error(404, "Not found.", "previous_response_not_found")
        kept.add(key := f"resp_{len(server.requests)}")
        return Raw(200, json.dumps(json.loads(render(request, answer("deny")).body) | {"id": key}))

    server.script = forgetful
    first = "client.responses.create(model='m', input='q1').id"
    call = f"client.responses.create(model='m', input='q2', previous_response_id={first}).output_text"
    load_app(with_client(server, CATCHES.format(call=call, catches="KeyError"))).decide(1)
    kept.clear()
    assert (newest(workspace)["replayable"], replay_newest(workspace)["result"]) == (True, "reproduced")


RETRIEVER = '''
LIMIT = 1

def search(question):
    return Path("index.txt").read_text()[:LIMIT]

@onrecord.tool(read_only=True)
def retrieve(question):
    """Finds passages."""
    return search(question)

@onrecord.tool(read_only=True)
def history(question):
    return Path("index.txt").read_text()

@onrecord.workflow(decision="verdict")
def decide(question):
    return {"verdict": [retrieve(question), history(question), onrecord.state("index", Path("index.txt").read_text)]}
'''


@pytest.mark.parametrize(
    ("edit", "live", "now"),
    [
        (("Finds passages.", "Finds what fits."), [], ["m", "march", "march"]),
        (("return search(question)", "return search(question) * 2"), [], ["tt", "march", "march"]),
        (("LIMIT = 1", "LIMIT = 3"), [], ["tod", "march", "march"]),
        (("", ""), ["history", "index"], ["m", "today", "today"]),
    ],
)
def test_a_backtest_runs_the_tools_that_changed(workspace, edit, live, now):
    Path("index.txt").write_text("march")
    load_app(RETRIEVER).decide("q1")
    Path("index.txt").write_text("today")
    write_app(RETRIEVER.replace(*edit))
    ran = cli("backtest", "--json", *(word for name in live for word in ("--live", name)))
    found, names = ran.json["backtest"], ["retrieve", "history", "index"]
    anew = sorted(name for name, value in zip(names, now, strict=True) if value[0] == "t")
    assert (found["cases"][0]["now"], found["changed"]) == (now, bool(anew))
    assert (found["live_reads"], found["recorded_reads"]) == (anew, sorted(set(names) - set(anew)))


def test_a_backtest_refuses_an_unknown_live_name_and_reads_todays_policy_in_a_tool(workspace):
    register(workspace, "policy", "rules", "deny")
    load_app("""
        @onrecord.tool(read_only=True)
        def rules():
            return onrecord.policy("rules")

        @onrecord.workflow(decision="verdict")
        def decide():
            return {"verdict": rules()}
    """).decide()
    with pytest.raises(BadInput, match="Did you mean 'rules'"):
        workspace.backtest(live="rule")
    register(workspace, "policy", "rules", "approve")
    assert workspace.backtest()["backtest"]["cases"][0]["now"] == "approve"


def test_a_backtest_takes_the_variables_that_the_shell_lacks_from_the_record(workspace, server, monkeypatch):
    register_model(workspace, server)
    monkeypatch.setenv("RULES", "q1")
    load_app(
        "RULES = os.environ['RULES']\n" + CATCHES.format(call="onrecord.complete('m', RULES)", catches="()")
    ).decide(1)
    monkeypatch.delenv("RULES")
    assert workspace.backtest()["backtest"]["same"] == 1
    monkeypatch.setenv("RULES", "q2")
    assert workspace.backtest()["backtest"]["changed"] == 1


def test_a_model_inside_a_tool_beside_one_outside_is_never_stable(workspace, server):
    source = """
        classify = onrecord.tool(read_only=True)(ask)

        @onrecord.workflow(decision="verdict")
        def decide(number):
            return {"summary": ask(f"q{number}"), "verdict": classify("q0")}
    """
    app = load_app(with_client(server, source))
    for number in range(75):
        app.decide(number)
    replay = replay_newest(workspace)
    assert (replay["model_calls"], replay["untested_calls"], replay["check_passed"]) == (1, 1, False)
    assert "The model inside ask was not asked again" in replay["explanation"]
    study = workspace.drift(reason="test")
    assert (study["verdict"], "inside a tool" in study["explanation"]) == ("inconclusive", True)
    workspace.export(study["id"], output="study.zip")
    assert Workspace.verify_bundle("study.zip", key=workspace.public_key()["pem"])["verified"]


@pytest.mark.parametrize(
    "loading",
    [
        "import dotenv\ndotenv.load_dotenv('.env')\nLIMIT = os.getenv('LIMIT', 'new')",
        "from pydantic_settings import BaseSettings\nclass Settings(BaseSettings, env_file='.env'): limit: str = 'new'"
        "\nLIMIT = Settings().limit",
    ],
)
def test_a_backtest_leaves_out_what_was_taken_out_of_the_dotenv_file(workspace, loading):
    Path(".env").write_text("LIMIT=old\n")
    record(f"{loading}\n@onrecord.workflow\ndef decide(): return [LIMIT, os.getenv('REGION')]", REGION="north")
    Path(".env").write_text("")
    found = workspace.backtest()["backtest"]
    assert (found["cases"][0]["now"], found["recorded_reads"]) == (["new", "north"], ["$REGION"])


def test_a_backtest_runs_a_tool_whose_frozen_file_changed(workspace):
    for name in ("limit.sql", "other.txt"):
        Path(name).write_text("march")
    record("""
        LIMIT = Path(__file__).with_name("limit.sql").read_text()

        @onrecord.tool(read_only=True)
        def limit(): return LIMIT

        @onrecord.tool(read_only=True)
        def history(): return Path("other.txt").read_text()

        @onrecord.workflow(files=["*.sql"])
        def decide(): return [limit(), history()]
    """)
    for name in ("limit.sql", "other.txt"):
        Path(name).write_text("today")
    assert workspace.backtest()["backtest"]["cases"][0]["now"] == ["today", "march"]
