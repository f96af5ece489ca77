import base64
import gzip
import html
import io
import json
import random
import zipfile
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.spellings import SubjectKeys, file_readings, folded, has_phrase, readings, without_figures
from onrecord.domain.values import encode


def is_found(key, value, slot="step"):
    """Asks both ways of searching: for a known key, and for one of which only a test and the length are known."""
    data, form = encode(value), folded(key)
    blindly = any(has_phrase(text, [len(form)], form.__eq__) for text in readings(without_figures(slot, data)))
    assert SubjectKeys([key, "C-unrelated"]).in_piece(slot, data) == ({key} if blindly else set())
    return blindly


def stream(field, *tokens):
    return "".join(f"data: {json.dumps({'id': 'x', 'delta': {field: token}})}\n\n" for token in tokens)


def in_base64(data):
    return base64.b64encode(data).decode()


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", data)
    return file.getvalue()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("C-1006", "see c-1006."),
        ("C-1006", {"C-1006": 1}),
        ("C-1006", "first line\nC-1006"),
        ("C-1006", "letter_C-1006.pdf"),
        ("C-1006", "C\u20111006"),
        ("C-1006", "\uff23\uff0d\uff11\uff10\uff10\uff16"),
        ("C-1006", "C-10\u200b06"),
        ("C-1006", r"**C\-1006**"),
        ("C-1006", "客户C-1006的理赔"),
        ("C-1006", "https://example.invalid/?q=claim%20C%2D1006"),
        ("C-1006", r'{"claim": "\u0043-1006"}'),
        ("C-1006", in_base64(b"C-1006")),
        ("C-1006", f"data:text/csv;base64,{in_base64(b'claim,amount; C-1006,5')}"),
        ("C-1006", stream("arguments", '{"claim": "', "C", "-10", "06", '"}')),
        ("Zoë Straße", "ZOE\u0308\n STRASSE"),
        ("Zoë", ascii("Zoë")),
        ("Zoë", repr("Zoë".encode())),
        ("Zoë", "Zo&euml;"),
        ("O'Brien", "WHERE name = 'O''BRIEN'"),
        ("O'Brien", "O\u2019Brien"),
        ("nancy", r"CORP\nancy"),
        (r"CORP\nancy", r"corp\Nancy"),
        ("50%25off", "is 50%25OFF"),
        ("王伟", "客户王伟的理赔"),
        ("1006", {"claim": 1006}),
        ("1006", "claim 1006.0"),
    ],
)
def test_a_key_is_found(key, value):
    assert is_found(key, value)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("C-100", "C-1006 and AC-100"),
        ("Zo", "Zoë"),
        ("Zo", json.dumps("Zoë")),
        ("Zo", quote("Zoë")),
        ("n1006", "line\n1006"),
        ("42", "costs 42.5 or 0.42"),
        ("42", {"latency_ms": 42, "started_at": "2026-03-01T14:42:10.000000Z"}),
        ("42", {"response": json.dumps({"usage": {"prompt_tokens": 42}})}),
    ],
)
def test_a_part_of_another_word_or_a_measurement_is_no_mention(key, value):
    assert not is_found(key, value)


def test_a_users_own_column_is_never_taken_for_a_measurement():
    assert is_found("1006", {"index": 1006}, "row")


ESCAPES = [json.dumps, lambda text: json.dumps([text], ensure_ascii=False), quote, quote_plus, html.escape, ascii]


@given(st.text("aZ09-/\\\"'&<é字 @", min_size=1, max_size=8), st.lists(st.sampled_from(ESCAPES), max_size=4))
def test_a_key_is_found_under_any_nesting_of_escapes(middle, escapes):
    text = f"About k{middle}7.".upper()
    for escape in escapes:
        text = escape(text)
    assert is_found(f"k{middle}7", text)


@pytest.mark.parametrize(
    "data",
    [
        "x;zoë-17;y".encode(),
        "x;ZOË-17;y".encode("cp1252"),
        "x;Zoë-17;y".encode("utf-16"),
        zipped("<si><t>Zo&#235;-17</t></si>" * 20),
        b"PK\x03\x04 is no archive, and has Zo%C3%AB-17",
    ],
    ids=["utf-8", "cp1252", "utf-16", "workbook", "broken archive"],
)
def test_a_key_is_found_in_a_file(data):
    assert SubjectKeys(["Zoë-17", "Zoë-1"]).among(file_readings(data)) == {"Zoë-17"}


def test_binary_data_does_not_mention_a_short_key_by_chance():
    noise = random.Random(1).randbytes(1 << 20) + b"\0C-3\0"
    assert not SubjectKeys(["C-3"]).among(file_readings(noise))


@pytest.mark.parametrize(
    ("text", "is_mention"),
    [
        ("Write to ann@example.com. Then wait.", True),
        ("letter_ann@example.com.pdf", True),
        ("jo.ann@example.com", False),
        ("ann@example.com.au", False),
    ],
)
def test_another_mailbox_is_no_mention(text, is_mention):
    assert bool(SubjectKeys(["ann@example.com"]).in_piece("input", text.encode())) is is_mention


@pytest.mark.parametrize("key", ["1b4e28ba-2fa1-11d2-883f-0016d3cca427", "1B4E28BA2FA111D2883F0016D3CCA427"])
@pytest.mark.parametrize("written", ["1B4E28BA-2FA1-11D2-883F-0016D3CCA427", "1b4e28ba2fa111d2883f0016d3cca427"])
def test_a_uuid_is_found_with_or_without_its_dashes(key, written):
    assert SubjectKeys([key]).in_piece("row", encode(f"letters/{written}.txt")) == {key}


def test_a_key_is_found_in_a_gzip_file_and_a_broken_one_is_passed_over():
    packed = gzip.compress(b"claim,amount\n" + b"C-1006,5\n" * 20)
    assert SubjectKeys(["C-1006", "C-100"]).among(file_readings(packed)) == {"C-1006"}
    assert not SubjectKeys(["C-1006"]).among(file_readings(packed[:12]))
