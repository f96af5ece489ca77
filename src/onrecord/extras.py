"""The command that adds a missing extra, from wherever this copy was installed."""

import json
import shlex
from urllib.parse import unquote, urlsplit

from onrecord.domain.errors import BadInput


def missing_extra(extra: str, what: str) -> BadInput:
    from importlib.metadata import distribution

    origin = json.loads(distribution("onrecord").read_text("direct_url.json") or "{}")  # PEP 610
    words = [f"onrecord[{extra}]"]
    if vcs := origin.get("vcs_info"):
        words[0] += f" @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    elif origin.get("dir_info", {}).get("editable"):
        words = ["--editable", f"{unquote(urlsplit(origin['url']).path)}[{extra}]"]
    elif origin:
        words[0] += f" @ {origin['url']}"
    return BadInput(f"{what} needs the extra `{extra}`. Run: pip install {shlex.join(words)}")
