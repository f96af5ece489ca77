"""Telling a secret from ordinary text, and taking it out. A false alarm alters evidence, so be precise."""

import json
import re
from collections.abc import Iterable, Mapping

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 8

URL_PASSWORD = re.compile(r"""(?<=://)[^\s/:@"']*:(?P<secret>[^\s/?#"']+)@""")

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# The last word says what a name holds: `token_url` and `api_key_env` hold no secret.
_SECRET_NAME = re.compile(
    r"(?:(?:api|access|account|admin|app|auth|client|encryption|license|master|private|secret|signing"
    r"|subscription)_?keys?|secrets?|token|password|passwd|passphrase|authorization|credentials?"
    r"|(?:db|smtp)_(?:pass|pwd))"
    r"(?:_(?:backup|base|dev|live|new|old|primary|prod|production|secondary|staging|test|value|v))*$"
)
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}")
_PLACEHOLDER = re.compile(
    r"(?:(?:api|change|dummy|here|key|lm|me|needed|no|not|password|required|set|studio|token|used|your)"
    r"(?:[-_ ]|$))+",
    re.IGNORECASE,
)
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)?(?:[/\\][\w.-]+)+[/\\]?")
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9/]{32,}")  # may begin with a slash, like a path


def words_of(name: str) -> list[str]:
    """`xApiKey`, `X-API-Key` and `x_api_key_2` all give x, api, key."""
    return [word.lower() for word in _WORD.findall(name)]


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search("_".join(words_of(name))) is not None


def is_secret_variable(name: str) -> bool:
    """In the environment, unlike in code, any `…_KEY` is taken for a credential."""
    return is_secret_name(name) or words_of(name)[-1:] in (["key"], ["pass"], ["pat"])


def could_be_secret(value: str) -> bool:
    """False for what is short, a path or a placeholder."""
    is_path = _PATH.fullmatch(value) and not _BASE64.fullmatch(value)
    return len(value) >= MIN_SECRET_LENGTH and not is_path and not _PLACEHOLDER.fullmatch(value)


def secret_values(environ: Mapping[str, str]) -> list[str]:
    """The values of secret-named variables, and the passwords in any variable's URL.

    A plain word is left out: removing it wherever it occurs would damage ordinary text.
    """
    values = {value.strip() for name, value in environ.items() if is_secret_variable(name)}
    values |= {found["secret"] for value in environ.values() for found in URL_PASSWORD.finditer(value)}
    return sorted(value for value in values if could_be_secret(value) and not _PLAIN_WORD.fullmatch(value))


def redact(text: str, secrets: Iterable[str]) -> str:
    """The text with each secret replaced, whether it is written plainly or as in a JSON string."""
    present = {
        spelling for secret in secrets if secret for spelling in _spellings(secret) if spelling in text
    }
    if not present:
        return text
    longest_first = sorted(present, key=len, reverse=True)  # one secret may begin with another
    return re.sub("|".join(map(re.escape, longest_first)), REDACTED, text)


def _spellings(secret: str) -> set[str]:
    escaped = {json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    return {secret, *escaped, *(spelling.replace("/", "\\/") for spelling in escaped)}
