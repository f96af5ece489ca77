"""Renders an outline as a pull-request comment."""

import re
from collections.abc import Iterator

from onrecord.domain.values import printable
from onrecord.present.outline import Block, Depth, Facts, Note, Outline, Table, clip

_MOST_BYTES = 60_000  # GitHub takes 65,536 characters
_ROWS, _NOTES = 20, 10
# No escape stops a forge from making a link of @name, #12, GH-12 or www.x.com. A code span does.
_WORD = r"(?!gh-\d)[^\W_]+(?:[_/'-][^\W_]+)*"
_HARMLESS = re.compile(rf"\(?(?:{_WORD}|\d\d:\d\d|[+-]?\$?\d[\d,.]*%?)[).,;:…]*|[–=<#]", re.IGNORECASE)


def markdown(outline: Outline) -> str:
    closing = f"<sub>{outline.kind} `{outline.record['id']}`. The HTML report has the details.</sub>\n"
    kept, size = [], 0
    for paragraph in _paragraphs(outline):
        if (size := size + len(paragraph.encode()) + 2) > _MOST_BYTES:
            kept.append("The rest is too long for a comment.")
            break
        kept.append(paragraph)
    return "\n\n".join([*kept, closing])


def _paragraphs(outline: Outline) -> Iterator[str]:
    yield f"## {_text(outline.title)}"
    if outline.lede:
        yield _text(outline.lede)
    for one in outline.findings:
        word = f" ({one.word.replace('_', ' ')})" if one.word else ""
        yield f"**{one.label}:** {_text(one.headline)}{word}"
        yield _text(one.reason or "", 2000)
    for section in outline.sections(Depth.SUMMARY):
        if section.title:
            yield f"### {_text(section.title)}"
        surplus = [block for block in section.filled if isinstance(block, str)][_NOTES:]
        yield from (_block(block) for block in section.filled if block not in surplus)
        if surplus:
            yield f"Notes left out: {len(surplus):,}."


def _block(block: Block) -> str:
    match block:
        case Table():
            rule = ["--:" if column.figures else ":--" for column in block.columns]
            headers = [_cell(column.title) for column in block.columns]
            rows = [headers, rule, *(map(_cell, row) for row in block.rows[:_ROWS])]
            more = max(block.total, len(block.rows)) - min(_ROWS, len(block.rows))
            return "\n".join(f"| {' | '.join(row)} |" for row in rows) + (f"\n\nAnd {more:,} more." if more else "")
        case Facts():
            return "\n".join(f"- **{name}:** {_text(value, 1000)}" for name, value in block.pairs)
        case Note():
            return f"<sub>{_text(block.text, 1000)}</sub>"
        case str():
            return _text(block, 1000)
    raise TypeError("A listing belongs in a section of detail.")


def _cell(text: str) -> str:
    return _text(text, 120).replace("|", "\\|")


def _text(text: str, most: int = 300) -> str:
    """Returns one line, with each word that could mean something to Markdown or to a forge in a code span."""
    line = " ".join(map(_inert, printable(clip(text, most)).split()))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)  # "1." would start a list


def _inert(word: str) -> str:
    if _HARMLESS.fullmatch(word):
        return re.sub(r"[$<#]", r"\\\g<0>", word)
    word, stop = (word[:-1], word[-1]) if word[1:].endswith((".", ",")) else (word, "")
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    return (f"{fence} {word} {fence}" if "`" in word else f"`{word}`") + stop
