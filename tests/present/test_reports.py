import csv
import html
import io
import json
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from onrecord.domain.executions import WorkflowExecution
from onrecord.present import rows
from onrecord.present.markdown import markdown
from onrecord.present.outline import Finding, Outline, Section, Table
from onrecord.present.reports import MEDIA_TYPES, report_chunks
from onrecord.store import store as store_module
from tests.support.apps import newest, set_world
from tests.support.browsing import chromium
from tests.support.kit import cli, definition, from_columns, saved
from tests.support.model_server import error

ANSWERS = ["=1+1", " @SUM(A1)", "-2+3", "-5", "<script>alert(1)</script>", "\x1b[31mred\x00\ud800", 'a,"b"\r\nc', "007"]
NAME = "<img src=x onerror=alert(1)> @team | [a](http://x.test) #1"


@pytest.fixture
def awkward(workspace):
    dataset = [
        {"id": str(number), "expected": "007", "said": said, "plain": "007", "claim": 9007199254740993, "kind": NAME}
        for number, said in enumerate(ANSWERS)
    ]
    candidates = [{"name": NAME, "output": "said"}, {"name": "plain", "output": "plain"}]
    gate = {"candidate": NAME, "against": "plain"}
    keys = {"name": NAME, "problem": NAME, "dataset": {"rows": dataset}, "candidates": candidates, "gate": gate}
    return workspace.run(keys | {"evaluators": ["exact_match"]})


def report(workspace, record, suffix):
    path = Path(workspace.report(record["id"], "report" + suffix)["file"])
    return path.read_bytes().decode("utf-8-sig")


def table(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_csv_is_plain_text_with_every_digit(workspace, awkward):
    own = {row["case_id"]: row for row in table(report(workspace, awkward, ".csv")) if row["candidate"] == NAME}
    expected = ["'=1+1", "' @SUM(A1)", "'-2+3", "-5", ANSWERS[4], r"\x1b[31mred\x00\ud800", ANSWERS[6], "007"]
    assert [own[str(number)]["output"] for number in range(8)] == expected
    assert (own["7"]["input.claim"], own["7"]["exact_match"], own["7"]["cost_usd"]) == ("9007199254740993", "1.0", "")


def test_jsonl_is_what_list_gives(workspace, awkward, each_database):
    lines = list(map(json.loads, report(workspace, awkward, ".jsonl").splitlines()))
    assert lines == workspace.list("executions")[::-1]
    assert {line["output"] for line in lines} == set(ANSWERS)


def test_a_leaderboards_figures_are_the_views(workspace, awkward):
    board = awkward["leaderboard"]
    for row, entry in zip(table(report(workspace, board, ".csv")), board["entries"], strict=True):
        figures = [float(row[key]) for key in ("score", "interval_low", "interval_high")]
        assert figures == [entry["score"], *entry["interval"]]
        for suffix in (".md", ".html"):
            assert "{:.3f} to {:.3f}".format(*entry["interval"]) in report(workspace, board, suffix)


def test_rows_are_read_as_they_are_written(workspace, monkeypatch):
    experiment, loaded = workspace.run(from_columns({"a": [1] * 300, "b": [0] * 300})), []
    load = store_module.load
    monkeypatch.setattr(store_module, "load", lambda kind, body: loaded.append(kind) or load(kind, body))
    chunks = report_chunks(workspace.store, workspace.store.resolve(experiment["id"]), ".jsonl")
    next(chunks)
    assert loaded.count(WorkflowExecution) == 128
    assert sum(1 for _ in chunks) == 599


def test_a_report_that_fails_leaves_the_old_file_and_no_other(workspace, awkward, monkeypatch):
    def failing(value):
        raise OSError(28, "No space left on device")

    Path("out").mkdir()
    Path("out/old.csv").write_text("old")
    monkeypatch.setattr(rows, "_cell", failing)
    for record, name, message in [
        (awkward["id"], "out/old.csv", "No space left"),
        (awkward["id"], "out/new.pdf", ".html, .md"),
        (awkward["id"], "out/absent/new.md", "No such file"),
        (awkward["candidates"][0]["id"], "out/new.md", "A report is of"),
        (workspace.compare(NAME, "plain")["id"], "out/new.xml", "neither passes nor fails"),
    ]:
        ran = cli("report", record, "-o", name)
        assert (ran.code, message in ran.err) == (2, True)
    assert [(path.name, path.read_text()) for path in Path("out").iterdir()] == [("old.csv", "old")]


def failures(text):
    root = ElementTree.fromstring(text)
    failed = [case.get("name") for case in root.iter("testcase") if case.find("failure") is not None]
    assert (root.get("failures"), root.get("tests")) == (str(len(failed)), str(len(root.findall(".//testcase"))))
    return failed


def test_junit_fails_exactly_when_the_exit_code_is_1(workspace, server):
    for columns, failed in [({"a": [1, 0], "b": [0, 1]}, []), ({"a": [1, None]}, ["recommendation"])]:
        ran = cli("run", saved(from_columns(columns)), "--json")
        assert (ran.code, failures(report(workspace, ran.json, ".xml"))) == (len(failed), failed)
    server.script = lambda request: error(401, "Bad key")
    blocked = cli("run", saved(definition(server)), "--json")
    assert "onrecord retry" in cli("report", blocked.json["id"], "-o", "report.xml").err
    assert "Nothing is recommended" in report(workspace, blocked.json, ".html")
    cancelled = workspace.cancel(blocked.json["id"], reason="a\x00\x1b\ud800\uffff]]><b>")
    assert failures(report(workspace, cancelled, ".xml")) == ["recommendation"]
    assert "Nothing is recommended" in report(workspace, workspace.draft(definition(server)), ".md")


def test_every_kind_in_every_format_that_suits_it(workspace, server, claims):
    claims.decide("C-1")
    source = newest(workspace)["id"]
    held = workspace.replay(source, reason="Complaint")
    server.script = lambda request: "approve"
    diverged, study = workspace.replay(source, reason="Complaint"), workspace.drift(workflow="decide", reason="Audit")
    set_world(workspace, "june")
    labels = [{"expected": "a", "said": said, "ok": ok} for said, ok in zip("aabbb", "11001", strict=True)]
    for record, failed, words in [
        (held, [], "C-1"),
        (diverged, ["replay"], "approve"),
        (study, ["drift"], "C-1"),
        (workspace.backtest(workflow="decide"), None, "approve"),
        (workspace.compare(source, diverged["produced_execution_id"]), None, "decision"),
        (workspace.calibrate(labels, evaluator="exact_match", output="said", label="ok"), None, "reason"),
    ]:
        texts = {one: report(workspace, record, one) for one in MEDIA_TYPES if one != ".xml"}
        assert all(words in texts[suffix].replace("Reason", "reason") for suffix in (".html", ".csv", ".jsonl"))
        assert len(table(texts[".csv"])) == len(texts[".jsonl"].splitlines()) > 0
        assert (record["id"] in texts[".md"], "C-1" in texts[".md"]) == (True, False)
        assert failed is None or failures(report(workspace, record, ".xml")) == failed


PIECES = [
    *"\n\\`|*_~#>-+=[]()!<&$: a1.",
    "@team",
    "#12",
    "GH-3",
    "www.x.test",
    "http://x.test",
    "<b>",
    ":tada:",
    "&lt;",
]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip))
def test_no_text_makes_markup_a_mention_or_a_link(text):
    def parsed(text):
        sections = [Section("S", [Table(["A", "B"], [[text, "x"]]), text])]
        page = markdown(Outline(text, [Finding("F", None, text, text), *sections], record={"id": "exp_1"}))
        return MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(page)

    def marks(tokens):
        inner = [child.type for token in tokens for child in token.children or []]
        return [token.type for token in tokens], [one for one in inner if one not in ("text", "code_inline")]

    tokens = parsed(text)
    assert marks(tokens) == marks(parsed("plain"))
    inline = [token.children for token in tokens if token.children]
    assert ["".join(child.content for child in children) for children in inline].count(" ".join(text.split())) >= 4
    bare = "".join(child.content + " " for children in inline for child in children if child.type == "text")
    assert not re.search(r"@|#\d|\bGH-\d|www\.x|://|:tada:", bare)


def test_markdown_fits_in_a_comment(workspace):
    columns = {f"@{number} " + "| " * 90 + "x": [1, None] for number in range(40)}
    text = report(workspace, workspace.run(from_columns(columns)), ".md")
    assert (len(text) < 65_536, "And 20 more." in text) == (True, True)


def test_the_terminal_the_report_and_the_bundle_tell_one_story(workspace, server, claims):
    claims.decide("C-1")
    server.script = lambda request: "approve"
    replay = workspace.replay(newest(workspace)["id"], reason="Complaint 2291")
    workspace.review(replay["id"], accept=False, reason="Not as in March")
    workspace.export(replay["id"], output="bundle.zip")
    with zipfile.ZipFile("bundle.zip") as bundle:
        pages = [report(workspace, replay, ".html"), bundle.read("report.html").decode()]
    for text in (cli("show", replay["id"]).words, *map(html.unescape, pages)):
        for fact in ("It came out differently.", replay["explanation"], "Complaint 2291", "C-1", "Not as in March"):
            assert fact in text
    assert ["How to check this" in page for page in pages] == [False, True]


def test_the_page_in_a_browser(workspace, awkward):
    with chromium() as browser:
        page, requests, problems = browser.new_page(viewport={"width": 390, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        for record in (workspace.compare(NAME, "plain", by="kind"), awkward):
            report(workspace, record, ".html")
            page.goto(Path("report.html").absolute().as_uri())
            assert page.locator("script, img, a, link:not([href='data:,'])").count() == 0
            assert all(text in page.inner_text("main") for text in (NAME, ANSWERS[4], r"\x1b[31mred"))
            assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert awkward["leaderboard"]["reason"] in page.locator("section").first.inner_text()
        first, second = (mark.bounding_box()["x"] for mark in page.locator(".mark circle").all())
        assert first > second
        inks = []
        for media, scheme in [("screen", "light"), ("screen", "dark"), ("print", "dark")]:
            page.emulate_media(media=media, color_scheme=scheme)
            inks.append(page.evaluate("getComputedStyle(document.body).color"))
        assert inks[0] == inks[2] != inks[1]
        assert ({url.partition(":")[0] for url in requests}, problems) == ({"file"}, [])
