"""Sign-in through a real OpenID provider on loopback, with `onrecord serve` behind nginx and TLS."""

import re
import ssl
from pathlib import Path

import httpx
import pytest
import yaml

from onrecord import Workspace
from onrecord.access.single_sign_on import SingleSignOn, name_in
from tests.support.browsing import Visitor
from tests.support.kit import cli, from_columns, saved
from tests.support.openid import openid_provider
from tests.support.proxy import MANUAL, behind_nginx
from tests.support.serving import ServeProcess

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:oidc_provider_mock")
SETTINGS = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", MANUAL.read_text())[1])
PEOPLE = {
    "ed": {"name": "Ed Lée", "email": "ed@example.com", "groups": ["claims-staff", "claims-risk", "chess"]},
    "ann": {"name": "Ann", "email": "ann@example.com", "groups": ["claims-staff", "platform"]},
    "guest": {"name": "Gus", "email": "gus@example.com", "groups": ["chess"]},
}


@pytest.fixture
def site(workspace, tmp_path):
    with openid_provider(PEOPLE) as issuer:
        settings = saved(SETTINGS | {"issuer": issuer}, "sso.yaml")
        environment = {"ONRECORD_SSO_SECRET": "dummy-secret", "AUTHLIB_INSECURE_TRANSPORT": "", "NO_PROXY": "127.0.0.1"}
        with ServeProcess("--sso", str(settings), **environment) as served:
            with behind_nginx(served.url, tmp_path) as (served.public, authority):
                authority.configure_trust(trust := ssl.create_default_context())
                served.browser = lambda: httpx.Client(
                    base_url=served.public, verify=trust, trust_env=False, timeout=120
                )
                yield served
            assert "dummy-secret" not in served.log


def answered(client, **form):
    """Goes to the provider and answers its form. Gives the address that the provider sends the browser back to."""
    return client.post(client.get("/sign-in/sso").headers["Location"], data=form).headers["Location"]


def test_a_sign_off_bears_the_name_that_the_provider_gave(site, browser):
    with Workspace(tenant="claims") as claims:
        board = claims.run(from_columns({"a": [1, 1], "b": [1, 0]}))["leaderboard"]["id"]
        visitor = Visitor(browser, site.public, ignore_https_errors=True)
        visitor.context.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())  # the provider's CSS
        visitor.page.goto(f"/leaderboards/{board}")
        assert visitor.serious_findings() == []
        visitor.follow("Sign in with single sign-on")
        visitor.press("ed")
        visitor.fill("Your reason", "Good enough")
        visitor.press("Accept")
        visitor.page.get_by_text("Add another sign-off").wait_for()
        [cookie] = [one for one in visitor.context.cookies() if "onrecord" in one["name"]]
        assert cookie["secure"] and cookie["httpOnly"]
        visitor.press("Sign out")
        visitor.sees("Sign in")
        ed = "Ed Lée <ed@example.com>"
        assert [one["text"] for one in claims.audit(actor="ed")["items"]] == [
            f"{ed} signed out",
            f"{ed} accepted a leaderboard of the experiment “{claims.list('experiments')[0]['name']}”",
            f"{ed} signed in as editor, by single sign-on",
        ]
        assert claims.tokens()[0]["identity"].endswith(" ed") and claims.verify()["verified"]

        visitor.follow("Sign in with single sign-on")
        visitor.press("ann")
        visitor.sees("Choose a tenant")
        assert "claims, as viewer default, as admin" in visitor.text and visitor.serious_findings() == []
        visitor.follow("claims, as viewer")
        visitor.press("ann")
        visitor.sees("Experiments")
        assert "Viewer · claims" in visitor.page.locator(".who").inner_text()
        visitor.context.close()


def test_nobody_gets_in_without_a_group_or_by_a_sign_in_that_is_not_their_own(site):
    with site.browser() as client, site.browser() as other:
        assert "code_challenge_method=S256" in client.get("/sign-in/sso").headers["Location"]
        assert "none of your groups has a role" in client.get(answered(client, sub="guest")).text
        assert "did not say which groups" in client.get(answered(client, sub="unlisted")).text
        assert "did not sign you in" in client.get(answered(client, action="deny")).text

        back = answered(client, sub="ed")
        assert back.startswith(f"{site.public}/sign-in/callback?")
        assert "not begun in this browser" in other.get(back).text
        other.get("/sign-in/sso")
        assert "not begun in this browser" in other.get(back).text
        assert "could not be trusted" in client.get(back.replace("code=", "code=x")).text
        assert "invalid_grant" in site.log

        to_provider = client.get("/sign-in/sso").headers["Location"].replace("nonce=", "nonce=x")
        assert (
            "could not be trusted" in client.get(client.post(to_provider, data={"sub": "ed"}).headers["Location"]).text
        )
        to_provider = client.get("/sign-in/sso?tenant=default").headers["Location"]
        assert "Choose a tenant" in client.get(client.post(to_provider, data={"sub": "ed"}).headers["Location"]).text
        assert {one.get("/api/v1/identity").status_code for one in (client, other)} == {401}

        assert client.get(answered(client, sub="ed")).headers["Location"] == "/"
        identity = {"tenant": "claims", "actor": "Ed Lée <ed@example.com>", "role": "editor"}
        assert client.get("/api/v1/identity").json() == identity


@pytest.mark.parametrize(
    ("claims", "name"),
    [
        ({"name": "Ed", "email": "boss@example.com", "email_verified": False}, "Ed <17>"),
        ({"name": "Ann <ann@example.com>\n\x00", "preferred_username": "ed"}, "Ann ann@example.com <ed>"),
        ({"email": "ed@example.com"}, "ed@example.com"),
    ],
)
def test_a_name_shows_the_account_behind_it(claims, name):
    assert name_in({"sub": "17"} | claims) == name


def test_groups_may_be_nested_or_single_and_match_whole():
    nested = SingleSignOn(**SETTINGS, groups_claim="realm_access.roles")
    assert nested.roles_for({"realm_access": {"roles": ["platform"]}}) == {"default": "admin"}
    assert SingleSignOn(**SETTINGS).roles_for({"groups": "platform"}) == {"default": "admin"}
    assert SingleSignOn(**SETTINGS).roles_for({"groups": "not-platform"}) == {}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"issuer": "http://login.example.com"}, "must be an https:// address"),
        ({"grants": [{"group": "all", "role": "owner"}]}, "role"),
        ({}, "ONRECORD_SSO_SECRET, which is not set"),
    ],
)
def test_the_server_does_not_start_on_unsound_settings(change, words):
    refused = cli("serve", "--port", "0", "--sso", str(saved(SETTINGS | change, "sso.yaml")))
    assert refused.code == 2 and words in " ".join(refused.err.split())
    assert not Path(".onrecord").exists()
