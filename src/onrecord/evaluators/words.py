"""Text as clauses of content words, with their numbers and negations, in a form that can be compared."""

import re
import unicodedata
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache, lru_cache

from onrecord.evaluators import vocabulary as known
from onrecord.evaluators.script import LETTER, UNSPACED, plain

STEM_LENGTH = 6  # cutting words short is a stemmer for any language that inflects at the end
_ENDING = re.compile(r"(?<=\w{3})(?:(?:ie[sd]|y)|ings?|ed|es|ly|(?<![su])s|e)$")
_DOUBLED = re.compile(r"(?<=\w\w)([^\W\d])\1$")
_GERMAN = re.compile(r"\b(?:der|das|und|ist|sind|nicht|wird|werden|eine?|für)\b")


@dataclass(slots=True)
class Clause:
    words: list[str] = field(default_factory=list)  # stems and numbers, in order
    names: set[str] = field(default_factory=set)  # those that were written as proper names
    negated: set[int] = field(default_factory=set)  # places in `words` that a negator points at


def is_number(word: str) -> bool:
    return word[-1].isdigit()


def content_words(text: str) -> list[str]:
    return [word for clause in clauses(text) for word in clause.words]


def all_words(text: str) -> list[str]:
    """Function words too, and nothing stemmed."""
    return re.findall(rf"\d+|{LETTER}+|[{UNSPACED}]", plain(text).casefold())


@cache
def _token() -> re.Pattern[str]:
    tens, units = "|".join(list(known.NUMBER_WORDS)[-8:]), "one|" + "|".join(list(known.NUMBER_WORDS)[1:9])
    return re.compile(
        rf"""
          (?P<idiom> (?i: not\ (?:only|just) | not?\ (?:more|later|less|fewer)\ than
                        | ^\W*no(?=\s*[,.!:—-]) | no\.(?=\ ?\d) ) )
        | (?P<date> \d{{4}}-\d\d-\d\d(?!\d) )
        | (?P<number> (?: (?<![^\s(:=])-[$€£]? )?
                      (?: \d{{1,3}}(?:\ \d{{3}})+(?!\d) | \d+(?:[.,]\d+)* | (?<![\w.])\.\d+ )
                    | (?i: (?:{tens})[-\ ](?:{units})\b ) )
          (?: (?:st|nd|rd|th|s)\b | \ ?(?P<scale> (?i:{"|".join(known.SCALES)}) )\b )?
        | (?P<unspaced> [{UNSPACED}가-힣]+ )
        | (?P<word> {LETTER}+ (?: (?<=[nN])\ ?'[tT]\b )? )
        | (?P<stop> ; | ,\ and\b )
        | (?P<percent> % )
        """,
        re.VERBOSE,
    )


def clauses(sentence: str) -> list[Clause]:
    sentence = plain(sentence)
    # Capitals mark no names in German, nor in a label such as "Claim Limit: ...".
    names_from = len(sentence) if _GERMAN.search(sentence) else sentence.find(":", 0, 40) + 3
    found = [Clause()]
    first = True
    for match in _token().finditer(sentence):
        clause = found[-1]
        for word in _read(match):
            if word == _BREAK:
                found.append(clause := Clause())
            elif word == _NOT:
                clause.negated.add(len(clause.words))
            elif word == _NOT_THE_LAST:
                clause.negated.add(max(len(clause.words) - 1, 0))
            else:
                clause.words.append(word)
                if match["word"] and match[0][0].isupper() and not first and match.start() >= names_from:
                    clause.names.add(word)
        first = False
    for clause in found:  # "flood is not" has nothing after the negator
        clause.negated = {min(place, len(clause.words) - 1) for place in clause.negated}
    return [clause for clause in found if clause.words]


_BREAK, _NOT, _NOT_THE_LAST = "<break>", "<not>", "<not the last>"


def _read(match: re.Match[str]) -> tuple[str, ...]:
    """The content words and markers that one token stands for."""
    match match.lastgroup:
        case "word":
            return _word(match[0])
        case "number" | "scale":
            return (_number(match["number"], match["scale"]),)
        case "date":
            year, month, day = map(int, match[0].split("-"))
            return str(year), stem(known.MONTHS[(month - 1) % 12]), str(day)
        case "unspaced":
            return _unspaced(match[0])
        case "percent":
            return (stem("percent"),)
        case "stop":
            return (_BREAK,)
    return ()


@lru_cache(maxsize=1 << 16)
def _word(written: str) -> tuple[str, ...]:
    word = written.casefold()
    if word in known.TRAILING_NEGATORS:
        return (_NOT_THE_LAST,)
    if word in known.NEGATORS or word.endswith("'t"):
        return (_NOT,)
    if word in known.CONTRASTS:
        return (_BREAK,)
    if word in known.NUMBER_WORDS:
        return (known.NUMBER_WORDS[word],)
    is_acronym = len(written) > 1 and written.isupper() and word in ("us", "it", "who")
    if not is_acronym and (word in known.FUNCTION_WORDS or word in known.FRAMING_WORDS):
        return ()
    return (stem(word),)


def stem(word: str) -> str:
    if not word.isascii():
        word = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word)) or word
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word))[:STEM_LENGTH]


def _number(written: str, scale: str | None) -> str:
    """One spelling for 1,500, 1.500,00 and 1.5 thousand."""
    if written[-1].isalpha():
        written = str(sum(int(known.NUMBER_WORDS.get(part, 1)) for part in re.split("[- ]", written.lower())))
    digits = re.sub("[$€£ ]", "", written)
    if re.fullmatch(r"-?[1-9]\d{0,2}((\.\d{3}){2,}(,\d+)?|\.\d{3},\d+)|-?\d+,\d\d?", digits):
        digits = digits.replace(".", "").replace(",", ".")
    digits = digits.replace(",", "")
    if digits.count(".") > 1 or len(digits) > 24:  # a version, a date or an identifier
        return digits
    return f"{Decimal(digits).scaleb(known.SCALES[scale.lower()] if scale else 0).normalize():f}"


_UNSPACED_MARKER = re.compile(
    "("
    + "|".join(sorted(w for w in known.NEGATORS | known.TRAILING_NEGATORS | known.CONTRASTS if w >= "\u3041"))
    + ")"
    "|什么|什麼|多少|[\u3041-\u309f的了吗嗎呢是哪谁誰何]"
)


def _unspaced(run: str) -> tuple[str, ...]:
    """With no spaces to go by, overlapping pairs of characters stand for words. Particles separate them."""
    words: list[str] = []
    for place, part in enumerate(_UNSPACED_MARKER.split(run)):
        if part and place % 2:
            words += _word(part)
        elif part:
            words += [part[start : start + 2] for start in range(max(len(part) - 1, 1))]
    return tuple(words)
