"""Records small applications in processes of their own, as they are run in production."""

import textwrap
from pathlib import Path

from tests.support.apps import HEAD
from tests.support.kit import finish, spawn

CLIENT = """
import json
from openai import OpenAI

client = OpenAI(base_url={url!r}, api_key="none", max_retries=0, http_client=onrecord.http_client())

def chat(content, model="m", **params):
    messages = [{{"role": "user", "content": content}}] if isinstance(content, str) else content
    return client.chat.completions.create(model=model, messages=messages, **params).choices[0].message

def ask(content, **params):
    return chat(content, **params).content
"""


def with_client(server, source):
    """The source, with `chat` and `ask` on the official client."""
    return CLIENT.format(url=server.url) + textwrap.dedent(source)


def record(source, calls="decide()", folder=".", **environment):
    """Runs the application as a script in `folder`, and gives what it logged."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "app.py").write_text(f"{HEAD}{textwrap.dedent(source)}\nif __name__ == '__main__':\n    {calls}\n")
    program = (
        "-c",
        f"import os, runpy; os.chdir({folder!r}); os.execv(os.sys.executable, [os.sys.executable, 'app.py'])",
    )
    ran = finish(spawn(program=program, **environment))
    assert ran.code == 0, ran.err
    return ran.err
