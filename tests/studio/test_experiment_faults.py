"""What once misled a person who had only the browser, on the pages of experiments."""

import csv
import html
import re

import pytest

from tests.support.kit import cases, cli, definition, from_columns, model, right, saved, wait_until
from tests.support.model_server import answer, error
from tests.support.pages import settled, words
from tests.support.studio_world import connect


def connected(workspace, server, *counts, **keys):
    connect(workspace, server)
    return definition(server, *counts, models={"m": "m@1"}, **keys)


def as_filled(response):
    """What a browser would send of a page's hidden fields and lists."""
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', response.text)
    lists = re.findall(r'<select id="(\w+)"(?:(?!</select>).)*?value="([^"]*)" selected', response.text)
    return {name: html.unescape(value) for name, value in hidden + lists}


def reached(workspace, response):
    assert response.status_code == 303, words(response)
    return workspace.show(re.search(r"[a-z]+_[0-9a-f]{28}", response.headers["Location"])[0])


def test_the_accepted_decision_stays_after_a_ranking_by_cost(studio, workspace, server):
    server.script = lambda r: answer(right(r), usage=(900, 5)) if r.prompt[0] == "g" else answer("no", usage=(9, 5))
    done = workspace.run(connected(workspace, server, 12, ["good", "cheap"]))
    workspace.review(accepted := done["leaderboard"]["id"], accept=True, reason="It is right.")
    by_cost = workspace.leaderboard(done["id"], publish=True, strategy="cost", max_drop=1)
    assert (by_cost["recommendation"]["candidate"], "cost_usd" in by_cost["reason"]) == ("cheap", True)
    client, later = studio.client("viewer"), "A later ranking by cost recommends cheap, and is not signed off."
    inventory, own = words(client.get("/")), words(client.get(f"/experiments/{done['id']}"))
    assert f"good Clear lead {later} Accepted" in inventory and "cheap Clear lead" not in inventory
    assert "Recommendation good Clear lead" in own and later in own
    assert "This is the accepted leaderboard" in words(client.get(f"/leaderboards/{accepted}"))
    other = words(client.get(f"/leaderboards/{by_cost['id']}"))
    assert "This is not the ranking that was accepted" in other and "cost_usd" not in other
    workspace.review(accepted, accept=False, reason="Too dear after all.")
    assert "cheap Clear lead Ranked by cost. Not signed off" in words(client.get("/"))


@pytest.mark.parametrize(("status", "says"), [(429, "Rate limited, waiting"), (503, "server is busy, waiting")])
def test_a_wait_is_shown_and_can_be_cancelled(each_database, studio, workspace, server, status, says):
    wait = error(status, "Slow down.", headers={"Retry-After": "60"})
    server.script = lambda request: right(request) if request.prompt.endswith(("q0", "q1")) else wait
    client, draft = studio.client("editor"), workspace.draft(connected(workspace, server, 6, concurrency=1))
    own = client.post(f"/experiments/{draft['id']}/start").headers["Location"]
    waiting = wait_until(lambda: says in (page := words(client.get(own))) and page)
    until = workspace.active_job(draft["id"])["waiting"]["until"]
    assert f"until {until[11:16]}" in waiting and "In progress" not in waiting

    client.post(f"{own}/cancel", data={"reason": "Too slow"})
    wait_until(lambda: not workspace.active_job(draft["id"]))
    ended = words(client.get(own))
    assert "This experiment was cancelled" in ended and "A Cancelled 2 of 6 0" in ended and "went wrong" not in ended
    assert workspace.list("executions", status="RUNNING") == []
    assert "test Cancelled" in words(client.get("/?status=cancelled"))
    assert "No experiment matches" in client.get("/?status=FAILED").text
    assert "it is archived" in words(settled(client, client.post(f"{own}/archive")))


def test_a_terminal_hears_of_a_wait_too(workspace, server, monkeypatch):
    monkeypatch.setattr("onrecord.providers.calling._WORTH_TELLING_S", 0.01)
    replies = iter([error(429, "Slow down.", headers={"retry-after-ms": "50"}), "a0"])
    server.script = lambda request: next(replies)
    assert "Rate limited, waiting" in cli("run", saved(definition(server, 1))).err


@pytest.mark.parametrize(
    ("sheet", "problem"),
    [
        (b"ID,Subject,Question,Ref\n7,Maths,q1,1\n7,Maths,q2,2\n", "has the id '7', and so has"),
        (b"ID,Subject,Question,Ref\n7,Maths,q1,1\n,Maths,q2,2\n", "has a blank id"),
    ],
)
def test_an_unusable_id_or_a_topic_can_be_swapped_or_left_out(studio, workspace, sheet, problem):
    client = studio.client("editor")
    preview = client.post("/experiments/new", files={"file": ("cases.csv", sheet)})
    assert preview.status_code == 200 and problem in words(preview) and "2 cases in cases.csv" in words(preview)
    form = as_filled(preview) | {"keep": "1"}
    assert (form["role_id"], form["role_subject"]) == ("", "Subject")

    refused = client.post("/experiments/new", data=form | {"role_id": "ID"})
    assert refused.status_code == 422 and problem in words(refused) and "Use these cases" in refused.text
    assert "columns" not in words(refused).partition(problem)[2].partition("Spreadsheet")[0]
    for chosen, roles in (("", {}), ("Ref", {"id": "Ref"})):
        kept = client.post("/experiments/new", data=form | {"role_id": chosen, "role_subject": ""})
        assert reached(workspace, kept)["spec"]["roles"] == roles | {"question": "Question"}


def test_two_columns_that_could_be_the_question_are_a_choice(studio):
    preview = studio.client("editor").post("/experiments/new", files={"file": ("c.csv", b"question,input\nq,i\n")})
    assert "No column was taken for the question" in words(preview) and "Use these cases" in preview.text


def test_an_evaluator_that_the_cases_cannot_support_is_refused_on_the_form(studio, workspace, server):
    connect(workspace, server)
    client, dataset = studio.client("editor"), workspace.define("dataset", "cases", cases(2))["id"]
    form = client.get(f"/experiments/new/candidates?dataset={dataset}")
    assert 'value="groundedness" disabled' in form.text and "no column is the context" in words(form)
    assert 'value="exact_match" checked' in form.text
    typed = {"dataset": dataset, "name": "n", "model": "m@1", "text_1": "{{ question }}", "temperature": "0.2"}
    refused = client.post("/experiments/new/candidates", data=typed | {"evaluator": "groundedness"})
    assert refused.status_code == 422 and "no case has it" in refused.text and workspace.list("experiments") == []
    unranked = client.post(
        "/experiments/new/candidates", data=typed | {"evaluator": "contains", "strategy": "groundedness"}
    )
    assert "Add it to “How answers are scored”" in words(unranked)
    for lost, says in (({"name_2": "second", "text_2": ""}, "and no text"), ({"judge_name": "kind"}, "asked nothing")):
        assert says in client.post("/experiments/new/candidates", data=typed | lost | {"evaluator": "contains"}).text
    draft = reached(workspace, client.post("/experiments/new/candidates", data=typed | {"evaluator": "contains"}))
    assert draft["candidates"][0]["configuration"]["params"] == {"temperature": 0.2}
    done = settled(client, client.post(f"/experiments/{draft['id']}/start"))
    assert server.requests[0].body["temperature"] == 0.2
    assert '<option value="token_f1"' in done.text and '<option value="groundedness"' not in done.text


def test_a_typed_prompt_is_never_dropped_for_a_picked_version(studio, workspace, server):
    draft = workspace.draft(connected(workspace, server, 2, "AB"))
    client, first = studio.client("editor"), draft["candidates"][0]
    address = f"/experiments/{draft['id']}/candidates/new"
    for like in ("", first["id"]):
        form = as_filled(client.get(f"{address}?like={like}")) | {"name": f"new {like}".strip(), "model": "m@1"}
        refused = client.post(address, data=form | {"text_0": "Mine {{ question }}", "prompt": "B@1"})
        assert "also picked B@1" in refused.text and "\nMine {{ question }}</textarea>" in refused.text
        untouched = "A {{ question }}" if like else ""
        made = reached(workspace, client.post(address, data=form | {"text_0": untouched, "prompt": "B@1"}))
        assert made["candidates"][-1]["configuration"]["prompts"][""]["name"] == "B"


def test_the_temperature_is_a_field_and_other_parameters_survive_an_edit(studio, workspace, server):
    candidates = [{"name": "A", "prompt": "A", "model": "m", "params": {"temperature": 0, "top_p": 0.5}}]
    draft = workspace.draft(connected(workspace, server, candidates=candidates))
    client, address = studio.client("editor"), f"/experiments/{draft['id']}/candidates/new"
    page = client.get(address, params={"like": draft["candidates"][0]["id"]})
    fields = {
        name: html.unescape(value) for name, value in re.findall(r'<input id="(\w+)"[^>]* value="([^"]*)"', page.text)
    }
    assert fields["temperature"] == "0" and "temperature" not in fields["params"]
    form = as_filled(page) | fields | {"model": "m@1", "text_0": "A {{ question }}", "name": "A", "replace": "yes"}
    for bad in ("warm", "-1", "nan"):
        assert "The temperature must be" in client.post(address, data=form | {"temperature": bad}).text
    [only] = reached(workspace, client.post(address, data=form | {"temperature": "0.7"}))["candidates"]
    assert only["configuration"]["params"] == {"temperature": 0.7, "top_p": 0.5}


def test_a_change_to_a_draft_that_someone_else_changed_is_refused_aloud(studio, workspace):
    old = workspace.draft(from_columns({"A": [1], "B": [0]}))["id"]
    new = workspace.amend(workspace.amend(old, name="second")["id"], name="third")["id"]
    client = studio.client("editor")
    assert client.get(f"/experiments/{old}").headers["Location"] == f"/experiments/{new}"
    refused = client.post(f"/experiments/{old}/edit", data={"name": "mine", "evaluator": "contains"})
    assert refused.status_code == 409 and "Someone has changed this draft" in refused.text
    assert "third" in client.get("/").text and "second" not in client.get("/").text


def test_the_table_of_cases_pages_filters_and_downloads(studio, workspace, server):
    server.script = lambda request: right(request) if request.prompt < "B q3" else "x" * 700 + request.prompt
    done = workspace.run(definition(server, 45, "AB", models={"m": model(server)}))["id"]
    client, own = studio.client("viewer"), f"/experiments/{done}/cases"
    first = client.get(f"{own}?only=differing")
    second = client.get(html.unescape(re.search(r'href="([^"]+)" rel="next"', first.text)[1]))
    assert "22 of 45 cases" in words(first) and "x" * 700 + "B q3<" in first.text
    assert re.findall(r"Row (\d+)", second.text) == ["44", "45"] and 'rel="next"' not in second.text
    download = client.get(html.unescape(re.search(r'href="([^"]+)" download', first.text)[1]))
    assert len(list(csv.DictReader(download.text.splitlines()))) == 22
    for query in ("only=%00", "cursor=x", "metric=none&only=differing"):
        refused = client.get(f"{own}?{query}")
        assert refused.status_code == 422 and "45 cases" in words(refused)
    assert "No case matches" in client.get(f"{own}?search=zebra").text
    assert client.get(f"/comparisons/{done}/cases").status_code == 404


def test_a_column_with_spaces_is_offered_as_a_prompt_must_write_it(studio, workspace, server):
    connect(workspace, server)
    rows = [{"Customer question": "Why?", 'Größe "cm"': "Big.", "expected": "So."}]
    client, dataset = studio.client("editor"), workspace.define("dataset", "cases", rows)["id"]
    offered = re.findall(r"{{ row.*?}}", words(client.get(f"/experiments/new/candidates?dataset={dataset}")))
    typed = {"dataset": dataset, "name": "n", "model": "m@1", "text_1": " ".join(offered), "evaluator": "contains"}
    draft = reached(workspace, client.post("/experiments/new/candidates", data=typed))
    assert "Why? Big." in words(client.get(f"/experiments/{draft['id']}/start"))


def test_a_budget_without_a_price_is_refused_in_a_page_s_words(studio, workspace, server):
    workspace.add_connection("m", **model(server))
    draft = workspace.draft(definition(server, models={"m": "m@1"}))
    refused = words(studio.client("editor").post(f"/experiments/{draft['id']}/start", data={"budget_usd": "1"}))
    assert "Leave the budget empty" in refused and "price: {" not in refused
    assert "price: {input: 2, output: 8}" in cli("run", draft["id"], "--budget-usd", "1").err
