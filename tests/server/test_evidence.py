import io
import json

import pytest

from onrecord import Workspace
from onrecord.domain.errors import BadInput
from onrecord.domain.ids import timestamp
from onrecord.evidence import retention
from onrecord.server import expiry
from tests.evidence.kit import GONE, NAME, all_rows, disarm, sql
from tests.support.apps import load_app, newest
from tests.support.kit import wait_until
from tests.support.otlp import seal, send, span, traced_call
from tests.support.remote_apps import Application
from tests.support.serving import ROLES, Serving, finished

API = "/api/v1"
WHO_MAY = {
    ("viewer", "editor", "admin"): ["GET key", "POST verifications", "POST verifications/bundle"],
    ("editor", "admin"): ["POST exports", "POST checkpoints"],
    ("admin",): [
        *("POST key/rotate", "POST erasures", "GET erasures/era_00000000", "GET holds", "GET holds/hold_00000000"),
        *("POST holds", "POST holds/hold_00000000/release", "GET retention", "POST retention", "POST retention/apply"),
    ],
}


@pytest.fixture
def execution(workspace):
    load_app("@onrecord.workflow(subject='who')\ndef decide(who, note): return note").decide(GONE, NAME)
    return newest(workspace)["id"]


def test_each_route_is_for_its_roles(serving):
    for role in ROLES:
        client = serving.client(role)
        for roles, routes in WHO_MAY.items():
            for method, path in map(str.split, routes):
                status = client.request(method, f"{API}/{path}", json={} if method == "POST" else None).status_code
                assert (status == 403, status < 500) == (role not in roles, True), (role, path)


def test_export_checkpoint_and_verify(each_database, workspace, serving, execution):
    client = serving.client("editor")
    key, kept = client.get(f"{API}/key").json()["pem"], client.post(f"{API}/checkpoints").json()["signed"]
    bundle = client.post(f"{API}/exports", json={"target_id": execution})
    offline = Workspace.verify_bundle(io.BytesIO(bundle.content), key=key, checkpoint=json.dumps(kept).encode())
    assert (offline["target"], "editor" in offline["exported_by"]) == (execution, True)
    assert workspace.show(bundle.headers["onrecord-export"])["target_id"] == execution
    assert client.post(f"{API}/verifications/bundle", content=bundle.content).json()["verified"]
    assert client.post(f"{API}/verifications", json={"checkpoint": kept, "key": key}).json()["verified"]
    disarm(workspace)
    sql(workspace, "UPDATE executions SET workflow = 'other'")
    answer = client.post(f"{API}/verifications").json()
    assert (answer["verified"], answer["record_id"]) == (False, execution)


def test_the_sender_names_no_file(workspace, serving, execution):
    client, path = serving.client("editor"), workspace.home.parent / "key.pem"
    path.write_text(workspace.public_key()["pem"])
    kept = workspace.checkpoint()["signed"]
    assert client.post(f"{API}/verifications", json={"checkpoint": kept, "key": str(path)}).status_code == 422
    assert client.post(f"{API}/exports", json={"target_id": execution, "output": "out.zip"}).status_code == 422
    with pytest.raises(BadInput, match="cannot be named"):
        serving.service.workspace("default", "studio").export(execution, output="out.zip")


def test_hold_preview_and_erase(workspace, serving, execution):
    client, request = serving.client(), {"subject": GONE, "reason": "Asked"}
    hold = client.post(f"{API}/holds", json={"subject": GONE, "reason": "Lawsuit"})
    assert client.get(hold.headers["location"]).json()["subject"] == GONE
    assert client.post(f"{API}/erasures", json=request).json()["holds"] == client.get(f"{API}/holds").json()["items"]
    assert client.post(f"{API}/erasures", json=request | {"confirm": True}).status_code == 409
    assert client.post(hold.headers["location"] + "/release", json={"reason": "Over"}).json()["active"] is False
    first, again = (
        client.post(f"{API}/erasures", json=request | {"confirm": True}, headers={"Idempotency-Key": "k"}).json()
        for _ in range(2)
    )
    assert (first["erased"], first["id"], GONE.encode() in all_rows(workspace)) == (True, again["id"], False)
    assert client.post(f"{API}/erasures", json=request).status_code == 404


def test_another_tenant_reaches_nothing_and_nobody_rotates_a_shared_key(workspace, serving, execution):
    owner, hold = serving.client(), workspace.hold(subject=GONE, reason="Lawsuit")["id"]
    key = owner.post(f"{API}/key/rotate").json()
    stranger = serving.client("admin", "other")
    for path, body in (
        ("exports", {"target_id": execution}),
        ("exports", {"subject": GONE}),
        ("erasures", {"execution_id": execution, "reason": "x", "confirm": True}),
        ("erasures", {"subject": GONE, "reason": "x", "confirm": True}),
        (f"holds/{hold}/release", {"reason": "x"}),
    ):
        assert stranger.post(f"{API}/{path}", json=body).status_code == 404
    assert [client.post(f"{API}/key/rotate").status_code for client in (owner, stranger)] == [409, 409]
    assert workspace.public_key() == key


def test_traces_recordings_and_jobs_are_exported_and_erased_too(each_database, workspace, serving, claims):
    recorder, admin, about = serving.client("recorder"), serving.client(), {"onrecord.subject": GONE, "note": NAME}
    send(recorder, traced_call(about))
    seal(workspace)
    send(recorder, [span(7, 1, about)])
    seal(workspace)
    traced = newest(workspace)["id"]
    send(recorder, [span(8, 1, about)])
    with Application(serving.url, serving.token("recorder")).here():
        claims.decide(GONE, NAME)
    received = newest(workspace)["id"]
    replay = finished(admin, admin.post(f"{API}/replays", json={"source_execution_id": traced, "reason": NAME}))["id"]
    finished(admin, admin.post(f"{API}/evaluations", json={"target_id": received, "evaluators": ["exact_match"]}))
    for what in (*({"target_id": key} for key in (traced, received, replay)), {"subject": GONE}):
        assert admin.post(f"{API}/exports", json=what).headers["content-type"] == "application/zip"
    assert workspace.verify()["verified"]
    assert admin.post(f"{API}/erasures", json={"subject": GONE, "reason": "x", "confirm": True}).json()["erased"]
    seal(workspace)
    left = all_rows(workspace)
    assert (GONE.encode() in left, NAME.encode() in left, workspace.verify()["verified"]) == (False, False, True)
    assert all(admin.get(f"{API}/executions/{key}").json()["erased"] for key in (traced, received))


def test_a_server_applies_the_period_by_itself(workspace, execution, monkeypatch):
    monkeypatch.setattr(retention, "cutoff", lambda days: timestamp())
    for pause in ("FIRST_S", "DAY_S"):
        monkeypatch.setattr(expiry, pause, 0.05)
    with Serving() as serving:
        client, period = serving.client(), {"days": 30, "reason": "Policy"}
        assert client.post(f"{API}/retention", json=period).json()["due"]["executions"] == 1
        assert client.get(f"{API}/retention").json()["days"] is None
        client.post(f"{API}/retention", json=period | {"confirm": True})
        wait_until(lambda: workspace.show(execution)["erased"])
    assert workspace.list("events", limit=1)[0]["actor"] == "retention"
