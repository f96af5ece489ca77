"""Checks on a model's settings. They are stored, so no secret may be in them or in an error."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from onrecord.domain.calls import Model
from onrecord.domain.errors import BadInput
from onrecord.domain.secrets import could_be_secret, is_secret_name, is_secret_variable, secret_spans, words_of
from onrecord.providers.wire import address_of

_USE_A_VARIABLE = "Put the key in an environment variable, and give that variable's name as api_key_env."
_SECRET_IN_A_QUERY = re.compile(r"key|token|secret|password|auth|credential|^sig|^code$", re.IGNORECASE)
_LOOKS_LIKE_A_KEY = re.compile(r"\bsk-(?=[\w-]*\d)[\w-]{20}|^Bearer \S{16,}$")
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]{1,100}")
_VARIABLE_IN_TEXT = re.compile(r"\$\{?[A-Z_]{3}|\{\{? ?env[.:]|os\.environ/")
_OF_THE_CONNECTION = ("host", "content-length", "content-encoding", "transfer-encoding", "connection")


def check_settings(model: Model) -> None:
    if model.api_key_env is not None:
        _check_variable_name(model.api_key_env)
    _check_headers(model)
    key = os.environ.get(model.api_key_env or "", "")
    key = key if could_be_secret(key) else ""  # a placeholder such as "ollama" may well be in the address
    if not model.model.strip() or _holds_secret(model.model, key):
        raise BadInput("`model` must be the model's name, as its provider spells it.")
    if model.base_url is not None:
        _check_base_url(model.base_url, key)
    for value in (os.environ.get(name, "") for name in model.variables or [""]):
        check_params(model.params, value if could_be_secret(value) else "")


def check_params(params: Mapping[str, Any], key: str = "") -> None:
    for name in ("model", "messages"):
        if name in params:
            raise BadInput(f"`params` cannot set `{name}`, which the model and prompt decide. Remove it.")
    if _holds_secret(params, key):
        raise BadInput(f"`params` holds a secret, and would be stored with it. {_USE_A_VARIABLE}")


def _check_headers(model: Model) -> None:
    if len({name.lower() for name in model.headers}) < len(model.headers):
        raise BadInput("`headers` has one name twice, in different letter cases. Keep one of them.")
    keys = [key for name in model.variables if could_be_secret(key := os.environ.get(name, ""))]
    for name, value in model.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise BadInput("A name in `headers` is not a header's. Use letters, digits and dashes, as in api-key.")
        if name.lower() in _OF_THE_CONNECTION:
            raise BadInput(f"`headers` cannot set {name}, which the connection decides. Remove it.")
        from_a_variable = f"Put it in an environment variable, and write `{name}: {{env: ITS_NAME}}`."
        if not isinstance(value, str):
            _check_variable_name(value.env, f"`env` of the header {name}", from_a_variable)
        elif not (value.isascii() and value.isprintable()):
            raise BadInput(f"The header {name} holds a line break or a character outside ASCII. Remove it.")
        elif _VARIABLE_IN_TEXT.search(value):
            raise BadInput(f"The header {name} is sent as written, with no variable filled in. {from_a_variable}")
        elif _is_credential(name, value) or any(key in value for key in keys):
            raise BadInput(f"The header {name} holds a secret, and would be stored with it. {from_a_variable}")


def _is_credential(name: str, value: str) -> bool:
    is_named = is_secret_variable(name) or bool({"auth", "cookie", "signature"}.intersection(words_of(name)))
    is_shaped = _LOOKS_LIKE_A_KEY.search(value) or any(secret_spans(value))
    return bool(is_shaped) or (is_named and could_be_secret(value.rpartition(" ")[2]))


def _check_variable_name(name: str, what: str = "api_key_env", way_out: str = _USE_A_VARIABLE) -> None:
    random_looking = re.search(r"[A-Za-z0-9]{20}", name) and name not in os.environ
    if random_looking or not (name.isascii() and name.isidentifier()):
        raise BadInput(f"{what} must be a variable's name, such as MY_KEY, not a key. {way_out}")


def _check_base_url(url: str, key: str) -> None:
    try:
        parts = urlsplit(url)
        (parts.hostname or "").encode("idna")
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url or "#" in url:
        raise BadInput("base_url must be an http or https address, such as http://127.0.0.1:8000/v1.")
    if "@" in parts.netloc:
        raise BadInput(f"base_url holds a user name or password, and would be stored with it. {_USE_A_VARIABLE}")
    if _holds_secret(url, key) or any(_SECRET_IN_A_QUERY.search(name) for name, _ in parse_qsl(parts.query)):
        raise BadInput(f"base_url holds a key, and would be stored with it. {_USE_A_VARIABLE}")
    if address := address_of(url):
        in_path = address.model and address.action not in ("/chat/completions", "/embeddings")
        ending = parts.path.removeprefix(urlsplit(address.base).path) if in_path else address.action.removeprefix("/v1")
        raise BadInput(f"base_url ends in {ending}. Remove that: the provider adds its own path.")


def _holds_secret(value: Any, key: str) -> bool:
    if isinstance(value, str):
        return bool(_LOOKS_LIKE_A_KEY.search(value) or (key and key in value))
    if isinstance(value, Mapping):
        # Only text counts under a secret's name: a tool's schema may well have a property "password".
        return any(
            (isinstance(item, str) and is_secret_name(str(name))) or _holds_secret(item, key)
            for name, item in value.items()
        )
    return isinstance(value, list | tuple) and any(_holds_secret(item, key) for item in value)
