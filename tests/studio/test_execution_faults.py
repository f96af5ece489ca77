"""Retry, search, replay, studies, backtests and erasure, as someone with only a browser meets them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from onrecord.domain.errors import Forbidden
from tests.replays.test_retrying import APP, killed_at
from tests.support.apps import letters, load_app, newest, register, register_model
from tests.support.kit import cli, definition, model, wait_until
from tests.support.model_server import error
from tests.support.pages import answer, headline, settled, sheet, words

OWN_CLIENT = """
@onrecord.workflow(subject="key", decision="verdict")
def decide(key):
    request = dict(model="m", messages=[dict(role="user", content=key)])
    reply = onrecord.http_client().post("{url}/chat/completions", json=request).json()
    return dict(verdict=reply["choices"][0]["message"]["content"])
"""


@pytest.fixture
def client(studio):
    return studio.client()


def pay_from(server, claims):
    server.script = lambda request: "pay" if request.prompt.endswith(claims) else "deny"


def test_killed_inside_the_letter_it_is_interrupted_and_no_second_letter_goes(each_database, client, workspace, server):
    own = f"/executions/{killed_at(workspace, server, 'sent')}"
    page = words(client.get(own))
    assert "Interrupted" in page and "Running" not in page and "Interrupted" in words(client.get("/executions"))
    assert "send_letter" in page and "Begun, outcome unknown text a1" in page
    assert "began a side effect in the execution" in words(client.get("/events?kind=executions"))
    form = client.get(f"{own}/retry")
    assert "Find out first whether send_letter went through" in words(form) and 'value="" checked' in form.text
    assert "Begun, outcome unknown" in words(settled(client, answer(client, f"{own}/retry", assume="")))
    stale = client.post(f"{own}/retry", data={"assume": "not-done", "reason": "A guess.", "seen": "1-2-1"})
    assert stale.status_code == 409 and "moved on" in words(stale)
    ended = words(settled(client, answer(client, f"{own}/retry", assume="done", reason="It is in the post book.")))
    assert "Succeeded" in ended and "outcome unknown" not in ended and letters() == ["a1"]
    assert words(client.get("/events")).count("default admin retried the execution of decide") == 2
    retries = [one for one in workspace.audit()["items"] if one["type"] == "execution.retried"]
    assert [one["reason"] for one in retries] == ["It is in the post book.", None]
    assert ["said that its side effect had gone through" in one["text"] for one in retries] == [True, False]
    history = f"/events?record={own.rpartition('/')[2]}"
    assert "job_" not in words(client.get(history)) and "queued" not in words(client.get(history))
    assert "queued the server's work on the execution of decide" in words(client.get(f"{history}&routine=on"))


@pytest.mark.parametrize(("point", "arguments"), [("ending", "verdict"), ("sent", "verdict, idempotency_key=claim_id")])
def test_with_nothing_in_doubt_no_assumption_is_offered(client, workspace, server, point, arguments):
    own = f"/executions/{killed_at(workspace, server, point, arguments)}"
    assert 'name="assume"' not in client.get(f"{own}/retry").text
    assert "Succeeded" in words(settled(client, answer(client, f"{own}/retry"))) and letters() == ["a1"]


def test_a_retry_of_what_is_really_running_is_warned_of_and_refused(each_database, client, workspace, server):
    register_model(workspace, server)
    app, release = load_app(APP.format(arguments="verdict")), threading.Event()
    server.script = lambda request: release.wait(120) and "deny"
    with ThreadPoolExecutor() as pool:
        call = pool.submit(app.decide, "C-1")
        try:
            wait_until(lambda: server.requests)
            own = f"/executions/{newest(workspace)['id']}"
            assert headline(client.get(own)) == "The application is at work on it"
            assert headline(client.get(f"{own}/retry")) == "This execution is still running"
            refused = client.post(f"{own}/retry")
            assert refused.status_code == 409 and "take it over" in words(refused)
        finally:
            release.set()
    assert (call.result(), letters(), len(newest(workspace)["attempts"])) == ({"verdict": "deny"}, ["deny"], 1)


def test_a_stuck_execution_is_taken_over_in_a_browser(visitor, studio, workspace, server):
    register_model(workspace, server)
    app, release = load_app(APP.format(arguments="verdict")), threading.Event()
    server.script = lambda request: "deny" if len(server.requests) > 1 or release.wait(120) else None
    visitor.sign_in(studio.sign_in_link())
    with ThreadPoolExecutor() as pool:
        pool.submit(app.decide, "C-1")
        try:
            wait_until(lambda: server.requests)
            visitor.page.goto(f"/executions/{newest(workspace)['id']}")
            assert visitor.findings_on_both_screens() == []
            visitor.follow("Is it stuck?")
            visitor.sees("This execution is still running")
            visitor.page.get_by_text("It is stuck: take it over").click()
            assert visitor.findings_on_both_screens() == []
            visitor.page.get_by_role("textbox", name="How do you know").fill("No answer for an hour.")
            visitor.page.locator("main details button").click()
            visitor.page.get_by_text("Succeeded").first.wait_for()
        finally:
            release.set()
    assert (letters(), visitor.faults) == (["deny"], [])


def test_ctrl_c_in_a_process_that_lives_on_is_an_interruption(client, workspace):
    with pytest.raises(KeyboardInterrupt):
        load_app("@onrecord.workflow\ndef decide():\n    raise KeyboardInterrupt").decide()
    assert headline(client.get(f"/executions/{newest(workspace)['id']}")) == "It stopped before the end"


def test_a_subject_that_is_spelled_otherwise_is_offered(each_database, client, studio, workspace, claims):
    for subject in ("C-1003", "C-10030", "C-1300", "Zoë Ash"):
        claims.decide(subject)
    workspace.hold(subject="H-1003", reason="Only an admin may know of this.")
    spellings = ["c-1003", "C1003", "C\u20131003", "#C-1003", "C 1003.", "1003", "claim C-01003", "\uff23-1003\u200b"]
    for typed, meant in [*((one, "C-1003") for one in spellings), ("zoe\u0308  ash", "Zoë Ash")]:
        page = client.get("/find", params={"find": typed}, follow_redirects=True)
        assert f"Did you mean {meant} ?" in words(page), typed
    for typed in ("C-1003", "C-1004", "3", "%", "\0"):
        assert "Did you mean" not in client.get("/executions", params={"subject": typed}).text, typed
    assert "Did you mean" not in studio.client("admin", "other").get("/executions?subject=c-1003").text
    assert "Did you mean C-1003" in words(client.get("/replays?subject=C1003"))
    assert "Did you mean C-1003" in words(client.get("/events?subject=C1003"))
    assert "Did you mean" not in client.get("/events?subject=C-1003&actor=nobody").text
    assert "Did you mean C-1003" in words(client.post("/evidence/erase", data={"subject": "C1003", "reason": "Asked"}))
    assert "executions about C-1003" in words(client.post("/evidence/holds", data={"held": "C1003", "matter": "Suit"}))


def test_a_study_of_the_newest_says_how_many_it_leaves_out(client, workspace):
    app = load_app("@onrecord.workflow(subject='key')\ndef note(key):\n    return 'Noted.'")
    for number in range(300):
        app.note(f"C-{number}")
    assert "300 executions match. Only the newest are taken: 200 of 300" in words(client.get("/studies/new"))
    assert "Only the newest" not in words(client.get("/studies/new?limit="))
    assert "0 executions match" in words(client.post("/studies/new", data={"workflow": "other", "recount": 1}))
    started = client.post("/studies/new", data={"reason": "Quarterly", "limit": "200", "repeats": "2"})
    own = started.headers["Location"]
    assert "This study covers 200 of 300 executions" in words(client.get(own))
    client.post(f"{own}/cancel")
    assert "200 of 300" in words(client.get("/studies")) and "200 of 300" in cli("show", own.rpartition("/")[2]).out


def test_an_interrupted_execution_takes_no_place_among_the_newest(each_database, workspace):
    app = load_app("@onrecord.workflow(subject='key')\ndef note(key):\n    if not key:\n        raise SystemExit")
    for key in ("C-1", "C-2"):
        app.note(key)
    with pytest.raises(SystemExit):
        app.note("")
    study = workspace.drift(reason="Quarterly", limit=1, repeats=1)
    assert (study["size"], study["matched"]) == (1, 2)
    assert [one["subjects"] for one in workspace.list("replays")] == [["C-2"]]


@pytest.mark.parametrize("form", ["/studies/new", "/backtests/new"])
def test_a_budget_that_cannot_be_enforced_can_be_taken_away(client, workspace, server, form):
    server.script = lambda request: "deny"
    workspace.add_connection("hosted", **model(server))
    load_app(OWN_CLIENT.format(url=server.url)).decide("C-1")
    paused = settled(client, client.post(form, data={"reason": "Quarterly", "workflow": "decide", "budget_usd": "1"}))
    assert "The budget cannot be enforced" in words(paused) and "empty for no limit" in words(paused)
    own = paused.url.path
    ended = words(settled(client, client.post(f"{own}/retry", data={"budget_usd": ""})))
    assert "Paused" not in ended and ("This study cannot tell" in ended or "came out the same" in ended)


def test_a_new_study_opens_on_the_real_decisions_if_there_are_any(client, workspace, server, claims):
    workspace.run(definition(server))
    assert "4 executions match" in words(client.get("/studies/new"))
    claims.decide("C-1")
    form = words(client.get("/studies/new"))
    assert "1 execution matches" in form and "Production, if any" in form
    assert "4 executions match" in words(client.post("/studies/new", data={"origin": "experiment", "recount": 1}))


def test_a_study_names_the_decision_that_rose_and_keeps_its_replays_to_itself(client, workspace, server, claims):
    for number in range(4):
        claims.decide(f"C-{number}")
    asked = workspace.replay(newest(workspace)["id"], reason="Complaint 7")
    workspace.review(asked["id"], accept=True, reason="It holds.")
    pay_from(server, ("C-0", "C-1", "C-2"))
    study = workspace.drift(workflow="decide", reason="Quarterly", limit=4)
    page = words(client.get(f"/studies/{study['id']}"))
    assert "“pay” rose from 0% to 75%, and “deny” fell from 100% to 25%" in page and "study covers" not in page
    rows = sheet(client.get(f"/records/{study['id']}/report.csv"))
    assert [row[:3] for row in rows] == [["subject", "then", "now"], *([f"C-{n}", "deny", "pay"] for n in range(3))]

    listed = words(client.get("/replays"))
    assert "Complaint 7" in listed and "Quarterly" not in listed
    assert "Accepted" in listed and "triage@1" in listed and "rules@1" in listed
    assert words(client.get("/replays", params={"study": study["id"]})).count("Quarterly") == 8

    for number in range(3):
        workspace.erase(subject=f"C-{number}", reason="Asked", confirm=True)
    assert "“pay”" not in words(client.get(f"/studies/{study['id']}"))


def test_a_study_can_be_cancelled_while_its_calls_hang(client, workspace, server, claims):
    for number in range(3):
        claims.decide(f"C-{number}")
    release = threading.Event()
    server.script = lambda request: (len(server.requests) <= 4 or release.wait(120)) and "deny"
    own = client.post("/studies/new", data={"reason": "Quarterly"}).headers["Location"]
    study = own.rpartition("/")[2]
    try:
        wait_until(lambda: "1 of 6 replays done" in words(client.get(own)) and len(server.requests) > 4)
        page = words(settled(client, client.post(f"{own}/cancel", data={"reason": "Wrong month."})))
        wait_until(lambda: workspace.active_job(study) is None, 60)
    finally:
        release.set()
    assert "This study was cancelled" in page and "Wrong month." in page and "1 of 6 replays had a result" in page
    assert "Sign-off" not in page and "Export" not in page
    cut = next(one["id"] for one in workspace.list("replays") if one["result"] == "incomplete")
    replay = client.get(f"/replays/{cut}")
    assert headline(replay) == "This replay was cancelled" and "No model was called" not in replay.text
    assert not workspace.show(cut)["try_steps"] and "could not do" not in cli("show", cut).out
    assert [job["status"] for job in workspace.list("jobs")] == ["COMPLETED"]
    assert workspace.list("executions", origin="replay", status="RUNNING") == []
    assert {one["status"] for one in workspace.list("replays")} == {"COMPLETED"}
    assert workspace.verify()["verified"] and "It was cancelled" in cli("show", study).out
    for refused in (workspace.cancel, workspace.retry, lambda key: workspace.export(key, output="study.zip")):
        with pytest.raises(Forbidden, match=r"(?i)cancelled"):
            refused(study)
    with pytest.raises(Forbidden, match="cancelled"):
        workspace.review(study, accept=True, reason="Fine.")


def test_a_search_is_backtested_whole_and_its_changed_subjects_download(client, workspace, server, claims):
    for subject in ("C-1", "C-2", "=C-3"):
        claims.decide(subject)
    server.script = lambda request: "refer"
    claims.decide("C-4")
    register(workspace, "policy", "rules", "rules-today")
    pay_from(server, ("C-1", "C-3"))
    assert 'href="/backtests/new?decision=deny"' in client.get("/executions?decision=deny").text
    assert "3 executions match" in words(client.get("/backtests/new?decision=deny"))
    page = settled(client, client.post("/backtests/new", data={"decision": "deny"}))
    assert headline(page) == "2 of 3 executions came out differently" and len(letters()) == 4
    key = page.url.path.rpartition("/")[2]
    assert "Policy rules@2 in place of rules@1 Prompt triage@1 as then" in words(page)
    assert "rules@2 in place of rules@1" in cli("show", key).out
    changed = [["subject", "then", "now"], ["C-1", "deny", "pay"], ["'=C-3", "deny", "pay"]]
    assert [row[:3] for row in sheet(client.get(f"/backtests/{key}/changed.csv"))] == changed
    assert [row[:3] for row in sheet(client.get(f"/records/{key}/report.csv"))] == [*changed, ["C-2", "deny", "deny"]]


def test_a_changed_decision_leads_though_no_baseline_fits(client, workspace, server, claims):
    claims.decide("C-1")
    pay_from(server, "C-1")
    asked = {"reason": "Complaint", "evaluator": "answer_relevance"}
    page = settled(client, client.post(f"/executions/{newest(workspace)['id']}/replay", data=asked))
    assert headline(page) == "The decision changed from deny to pay" and "No compatible baseline" in words(page)
    assert "Score the original" in words(page) and "The decision changed" in words(client.get("/replays"))
    assert "The decision changed from deny to pay" in " ".join(
        cli("show", page.url.path.rpartition("/")[2]).out.split()
    )


def test_a_failed_original_is_not_offered_for_scoring(client, workspace, server, claims):
    server.script = lambda request: error(400, "Too long.")
    with pytest.raises(Exception, match="Too long"):
        claims.decide("C-1")
    replay = workspace.replay(newest(workspace)["id"], reason="Complaint", evaluator="answer_relevance")
    page = client.get(f"/replays/{replay['id']}")
    assert replay["result"] == "no_compatible_baseline" and "Score the original" not in page.text
    assert headline(page) == "The original failed, and so does the replay"
    assert "onrecord evaluate" not in cli("show", replay["id"]).out


def test_an_erasure_preview_says_who_and_what_and_the_past_is_listed(client, workspace, claims):
    claims.decide("C-1")
    source = newest(workspace)["id"]
    workspace.export(workspace.replay(source, reason="Complaint")["id"], output="replay.zip")
    for whose in ({"subject": "C-1"}, {"execution": source}):
        page = words(client.post("/evidence/erase", data=whose | {"reason": "Asked"}))
        assert "This would be erased for C-1" in page and "C-1 A real decision, by decide deny" in page
        assert "The reasons and findings of replays (1)" in page and "An export of one replay" in page
        assert not any(prefix in page for prefix in ("exe_", "rpl_", "eval_"))
    for number in range(6):
        workspace.release_hold(workspace.hold(subject="C-2", reason=f"Suit {number}")["id"], reason="Settled")
    client.post("/evidence/erase", data={"subject": "C-1", "reason": "Letter of 3 May", "confirm": 1})
    page = words(client.get("/evidence"))
    assert "A subject 2 executions" in page and "Letter of 3 May" in page and "C-1" not in page
    assert "Suit 5" in page and "Settled" in page and "Suit 0" not in page
    assert "Suit 0" in words(client.get("/evidence/holds/released"))
    assert "Letter of 3 May" in words(client.get("/evidence/erasures"))


def test_an_erasure_is_previewed_and_confirmed_in_a_browser(visitor, studio, workspace, claims):
    claims.decide("C-1")
    workspace.replay(newest(workspace)["id"], reason="Complaint")
    visitor.sign_in(studio.sign_in_link())
    visitor.follow("Evidence")
    visitor.follow("Erase a subject")
    visitor.page.locator("[name=subject]").fill("C-1")
    visitor.page.locator("[name=reason]").fill("Letter of 3 May")
    visitor.page.locator("main form button").first.click()
    visitor.sees("This would be erased for C-1")
    visitor.page.get_by_text("The reasons and findings of replays").click()
    assert visitor.findings_on_both_screens() == [] and workspace.list("executions", subject="C-1")
    with visitor.page.expect_navigation():
        visitor.press("Erase for good")
    assert visitor.findings_on_both_screens() == [] and not workspace.list("executions", subject="C-1")
    assert visitor.faults == []


def test_an_erasure_of_what_is_only_mentioned_does_not_claim_to_take_anything(client, claims):
    claims.decide("C-1")
    asked = {"subject": "c-1", "reason": "Asked"}
    page = words(client.post("/evidence/erase", data=asked))
    assert "Nothing would be erased for c-1" in page and "never be replayed" not in page
    assert "Nothing was taken out" in words(client.post("/evidence/erase", data=asked | {"confirm": 1}))
