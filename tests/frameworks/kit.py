"""The manual's examples, and a model that plays its part in them."""

import asyncio
import inspect
import re
from pathlib import Path

from tests.support.model_server import answer

_LOOP = asyncio.new_event_loop()  # one for all tests, since frameworks keep their connections in globals
_PAGE = (Path(__file__).parents[2] / "docs/frameworks.md").read_text()
EXAMPLES = dict(re.findall(r"^## (.*)\n\n```python\n((?s:.*?))```", _PAGE, re.MULTILINE))
EXPERIMENT = re.findall(r"```yaml\n(.*?)```", _PAGE, re.DOTALL)[0]


def agent(verdict_of):
    """Looks the claim up if it has the tool, and then gives the verdict for the model that was asked for."""

    def script(request):
        if b"claim_history" in request.raw and b"Two floods" not in request.raw:
            claim = re.search(rb"C-\d+", request.raw)[0].decode()
            return answer(None, tool_calls=[{"name": "claim_history", "arguments": {"claim_id": claim}}])
        return verdict_of(request.model)

    return script


def called(workflow, *arguments):
    returned = workflow(*arguments)
    return _LOOP.run_until_complete(returned) if inspect.iscoroutine(returned) else returned
