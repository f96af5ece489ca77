"""The two pages that save work on many cases must say nothing else for it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from onrecord.domain.python_advice import IN_PYTHON
from onrecord.experiments import leaderboards
from onrecord.experiments.starting import SAMPLE, review_of
from tests.support.kit import from_columns, wait_until
from tests.support.studio_world import connect


def drafted(workspace, server, rows, prompt="{{ question }}"):
    connect(workspace, server)
    definition = {"name": "many", "dataset": {"rows": rows}, "prompts": {"p": prompt}, "evaluators": ["exact_match"]}
    return workspace.draft(definition | {"candidates": [{"prompt": "p", "model": "m"}]})["id"]


def test_a_preview_gathers_once_and_publishing_always_does(workspace, monkeypatch):
    done = workspace.run(from_columns({"a": [1, 1, 0, 1], "b": [0, 1, 0, 0]}))["id"]
    gathered, gather = [], leaderboards.gather
    monkeypatch.setattr(leaderboards, "_remembered", {})  # as after a restart
    monkeypatch.setattr(leaderboards, "gather", lambda *given: gathered.append(1) or gather(*given))
    workspace.leaderboard(done, strategy="latency")
    preview = workspace.leaderboard(done, strategy="exact_match")
    assert len(gathered) == 2
    published = workspace.leaderboard(done, strategy="exact_match", publish=True)
    assert len(gathered) == 4
    assert all(preview[key] == published[key] for key in ("entries", "recommendation"))

    workspace.evaluate(done, evaluator="contains")
    assert workspace.leaderboard(done, strategy="exact_match")["entries"][0]["metrics"]["contains"] == 0.75


def test_the_table_of_cases_has_its_scores_ready_for_the_first_filter(studio, workspace, monkeypatch):
    done = workspace.run(from_columns({"a": [1, 1, 0, 1], "b": [0, 1, 0, 0]}))["id"]
    monkeypatch.setattr(leaderboards, "_remembered", {})  # as after a restart
    client = studio.client("viewer")
    client.get(f"/experiments/{done}/cases")
    wait_until(lambda: leaderboards._remembered)
    monkeypatch.delattr(leaderboards, "gather")
    assert "2 of 4 cases" in client.get(f"/experiments/{done}/cases?only=differing").text


def test_readers_who_come_together_share_one_gathering(workspace, monkeypatch):
    done = workspace.run(from_columns({"a": [1, 1, 0, 1], "b": [0, 1, 0, 0]}))["id"]
    gathered, gather = [], leaderboards.gather

    def slowly(*given):
        gathered.append(1)
        time.sleep(0.2)
        return gather(*given)

    monkeypatch.setattr(leaderboards, "_remembered", {})  # as after a restart
    monkeypatch.setattr(leaderboards, "gather", slowly)
    with ThreadPoolExecutor(6) as pool:
        pages = list(pool.map(lambda _: workspace.cases(done, only="differing"), range(6)))
    assert [page["matching"] for page in pages] == [2] * 6
    assert len(gathered) == 2  # once for each candidate


def test_remembered_scores_are_bounded(workspace, monkeypatch):
    monkeypatch.setattr(leaderboards, "_REMEMBERED_FIGURES", 1500)
    last = [workspace.run(from_columns({"a": [1]}))["id"] for _ in range(2)][-1]
    assert [key[1] for key in leaderboards._remembered] == [last]


def test_a_sample_is_stated_and_every_case_can_be_checked(studio, workspace, server):
    rows = [{"question": "Why? " * (1 + n // 10), "expected": "yes"} for n in range(3 * SAMPLE)]
    draft, client = drafted(workspace, server, rows, "{{ question }} {{ expected }}"), studio.client("editor")
    [sampled] = review_of(workspace.store, draft, IN_PYTHON, every_case=False)["candidates"]
    [whole] = workspace.run(draft, dry_run=True)["candidates"]
    assert sampled["input_tokens"] == pytest.approx(whole["input_tokens"], rel=0.1)
    assert (sampled["first_request"], sampled["executions"]) == (whole["first_request"], len(rows))

    quick, checked = (client.get(f"/experiments/{draft}/start{query}").text for query in ("", "?cases=all"))
    assert f"at most {SAMPLE} cases" in quick and "shows the model the expected answer" in quick
    assert "Check every case" not in checked and "repeat an earlier one exactly" in checked


def test_the_start_still_checks_what_a_sample_cannot(studio, workspace, server):
    blank = {"rows": [{"question": f"Why {n}?", "expected": ""} for n in range(SAMPLE + 1)]}
    draft = workspace.draft({"name": "many", "dataset": blank, "evaluators": ["exact_match"]})["id"]
    workspace.add_candidate(draft, {"output": "question"})
    refused = studio.client("editor").post(f"/experiments/{draft}/start")
    assert refused.status_code == 422 and "no case has it" in refused.text
    assert workspace.show(draft)["status"] == "DRAFT" and server.requests == []
