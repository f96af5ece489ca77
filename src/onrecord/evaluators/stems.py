"""One spelling for the forms of a word, and different ones for different words."""

import re
import unicodedata
from functools import lru_cache
from importlib import import_module

# A word alone tells its script, but not its language. Each of these scripts has one main language with a stemmer.
_LANGUAGES = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
    "ARMENIAN": "armenian",
}
_FORMS = """
    pay/paid buy/bought sell/sold send/sent spend/spent lend/lent build/built make/made take/took/taken
    give/gave/given write/wrote/written begin/began/begun choose/chose/chosen hold/held keep/kept lose/lost
    win/won steal/stole/stolen break/broke/broken grow/grew/grown child/children woman/women
"""
_IRREGULAR = {form: forms.split("/")[0] for forms in _FORMS.split() for form in forms.split("/")}
_LONGEST = 40  # letters; anything longer is an identifier or noise
_DOER = re.compile(r"(\w{3,}(?:er|ator))(?:[nsy]|ed|ings?|ies)?")  # "deliver" looks like one, so its forms follow it
_BRITISH = re.compile(r"(?<=\w{4})is(?=(?:e[sdr]?|ing|ations?)$)|(?<=\w{3})our(?=(?:s|ed|ing|ites?|able)?$)")
# What the English stemmer leaves of the plural and gender endings of other languages in the Latin alphabet.
_FOREIGN_ENDING = re.compile(r"(?<=\w{6})(?:e[mn]|[ao]s?)$")


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """Returns the Snowball stem of a word in lower case. A doer keeps its ending: the insurer is not the insured."""
    if len(word) > _LONGEST:
        return word
    if not word.isascii():
        if language := _LANGUAGES.get(unicodedata.name(word[0], "").partition(" ")[0]):
            return _snowball(language, word)
        word = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word)) or word
    word = _BRITISH.sub(lambda found: "iz" if found[0] == "is" else "or", _IRREGULAR.get(word, word))
    if doer := _DOER.fullmatch(word):
        return doer[1]
    return _FOREIGN_ENDING.sub("", _snowball("english", word))


def _snowball(language: str, word: str) -> str:
    """Stems with the package's own code. Its `stemmer` would use any PyStemmer that is installed, with other stems."""
    stemmer = getattr(import_module(f"snowballstemmer.{language}_stemmer"), f"{language.title()}Stemmer")
    return str(stemmer().stemWord(word)) or word  # a stemmer has state, so threads share none
