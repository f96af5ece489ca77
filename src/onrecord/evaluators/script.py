"""What must be known of writing systems before text can be cut into words."""

import re
import unicodedata

# Combining marks, which \w leaves out: accents, Hebrew and Arabic vowels, the Indic scripts but their stops.
MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
# Written without spaces between words: Thai, Lao, Burmese, Khmer, kana and Han.
UNSPACED = "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uf900-\ufaff"
LETTER = rf"(?:[^\W\d_{UNSPACED}]|[{MARKS}])"

_TYPOGRAPHY = str.maketrans("‘’ʼ“”−‐‑‒–", "'''\"\"-----", "\u00ad\u200b\u2060\ufeff")
_RAISED_OR_FRACTION = re.compile("([\u00b2\u00b3\u00b9\u00bc-\u00be\u2070-\u207b\u2150-\u215f]+)")


def plain(text: str) -> str:
    """Gives characters that read alike one spelling. Powers and fractions stay, since 2² is not 22."""
    if text.isascii():
        return text
    parts = _RAISED_OR_FRACTION.split(text)
    parts[::2] = [unicodedata.normalize("NFKC", part) for part in parts[::2]]
    return "".join(parts).translate(_TYPOGRAPHY)


def is_latin(text: str) -> bool:
    """Tells whether at least half of the letters are of the Latin alphabet."""
    letters = [character < "\u0250" for character in text if character.isalpha()]
    return 2 * sum(letters) >= len(letters)
