"""Text cut into sentences."""

import re
from collections.abc import Iterator

LONGEST = 600  # characters; text that runs on is cut, so that a model can read all of it

_BOUNDARY = re.compile(
    r"""[.!?。！？।؟\n](?:(?<=[.!?])(?<![.!?].)[.!?]*["'”’)*_]*(?: ?\[\d+\])*(?=\s)|(?<![.!?])[」”]?)"""
)
_ABBREVIATION = re.compile(
    r"(?:\b(?:(?<!')[A-Za-z]|feat|Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Inc|Ltd|Co|vs?|approx|ca?|Art|Sec|Fig"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)|^\W*\d{1,2})\.$"
)
_AFTER_A_TIME = re.compile(r"(?<=[ap]\.m\.) (?!\w+day\b)[A-Z][a-z]")


def sentences(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each sentence or line."""
    start = 0
    for end in _ends(text):
        while end - start > LONGEST:
            limit = start + LONGEST
            cut = max(text.rfind(" ", start + LONGEST // 2, limit), 0) or limit
            yield start, cut
            start = cut
        yield start, end
        start = end


def _ends(text: str) -> Iterator[int]:
    start = 0
    for boundary in _BOUNDARY.finditer(text):
        end = boundary.end()
        is_number = text.endswith("No.", 0, end) and text[end + 1 : end + 2].isdigit()
        is_abbreviation = _ABBREVIATION.search(text[max(start, end - 9) : end]) and not _AFTER_A_TIME.match(text, end)
        if boundary[0] != "." or not (is_number or is_abbreviation):
            yield (start := end)
    yield len(text)
