"""The terms on which Python that arrived over HTTP runs. They keep credentials from it, and are no sandbox."""

import os
import shlex

from onrecord.domain.secrets import REDACTED
from onrecord.domain.ways_out import WayOut

PLACEHOLDER_KEYS = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], REDACTED)  # a client wants one
_PASSED_ON = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")


def bare_environment(scratch: str) -> dict[str, str]:
    passed_on = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    return passed_on | PLACEHOLDER_KEYS | {"HOME": scratch, "TMPDIR": scratch}


def code_not_allowed(what: str, tenant: str) -> tuple[str, WayOut]:
    problem = f"{what} is Python that arrived over HTTP, which runs only where the operator allows it."
    return problem, WayOut("allow_code", tenant=shlex.quote(tenant))
