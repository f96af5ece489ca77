"""Finds the final answer in a longer text, where the model marked one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LABEL = (
    r"answer|antwort|lösung|réponse|respuesta|resposta|risposta|antwoord|odpowiedź|ответ|відповідь|cevap|svar|jawaban"
    r"|đáp\ án|उत्तर|الإجابة|الجواب"
)
_FINAL = r"finale?|correct|right|best|endgültige|richtige|korrekte|bonne|juiste|окончательный|правильный|итоговый"
_FINAL_AFTER = r"finale?|correcte|correcta|correta|corretta|النهائية|الصحيحة"
_IS = r"is|would\ be|must\ be|should\ be|ist|lautet|est|es|é|è|adalah|là|है|هي|هو"
_MARKER = re.compile(
    rf"""
      (?: (?:^|(?<=[.!?]\ )) [ \t#>-]*+ (?:the\ |my\ )?
        | \b(?=(?:{_FINAL})\ ) | \b(?=(?:{_LABEL})\ (?:{_FINAL_AFTER})) )
      (?:(?:{_FINAL})\ )? (?:{_LABEL}) (?:\ (?:{_FINAL_AFTER}))? (?: \ ?[:：=] | \ [-—]\ | [ \t]*$ )
    | \b (?:{_LABEL}|(?:correct|right|best)\ (?:option|choice)) (?:\ (?:{_FINAL_AFTER}))?
      (?:\ to\ (?:the|this|your)\ question)? \ (?:{_IS}) \b (?:\ therefore|\ thus)? \ ?[:：]?
    | (?:答案|答え|正解|정답)(?: (?:是|为|為|は|은)\ ?[:：]? | \ ?[:：] )
    | ^\#{{4}}(?=\ ?[-$]?\d[\d,./]*\s*\Z)
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_MAY_MARK = re.compile(rf"{_LABEL}|option|choice|box|final|\#{{4}}|答|正解|정답", re.VERBOSE)  # quick to rule out
_ABOUT_ANOTHER = re.compile(
    r"\b(?:wrong|incorrect|previous|earlier|initial|first|tempting|common|naive|whether|if|falsche) (?:the )?$",
    re.IGNORECASE,
)
_REMARKS = re.compile(
    r"(?:(?:also|indeed|not|only|therefore) )?(?:based|limited|derived|found|supported|taken|provided|given|stated"
    r"|according|(?:in)?correct|consistent|reasonable|plausible|accurate|verified|confirmed|rounded|expressed)\b"
)
_LONGEST_PHRASE = 4  # words
_TAGGED = re.compile(
    r"<(answer|final_answer|final)>((?:(?!<\1>).)*?)</\1>|<\|begin_of_box\|>([^<]*)<\|end_of_box\|>",
    re.IGNORECASE | re.DOTALL,
)
_BOX = re.compile(r"\\(?:boxed|fbox) ?\{")
_NEXT_QUESTION = re.compile(r"^(?:Question|Q|Problem): ", re.MULTILINE)
_BARE_THEN_NEXT_QUESTION = re.compile(r"([A-J]|-?\d+(?:[.,]\d+)*)\n\s*(?:Question|Q|Problem): ")
_SENTENCE = re.compile(r"\s*+(.*?)(?:(?<=[^\s.])(?<!\b[A-Z][a-z])(?<!\b[A-Z])\.(?= [A-Z])|。|$)", re.MULTILINE)
OR = r"(?:or|oder|ou|o|oppure|of|или|lub|veya)\b|或者?|还是|または|か|또는"
# What goes on to offer another answer, right after one was given.
_ALTERNATIVE = re.compile(
    rf"[\s$.,;(]*+(?:\\[)\]]\s*)?(?:(?!of\b|o\b|か)(?:{OR})"
    r"|(?:but |though )?(?:it |the answer )?(?:could|might|may) (?:also )?be\b"
    r"|(?:maybe|perhaps|possibly|alternatively)\b)[^\n]{1,80}",
    re.IGNORECASE,
)
_RETRACTS = re.compile(r"\b(?:no,? wait|wait,? no|scratch that|I was wrong)[.,:!]|\bcorrection:", re.IGNORECASE)
_ONLY_JOINS = re.compile(rf"(?:[\W_]|and\b|und\b|the\b|\w ?=|{OR}){{0,20}}", re.IGNORECASE)


class Marked(NamedTuple):
    answer: str
    end: int  # where the text goes on after it


def final_answer(text: str) -> Marked | None:
    """Returns the answer that a text marks last. Answers that are marked side by side come back together.

    So "3, no wait: the answer is 4" gives 4, and a hedge between two boxes gives both.
    """
    if not _MAY_MARK.search(text.lower()):
        return None
    marked = sorted(_tagged(text)) or sorted([*_boxed(text), *_labelled(text)], key=lambda one: (one[1], -one[0]))
    if not marked:
        return None
    if (bare := _BARE_THEN_NEXT_QUESTION.match(text)) and bare.end() < marked[0][0]:
        return Marked(bare[1], bare.end(1))
    if runs_on := _NEXT_QUESTION.search(text, marked[0][1]):  # a base model invents the next example
        marked = [one for one in marked if one[0] < runs_on.start()]
    start, end, answer = marked.pop()
    if retracted := _RETRACTS.search(text, end):
        return Marked(text[retracted.end() :].strip(), len(text))
    if retracted := _RETRACTS.search(answer):  # "A. Wait, no: B" is one sentence, as if A were an initial
        answer = answer[retracted.end() :].strip() or answer
    if alternative := _ALTERNATIVE.match(text, end):
        answer += " " + alternative[0].lstrip(" \n$.,;(")
    answers = [answer]
    for before, until, other in reversed(marked):
        if until <= start:
            if not _ONLY_JOINS.fullmatch(text, until, start):
                break
            if other.rstrip(".") != answers[-1].rstrip("."):
                answers += [other + (" or" if re.search(OR, text[until:start]) else ",")]
            start = before
    return Marked(" ".join(reversed(answers)), alternative.end() if alternative else end)


def _tagged(text: str) -> Iterator[tuple[int, int, str]]:
    for found in _TAGGED.finditer(text):
        yield found.start(), found.end(), unboxed(found[2] or found[3] or "").strip()


def _labelled(text: str) -> Iterator[tuple[int, int, str]]:
    markers = [
        one for one in _MARKER.finditer(text) if not _ABOUT_ANOTHER.search(text, max(0, one.start() - 20), one.start())
    ]
    for marker, limit in zip(markers, [*(one.start() for one in markers[1:]), len(text)], strict=False):
        sentence = _SENTENCE.match(text, marker.end(), limit)
        said = sentence[1].strip() if sentence else ""
        # "Answer:" at the very start of several sentences only repeats the prompt's last word.
        is_heading = (
            not marker.start() and marker[0].endswith(":") and len(said.split(",")[0].split()) > _LONGEST_PHRASE
        )
        if is_heading and sentence and text[sentence.end() : limit].strip():
            continue
        if (
            sentence
            and said.strip("$\\[")
            and not (_BOX.search(said) or (marker[0].rstrip()[-1].isalpha() and _REMARKS.match(said)))
        ):
            yield marker.start(), sentence.end(), said


def _boxed(text: str) -> Iterator[tuple[int, int, str]]:
    end = 0
    for box in _BOX.finditer(text):
        if box.start() >= end:
            if (end := closing_brace(text, box.end())) > len(text):
                return
            if inside := text[box.end() : end - 1].strip():  # a prompt's own "\boxed{}" is often repeated
                yield box.start(), end, inside


def closing_brace(text: str, start: int) -> int:
    """Returns the offset after the brace that closes a group, or one past the text if none does."""
    depth = 1
    for brace in re.compile(r"\\.|[{}]").finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return brace.end()
    return len(text) + 1


def unboxed(text: str) -> str:
    """Returns the text with each `\\boxed{x}` as `x`."""
    pieces, done = [], 0
    for start, end, inside in _boxed(text):
        pieces += [text[done:start], inside]
        done = end
    return "".join(pieces) + text[done:]
