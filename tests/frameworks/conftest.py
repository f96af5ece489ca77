"""These tests run in an environment of their own, with `make frameworks`. No client can reach beyond loopback."""

import os
import sys

import pytest

from tests.support.token_service import TokenService

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="true",
    LITELLM_LOCAL_MODEL_COST_MAP="true",
    NO_GCE_CHECK="true",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_BANNER="1",
)
KEYS = {
    "OPENAI_API_KEY": "openai-4f9a8b7c6d5e",
    "ANTHROPIC_API_KEY": "anthropic-4f9a8b7c6d5e",
    "GEMINI_API_KEY": "gemini-4f9a8b7c6d5e",
    "AWS_ACCESS_KEY_ID": "access4f9a8b7c6d5e",
    "AWS_SECRET_ACCESS_KEY": "secret4f9a8b7c6d5e",
    "AWS_SESSION_TOKEN": "session4f9a8b7c6d5e",
}


@pytest.fixture
def tokens():
    with TokenService() as service:
        yield service


@pytest.fixture(autouse=True)
def loopback(own_folder, server, tokens, tmp_path, monkeypatch):
    """Points every client at the test's servers, with made-up keys."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "GEMINI_")) and name != "AWS_EC2_METADATA_DISABLED":
            monkeypatch.delenv(name)
    at_origin = ["ANTHROPIC_BASE_URL", "AWS_ENDPOINT_URL", "AZURE_OPENAI_ENDPOINT", "GOOGLE_GEMINI_BASE_URL"]
    settings = {
        **KEYS,
        **dict.fromkeys(at_origin, server.origin),
        **dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], server.url),
        **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CLOUDSDK_CONFIG"], f"{tmp_path}/.none"),
        "GEMINI_API_BASE": f"{server.origin}/v1beta",
        **dict.fromkeys(["AWS_REGION", "AWS_DEFAULT_REGION"], "eu-west-1"),
        **dict.fromkeys(["ANTHROPIC_API_BASE", "AWS_BEDROCK_RUNTIME_ENDPOINT"], server.origin),
        "AWS_ENDPOINT_URL_STS": tokens.url,
        "IDENTITY_ENDPOINT": f"{tokens.url}/msi/token",
        "IDENTITY_HEADER": "identity4f9a8b7c6d5e",
        "OPENAI_AGENTS_DISABLE_TRACING": "1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    if boto3 := sys.modules.get("boto3"):
        boto3.DEFAULT_SESSION = None  # it keeps an earlier test's credentials
