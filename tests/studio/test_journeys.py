"""In a real browser, by clicking alone."""

import csv
import threading
import zipfile

from playwright.sync_api import expect

from tests.support.apps import letters, load_app
from tests.support.studio_world import adviser, connect, experiment, policy_cases


def arrives(visitor, heading):
    visitor.sees(heading)
    assert visitor.serious_findings() == []


def spreadsheet():
    rows = policy_cases(24)
    with open("cases.csv", "w", newline="") as file:  # noqa: PTH123
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return "cases.csv"


def test_from_a_spreadsheet_to_a_signed_off_leaderboard(visitor, studio, workspace, server):
    connect(workspace, server)
    gate, answer, page = threading.Event(), adviser(), visitor.page
    server.script = lambda request: gate.wait(120) and answer(request)

    visitor.sign_in(studio.sign_in_link())
    arrives(visitor, "No experiments yet")
    visitor.follow("New experiment")
    page.get_by_label("Spreadsheet or data file").set_input_files(spreadsheet())
    visitor.press("Preview")
    arrives(visitor, "24 cases in cases.csv")
    assert workspace.list("assets", limit=1)[0]["kind"] == "model"  # a preview stores nothing
    visitor.press("Use these cases")

    visitor.fill("Experiment name", "Policy answers")
    visitor.fill("Name of prompt 1", "terse")
    visitor.fill("Text of prompt 1", "Answer.\n{{ context }}\n{{ question }}")
    page.get_by_label("Groundedness").first.check()
    arrives(visitor, "What should be compared?")
    visitor.press("Save as a draft")
    visitor.follow("Edit terse")
    visitor.fill("Name of the new candidate", "careful")
    visitor.fill("Prompt", "Quote.\n{{ context }}\n{{ question }}")
    visitor.press("Save as a new candidate")
    arrives(visitor, "2 candidates, not yet run")

    visitor.follow("Review and start")
    arrives(visitor, "for 48 executions")
    assert r"Answer.\nThe excess for water claim 0 is $100." in visitor.text
    assert server.requests == []
    visitor.press("Start the experiment")
    arrives(visitor, "Running 2 candidates")
    gate.set()
    visitor.follow("Review the leaderboard")  # the page got there by itself
    arrives(visitor, "Leaderboard for Policy answers")
    assert "careful Clear lead" in visitor.text
    assert "Deployment is a separate decision" in visitor.text

    visitor.press("Compare with first")
    arrives(visitor, "careful is better, by more than chance")
    expect(page.locator(".well del")).to_have_text("Answer")
    expect(page.locator(".well ins")).to_have_text("Quote")
    page.get_by_label("Split by column").select_option("topic")
    visitor.press("Split")
    visitor.sees("Overall by topic")

    visitor.follow("Policy answers")
    visitor.follow("Review the leaderboard")
    page.get_by_label("Rank by").select_option("hallucination_aware")
    visitor.press("Preview")
    visitor.press("Publish this ranking")
    visitor.fill("Your reason", "It holds on every topic.")
    visitor.press("Accept")
    page.get_by_text("Add another sign-off").wait_for()
    arrives(visitor, "Sign-off")

    board, earlier = workspace.list("leaderboards")
    assert (board["strategy"], earlier["strategy"]) == ("hallucination_aware", "overall")
    assert [(one["decision"], one["reason"]) for one in board["reviews"]] == [("accept", "It holds on every topic.")]
    assert f"{board['entries'][0]['score']:.3f}" in visitor.text
    assert visitor.faults == []


def test_from_a_claim_number_to_a_reviewed_replay(visitor, studio, workspace, server, claims):
    for claim in ("C-1041", "C-1042"):
        claims.decide(claim)
    server.script, page = (lambda request: "pay"), visitor.page

    visitor.sign_in(studio.sign_in_link())
    visitor.follow("Executions")
    visitor.fill("Subject", "C-1042")
    visitor.press("Search")
    expect(page.get_by_role("link", name="C-1041")).to_have_count(0)
    arrives(visitor, "Executions")
    visitor.follow("C-1042")
    arrives(visitor, "deny")
    expect(page.locator(".action h3")).to_have_text(["Retry", "Replay", "Try another configuration"])
    expect(page.get_by_role("link", name="Retry")).to_have_count(0)  # it has ended

    visitor.follow("Replay")
    visitor.fill("Why are you replaying it?", "Complaint 2291")
    arrives(visitor, "Replay C-1042")
    visitor.press("Start the replay")
    arrives(visitor, "The decision came out differently")
    expect(page.locator("summary", has_text="First difference")).to_contain_text("model call")
    visitor.fill("Your reason", "The model has changed since March.")
    visitor.press("Reject")
    page.get_by_text("Add another sign-off").wait_for()
    with page.expect_download() as download:
        visitor.press("Export signed evidence")

    replay = workspace.show(workspace.list("replays")[0]["id"])
    assert (replay["reason"], replay["subjects"], replay["result"]) == ("Complaint 2291", ["C-1042"], "diverged")
    assert [one["decision"] for one in replay["reviews"]] == ["reject"]
    assert letters() == ["C-1041 deny", "C-1042 deny"]
    assert zipfile.is_zipfile(download.value.path())
    assert workspace.verify_bundle(download.value.path(), key=workspace.public_key()["pem"].encode())["verified"]
    assert visitor.faults == []


def test_no_compatible_baseline_has_a_way_forward(visitor, studio, workspace):
    app = load_app("@onrecord.workflow()\ndef ask(question):\n    return 'Floods are covered.'")
    app.ask("Are floods covered?")
    replay = workspace.replay(workspace.list("executions")[0]["id"], reason="Audit")

    visitor.sign_in(studio.sign_in_link())
    visitor.page.goto(f"/replays/{replay['id']}")
    arrives(visitor, "The way forward")
    visitor.press("Score the original")
    visitor.fill("Why are you replaying it?", "Audit, with a baseline")
    visitor.press("Start the replay")
    visitor.sees("The code does the same, and no model was asked")
    assert "which is retrospective" in visitor.text
    assert visitor.faults == []


def test_progress_moves_by_itself_and_the_keyboard_can_cancel(visitor, studio, workspace, server):
    connect(workspace, server)
    allowed, answer, page = threading.Semaphore(0), adviser(), visitor.page
    server.script = lambda request: allowed.acquire(timeout=120) and answer(request)
    started = studio.service.workspace("default", "test").run(experiment(server, count=8, concurrency=1))

    page.goto(studio.sign_in_link())
    page.wait_for_url("**/sign-in")  # the code has left the address bar
    expect(page.get_by_label("Your name")).to_be_focused(timeout=60_000)
    page.keyboard.type("Ann")
    page.keyboard.press("Enter")
    visitor.sees("Experiments")
    page.goto(f"/experiments/{started['id']}")
    expect(page.get_by_role("row", name="careful").first).to_contain_text("0 of 8")
    allowed.release(3)
    expect(page.get_by_role("row", name="careful").first).to_contain_text("1 of 8", timeout=60_000)

    for key in ("Tab", "Enter"):  # past the navigation
        page.keyboard.press(key)
    for _ in range(6):
        page.keyboard.press("Tab")
        if page.locator(":focus").inner_text() == "Cancel this experiment":
            break
    expect(page.locator("summary:focus")).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    page.keyboard.type("Wrong cases\n")
    visitor.sees("This experiment was cancelled")
    allowed.release(100)
    assert workspace.show(started["id"])["reason"] == "Cancelled: Wrong cases"


def test_a_refused_upload_is_kept_with_what_was_typed(visitor, studio):
    visitor.sign_in(studio.sign_in_link())
    assert "Ask whoever runs this server" in visitor.text
    visitor.follow("New experiment")
    visitor.page.get_by_label("Spreadsheet or data file").set_input_files(spreadsheet())
    visitor.page.get_by_text("How to read it").click()
    visitor.fill("Name", "claims@3")
    visitor.press("Preview")
    expect(visitor.page.get_by_role("alert")).to_be_focused()
    arrives(visitor, "Which cases")
    expect(visitor.page.get_by_label("Name", exact=True)).to_have_value("claims@3")
    visitor.fill("Name", "claims")
    visitor.press("Preview")
    visitor.sees("24 cases in cases.csv")
