import base64
import hashlib
import io
import json
import re
import struct
import zipfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from onrecord import Listener, Workspace
from onrecord.analysis import ranking
from onrecord.domain.errors import BadInput
from onrecord.domain.evidence import VerificationFailed
from onrecord.domain.leaderboards import Leaderboard, Package
from onrecord.evidence import bundle
from onrecord.evidence.exporting import write_bundle
from onrecord.evidence.selection import beneath
from onrecord.present.bundles import bundle_page
from onrecord.replays import findings, studies
from onrecord.scoring import calibrating
from onrecord.store.keys import Keys
from onrecord.store.pinned import snapshot
from tests.evidence.kit import GONE, NAME, OTHER_NAME, STAYS, disarm, files_of, signed_again, sql, zipped
from tests.support.apps import load_app, newest
from tests.support.every_kind import labelled
from tests.support.kit import cli, definition, from_columns

KINDS = ("leaderboard", "replay", "study", "execution", "subject")


def verify(workspace, path):
    Path("key.pem").write_text(workspace.public_key()["pem"])
    return cli("verify", path, "--key", "key.pem", "--json")


def signed_unchecked(workspace, record_id):
    """`export` verifies what it signs. The key's holder need not."""
    with snapshot(workspace.store) as now, Path("forged.zip").open("w+b") as file:
        write_bundle(
            now, beneath(now, now.resolve(record_id)), Keys(workspace.home).signing(), file, bundle_page, Listener()
        )
    return "forged.zip"


def published(workspace, **changes):
    board = workspace.store.get(
        Leaderboard, workspace.run(from_columns({"a": [1] * 9, "b": [0] * 9}))["leaderboard"]["id"]
    )
    fields = dict(board) | {"standing": board.standing.model_copy(update={k: f(board) for k, f in changes.items()})}
    fresh = workspace.store.new(
        Leaderboard, **{k: v for k, v in fields.items() if k not in ("id", "tenant", "revision")}
    )
    return workspace.store.save("leaderboard.published", fresh).id


@pytest.mark.parametrize("kind", KINDS)
def test_a_bundle_verifies_with_no_workspace(archive, kind):
    Path("key.pem").write_text(archive.key)
    arguments = "verify", archive.folder / f"{kind}.zip", "--key", "key.pem"
    ran, checked = cli(*arguments), cli(*arguments, "--checkpoint", archive.folder / "early.json", "--json")
    assert (ran.code, checked.code, checked.json["target"]) == (0, 0, getattr(archive, kind, None))
    assert bool(checked.json["recomputed"]) == (kind != "subject")
    assert "No checkpoint was given" in ran.words
    assert max(map(len, ran.out.splitlines())) <= 80
    assert [path.name for path in Path().iterdir()] == ["key.pem"]
    assert b"rival's secret" not in b"".join(files_of(arguments[1]).values())


@pytest.mark.parametrize("kind", ["execution", "replay", "subject"])
def test_one_persons_bundle_holds_nothing_of_another(archive, kind):
    everything = b"".join(files_of(archive.folder / f"{kind}.zip").values()).decode()
    assert (NAME in everything, OTHER_NAME in everything, STAYS in everything) == (True, False, False)


def test_an_experiments_execution_discloses_only_its_own_row(workspace):
    workspace.run(from_columns({"a": [1]}, dataset={"rows": [{"a": name, "expected": "1"} for name in (GONE, STAYS)]}))
    workspace.export(newest(workspace)["id"], output="one.zip")
    assert verify(workspace, "one.zip").json["withheld"] == 2  # the other row, and the plain digest of the file
    assert GONE.encode() not in b"".join(files_of("one.zip").values())


def test_an_execution_shared_with_another_subject_is_withheld(workspace):
    app = load_app("@onrecord.workflow(subject=['a', 'b'], decision='v')\ndef decide(a, b, note): return {'v': note}")
    app.decide(GONE, None, NAME)
    app.decide(GONE, STAYS, OTHER_NAME)
    workspace.replay(newest(workspace)["id"], reason=OTHER_NAME)
    workspace.hold(subject=GONE, reason="Suspected fraud")
    assert cli("export", "--subject", GONE, "-o", "own.zip").code == 0
    everything = b"".join(files_of("own.zip").values()).decode()
    assert [word in everything for word in (NAME, OTHER_NAME, STAYS, "fraud")] == [True, False, False, False]
    assert verify(workspace, "own.zip").json["withheld"]
    assert cli("export", "--subject", "nobody", "-o", "none.zip").code == 2
    assert not list(Path().glob("none*")) + list(Path().glob(".onrecord-*"))


def changed_lines(lines, draw):
    first, second = (draw(st.integers(0, len(lines) - 1)) for _ in range(2))
    match draw(st.sampled_from(["change", "remove", "add", "reorder"])):
        case "change":
            spots = [match.start() for match in re.finditer(rb"[0-9a-zA-Z]", lines[first])]
            assume(spots)
            at, line = draw(st.sampled_from(spots)), lines[first]
            lines[first] = line[:at] + (b"1" if line[at : at + 1] != b"1" else b"2") + line[at + 1 :]
        case "remove":
            del lines[first]
        case "add":
            lines.insert(second, lines[first])
        case "reorder":
            assume(lines[first] != lines[second])
            lines[first], lines[second] = lines[second], lines[first]
    return b"".join(lines)


@pytest.mark.parametrize("by_the_keys_holder", [False, True])
def test_any_one_change_to_a_bundle_fails(archive, by_the_keys_holder):
    """Signing the statement again does not help, since the records must still be those of the signed tree."""
    bundles = {kind: files_of(archive.folder / f"{kind}.zip") for kind in KINDS}
    names = [bundle.LEDGER, bundle.RECORDS] + ([] if by_the_keys_holder else [*bundle.SIGNED, bundle.ENVELOPE])

    def verified(files):
        file = zipped(signed_again(files, archive.home) if by_the_keys_holder else files, io.BytesIO())
        return Workspace.verify_bundle(file, key=archive.key)

    @settings(max_examples=150, suppress_health_check=list(HealthCheck))
    @given(st.data())
    def check(data):
        files, name = bundles[data.draw(st.sampled_from(KINDS))], data.draw(st.sampled_from(names))
        with pytest.raises(VerificationFailed):
            verified(files | {name: changed_lines(files[name].splitlines(keepends=True), data.draw)})

    assert verified(bundles["study"])["verified"]
    check()


@pytest.mark.parametrize(("absent", "words"), [("erased", "erasures account for"), ("withheld", "statement declares")])
def test_content_cannot_be_left_out_unsaid(archive, absent, words):
    files = files_of(archive.folder / "execution.zip")
    lines = [json.loads(line) for line in files[bundle.RECORDS].splitlines()]
    piece = next(line for line in lines if line.get("slot") == "step")
    del piece["salt"], piece["data"]
    piece["absent"] = absent
    files[bundle.RECORDS] = "".join(json.dumps(line) + "\n" for line in lines).encode()
    with pytest.raises(VerificationFailed, match=words):
        Workspace.verify_bundle(zipped(signed_again(files, archive.home)), key=archive.key)


def test_a_file_added_or_removed_or_another_key_fails(archive, workspace):
    files = files_of(archive.folder / "replay.zip")
    for changed in (files | {"key.pem": archive.key}, {k: v for k, v in files.items() if k != bundle.REPORT}):
        with pytest.raises(VerificationFailed):
            Workspace.verify_bundle(zipped(changed), key=archive.key)
    ran = verify(workspace, archive.folder / "replay.zip")
    assert (ran.code, "not the trusted one" in ran.json["problem"]) == (1, True)
    assert cli("verify", archive.folder / "replay.zip").code == 2


def test_a_bundle_must_continue_the_checkpoint(archive, workspace):
    workspace.hold(subject="S", reason="Another history")
    workspace.checkpoint("fork.json")
    keys = archive.key + workspace.public_key()["pem"]
    with pytest.raises(VerificationFailed, match="rewritten"):
        Workspace.verify_bundle(archive.folder / "replay.zip", key=keys, checkpoint="fork.json")
    with pytest.raises(BadInput, match="later than the bundle"):
        Workspace.verify_bundle(archive.folder / "replay.zip", key=keys, checkpoint=archive.folder / "late.json")


def test_signed_ranks_that_do_not_follow_from_the_scores_fail(workspace):
    def swapped(board):
        return [one.model_copy(update={"rank": at}) for at, one in enumerate(board.standing.entries[::-1], 1)]

    forged = published(workspace, entries=swapped)
    ran = verify(workspace, signed_unchecked(workspace, forged))
    assert (ran.code, ran.json["record_id"], ran.json["intact"]) == (1, forged, False)
    assert "does not follow from the scores" in ran.json["problem"]
    assert (cli("export", forged, "-o", "honest.zip").code, Path("honest.zip").exists()) == (1, False)


def test_a_leaderboard_without_one_of_its_scores_fails(workspace):
    board = published(workspace)
    with snapshot(workspace.store) as now, Path("short.zip").open("w+b") as file:
        chosen = beneath(now, now.resolve(board))
        chosen.records.remove(max(key for key in chosen.records if key.startswith("eval_")))
        write_bundle(now, chosen, Keys(workspace.home).signing(), file, bundle_page, Listener())
    assert "not those that it ranked" in verify(workspace, "short.zip").json["problem"]


def calibrated(workspace):
    return workspace.calibrate(labelled(), evaluator="exact_match", output="said", label="good")


def test_a_calibration_is_computed_again_until_a_verdict_is_erased(workspace):
    calibration = calibrated(workspace)
    workspace.export(calibration["id"], output="whole.zip")
    assert verify(workspace, "whole.zip").json["recomputed"] == calibration["summary"]
    assert "AUROC" in files_of("whole.zip")["report.html"].decode()

    workspace.erase(subject=GONE, reason="Asked", confirm=True)
    workspace.export(calibration["id"], output="erased.zip")
    assert verify(workspace, "erased.zip").json["recomputed"].startswith("Nothing: some of its verdicts are erased")
    assert NAME.encode() not in b"".join(files_of("erased.zip").values())


def test_a_signed_calibration_that_does_not_follow_fails(workspace, monkeypatch):
    honest = calibrating.agreement
    monkeypatch.setattr(calibrating, "agreement", lambda scores, good, metric: honest(good * 1.0, good, metric))
    forged = calibrated(workspace)["id"]
    ran = verify(workspace, signed_unchecked(workspace, forged))
    assert (ran.code, ran.json["record_id"], "not follow" in ran.json["problem"]) == (1, forged, True)


def test_a_signed_study_or_replay_that_does_not_follow_fails(workspace, server, monkeypatch):
    experiment, judge = workspace.run(definition(server, 2))["id"], studies.judge_study
    monkeypatch.setattr(studies, "judge_study", lambda *given: judge(*given).model_copy(update={"verdict": "stable"}))
    study = workspace.drift(experiment=experiment, reason="test")["id"]
    server.script = lambda request: "wrong"
    monkeypatch.setattr(findings, "result_of", lambda *_, **__: "reproduced")
    replay = workspace.replay(newest(workspace)["id"], reason="test")["id"]
    for record in (study, replay):
        ran = verify(workspace, signed_unchecked(workspace, record))
        assert (ran.code, ran.json["record_id"], "not follow" in ran.json["problem"]) == (1, record, True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"analysis_revision": lambda _: ranking.ANALYSIS_REVISION + 1}, "revision"),
        ({"strategy_package": lambda _: Package(name="own-ranking", version="1.0")}, "own-ranking 1.0"),
    ],
)
def test_what_cannot_be_computed_again_is_said_and_not_passed(workspace, change, words):
    exported = cli("export", published(workspace, **change), "-o", "old.zip")
    ran = verify(workspace, "old.zip")
    assert (exported.code, ran.code, ran.json["intact"]) == (0, 1, True)
    assert words in ran.json["problem"]


def test_a_snapshot_from_before_a_later_evaluation_verifies(each_database, workspace):
    experiment = workspace.run(from_columns({"a": [1, 1, None], "b": [0, 1, 0]}))
    workspace.evaluate(experiment["id"], evaluator={"type": "contains", "name": "exact_match"})
    for board in (experiment["leaderboard"], workspace.leaderboard(experiment["id"], publish=True)):
        workspace.export(board["id"], output="board.zip")
        assert verify(workspace, "board.zip").json["recomputed"] == board["reason"]


def test_altered_evidence_is_not_exported(workspace):
    board = published(workspace)
    disarm(workspace)
    sql(workspace, "UPDATE contents SET data = CAST('{}' AS BLOB) WHERE slot = 'row' AND position = 0")
    ran = cli("export", board, "-o", "board.zip", "--json")
    assert (ran.code, "was changed" in ran.json["problem"], Path("board.zip").exists()) == (1, True, False)


def test_repetitive_content_is_not_taken_for_a_bomb(workspace, monkeypatch):
    monkeypatch.setattr(bundle, "RATIO_FROM_BYTES", 1000)
    load_app("@onrecord.workflow\ndef decide(text): return text").decide("a" * 4_000_000)
    workspace.export(newest(workspace)["id"], output="long.zip")
    assert verify(workspace, "long.zip").code == 0


def with_size(data, size):
    at = data.index(b"PK\x01\x02") + 24
    return data[:at] + struct.pack("<I", size) + data[at + 4 :]


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("names", "size", "words"),
    [
        *(([name], 1, "outside its root") for name in ("../evil", "/etc/evil", "a/../../evil", "..\\evil", "C:evil")),
        (["report.html", "report.html"], 1, "two files of one name"),
        ([str(number) for number in range(17)], 1, "more than 16 files"),
        (["records.jsonl"], 65 << 20, "100 times its size"),
        (["statement.dsse.json"], 17 << 20, "16 MiB"),
    ],
)
def test_an_unsafe_zip_is_refused_before_anything_is_expanded(workspace, monkeypatch, names, size, words):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, b"0")
    Path("unsafe.zip").write_bytes(with_size(file.getvalue(), size))
    monkeypatch.delattr(zipfile.ZipFile, "open")
    ran = verify(workspace, "unsafe.zip")
    assert (ran.code, words in ran.err) == (2, True)


def test_the_expanded_size_is_limited_and_a_cut_zip_is_refused(archive, monkeypatch):
    whole = (archive.folder / "study.zip").read_bytes()
    with pytest.raises(BadInput, match="not a whole zip"):
        Workspace.verify_bundle(io.BytesIO(whole[:-30]), key=archive.key)
    monkeypatch.setattr(bundle, "MAX_EXPANDED_BYTES", len(whole))
    with pytest.raises(BadInput, match="expands to more than"):
        Workspace.verify_bundle(io.BytesIO(whole), key=archive.key)


def test_the_documented_format_is_enough_for_another_verifier(archive):
    """Follows docs/bundle-format.md, with none of the product's code."""

    def sha(data):
        return hashlib.sha256(data).digest()

    files = files_of(archive.folder / "leaderboard.zip")
    envelope = json.loads(files["statement.dsse.json"])
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    signed = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    load_pem_public_key(archive.key.encode()).verify(base64.b64decode(envelope["signatures"][0]["sig"]), signed)
    statement = json.loads(payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert all(sha(files[one["name"]]).hex() == one["digest"]["sha256"] for one in statement["subject"])
    stack, digests = [], {}
    for line in map(json.loads, files["ledger.jsonl"].splitlines()):
        if "event" in line:
            event = json.loads(line["event"])
            digests[event["record_id"]] = event["record_digest"]
        stack.append(
            (1, sha(b"\0" + line["event"].encode()))
            if "event" in line
            else (line["leaves"], bytes.fromhex(line["hash"]))
        )
        while len(stack) > 1 and stack[-1][0] == stack[-2][0]:
            stack[-2:] = [(2 * stack[-1][0], sha(b"\1" + stack[-2][1] + stack[-1][1]))]
    root = stack.pop()[1]
    while stack:
        root = sha(b"\1" + stack.pop()[1] + root)
    assert root.hex() == statement["predicate"]["head"]["root"]
    chains, expected = {}, {}
    for line in map(json.loads, files["records.jsonl"].splitlines()):
        if "record" in line:
            record = json.loads(line["record"])
            assert digests.pop(record["id"]) == "sha256:" + sha(line["record"].encode()).hex()
            chains[record["id"]], expected[record["id"]] = b"", bytes.fromhex(record["content_digest"])
        else:
            assert (
                "absent" in line or sha(bytes.fromhex(line["salt"]) + line["data"].encode()).hex() == line["commitment"]
            )
            chains[record["id"]] = sha(chains[record["id"]] + bytes.fromhex(line["commitment"]) + line["slot"].encode())
    assert (chains, digests) == (expected, {})


def test_users_text_stays_text_in_the_report(workspace):
    hostile = "<script>alert(1)</script>\x1b\ud800"
    load_app("@onrecord.workflow(subject='who')\ndef decide(who): return {who: who}").decide(hostile)
    for options in ({"record": newest(workspace)["id"]}, {"subject": hostile}):
        workspace.export(output="hostile.zip", **options)
        page = files_of("hostile.zip")[bundle.REPORT].decode()
        assert ("<script" in page, "\x1b" in page, "&lt;script&gt;alert(1)" in page) == (False, False, True)
