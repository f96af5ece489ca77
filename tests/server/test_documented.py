"""Holds real responses against the OpenAPI document, with each of its objects closed to keys that it does not name."""

import re

import pytest
from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from onrecord.evidence.registry import KINDS
from onrecord.server.advice import OVER_HTTP
from tests.evidence.kit import GONE
from tests.server import world
from tests.server.world import API
from tests.support import every_kind, studio_world
from tests.support.serving import Serving


def closed(schema):
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    shut = {"additionalProperties": False} if schema.get("type") == "object" and "properties" in schema else {}
    return {key: closed(item) for key, item in schema.items()} | shut


class Documented:
    """A client that checks each answer against its route's schema."""

    def __init__(self, serving):
        self.client = serving.client()
        self.document = closed(self.client.get("/openapi.json").json())

    def call(self, method, path, address=None, **sent):
        response = self.client.request(method, address or path, **sent)
        if response.is_success and response.headers["content-type"] == "application/json":
            answer = self.document["paths"][path][method.lower()]["responses"][str(response.status_code)]
            schema = answer["content"]["application/json"]["schema"] | {"components": self.document["components"]}
            error = best_match(Draft202012Validator(schema).iter_errors(response.json()))
            assert error is None, f"{method} {path} at {error.json_path}: {error.message[-500:]}"
        return response

    def read_everything(self, workspace):
        for kind in KINDS:
            path = f"{API}/{kind.plural}"
            assert self.call("GET", path, params={"limit": 1000}).is_success
            ids = [record.id for record in workspace.store.find(kind.record)]
            for key in ids if len(ids) < 60 else ids[:10] + ids[-50:]:
                assert self.call("GET", path + "/{id}", f"{path}/{key}").is_success


def test_each_record_of_each_kind_fits_before_and_after_an_erasure(serving, workspace, server):
    every_kind.fill(workspace, server, serving)
    api = Documented(serving)
    api.read_everything(workspace)
    for confirm in (False, True):
        assert api.call(
            "POST", f"{API}/erasures", json={"subject": GONE, "reason": "Asked", "confirm": confirm}
        ).is_success
    api.read_everything(workspace)


def test_failures_drafts_slices_and_divergences_fit(serving, workspace, server):
    studio_world.build(workspace, server)
    Documented(serving).read_everything(workspace)


@pytest.mark.parametrize("repeated", [False, True], ids=["once", "again under an idempotency key"])
def test_each_routes_answer_fits(workspace, server, repeated):
    ids = world.populate(workspace, server)
    with Serving() as serving:
        api, answered = Documented(serving), 0
        routes = [(method.upper(), path) for path, methods in api.document["paths"].items() for method in methods]
        for method, path in sorted(routes, key=lambda route: (route[0], route[1].endswith(("erasures", "archive")))):
            if path.startswith(API) and not path.endswith("/stream"):
                draft = {"experiments": ids["draft"]} if re.search("/(candidates|dry-run|run|cancel)$", path) else {}
                sent = {} if method == "GET" else world.bodies(ids).get(path, {"json": {}})
                address, key = world.address(path, ids | draft), {"Idempotency-Key": path} if repeated else {}
                answers = [api.call(method, path, address, headers=key, **sent) for _ in range(1 + repeated)]
                answered += answers[-1].is_success
        assert answered >= 80


def test_previews_and_failed_verifications_fit(serving, workspace, server):
    ids, api = world.populate(workspace, server), Documented(serving)
    for kind, value in (("prompt", "{{ question }}"), ("dataset", [{"question": "q"}]), ("policy", "text")):
        body = {"kind": kind, "name": "new", "value": value}
        assert api.call("POST", f"{API}/assets", params={"preview": True}, json=body).status_code == 200
    assert api.call("POST", f"{API}/retention", json={"days": 1, "reason": "why"}).json()["due"]
    assert api.call("POST", f"{API}/experiments", params={"run": True}, json=world.definition()).status_code == 202
    bundle = api.call("POST", f"{API}/exports", json={"target_id": ids["leaderboards"]}).content
    assert api.call("POST", f"{API}/verifications/bundle", content=bundle).json()["verified"]
    signed = api.call("POST", f"{API}/checkpoints").json()["signed"]
    assert api.call("POST", f"{API}/verifications", json={"checkpoint": signed}).json()["checkpoint"]
    forged = signed | {"signatures": []}
    assert not api.call("POST", f"{API}/verifications", json={"checkpoint": forged}).json()["verified"]


def test_an_undocumented_key_would_be_noticed(serving, workspace):
    api = Documented(serving)
    del api.document["components"]["schemas"]["TokenView"]["properties"]["status"]
    with pytest.raises(AssertionError, match="'status' was unexpected"):
        api.call("GET", f"{API}/tokens")


def test_a_problem_names_its_way_out_and_the_advice_names_real_routes(serving):
    api = Documented(serving)
    problem = api.client.get(f"{API}/executions", params={"uses": "rules"}).json()
    assert problem["detail"] == "There is no asset 'rules'. GET assets shows what there is."
    assert problem["problem"] == "There is no asset 'rules'."
    assert problem["way_out"] == {"key": "list", "arguments": {"plural": "assets"}}
    for advice in OVER_HTTP.values():
        for method, path in re.findall(r"(GET|POST) (?!to )([\w/{}]+)", advice):
            route = path.replace("ID", "{id}").replace("{plural}", "assets")
            assert method.lower() in api.document["paths"][f"{API}/{route}"], advice
