import base64
import json

import pytest

from onrecord.domain.secrets import (
    is_secret_name,
    redact,
    secret_spans,
    secret_values,
    secrets_among,
    without_credential,
)
from onrecord.readers.traces.parcels import by_trace
from onrecord.readers.traces.scrubbing import without_secrets
from onrecord.readers.traces.spans import Span


@pytest.mark.parametrize("name", ["api_key", "X-API-Key", "clientSecret", "HF_TOKEN", "DB_PASS", "PASSWORD_2"])
def test_names_of_secrets(name):
    assert is_secret_name(name)


@pytest.mark.parametrize("name", ["max_tokens", "token_url", "api_key_env", "idempotency_key", "secretary"])
def test_names_of_other_things(name):
    assert not is_secret_name(name)


def test_the_environment_gives_only_values_that_are_safe_to_remove_everywhere():
    environ = {
        "OPENAI_API_KEY": " first-4f9c2a \n",
        "VENDOR_KEY": "second8810x",
        "DATABASE_URL": "postgresql://app:third-77a1@db/claims",
        "URL_TEMPLATE": "postgresql://app:{password}@db/claims",
        "DB_PASSWORD": "postgres",
        "LOCAL_API_KEY": "not-needed",
        "SORT_KEY": "created_at",
        "GOOGLE_APPLICATION_CREDENTIALS": "/etc/keys/account.json",
        "SHORT_TOKEN": "a1",
        "REGION": "eu-west-1a",
    }
    assert secret_values(environ) == ["first-4f9c2a", "second8810x", "third-77a1"]


def test_a_secret_is_removed_however_json_spells_it():
    secret = 'é/"4f9c2a'
    spellings = [secret, json.dumps(secret)[1:-1], json.dumps(secret)[1:-1].replace("/", "\\/")]
    assert redact(" ".join(spellings), [secret]) == "[redacted] [redacted] [redacted]"


def test_a_secret_that_begins_with_another_leaves_no_tail():
    assert redact("a abc123def b", ["", "abc123", "abc123def"]) == "a [redacted] b"


@pytest.mark.parametrize("prefix", ["sk-", "sk-proj-", "sk-ant-api03-", "hf_", "ghp_", "sk_live_"])
def test_well_known_keys_are_found_whole(prefix):
    key = prefix + "a1B2" * 9
    assert list(secret_spans(f"({key})")) == [(1, len(key) + 1)]


def test_what_only_resembles_a_key_is_not():
    assert list(secret_spans(f"task-{'a1B2' * 9} http://host:8000/a@b ssh://git@host")) == []


@pytest.mark.parametrize(
    ("name", "value", "stored"),
    [
        ("MAX_TOKENS", "512", "512"),
        ("AUTH_ENABLED", "true", "true"),
        ("SORT_KEY", "created_at", "created_at"),
        ("MODEL", "meta-llama/Meta-Llama-3.1-405B-Instruct-Turbo-FP8", None),
        ("MODEL", "ft:gpt-4o-mini-2024-07-18:acme:claims:9AbCdEfG", None),
        ("ENDPOINT", "https://claims-westeurope2.openai.azure.com/", None),
        ("DB_PASSWORD", "1234", "[redacted]"),
        ("SIGNER", "Zk3vQ9xT2mLp-Ab8_Rr5YwQ1nVc7Hs-K0dJ4eUg6", "[redacted]"),
        ("DATABASE_URL", "postgresql://app:password@db/claims", "postgresql://app:[redacted]@db/claims"),
    ],
)
def test_a_variable_is_stored_without_its_credential(name, value, stored):
    assert without_credential(name, value) == (stored or value)


def test_a_traced_tool_definition_loses_its_token():
    tools = {"gen_ai.tool.definitions": '[{"type": "mcp", "server_label": "post", "authorization": "ya29.canary"}]'}
    cleaned = by_trace([Span("trace", "span", None, "chat", 0, 1, tools)])["trace"].to_bytes().decode()
    assert ("canary" in cleaned, "post" in cleaned) == (False, True)


CANARY = "canary7Zq1x"
LABELLED = [
    f"GET https://api.example/v1?q=1&api_key={CANARY}, which failed",
    f"Server=db;Uid=app;Pwd={CANARY};",
    f"Data Source=db; User ID=app; Password={CANARY}",
    f"host=db user=app password={CANARY}",
    f"AccountName=claims;AccountKey={CANARY}==;",
    f"client_secret={CANARY}&grant_type=client_credentials",
]
UNLABELLED = [
    "https://news.example/a?token=8fK2x9Lq0Zx81mN&page_token=8fK2x9Lq0Zx81mM&sort_key=created_at",
    "client = OpenAI(base_url=url, api_key=settings.api_key)",
    "Set password=something-long in the file.",
    "https://api.example/v1?api_key={API_KEY}&client_secret=YOUR_CLIENT_SECRET",
    "USER=app PWD=/srv/claims/2026",
]


@pytest.mark.parametrize(
    "value",
    [
        *LABELLED,
        {"headers": {"Cookie": f"lang=en; session={CANARY}"}},
        {"headers": [["Accept", "text/plain"], ["Authorization", f"Bearer {CANARY}"]]},
        [{"name": "X-Api-Key", "value": CANARY}],
        {"auth": ["app", CANARY]},
        {"user": "app", "pass": CANARY},
        {"response": json.dumps({"access_token": CANARY})},
    ],
)
def test_a_secret_is_found_however_it_is_labelled(value):
    cleaned = redact(json.dumps(value), secrets_among(value))
    assert CANARY not in cleaned
    assert type(json.loads(cleaned)) is type(value)


def test_a_secret_header_in_bytes_is_found():
    pairs = [[b"host", b"claims.example"], [b"authorization", b"Bearer " + CANARY.encode()]]
    headers = [[base64.b64encode(one).decode() for one in pair] for pair in pairs]
    assert list(secrets_among({"headers": headers})) == [headers[1][1]]


@pytest.mark.parametrize(
    "value",
    [
        *UNLABELLED,
        {"cookie": "chocolate chip", "pass": "BP-20260301x"},
        {"columns": ["password", "created_at"], "auth": ["oauth", "client_credentials"]},
        {"name": "policy", "value": "P-2026-0042x"},
        {"body": '{"cut off'},
    ],
)
def test_what_only_resembles_a_labelled_secret_is_kept(value):
    assert list(secrets_among(value)) == []


def test_a_trace_loses_labelled_secrets_and_nothing_else():
    assert [text for text in LABELLED if CANARY in without_secrets(text)] == []
    assert [without_secrets(text) for text in UNLABELLED] == UNLABELLED
    assert without_secrets(f"session={CANARY}", "http.request.header.cookie") == "[secret removed]"


@pytest.mark.parametrize("text", ["a=b " * 1000 + "(", "a=" * 2000 + "(", "a=b" + " a" * 2000, "?a=" * 300_000])
def test_a_text_full_of_settings_is_read_at_once(text):
    assert list(secrets_among(text, "cookie")) in ([], [text])
