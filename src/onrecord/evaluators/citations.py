"""Finds the citations and lists of sources in an answer, which are no part of what it says."""

import re
from collections.abc import Iterator

from onrecord.domain.thinking import Span

_SOURCE = (
    r"sources?|references?|refs?|citations?|cited|quellen?|fuentes?|referencias?|références?|font[ei]s?|bron(?:nen)?"
    r"|источники?|źródł[ao]|来源|來源|参考(?:文献|资料|資料)?|出典|引用|출처"
)
_FILE = r"\w\.(?:pdf|docx?|txt|md|html?|csv|xlsx?|pptx?|rtf|odt)\b|https?://"
_PLACE = r"(?:pp?\.|pages?|seite|section|sec\.|§)\ ?\d[\d.–-]*"
_NUMBERED = r"(?:doc(?:ument)?|source|passage|chunk|context|ref(?:erence)?|citation|cite|quelle|id)s?[\ _:#-]{0,2}\d+"
_ADDRESS = r"\((?:[^()\s]|\([^()\s]*\)){1,500}\)"

_RAISED = r"<sup>(?:<a\b[^<>]{0,200}>|</a>|[\[\]\d,\ –-]){1,30}</sup> | [¹²³⁴-⁹][⁰¹²³⁴-⁹,˒]{0,12}(?<!,)"

_BRACKETED = re.compile(
    rf"""
      (?P<code> ```.*?``` | `[^`\n]*` )
    | \ue200 [^\ue200\ue201]{{0,300}} \ue201 | (?P<raised> {_RAISED} ) | </?cite\b[^<>]{{0,200}}>
    | \( \[[^\[\]\n]{{1,200}}\] {_ADDRESS} \)
    | \[\[\d{{1,3}}\]\] {_ADDRESS}
    | \[ (?P<square> [^\[\]\n]{{1,200}} ) \] (?P<link> {_ADDRESS} )?
    | 【 (?P<wide> [^【】\n]{{1,200}} ) 】
    | [(（] (?P<round> (?: [^()（）\n] | \([^()\n]{{0,40}}\) ){{1,200}} ) [)）]
    """,
    re.VERBOSE | re.DOTALL,
)
# A raised number after one of these is a note's. After a number, a variable, a unit or a bracket it is a power.
_BEFORE_A_NOTE = re.compile(
    r"""(?: [.,;:!?%"”。] | [$€£][\d.,]+
          | (?<![^\s-]) (?! (?:sin|cos|tan|log|sec|[a-z]*met(?:er|re)|feet|foot|inch|mile|yard|unit|radius)[ehs]{0,2}$ )
            (?=\w*[aeiouy]) [^\W\d_]{3,}
        ) \ ?$""",
    re.IGNORECASE | re.VERBOSE,
)
_NUMBERS = re.compile(r"\^?[1-9]\d{0,2}(?: ?[,;–-] ?[1-9]\d{0,2})*\^?|\^\w+|0")
_NAMES_A_SOURCE = re.compile(
    rf"""\W{{0,2}}(?:{_SOURCE})\**\ ?[:：].*
       | (?:see\ |cf\.\ |vgl\.\ )? (?:{_NUMBERED}|{_PLACE}) (?:(?:[,;&–\ -]|and)+(?:{_NUMBERED}|{_PLACE}|\d+\b))*+
       | .*†.*
       | (?-i:[A-Z])[\w-]+\ et\ al\.,?\ \d{{4}}\w?(?:,\ {_PLACE})?""",
    re.IGNORECASE | re.VERBOSE,
)
_HAS_FILE = re.compile(_FILE, re.IGNORECASE)
_STATES = re.compile(r"\b(?:is|are|was|were|has|have|must|will|can|may|not|ist|sind|est|sont|es|son)\b")
_BEFORE_A_VALUE = re.compile(
    r"(?:[=:∈/(\[{,]| [*+] |\b(?:is|are|equals|returns?|get|gives|yields|be|interval|list|array|range))[ *]*$"
)
_LIST_HEADING = re.compile(
    rf"""(?: ^[ \t#>*_-]*+ | (?<=[.!?。])\ [*_]* )
         (?:{_SOURCE}) (?:\ used|\ cited|\(s\))? [*_]* (?: \ ?[:：][*_]* | [ \t]*$ ) (?P<rest>.*)""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_FOOTNOTE = re.compile(r"^[ \t]*\[\^?\d{1,3}\]:? .*", re.MULTILINE)
_LINE = re.compile(r"\s*\n(.+)")
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]|\d{1,2}[.)]|\[\^?\d+\]:?)\s")
_LONGEST_TITLE = 14  # words


def citation_spans(text: str, *, indexes: bool = False) -> list[Span]:
    """Returns the start and end of each citation and list of sources, in order.

    A text that holds nothing else has none, since then they are the answer. With `indexes`, the text is code, in
    which `rows[1]` cites nothing.
    """
    spans: list[Span] = []
    for start, end in sorted([*_marks(text, indexes), *_source_lists(text)]):
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans if spans and any(piece.strip(" \n.*") for piece in _between(text, spans)) else []


def without_citations(text: str, *, indexes: bool = False) -> str:
    """Returns the text without its citations and lists of sources, and without the space before each."""
    *pieces, last = _between(text, citation_spans(text, indexes=indexes))
    return "".join(piece.rstrip(" ") for piece in pieces) + last


def names_a_source(text: str) -> bool:
    """Tells whether a text is or holds a citation, a file's name or an address."""
    return bool(
        _HAS_FILE.search(text) or _NAMES_A_SOURCE.fullmatch(text) or citation_spans(f"As said {text}", indexes=True)
    )


def _between(text: str, spans: list[Span]) -> list[str]:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _marks(text: str, indexes: bool) -> Iterator[Span]:
    last_end = -9
    for found in _BRACKETED.finditer(text):
        inside, start = found["square"] or found["wide"] or found["round"], found.start()
        before = text[max(0, start - 16) : start]
        if found["code"] or (indexes and found["square"] and before[-1:].strip(" \n.;") and start != last_end):
            continue
        if raised := found["raised"]:
            is_note = (
                _BEFORE_A_NOTE.search(text, max(0, start - 40), start)
                and not text[found.end() : found.end() + 1].isalnum()
            )
            cites = bool(is_note or start == last_end or "]" in raised or "<a" in raised)
        elif inside is None or _NAMES_A_SOURCE.fullmatch(inside):
            cites = inside is None or _is_title(inside) or bool(_HAS_FILE.search(inside) or "†" in inside)
        elif _NUMBERS.fullmatch(inside):
            is_value = not before.strip(" \n*") or (_BEFORE_A_VALUE.search(before) and start - last_end > 2)
            cites = not found["round"] and bool(found["link"] or inside[0] == "^" or not is_value)
        elif found["link"]:
            cites = bool(_HAS_FILE.search(inside) or re.fullmatch(_SOURCE, inside, re.IGNORECASE))
            cites |= before.endswith((". ", "。")) and not text[found.end() : found.end() + 2].strip(" .\n")
        else:
            cites = bool(_HAS_FILE.search(inside)) and _is_title(inside) and '"' not in inside
        if cites:
            last_end = found.end()
            yield found.span()


def _is_title(text: str) -> bool:
    """Tells whether a text could name a document. One that states something is a claim, wherever it stands."""
    return len(text.split()) <= _LONGEST_TITLE and not _STATES.search(text)


def _source_lists(text: str) -> Iterator[Span]:
    end = 0
    for heading in _LIST_HEADING.finditer(text):
        rest = heading["rest"].strip()
        if heading.start() < end or not _is_title(rest):
            continue
        end = heading.end()
        while (line := _LINE.match(text, end)) and _is_entry(line[1]):
            end = line.end()
        if rest or end > heading.end():
            yield heading.start(), end
    yield from (note.span() for note in _FOOTNOTE.finditer(text) if note.start() and _is_title(note[0]))


def _is_entry(line: str) -> bool:
    return bool(_LIST_ITEM.match(line) or _HAS_FILE.search(line)) and _is_title(line)
