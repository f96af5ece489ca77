import asyncio

import pytest

from onrecord.domain.values import encode
from onrecord.providers import Connections, build_request
from tests.support.model_server import ModelServer


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def ask():
    def ask(model, prompt="Hello", timeout_s=120, **params):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt

        async def once():
            async with Connections() as connections:
                return await connections.send(model, encode(build_request(model, messages, params)), timeout_s)

        return asyncio.run(once())

    return ask
