from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from onrecord.access import tokens as access
from onrecord.access.tokens import principal_for, sign_in, sign_out
from onrecord.domain import access as domain
from tests.server.world import API
from tests.support.kit import all_bytes, cli
from tests.support.serving import Serving


def test_tokens_from_the_command_line(serving, workspace):
    made = cli("token", "create", "--role", "editor", "--name", "ci", "--expires", "2h", "--json").json
    client, headers = serving.client(None), {"Authorization": f"Bearer {made['token']}"}
    client.post(f"{API}/assets", json={"kind": "policy", "name": "p", "value": "text"}, headers=headers)
    assert "ci editor active" in cli("token", "list").words
    assert cli("token", "revoke", made["id"]).code == 0
    assert cli("token", "revoke", made["id"]).code == 2
    assert client.get(f"{API}/assets", headers=headers).status_code == 401
    ledger = [(event["type"], event["actor"] == "ci") for event in reversed(workspace.list("events"))]
    assert ledger == [
        ("token.created", False),
        ("asset.created", True),
        ("asset.registered", True),
        ("token.revoked", False),
    ]
    assert made["token"].encode() not in all_bytes(workspace.home)


@pytest.mark.parametrize("options", [["owner"], ["viewer", "--expires", "soon"], ["viewer", "--expires", "2001-01-01"]])
def test_a_bad_role_or_expiry_makes_no_token(workspace, options):
    assert cli("token", "create", "--role", *options).code == 2
    assert cli("token", "list", "--json").json == []


def test_a_token_expires_and_takes_its_sign_ins_along(workspace, monkeypatch):
    database = workspace.store.database
    brief, lasting = (workspace.create_token("viewer", expires=span)["token"] for span in ("1h", "never"))
    cookie = sign_in(database, brief)
    assert principal_for(database, cookie=cookie).role == "viewer"
    monkeypatch.setattr(domain, "timestamp", lambda: "9000")
    assert principal_for(database, bearer=brief) is principal_for(database, cookie=cookie) is None
    assert principal_for(database, bearer=lasting)


def test_a_code_signs_in_once_and_only_for_a_while(each_database, workspace, monkeypatch):
    database, code = workspace.store.database, workspace.sign_in_code()
    with ThreadPoolExecutor(4) as pool:
        [cookie] = filter(None, pool.map(lambda _: sign_in(database, code, "Ann"), range(4)))
    principal = principal_for(database, cookie=cookie)
    assert (principal.role, principal.tenant, principal.actor) == ("admin", "default", "Ann")
    assert principal_for(database, bearer=cookie) is None
    sign_out(database, cookie)
    assert principal_for(database, cookie=cookie) is None
    monkeypatch.setattr(access, "CODE_LASTS", timedelta(seconds=-1))
    assert sign_in(database, workspace.sign_in_code()) is None


def test_a_cookie_writes_only_with_its_csrf_token_and_until_revocation(serving, workspace):
    database, token = workspace.store.database, workspace.create_token("editor")
    cookie, other = (sign_in(database, token["token"]) for _ in range(2))
    browser = serving.client(None)
    browser.headers["Cookie"] = f"onrecord_{browser.base_url.port}={cookie}"

    def write(sign_in_of):
        headers = {"X-CSRF-Token": principal_for(database, cookie=sign_in_of).csrf_token} if sign_in_of else {}
        return browser.post(f"{API}/assets", json={"kind": "policy", "name": "p", "value": "t"}, headers=headers)

    assert browser.get(f"{API}/assets").status_code == 200
    assert [write(one).status_code for one in (None, other, cookie)] == [403, 403, 201]
    workspace.revoke_token(token["id"])
    assert browser.get(f"{API}/assets").status_code == 401


def test_only_loopback_and_allowed_names_are_answered():
    with Serving(allowed_hosts=["Team.example"]) as serving:
        client = serving.client()
        for host, status in {
            "localhost:1": 200,
            "[::1]:8321": 200,
            "team.example": 200,
            "localhost.other.example": 421,
            "other.example": 421,
            "localhost:99999": 421,
        }.items():
            assert client.get(f"{API}/assets", headers={"Host": host}).status_code == status
