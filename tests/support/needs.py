"""What a test needs beyond Python.

A test that lacks a program or a model is skipped, except under CI, where it fails. Under `pytest --quick`, so is any
test that starts a server, a browser or a model: whatever starts one says so here, and no list has to be kept.
"""

import os

import pytest

quick = False


def starting(what):
    if quick:
        pytest.skip(f"--quick leaves out what needs {what}")


def lacking(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def need_model(name):
    starting("a model")
    try:
        from huggingface_hub import snapshot_download

        snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"])
    except Exception as error:
        lacking(f"the model {name} cannot be fetched: {error}")
