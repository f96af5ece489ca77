"""In a real browser: a draft is mended, tried, extended and followed up."""

from playwright.sync_api import expect

from tests.studio.test_journeys import arrives
from tests.support.studio_world import adviser, connect, experiment


def test_from_a_mended_draft_by_a_trial_to_a_compared_follow_up(visitor, studio, workspace, server):
    connect(workspace, server)
    server.script, page = adviser(), visitor.page
    workspace.draft(experiment(server, count=12, evaluators=["contains"]))
    visitor.sign_in(studio.sign_in_link())
    visitor.follow("Policy answers")
    visitor.press("Remove guess")
    visitor.sees("2 candidates, not yet run")
    visitor.follow("Change the draft")
    arrives(visitor, "Change the draft")
    visitor.fill("Experiment name", "Excesses")
    page.get_by_label("Case id").select_option("")
    page.get_by_role("checkbox", name="Contains").uncheck()
    page.get_by_role("checkbox", name="Exact match").check()
    visitor.press("Save the changes")

    visitor.follow("Review and start")
    visitor.fill("Use only the first cases", "4")
    visitor.press("Start the experiment")
    visitor.follow("Review the leaderboard")
    arrives(visitor, "Leaderboard for Excesses")
    assert "This is a trial on the first 4 of 12 cases" in visitor.text
    visitor.press("Extend to all 12 cases")
    arrives(visitor, "for 24 executions")
    assert "8 of them take an answer from the earlier experiment" in visitor.text
    visitor.press("Start the experiment")
    page.get_by_role("link", name="Review the leaderboard").wait_for()
    assert len(server.requests) == 24 and "This follows up Excesses" in visitor.text

    page.get_by_label("Candidate A").select_option(label="careful (in the earlier experiment)")
    visitor.press("Compare")
    visitor.follow("See every case")
    arrives(visitor, "Cases")
    expect(page.locator("thead th")).to_have_text(["Question", "Expected", "careful (earlier)", "careful (later)"])
    page.get_by_label("Show").select_option("wrong_in_all")
    visitor.press("Filter")
    expect(page.get_by_role("rowheader")).to_contain_text(["What is the excess for theft claim 5?"])
    with page.expect_download() as download:
        visitor.follow("Download these as a spreadsheet")
    assert download.value.path().read_text().count("What is the excess") == 1

    visitor.follow("Excesses")
    visitor.press("Draft a follow-up")
    page.get_by_text("Discard this draft").click()
    visitor.press("Discard")
    arrives(visitor, "This draft was discarded")
    visitor.follow("Experiments")
    expect(page.get_by_role("link", name="Excesses")).to_have_count(2)
    assert visitor.faults == []
