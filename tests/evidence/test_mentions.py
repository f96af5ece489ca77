"""An erasure is done only when nothing names the subject, and a hold keeps whatever names its own."""

import json
from pathlib import Path

import pytest

from onrecord import BadInput, Workspace
from onrecord.domain.errors import Forbidden, NotFound
from onrecord.evidence import erasing, mentions, retention
from onrecord.store import artifacts
from tests.evidence.kit import GONE, NAME, OTHER_NAME, STAYS, answering, assert_gone, erase, experiment_of, stored
from tests.evidence.test_seams import assert_all_works
from tests.support.apps import load_app, newest
from tests.support.kit import cli, from_columns, saved
from tests.support.otlp import imported, seal, send, span, traced_call
from tests.support.serving import Serving

PLAIN = "@onrecord.workflow(subject='who')\ndef decide(who, note=''): return note"
READING = "@onrecord.workflow(subject='who')\ndef decide(who): return onrecord.artifact('book.csv').stat().st_size"
ERASE = ("erase", "--subject", GONE, "--reason", "Asked", "--yes")
SHOUTED = GONE.upper()


def erase_all(workspace, subject=GONE):
    return workspace.erase(subject=subject, reason="Asked", mentions=True, confirm=True)


def upload_claims(workspace):
    Path("claims.csv").write_text(f"claim,question,expected\n{STAYS},{OTHER_NAME},a\n{GONE},{NAME},a\n")
    return workspace.register("dataset", "claims", "claims.csv")["id"]


def test_a_row_with_no_subject_column_keeps_an_erasure_from_being_done_until_it_goes(each_database, workspace, server):
    server.script = answering
    dataset = upload_claims(workspace)
    workspace.run(experiment_of(server, dataset="claims@1", evaluators=["exact_match"]))
    load_app(PLAIN).decide(GONE)

    first = cli(*ERASE)
    assert (first.code, "Not finished" in first.out, "is gone" in first.words) == (1, True, False)
    assert "dataset claims@1, row 2" in first.out and "add --mentions" in first.words
    again = cli(*ERASE, "--json")
    assert (again.code, again.json["erased"], again.json["complete"]) == (1, False, False)
    assert [(one["id"], one["position"], one["erasable"]) for one in again.json["mentions"]] == [(dataset, 1, True)]

    preview = cli(*ERASE[:-1], "--mentions", "--json").json
    assert (preview["counts"]["executions"], preview["mentions"], NAME.encode() in stored(workspace)) == (2, [], True)
    done = cli(*ERASE, "--mentions", "--json")
    assert (done.code, done.json["erased"], done.json["complete"]) == (0, True, True)
    assert_gone(workspace)
    assert sum(OTHER_NAME in (one["output"] or "") for one in workspace.list("executions")) == 2
    assert cli(*ERASE, "--mentions").code == 2


def test_reasons_of_every_kind_go_with_the_mentions_and_nothing_else_does(each_database, workspace, server, claims):
    claims.decide(STAYS, OTHER_NAME), claims.decide("C-3")
    theirs, why = newest(workspace, subject=STAYS), f"Like {SHOUTED}, {NAME}"
    replay = workspace.replay(theirs["id"], reason=why)
    kept = workspace.review(replay["id"], accept=True, reason="Checked")
    study = workspace.drift(workflow="decide", reason=why, repeats=1)
    board = workspace.run(from_columns({"a": [1, 1], "b": [1, 0]}))["leaderboard"]
    reviews = [workspace.review(one["id"], accept=False, reason=why) for one in (study, board)]
    workspace.hold(subject="C-9", reason=why), workspace.hold(subject="C-9", reason="Over", release=True)
    workspace.set_retention(3650, reason=why, confirm=True)
    earlier = workspace.erase(subject="C-3", reason=why, confirm=True)

    named = {one["id"] for one in erase(workspace)["mentions"]}
    assert {one["id"] for one in (replay, study, earlier, *reviews)} <= named
    assert erase_all(workspace)["complete"]
    assert_gone(workspace, SHOUTED, NAME)
    assert workspace.show(theirs["id"])["input"] == theirs["input"]
    assert workspace.show(replay["id"])["explanation"] == replay["explanation"]
    assert workspace.show(kept["id"])["reason"] == "Checked"
    assert workspace.retention()["days"] == 3650
    assert_all_works(workspace)


def test_another_subjects_execution_goes_only_with_the_mentions(each_database, workspace):
    app = load_app(PLAIN)
    app.decide(SHOUTED, NAME)
    app.decide(STAYS, json.dumps({"body": json.dumps([f"{'x ' * 5000}\n{GONE.lower()}"])}))
    app.decide(STAYS, f"{GONE}8 is someone else")
    with Workspace(tenant="other") as other:
        other.hold(subject=GONE, reason="Another tenant's")
    assert not erase(workspace)["complete"]
    assert not any(one["erased"] for one in workspace.list("executions"))
    done = erase_all(workspace)
    assert (done["complete"], done["other_subjects"]) == (True, [SHOUTED, STAYS])
    assert [one["erased"] for one in workspace.list("executions")] == [False, True, True]
    assert_gone(workspace, SHOUTED, NAME, GONE.lower())


def test_a_mention_that_cannot_be_erased_is_named_and_the_erasure_is_never_done(each_database, workspace):
    Path("prompt.txt").write_text(f"Decide as for {SHOUTED}: {{{{ question }}}}")
    workspace.register("prompt", "triage", "prompt.txt")
    load_app(f"@onrecord.workflow(subject='who')\ndef decide(who): return who == {GONE!r}").decide(GONE)
    plan = from_columns({"a": [1]})
    plan["candidates"][0]["metadata"] = {"tuned_on": GONE}
    workspace.run(plan)
    for _ in range(2):
        ran = cli(*ERASE, "--mentions", "--json")
        assert (ran.code, ran.json["erased"], ran.json["complete"], ran.json["wiped"]) == (1, False, False, True)
        assert {(one["where"], one["erasable"]) for one in ran.json["mentions"]} == {
            ("prompt triage@1, spec", False),
            ("code decide@1, spec", False),
            ("candidate, metadata", False),
        }
    assert newest(workspace, origin="production")["erased"]
    said = cli(*ERASE).words
    assert "cannot be erased" in said and "prompt triage@1" in said and "--mentions" not in said


def test_a_shared_file_that_names_the_subject_across_two_chunks_goes(each_database, workspace, monkeypatch):
    monkeypatch.setattr(artifacts, "_CHUNK_BYTES", 24)
    Path("book.csv").write_text(f"{'.' * 19},{GONE},{NAME}")
    app = load_app(READING)
    app.decide(GONE), app.decide(STAYS)
    assert [one["where"] for one in erase(workspace)["mentions"]] == ["file"]
    done = erase_all(workspace)
    assert (done["complete"], done["counts"]["artifacts"], done["other_subjects"]) == (True, 1, [STAYS])
    assert all(piece.erased for piece in workspace.store.pieces(*done["records"]))
    assert workspace.replay(newest(workspace)["id"], reason="test")["result"] == "not_replayable"
    assert_all_works(workspace)


def test_staged_spans_that_mention_the_subject_count_and_a_hold_keeps_them(each_database, workspace):
    sealed = imported(workspace, traced_call({"onrecord.subject": STAYS}))["id"]
    with Serving(work_here=False) as serving:
        late, new = span(3, 1, {"note": SHOUTED}), traced_call({"note": f"{SHOUTED} {NAME}"}, trace=2)
        send(serving.client("recorder"), [late, *new])
    assert cli(*ERASE).words.count("a trace that is not yet sealed") == 2
    workspace.hold(subject=STAYS, reason="Lawsuit")
    with pytest.raises(Forbidden, match="legal hold"):
        erase_all(workspace)
    workspace.hold(subject=STAYS, reason="Over", release=True)
    assert erase_all(workspace)["counts"]["staged_spans"] == 3
    seal(workspace)
    assert_gone(workspace, SHOUTED, NAME)
    assert [(one["id"], one["erased"]) for one in workspace.list("executions")] == [(sealed, False)]


@pytest.mark.parametrize("key", ["200", "10", "0", "pygments"])
def test_a_numeric_key_is_not_found_in_statuses_counts_and_times(workspace, claims, key):
    claims.decide(STAYS)
    workspace.replay(newest(workspace)["id"], reason="Audit")
    try:
        places = {one["where"] for one in workspace.erase(subject=key, reason="x", mentions=True)["mentions"]}
    except NotFound:
        places = set()
    assert places <= {"set-up, site"}  # pytest numbers the folder that the application is in


def test_the_tombstones_reason_names_the_subject_in_no_spelling(workspace):
    load_app(PLAIN).decide(GONE)
    done = workspace.erase(subject=GONE, reason=f"Ticket /erase?who={GONE.replace('-', '%2D')}", confirm=True)
    assert workspace.show(done["id"])["reason"] == "The reason is not kept, since it named the subject."


def test_one_execution_is_erased_whatever_else_names_its_subject(workspace):
    app = load_app(PLAIN)
    app.decide(GONE), app.decide(GONE)
    which = {"execution": newest(workspace)["id"], "reason": "Mistake", "confirm": True}
    with pytest.raises(BadInput, match="with a subject"):
        workspace.erase(**which, mentions=True)
    done = workspace.erase(**which)
    assert (done["erased"], done["complete"], bool(done["mentions"])) == (True, True, True)


def test_a_remote_workspace_erases_mentions_and_says_when_it_is_not_done(workspace):
    upload_claims(workspace)
    with Serving() as serving, Workspace(url=serving.url, token=serving.token("admin")) as remote:
        asked = {"json": {"subject": GONE, "reason": "Asked", "confirm": True}, "headers": {"Idempotency-Key": "1"}}
        for _ in range(2):
            assert serving.client("admin").post("/api/v1/erasures", **asked).json()["complete"] is False
        assert erase_all(remote)["complete"]
    assert_gone(workspace)


@pytest.mark.parametrize("mentions_too", [False, True])
def test_a_mention_that_is_written_after_the_search_is_seen(each_database, workspace, monkeypatch, mentions_too):
    app, attempt, whole_readings = load_app(PLAIN), erasing.Erasing._attempt, []
    app.decide(GONE)

    def overtaken(self):
        app.decide(STAYS, SHOUTED)
        monkeypatch.setattr(mentions.Search, "_in_content", counted)
        return attempt(self)

    def counted(self, store, read=mentions.Search._in_content, **equal):
        whole_readings.extend([] if equal else [1])
        return read(self, store, **equal)

    monkeypatch.setattr(erasing.Erasing, "_attempt", overtaken)
    done = workspace.erase(subject=GONE, reason="Asked", mentions=mentions_too, confirm=True)
    assert (done["complete"], newest(workspace)["erased"]) == (mentions_too, mentions_too)
    assert not whole_readings  # while writers wait


def test_a_mention_that_commits_during_an_erasure_on_postgresql_is_seen(postgres, monkeypatch):
    monkeypatch.setenv("ONRECORD_DATABASE_URL", postgres.new_database())
    app, write = load_app(PLAIN), erasing.write
    app.decide(GONE)

    def overtaken(*arguments):
        monkeypatch.setattr(erasing, "write", write)
        app.decide(STAYS, SHOUTED)
        return write(*arguments)

    monkeypatch.setattr(erasing, "write", overtaken)
    with Workspace() as workspace:
        assert {one["id"] for one in erase(workspace)["mentions"]} == {newest(workspace)["id"]}


# Holds


@pytest.mark.parametrize("held", ["execution", "row", "file", "reason"])
def test_erasing_a_mention_is_refused_where_it_is_a_held_subjects_evidence(each_database, workspace, held):
    if held == "execution":
        load_app(PLAIN).decide(STAYS, GONE)
    elif held == "row":
        workspace.register("dataset", "pairs", saved([{"question": f"{GONE} hit {STAYS.lower()}"}], "pairs.json"))
    elif held == "file":
        Path("book.csv").write_text(GONE)
        load_app(READING).decide(STAYS)
    for bystander in ("C-7", "C-8"):
        workspace.hold(subject=bystander, reason="Another matter")
    hold = workspace.hold(subject=STAYS, reason=f"Sued {GONE}" if held == "reason" else "Lawsuit")
    assert hold["known"] == (held != "reason")
    assert [one["id"] for one in workspace.erase(subject=GONE, reason="x", mentions=True)["holds"]] == [hold["id"]]
    with pytest.raises(Forbidden, match="legal hold"):
        erase_all(workspace)
    assert (erase(workspace)["complete"], workspace.verify()["erased"]) == (False, 0)
    workspace.hold(subject=STAYS, reason="Over", release=True)
    assert erase_all(workspace)["complete"]
    assert_gone(workspace, GONE)


def test_a_hold_keeps_another_subjects_execution_that_mentions_its_own(each_database, workspace):
    load_app(PLAIN).decide(GONE, f"Crashed into {STAYS.upper()}")
    workspace.hold(subject=STAYS, reason="Lawsuit")
    for which in ({"subject": GONE}, {"execution": newest(workspace)["id"]}):
        with pytest.raises(Forbidden, match="legal hold"):
            workspace.erase(**which, reason="Asked", confirm=True)


def test_retention_passes_over_all_that_mentions_a_held_subject(each_database, workspace, server, monkeypatch):
    server.script = answering
    upload_claims(workspace)
    workspace.run(experiment_of(server, dataset="claims@1", evaluators=["exact_match"]))
    Path("book.csv").write_text(f"{STAYS.upper()},5")
    load_app(READING).decide("C-reader")
    app = load_app(PLAIN)
    app.decide("C-reviewed")
    replay = workspace.replay(newest(workspace)["id"], reason="Audit")["id"]
    review = workspace.review(replay, accept=True, reason=f"As for {STAYS}")
    app.decide("C-mentioning", STAYS.lower()), app.decide("C-free")
    workspace.hold(subject=STAYS, reason="Lawsuit")
    monkeypatch.setattr(retention, "cutoff", lambda days: "9")

    due = workspace.set_retention(30, reason="Policy", confirm=True)["due"]
    erased = workspace.apply_retention()["erased"]
    assert due == erased and (erased["executions"], erased["dataset_rows"], erased["held"]) == (3, 1, 5)
    assert_gone(workspace, GONE, NAME, "C-free")
    left = [one["subjects"] for one in workspace.list("executions") if not one["erased"]]
    assert left == [["C-mentioning"], ["C-reviewed"], ["C-reader"], [], []]
    assert workspace.show(review["id"])["reason"] == review["reason"]

    workspace.hold(subject=STAYS, reason="Over", release=True)
    workspace.apply_retention()
    assert_gone(workspace, STAYS, OTHER_NAME)
