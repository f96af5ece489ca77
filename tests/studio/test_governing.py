"""Live versions, the audit trail, tokens and verification, as someone with only a browser meets them."""

import html
import io
import re
import zipfile

import pytest

from onrecord import Workspace
from onrecord.domain.errors import BadInput
from tests.support.apps import CLAIMS, load_app, newest, register_model, set_world
from tests.support.kit import cases, definition


def text_of(response):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", response.text)).split())


def test_an_editor_writes_a_version_makes_it_live_and_goes_back(visitor, studio, workspace):
    workspace.define("prompt", "triage", "Judge {{ claim }}")
    visitor.sign_in(studio.sign_in_link(), "Ed")
    visitor.follow("Assets")
    visitor.follow("triage")
    visitor.follow("Write a new version")
    visitor.fill("Text", "Judge {{ claim }} by {{ rules }}")
    visitor.fill("What changed, and why", "Cite the rules")
    visitor.press("Save the version")
    visitor.sees("triage@2")
    assert "Applications get version 1, not this one" in visitor.text and "Cite the rules" in visitor.text
    visitor.follow("Make this version live")
    visitor.fill("Your reason", "Board approval")
    assert "asks for rules, which the live one does not" in visitor.text
    visitor.press("Make it live")
    visitor.sees("What was live when")
    assert "Applications get this version. Ed made it live on" in visitor.text
    visitor.follow("Version 1")
    visitor.follow("Go back to this version")
    visitor.fill("Your reason", "Too strict")
    visitor.press("Make it live")
    visitor.sees("What was live when")
    assert [one["version"] for one in workspace.list("assets") if one["registered"]] == [1]

    visitor.follow("Audit trail")
    visitor.page.get_by_label("Kind").select_option("Go-lives")
    visitor.fill("Person", "ed")
    visitor.press("Search")
    visitor.page.wait_for_url("**actor=ed**")
    assert re.findall(r"Ed made the prompt (\S+) live .*? Reason: (\w+)", visitor.text) == [
        ("triage@1", "Too"),
        ("triage@2", "Board"),
    ]
    assert visitor.faults == []


def test_a_prompt_and_a_dataset_of_one_name_each_have_their_own_executions(studio, workspace, server):
    dataset = workspace.define("dataset", "claims", cases(2))
    workspace.run(definition(server, dataset="claims@1"))
    workspace.run(definition(server, count=3, prompts=["claims"]))
    prompt = next(one for one in workspace.list("assets") if (one["kind"], one["name"]) == ("prompt", "claims"))
    client = studio.client("viewer")
    for asset, count in ((dataset, 2), (prompt, 3)):
        link = re.search(r'href="([^"]*)">Executions that used this version', client.get(f"/assets/{asset['id']}").text)
        assert len(set(re.findall(r"/executions/(exe_\w+)", client.get(html.unescape(link[1])).text))) == count
        assert len(workspace.list("experiments", uses=asset["id"])) == 1
    for ask in (lambda: workspace.list("executions", uses="claims@1"), lambda: workspace.audit(asset="claims")):
        with pytest.raises(BadInput, match=r"Write dataset:claims\S* or prompt:claims"):
            ask()


def test_a_reload_makes_no_second_token_and_revoking_asks_first(visitor, studio, workspace):
    def statuses():
        return [one["status"] for one in workspace.tokens() if one["name"] == "auditor"]

    visitor.sign_in(studio.sign_in_link())
    visitor.follow("Tokens")
    visitor.fill("Who or what will use it", "auditor")
    visitor.press("Create token")
    visitor.sees("Copy the token for auditor now")
    visitor.page.reload()
    assert "made no second one" in visitor.text and statuses() == ["active"]
    visitor.press("Create token")  # on purpose, as when one token replaces another
    visitor.sees("Copy the token for auditor now")
    assert len(set(re.findall(r"auditor (tok_\w+)", visitor.text))) == 2
    visitor.follow("Revoke")
    visitor.sees("Revoke this token?")
    assert statuses() == ["active", "active"]
    visitor.press("Revoke")
    visitor.sees("All tokens")
    assert statuses() == ["revoked", "active"]


def test_the_link_needs_a_name_and_is_not_spent_without_one(studio, workspace):
    client, code = studio.client(None), studio.sign_in_link().partition("=")[2]
    assert "Give your name" in client.post("/sign-in", data={"code": code, "name": " "}).text
    client.post("/sign-in", data={"code": code, "name": "Ann Ray "})
    assert client.get("/api/v1/identity").json()["actor"] == "Ann Ray"
    said = f"Ann Ray signed in as admin, by the link that the server gave to {workspace.store.actor}"
    assert workspace.audit()["items"][0]["text"] == said


def test_the_wrong_file_raises_no_alarm_and_a_bundle_says_whose_evidence_it_is(studio, workspace, server):
    register_model(workspace, server)
    set_world(workspace, "march")
    load_app(CLAIMS).decide("C-1003")
    execution = newest(workspace)
    workspace.review(workspace.replay(execution["id"], reason="Complaint")["id"], accept=True, reason="It stands")
    workspace.export(execution["id"], output=(file := io.BytesIO()))
    client, bundle, key = studio.client("viewer"), file.getvalue(), workspace.public_key()["pem"].encode()
    statement = zipfile.ZipFile(file).read("statement.dsse.json")
    for wrong in (key, bundle, statement, b"{}", b"", b"\xff\xfe\x00"):
        for path, files in (("verify", {"checkpoint": wrong}), ("verify-bundle", {"bundle": bundle, "earlier": wrong})):
            response = client.post(f"/evidence/{path}", files=files)
            assert response.status_code == 422 and "That is no checkpoint" in response.text
    with Workspace(url=studio.url, token=studio.token()) as remote, pytest.raises(BadInput, match="it is a key"):
        remote.verify(checkpoint=key)
    zipfile.ZipFile(other := io.BytesIO(), "w").close()
    for files in ({"bundle": key}, {"bundle": other.getvalue()}, {"bundle": bundle, "key": bundle}):
        assert client.post("/evidence/verify-bundle", files=files).status_code == 422

    said = text_of(client.post("/evidence/verify-bundle", files={"bundle": bundle, "key": key}))
    assert "Evidence of the execution of decide" in said and "About C-1003" in said and "Tenant default" in said
    assert f"Took place {execution['started_at'][:16].replace('T', ' ')} UTC" in said
    assert f"Sign-off {workspace.store.actor} accepted a replay" in said and "onrecord verify" not in said
