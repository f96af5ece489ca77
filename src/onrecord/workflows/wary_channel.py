"""The channel of code that arrived over HTTP. Its parent opens no path for it, so it writes artifacts itself."""

import base64
import itertools
from pathlib import Path
from typing import Any

from onrecord.workflows.channel import Parent


class WaryParent(Parent):
    def ask(self, job: int, question: str, arguments: dict[str, Any]) -> Any:
        if question != "artifact":
            return super().ask(job, question, arguments)
        found = super().ask(job, "recall", {"kind": "artifact", "name": arguments["name"]})
        if "asset" not in found:
            return False
        with Path(arguments["copy"]).open("wb") as file:
            for position in itertools.count():
                if not (chunk := super().ask(job, "artifact_chunk", {"asset": found["asset"], "position": position})):
                    break
                file.write(base64.b64decode(chunk))
        return True
