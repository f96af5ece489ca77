"""Telling a secret from ordinary text, and taking it out. A false alarm alters evidence, so be precise."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

REDACTED = "[redacted]"
MIN_SECRET_LENGTH = 8
_MAX_SECRET_LENGTH = 4096

URL_PASSWORD = re.compile(r"""(?<=://)[^\s/:@"']*:(?P<secret>[^\s/?#"']{1,256})@""")

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# The last word says what a name holds: `token_url` and `api_key_env` hold no secret.
_SECRET_NAME = re.compile(
    r"(?:(?:api|access|account|admin|app|auth|client|encryption|license|master|private|secret|signing"
    r"|subscription)_?keys?|secrets?|token|password|passwd|passphrase|authorization|credentials?"
    r"|(?:db|smtp)_(?:pass|pwd))"
    r"(?:_(?:backup|base|confirm|confirmation|dev|live|new|old|primary|prod|production|secondary|staging|test|value|v))*$"
)
_PLAIN_WORD = re.compile(r"[A-Z]?[a-z]{1,12}|[A-Z]{1,12}")
_PLACEHOLDER = re.compile(
    r"(?:(?:api|change|dummy|here|key|lm|me|needed|no|not|password|required|set|studio|token|used|your)"
    r"(?:[-_ ]|$))+",
    re.IGNORECASE,
)
_PATH = re.compile(r"(?:~|\.{1,2}|[A-Za-z]:)?(?:[/\\][\w.-]+)+[/\\]?")
_STARTS_AS_PATH = re.compile(r"[/~]|[A-Za-z]:\\")  # `pwd` also names a working directory
_BASE64 = re.compile(r"(?=.*[A-Z])(?=.*\d)[A-Za-z0-9/]{32,}")  # may begin with a slash, like a path
_KEY_SHAPES = {  # by how they begin, since looking for that is far quicker than a pattern that may start anywhere
    start: re.compile(rf"(?<![\w-]){start}{rest}", re.ASCII)
    for starts, rest in {
        "sk-": r"(?=[\w-]{0,99}?(?=[A-Za-z]{0,99}\d)[A-Za-z0-9]{16})[\w-]{20,}",  # a run with a digit, so no slug
        "rk_live_ rk_test_ sk_live_ sk_test_": "[A-Za-z0-9]{20,}",
        "hf_ gsk_ gho_ ghp_ ghs_ ghu_ ghr_": "[A-Za-z0-9]{30,}",
        "github_pat_": r"\w{40,}",
        "glpat-": r"[\w-]{20,}",
        "xox": r"[abprs]-\d[\w-]{20,}",
        "AIza": r"[\w-]{35}",
        "AKIA": r"[A-Z0-9]{16}\b",
        "ASIA": r"(?=[A-Z]{0,15}\d)[A-Z0-9]{16}\b",  # with a digit, so not ASIAPACIFICMARKETING
        "eyJ": r"[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}",
    }.items()
    for start in starts.split()
}
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\[rn])*(?P<secret>[A-Za-z0-9+/]{40}[A-Za-z0-9+/=\s\\]*)-----END"
)
_SCHEME = re.compile(r"\A(?:basic|bearer|token) ", re.IGNORECASE)
# Stands for a secret without being one: a template, a mask, a pattern, a variable's name, a file or a URL.
_STAND_IN = re.compile(
    r".*(?:\{.*\}|<.*>|%s|%\(|\.\.\.|\*\*\*|[xX]{6}|://).*|\[.*\]|\^.*\$|.*\(\?[:=!P].*|\$[A-Z_]+|[A-Z][A-Z0-9]*(?:_[A-Z]+)+"
    r"|[\w./-]+\.(?:env|ini|json|key|pem|toml|txt|ya?ml)|pass|pwd|secret"
)
# A tokenizer has tokens and a nurse has credentials, so under these names a value must look generated.
_EVERYDAY_WORDS = {"authorization", "credential", "credentials", "token"}
_CREDENTIAL_WORDS = {"access", "api", "auth", "bearer", "bot", "refresh", "secret", "session"}
_CURSOR = re.compile("page|next|cursor|continu|sync|resume|idempoten", re.IGNORECASE)  # tokens that open nothing
_PLAIN_SETTING = re.compile(r"-?\d{1,6}(?:\.\d+)?|true|false|yes|no|on|off", re.IGNORECASE)  # MAX_TOKENS=512
_PASSWORD_WORDS = {"pass", "passcode", "passwd", "password", "pin", "pw", "pwd"}
_CREDENTIAL_NAMES = _PASSWORD_WORDS | {"auth", "cookie", "creds", "hmac", "keys", "pepper", "salt", "secret", "webhook"}
_CREDENTIAL_PARTS = re.compile(r"""(?i)(?:password|pwd|secret|token|key|sig)"?(?:=|": ?")(?P<secret>[^\s;&"]+)""")
_SETTING = r"""(?P<name>[A-Za-z][\w-]{1,40})=(?P<secret>[^\s;&#"'<>\\]{8,4096})"""
_JOINED_SETTING = re.compile(f"[?&;]{_SETTING}")  # in a URL's query or an ODBC string, wherever that stands
_ANY_SETTING = re.compile(rf"(?<![^\s?&;]){_SETTING}")
_ONLY_SETTINGS = re.compile(r"\w[\w ]{0,30}=[^\s(]+(?: [\w ]{1,30}=[^\s(]+)*")  # host=db password=…
_COOKIES = re.compile(r"[\w.-]+=[^\s;]*(?:;[^\n]*)?")
_LONGEST_INNER_JSON = 65_536
_ORACLE_PASSWORD = re.compile(r"jdbc:oracle:\w+:[^/@]+/(?P<secret>[^@]+)@")
_FOR_VENDOR = re.compile(
    r'"(?:authorization|authentication|server_url|mcp_servers|[\w-]{0,40}(?i:key|token|secrets?|password|headers))"'
)
# What a model is told or offered is evidence, whatever its fields are called.
_FOR_THE_MODEL = {"messages", "input", "contents", "system", "tools", "functions", "toolConfig", "response_format"}
_AUTHENTICATING = ("key", "encoded_api_key", "access_token", "password", "connection_string")
_REFERENCE = re.compile(r"[A-Z]{0,6}(?:[-/ ]?\d+)+[A-Z]{0,2}")  # PA-2026-0042118
_UNBROKEN = re.compile(r"[\w+=-]{20,}", re.ASCII)
_WORDS = re.compile(r"\W*(?:(?:[A-Z]?[a-z]{1,14}|[A-Z]{1,14}|v?\d{1,2})(?:[\W_]+|$))+")


def words_of(name: str) -> list[str]:
    """`xApiKey`, `X-API-Key` and `x_api_key_2` all give x, api, key."""
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(maxsize=1024)
def _last_word(name: str) -> str:
    return "".join(words_of(name)[-1:])


@lru_cache(maxsize=1024)
def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search("_".join(words_of(name))) is not None


@lru_cache(maxsize=1024)
def is_secret_variable(name: str) -> bool:
    """In the environment, unlike in code, any `…_KEY` is taken for a credential."""
    return is_secret_name(name) or words_of(name)[-1:] in (["key"], ["pass"], ["pat"])


def could_be_secret(value: str) -> bool:
    """False for what is short, a path or a placeholder."""
    is_path = _PATH.fullmatch(value) and not _BASE64.fullmatch(value)
    return len(value) >= MIN_SECRET_LENGTH and not is_path and not _PLACEHOLDER.fullmatch(value)


def is_distinctive(secret: str) -> bool:
    """Whether it can be removed wherever it occurs. Removing a plain word would damage ordinary text."""
    return could_be_secret(secret) and not _PLAIN_WORD.fullmatch(secret)


def secret_values(environ: Mapping[str, str]) -> list[str]:
    """The distinctive values of secret-named variables, and the credentials in any URL or connection string."""
    return list(_secret_values(tuple(environ.items())))


@lru_cache(maxsize=1)
def _secret_values(variables: tuple[tuple[str, str], ...]) -> list[str]:
    environ = dict(variables)
    values = {
        value.strip()
        for name, value in environ.items()
        if is_secret_name(name) or (is_secret_variable(name) and not _is_setting(value))
    }
    values |= {found["secret"] for value in environ.values() for found in _url_passwords(value)}
    parts = {part for value in environ.values() for part in _credential_parts(value)}
    values |= {part for part in parts if not _is_setting(part) and not _STAND_IN.fullmatch(part)}
    hooks = (value for name, value in environ.items() if "://" in value and "hook" in (name + value).lower())
    values |= {part for hook in hooks for part in _UNBROKEN.findall(hook.split("/", 3)[-1]) if _looks_generated(part)}
    return sorted(filter(is_distinctive, values))


def _credential_parts(value: str) -> list[str]:
    return [found["secret"] for pattern in (_CREDENTIAL_PARTS, _ORACLE_PASSWORD) for found in pattern.finditer(value)]


def without_credential(name: str, value: str | None) -> str | None:
    """Gives an environment variable's value as it may be stored.

    A replay takes a redacted value from its own environment, so here a false alarm costs less than a miss.
    """
    if not value or (_PLAIN_SETTING.fullmatch(value) and not _PASSWORD_WORDS.intersection(words_of(name))):
        return value
    is_named = is_secret_variable(name) or _CREDENTIAL_NAMES.intersection(words_of(name))
    if is_named and not (words_of(name)[-1] == "key" and not is_secret_name(name) and _is_setting(value)):
        return REDACTED
    spans = [*secret_spans(value), *(found.span("secret") for found in URL_PASSWORD.finditer(value))]
    spans += (found.span() for found in _UNBROKEN.finditer(value) if _looks_generated(found[0]))
    return redact(value, [*_credential_parts(value), *(value[start:end] for start, end in spans)])


def _looks_generated(text: str) -> bool:
    """Whether text has a long run of letters and digits, which is shorter where dashes fall into it at random."""
    shortest = 10 if len(text) >= 32 and text not in (text.lower(), text.upper()) else 20
    return any(len(run) >= shortest and not run.isalpha() and not run.isdigit() for run in re.split("[-_=+]", text))


def _is_setting(value: str) -> bool:
    """As in SORT_KEY=created_at."""
    return _WORDS.fullmatch(value) is not None and len(words_of(value)) <= 2


def secret_in(name: str, value: str) -> str | None:
    """The secret in a value that code gives this name to, without a scheme such as "Bearer"."""
    if len(value) > _MAX_SECRET_LENGTH or not is_secret_name(name):
        return None
    secret, words = _SCHEME.sub("", value), words_of(name)
    if not could_be_secret(secret) or _STAND_IN.fullmatch(secret):
        return None
    if re.search(r'[\s"]', secret) or not secret.isascii():
        return None
    if secret != value:
        return secret
    is_everyday = words[-1] in _EVERYDAY_WORDS and not _CREDENTIAL_WORDS.intersection(words)
    # An insurer gives a prior authorization, and a bank a payment authorization.
    is_permission = words[-1] == "authorization" and not {*words[:-1]} <= {"x", "http", "proxy", "header", "mcp"}
    if is_everyday and (is_permission or _REFERENCE.fullmatch(secret)):
        return None
    if not _WORDS.fullmatch(secret):
        return secret
    names_itself = set(words_of(secret)) <= {*words, "x"}  # ACCESS_TOKEN = "access_token"
    return None if names_itself or is_everyday else secret


def secrets_among(value: Any, name: str = "") -> Iterator[str]:
    """The secrets in a JSON value: under a name that says so, at any depth, or of a well-known shape."""
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(item, dict | list) or (isinstance(item, str) and len(item) >= MIN_SECRET_LENGTH):
                yield from secrets_among(item, _label_in(value, key))
    elif isinstance(value, list):
        yield from filter(is_distinctive, _paired_secrets(value, name))
        for item in value:
            yield from secrets_among(item, name)
    elif isinstance(value, str) and len(value) >= MIN_SECRET_LENGTH:
        name = "password" if _last_word(name) in ("pw", "pwd") and not _STARTS_AS_PATH.match(value) else name
        named = None if _CURSOR.search(name) else secret_in(name, value)
        shaped = (value[start:end] for start, end in secret_spans(value))
        found = (named, *shaped, *labelled_secrets(value, name))
        yield from (secret for secret in found if secret and is_distinctive(secret))
        if name and value.startswith('{"') and len(value) <= _LONGEST_INNER_JSON:  # such as a response's body
            with suppress(ValueError, RecursionError):
                yield from secrets_among(json.loads(value))


def _label_in(fields: dict[str, Any], key: str) -> str:
    """Gives what a field is called, which its neighbours may say: {"name": "Authorization", "value": …}."""
    if key == "value" and isinstance(label := fields.get("name"), str) and len(label) < 100:
        return label or key
    return "password" if key == "pass" and ("user" in fields or "username" in fields) else key


def _paired_secrets(pair: list[Any], name: str) -> Iterator[str]:
    """Yields the secret in a header that is given as a pair, or in `auth=(user, password)`."""
    if len(pair) != 2 or not isinstance(label := pair[0], str) or not isinstance(text := pair[1], str):
        return
    if (last := _last_word(name)) == "auth" and not _WORDS.fullmatch(text):
        yield from secrets_among(text, "password")
    elif last == "headers" and len(label) < 100:
        yield from secrets_among(text, label)
        with suppress(ValueError):  # ASGI's headers are bytes, which are recorded in base64
            header, held = (base64.b64decode(one, validate=True).decode("ascii") for one in pair)
            if any(secrets_among(held, header)):
                yield text


def labelled_secrets(text: str, name: str = "") -> Iterator[str]:
    """Yields a Cookie header, and what a URL's query or a connection string itself calls a key or a password."""
    if "=" not in text:
        return
    is_short = len(text) <= _MAX_SECRET_LENGTH
    if is_short and name[-6:].lower() == "cookie" and _COOKIES.fullmatch(text) and is_distinctive(text):
        yield text
    for found in (_ANY_SETTING if is_short and _ONLY_SETTINGS.fullmatch(text) else _JOINED_SETTING).finditer(text):
        label = "password" if found["name"].lower() == "pwd" else found["name"]
        # The links in ordinary web pages have a bare `token`.
        if label.lower() not in _EVERYDAY_WORDS and not _CURSOR.search(label):
            secret = secret_in(label, found["secret"].rstrip(".,)]"))
            if secret and is_distinctive(secret):
                yield secret


def credentials_for_vendor(request: Any) -> Iterator[str]:
    """Yields the credentials in a model's request: for a tool, an MCP server, a data source or a gateway."""
    if isinstance(request, str) and request.startswith(("{", "[")) and _FOR_VENDOR.search(request):
        with suppress(ValueError, RecursionError):
            yield from filter(could_be_secret, _tool_credentials(fields := json.loads(request)))
            if isinstance(fields, dict):
                yield from secrets_among({name: fields[name] for name in fields.keys() - _FOR_THE_MODEL})


def _tool_credentials(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        yield from (secret for item in value for secret in _tool_credentials(item))
    elif isinstance(value, dict):
        given = [
            value.get(key) for key in ("authorization", "authorization_token") if "type" in value or "url" in value
        ]
        given += (one.get("value") for one in value.get("domain_secrets") or [] if isinstance(one, dict))
        if isinstance(signing_in := value.get("authentication"), dict) and "type" in signing_in:
            given += map(signing_in.get, _AUTHENTICATING)
        headers = value.get("headers") if "type" in value and isinstance(value.get("headers"), dict) else {}
        given += (text for name, text in (headers or {}).items() if without_credential(name, str(text)) != text)
        yield from (_SCHEME.sub("", secret) for secret in given if isinstance(secret, str))
        for address in (value.get(key) for key in ("server_url", "url") if value.get("type") in ("mcp", "url")):
            yield from (found["secret"] for found in _CREDENTIAL_PARTS.finditer(str(address)))
        # A tool call's own arguments are evidence, whatever they are called.
        yield from _tool_credentials([item for key, item in value.items() if value.get("type") != "tool_use"])


def secret_spans(text: str, known: Iterable[str] = ()) -> Iterator[tuple[int, int]]:
    """Where the text holds a known secret, a key of a well-known shape, or a URL's password."""
    for secret in known:
        if secret in text:
            yield from (found.span() for found in re.finditer(re.escape(secret), text))
    for start in filter(text.__contains__, _KEY_SHAPES):
        yield from (found.span() for found in _KEY_SHAPES[start].finditer(text) if not _STAND_IN.fullmatch(found[0]))
    yield from (found.span("secret") for found in (*_PRIVATE_KEY.finditer(text), *_url_passwords(text)))


def _url_passwords(text: str) -> Iterator[re.Match[str]]:
    for found in URL_PASSWORD.finditer(text) if "://" in text else ():
        if not _STAND_IN.fullmatch(found["secret"]) and not _PLACEHOLDER.fullmatch(found["secret"]):
            yield found


def redact(text: str, secrets: Iterable[str], mark: str = REDACTED) -> str:
    """The text with each secret replaced, whether it is written plainly or as in a JSON string."""
    present = {spelling for secret in secrets if secret for spelling in _spellings(secret) if spelling in text}
    if not present:
        return text
    longest_first = sorted(present, key=len, reverse=True)  # one secret may begin with another
    return re.sub("|".join(map(re.escape, longest_first)), mark, text)


@lru_cache(maxsize=256)
def _spellings(secret: str) -> set[str]:
    escaped = {json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    return {secret, *escaped, *(spelling.replace("/", "\\/") for spelling in escaped)}
