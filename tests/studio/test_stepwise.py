from playwright.sync_api import expect

from tests.replays.test_stepwise import AGENT, calls, script
from tests.studio.test_journeys import arrives
from tests.support.apps import load_app, replay_newest
from tests.support.frozen_apps import with_client


def test_from_an_incomplete_replay_to_a_stepwise_one_and_its_study(visitor, studio, workspace, server):
    script(server, calls("search", query="flood cover"))
    load_app(with_client(server, AGENT)).decide("C-1")
    script(server, calls("search", query="is flooding covered"), "pay")
    incomplete, page = replay_newest(workspace), visitor.page

    visitor.sign_in(studio.sign_in_link())
    page.goto(f"{studio.url}/replays/{incomplete['id']}")
    visitor.follow("Replay step by step")
    visitor.fill("Why are you replaying it?", "Complaint 2291")
    expect(page.get_by_role("radio", name="Go step by step")).to_be_checked()
    visitor.press("Start the replay")
    arrives(visitor, "The last answer gives another decision")
    expect(page.get_by_text("Stepwise finding: the workflow itself was not run")).to_be_visible()
    expect(page.locator("li", has_text="Step 1")).to_contain_text("Other wording")

    visitor.follow("Start a drift study")
    visitor.fill("Why are you studying them?", "Quarterly")
    visitor.press("Start the study")
    page.get_by_text("Stepwise verdict").wait_for()
    arrives(visitor, "Stepwise drift study")
    assert visitor.faults == []
