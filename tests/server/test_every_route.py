"""Walks the OpenAPI document, so that a new route is covered by itself."""

import re

import pytest

from onrecord import Workspace
from tests.server.world import API, MARK, address, bodies, everything_of, populate
from tests.support.apps import register_model
from tests.support.serving import ROLES

READERS, WRITERS, SENDERS = {"viewer", "editor", "admin"}, {"editor", "admin"}, {"recorder", "editor", "admin"}
# The first that matches says who may call.
WHO_MAY = [
    (r"\w+ /api/v1/(tokens|erasures|holds|retention|key/rotate).*", {"admin"}),
    (r"GET /api/v1/assets(/\{id\})?", set(ROLES)),
    (r"GET /api/v1/exports.*", {"admin"}),
    (r"GET /api/v1/deliveries/.*", WRITERS),
    (r"GET /api/v1/(recordings/assets|identity)", set(ROLES)),
    (r"POST (/v1/.*|/api/v1/recordings.*)", SENDERS),
    (r"POST .*/(preview|verifications|verifications/bundle)", READERS),
    (r"GET .*", READERS),
    (r".*", WRITERS),
]


@pytest.fixture
def ids(workspace, server):
    return populate(workspace, server)


@pytest.fixture
def routes(serving):
    paths = serving.client(None).get("/openapi.json").json()["paths"]
    found = [(method.upper(), path) for path in paths for method in paths[path] if path != "/healthz"]
    assert len(found) >= 50
    return found


def who_may(method, path):
    return next(roles for pattern, roles in WHO_MAY if re.fullmatch(pattern, f"{method} {path}"))


def call(client, method, path, ids, **headers):
    sent = {} if method == "GET" else bodies(ids).get(path, {"json": {}})
    params = {"follow": False} if path.endswith("/stream") else None
    return client.request(method, address(path, ids), params=params, headers=headers, **sent)


def test_without_a_good_token_each_route_is_401_and_nothing_changes(serving, routes, ids, workspace):
    revoked = workspace.create_token("admin")
    workspace.revoke_token(revoked["id"])
    code, client = workspace.sign_in_code(), serving.client(None)
    before = everything_of(workspace)
    for method, path in routes:
        for secret in (None, "onr_" + "0" * 64, revoked["token"], revoked["id"], code):
            response = call(client, method, path, ids, **({"Authorization": f"Bearer {secret}"} if secret else {}))
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), (method, path)
            assert MARK not in response.text
    assert everything_of(workspace) == before


def test_a_role_is_refused_wherever_it_is_not_listed_and_nothing_changes(serving, routes, ids, workspace):
    clients = {role: serving.client(role) for role in ROLES}
    before = everything_of(workspace)
    for method, path in routes:
        for role in set(ROLES) - who_may(method, path):
            response = call(clients[role], method, path, ids)
            assert response.status_code == 403, (role, method, path, response.text)
            assert MARK not in response.text
    assert everything_of(workspace) == before


def test_a_role_is_let_in_wherever_it_is_listed_and_a_viewer_changes_nothing(serving, routes, ids, workspace):
    clients = {role: serving.client(role) for role in ROLES}
    before = everything_of(workspace)
    for role in ROLES:
        for method, path in routes:
            if role in who_may(method, path):
                response = call(clients[role], method, path, ids)
                assert response.status_code in (200, 201, 202, 400, 409, 415, 422), (role, path, response.text)
                assert method != "GET" or response.status_code == 200, (role, path, response.text)
        if role == "viewer":
            assert everything_of(workspace) == before


def test_another_tenants_ids_are_not_found_and_nothing_leaks_or_changes(
    each_database, serving, routes, ids, workspace, server
):
    with Workspace(tenant="other") as other:
        register_model(other, server)
    stranger, before, calls = (
        serving.client("admin", "other"),
        everything_of(workspace, "default"),
        len(server.requests),
    )
    key = workspace.public_key()
    short = {name: re.sub(r"_.*(?=.{8}$)", "_", one) for name, one in ids.items()}
    unused = {name: re.sub(r"_.*", "_" + "0" * 28, one) for name, one in ids.items()}
    for method, path in routes:
        for given in (ids, short):
            response = call(stranger, method, path, given, **{"X-Tenant": "default"})
            sent = str(response.request.url) + str(bodies(given).get(path, "") if method != "GET" else "")
            assert response.status_code < 500
            assert response.status_code >= 400 if MARK in sent else MARK not in response.text, (method, path)
            assert not [one for one in ids.values() if one in response.text and one not in sent], (method, path)
            if named := [name for name, one in given.items() if one in sent]:
                assert response.status_code == 404, (method, path, response.text)
                never_made = call(stranger, method, path, unused).text
                assert response.text.replace(given[named[0]], unused[named[0]]) == never_made
    assert everything_of(workspace, "default") == before
    assert (len(server.requests), workspace.public_key()) == (calls, key)


def test_filters_and_cursors_find_nothing_of_another_tenant(serving, ids):
    owner, stranger = serving.client("viewer"), serving.client("viewer", "other")
    for query in (
        "executions?subject=claim-1",
        f"executions?experiment={ids['experiments']}",
        "executions?uses=m@1",
        f"executions?cursor=exe_{'f' * 28}",
        f"events?record_id={ids['replays']}",
        "assets?name=rules",
        f"leaderboards?experiment={ids['experiments']}",
    ):
        assert owner.get(f"{API}/{query}").json()["items"]
        assert not stranger.get(f"{API}/{query}").json().get("items")


def test_only_health_and_the_document_are_open(serving):
    client = serving.client(None)
    assert client.get("/healthz").json() == {"status": "ok"}
    assert "Definition" in client.get("/openapi.json").json()["components"]["schemas"]
    assert "rerun" not in client.get("/openapi.json").text.lower()
    assert all(client.get(path).status_code != 200 for path in ("/docs", "/redoc", "/metrics", f"{API}/nothing"))
