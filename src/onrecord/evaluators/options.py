"""Reads the options of a multiple-choice question, and which of them an answer chooses."""

import re
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any, NamedTuple

from onrecord.domain.values import as_text
from onrecord.evaluators.final_answers import OR
from onrecord.evaluators.notation import without_latex
from onrecord.evaluators.phrases import Wording
from onrecord.evaluators.reading import Said

Options = dict[str, str]  # label -> text

_ALPHABETS = (ascii_uppercase, "АБВГДЕ")
_USUAL_LABELS = "ABCDEFGHJАБВГД"  # where the question does not list its options; "I" is mostly a word
_FEW_WORDS = 2  # as in "it is either"; a clause with more is about something else
_COLUMNS = ("choices", "options")
_OWN_COLUMN = re.compile(r"(?:OPTION|CHOICE)[ _]?([A-J])")  # a bare `A` is as often a candidate's answer
_L = "[A-Za-zА-Еа-е]"
_APART = r"[A-Za-zÀ-ɏА-я\d_]"
_LISTED = re.compile(rf"(?<!{_APART})(?<!\w\.)[(\[]?({_L})(?:[)\]、]|[.:](?!\w\.|[a-z]))\.?\s*")
_NUMBERED = re.compile(r"^ *\(?(\d\d?)[.)] +(.+)", re.MULTILINE)
_OPTION = (
    r"(?:(?:the |die |la )?(?:option|choice|letter|answer|antwort|opción|opção|opzione|réponse|вариант)s?:? |选项?)"
)
_LABEL = re.compile(rf"(?<!{_APART}){_L}(?!{_APART})")
_JOINER = rf"(?:[\s,;/&+、()\[\]]|and\b|und\b|et\b|和|{OR})"
_ONLY_LABELS = re.compile(
    rf"""[\s"'(\[]*(?:both |either )?{_OPTION}?\(?{_L}"""
    rf"""(?:{_JOINER}+{_OPTION}?{_L}(?!{_APART})){{0,25}}[\s"')\].。!]*(?:です。?)?""",
    re.IGNORECASE,
)
_LEADING = re.compile(
    rf"[ \t>#-]*(?i:{_OPTION})?[(\[]?({_L})(?:[)\]、。]|[.:,](?!\S)|(?= [-—(]| because\b| *$))[.:]?\s*(.*)"
)
_MENTION = re.compile(
    rf"(?<!{_APART})(?<![°'.-])(?!I (?!is\b)[a-z])"
    r"(?!A (?!(?:is|and|or|because|seems|looks|would|as|ist|est|es|oder|ou)\b)[^\W\d_])"
    rf"([A-ZА-Е])(?!{_APART}|['+#-]|\.\w)|(?:\(|(?i:option ))([a-z])\b(?!')"
)
_CLAUSE_END = re.compile(
    r"(?<![A-Z])[.!?](?:\s|$)|(?<=[A-Z])\. (?=[A-Z]\b|I )|[;\n。，]"
    r"|\b(?:but|so|because|since|while|whereas|therefore|aber|sondern|weil)\b"
    r"|,? (?=rather than|instead of|(?:not|nicht) \(?[A-Z]\b)|, (?=not\b|the\b|and [A-Z] is)"
)
_REJECTS = re.compile(
    r"\b(?:not|neither|nor|incorrect[eo]?|wrong|rule[ds]? out|eliminated?"
    r"|rather than|instead of|cannot|falsch|nicht|pas)\b"
    r"|n't\b|不|错",
    re.IGNORECASE,
)
_AFFIRMS = re.compile(
    r"\b(?:correct[aoe]?|right|best|choose|pick|select|go with|answer|leaves|actually|richtig|bonne)\b|正确|选",
    re.IGNORECASE,
)
_WAVERS = re.compile(r"\b(?:maybe|perhaps|possibly|could (?:also )?be|might (?:also )?be|vielleicht)\b", re.IGNORECASE)
_OFFERS = re.compile(rf"(?<![^\W\d])(?!of\b|o\b(?! [A-Z]\b)|か)(?:{OR})|或|还是", re.IGNORECASE)
_ASKS_FOR_THE_ODD_ONE = re.compile(r"\b(?:not|except|incorrect|false|nicht)\b", re.IGNORECASE)


class Choice(NamedTuple):
    labels: frozenset[str]
    hedged: bool = False  # the labels are alternatives, and not several right options
    is_stated: bool = True  # else a label is only mentioned, as the C of "vitamin C"


def options_of(question: str, row: Mapping[str, Any]) -> Options:
    """Returns the options that a question lists, or else those of a column `choices` or `options`, or one each."""
    marks = list(_LISTED.finditer(question))
    for alphabet in _ALPHABETS:
        run: list[re.Match[str]] = []
        best = run
        for mark in marks:  # the last list counts, since examples may come before it
            if mark[1].upper() == alphabet[0]:
                run = [mark]
            elif (
                run
                and mark[1].upper() == alphabet[len(run) : len(run) + 1]
                and mark[1].isupper() == run[0][1].isupper()
            ):
                run.append(mark)
                best = run
        if best:
            ends = [*(mark.start() for mark in best[1:]), len(question)]
            texts = (question[mark.end() : end].partition("\n")[0] for mark, end in zip(best, ends, strict=True))
            return {label: text.strip(" ,;?").removesuffix(" or") for label, text in zip(alphabet, texts, strict=False)}
    return next((found for name in _COLUMNS if (found := _in_column(row.get(name)))), None) or _in_own_columns(row)


def _in_own_columns(row: Mapping[str, Any]) -> Options:
    found = {named[1]: as_text(text) for key, text in row.items() if (named := _OWN_COLUMN.fullmatch(key.upper()))}
    return found if found.keys() >= {"A", "B", "C"} else {}


def _in_column(listed: Any) -> Options:
    if isinstance(listed, Mapping):
        if isinstance(listed.get("text"), list):
            return _in_column(listed["text"])
        return {key.upper(): as_text(text) for key, text in listed.items() if _LABEL.fullmatch(key)}
    if not isinstance(listed, list):
        return {}
    texts = list(map(as_text, listed))
    labelled = options_of("\n".join(texts), {})
    return labelled if len(labelled) == len(texts) else dict(zip(ascii_uppercase, texts, strict=False))


def number_chosen(text: str, question: str) -> str | None:
    """Returns the number of the option that a text spells out, where a question numbers its options line by line."""
    for number, option in _NUMBERED.findall(question):
        if Wording(text).is_same(f"{number}. {option}") or (
            Wording(text).is_same(option) and not re.search(r"\d", text)
        ):
            return str(number)
    return None


def labels_meant(expected: str, options: Options) -> frozenset[str]:
    """Returns the options that an expected value names, by label or by text. Other values name none."""
    if not options and len(expected) > 20:
        return frozenset()
    known = options or _USUAL_LABELS
    if _ONLY_LABELS.fullmatch(expected) and (labels := _labels_in(expected)) <= set(known):
        return labels
    if options and (named := _named(expected, options, run_together=True)):
        return named
    return frozenset()


def _labels_in(text: str) -> frozenset[str]:
    return frozenset(label.upper() for label in _LABEL.findall(re.sub(r" o (?=\w)", " ", text)))


def _named(text: str, options: Options, *, run_together: bool = False) -> frozenset[str]:
    """Returns the option that a text spells out, as "Whale" or "B. Whale", or several run together, as "AC"."""
    wording, leading = Wording(text), _LEADING.fullmatch(text)
    if labels := frozenset(label for label, option in options.items() if option and wording.is_same(option)):
        return labels if len(labels) == 1 else frozenset()
    if leading and (option := options.get(leading[1].upper())) and Wording(leading[2]).is_same(option):
        return frozenset(leading[1].upper())
    is_run = run_together and list(text) == sorted(set(text)) and set(text) <= options.keys()
    return frozenset(text if is_run else "")


def choice_in(said: Said, options: Options, question: str) -> Choice | None:
    """Returns what an answer chooses, or None if it chooses nothing."""
    for text in filter(None, dict.fromkeys([said.final, said.conclusion])):
        if choice := _choice(without_latex(text), options, question):
            return choice
    return None


def _choice(text: str, options: Options, question: str) -> Choice | None:
    known = set(options or _USUAL_LABELS)
    if _ONLY_LABELS.fullmatch(text) and (labels := _labels_in(text)) <= known:
        return Choice(labels, len(labels) > 1 and bool("/" in text or _OFFERS.search(text)))
    if options and (labels := _named(text, options, run_together=True)):
        return Choice(labels)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    led = [one if one and one[1].upper() in known else None for one in map(_LEADING.fullmatch, lines)]
    if lines and (closing := led[-1]) and _stands_apart(closing, led[:-1]):
        return _stated(closing, lines[-1], options, question)
    if lines and (opening := led[0]) and _stands_apart(opening, [] if _explains(lines, led) else led[1:]):
        return _stated(opening, text, options, question)
    found = _Mentions.of(text, options, question)
    if not (labels := frozenset(found.affirmed | found.wavering if found.affirmed else found.standing)):
        return None
    is_hedged = len(labels) > 1 and bool(found.wavering or not found.affirmed)
    return Choice(labels, is_hedged, is_stated=bool(options or found.affirmed))


def _explains(lines: list[str], led: list[re.Match[str] | None]) -> bool:
    """Tells whether the second line starts to explain the first, so that later labels belong to the explanation."""
    return len(lines) > 1 and not led[1] and (lines[1].endswith(":") or not lines[0].startswith(("A", "(A")))


def _stands_apart(line: re.Match[str], others: list[re.Match[str] | None]) -> bool:
    """Tells whether a line that opens with a label is the choice, and not one of the options gone through in turn."""
    listed = {other[1]: other[2] for other in others if other}
    is_in_turn = listed and line[1] not in listed and (line[2] or not all(listed.values()))
    return not is_in_turn and not _REJECTS.match(line[2])


def _stated(line: re.Match[str], text: str, options: Options, question: str) -> Choice:
    """Returns the label that a line opens with, and any other that the text goes on to offer."""
    found = _Mentions.of(text, options, question)
    rest = _CLAUSE_END.split(line[2], maxsplit=1)[0]
    labels = {line[1].upper(), *found.affirmed, *found.wavering, *_named(rest, options)}
    if _ONLY_LABELS.fullmatch(rest):
        labels |= _labels_in(rest)
    if not _other_words(line[2], options):  # "A. Shark B. Whale"
        labels |= _Mentions.of(line[2], options, question).standing
    return Choice(frozenset(labels), hedged=len(labels) > 1)


class _Mentions(NamedTuple):
    affirmed: set[str]  # called right
    wavering: set[str]  # offered as a possibility
    standing: set[str]  # named, and not rejected

    @classmethod
    def of(cls, text: str, options: Options, question: str) -> "_Mentions":
        affirmed, wavering, by_label, by_text = set[str](), set[str](), set[str](), set[str]()
        negation_chooses = _ASKS_FOR_THE_ODD_ONE.search(question)
        for clause in dict.fromkeys(_CLAUSE_END.split(text)):
            labels = {(found[1] or found[2]).upper() for found in _MENTION.finditer(clause)}
            labels &= set(options or _USUAL_LABELS)
            named = _texts_in(clause, options)
            if _REJECTS.search(clause) and (labels or not negation_chooses):
                continue
            affirms = _AFFIRMS.search(clause)
            if _OFFERS.search(clause) and (affirms or _other_words(clause, options) <= _FEW_WORDS):
                labels |= named
                wavering |= labels
            elif _WAVERS.search(clause):
                wavering |= labels or (set() if _other_words(clause, options) > _FEW_WORDS else named)
            elif affirms:
                affirmed |= labels or named
            by_label |= labels
            by_text |= named
        return cls(affirmed, wavering, by_label | wavering or by_text)


def _other_words(clause: str, options: Options) -> int:
    """Counts the words of a clause that are neither an option's, nor a label, nor "and"."""
    own = {token for text in options.values() for token in Wording(text).tokens}
    return sum(len(token) > 2 and token not in own and token != "and" for token in Wording(clause).tokens)


def _texts_in(clause: str, options: Options) -> set[str]:
    """Returns the options whose text a clause holds, but for one that is only part of another's."""
    if not options:
        return set()
    wording = Wording(clause)
    held = {label: option for label, option in options.items() if option and wording.holds(option)}
    return {
        label
        for label, option in held.items()
        if not any(other != option and Wording(other).holds(option) for other in held.values())
    }
