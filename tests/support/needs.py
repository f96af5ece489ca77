"""A test that lacks a program or a model is skipped, except under CI, where it fails."""

import os

import pytest


def lacking(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def need_model(name):
    try:
        from huggingface_hub import snapshot_download

        snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"])
    except Exception as error:
        lacking(f"the model {name} cannot be fetched: {error}")
