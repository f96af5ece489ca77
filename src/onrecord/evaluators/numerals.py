"""Finds the numbers in a text, in digits or in words, with their exact values."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

from onrecord.evaluators.script import UNSPACED

_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty",
    "null eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf dreizehn vierzehn fünfzehn sechzehn siebzehn "
    "achtzehn neunzehn zwanzig",
    "zéro - deux trois quatre cinq six sept huit neuf dix onze douze treize quatorze quinze seize - - - vingt",
    "cero uno dos tres cuatro cinco seis siete ocho nueve diez once doce trece catorce quince - - - - veinte",
    "ноль один два три четыре пять шесть семь восемь девять десять",
)
_TENS = (
    "thirty forty fifty sixty seventy eighty ninety",
    "dreißig vierzig fünfzig sechzig siebzig achtzig neunzig",
    "trente quarante cinquante soixante",
    "treinta cuarenta cincuenta sesenta setenta ochenta noventa",
)
_WORDS = {word: value for words in _COUNTING for value, word in enumerate(words.split()) if word != "-"}
_WORDS |= {word: 30 + 10 * place for words in _TENS for place, word in enumerate(words.split())}
_ENGLISH = {*_COUNTING[0].split(), *_TENS[0].split()}
_SCALES = {
    word: 10**power
    for power, words in {
        2: "hundred hundert",
        3: "thousand tausend mille mil тысяч тысячи 千",
        4: "万 萬 만",
        5: "lakh lakhs",
        6: "million millions millionen mio millón millones milioni milhões млн миллион миллиона миллионов",
        7: "crore crores",
        8: "亿 億 억",
        9: "billion bn milliard milliards milliarde milliarden mrd млрд",
        12: "trillion",
    }.items()
    for word in words.split()
} | {"dozen": 12}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9}
_HAN_DIGITS = dict(zip("〇零一二两三四五六七八九", (0, 0, 1, 2, 2, 3, 4, 5, 6, 7, 8, 9), strict=True))
_HAN_SCALES = {"十": 10, "百": 100, "千": 1000, "万": 10**4, "亿": 10**8, "億": 10**8}
_CURRENCIES = {
    word: sign
    for sign, words in {
        "$": "usd dollar dollars dólares",
        "€": "eur euro euros",
        "£": "gbp",
        "¥": "jpy cny yen yuan 元 円",
        "₹": "inr rupees",
        "¢": "cent cents",
    }.items()
    for word in (sign, *words.split())
}
_PERCENT = r"%|per\ ?cent\b|prozent\b|pour\ ?cent\b|por\ ciento\b|процент\w*"
_EDGE = rf"[^\W{UNSPACED}가-힣]"  # what joins a number to a name, as in B12


def _any_of(words: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(words, key=lambda word: (-len(word), word))))


_SPELLED = _any_of(_WORDS)
_NUMERAL = re.compile(
    rf"""
    (?=[-+$€£¥₹.\d¼-¾⅐-⅞〇零一二两三四五六七八九十]|\b\w) (?<!{_EDGE}) (?<!\d[.,:/])
    (?: (?P<code> \d+(?:[:.]\d+){{2,}}(?<!\.\d{{3}})(?![\d,]) | \d+:\d+ | \d+(?:[-/]\d+){{2,}} | [a-z]+-\d+ )
    | (?P<sign> (?<![)%])[-+] | minus\ | negative\ )? (?P<currency> [$€£¥₹]\ ? )? (?P<later_sign> (?<=[$€£¥₹])- )?
      (?: (?:(?P<whole> \d{{1,9}} )\ )? (?P<above> \d{{1,30}} ) \ ?/\ ? (?P<below> \d{{1,30}} ) (?![.,]?\d)
        | (?P<before_part> \d{{0,9}} ) \ ? (?P<part> [¼-¾⅐-⅞] )
        | (?P<digits> \d{{1,3}}(?:[\ ']\d{{3}})+(?!\d)(?:[.,]\d+)? | \d+(?:[.,]\d+)* | (?<![.\w])\.\d+ )
          (?: (?: e | \ ?[*x]\ ?10\^ ) (?P<power> [-+]?\d{{1,3}} ) (?!\d) )?
        | (?P<words> (?:{_SPELLED}) (?:(?:[-\ ]|(?<=[dn])\ and\ |\ y\ )(?:{_SPELLED}|hundred|thousand|million))* \b )
        | (?P<han> [〇零一二两三四五六七八九十][〇零一二两三四五六七八九十百千万亿億]* ) )
      (?: \ ?(?P<scale> {_any_of(_SCALES)} )(?!{_EDGE}) | (?P<short> [kmb] )\b | (?:st|nd|rd|th)\b )?
      (?: \ ?(?P<percent> {_PERCENT} ) | \ ?(?P<later_currency> {_any_of(_CURRENCIES)} )(?!{_EDGE}) )? )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LONGEST = 400  # digits; anything longer is a name, to be compared as text
_GROUPED = r"[1-9]\d{{0,2}}(?:(?:{0}\d{{3}})+|(?:{0}\d\d)+{0}\d{{3}})(?:{1}\d+)?"
_COMMAS_GROUP, _POINTS_GROUP = re.compile(_GROUPED.format(",", r"\.")), re.compile(_GROUPED.format(r"\.", ","))
_DECIMAL_COMMA = re.compile(
    r"\b(?:der|das|und|ist|sind|wie|viele?|beträgt|kostet|es|le|les|est|sont|combien|une|el|los|las|cuánt[oa]s?|cuál"
    r"|quant[oaie]s?|è|é|são|het|een|hoeveel|jest|ile|[а-я]{2,})\b"
)
_DECIMAL_POINT = re.compile(r"\b(?:the|is|are|was|of|and|how|what|it|to)\b")


class Numeral(NamedTuple):
    start: int
    end: int
    value: Fraction | None  # None for a name such as 007
    unit: str = ""  # a currency's sign, or %
    other_value: Fraction | None = None  # where the comma and the point swap roles
    in_words: bool = False


def uses_decimal_comma(text: str) -> bool:
    """Tells whether a text is in a language that writes one and a half as 1,5."""
    text = text[:2000].lower()
    return len(_DECIMAL_COMMA.findall(text)) > len(_DECIMAL_POINT.findall(text))


def numerals(text: str, decimal_comma: bool = False) -> Iterator[Numeral]:
    """Yields each number in a text that has no LaTeX. Dates, times, versions and names such as COVID-19 are none."""
    is_foreign = decimal_comma or len(text.split(maxsplit=2)) == 1  # "once" and "elf" are English words too
    for found in _NUMERAL.finditer(text):
        if found["code"] or (
            found["words"] and not (is_foreign or re.split("[- ]", found["words"])[0].lower() in _ENGLISH)
        ):
            continue
        values = _values(found, decimal_comma)
        if not values and "," in (found["digits"] or ""):  # a list, as in 1,2,3
            for item in re.compile(r"[^,]{1,400}").finditer(text, *found.span("digits")):
                yield Numeral(*item.span(), next(iter(_readings(item[0], False)), None))
            continue
        currency = (found["currency"] or found["later_currency"] or "").strip().lower()
        unit = "%" if found["percent"] else _CURRENCIES.get(currency, "")
        first, second, *_ = *(value * _factor(found) for value in values), None, None
        yield Numeral(*found.span(), first, unit, second, bool(found["words"] or found["han"]))


def _factor(found: re.Match[str]) -> Fraction:
    is_negative = (found["sign"] or "+") != "+" or found["later_sign"]
    short = found["short"] or ""
    # Without a currency, 5m is a length.
    scale = _SHORT_SCALES[short.lower()] if short and (found["currency"] or short in "kMB") else 1
    scale *= _SCALES.get((found["scale"] or "").lower(), 1)
    return Fraction(10) ** int(found["power"] or 0) * scale * (-1 if is_negative else 1)


def _values(found: re.Match[str], decimal_comma: bool) -> list[Fraction]:
    if found["digits"]:
        return _readings(found["digits"], decimal_comma)
    if found["part"]:
        above, below = map(int, unicodedata.normalize("NFKC", found["part"]).split("⁄"))
        return [int(found["before_part"] or 0) + Fraction(above, below)]
    if found["above"]:
        whole, above, below = (int(found[name] or 0) for name in ("whole", "above", "below"))
        is_sound = below and not (whole and above >= below) and not re.match(r"0\d", found["above"])
        return [whole + Fraction(above, below)] if is_sound else []
    if found["han"]:
        if _HAN_SCALES.keys().isdisjoint(found["han"]):  # a year is read out digit by digit
            return _readings("".join(str(_HAN_DIGITS[digit]) for digit in found["han"]), False)
        return _summed([_HAN_DIGITS.get(sign, 0) or -_HAN_SCALES.get(sign, 0) for sign in found["han"]], 10**4)
    words = [word for word in re.split("[- ]", found["words"].lower()) if word not in ("and", "y")]
    return _summed([_WORDS.get(word) or -_SCALES.get(word, 0) for word in words], 1000)


def _summed(parts: list[int], large: int) -> list[Fraction]:
    """Adds up the words of a number, of which the negative ones stand for scales. "Nineteen ninety" gives nothing."""
    total = group = units = 0
    for part in parts[:40]:
        if part >= 0:
            if units and part and (units % 10 or units < 20 or part >= 10):
                return []
            units += part
        elif -part >= large:
            total, group, units = total + ((group + units) or 1) * -part, 0, 0
        else:
            group, units = group + (units or 1) * -part, 0
    return [Fraction(total + group + units)]


def _readings(digits: str, decimal_comma: bool) -> list[Fraction]:
    """Returns what digits may stand for, the likelier value first. With a leading zero they are a name."""
    if not digits.isascii():
        digits = "".join(str(unicodedata.decimal(sign, sign)) for sign in digits)
    if len(digits) > _LONGEST or re.match(r"0\d", digits := re.sub("[ ']", "", digits)):
        return []
    spellings = []
    if _COMMAS_GROUP.fullmatch(digits) or re.fullmatch(r"\d*\.?\d+", digits):
        spellings.append(digits.replace(",", ""))
    if _POINTS_GROUP.fullmatch(digits) or re.fullmatch(r"\d+,\d+", digits):
        spellings.append(digits.replace(".", "").replace(",", "."))
    return list(map(Fraction, spellings[::-1] if decimal_comma else spellings))


def one_spelling(digits: str, decimal_comma: bool = False) -> str:
    """Gives 1,500 and 1500.00 the same spelling. Digits that are no number come back as they are."""
    values = _readings(digits, decimal_comma)
    return str(values[0]).replace("/", "÷") if values else digits
