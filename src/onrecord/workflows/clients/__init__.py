"""Hooks the HTTP clients, so that a workflow's model calls are recorded. Outside a workflow they behave as before."""

from functools import cache

from wrapt import register_post_import_hook

from onrecord.workflows.clients import on_aiohttp, on_httpx, on_urllib3, queues

_HOOKS = {
    "httpx": on_httpx.hook,
    "httpx2": on_httpx.hook,
    "requests": on_urllib3.hook_requests,
    "botocore.httpsession": on_urllib3.hook_botocore,
    "aiohttp": on_aiohttp.hook,
}


@cache
def install() -> None:
    """Hooks each client's classes now, or when the application imports it."""
    queues.install()
    for module, hook in _HOOKS.items():
        register_post_import_hook(hook, module)
