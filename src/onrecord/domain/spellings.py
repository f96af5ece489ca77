"""Finds a subject's key in stored data, in any letter case and however the text is escaped or nested."""

import binascii
import gzip
import html
import io
import json
import re
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from urllib.parse import unquote

from onrecord.domain.limits import MAX_ARTIFACT_BYTES

_MOST_LAYERS = 32  # of escapes, and of files within files

# Characters that look alike or are invisible. A form writes a space as a plus sign.
_ALIKE = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff", "")
    | {"\u2018": "'", "\u2019": "'", "\u0130": "i", "\u0131": "i", "+": " "}
)
_HAS_ALIKE = re.compile(f"[{''.join(map(chr, _ALIKE))}]")  # `translate` is slow on text that is not ASCII
_UUID = re.compile("-?".join(f"([0-9a-f]{{{digits}}})" for digits in (8, 4, 4, 4, 12)))
_DOUBLED_QUOTE = re.compile(r"""(["'])\1+""")  # as CSV and SQL escape one
# A letter or digit of a script that puts spaces between its words, unlike Thai, Chinese, Japanese and Korean particles.
_LETTER = r"[^\W_\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\U00020000-\U0003ffff]"
_BOUNDARY = re.compile(f"(?<!{_LETTER})|(?!{_LETTER})")
_ESCAPED_CHARACTER = re.compile(r"\\+u[0-9a-f]{4}|%[c-f][0-9a-f]%[89ab][0-9a-f]")
_OTHER_MAILBOX = re.compile(r"(?<=\w\.)")  # jo.ann@example.com is not Ann's
_OTHER_DOMAIN = re.compile(r"\.[a-z]{2}\b")  # nor is ann@example.com.au
_WITHIN_A_NUMBER = re.compile(r"(?<=\d\.)\d|\d+\.\d*[1-9]")

# It starts with the backslash itself, which lets the search skip ahead. Runs stay whole, for a character of several.
_BACKSLASHED = re.compile(
    r"\\(?:u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*|x[0-9a-fA-F]{2}(?:\\x[0-9a-fA-F]{2})*|[bfnrt!-/:-@\[-`{-~])"
)
_ESCAPED_LETTERS = dict(zip("bfnrt", "\b\f\n\r\t", strict=True))
_ENTITY = re.compile(r"&#?\w{1,32};")
# Base64 that is a whole value, or a data URL's.
_BASE64 = (
    r"""["',]((?=[a-z0-9+/]*[A-Z])(?:[A-Za-z0-9+/]{4})++(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)"""
    r"""(?<=[^"',]{8})(?=[\\"')]|$)"""
)
_EMBEDDED = re.compile(_BASE64)
_STREAMED = re.compile(r'"(\w+)" ?: ?"([^"\\]*(?:\\.[^"\\]*)*)"')
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_PRINTABLE_RUN = re.compile(rb"[\t\n\r -~]{8,}")

# Where none of these is found, each run of letters and digits stands in the JSON as it was written.
_DISGUISES = [re.compile(one.encode()) for one in (r"\\[ux]", r"%[0-9a-fA-F]{2}", r"&#?\w+;", "data:", _BASE64)]
_ASCII_WORDS = bytes(ord(chr(byte).lower()) if byte < 128 and chr(byte).isalnum() else 32 for byte in range(256))

_AS_GIVEN = ("row", "input")  # the slots that hold nothing but a user's values
_FIGURES = re.compile(
    rb'"(?:\w*tokens|\w*_(?:ms|ns|usd|offset_s)|(?:output_|content_)?index|created(?:_at)?|sequence_number|status'
    rb'|position|dropped|temperature)\\*": ?-?[0-9]+(?![.\w])|"\d{4}-\d\d-\d\dT[0-9:.]+Z'
)


def folded(text: str) -> str:
    """Gives the one form that all ways of writing a text share."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = _HAS_ALIKE.sub(lambda match: match[0].translate(_ALIKE), text)
    return _DOUBLED_QUOTE.sub(r"\1", " ".join(text.casefold().split()))


def _forms_of(key: str) -> set[str]:
    """Gives a key's folded form. A UUID has two, with and without its dashes."""
    form = folded(key)
    return {joint.join(uuid.groups()) for joint in ("-", "")} if (uuid := _UUID.fullmatch(form)) else {form} - {""}


def without_figures(slot: str, data: bytes) -> bytes:
    """Leaves out a piece's token counts, latencies and times, in which a numeric key may stand by chance."""
    return data if slot in _AS_GIVEN else _FIGURES.sub(b'"', data)


def readings(data: bytes) -> Iterator[str]:
    """Gives the folded text of stored JSON, and of whatever is escaped, streamed or embedded in it."""
    return _readings(_without_backslashes(data.decode(errors="replace")), 0)


def file_readings(data: bytes, depth: int = 0) -> Iterator[str]:
    """Gives the folded text of a file, and of what a gzip file or a ZIP archive, such as a workbook, holds."""
    if data.startswith(b"\x1f\x8b") and depth < 2:
        with suppress(OSError, EOFError, zlib.error), gzip.open(io.BytesIO(data)) as file:
            yield from file_readings(file.read(MAX_ARTIFACT_BYTES), depth + 1)
    if data.startswith(b"PK\x03\x04") and depth < 2:
        for member in _members(data):
            yield from file_readings(member, depth + 1)
    yield from _readings(_text_of(data), depth)


def _readings(text: str, depth: int) -> Iterator[str]:
    seen: set[str] = set()
    for layer in _layers(text):
        yield folded(layer)
        if depth >= _MOST_LAYERS:
            continue
        if "data:" in layer and (joined := _joined_stream(layer)) not in seen:
            seen.add(joined)
            yield from _readings(joined, _MOST_LAYERS)
        for encoded in set(_EMBEDDED.findall(layer)) - seen:
            seen.add(encoded)
            with suppress(binascii.Error):
                yield from file_readings(binascii.a2b_base64(encoded, strict_mode=True), depth + 1)


def _layers(text: str) -> Iterator[str]:
    """Undoes one escape at a time, and gives each stage, since a key may itself hold what looks like an escape."""
    yield text
    for _ in range(_MOST_LAYERS):
        before = text
        for undo in (_without_backslashes, unquote, _without_entities):
            if (plainer := undo(text)) != text:
                yield (text := plainer)
        if text is before:
            return


def _without_backslashes(text: str) -> str:
    return _BACKSLASHED.sub(lambda match: _unescaped(match[0]), text) if "\\" in text else text


def _unescaped(escapes: str) -> str:
    if escapes[1] == "x":
        return _decoded(bytes.fromhex(escapes.replace("\\x", "")))
    if len(escapes) == 2:
        return _ESCAPED_LETTERS.get(escapes[1], escapes[1])
    return str(json.loads(f'"{escapes}"'))


def _without_entities(text: str) -> str:
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text)


def _joined_stream(events: str) -> str:
    """Joins the values of each field across server-sent events, since a model streams a key in several tokens."""
    fields = defaultdict(list)
    for name, value in _STREAMED.findall(events):
        fields[name].append(value)
    return "\0".join(_without_backslashes("".join(values)) for values in fields.values() if values[1:])


def _decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def _text_of(data: bytes) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", errors="replace")
    # Binary data holds any short key by chance, so only its longer runs of text count.
    return _decoded(b"\0".join(_PRINTABLE_RUN.findall(data)) if _CONTROL.search(data) else data)


def _members(data: bytes) -> Iterator[bytes]:
    unreadable = (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError)
    room = MAX_ARTIFACT_BYTES
    with suppress(*unreadable), zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.infolist():
            with suppress(*unreadable), archive.open(entry) as file:
                room -= len(member := file.read(room))
                yield member


def _stands_alone(text: str, start: int, end: int) -> bool:
    """Says whether this part of a reading is whole words. Before an escaped character, a later reading decides."""
    if not (_BOUNDARY.match(text, start) and _BOUNDARY.match(text, end)) or _ESCAPED_CHARACTER.match(text, end):
        return False
    if "@" in text[start:end] and (_OTHER_MAILBOX.match(text, start) or _OTHER_DOMAIN.match(text, end)):
        return False
    return not (text[start:end].isdecimal() and _WITHIN_A_NUMBER.match(text, start))


def has_phrase(text: str, lengths: Iterable[int], is_wanted: Callable[[str], bool]) -> bool:
    """Searches a reading for keys of which only the folded length and a test are known."""
    starts = [match.start() for match in _BOUNDARY.finditer(text)]
    ends = set(starts)
    spans = ((start, start + length) for length in lengths for start in starts if start + length in ends)
    return any(is_wanted(text[start:end]) and _stands_alone(text, start, end) for start, end in spans)


class SubjectKeys:
    """Finds which of some keys stand in data as whole words. It takes as long for a thousand keys as for one."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = frozenset(keys)
        self._by_word: dict[bytes, list[tuple[str, str]]] = defaultdict(list)  # by the longest ASCII word in each
        for key in self.keys:
            for form in _forms_of(key):
                self._by_word[max(_words(form), key=lambda word: (len(word), word.isdigit()))].append((key, form))
        self._in_json = {escape + word for word in self._by_word for escape in (b"", b"n", b"r", b"t", b"b", b"f")}

    def may_be_in(self, data: bytes) -> bool:
        """Rules out most stored JSON quickly."""
        if not self._by_word:
            return False
        if b"" in self._by_word or not self._in_json.isdisjoint(data.translate(_ASCII_WORDS).split()):
            return True
        return not data.isascii() or any(disguise.search(data) for disguise in _DISGUISES)

    def in_piece(self, slot: str, data: bytes) -> set[str]:
        return self.among(readings(without_figures(slot, data))) if self.may_be_in(data) else set()

    def among(self, texts: Iterable[str]) -> set[str]:
        """Gives the keys that stand in any of these readings."""
        return {
            key
            for text in texts
            for word in self._by_word.keys() & _words(text)
            for key, form in self._by_word[word]
            if _has(text, form)
        }


def _words(text: str) -> list[bytes]:
    """Gives the runs of ASCII letters and digits, and the empty word by which a key with none is found."""
    return [b"", *text.encode("ascii", errors="replace").translate(_ASCII_WORDS).split()]


def _has(text: str, form: str) -> bool:
    start = text.find(form)
    while start >= 0 and not _stands_alone(text, start, start + len(form)):
        start = text.find(form, start + 1)
    return start >= 0
