"""The script that calls Apprise. It reads a URL, and any message, as JSON on stdin, and answers on stdout."""

import json
import sys
from contextlib import redirect_stdout
from typing import Any

import wrapt
from apprise import Apprise, AppriseAsset, NotifyFormat


def answer(request: dict[str, str]) -> dict[str, Any]:
    said: dict[str, Any] = {}

    def watch(send: Any, _session: Any, arguments: Any, options: Any) -> Any:
        """Follows no redirect, whatever the URL says, and keeps the status and Retry-After, which Apprise drops."""
        reply = send(*arguments, **options | {"allow_redirects": False})
        said.update(status=reply.status_code, headers=dict(reply.headers))
        return reply

    wrapt.wrap_function_wrapper("requests", "Session.send", watch)
    # With its defaults, a message would make its readers fetch Apprise's logo.
    asset = AppriseAsset(app_id="onrecord", app_desc="onrecord", app_url="", image_url_mask="", image_url_logo="")
    if (service := Apprise.instantiate(request["url"], asset=asset)) is None:
        return {}
    if "text" not in request:
        return {"service": str(service.service_name)}
    sender = Apprise(service, asset=asset)
    sent = bool(sender.notify(request["text"], request["title"], body_format=NotifyFormat.TEXT))
    return said | {"sent": sent}


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = answer(json.load(sys.stdin))
    json.dump(result, sys.stdout)
