"""From a replay that a package's upgrade stopped, to one on the recorded packages."""

from tests.replays.test_rebuild import PLAIN
from tests.replays.test_rebuild import machine as machine
from tests.support.apps import load_app, replay_newest
from tests.support.browsing import Visitor
from tests.support.serving import Serving


def test_only_a_server_that_may_run_code_offers_a_rebuild(browser, visitor, studio, workspace, machine):
    load_app(PLAIN).decide()
    machine.upgrade()
    stopped = f"/replays/{replay_newest(workspace)['id']}"
    visitor.sign_in(studio.sign_in_link())
    visitor.page.goto(stopped)
    assert "This server does not do that, so ask whoever runs it" in visitor.text
    studio.__exit__()

    with Serving(allow_code=["default"]) as permissive:
        person = Visitor(browser, permissive.url)
        person.sign_in(permissive.sign_in_link())
        person.page.goto(stopped)
        person.follow("Replay with the packages of that day")
        person.fill("Why are you replaying it?", "Complaint 4411")
        person.press("Start the replay")
        person.page.get_by_text("5 of 5 recorded packages").wait_for()
        assert (workspace.list("replays", limit=1)[0]["result"], person.faults) == ("reproduced", [])
        person.context.close()
