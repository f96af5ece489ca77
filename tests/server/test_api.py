import gzip
import json
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from onrecord.domain.errors import StoreUnavailable
from onrecord.server import gate
from onrecord.workspace.local import LocalWorkspace
from tests.server.world import API, definition, everything_of
from tests.support.kit import all_bytes, cli, entries, right, wait_until
from tests.support.model_server import error
from tests.support.serving import finished


def run(client, design):
    return finished(client, client.post(f"{API}/experiments?run=true", json=design))


def upload(client, filename, data, kind="dataset", query="", **fields):
    form = {"kind": kind, "name": "up", **fields}
    return client.post(f"{API}/uploads{query}", data=form, files={"file": (filename, data)})


def test_from_draft_to_an_accepted_leaderboard(each_database, editor, server):
    editor.post(f"{API}/assets", json={"kind": "prompt", "name": "wrong", "value": "{{ question }}0"})
    draft = editor.post(f"{API}/experiments", json=definition(prompts={"A": "{{ question }}"}))
    assert (draft.status_code, draft.json()["status"]) == (201, "DRAFT")
    url = draft.headers["Location"]
    added = editor.post(f"{url}/candidates", json={"prompt": "wrong", "model": "m", "params": {"temperature": 0}})
    assert [one["name"] for one in added.json()["candidates"]] == ["A/m", "wrong/m"]
    assert editor.post(f"{url}/dry-run").json()["executions"] == 8
    assert not server.requests
    assert editor.get(f"{url}/leaderboard").status_code == 409

    started = editor.post(f"{url}/run", json={"concurrency": 2})
    assert started.headers["Location"] == url
    done = finished(editor, started)
    assert {name: one["score"] for name, one in entries(done).items()} == {"A/m": 1, "wrong/m": 0}
    assert done == cli("show", done["id"], "--json").json
    assert done["created_by"] == "default editor"
    assert editor.post(f"{url}/run").status_code == 409
    pair = {"a": "A/m", "b": "wrong/m", "experiment": done["id"]}
    assert editor.get(editor.post(f"{API}/comparisons", json=pair).headers["Location"]).status_code == 200

    def review(board, decision):
        editor.post(f"{API}/reviews", json={"target_id": board["id"], "decision": decision, "reason": "read it"})

    first = editor.get(f"{url}/leaderboard").json()
    assert editor.get(f"{url}/leaderboard?accepted=true").status_code == 404
    assert editor.post(f"{url}/leaderboard/preview", json={}).json()["id"] is None
    second = editor.post(f"{url}/leaderboard", json={"strategy": "latency"}).json()
    review(first, "accept")
    review(second, "accept")
    review(second, "reject")
    assert editor.get(f"{url}/leaderboard").json()["id"] == second["id"]
    assert editor.get(f"{url}/leaderboard?accepted=true").json()["id"] == first["id"]
    assert editor.post(f"{url}/archive").json()["status"] == "ARCHIVED"


def test_replay_evaluate_and_drift_are_accepted_and_then_done(editor, server):
    run(editor, definition(2))
    execution = editor.get(f"{API}/executions").json()["items"][0]["id"]
    scoring = editor.post(f"{API}/evaluations", json={"target_id": execution, "evaluators": ["token_f1"]})
    assert scoring.headers["Location"] == f"{API}/jobs/{scoring.json()['job_id']}"
    assert finished(editor, scoring)["scores"] == {"exact_match": 1, "token_f1": 1}
    server.script = lambda request: "something else"
    replay = finished(editor, editor.post(f"{API}/replays", json={"source_execution_id": execution, "reason": "why"}))
    assert (replay["result"], replay["causes"]) == ("diverged", ["model"])
    study = finished(editor, editor.post(f"{API}/studies", json={"filters": {"uses": "A@1"}, "reason": "why"}))
    assert (study["status"], study["size"]) == ("COMPLETED", 2)
    assert len(editor.get(f"{API}/jobs").json()["items"]) == 4


def test_a_report_downloads_as_the_command_writes_it(editor, workspace):
    done = run(editor, definition())
    workspace.report(done["id"], "report.csv")
    download = editor.get(f"{API}/reports/{done['id']}?format=csv")
    assert download.content == Path("report.csv").read_bytes()
    assert download.headers["Content-Disposition"] == f'attachment; filename="{done["id"]}.csv"'


def test_a_backtest_runs_the_code_that_the_operator_recorded(serving, claims, server):
    claims.decide("C-1")
    server.script = lambda request: "approve"
    editor = serving.client("editor")
    done = finished(editor, editor.post(f"{API}/backtests", json={"filters": {"workflow": "decide"}}))
    assert done["status"] == "COMPLETED"
    assert "approve" in json.dumps(done["backtest"])


def test_a_blocked_experiment_is_retried_or_cancelled(editor, server):
    server.script = lambda request: error(429, "no quota", "insufficient_quota")
    first, second = run(editor, definition()), run(editor, definition())
    assert first["status"] == second["status"] == "RUNNING"
    server.script = right
    assert finished(editor, editor.post(f"{API}/experiments/{first['id']}/retry"))["status"] == "COMPLETED"
    assert editor.post(f"{API}/experiments/{second['id']}/cancel", json={"reason": "no"}).json()["status"] == "FAILED"


def test_every_digit_and_character_survives(each_database, editor, server):
    row = r'{"claim":9007199254740993,"amount":12.50,"code":"007","text":"a\u0000b\ud83d","expected":"x"}'
    design = definition(dataset="ROWS", prompts={"p": "{{ claim }} {{ amount }} {{ text }}"})
    body = json.dumps(design).replace('"ROWS"', f'{{"rows":[{row}]}}')
    server.script = lambda request: request.prompt
    sent = editor.post(f"{API}/experiments?run=true", content=body, headers={"Content-Type": "application/json"})
    dataset = finished(editor, sent)["dataset"]["id"]
    assert server.requests[0].prompt == "9007199254740993 12.50 a\0b\ud83d"
    listed = editor.get(f"{API}/executions")
    assert listed.json()["items"][0]["output"] == server.requests[0].prompt
    assert row in listed.text
    assert row in editor.get(f"{API}/assets/{dataset}/rows").text


def workbook():
    with zipfile.ZipFile("made.xlsx", "w") as archive:
        main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
        links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
        link = '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        link += f'<Relationship Id="r1" Type="{links}/%s" Target="%s"/></Relationships>'
        archive.writestr("_rels/.rels", link % ("officeDocument", "xl/workbook.xml"))
        archive.writestr("xl/_rels/workbook.xml.rels", link % ("worksheet", "worksheets/sheet1.xml"))
        sheets = '<sheets><sheet name="S" sheetId="1" r:id="r1"/></sheets>'
        archive.writestr("xl/workbook.xml", f'<workbook {main} xmlns:r="{links}">{sheets}</workbook>')
        rows = "".join(
            f'<row r="{n}"><c r="A{n}" t="inlineStr"><is><t>{a}</t></is></c>'
            f'<c r="B{n}" t="inlineStr"><is><t>{b}</t></is></c></row>'
            for n, a, b in ((1, "question", "gold"), (2, "é", "007"))
        )
        archive.writestr("xl/worksheets/sheet1.xml", f"<worksheet {main}><sheetData>{rows}</sheetData></worksheet>")
    return Path("made.xlsx").read_bytes()


def test_each_format_uploads_as_the_same_version_and_a_preview_stores_nothing(editor, workspace):
    row, columns = {"question": "é", "gold": "007"}, '{"expected": "gold"}'
    files = {
        "a.csv": "question,gold\né,007\n".encode(),
        "a.TSV": "question\tgold\né\t007\n".encode(),
        "a.json": json.dumps([row]).encode(),
        "a.jsonl": json.dumps(row).encode(),
        "a.xlsx": workbook(),
    }
    before = everything_of(workspace)
    preview = upload(editor, "a.csv", files["a.csv"], query="?preview=true", columns=columns).json()
    assert (preview["id"], preview["rows"], preview["spec"]["roles"]["expected"]) == (None, [row], "gold")
    assert everything_of(workspace) == before
    made = [upload(editor, name, data, columns=columns) for name, data in files.items()]
    made.append(upload(editor, "a.csv", "question,gold\né,007\n".encode("cp1252"), columns=columns, encoding="cp1252"))
    assert [(one.status_code, one.json()["version"]) for one in made] == [(201, 1)] * 6


def test_prompts_policies_and_evaluators_upload(editor):
    chat = upload(editor, "p.yaml", b"- {role: system, content: Be brief.}", "prompt").json()
    assert chat["spec"] == {"messages": [{"role": "system", "content": "Be brief."}]}
    assert upload(editor, "r.md", b"rules@1", "policy").json()["spec"] == {"text": "rules@1"}
    assert upload(editor, "e.yaml", b"{type: regex, pattern: 'a[0-9]{1,3}'}", "evaluator").json()["registered"]
    assert entries(run(editor, definition(evaluators=["up"])))["A/m"]["metrics"]["up"] == 1
    assert [one["name"] for one in editor.get(f"{API}/assets?kind=policy").json()["items"]] == ["up"]


def test_a_bad_upload_names_the_senders_file_and_not_the_servers(editor):
    refused = upload(editor, "cases.jsonl", b'{"a": 1}\n' * 3 + b"{oops\n")
    assert refused.status_code == 422
    assert refused.json()["detail"].startswith("cases.jsonl: line 4")


def test_pages_hold_each_record_once_while_more_arrive(each_database, editor, workspace):
    run(editor, definition(6))
    for kind, key in (("executions", "id"), ("events", "sequence"), ("assets", "id")):
        wanted, found, params = [one[key] for one in workspace.list(kind)], [], {"limit": 4}
        while params.get("cursor", True):
            page = editor.get(f"{API}/{kind}", params=params).json()
            assert page["items"]
            found, params["cursor"] = found + [one[key] for one in page["items"]], page["next"]
            workspace.define("policy", "later", str(len(found)) + kind)
        assert found == wanted


@pytest.mark.parametrize(
    ("method", "path", "content", "status", "says"),
    [
        ("GET", "/executions?subjct=1", None, 422, "subjct"),
        ("GET", "/executions?cursor=x", None, 422, "cursor"),
        ("GET", "/executions?since=03/04/26", None, 422, "2026-03-31"),
        ("GET", "/experiments/exe_12345678", None, 404, "exp_"),
        ("DELETE", "/experiments", None, 405, "No route takes"),
        ("POST", "/experiments", '{"name": NaN}', 400, "JSON"),
        ("POST", "/experiments", "[" * 100_000, 400, "100 deep"),
        ("POST", "/experiments", '"experiment.yaml"', 422, "JSON object"),
        ("POST", "/experiments", json.dumps(definition(evaluaters=[])), 422, "Did you mean 'evaluators'"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_errors_are_problem_details(serving, method, path, content, status, says):
    response = serving.client().request(
        method, API + path, content=content, headers={"Content-Type": "application/json"}
    )
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
    assert says in response.json()["detail"]


@pytest.mark.parametrize(("kind", "status"), [(StoreUnavailable, 503), (ValueError, 500)])
def test_a_failure_of_the_servers_own_tells_nothing_of_it(editor, monkeypatch, kind, status):
    def fail(*_, **__):
        raise kind("/srv/private")

    monkeypatch.setattr(LocalWorkspace, "page", fail)
    response = editor.get(f"{API}/experiments")
    assert (response.json()["status"], "Retry-After" in response.headers) == (status, status == 503)
    assert "private" not in response.text


def test_gzip_is_taken_and_the_limit_holds_after_it(editor, monkeypatch):
    def post(body):
        headers = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
        return editor.post(f"{API}/experiments", content=body, headers=headers)

    small = gzip.compress(json.dumps(definition()).encode())
    assert post(small).status_code == 201
    assert post(small[:-9]).status_code == 400
    assert "64 MiB" in post(gzip.compress(b" " * (64 << 20 | 1), 1)).json()["detail"]
    monkeypatch.setattr(gate, "MAX_BODY_BYTES", 1000)
    assert editor.post(f"{API}/experiments", content=iter([b" " * 600] * 2)).status_code == 413


def test_a_repeated_key_does_the_work_once(each_database, serving, editor, server, workspace):
    def post(client=editor, key="k", **keys):
        return client.post(f"{API}/experiments?run=true", json=definition(**keys), headers={"Idempotency-Key": key})

    together = threading.Barrier(6)
    with ThreadPoolExecutor(6) as pool:
        raced = list(pool.map(lambda _: (together.wait(), post())[1], range(6)))
    assert {one.status_code for one in raced} <= {202, 409}
    [first] = [one for one in raced if one.status_code == 202 and "Idempotent-Replayed" not in one.headers]
    finished(editor, first)
    again = post()
    assert (again.status_code, again.headers["Location"]) == (202, first.headers["Location"])
    assert again.json()["job_id"] == first.json()["job_id"]
    assert "another request" in post(name="other").json()["detail"]
    assert (len(workspace.list("experiments")), len(server.requests)) == (1, 8)

    assert post(serving.client("editor", "other"), models={}, prompts={}).status_code != 409
    assert post(key="typo", evaluators=["exact"]).status_code == 422
    assert post(key="typo").status_code == 202  # a refusal does not use the key up


def test_executions_are_found_by_their_candidates_name_or_id(each_database, editor):
    named = [{"name": name, "prompt": name, "model": "m"} for name in "AB"]
    first, _ = (run(editor, definition(count, candidates=named)) for count in (1, 2))

    def found(**filters):
        return [one["candidate"] for one in editor.get(f"{API}/executions", params=filters).json()["items"]]

    assert found(candidate="B") == ["B"] * 3
    assert found(candidate="B", experiment=first["id"]) == found(candidate=first["candidates"][1]["id"]) == ["B"]
    assert "Did you mean 'B'?" in editor.get(f"{API}/executions?candidate=b").json()["detail"]
    assert len(cli("list", "executions", "--candidate", "A", "--json").json) == 3


def test_calibrations_are_listed_and_shown(editor, workspace):
    rows = [{"expected": "a", "said": said, "good": said == "a"} for said in "aabb"]
    made = workspace.calibrate(rows, evaluator="exact_match", output="said", label="good")
    [listed] = editor.get(f"{API}/calibrations").json()["items"]
    assert editor.get(f"{API}/calibrations/{listed['id']}").json()["summary"] == made["summary"]
    assert "exact_match@1" in cli("list", "calibrations").out


def test_a_guessed_route_points_to_the_document(editor):
    for path, status in (("nothing", 404), ("backtests", 405)):
        response = editor.get(f"{API}/{path}")
        assert (response.status_code, "/openapi.json" in response.json()["detail"]) == (status, True)


def test_a_key_keeps_no_content_and_no_secret(serving, workspace):
    admin, key = serving.client(), {"Idempotency-Key": "my-own-key"}
    first, again = (admin.post(f"{API}/tokens", json={"role": "viewer"}, headers=key).json() for _ in range(2))
    assert again == {name: value for name, value in first.items() if name != "token"}
    assert first["token"].encode() not in all_bytes(workspace.home)
    assert b"my-own-key" not in all_bytes(workspace.home)
    form = {"data": {"kind": "policy", "name": "p"}, "files": {"file": ("p.txt", b"text")}}
    uploads = [admin.post(f"{API}/uploads", headers={"Idempotency-Key": "u"}, **form) for _ in range(2)]
    assert [one.headers.get("Idempotent-Replayed") for one in uploads] == [None, "true"]


def events_in(lines):
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))


def test_the_stream_resumes_follows_and_ends_when_its_token_is_revoked(each_database, serving, workspace):
    token = workspace.create_token("viewer")
    for text in "ab":
        workspace.define("policy", "p", text)
    headers = {"Authorization": f"Bearer {token['token']}", "Last-Event-ID": "2"}
    with serving.client(None).stream("GET", f"{API}/events/stream", headers=headers) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        events = events_in(response.iter_lines())
        assert [next(events)["sequence"] for _ in range(2)] == [3, 4]
        serving.token("admin", "other")
        serving.token("editor")
        assert next(events) == workspace.list("events")[0]
        workspace.revoke_token(token["id"])
        assert list(events) == []


def test_metrics_count_only_the_callers_tenant(serving, editor):
    run(editor, definition(1))
    editor.get(f"{API}/executions/exe_12345678")
    wait_until(lambda: "onrecord_jobs_active 0.0" in editor.get("/metrics").text)
    counted = 'onrecord_http_requests_total{method="GET",route="/api/v1/executions/{id}",status="404"} 1.0'
    assert counted in editor.get("/metrics").text
    theirs = serving.client("viewer", "other").get("/metrics").text
    assert "route=" not in theirs
    assert "onrecord_ledger_events 1.0" in theirs
