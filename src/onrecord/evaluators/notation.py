"""Code and formulas, in which every symbol counts, and the LaTeX that models write them in."""

import re
from functools import lru_cache

from onrecord.evaluators.final_answers import unboxed
from onrecord.evaluators.script import plain

_SPELLINGS = {
    **dict.fromkeys([r"\cdot", r"\times", "×", "·", "⋅"], "*"),
    **dict.fromkeys([r"\le", r"\leq", "≤"], "<="),
    **dict.fromkeys([r"\ge", r"\geq", "≥"], ">="),
    **dict.fromkeys([r"\ne", r"\neq", "≠"], "!="),
    **dict.fromkeys([r"\dfrac", r"\tfrac"], r"\frac"),
    **dict.fromkeys([r"\left", r"\right", r"\displaystyle", r"\!", r"\(", r"\)", r"\[", r"\]"], ""),
    **dict.fromkeys([r"\,", r"\;", r"\ ", r"\quad"], " "),
    r"\pi": "π",
    r"\infty": "∞",
    r"\pm": "±",
    r"\cup": "∪",
    r"\cap": "∩",
    r"\sqrt": "√",
    r"\div": "/",
    "÷": "/",
    r"\%": "%",
    r"\$": "$",
    r"\{": "{",
    r"\}": "}",
    "{,}": ",",
    r"^\circ": "°",
    r"^{\circ}": "°",
}
_COMMAND = re.compile(r"\^\{?\\circ(?:(?<=\{\\circ)\})?|\\[A-Za-z]+|\\.|\{,\}|[×·⋅≤≥≠÷]")
_IS_LATEX = re.compile(
    r"\\(?:[dt]?frac|sqrt|boxed|text|math|left|cdot|times|circ|infty|pi\b|pm\b|[lgn]eq?\b|cup|div|[%,!{]|\$\d)"
    r"|\\[(\[][^\n]{0,200}?\\[)\]]|^\\\[$|\{,\}|[×·⋅≤≥≠÷]|\^\{",
    re.MULTILINE,
)
_DOLLARS = re.compile(r"\$\$([^$]+)\$\$|(?<![\\\w])\$(?=\S)((?:\\\$|[^$\n])+?)(?<=[^\s\\(,/-])\$(?![\w{])")
_STYLED = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf|it)|mbox|operatorname) ?\{([^{}]*)\}")
_FRACTION = re.compile(r"(?:(?<=\d)( ?))?\\frac ?(?:\{(-?[\w.π]+)\}|(\d)) ?(?:\{([\d.]+|\w)\}|(\d))")
_BRACED_ATOM = re.compile(r"([\^_√])\{(-?\d+|\w)\}|(√)\((\d+|\w)\)")
_RAISED = re.compile("[⁰¹²³⁴-⁹⁻]+")
_LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")

_SYMBOLIC = re.compile(
    r"""[=<>^√±∞∪∩{}\\|~] | \w[(\[] | [\w)]\ ?(?:\+|\*\*?)\ ?[\w(] | \*\.\w | \A-?\d+[!xyzπ]\Z
      | \A__\w+__\Z | [(\[]\ ?-?[\w./]+,\ ?-?[\w./]+\ ?[)\]]
      | (?<![\w-])(?:--?|!)[A-Za-zπ(] | \b(?:\d*[a-z]\ ?[-/]\ ?(?:[a-z]|\d+)|\d+\ ?[-/]\ ?[a-z])\b(?!-) | &&
      | ^(?i:select\ .*\ from|insert\ into|delete\ from)\ """,
    re.VERBOSE,
)
_PROSE = re.compile(r"(?<![\w'\"])(?:[^\W\d_A-Z]{2,},? ){4}")
_CODE_OPENS = re.compile(r"\s*(?:(?i:select|insert|update|delete|with)\s.*\b(?i:from|into|set)\b|def |class |import )")
_SYMBOL = re.compile(
    r"""(?<![\w)'])(?:"[^"\n]*"|'[^'\n]*') | \d+(?:\.\d+)? | \\?[^\W\d]\w* | [=!]==?
      | [<>]= | <> | && | \|\| | \*\* | // | \S""",
    re.VERBOSE,
)
_AFTER_A_COMMAND = re.compile(r"(?<=\S -)[A-Za-z]")  # an option, as in ls -L
_CONTINUING = re.compile(r"where|and|or|join|inner|left|group|order|having|limit|union|[(\[=]")
_OPERATORS = {*"+-*/^%!~<>&|√±'_", "<=", ">=", "==", "!=", "<>", "===", "!==", "&&", "||", "**", "//", "not"}


@lru_cache(maxsize=256)
def without_latex(text: str) -> str:
    """Spells formulas as plain text, so that `$\\frac{1}{2}$` reads as `1/2`."""
    text = plain(text)
    if "$" in text:
        text = _DOLLARS.sub(lambda math: math[1] or math[2], text)
    if not text.isascii():
        text = _RAISED.sub(lambda power: "^" + power[0].translate(_LOWERED), text)
    if _IS_LATEX.search(text):
        text = _STYLED.sub(r"\1", _STYLED.sub(r"\1", unboxed(text)))
        text = _FRACTION.sub(_as_quotient, _COMMAND.sub(lambda found: _SPELLINGS.get(found[0], found[0]), text))
    return _BRACED_ATOM.sub(r"\1\2\3\4", text).strip() if "{" in text or "√" in text else text.strip()


def _as_quotient(fraction: re.Match[str]) -> str:
    space = "" if fraction[1] is None else " "  # after the whole part of a mixed number
    return f"{space}{fraction[2] or fraction[3]}/{fraction[4] or fraction[5]}"


def is_symbolic(text: str) -> bool:
    """Tells whether a text is code or a formula, and no sentence that merely has a symbol in it."""
    return bool(_SYMBOLIC.search(without_latex(text))) and bool(_CODE_OPENS.match(text) or not _PROSE.search(text))


def symbols(text: str, case_sensitive: bool) -> list[str]:
    """Returns the names, numbers and symbols of code. Spacing and a closing `;` or `.` are no part of it.

    Quoted text and a command's options keep their letter case. Where blocks are indented, a line keeps its depth.
    """
    lines = [line for line in without_latex(text).splitlines() if line.strip()]
    depths = [len(line) - len(line.lstrip()) for line in lines]
    ranks = sorted(set(depths)) if any(line.rstrip().endswith(":") for line in lines[:-1]) and any(depths) else []
    found = []
    for line, depth in zip(lines, depths, strict=True):
        found += [f"\n{ranks.index(depth)}"] if ranks and depth else []
        found += [one[0] if case_sensitive or _keeps_case(one) else one[0].casefold() for one in _SYMBOL.finditer(line)]
    return found[:-1] if found[-1:] in ([";"], ["."]) and len(found) > 1 else found


def _keeps_case(symbol: re.Match[str]) -> bool:
    return symbol[0][0] in "\"'" or bool(_AFTER_A_COMMAND.match(symbol.string, symbol.start()))


def goes_on(rest: list[str]) -> bool:
    """Tells whether the symbols after a piece of code continue it, as one more clause of a query does."""
    return bool(rest) and bool(_CONTINUING.fullmatch(rest[0]))


def after_symbols(given: list[str], wanted: list[str]) -> list[str] | None:
    """Returns what follows the wanted symbols, or None if they do not stand in a row, or only as an operand."""
    text, part = "\0".join(["", "", *given, "", ""]), "\0".join(["", *wanted, ""])
    start = 0
    while (start := text.find(part, start + 1)) > 0:
        end = start + len(part)
        before, after = text[text.rfind("\0", 0, start) + 1 : start], text[end : text.find("\0", end)]
        is_multiple = before[:1].isdigit() and wanted[0][0] not in "[{" and len(wanted[0]) == 1  # 2x + 1
        if before not in _OPERATORS and after not in _OPERATORS and not is_multiple:
            return text[end:].split("\0")[:-2]
    return None
