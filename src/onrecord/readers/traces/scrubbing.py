"""Takes secrets out of a span's text. It sees every attribute, so what cannot be one is passed over quickly."""

import string
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from onrecord.domain.secrets import (
    credentials_for_vendor,
    is_secret_name,
    labelled_secrets,
    secret_in,
    secret_spans,
    secrets_among,
)
from onrecord.readers.traces.attributes import parsed
from onrecord.readers.traces.spans import SECRET_REMOVED

# Every key of a well-known shape has an unbroken run of 20 of these characters.
_IN_A_KEY = (string.ascii_letters + string.digits + "_+/-").encode()
_AS_MARKS = bytes(ord("k") if byte in _IN_A_KEY else ord(" ") for byte in range(256))
_RUN = b"k" * 20
_LONGEST_REMEMBERED = 200
_IN_A_SECRETS_NAME = ("key", "secret", "token", "pass", "pw", "auth", "credential", "cookie", "headers")


def without_secrets(text: str, label: str = "") -> str:
    """Takes the secrets out of a text. `label` is what the sender calls the value, which may show it to be a secret."""
    may_name_one = label and (len(label) > _LONGEST_REMEMBERED or _names_a_secret(label))
    if may_name_one and (named := secret_in(label, text)):
        return text.replace(named, SECRET_REMOVED)
    for secret in labelled_secrets(text, label) if "=" in text else ():
        text = text.replace(secret, SECRET_REMOVED)
    if "://" not in text and (len(text) < len(_RUN) or _RUN not in text.encode(errors="replace").translate(_AS_MARKS)):
        return text
    pieces, done = [], 0
    for start, end in sorted(secret_spans(text)):
        if start >= done:
            pieces += [text[done:start], SECRET_REMOVED]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def named_secrets(values: Iterable[Any]) -> Iterator[str]:
    """Yields what the JSON in these attribute values calls a secret, such as a password among a tool's arguments."""
    for value in values:
        if isinstance(value, dict | list):
            yield from secrets_among(value, "value")
        elif isinstance(value, str) and '"' in value and any(map(value.lower().__contains__, _IN_A_SECRETS_NAME)):
            yield from secrets_among(parsed(value), "value")
        yield from credentials_for_vendor(value)


_names_a_secret = lru_cache(maxsize=4096)(is_secret_name)
