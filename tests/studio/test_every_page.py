"""What must hold on every page, in a workspace whose every name and text is awkward."""

import os
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import pytest
from typer.main import get_command

from onrecord import Workspace
from onrecord.cli import app
from onrecord.studio.advice import ON_A_PAGE
from tests.support.browsing import Visitor
from tests.support.model_server import ModelServer
from tests.support.serving import Serving
from tests.support.studio_world import build

MARKUP = "\"'></textarea><img src=x data-injected>"
VALUE = " \x00 \ud800 9007199254740993"


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    with pytest.MonkeyPatch.context() as patch, ModelServer() as server:
        for name in [name for name in os.environ if name.startswith("ONRECORD_")]:
            patch.delenv(name)
        patch.setenv("ONRECORD_HOME", str(folder / ".onrecord"))
        patch.chdir(folder)
        with Workspace() as workspace, Serving() as served:
            stranger = served.client("admin", "other")
            patch.setenv("ONRECORD_ACTOR", f"actor{MARKUP}")
            workspace.store.actor = f"actor{MARKUP}"
            pages = build(workspace, server, MARKUP, VALUE)
            clients = {role: served.client(role) for role in ("admin", "editor", "viewer", "recorder", None)}
            link = served.sign_in_link()
            yield SimpleNamespace(
                workspace=workspace, url=served.url, pages=pages, clients=clients, stranger=stranger, link=link
            )


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.all, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.all.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, wanted, name):
        return {attributes.get(name) for tag, attributes in self.all if tag == wanted} - {None}


def test_markup_stays_text_under_a_strict_policy_and_reading_changes_nothing(world):
    before, showing_it = world.workspace.store.ledger_size(), 0
    for name, address in world.pages.items():
        response = world.clients["admin"].get(address)
        assert response.status_code == 200, name
        policy, page = response.headers["Content-Security-Policy"], Tags(response.text)
        assert "default-src 'none'" in policy and "unsafe" not in policy
        for tag, attributes in page.all:
            assert not any(key in ("data-injected", "style") or key.startswith("on") for key in attributes), name
            assert tag != "style" and (tag != "script" or attributes["src"].startswith("/static/")), name
        assert "\x00" not in page.text and "rerun" not in page.text.casefold(), name
        assert not re.search(r"\s--[a-z]", re.sub(r"(?s)<(code|pre)>.*?</\1>", "", response.text)), name
        showing_it += MARKUP in page.text
    assert showing_it > 35
    assert world.workspace.store.ledger_size() == before


def test_no_page_speaks_of_a_terminal_or_in_the_names_of_fields(world):
    commands = "|".join(get_command(app).commands)
    names = "cost_usd|latency_ms|budget_usd|bad_key|rate_limit|stop_early"
    jargon = re.compile(rf"\b(?:{names}|onrecord (?:{commands})|YAML|ya?ml|command line)\b|\s--[a-z]+|columns: *{{")
    said = {name: Tags(world.clients["admin"].get(address).text).text for name, address in world.pages.items()}
    said |= {f"advice {key}": text for key, text in ON_A_PAGE.items()}
    assert {name: found for name, text in said.items() if (found := jargon.findall(text))} == {}
    assert "for lack of a valid key" in said["no-key"]


def test_odd_values_are_spelled_out_and_erased_content_says_so(world):
    def text(name):
        return Tags(world.clients["viewer"].get(world.pages[name]).text).text

    for name in ("execution", "unsupported", "failed", "diverged", "signed", "comparison"):
        assert r"\x00 \ud800 9007199254740993" in text(name), name
    assert "Its content was erased" in text("erased")
    assert "C-1051" not in text("erased") + text("not-replayable") + text("study") + text("executions")
    assert "<mark>The excess is $9000.</mark>" in world.clients["viewer"].get(world.pages["unsupported"]).text


def test_what_people_make_live_leads_the_assets(world):
    page = world.clients["viewer"].get("/assets").text.partition("<tbody")[2]
    assert page.index(">triage<") < page.index(">rules<") < page.index(">dataset<") < page.index(">artifact<")


def test_changed_side_effects_and_the_share_of_a_decision_are_explained(world):
    replay, study = (world.clients["viewer"].get(world.pages[name]).text for name in ("diverged", "study"))
    effects = replay.partition("What it would have done differently")[2].partition("</section>")[0]
    assert "send_letter" in effects and "<del>deny</del><ins>pay</ins>" in effects and "history" not in effects
    assert "would have done differently" not in world.clients["viewer"].get(world.pages["reproduced"]).text
    assert "how often the originals gave the commonest decision" in study
    assert "decision_share" not in Tags(study).text and "a drift study can" not in study


@pytest.mark.parametrize("role", ["viewer", "editor"])
def test_a_role_is_offered_only_what_it_can_do(world, role):
    client, links, actions = world.clients[role], set(), set()
    for name, address in world.pages.items():
        response = client.get(address)
        barred = name.startswith("admin-") or (role == "viewer" and name.startswith("edit-"))
        assert response.status_code == (403 if barred else 200), name
        page = Tags(response.text)
        links |= {link for link in page.values("a", "href") if link.startswith("/")}
        actions |= {one["action"] for tag, one in page.all if tag == "form" and one.get("method") == "post"}
    # One of each shape: the same page for another id proves no more.
    shapes = {"".join(c for c in link.partition("=")[0] if c not in "0123456789abcdef"): link for link in sorted(links)}
    assert {link: code for link in shapes.values() if (code := client.get(link).status_code) != 200} == {}
    if role == "viewer":
        assert actions == {"/evidence/verify", "/evidence/verify-bundle", "/evidence/key"}
    assert not any(word in action for action in actions for word in ("holds", "erase", "retention", "tokens"))


def test_each_post_refuses_a_viewer_but_for_verification(world):
    from onrecord.studio.routes import ROUTERS

    posts = {route.path for router in ROUTERS for route in router.routes if "POST" in route.methods}
    allowed = {path for path in posts - {"/sign-in"} if world.clients["viewer"].post(path).status_code != 403}
    assert allowed == {"/sign-out", "/evidence/verify", "/evidence/verify-bundle", "/evidence/key"}
    assert {world.clients[None].post(path).status_code for path in posts - {"/sign-in"}} == {401}


def test_strangers_see_nothing(world):
    for name, address in world.pages.items():
        assert world.clients[None].get(address).headers["Location"].startswith("/sign-in"), name
        assert world.clients["recorder"].get(address).status_code == 403, name
        response = world.stranger.get(address)
        assert "data-injected" not in response.text, name
        assert response.status_code == (404 if "_0" in address or "?name=" in address else 200), name


def test_pages_are_not_part_of_the_api(world):
    paths = world.clients[None].get("/openapi.json").json()["paths"]
    assert not [path for path in paths if not path.startswith(("/api/", "/v1/", "/healthz", "/metrics"))]


def test_every_page_fits_a_phone_in_the_dark_with_no_serious_finding(world, browser):
    visitor = Visitor(browser, world.url, viewport={"width": 390, "height": 800}, color_scheme="dark")
    visitor.sign_in(world.link)
    problems = {}
    for name, address in world.pages.items():
        visitor.page.goto(address)
        too_wide = visitor.page.evaluate("document.documentElement.scrollWidth > innerWidth")
        if found := visitor.serious_findings() + ["too wide"] * too_wide:
            problems[name] = found
    assert problems == {}
    assert visitor.faults == []
