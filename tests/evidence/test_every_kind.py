"""Takes each declared kind of record through all that is done to records. A kind that is forgotten anywhere fails."""

import json
import pkgutil
import re
from importlib import import_module
from typing import get_args

import pytest
from pydantic import BaseModel
from sqlalchemy import select

import onrecord
from onrecord import BadInput, VerificationFailed, Workspace
from onrecord.domain.assets import Pin
from onrecord.domain.content import ContentRef
from onrecord.domain.ids import short_id
from onrecord.domain.record import Record
from onrecord.evidence import retention
from onrecord.evidence.registry import KINDS, kind_of
from onrecord.store.tables import TABLES
from tests.evidence.kit import GONE, NAME, OTHER_NAME, STAYS, assert_gone, disarm, files_of, ids_in, sql
from tests.support.every_kind import HELD, LATE, fill
from tests.support.kit import cli
from tests.support.serving import ROLES, Serving

NO_RECORDS = ("trace_id", "key_id")
# Fields that a view leaves out, or shows in another form.
UNSHOWN = {
    "calibrations": {"agreement", "exhausted", "first_unscored", "metric_number", "options", "worst"},
    "candidates": {"number"},
    "evaluations": {"spent_usd"},
    "executions": {"exhausted_passes", "judged_by", "obstacles", "process", "saw", "spent_usd"},
    "leaderboards": {"criterion_ids", "evidence_digest", "label_ids", "run_ids", "standing"},
    "studies": {"findings"},
}
FOR_ADMINS = {"tokens", "exports", "holds", "erasures", "retentions"}
# Content that belongs to no subject, and so outlives every erasure and the retention period.
OF_NO_SUBJECT = {("erasure", "reason"), ("retention period", "reason"), ("review of a leaderboard", "reason")}


@pytest.fixture
def serving(workspace):
    with Serving() as started:
        yield started


@pytest.fixture
def made(workspace, server, serving):
    return fill(workspace, server, serving)


@pytest.fixture
def records(made, workspace):
    """Gives the stored records by the plural of their kind."""
    found = {kind.plural: list(workspace.store.find(kind.record)) for kind in KINDS}
    assert [plural for plural in found if not found[plural]] == [], "Make one of each in tests/support/every_kind.py."
    return found


def subclasses(base):
    return {one for child in base.__subclasses__() for one in (child, *subclasses(child))}


def link_fields(model, path=""):
    """Finds the fields that refer to another record, going by their names and types."""

    def classes(annotation):
        return [annotation, *(one for part in get_args(annotation) for one in classes(part))]

    for name, field in model.model_fields.items():
        models = [one for one in classes(field.annotation) if isinstance(one, type) and issubclass(one, BaseModel)]
        if Pin in models or ContentRef in models or (name.endswith(("_id", "_ids")) and name not in NO_RECORDS):
            yield path + name
        else:
            yield from (found for one in models for found in link_fields(one, f"{path}{name}."))


def personal_content(workspace):
    """Says what kinds of record still hold content that may be personal, and in which slots."""
    store, left = workspace.store, set()
    for key, pieces in store.contents(ids_in(workspace)).items():
        kind, record = kind_of(key), store.resolve(key)
        name = f"review of a {kind_of(record.target_id).name}" if kind.name == "review" else kind.name
        backtest_ids = kind.name == "asset" and record.spec.get("columns") == ["id"]
        placeholder = kind.name == "execution" and record.cause == "erased"  # of a case that was never answered
        if not backtest_ids and not placeholder:
            left |= {(name, one.slot) for one in pieces if not one.erased and kind.content[one.slot] != "impersonal"}
    return left


def test_each_record_class_has_one_declaration_and_a_table():
    for module in pkgutil.walk_packages(onrecord.__path__, "onrecord."):
        if "(Record):" in module.module_finder.find_spec(module.name).loader.get_source(module.name):
            import_module(module.name)
    assert {kind.record for kind in KINDS} == set(TABLES) == subclasses(Record)
    assert len({kind.prefix for kind in KINDS}) == len({kind.plural for kind in KINDS}) == len(KINDS) == len(TABLES)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.plural)
def test_each_field_that_refers_to_a_record_is_a_link_that_can_be_followed(kind):
    assert set(link_fields(kind.record)) <= {link.path for link in kind.links}
    # Erasure goes against these links, from the other record to this one, and that takes a column.
    assert all(link.path in kind.table.c for link in kind.links if link.relation in ("part_of", "about"))


def test_each_stored_id_and_each_slot_of_content_is_declared(records, workspace):
    stored = set(ids_in(workspace))
    for kind in KINDS:
        for record in records[kind.plural]:
            linked = {key: link for link in kind.links for key in link.ids_in(record)}
            named = set(re.findall(r"[a-z]+_[0-9a-f]{28}", record.to_bytes().decode())) - {record.id}
            assert named == linked.keys() - {record.id}, kind.name
            for key, link in linked.items():
                assert link.relation == "names" or key in stored, (kind.name, link)
                assert issubclass(kind_of(key).record, link.to), (kind.name, link)
            assert {piece.slot for piece in workspace.store.pieces(record.id)} <= kind.content.keys(), kind.name


def test_each_kind_is_shown_listed_and_paged(records, workspace):
    for plural, own in records.items():
        unasked = ("replay", "backtest") if plural == "executions" else ()
        ids = [record.id for record in reversed(own) if getattr(record, "origin", None) not in unasked]
        assert [one["id"] for one in workspace.list(plural)] == ids
        assert [workspace.show(short_id(key))["id"] for key in ids] == ids
        assert workspace.list(plural, until="2001-01-01") == []

        paged, page = [], {"next": None}
        while not paged or page["next"]:
            page = workspace.page(plural, cursor=page["next"], limit=3)
            paged += page["items"]
        assert paged == workspace.list(plural)

        assert short_id(ids[0]) in cli("list", plural).out
        assert cli("show", ids[0]).code == 0


def test_a_field_is_in_its_records_view_unless_it_is_left_out_on_purpose(records, workspace):
    for kind in KINDS:
        unshown = kind.record.model_fields.keys() - workspace.show(records[kind.plural][0].id).keys()
        assert unshown - {"revision", "content_count", "content_digest"} == UNSHOWN.get(kind.plural, set()), kind.name


def test_the_api_and_studio_let_the_same_roles_read_each_kind(records, serving, workspace):
    for plural, [record, *_] in records.items():
        for role in ROLES:
            allowed = role == "admin" if plural in FOR_ADMINS else role != "recorder" or plural == "assets"
            client, status = serving.client(role), 200 if allowed else 403
            shown, listed = client.get(f"/api/v1/{plural}/{record.id}"), client.get(f"/api/v1/{plural}")
            assert (shown.status_code, listed.status_code) == (status, status), (plural, role)
            assert not allowed or shown.json() == workspace.show(record.id)
            if role != "recorder":  # which has no Studio
                for key in (record.id, short_id(record.id)):
                    page, data = (client.get(f"/records/{key}{end}", follow_redirects=True) for end in ("", "/json"))
                    assert (page.status_code, data.status_code) == (status, status), (plural, role)
                    assert not allowed or data.json() == shown.json()


def test_studio_finds_a_replay_by_a_subject_that_a_late_span_named(made, serving):
    viewer = serving.client("viewer")
    found = viewer.get("/api/v1/replays", params={"subject": LATE}).json()["items"]
    page = viewer.get("/replays", params={"subject": LATE}).text
    assert re.findall(r"/replays/(rpl_\w+)", page) == [one["id"] for one in found] == [made.traced_replay]


def test_each_kind_of_evidence_reaches_a_bundle_that_verifies(records, workspace):
    key, held = workspace.public_key()["pem"], set()
    for kind in KINDS:
        if kind.bundle is None:
            with pytest.raises(BadInput, match="A bundle is of"):
                workspace.export(records[kind.plural][0].id, output="refused.zip")
            continue
        for record in records[kind.plural][:2] + records[kind.plural][-2:]:
            workspace.export(record.id, output="one.zip")
            assert Workspace.verify_bundle("one.zip", key=key)["recomputed"]
            lines = map(json.loads, files_of("one.zip")["records.jsonl"].splitlines())
            held |= {kind_of(json.loads(line["record"])["id"]).name for line in lines if "record" in line}
    assert held == {kind.name for kind in KINDS if kind.exported}


def test_a_change_to_a_record_of_any_kind_fails_verification(records, workspace):
    disarm(workspace)
    for kind in KINDS:
        record, change = records[kind.plural][0], f"UPDATE {kind.table.name} SET body = :body WHERE id = :id"
        [[body]] = workspace.store.rows(select(kind.table.c.body).where(kind.table.c.id == record.id))
        sql(workspace, change, id=record.id, body=body.replace(b'"created_by":"', b'"created_by":"not '))
        with pytest.raises(VerificationFailed) as failure:
            workspace.verify()
        assert failure.value.record_id == record.id
        sql(workspace, change, id=record.id, body=body)
    assert workspace.verify()["verified"]


def test_erasing_every_subject_leaves_no_personal_content_of_any_kind(records, workspace):
    workspace.erase(subject=GONE, reason="Asked", confirm=True)
    assert_gone(workspace, GONE, NAME, LATE)
    workspace.erase(subject=STAYS, reason="Asked", confirm=True)
    assert_gone(workspace, STAYS, OTHER_NAME)
    workspace.hold(subject=HELD, reason="Over", release=True)
    workspace.erase(subject=HELD, reason="Asked", confirm=True)
    assert personal_content(workspace) == OF_NO_SUBJECT
    assert all(workspace.show(record.id) for own in records.values() for record in own)


def test_retention_leaves_no_old_personal_content_of_any_kind(records, workspace, monkeypatch):
    monkeypatch.setattr(retention, "cutoff", lambda days: "9")
    workspace.hold(subject=HELD, reason="Over", release=True)
    workspace.apply_retention()
    assert_gone(workspace, GONE, NAME, HELD, LATE, STAYS, OTHER_NAME)
    assert personal_content(workspace) == OF_NO_SUBJECT
    assert all(workspace.show(record.id) for own in records.values() for record in own)
