"""Text as clauses of content words, with their numbers and negations, in a form that can be compared."""

import re
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, lru_cache
from itertools import pairwise

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.script import LETTER, UNSPACED, plain
from onrecord.evaluators.stems import stem

_GERMAN = re.compile(r"\b(?:der|das|und|ist|sind|nicht|wird|werden|eine?|für)\b")

_COUNTRY = re.compile(r"U(?<!\wU)(?:S\b|\.S\b\.?)")  # which is not "us"
_SHORT_DAY = re.compile(r"(?:Wed|Sat|Sun)(?:(?<=[-,&/]...)\b|(?=[-,&/:]| \d))")  # which are words too
_DAYS = {"Wed": "Wednesday", "Sat": "Saturday", "Sun": "Sunday"}
# A capital after one of these opens a statement, a step or a title, and makes no name.
_OPENING = re.compile(r"[:;|.!?(\"—→>•]|\s-\s")
_TITLE = re.compile(r"\b(Mrs?|Ms|Dr|Prof|St|[A-Z])\.")
_TWO_CLAUSES = re.compile(rf"(\b{known.VERB}[^;,]{{0,80}}?){known.AND_A_CLAUSE}")
_BREAK, _NOT, _NOT_THE_LAST = "<break", "<not", "<not the last"  # and "<dollar" after an amount


@dataclass(slots=True)
class Clause:
    words: list[str] = field(default_factory=list)  # stems and numbers, in order
    negated: set[str] = field(default_factory=set)  # those that a negator points at
    currencies: dict[str, str] = field(default_factory=dict)  # by number

    def quantities(self) -> list[tuple[str, str]]:
        """Returns each number, with its currency or else the word after it."""
        return [
            (word, self.currencies.get(word, after)) for word, after in pairwise([*self.words, ""]) if is_number(word)
        ]


def is_number(word: str) -> bool:
    return word[-1].isdigit()


def content_words(text: str) -> list[str]:
    return [word for clause in clauses(text) for word in clause.words]


def all_words(text: str) -> list[str]:
    """Returns every word, with the function words and nothing stemmed."""
    pattern = "[a-z]+|[0-9]+" if text.isascii() else rf"\d+|{LETTER}+|[{UNSPACED}]"  # the same, but faster
    return re.findall(pattern, plain(text).casefold())


def names(sentence: str) -> dict[str, str]:
    """Returns the content words that are written as proper names, each with its spelling."""
    if _GERMAN.search(sentence):  # every noun has a capital
        return {}
    text = plain(sentence)
    after_label = text[text.find(":", 0, 40) + 1 :]  # so has "Claim Limit: ..."
    parts = _OPENING.split(_TITLE.sub(r"\1", after_label))
    written = [word for part in parts for word in re.findall(r"[^\W\d_]+", part)[1:]]
    capitals = (word for word in written if word[0].isupper() and len(word) > 1 and f"°{word}" not in sentence)
    return {found: word for word in capitals for found in _word(word.casefold()) if found[0] != "<"}


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Compiles two patterns. One finds tokens. The other, slower for its groups, takes each distinct token apart."""
    spelled = list(known.NUMBER_WORDS)
    tens, units, scales = "|".join(spelled[-8:]), "|".join(spelled[1:10]), "|".join(known.SCALES)
    pattern = rf"""
          (?P<idiom> not\ (?:only|just) | not?\ (?:more|later|less|fewer)\ than | no\.(?:\ (?=\d)|\ $) | no\s*[,!]
                   | e\.g\. | i\.e\.
                   | ^no\ ?[.:—-] | (?:the|this|which)\ one\b | one\ (?:of|that|who|which|is|can|may|should)\b )
        | (?P<nobody> no\ one\b )
        | (?P<date> \d{{4}}-\d\d-\d\d(?!\d) )
        | (?P<hour> \d\d? ) (?: :(?P<minute> \d\d ) )? \ ? (?P<half> [ap] ) \.?m\b
        | (?P<number> (?: (?<![^\s(:=])(?<!\d\ )- )? (?P<currency> [$€£] )?
                      (?: \d{{1,3}}(?:\ \d{{3}})+(?!\d) | \d+(?:[.,]\d+)* | (?<![\w.])\.\d+ )
                    | (?:{tens})[-\ ](?:{units})\b | (?:{"|".join(spelled)})(?=\ (?:{scales})\b) )
          (?: (?:st|nd|rd|th|s)\b | \ ?(?P<scale> {scales} )\b | (?P<millions> m\b ) )?
        | (?P<unspaced> [{UNSPACED}가-힣]+ )
        | (?P<word> {LETTER}+ (?: (?<=n)\ ?'t\b )? )
        | (?P<stop> ; | ,\ and\b )
        | (?P<percent> % )
        """
    # Most tokens are plain words, so those are tried first.
    plain_word = rf"(?!(?:not?|[ei]|{'|'.join(spelled)})\b|(?:the|this|which)\ one\b) [a-z]++ (?=[,.]|\ [^']|$)"
    ungrouped = re.sub(r"\?P<\w+>", "?:", pattern)
    return re.compile(rf"\ *+ ( {plain_word} | {ungrouped} )", re.VERBOSE), re.compile(pattern, re.VERBOSE)


def clauses(sentence: str) -> list[Clause]:
    sentence = _SHORT_DAY.sub(lambda day: _DAYS[day[0]], _COUNTRY.sub("USA", plain(sentence))).casefold()
    if "not" in sentence or "n't" in sentence:  # "fire is covered and flood is not"
        sentence = _TWO_CLAUSES.sub(r"\1; ", sentence)
    found = [clause := Clause()]
    negating = False
    for token in [*_patterns()[0].findall(sentence), ";"]:
        for word in _read(token):
            if word[0] != "<":
                clause.words.append(word)
                if negating:
                    if token in known.LIGHT_VERBS:
                        continue
                    clause.negated.add(word)
                    negating = token.endswith("ly") or token in ("longer", "always", "ever")  # "not usually paid"
            elif word == _NOT:
                negating = not negating
            elif word == _NOT_THE_LAST:
                clause.negated.update(clause.words[-1:])
            elif word == _BREAK:
                if negating:  # "flood is not" has nothing after the negator
                    clause.negated.update(clause.words[-1:])
                found.append(clause := Clause())
                negating = False
            else:
                clause.currencies[clause.words[-1]] = word[1:]
    return [clause for clause in found if clause.words]


@lru_cache(maxsize=1 << 16)
def _read(token: str) -> tuple[str, ...]:
    """Returns the content words and markers that one token stands for."""
    if token.isascii() and token.isalpha():
        return _word(token)
    match = _patterns()[1].match(token)
    assert match
    match match.lastgroup:
        case "nobody":
            return (_NOT,)
        case "word":
            return _word(token)
        case "number" | "scale" | "millions":
            currency = match["currency"]
            number = _number(match["number"], "million" if currency and match["millions"] else match["scale"])
            return (number, f"<{stem(known.CURRENCIES[currency])}") if currency else (number,)
        case "date":
            year, month, day = map(int, token.split("-"))
            return str(year), stem(known.MONTHS[(month - 1) % 12]), str(day)
        case "half":
            hour = str(int(match["hour"]) % 12 + 12 * (match["half"] == "p"))
            return (hour, str(minute)) if (minute := int(match["minute"] or 0)) else (hour,)
        case "unspaced":
            return _unspaced(token)
        case "percent":
            return (stem("percent"),)
        case "stop":
            return (_BREAK,)
    return ()


def _word(word: str) -> tuple[str, ...]:
    if word in known.TRAILING_NEGATORS:
        return (_NOT_THE_LAST,)
    if word in known.NEGATORS or word.endswith("'t"):
        return (_NOT,)
    if word in known.OPPOSITES:
        return _NOT, stem(known.OPPOSITES[word])
    if word in known.CONTRASTS:
        return (_BREAK,)
    if word in known.NUMBER_WORDS:
        return (known.NUMBER_WORDS[word],)
    if word in known.FUNCTION_WORDS or word in known.FRAMING_WORDS:
        return ()
    return (stem(known.SPELLINGS.get(word, word)),)


def _number(written: str, scale: str | None) -> str:
    """Gives 1,500, 1.500,00 and 1.5 thousand one spelling."""
    if written[-1].isalpha():
        written = str(sum(int(known.NUMBER_WORDS[part]) for part in re.split("[- ]", written)))
    digits = re.sub("[$€£ ]", "", written)
    if re.fullmatch(r"-?[1-9]\d{0,2}((\.\d{3}){2,}(,\d+)?|\.\d{3},\d+)|-?\d+,\d\d?", digits):
        digits = digits.replace(".", "").replace(",", ".")
    digits = digits.replace(",", "")
    if digits.count(".") > 1 or len(digits) > 24:  # a version, a date or an identifier
        return digits
    return f"{Decimal(digits).scaleb(known.SCALES[scale] if scale else 0).normalize():f}"


_UNSPACED_MARKER = re.compile(
    "(" + "|".join(sorted(w for w in known.NEGATORS | known.TRAILING_NEGATORS | known.CONTRASTS if w >= "\u3041")) + ")"
    "|什么|什麼|多少|[\u3041-\u309f的了吗嗎呢是哪谁誰何]"
)


def _unspaced(run: str) -> tuple[str, ...]:
    """Splits a script without spaces into overlapping pairs of characters, which stand for words.

    Particles separate them.
    """
    words: list[str] = []
    for place, part in enumerate(_UNSPACED_MARKER.split(run)):
        if part and place % 2:
            words += _word(part)
        elif part:
            words += [part[start : start + 2] for start in range(max(len(part) - 1, 1))]
    return tuple(words)
