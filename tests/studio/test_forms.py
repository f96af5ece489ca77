"""Forms over HTTP: signing in, refusals, and the actions that the journeys do not take."""

import html
import re
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.apps import load_app, register
from tests.support.kit import finish, from_columns, spawn
from tests.support.pages import settled, words
from tests.support.studio_world import adviser, connect, experiment


def test_a_preview_does_not_spend_the_link_and_signing_in_does(studio):
    link, browser = studio.sign_in_link(), studio.client(None)
    assert [browser.get(link).status_code for _ in range(2)] == [200, 200]
    assert not browser.cookies
    code = {"code": link.partition("=")[2], "name": "Ann"}
    assert browser.post("/sign-in", data=code, headers={"Origin": "https://elsewhere.example"}).status_code == 403
    assert browser.post("/sign-in", data=code).headers["Location"] == "/"
    assert "used already" in studio.client(None).post("/sign-in", data=code).text

    csrf = re.search(r'name="csrf_token" value="(\w+)"', browser.get("/tokens").text)[1]
    assert browser.post("/tokens", data={"role": "viewer"}).status_code == 403
    made = browser.post("/tokens", data={"role": "viewer", "name": "auditor", "csrf_token": csrf})
    secret = re.search(r"onr_\w+", made.text)[0]
    assert secret not in browser.get("/tokens").text
    cookies = dict(browser.cookies)
    browser.post("/sign-out", data={"csrf_token": csrf})
    browser.cookies.update(cookies)
    assert browser.get("/").status_code == 303


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/executions?subject=C-1", "/executions?subject=C-1"), ("//elsewhere.example", "/"), ("/\\x.example", "/")],
)
def test_a_token_signs_in_and_leads_only_to_this_server(studio, wanted, reached):
    response = studio.client(None).post("/sign-in", data={"token": studio.token("viewer"), "next": wanted})
    assert response.headers["Location"] == reached


def test_a_refused_design_keeps_all_that_was_typed(studio, workspace, server):
    connect(workspace, server)
    dataset = workspace.define("dataset", "cases", [{"question": "q", "expected": "a"}])
    typed = {"dataset": dataset["id"], "name": "A <b>name", "model": "m@1", "evaluator": "contains"}
    typed |= {"text_1": "{{ question }}", "text_2": "", "text_3": "\n{{ qestion }}" + "x" * 2_000_000}
    response = studio.client("editor").post("/experiments/new/candidates", data=typed)
    assert response.status_code == 422 and re.search(r'role="alert".*<p>Candidate 2: .*qestion', response.text)
    assert 'value="A &lt;b&gt;name"' in response.text and f"\n{typed['text_3']}</textarea>" in response.text
    assert 'value="contains" checked' in response.text and 'value="exact_match" checked' not in response.text
    assert workspace.list("experiments") == []


def test_a_large_upload_survives_its_preview(studio, workspace):
    client, data = studio.client("editor"), b"code,right\n" + b"007,%s\n" % (b"x" * 100_000) * 20
    preview = client.post("/experiments/new", files={"file": ("big.csv", data)})
    carried = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', preview.text))
    kept = client.post("/experiments/new", data=carried | {"keep": "1", "role_expected": "right"})
    dataset = workspace.show(kept.headers["Location"].partition("=")[2])
    assert (dataset["spec"]["count"], dataset["spec"]["roles"]) == (20, {"expected": "right"})
    assert workspace.rows(dataset["id"], limit=1)["items"][0]["code"] == "007"
    assert workspace.list("registrations") == []  # going live takes a reason


def test_editing_a_finished_candidate_drafts_a_sequel_and_registers_nothing(studio, workspace, server):
    connect(workspace, server)
    server.script = adviser()
    live = register(workspace, "prompt", "careful", "Quote\x00 {{ question }}")
    done = workspace.run(experiment(server, count=3, prompts={}, candidates=[{"prompt": "careful", "model": "m"}]))
    form = {"like": done["candidates"][0]["id"], "base": live["id"], "name": "edited", "model": "m@1"}

    def pinned(**typed):
        made = studio.client("editor").post(f"/experiments/{done['id']}/candidates/new", data=form | typed)
        draft = workspace.show(made.headers["Location"].rpartition("/")[2])
        assert (draft["status"], draft["dataset"]) == ("DRAFT", done["dataset"])
        assert draft["candidates"][0]["candidate_hash"] == done["candidates"][0]["candidate_hash"]
        return draft["candidates"][1]["configuration"]["prompts"][""]["version"]

    assert pinned(text_0=r"Quote\x00 {{ question }}", params='{"temperature": 0}') == 1
    assert pinned(text_0="Say {{ question }}") == 2
    assert workspace.show(live["id"])["registered"]


def test_a_paused_experiment_is_retried_scored_anew_and_archived(studio, workspace, server):
    connect(workspace, server)
    server.script, client = adviser(), studio.client("editor")
    own = "/experiments/" + workspace.run(experiment(server, count=12, budget_usd=0.001, concurrency=1))["id"]
    refused = client.post(f"{own}/retry", data={"budget_usd": "plenty"})
    assert refused.status_code == 422 and 'value="plenty"' in refused.text
    assert "Review the leaderboard" in settled(client, client.post(f"{own}/retry", data={"budget_usd": "5"})).text
    scored = settled(client, client.post(f"{own}/evaluate", data={"evaluator": "token_f1"}))
    assert "Publish a new leaderboard" in scored.text
    assert "Token F1" in settled(client, client.post(f"{own}/leaderboard")).text
    assert "no strategy" in words(client.get(f"{own}/leaderboard?strategy=luck"))
    assert "Archive this" not in settled(client, client.post(f"{own}/archive")).text
    assert client.post(f"{own}/archive").status_code == 409


def test_a_study_and_a_backtest_start_from_their_forms(studio, claims, workspace):
    claims.decide("C-1")
    client, source = studio.client("editor"), workspace.list("executions")[0]["id"]
    refused = client.post("/studies/new", data={"reason": "Quarterly", "workflow": "nope"})
    assert "No execution" in refused.text and "\nQuarterly</textarea>" in refused.text
    assert "Verdict" in settled(client, client.post("/studies/new", data={"reason": "Quarterly"})).text
    assert "0 of 1 execution came out" in words(settled(client, client.post(f"/executions/{source}/backtest")))
    assert "nothing is left to retry" in client.post(f"/executions/{source}/retry").text


def test_an_erasure_is_not_shown_as_done_until_its_mentions_are_erased_too(studio, claims, workspace):
    claims.decide("C-1"), claims.decide("C-2", "The same as c-1")
    client, asked = studio.client(), {"subject": "C-1", "reason": "Asked to be forgotten"}
    assert 'name="mentions"' in client.get("/evidence/erase").text
    assert "would not be finished" in words(client.post("/evidence/erase", data=asked))
    first = words(client.post("/evidence/erase", data=asked | {"confirm": "1"}))
    assert "The subject is still named" in first and "C-2 A real decision, by decide" in first
    assert first.count("Named in: ") == 1 and "execution, input" not in first
    assert "The content is erased" not in first and "See what would go with the mentions" in first
    preview = client.post("/evidence/erase", data=asked | {"mentions": "1"})
    assert "also about C-2" in words(preview) and 'name="mentions" value="1"' in preview.text
    assert not workspace.list("executions")[0]["erased"]
    done = client.post("/evidence/erase", data=asked | {"mentions": "1", "confirm": "1"})
    assert "The content is erased" in done.text and workspace.list("executions")[0]["erased"]


def test_a_hold_blocks_an_erasure_whose_preview_erases_nothing(studio, claims, workspace):
    claims.decide("C-1")
    client, asked = studio.client(), {"subject": "C-1", "reason": "Asked to be forgotten"}
    bundle = client.post("/evidence/export", data={"person": "C-1"}).content
    checkpoint = client.post("/evidence/checkpoint").content
    assert "check its spelling" in client.post("/evidence/holds", data={"held": "C-l", "matter": "Typo"}).text
    client.post("/evidence/holds", data={"held": "C-1", "matter": "Ombudsman"})
    blocked = client.post("/evidence/erase", data=asked).text
    assert "A legal hold blocks" in blocked and "Erase for good" not in blocked
    assert client.post("/evidence/erase", data=asked | {"confirm": "1"}).status_code == 409

    hold = workspace.holds()[0]["id"]
    client.post(f"/evidence/holds/{hold}/release", data={f"release_{hold}": "Settled"})
    preview = words(client.post("/evidence/erase", data=asked))
    assert "Executions 1" in preview and "Exports that were made earlier" in preview
    assert not workspace.list("executions")[0]["erased"]
    assert "The content is erased" in client.post("/evidence/erase", data=asked | {"confirm": "1"}).text
    assert workspace.list("executions")[0]["erased"]

    assert "continues the checkpoint" in client.post("/evidence/verify", files={"checkpoint": ("c", checkpoint)}).text
    assert "The export is intact" in client.post("/evidence/verify-bundle", files={"bundle": ("b", bundle)}).text
    assert client.post("/evidence/verify-bundle", files={"bundle": ("b", bundle[:-30])}).status_code == 422
    with ZipFile(BytesIO(bundle)) as signed, ZipFile(altered := BytesIO(), "w") as copy:
        for name in signed.namelist():
            copy.writestr(name, signed.read(name) + b" " * (name == "records.jsonl"))
    failed = client.post("/evidence/verify-bundle", files={"bundle": ("b", altered.getvalue())}).text
    assert "cannot be vouched for" in failed and "Do not rely on this copy" in failed


def test_retention_is_previewed_first(studio, workspace):
    client, asked = studio.client(), {"days": "30", "grounds": "Policy 7"}
    assert "would be erased after 30 days" in client.post("/evidence/retention", data=asked).text
    assert workspace.retention()["days"] is None
    assert (
        "erased after 30 days" in settled(client, client.post("/evidence/retention", data=asked | {"confirm": 1})).text
    )


def test_a_long_value_and_a_large_number_are_shown_whole(studio, workspace):
    app = load_app("@onrecord.workflow()\ndef echo(claim, text):\n    return {'answer': text, 'claim': claim}")
    app.echo(9007199254740993, long := "word " * 40_000 + "end")
    page = studio.client("viewer").get(f"/executions/{workspace.list('executions')[0]['id']}").text
    assert long in page and ">9007199254740993<" in page


def test_an_interrupted_execution_offers_a_retry_that_finishes_it(studio, workspace):
    source = """
    @onrecord.workflow(subject="claim")
    def decide(claim):
        history()
        if Path("crash").exists():
            os._exit(1)
        return "done"

    @onrecord.tool
    def history():
        return None
    """
    load_app(source)
    Path("crash").touch()
    finish(spawn(program=("-c", "import app; app.decide('C-1')")))
    Path("crash").unlink()
    client, own = studio.client("editor"), f"/executions/{workspace.list('executions')[0]['id']}"
    assert f'href="{own}/retry"' in client.get(own).text and f'href="{own}/replay"' not in client.get(own).text
    assert "Succeeded" in settled(client, client.post(f"{own}/retry")).text


def test_search_pages_and_odd_addresses(each_database, studio, workspace, monkeypatch):
    monkeypatch.setattr("onrecord.studio.routes.experiments.PAGE", 1)
    done = workspace.run(from_columns({"a": [1, 1], "b": [0, 1]}, name="Straße claims"))
    workspace.draft(from_columns({"a": [1]}, name="100% other"))
    comparison, client = workspace.compare("a", "b", experiment=done["id"]), studio.client("viewer")
    first = client.get("/").text
    assert "100% other" in first and "Straße" not in first
    assert "Straße" in client.get("/" + html.unescape(re.search(r'href="([^"]+)" rel="next"', first)[1])).text
    assert "Straße" in client.get("/?q=STRASSE&status=completed").text
    assert "No experiment matches" in client.get("/?q=strasse&status=DRAFT").text
    assert f"/comparisons/{comparison['id']}" in client.get(f"/experiments/{done['id']}").text
    assets = client.get("/assets?q=%25&kind=dataset").text
    assert "100% other" in assets and "Straße" not in assets
    assert "Straße claims</a>" in client.get(f"/assets/{done['evaluators'][0]['id']}").text
    assert client.get(f"/find?find=exp_{done['id'][-8:]}").headers["Location"] == f"/experiments/{done['id']}"

    for path in ("/", "/executions", "/replays", "/studies", "/assets", "/events"):
        for name in ("q", "cursor", "status", "kind", "subject", "workflow", "since", "uses", "record"):
            assert client.get(f"{path}?{name}=%00%ff'").status_code == 200, (path, name)
    for path in ("/nothing", "/executions/exe_00000000", f"/executions/{done['id']}", "/records/%00"):
        missing = client.get(path)
        assert missing.status_code == 404 and "There is nothing here" in missing.text, path
