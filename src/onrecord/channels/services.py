"""Sends to Slack, Teams, email and the other services that Apprise knows.

Apprise runs in a subprocess. It and its HTTP client log URLs, which hold secrets, and a hung send can be killed.
"""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from onrecord.channels.addresses import WEBHOOK
from onrecord.channels.outages import Failure
from onrecord.channels.webhooks import refusal
from onrecord.domain.errors import BadInput
from onrecord.extras import missing_extra

TIMEOUT_S = 45.0
_SLACK = ("hooks.slack.com", "hooks.slack-gov.com")
_POWER_AUTOMATE = re.compile(r".+\.(logic\.azure|powerplatform|appsplatform)\..+/triggers/manual/paths/invoke/?")
_NO_URL = (
    "That is no URL of a channel. Give a webhook's http(s) URL, the one that Slack or Teams shows, "
    "or one of Apprise's, such as mailtos://USER:PASSWORD@HOST?to=ADDRESS."
)


def service_at(url: str) -> str:
    """Names the service that a URL is for, and sends nothing. No error quotes the URL."""
    try:
        parts = urlsplit(url)
        is_http, host = parts.scheme in ("http", "https"), parts.hostname or ""
        if "://" not in url or not url.isprintable() or (is_http and (not host or " " in url or parts.port == 0)):
            raise ValueError
    except ValueError:
        raise BadInput(_NO_URL) from None
    if is_http and host.endswith(".webhook.office.com"):
        raise BadInput(
            "That URL is of an Office 365 connector, which is not supported. "
            "Make a webhook with the Workflows app in Teams, and give its URL."
        )
    if is_http and host not in _SLACK and not _POWER_AUTOMATE.fullmatch(host + parts.path):
        return WEBHOOK
    if not (service := _ask({"url": url}).get("service")):
        raise BadInput(_NO_URL)
    return str(service)


def send(url: str, title: str, text: str) -> Failure | None:
    said = _ask({"url": url, "title": title, "text": text})
    if said.get("sent"):
        return None
    if said.get("status", 0) >= 300:
        return refusal(said["status"], said["headers"])
    return Failure("The service cannot be reached, or did not take the message. Check its address and credentials.")


def _ask(request: dict[str, str]) -> dict[str, Any]:
    """Gives the subprocess's answer, which is empty if it failed or took too long."""
    if not find_spec("apprise"):
        raise missing_extra("notify", "Slack, Teams or email")
    command = [sys.executable, "-P", str(Path(__file__).with_name("apprise_child.py"))]
    try:
        done = subprocess.run(command, input=json.dumps(request).encode(), capture_output=True, timeout=TIMEOUT_S)
        return dict(json.loads(done.stdout))
    except (subprocess.TimeoutExpired, ValueError):
        return {}
